//! Weights of 4 or 8 bits, which are decoded in registers and multiplied by 16-bit activations.
//!
//! Whatever its file, a weight is [prepared](Prepare) once, into bands of 16 rows that lie in the order in which
//! warps read them:
//!
//! ```text
//! | codes of step 0 | of step 1 | ... | scales of group 0 | of group 1 | ... | a factor for each row |
//!   512 bytes for each 4 bits           16 of f16, and 16 shifts if any        f32
//! ```
//!
//! A step is 64 of k. A value is factor·(scale·(code − zero point) + offset), of which the tensor cores see
//! the part in brackets. The factor puts the largest of a row's near the top of f16's range.

pub(crate) mod decode;
mod expand;
mod format;
mod ggml;
mod prepare;
mod rounded;
mod stored;

pub use decode::Activations;
pub(crate) use decode::{Decode, Int4, Scaling, StagedBand, in_codes};
pub use expand::{Expand, ExpandParams};
pub(crate) use format::{BAND_ROWS, PLANE_BYTES, SCALES_BYTES, STEP_DEPTH};
pub use format::{Bands, Codes, Format, MAX_QUANTISED_COLUMNS, NO_COLUMN, Shift};
pub use ggml::{BlockType, GgmlBlocks};
pub use prepare::{Affine, BandTarget, Prepare, PrepareParams, Source};
pub use rounded::Rounded;
pub use stored::{Encoding, Field, Fields};
