//! Real compilations of small kernels. They need tools that a plain `cargo test` may lack, so they
//! are ignored there; `cargo xtask test` runs them.

mod checks;
mod modules;
mod project;
mod sources;
