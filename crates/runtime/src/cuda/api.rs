//! The driver's entry points, found when the first GPU is asked for.
//!
//! Each is named with the version that it has in CUDA 12.0, which later drivers go on exporting.

use crate::{
    driver::{Handle, RawStream},
    error::{DeviceError, Result},
    info::check_driver,
    version::DriverVersion,
};
use falchion_arch::tma::TensorMap;
use libloading::Library;
use std::{
    error::Error,
    ffi::{CStr, c_char, c_void},
    mem::ManuallyDrop,
    sync::LazyLock,
};

const LIBRARY: &str = "libcuda.so.1";

/// A `CUresult`. It is not an enum, since each release of the driver brings new ones.
pub(super) mod code {
    pub(crate) const INVALID_VALUE: u32 = 1;
    pub(crate) const OUT_OF_MEMORY: u32 = crate::error_kind::CUDA_OUT_OF_MEMORY;
    pub(crate) const NO_DEVICE: u32 = 100;
    pub(crate) const CAPTURE_IMPLICIT: u32 = 906;
}

/// A call that the driver refused. Its words are only looked up if it is reported.
pub(super) struct Failure {
    pub(super) code: u32,
    action: &'static str,
    words: [Describe; 2],
}

pub(super) type Status = std::result::Result<(), Failure>;

/// `cuGetErrorName` or `cuGetErrorString`.
type Describe = unsafe extern "C" fn(code: u32, text: &mut *const c_char) -> u32;

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    pub(super) id: u32,
    pub(super) padding: u32,
    pub(super) value: [u32; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct LaunchConfig<'a> {
    pub(super) blocks: [u32; 3],
    pub(super) threads: [u32; 3],
    pub(super) shared_bytes: u32,
    pub(super) stream: RawStream<'a>,
    pub(super) attributes: *const LaunchAttribute,
    pub(super) attribute_count: u32,
}

/// `CUtensorMap`.
#[repr(C, align(64))]
pub(super) struct AlignedMap(pub(super) TensorMap);

pub(super) type Callback = unsafe extern "C" fn(*mut c_void);

/// Makes the table, and for each entry a method that gives a [`Status`]. The `safe` ones do no harm
/// with any arguments of their types.
macro_rules! entry_points {
    (
        safe { $($safe:ident $safe_parameters:tt: $safe_action:literal;)* }
        unsafe { $($other:ident $other_parameters:tt: $other_action:literal;)* }
    ) => {
        entry_points! {
            $([] $safe $safe_parameters $safe_action)*
            $([unsafe] $other $other_parameters $other_action)*
        }
    };
    ($([$($unsafe:ident)?] $name:ident($($parameter:ident: $type:ty),* $(,)?) $action:literal)*) => {
        #[allow(non_snake_case)]
        #[cfg_attr(not(feature = "cust"), allow(dead_code))]
        pub(super) struct Api {
            pub(super) version: DriverVersion,
            words: [Describe; 2],
            $($name: unsafe extern "C" fn($($type),*) -> u32,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        #[cfg_attr(not(feature = "cust"), allow(dead_code))]
        impl Api {
            fn find_all(library: &Library, version: DriverVersion, words: [Describe; 2]) -> Result<Self> {
                // SAFETY: each field has the signature that the driver's manual gives its name.
                unsafe { Ok(Self { version, words, $($name: find(library, stringify!($name))?,)* }) }
            }

            $(pub(super) $($unsafe)? fn $name(&self, $($parameter: $type),*) -> Status {
                // SAFETY: the library is never closed. This method is `unsafe` too unless the
                // arguments' types are all that the manual asks of them.
                status(unsafe { (self.$name)($($parameter),*) }, $action, self.words)
            })*
        }
    };
}

entry_points! {
    safe {
        cuInit(flags: u32): "starting the driver";
        cuDeviceGetCount(count: &mut i32): "counting GPUs";
        cuDeviceGet(gpu: &mut i32, ordinal: i32): "opening the GPU";
        cuDeviceGetAttribute(value: &mut i32, attribute: u32, gpu: i32): "describing the GPU";
        cuDeviceTotalMem_v2(bytes: &mut usize, gpu: i32): "describing the GPU";
        cuDevicePrimaryCtxRetain(context: &mut Handle, gpu: i32): "creating a context";
        cuCtxGetCurrent(context: &mut Handle): "finding the current context";
        cuCtxGetDevice(gpu: &mut i32): "finding a context's GPU";
        cuCtxSynchronize(): "running the device's work";
        cuThreadExchangeStreamCaptureMode(mode: &mut u32): "setting the capture mode";
        cuMemAlloc_v2(address: &mut u64, bytes: usize): "allocating";
        cuStreamCreate(stream: &mut Handle, flags: u32): "creating a stream";
        cuStreamGetCtx(stream: RawStream, context: &mut Handle): "finding a stream's context";
        cuStreamSynchronize(stream: RawStream): "running the stream's work";
        cuStreamBeginCapture_v2(stream: RawStream, mode: u32): "beginning a capture";
        cuStreamEndCapture(stream: RawStream, graph: &mut Handle): "ending a capture";
        cuStreamGetCaptureInfo_v2(
            stream: RawStream,
            status: &mut u32,
            id: &mut u64,
            graph: &mut Handle,
            nodes: Option<&mut *const Handle>,
            count: Option<&mut usize>,
        ): "looking for a capture";
        cuEventCreate(event: &mut Handle, flags: u32): "creating an event";
        cuTensorMapReplaceAddress(map: &mut AlignedMap, address: u64): "moving a tensor map";
    }
    unsafe {
        cuDeviceGetName(name: *mut u8, length: i32, gpu: i32): "describing the GPU";
        cuCtxPushCurrent_v2(context: Handle): "entering a context";
        cuCtxPopCurrent_v2(context: &mut Handle): "leaving a context";
        cuMemFree_v2(address: u64): "freeing";
        cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: RawStream): "uploading";
        cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: RawStream): "downloading";
        cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: RawStream): "zeroing";
        cuPointerGetAttributes(
            count: u32,
            attributes: *const u32,
            values: *const *mut c_void,
            address: u64,
        ): "finding a pointer's owner";
        cuStreamDestroy_v2(stream: Handle): "destroying a stream";
        cuStreamWaitEvent(stream: RawStream, event: Handle, flags: u32): "ordering two streams";
        cuEventRecord(event: Handle, stream: RawStream): "recording an event";
        cuEventQuery(event: Handle): "querying an event";
        cuEventSynchronize(event: Handle): "running the stream's work";
        cuEventElapsedTime(milliseconds: &mut f32, start: Handle, end: Handle): "timing";
        cuEventDestroy_v2(event: Handle): "destroying an event";
        cuLaunchHostFunc(stream: RawStream, function: Callback, data: *mut c_void): "timing";
        cuModuleLoadData(module: &mut Handle, image: *const u8): "loading a kernel";
        cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char): "loading a kernel";
        cuModuleUnload(module: Handle): "unloading a kernel";
        cuFuncSetAttribute(function: Handle, attribute: u32, value: i32): "loading a kernel";
        cuOccupancyMaxActiveBlocksPerMultiprocessor(
            count: &mut i32,
            function: Handle,
            threads: i32,
            shared_bytes: usize,
        ): "counting resident blocks";
        cuOccupancyMaxActiveClusters(
            count: &mut i32,
            function: Handle,
            config: &LaunchConfig,
        ): "counting resident clusters";
        cuLaunchKernelEx(
            config: &LaunchConfig,
            function: Handle,
            params: &[*const c_void; 1],
            extra: *mut c_void,
        ): "launching a kernel";
        cuTensorMapEncodeTiled(
            map: &mut AlignedMap,
            element: u32,
            rank: u32,
            address: u64,
            extents: *const u64,
            strides: *const u64,
            tile: *const u32,
            steps: *const u32,
            interleave: u32,
            swizzle: u32,
            l2_promotion: u32,
            fill: u32,
        ): "encoding a tensor map";
        cuGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, flags: u64): "building a graph";
        cuGraphDestroy(graph: Handle): "destroying a graph";
        cuGraphLaunch(executable: Handle, stream: RawStream): "launching a graph";
        cuGraphExecDestroy(executable: Handle): "destroying a graph";
        cuUserObjectCreate(
            object: &mut Handle,
            data: *mut c_void,
            destroy: Callback,
            references: u32,
            flags: u32,
        ): "tying memory to a graph";
        cuGraphRetainUserObject(
            graph: Handle,
            object: Handle,
            references: u32,
            flags: u32,
        ): "tying memory to a graph";
    }
}

