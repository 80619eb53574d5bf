//! A framework's array, as far as a launch needs it.

use crate::{
    Object,
    dlpack::{self, Exchange, Tensor},
    errors::{type_error, value_error},
    place::Place,
};
use falchion::{
    AnyMatrixRef, Device, DeviceError, ElementType, Layout,
    tensor::{Axis, Strided},
};
use pyo3::{
    prelude::*,
    types::{PyCapsule, PyTuple},
};
use std::ops::Range;

/// No processor has wider addresses.
const ADDRESS_BITS: u32 = 57;

pub(crate) struct Array {
    /// Of the argument.
    pub(crate) name: &'static str,
    pub(crate) place: Place,
    pub(crate) element: ElementType,
    pub(crate) strided: Strided,
    /// From its first element to the end of its last.
    pub(crate) bytes: Range<u64>,
    pub(crate) is_writable: bool,
}

/// Keeps the arrays of one call as they were described.
pub(crate) struct Loans<'py> {
    capsules: Vec<Bound<'py, PyCapsule>>,
    stream: Option<usize>,
    exchange: Option<(Python<'py>, &'static Exchange)>,
}

pub(crate) fn element_named(name: &str) -> PyResult<ElementType> {
    let found = ElementType::ALL.iter().find(|it| it.name() == name);
    found.copied().ok_or_else(|| value_error!("no element type is named {name:?}"))
}

impl<'py> Loans<'py> {
    /// For a framework that is on this `stream`, unless it tells of that through DLPack.
    pub(crate) fn new(stream: Option<usize>) -> Self {
        Self { capsules: Vec::new(), stream, exchange: None }
    }

    /// `object` is an array, or a pair of one and the type that its bits stand for.
    pub(crate) fn borrow(&mut self, object: &Object<'py>, name: &'static str) -> PyResult<Array> {
        let (object, retyped) = match object.is_instance_of::<PyTuple>() {
            true => object.extract().map(|(array, it): (_, String)| (array, Some(it)))?,
            false => (object.clone(), None),
        };
        let exported = dlpack::export(&object, self.stream).map_err(|cause| {
            // PyTorch adds its C++ stack.
            let cause = cause.value(object.py()).to_string();
            type_error!(
                "`{name}` cannot be shared through DLPack: {}",
                cause.lines().next().unwrap_or_default()
            )
        })?;
        self.capsules.extend(exported.capsule);
        self.exchange = self.exchange.or(exported.exchange.map(|it| (object.py(), it)));

        let tensor = exported.tensor;
        let element = match retyped.as_deref().map(element_named).transpose()? {
            Some(element) if element.bits() == tensor.dtype.bits() => element,
            _ => tensor.dtype.element().map_err(|found| {
                type_error!("`{name}` is {found}, and no kernel takes that type")
            })?,
        };
        let place = match tensor.device_type {
            dlpack::CPU | dlpack::CUDA_HOST => Place::Host,
            dlpack::CUDA | dlpack::CUDA_MANAGED => Place::Cuda(tensor.device_id as usize),
            _ => return Err(value_error!("`{name}` is on a device that is not an NVIDIA GPU")),
        };
        // SAFETY: the object has not been changed since it was described.
        let strided = unsafe { axes(&tensor) };
        let strided = strided.ok_or_else(|| value_error!("`{name}` has a negative stride"))?;
        let start = (tensor.data.expose_provenance() as u64).saturating_add(tensor.byte_offset);
        let size = strided.span().and_then(|span| span.checked_mul(element.bits() / 8));
        let end = size.and_then(|size| start.checked_add(size as u64));
        let end = end.filter(|end| end >> ADDRESS_BITS == 0);
        let end =
            end.ok_or_else(|| value_error!("the strides of `{name}` reach past all memory"))?;
        if tensor.data.is_null() && end > start {
            return Err(value_error!("`{name}` has no memory"));
        }
        Ok(Array {
            name,
            place,
            element,
            strided,
            bytes: start..end,
            is_writable: exported.is_writable,
        })
    }

    /// The stream that work on the arrays at this `place` belongs on.
    pub(crate) fn stream(&self, place: Place) -> PyResult<usize> {
        match (self.stream, self.exchange, place) {
            (Some(stream), ..) => Ok(stream),
            (None, _, Place::Host) => Ok(0),
            (None, Some((py, exchange)), Place::Cuda(gpu)) => exchange.current_stream(py, gpu),
            (None, None, _) => Err(type_error!("the arrays' framework does not name its stream")),
        }
    }
}

/// Unless one steps backwards.
///
/// # Safety
/// The tensor's pointers are live.
unsafe fn axes(tensor: &Tensor) -> Option<Strided> {
    // SAFETY: each has a number for each axis.
    let at = |numbers: *const i64, axis| unsafe { numbers.add(axis).read() };
    let axes = 0..tensor.ndim as usize;
    let extents = axes.clone().map(|axis| usize::try_from(at(tensor.shape, axis)).ok());
    let shape: falchion::tensor::Extents = extents.collect::<Option<_>>()?;
    if tensor.strides.is_null() || shape.contains(&0) {
        return Some(Strided::dense(&shape));
    }
    let axis = |(axis, extent)| match usize::try_from(at(tensor.strides, axis)) {
        Ok(stride) => Some(Axis { extent, stride }),
        Err(_) => (extent == 1).then_some(Axis { extent, stride: 0 }),
    };
    axes.zip(shape).map(axis).collect()
}

impl Array {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let starts = || [self, other].map(|it| it.bytes.start as usize / (it.element.bits() / 8));
        self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
            && !(self.element == other.element
                && self.strided.is_apart_from(&other.strided, starts()))
    }

    /// Checks that it can be written, and that this changes none of the `others`.
    pub(crate) fn check_written<'a>(
        &self,
        mut others: impl Iterator<Item = &'a Self>,
    ) -> PyResult<()> {
        let name = self.name;
        if !self.is_writable {
            return Err(value_error!("`{name}` is read-only"));
        }
        if !self.strided.is_disjoint() {
            return Err(value_error!(
                "`{name}` may hold an element twice, so it cannot be written"
            ));
        }
        match others.find(|it| self.overlaps(it)) {
            Some(other) => Err(value_error!("`{name}` overlaps `{}`", other.name)),
            None => Ok(()),
        }
    }

    pub(crate) fn address_of(&self, offset: usize) -> u64 {
        self.bytes.start + (offset * (self.element.bits() / 8)) as u64
    }

    /// Its elements from this `offset` on, in this `layout`.
    ///
    /// # Safety
    /// Those lie within it. Its framework frees and writes it only in the order of the stream that uses the view.
    pub(crate) unsafe fn view<'a>(
        &self,
        device: &'a Device,
        (offset, layout): (usize, Layout),
    ) -> Result<AnyMatrixRef<'a>, DeviceError> {
        // SAFETY: so they outlast the work, and keep their values.
        unsafe {
            AnyMatrixRef::from_raw_parts_of(device, self.address_of(offset), layout, self.element)
        }
    }
}
