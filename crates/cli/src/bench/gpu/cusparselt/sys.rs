//! The part of `cusparseLt.h` that is used, as versions 0.8 to 0.10 declare it.

use crate::bench::gpu::toolkit;
use anyhow::{Result, anyhow};
use libloading::Library;
use std::{
    ffi::{CStr, c_char, c_int, c_void},
    mem::ManuallyDrop,
};

const FILE_NAME: &str = if cfg!(windows) { "cusparseLt.dll" } else { "libcusparseLt.so.0" };

/// `libraryPropertyType`: the major and minor version, and the patch level.
pub(super) const VERSION_PARTS: [c_int; 3] = [0, 1, 2];
/// `cusparseOrder_t`.
pub(super) const ORDER_ROW: c_int = 2;
/// `cusparseOperation_t`.
pub(super) const OPERATION_NON_TRANSPOSE: c_int = 0;
pub(super) const OPERATION_TRANSPOSE: c_int = 1;
/// `cusparseLtSparsity_t`.
pub(super) const SPARSITY_50_PERCENT: c_int = 0;
/// `cusparseLtMatDescAttribute_t`: an `int`, and an `int64_t` of elements.
pub(super) const MAT_NUM_BATCHES: c_int = 0;
pub(super) const MAT_BATCH_STRIDE: c_int = 1;
/// `cusparseComputeType`.
pub(super) const COMPUTE_32I: c_int = 0;
pub(super) const COMPUTE_32F: c_int = 2;
/// `cusparseLtMatmulDescAttribute_t`: a device pointer.
pub(super) const MATMUL_SPARSE_MAT_POINTER: c_int = 9;
/// `cusparseLtMatmulAlg_t`.
pub(super) const MATMUL_ALG_DEFAULT: c_int = 0;
/// `cusparseLtMatmulAlgAttribute_t`: an `int`.
pub(super) const MATMUL_ALG_CONFIG_ID: c_int = 0;

pub(super) type DevicePointer = u64;
pub(super) type Stream = *mut c_void;

/// Room for any of the library's opaque structs, which its caller allocates. They have 512 bytes
/// aligned to 16, but that changes between versions, and has been over 10,000.
#[repr(C, align(64))]
struct Storage([u8; 1 << 15]);

/// `cusparseLtHandle_t`.
pub(super) enum Handle {}
/// `cusparseLtMatDescriptor_t`.
pub(super) enum MatDescriptor {}
/// `cusparseLtMatmulDescriptor_t`.
pub(super) enum MatmulDescriptor {}
/// `cusparseLtMatmulAlgSelection_t`.
pub(super) enum AlgSelection {}
/// `cusparseLtMatmulPlan_t`.
pub(super) enum Plan {}

type Destroy<T> = unsafe fn(&Api, *const T) -> Result<()>;

/// One of the opaque structs, at a fixed address since others point to it.
pub(super) struct Object<T> {
    api: &'static Api,
    pub(super) raw: *mut T,
    destroy: Option<Destroy<T>>,
}

impl<T> Object<T> {
    /// # Safety
    ///
    /// If `init` succeeds, it must have made what `destroy` takes.
    pub(super) unsafe fn new(
        api: &'static Api,
        init: impl FnOnce(*mut T) -> Result<()>,
        destroy: Option<Destroy<T>>,
    ) -> Result<Self> {
        let raw = Box::into_raw(Box::<Storage>::new_zeroed()).cast();
        let mut object = Self { api, raw, destroy: None };
        init(raw)?;
        object.destroy = destroy;
        Ok(object)
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object and its box are ours, and are not used again.
        unsafe {
            _ = self.destroy.map(|destroy| destroy(self.api, self.raw));
            drop(Box::from_raw(self.raw.cast::<Storage>()));
        }
    }
}

