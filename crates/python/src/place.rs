//! Where a call's arrays are, and so what runs it: their GPU, or the emulator on copies.

use crate::{
    array::{Array, Loans},
    errors::{Failure, value_error},
    job::Job,
    operand::Operand,
};
use falchion::{AnyMatrix, Device, DeviceError, Error, Stream, tensor::Axis};
use pyo3::prelude::*;
use std::{ffi::c_void, fmt, ptr, slice, sync::LazyLock};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Host,
    /// With the GPU's ordinal.
    Cuda(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("the CPU"),
            Self::Cuda(ordinal) => write!(f, "GPU {ordinal}"),
        }
    }
}

impl Place {
    pub(crate) fn device(self) -> Result<Device, DeviceError> {
        static EMULATOR: LazyLock<Device> = LazyLock::new(Device::emulator);
        match self {
            Self::Host => Ok(EMULATOR.clone()),
            Self::Cuda(ordinal) => Device::cuda(ordinal),
        }
    }
}

/// The one place of all these `arguments`. It is the host only if the caller `emulates`.
pub(crate) fn common(
    arguments: impl IntoIterator<Item = (&'static str, Place)>,
    emulates: bool,
) -> PyResult<Place> {
    let mut arguments = arguments.into_iter();
    let (first, place) = arguments.next().expect("a call has an array");
    if let Some((name, other)) = arguments.find(|it| it.1 != place) {
        return Err(value_error!("`{first}` is on {place}, and `{name}` is on {other}"));
    }
    if place == Place::Host && !emulates {
        return Err(value_error!(
            "`{first}` is on the CPU: move it to a GPU, or test with `falchion.emulator()`"
        ));
    }
    Ok(place)
}

pub(crate) fn handle(stream: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(stream)
}

/// Whether a launch took one from its framework.
#[derive(PartialEq, Eq)]
pub(crate) enum Workspace {
    Unused,
    Taken,
}

/// Queues a `job` that is checked and aligned on `stream`, or on the host runs it. The first of `allocate` is
/// called with a size and the second, and gives a workspace.
pub(crate) fn launch(
    job: &mut Job,
    place: Place,
    stream: usize,
    allocate: Option<(&Py<PyAny>, &Py<PyAny>)>,
) -> Result<Workspace, Failure> {
    let device = place.device()?;
    if place == Place::Host {
        return emulate(job, &device).map(|()| Workspace::Unused);
    }
    let mut workspace = None;
    let mut allocator = allocate.map(|(allocate, like)| {
        let workspace = &mut workspace;
        move |bytes: usize| {
            Python::attach(|py| {
                let array = workspace.insert(allocate.call1(py, (bytes, like))?).bind(py);
                Ok(Loans::new(Some(stream)).borrow(array, "workspace")?.bytes.start)
            })
        }
    });
    // SAFETY: the stream is the current one of the arrays' framework, on their GPU. A framework uses and frees
    // its memory in that order, and in a capture keeps it for the graph.
    let launched = unsafe {
        let stream = Stream::from_raw(&device, handle(stream));
        job.launch(&stream, allocator.as_mut().map(|it| it as _)).map_err(|failure| {
            let is_foreign =
                matches!(failure, Failure::Refused(Error::Device(DeviceError::Foreign { .. })));
            let name = is_foreign.then(|| job.unreachable(&stream)).flatten();
            name.map_or(failure, |name| value_error!("`{name}` has no memory on {place}").into())
        })
    };
    let taken = if workspace.is_some() { Workspace::Taken } else { Workspace::Unused };
    // Dropped here, it would wait in PyO3's queue, and keep its memory from the next layer.
    workspace.into_iter().for_each(|array| Python::attach(|py| array.drop_ref(py)));
    launched.map(|()| taken)
}

/// If `array` is on the host, makes it stand for a copy on the emulator's `device`, which this gives.
///
/// # Safety
/// The array is live.
pub(crate) unsafe fn upload(
    device: &Device,
    array: &mut Array,
) -> Result<Option<AnyMatrix>, DeviceError> {
    if array.place != Place::Host || array.bytes.is_empty() {
        return Ok(None);
    }
    let size = (array.bytes.end - array.bytes.start) as usize;
    let mut copy = device.zeros_of(array.element, (1, size / (array.element.bits() / 8)))?;
    // SAFETY: DLPack promises all the memory between an array's first element and its last.
    copy.write_bytes_at(0, unsafe {
        slice::from_raw_parts(ptr::with_exposed_provenance(array.bytes.start as usize), size)
    })?;
    let start = copy.view().address();
    array.bytes = start..start + size as u64;
    Ok(Some(copy))
}

/// An array that is written, and if it is on the host its copy on the emulator.
pub(crate) struct Mirror {
    home: usize,
    copy: Option<AnyMatrix>,
}

impl Mirror {
    /// # Safety
    /// As for [`upload`].
    pub(crate) unsafe fn new(device: &Device, array: &mut Array) -> Result<Self, DeviceError> {
        // SAFETY: the array is live.
        Ok(Self { home: array.bytes.start as usize, copy: unsafe { upload(device, array) }? })
    }

    /// # Safety
    /// It was made of this `array`, which is live and may be written.
    pub(crate) unsafe fn write_back(&self, array: &Array) -> Result<(), DeviceError> {
        let Some(copy) = &self.copy else { return Ok(()) };
        let mut bytes = vec![0; (array.bytes.end - array.bytes.start) as usize];
        copy.read_bytes_at(0, &mut bytes)?;
        // What lies between its elements may be another thread's.
        let size = array.element.bits() / 8;
        each_offset(&array.strided, 0, &mut |offset| {
            let to = ptr::with_exposed_provenance_mut(self.home + offset * size);
            // SAFETY: it is an element of the array.
            unsafe { ptr::copy_nonoverlapping(bytes[offset * size..].as_ptr(), to, size) }
        });
        Ok(())
    }
}

fn emulate(job: &mut Job, device: &Device) -> Result<(), Failure> {
    let operands = [&mut job.a, &mut job.b].into_iter().chain(&mut job.gate);
    let reads =
        operands.flat_map(Operand::arrays_mut).chain(job.inputs.iter_mut().map(|it| &mut it.1));
    // SAFETY: the caller holds the arrays, and the copies outlive the work.
    unsafe {
        let _reads: Vec<_> = reads.map(|it| upload(device, it)).collect::<Result<_, _>>()?;
        let result = Mirror::new(device, &mut job.out)?;
        job.launch(&device.default_stream(), None)?;
        Ok(result.write_back(&job.out)?)
    }
}

fn each_offset(axes: &[Axis], start: usize, visit: &mut impl FnMut(usize)) {
    match axes.split_first() {
        None => visit(start),
        Some((axis, rest)) => {
            (0..axis.extent).for_each(|it| each_offset(rest, start + it * axis.stride, visit));
        }
    }
}
