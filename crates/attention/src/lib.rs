//! Attention's forward pass, which never stores the scores.
//!
//! | Kernel | For | A block |
//! |---|---|---|
//! | [`WgmmaAttention`] | Many queries, on Hopper | Two or three warpgroups take turns, each with 64 queries of one head |
//! | [`MmaAttention`] | The same, from Ampere on | Each warp has 16 rows of the queries that share a head of keys |
//! | The same, sliced | Decode | The warps have the same 16 rows, and each a slice of the keys |
//! | [`Merge`] | Keys that were split across blocks | Adds up their results in a fixed order |
//! | [`Append`] | A cache | Puts the new tokens' keys and values in it |
//! | [`ListSequences`] | Packed queries | Puts their offsets in order and in bounds |
//!
//! The first three share their [`Params`], their schedule, their softmax and their way of writing.
#![no_std]

mod append;
mod heads;
#[cfg(not(target_arch = "nvptx64"))]
pub mod host;
mod indices;
mod mask;
mod merge;
mod mma;
mod output;
mod params;
mod rotary;
mod schedule;
mod score;
mod sequences;
mod set;
mod softmax;
mod wgmma;

pub use append::{Append, AppendParams};
pub use falchion_arch as arch;
pub use heads::Heads;
pub use indices::Indices;
pub use mask::Mask;
pub use merge::{Merge, MergeParams};
pub use mma::MmaAttention;
pub use params::Params;
pub use rotary::{Rotary, RotaryPairs};
pub use schedule::AttentionTile;
pub use score::{ScoreMod, ScorePosition, Unchanged};
pub use sequences::{ListParams, ListSequences};
pub use set::{DefaultTiles, Head};
pub use wgmma::WgmmaAttention;