/// Declares functions that return a `cusparseStatus_t`, as methods that return a `Result`.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),* $(,)?);)+) => {
        /// The library's functions. Each is as safe to call as it is in C.
        #[allow(non_snake_case)]
        pub(super) struct Api {
            cusparseLtGetErrorString: unsafe extern "system" fn(c_int) -> *const c_char,
            $($name: unsafe extern "system" fn($($type),*) -> c_int,)+
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Api {
            /// Loads the library for good, since it leaves handlers to run at exit.
            pub(super) fn load() -> Result<&'static Self> {
                toolkit::preload(&[FILE_NAME]);
                // SAFETY: NVIDIA's library is sound to load at any time, and these are the
                // signatures in its header.
                let api = unsafe {
                    let library = ManuallyDrop::new(Library::new(FILE_NAME)?);
                    Self {
                        cusparseLtGetErrorString: *library.get("cusparseLtGetErrorString")?,
                        $($name: *library.get(stringify!($name))?,)+
                    }
                };
                Ok(Box::leak(Box::new(api)))
            }

            $(pub(super) unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                // SAFETY: the library is never closed, and this method is `unsafe` so that its
                // arguments are those that the library's manual requires.
                self.check(stringify!($name), unsafe { (self.$name)($($argument),*) })
            })+
        }
    };
}

functions! {
    cusparseLtGetProperty(property: c_int, value: *mut c_int);
    cusparseLtInit(handle: *mut Handle);
    cusparseLtDestroy(handle: *const Handle);
    cusparseLtDenseDescriptorInit(
        handle: *const Handle, matrix: *mut MatDescriptor, rows: i64, columns: i64, ld: i64,
        alignment: u32, data_type: u32, order: c_int,
    );
    cusparseLtStructuredDescriptorInit(
        handle: *const Handle, matrix: *mut MatDescriptor, rows: i64, columns: i64, ld: i64,
        alignment: u32, data_type: u32, order: c_int, sparsity: c_int,
    );
    cusparseLtMatDescriptorDestroy(matrix: *const MatDescriptor);
    cusparseLtMatDescSetAttribute(
        handle: *const Handle, matrix: *mut MatDescriptor,
        attribute: c_int, data: *const c_void, size: usize,
    );
    cusparseLtMatmulDescriptorInit(
        handle: *const Handle, matmul: *mut MatmulDescriptor, op_a: c_int, op_b: c_int,
        a: *const MatDescriptor, b: *const MatDescriptor,
        c: *const MatDescriptor, d: *const MatDescriptor, compute_type: c_int,
    );
    cusparseLtMatmulDescSetAttribute(
        handle: *const Handle, matmul: *mut MatmulDescriptor,
        attribute: c_int, data: *const c_void, size: usize,
    );
    cusparseLtMatmulAlgSelectionInit(
        handle: *const Handle, selection: *mut AlgSelection, matmul: *const MatmulDescriptor,
        algorithm: c_int,
    );
    cusparseLtMatmulAlgSelectionDestroy(selection: *const AlgSelection);
    cusparseLtMatmulAlgGetAttribute(
        handle: *const Handle, selection: *const AlgSelection,
        attribute: c_int, data: *mut c_void, size: usize,
    );
    cusparseLtMatmulPlanInit(
        handle: *const Handle, plan: *mut Plan, matmul: *const MatmulDescriptor,
        selection: *const AlgSelection,
    );
    cusparseLtMatmulPlanDestroy(plan: *const Plan);
    cusparseLtMatmulGetWorkspace(handle: *const Handle, plan: *const Plan, size: *mut usize);
    cusparseLtMatmul(
        handle: *const Handle, plan: *const Plan,
        alpha: *const f32, a: DevicePointer, b: DevicePointer,
        beta: *const f32, c: DevicePointer, d: DevicePointer,
        workspace: DevicePointer, streams: *mut Stream, stream_count: i32,
    );
    cusparseLtMatmulSearch(
        handle: *const Handle, plan: *mut Plan,
        alpha: *const f32, a: DevicePointer, b: DevicePointer,
        beta: *const f32, c: DevicePointer, d: DevicePointer,
        workspace: DevicePointer, streams: *mut Stream, stream_count: i32,
    );
    cusparseLtSpMMACompressedSize(
        handle: *const Handle, plan: *const Plan, size: *mut usize, scratch_size: *mut usize,
    );
    cusparseLtSpMMACompress(
        handle: *const Handle, plan: *const Plan,
        dense: DevicePointer, compressed: DevicePointer, scratch: DevicePointer, stream: Stream,
    );
}

impl Api {
    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static C string for any status.
        let message = unsafe { CStr::from_ptr((self.cusparseLtGetErrorString)(status)) };
        Err(anyhow!("{function}: {}", message.to_string_lossy()))
    }
}
