//! Falchion as a stranger gets it: from crates that are no part of the workspace.

mod install;
mod project;
mod swiglu;
