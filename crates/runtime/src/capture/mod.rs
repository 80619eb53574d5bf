//! Launches that are recorded into a graph, ours or another library's, and do not run.

mod foreign;
pub(crate) mod own;
mod recording;

pub(crate) use foreign::ForeignCaptures;
pub(crate) use recording::{Recording, Use};
