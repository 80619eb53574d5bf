//! Reads and writes files that `npyz`, `zip` and `safetensors` make and check.

mod checkpoints;
mod folder;
mod packages;
mod quantised;
mod reading;
mod writing;
