//! Reads and writes files that `npyz`, `zip` and `safetensors` make and check.

mod checkpoints;
mod folder;
mod reading;
mod writing;
