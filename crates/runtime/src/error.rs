//! Why a device refused.

use crate::version::DriverVersion;
use falchion_arch::{Capability, Target, emulator::Fault};
use falchion_array::{Layout, Shape};
use falchion_numeric::ElementType;
use std::ops::Range;

pub(crate) type Result<T> = std::result::Result<T, DeviceError>;

/// Why a device, a matrix or a launch could not be had. Its [`kind`](Self::kind) says what can be done about that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum DeviceError {
    #[error("this build has no GPU support: turn on the `cuda` feature")]
    CudaNotBuilt,
    #[error("the NVIDIA driver was not found: {reason}")]
    #[non_exhaustive]
    DriverNotFound { reason: String },
    #[error("there is no GPU {ordinal}: the driver reports {count}")]
    #[non_exhaustive]
    NoSuchGpu { ordinal: usize, count: usize },
    #[error("the driver supports CUDA {found}, and Falchion's kernels need CUDA {needed} or later")]
    #[non_exhaustive]
    DriverTooOld { found: DriverVersion, needed: DriverVersion },
    #[error("kernel {kernel} is built for {needed}, which compute capability {found} cannot run")]
    #[non_exhaustive]
    WrongArchitecture { kernel: &'static str, needed: Target, found: Capability },
    #[error("kernel {kernel} needs {needed} bytes of shared memory, and a block can have {found}")]
    #[non_exhaustive]
    TooLittleSharedMemory { kernel: &'static str, needed: usize, found: usize },
    #[error(
        "the PTX of {kernel} was built from another definition: define each kernel once, in the \
         file that the build script names"
    )]
    #[non_exhaustive]
    AnotherKernel { kernel: &'static str },
    #[error(
        "kernel {kernel} has no PTX, so only the emulator can run it: add `falchion-build` to \
         [build-dependencies], and a build.rs that calls \
         `falchion_build::Build::new(\"src/kernels.rs\").run()` on the kernel's file"
    )]
    #[non_exhaustive]
    NoPtx { kernel: &'static str },
    #[error("a graph capture is going on, which forbids {forbidden}")]
    #[non_exhaustive]
    Capturing { forbidden: &'static str },
    #[error(
        "a graph cannot keep another library's buffer alive: capture with a `Matrix`, or promise \
         that the buffer outlives the graph by viewing it with `from_raw_parts`"
    )]
    BorrowedInCapture,
    #[error("there is no room for {bytes} more bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
    #[error("a {shape} matrix is larger than the address space")]
    #[non_exhaustive]
    TooLarge { shape: Shape },
    #[error("{found} elements cannot fill a {shape} matrix")]
    #[non_exhaustive]
    WrongLength { shape: Shape, found: usize },
    #[error("{bytes} bytes are not a whole number of {element}")]
    #[non_exhaustive]
    PartOfAnElement { bytes: usize, element: ElementType },
    #[error("the matrix holds {found}, and was taken for {needed}")]
    #[non_exhaustive]
    WrongElement { found: ElementType, needed: ElementType },
    #[error("a matrix holds whole bytes, so {element} has to be packed into u8 or u32")]
    #[non_exhaustive]
    NotWholeBytes { element: ElementType },
    #[error("only types below 8 bits are packed, and into u8 or u32: this is {element} in {word}")]
    #[non_exhaustive]
    WrongPacking { element: ElementType, word: ElementType },
    #[error("a view of {layout} at offset {offset} does not fit a buffer of {len} elements")]
    #[non_exhaustive]
    ViewOutOfBounds { layout: Layout, offset: usize, len: usize },
    #[error("{axis} {range:?} are not among the {extent} that the view has")]
    #[non_exhaustive]
    SliceOutOfBounds { axis: &'static str, range: Range<usize>, extent: usize },
    #[error("matrices {range:?} of {layout} straddle its batch axes: take whole steps of one axis")]
    #[non_exhaustive]
    UnevenSlice { range: Range<usize>, layout: Layout },
    #[error(
        "the columns of {layout} cannot be {parts} matrices: that needs to divide them, and to leave at most three batch axes"
    )]
    #[non_exhaustive]
    UnevenColumns { parts: usize, layout: Layout },
    #[error("a view of {layout} may hold an element twice, so it cannot be written")]
    #[non_exhaustive]
    Overlapping { layout: Layout },
    #[error(
        "a row of {columns} {element} takes {needed} contiguous words, and the words are {layout}"
    )]
    #[non_exhaustive]
    NotPackable { layout: Layout, columns: usize, element: ElementType, needed: usize },
    #[error("address {address:#x} is not a multiple of {needed}")]
    #[non_exhaustive]
    Misaligned { address: u64, needed: usize },
    #[error("the {what} belongs to another device or context")]
    Foreign { what: &'static str },
    #[error("{action} failed: {message}")]
    #[non_exhaustive]
    Driver { action: &'static str, message: String },
    #[error("{action} failed: {message} (CUDA error {code})")]
    #[non_exhaustive]
    Cuda { action: &'static str, code: u32, message: String },
    #[error("kernel {kernel}: {fault}")]
    #[non_exhaustive]
    Fault { kernel: &'static str, fault: Box<Fault> },
}
