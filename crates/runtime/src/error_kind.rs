//! What a caller can do about an error.

use crate::error::DeviceError;

/// The driver's number for a full card, whatever was asked of it.
pub(crate) const CUDA_OUT_OF_MEMORY: u32 = 2;

/// Errors, grouped by what a caller can do about them. After any but [`Failed`](Self::Failed), the device is still usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A shape, a value, a view or an option is wrong, or the call is not allowed now. Correct the call.
    WrongArgument,
    /// An element type does not go with the other arguments. Convert it.
    WrongType,
    /// No kernel computes this, on any GPU. Fall back on another library.
    Unsupported,
    /// This machine or this build cannot run it: the driver, the GPU or the kernel's code is missing or too old. Fall back on
    /// another device or library.
    Unavailable,
    /// It is past a limit of one call, however much memory is free. Split it.
    TooLarge,
    /// There is no room for it. Free some memory, or ask for less.
    OutOfMemory,
    /// The driver or a kernel failed. Results that were under way are lost, and the device may be too.
    Failed,
}

impl DeviceError {
    /// What can be done about it.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::AnotherKernel { .. }
            | Self::Capturing { .. }
            | Self::BorrowedInCapture
            | Self::WrongLength { .. }
            | Self::PartOfAnElement { .. }
            | Self::ViewOutOfBounds { .. }
            | Self::SliceOutOfBounds { .. }
            | Self::UnevenSlice { .. }
            | Self::UnevenColumns { .. }
            | Self::Overlapping { .. }
            | Self::NotPackable { .. }
            | Self::Misaligned { .. }
            | Self::Foreign { .. } => ErrorKind::WrongArgument,
            Self::WrongElement { .. } | Self::NotWholeBytes { .. } | Self::WrongPacking { .. } => {
                ErrorKind::WrongType
            }
            Self::CudaNotBuilt
            | Self::DriverNotFound { .. }
            | Self::NoSuchGpu { .. }
            | Self::DriverTooOld { .. }
            | Self::WrongArchitecture { .. }
            | Self::TooLittleSharedMemory { .. }
            | Self::NoPtx { .. } => ErrorKind::Unavailable,
            Self::TooLarge { .. } => ErrorKind::TooLarge,
            Self::OutOfMemory { .. } | Self::Cuda { code: CUDA_OUT_OF_MEMORY, .. } => {
                ErrorKind::OutOfMemory
            }
            Self::Driver { .. } | Self::Cuda { .. } | Self::Fault { .. } => ErrorKind::Failed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drivers_number_tells_a_full_card_from_a_failure() {
        let kind = |code| DeviceError::Cuda { action: "", code, message: String::new() }.kind();
        assert_eq!([2, 700].map(kind), [ErrorKind::OutOfMemory, ErrorKind::Failed]);
    }
}