impl Api {
    /// The driver's table, or why there is none.
    pub(super) fn get() -> Result<&'static Self> {
        static API: LazyLock<Result<Api>> = LazyLock::new(Api::open);
        API.as_ref().map_err(Clone::clone)
    }

    fn open() -> Result<Self> {
        // SAFETY: NVIDIA's driver is sound to load at any time.
        let library = ManuallyDrop::new(unsafe { Library::new(LIBRARY) }.map_err(not_found)?);
        // The version comes first, since an old driver lacks some of the rest.
        let mut version = 0;
        // SAFETY: every driver has had these signatures.
        let (code, words) = unsafe {
            let get: unsafe extern "C" fn(&mut u32) -> u32 = find(&library, "cuDriverGetVersion")?;
            (
                get(&mut version),
                [find(&library, "cuGetErrorName")?, find(&library, "cuGetErrorString")?],
            )
        };
        status(code, "starting the driver", words)?;
        let version = DriverVersion { major: version / 1000, minor: version % 1000 / 10 };
        check_driver(version)?;
        Self::find_all(&library, version, words)
    }
}

/// # Safety
/// `F` is the type of the function `name`, and the library is never closed.
unsafe fn find<F: Copy>(library: &Library, name: &str) -> Result<F> {
    // SAFETY: the symbol is a function of type `F`.
    unsafe { library.get::<F>(name) }.map(|symbol| *symbol).map_err(not_found)
}

fn not_found(error: libloading::Error) -> DeviceError {
    DeviceError::DriverNotFound { reason: error.source().unwrap_or(&error).to_string() }
}

fn status(code: u32, action: &'static str, words: [Describe; 2]) -> Status {
    if code == 0 { Ok(()) } else { Err(Failure { code, action, words }) }
}

impl From<Failure> for DeviceError {
    fn from(Failure { code, action, words }: Failure) -> Self {
        let words = words.map(|describe| {
            let mut text = std::ptr::null();
            // SAFETY: the driver gives a static string if it knows the code.
            unsafe {
                (describe(code, &mut text) == 0).then(|| CStr::from_ptr(text).to_string_lossy())
            }
        });
        let message = match words {
            [Some(name), Some(meaning)] => format!("{name}, {meaning}"),
            _ => "the driver has no name for it".to_owned(),
        };
        Self::Cuda { action, code, message }
    }
}
