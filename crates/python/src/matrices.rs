//! Launches on whole arrays, whose shapes and types the library itself checks.

use crate::{
    Object,
    array::{Array, Loans},
    errors::{Failure, Names, value_error, without_panics},
    operand::Operand,
    place::{self, Mirror},
};
use falchion::{AnyMatrixMut, AnyMatrixRef, Multiplicand, Stream, Workspace};
use pyo3::prelude::*;

/// Where and how a call is queued: `allocate(bytes)` gives a workspace, then its stream, and whether it may be emulated.
pub(crate) type Queue<'py> = (Object<'py>, Option<usize>, bool);
pub(crate) type Allocate<'a, 's> = &'a mut dyn FnMut(usize) -> Result<Workspace<'s>, Failure>;

/// The arguments of a call, on a device.
pub(crate) struct Views<'a, const OPERANDS: usize, const READ: usize, const WRITTEN: usize> {
    pub(crate) operands: [Multiplicand<'a>; OPERANDS],
    pub(crate) read: [Option<AnyMatrixRef<'a>>; READ],
    pub(crate) written: [Option<AnyMatrixMut<'a>>; WRITTEN],
}

/// Has `work` queue its launches on the views of these arrays, or on the host on those of copies.
pub(crate) fn launch<'py, const OPERANDS: usize, const READ: usize, const WRITTEN: usize>(
    operands: [(&'static str, Object<'py>); OPERANDS],
    read: [(&'static str, Option<Object<'py>>); READ],
    written: [(&'static str, Option<Object<'py>>); WRITTEN],
    (allocate, stream, emulates): Queue<'py>,
    work: impl for<'s> FnOnce(
        Views<OPERANDS, READ, WRITTEN>,
        &'s Stream,
        Allocate<'_, 's>,
    ) -> Result<(), Failure>
    + Send,
) -> PyResult<()> {
    without_panics(|| {
        let (py, mut loans) = (allocate.py(), Loans::new(stream));
        let names = match operands[..] {
            [(a, _), (b, _)] => Names { a, b, ..Names::MATMUL },
            _ => Names::MATMUL,
        };
        let mut operands: Vec<_> = operands
            .iter()
            .map(|(name, it)| Operand::of(it, name, &mut loans))
            .collect::<PyResult<_>>()?;
        let mut arrays: Vec<_> = (read.iter().chain(&written))
            .map(|(name, it)| it.as_ref().map(|it| loans.borrow(it, name)).transpose())
            .collect::<PyResult<_>>()?;
        let all = || operands.iter().flat_map(Operand::arrays).chain(arrays.iter().flatten());
        if let Some(Array { name, .. }) = all().find(|it| !matches!(it.strided.len(), 2..=4)) {
            return Err(value_error!("`{name}` needs two to four axes"));
        }
        let place = place::common(all().map(|it| (it.name, it.place)), emulates)?;
        for written in arrays[READ..].iter().flatten() {
            written.check_written(all().filter(|&it| !std::ptr::eq(it, written)))?;
        }
        let (stream, allocate, mut workspace) = (loans.stream(place)?, allocate.as_unbound(), None);
        // SAFETY: the stream is the arrays' framework's, which uses and frees them and the workspace in its order. Those that are written
        // overlap no other, and any copies outlive the work.
        let launch = || unsafe {
            let device = place.device()?;
            let (read, written) = arrays.split_at_mut(READ);
            let reads =
                operands.iter_mut().flat_map(Operand::arrays_mut).chain(read.iter_mut().flatten());
            let _copies: Vec<_> =
                reads.map(|it| place::upload(&device, it)).collect::<Result<_, _>>()?;
            let mirrors: Vec<_> = written
                .iter_mut()
                .flatten()
                .map(|it| Mirror::new(&device, it))
                .collect::<Result<_, _>>()?;

            let operands: Vec<_> =
                operands.iter().map(|it| it.whole(&device)).collect::<Result<_, _>>()?;
            let mut views = Views::<OPERANDS, READ, WRITTEN> {
                operands: std::array::from_fn(|index| operands[index]),
                read: [None; READ],
                written: [const { None }; WRITTEN],
            };
            for (view, array) in views.read.iter_mut().zip(&*read) {
                *view = array
                    .as_ref()
                    .map(|it| it.view(&device, (0, it.strided.whole())))
                    .transpose()?;
            }
            for (view, array) in views.written.iter_mut().zip(&*written) {
                let of = |it: &Array| {
                    AnyMatrixMut::from_raw_parts_of(
                        &device,
                        it.bytes.start,
                        it.strided.whole(),
                        it.element,
                    )
                };
                *view = array.as_ref().map(of).transpose()?;
            }
            let lent = Stream::from_raw(&device, place::handle(stream));
            work(views, &lent, &mut |bytes| {
                if place == place::Place::Host {
                    return Ok(Workspace::new(&lent, bytes)?);
                }
                let address = Python::attach(|py| {
                    let array = workspace.insert(allocate.call1(py, (bytes,))?).bind(py);
                    PyResult::Ok(Loans::new(Some(stream)).borrow(array, "workspace")?.bytes.start)
                })?;
                Ok(Workspace::from_raw_parts(&lent, address, bytes)?)
            })?;
            Ok::<_, Failure>(
                mirrors
                    .iter()
                    .zip(written.iter().flatten())
                    .try_for_each(|(it, array)| it.write_back(array))?,
            )
        };
        py.detach(launch).map_err(|it| it.explained(names))
    })
}
