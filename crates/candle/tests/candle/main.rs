//! The binding against candle's own operations: on the emulator, and with the feature `cuda` on a GPU.

mod attention;
mod errors;
mod gradients;
mod grouped;
mod linear;
mod matmul;
mod quantised;
mod streams;
mod support;
