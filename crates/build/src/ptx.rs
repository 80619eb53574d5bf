//! Splits the compiler's PTX into one module per kernel, and checks what the text alone can show.

mod declaration;
mod lines;
mod module;
mod program;
mod requirements;

pub(crate) use lines::place_of;
pub(crate) use module::Module;
pub(crate) use program::Program;
