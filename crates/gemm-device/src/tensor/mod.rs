//! From arrays with any number of axes, as frameworks and files have them, to the layouts of launches.
//!
//! ```
//! use falchion_gemm_device::tensor::{Strided, fold_rows, launches};
//!
//! // Four sequences of 10 tokens, by one matrix of weights.
//! let [mut x, mut w, mut y] = [&[4, 10, 64][..], &[64, 32], &[4, 10, 32]].map(Strided::dense);
//! fold_rows(&mut w, &mut [&mut x, &mut y]);
//! let all = Vec::from_iter(launches(&y.batch(), &[&x, &w, &y], None));
//! assert_eq!((all.len(), x.window(&all[0]).1.shape()), (1, (40, 64).into()));
//! ```

mod batches;
mod strided;

pub use batches::{Part, fold_rows, launches};
pub use strided::{Axis, Extents, Strided};
