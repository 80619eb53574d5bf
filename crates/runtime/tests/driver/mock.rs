//! A stand-in for `libcuda.so.1`, which the tests compile. It has only what a 12.5 driver has, and
//! with `--cfg old` lacks what came with 12.0.
//!
//! A variable named for a function sets that one's result. Each call is named on standard error.
#![allow(non_snake_case)]

use std::{env, ffi::c_char, ptr};

fn number(variable: &str, default: u32) -> u32 {
    env::var(variable).map_or(default, |text| text.parse().unwrap())
}

macro_rules! export {
    ($($name:ident($($parameter:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> u32 {
            eprintln!(stringify!($name));
            $body
            number(stringify!($name), 0)
        }
    )*};
}

/// Those that write nothing. In C's convention they can ignore their arguments.
macro_rules! export_plain {
    ($($name:ident)*) => { export!($($name() {})*); };
}

export! {
    cuDriverGetVersion(version: &mut u32) { *version = number("VERSION", 12050) }
    cuDeviceGetCount(count: &mut u32) { *count = 1 }
    cuDeviceGetAttribute(value: &mut u32, attribute: u32) {
        *value = match attribute {
            75 => number("MAJOR", 9),
            76 => 0,
            _ => 1 << 16,
        }
    }
    cuMemAlloc_v2(address: &mut u64, bytes: usize) {
        *address = Vec::<u8>::with_capacity(bytes).leak().as_ptr().addr() as u64
    }
    cuStreamCreate(stream: &mut usize) { *stream = ptr::from_mut(Box::leak(Box::new(0u8))).addr() }
    cuEventElapsedTime(milliseconds: &mut f32) { *milliseconds = 2.0 }
}

export_plain! {
    cuInit cuDeviceGet cuDeviceGetName cuDeviceTotalMem_v2 cuDevicePrimaryCtxRetain cuCtxGetCurrent
    cuCtxGetDevice cuCtxSynchronize cuCtxPushCurrent_v2 cuCtxPopCurrent_v2
    cuThreadExchangeStreamCaptureMode cuMemFree_v2 cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2
    cuMemsetD8Async cuPointerGetAttributes cuStreamGetCtx cuStreamSynchronize cuStreamDestroy_v2
    cuStreamWaitEvent cuStreamBeginCapture_v2 cuStreamEndCapture cuStreamGetCaptureInfo_v2
    cuEventCreate cuEventRecord cuEventQuery cuEventSynchronize cuEventDestroy_v2 cuLaunchHostFunc
    cuModuleLoadData cuModuleGetFunction cuModuleUnload cuFuncSetAttribute
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuGraphInstantiateWithFlags cuGraphDestroy
    cuGraphLaunch cuGraphExecDestroy cuUserObjectCreate cuGraphRetainUserObject
}

#[cfg(not(old))]
export_plain!(cuLaunchKernelEx cuOccupancyMaxActiveClusters cuTensorMapReplaceAddress);
#[cfg(not(old))]
export!(cuTensorMapEncodeTiled(map: &mut [u64; 16]) { *map = [u64::MAX; 16] });

fn describe(code: u32, text: &mut *const c_char, of_a_stub: &'static std::ffi::CStr) -> u32 {
    *text = if code == 34 { of_a_stub.as_ptr() } else { ptr::null() };
    u32::from(code != 34)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, text: &mut *const c_char) -> u32 {
    describe(code, text, c"CUDA_ERROR_STUB_LIBRARY")
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: u32, text: &mut *const c_char) -> u32 {
    describe(code, text, c"it is a stub")
}
