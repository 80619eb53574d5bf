//! DLPack's C interface, as far as a consumer of major version 1 needs it.

use falchion::ElementType;
use pyo3::{
    exceptions::PyTypeError,
    intern,
    prelude::*,
    types::{PyCapsule, PyDict, PyType},
};
use std::{
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    ptr,
};

pub(crate) const CPU: i32 = 1;
pub(crate) const CUDA: i32 = 2;
pub(crate) const CUDA_HOST: i32 = 3;
pub(crate) const CUDA_MANAGED: i32 = 13;
const MAJOR: u32 = 1;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Tensor {
    pub(crate) data: *mut c_void,
    pub(crate) device_type: i32,
    pub(crate) device_id: i32,
    pub(crate) ndim: i32,
    pub(crate) dtype: DataType,
    pub(crate) shape: *const i64,
    /// In elements. It may be null for a row-major array without gaps.
    pub(crate) strides: *const i64,
    pub(crate) byte_offset: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[repr(C)]
struct VersionedTensor {
    version: [u32; 2],
    context_and_deleter: [usize; 2],
    flags: u64,
    tensor: Tensor,
}

/// The table of functions that a type may have, which is 30 times as fast as `__dlpack__`.
#[repr(C)]
pub(crate) struct Exchange {
    version: [u32; 2],
    unused: [usize; 4],
    describe: Option<unsafe extern "C" fn(*mut pyo3::ffi::PyObject, *mut Tensor) -> c_int>,
    current_stream: unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int,
}

/// An array's description, which holds for as long as the array and the `capsule` live.
pub(crate) struct Exported<'py> {
    pub(crate) tensor: Tensor,
    pub(crate) is_writable: bool,
    pub(crate) capsule: Option<Bound<'py, PyCapsule>>,
    pub(crate) exchange: Option<&'static Exchange>,
}

impl DataType {
    /// Or else its name, for an error.
    pub(crate) fn element(self) -> Result<ElementType, String> {
        use ElementType::{Bf16, C32, C64, E4m3, E5m2, F16, F32, F64, S8, S32, S64, U8, U32};
        const KINDS: [&str; 7] = ["int", "uint", "float", "opaque", "bfloat", "complex", "bool"];
        let Self { code, bits, lanes } = self;
        Ok(match (code, bits, lanes) {
            (0, 8, 1) => S8,
            (0, 32, 1) => S32,
            (0, 64, 1) => S64,
            (1, 8, 1) => U8,
            (1, 32, 1) => U32,
            (2, 16, 1) => F16,
            (2, 32, 1) => F32,
            (2, 64, 1) => F64,
            (4, 16, 1) => Bf16,
            (5, 64, 1) => C32,
            (5, 128, 1) => C64,
            (10, 8, 1) => E4m3,
            (12, 8, 1) => E5m2,
            (6, ..) => return Err("bool".into()),
            _ => {
                return Err(format!(
                    "{}{bits}",
                    KINDS.get(usize::from(code)).unwrap_or(&"another float")
                ));
            }
        })
    }

    /// A number that no other type has.
    pub(crate) fn id(self) -> i64 {
        i64::from(self.code) | i64::from(self.bits) << 8 | i64::from(self.lanes) << 16
    }

    pub(crate) fn bits(self) -> usize {
        usize::from(self.bits) * usize::from(self.lanes)
    }
}

impl Exchange {
    pub(crate) fn of(kind: &Bound<PyType>) -> PyResult<Option<&'static Self>> {
        let name = intern!(kind.py(), "__dlpack_c_exchange_api__");
        let Some(capsule) = kind.getattr_opt(name)? else { return Ok(None) };
        let table = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"dlpack_exchange_api"))?;
        // SAFETY: a capsule of that name holds a table that starts with its version, and is never freed.
        unsafe { Ok((table.cast::<u32>().read() == MAJOR).then(|| table.cast().as_ref())) }
    }

    /// None if the table lacks the function.
    ///
    /// # Safety
    /// It is that of the type of `array`.
    pub(crate) unsafe fn describe(&self, array: &Bound<PyAny>) -> PyResult<Option<Tensor>> {
        let (Some(describe), mut tensor) = (self.describe, MaybeUninit::uninit()) else {
            return Ok(None);
        };
        // SAFETY: the function takes such an array, and fills the tensor unless it fails.
        unsafe {
            match describe(array.as_ptr(), tensor.as_mut_ptr()) {
                0 => Ok(Some(tensor.assume_init())),
                _ => Err(PyErr::fetch(array.py())),
            }
        }
    }

    /// That of the framework on the GPU of this `ordinal`.
    pub(crate) fn current_stream(&self, py: Python, ordinal: usize) -> PyResult<usize> {
        let mut stream = ptr::null_mut();
        // SAFETY: the thread is attached, and the function only writes the stream.
        let status = unsafe { (self.current_stream)(CUDA, ordinal as i32, &mut stream) };
        if status == 0 { Ok(stream.expose_provenance()) } else { Err(PyErr::fetch(py)) }
    }
}

/// Describes `array`, for work on this `stream`, or on its framework's current one, or on the host.
pub(crate) fn export<'py>(
    array: &Bound<'py, PyAny>,
    stream: Option<usize>,
) -> PyResult<Exported<'py>> {
    let py = array.py();
    if let Some(exchange) = Exchange::of(&array.get_type())?
        // SAFETY: the table is of the array's type.
        && let Some(tensor) = unsafe { exchange.describe(array) }?
    {
        return Ok(Exported { tensor, is_writable: true, capsule: None, exchange: Some(exchange) });
    }
    let options = PyDict::new(py);
    options.set_item(intern!(py, "max_version"), (MAJOR, 1))?;
    // The protocol's name for the null stream is 1.
    options.set_item(intern!(py, "stream"), stream.map(|it| it.max(1)))?;
    let capsule = array.call_method(intern!(py, "__dlpack__"), (), Some(&options))?;
    // It is never marked as used, so its own destructor lets go of the array.
    let capsule = capsule.cast_into::<PyCapsule>()?;
    let (tensor, flags) = if capsule.is_valid_checked(Some(c"dltensor")) {
        // SAFETY: such a capsule holds a structure that starts with the tensor.
        (unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().read() }, 0)
    } else {
        let managed = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
        // SAFETY: such a capsule holds a structure that starts with its version, which fixes the rest.
        unsafe {
            if managed.cast::<u32>().read() != MAJOR {
                return Err(PyTypeError::new_err("its version of DLPack is not 1"));
            }
            let VersionedTensor { tensor, flags, .. } = managed.cast().read();
            (tensor, flags)
        }
    };
    let is_writable = flags & (READ_ONLY | IS_COPIED) == 0;
    Ok(Exported { tensor, is_writable, capsule: Some(capsule), exchange: None })
}
