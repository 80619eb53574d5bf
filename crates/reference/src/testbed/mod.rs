//! Runs one GEMM on a device, in surroundings that expose a stray read or write.

mod binary;
mod case;
mod fill;
mod guarded;
mod multiplicand;
mod placement;
mod staged;

pub use binary::Testbed;
pub use case::{Case, Factors};
pub use fill::Fill;
pub use placement::Placement;
pub use staged::StagedCase;

use crate::Mismatch;
use falchion_gemm_device::Error;
use falchion_runtime::DeviceError;

/// One of the two operands of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The left one, whose rows run along k.
    A,
    /// The right one, whose columns do.
    B,
}

/// Why a [`Case`] failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The GEMM was refused, or its kernel faulted.
    #[error(transparent)]
    Refused(#[from] Error),
    /// An element of D is wrong.
    #[error(transparent)]
    Wrong(#[from] Mismatch),
    /// The element this far from D's first is not part of D, and was written.
    #[error("the element at {0} from D's first is not part of D, and was overwritten")]
    Trampled(isize),
}

impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        Self::Refused(error.into())
    }
}
