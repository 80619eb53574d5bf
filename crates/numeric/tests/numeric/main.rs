//! The crate on the host, against definitions that share no code with it.

mod accuracy;
mod exact;
mod formats;
mod types;
