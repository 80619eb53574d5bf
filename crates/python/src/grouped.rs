//! Grouped products, and the mixture-of-experts layer. The Python package has checked their axes, and made their results.

use crate::{
    Object,
    array::{Array, Loans},
    errors::{Failure, Names, value_error, without_panics},
    operand::Operand,
    place::{self, Mirror},
};
use falchion::{AnyMatrixMut, AnyMatrixRef, Gemm, Moe, Multiplicand, Stream, Workspace};
use pyo3::prelude::*;

/// Where and how a call is queued: `allocate(bytes)` gives a workspace, then its stream, and whether it may be emulated.
type Queue<'py> = (Object<'py>, Option<usize>, bool);
type Allocate<'a, 's> = &'a mut dyn FnMut(usize) -> Result<Workspace<'s>, Failure>;

/// The arguments of a call, on a device.
struct Views<'a, const READ: usize, const WRITTEN: usize> {
    operands: [Multiplicand<'a>; 2],
    read: [Option<AnyMatrixRef<'a>>; READ],
    written: [Option<AnyMatrixMut<'a>>; WRITTEN],
}

/// Queues `out` = `a`·`b` + `bias`, with groups of rows or of k.
#[pyfunction]
pub(crate) fn grouped_matmul<'py>(
    out: Object<'py>,
    arguments: [Object<'py>; 3],
    bias: Option<Object<'py>>,
    has_ragged_rows: bool,
    queue: Queue<'py>,
) -> PyResult<()> {
    let [a, b, ends] = arguments;
    let (read, written) = ([("ends", Some(ends)), ("bias", bias)], [("out", Some(out))]);
    launch([("a", a), ("b", b)], read, written, queue, |views, stream, allocate| {
        let Views { operands: [a, b], read: [Some(ends), bias], written: [Some(out)] } = views
        else {
            unreachable!("those were given")
        };
        let gemm = Gemm::new(a, b);
        let gemm = if has_ragged_rows { gemm.ragged_rows(ends) } else { gemm.ragged_k(ends) };
        bias.map_or(gemm, |it| gemm.bias(it)).launch_with(out, stream, allocate)
    })
}

/// Queues the layer, whose weights are transposed already; or the `stage` of it that a method of [`Moe`] names. That `reads` and
/// `writes` its other matrices, in the method's order.
#[pyfunction]
pub(crate) fn moe<'py>(
    stage: &str,
    arguments: [Object<'py>; 5],
    reads: [Option<Object<'py>>; 2],
    writes: [Option<Object<'py>>; 3],
    queue: Queue<'py>,
) -> PyResult<()> {
    let ([x, gate_up, down, chosen, weights], [first, second]) = (arguments, reads);
    let read = [
        ("x", Some(x)),
        ("chosen", Some(chosen)),
        ("weights", Some(weights)),
        ("products", first),
        ("of_y", second),
    ];
    let (operands, written) =
        ([("gate_up", gate_up), ("down", down)], writes.map(|it| ("out", it)));
    launch(operands, read, written, queue, |views, stream, allocate| {
        let Views {
            operands: [gate_up, down],
            read: [Some(x), Some(chosen), Some(weights), reads @ ..],
            written,
        } = views
        else {
            unreachable!("those were given")
        };
        let moe = Moe::new(x, gate_up, down, chosen, weights);
        let pass = match (stage, reads, written) {
            ("launch", _, [Some(y), ..]) => return moe.launch_with(y, stream, allocate),
            ("gate_up", _, [Some(products), ..]) => moe.gate_up(products),
            ("down", [Some(products), _], [Some(y), ..]) => moe.down(products, y),
            (
                "down_backward",
                [Some(products), Some(of_y)],
                [Some(of_products), of_down, of_weights],
            ) => moe.down_backward(products, of_y, of_products, of_down, of_weights),
            ("gate_up_backward", [Some(of_products), _], [of_x, of_gate_up, _]) => {
                moe.gate_up_backward(of_products, of_x, of_gate_up)
            }
            _ => unreachable!("the package gives a stage its matrices"),
        };
        pass.launch_with(stream, allocate)
    })
}

/// Has `work` queue its launches on the views of these arrays, or on the host on those of copies. The `written` are new.
fn launch<'py, const READ: usize, const WRITTEN: usize>(
    operands: [(&'static str, Object<'py>); 2],
    read: [(&'static str, Option<Object<'py>>); READ],
    written: [(&'static str, Option<Object<'py>>); WRITTEN],
    (allocate, stream, emulates): Queue<'py>,
    work: impl for<'s> FnOnce(Views<READ, WRITTEN>, &'s Stream, Allocate<'_, 's>) -> Result<(), Failure>
    + Send,
) -> PyResult<()> {
    without_panics(|| {
        let (py, mut loans, [(a_name, a), (b_name, b)]) =
            (allocate.py(), Loans::new(stream), operands);
        let mut operands =
            [Operand::of(&a, a_name, &mut loans)?, Operand::of(&b, b_name, &mut loans)?];
        let mut arrays: Vec<_> = (read.iter().chain(&written))
            .map(|(name, it)| it.as_ref().map(|it| loans.borrow(it, name)).transpose())
            .collect::<PyResult<_>>()?;
        let all = || operands.iter().flat_map(Operand::arrays).chain(arrays.iter().flatten());
        if let Some(Array { name, .. }) = all().find(|it| !matches!(it.strided.len(), 2 | 3)) {
            return Err(value_error!("`{name}` needs two or three axes"));
        }
        let place = place::common(all().map(|it| (it.name, it.place)), emulates)?;
        let (stream, allocate, mut workspace) = (loans.stream(place)?, allocate.as_unbound(), None);
        // SAFETY: the stream is the arrays' framework's, which uses and frees them and the workspace in its order. Those that are written
        // are new, and any copies outlive the work.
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

            let mut views = Views::<READ, WRITTEN> {
                operands: [operands[0].whole(&device)?, operands[1].whole(&device)?],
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
        py.detach(launch)
            .map_err(|it| it.explained(Names { a: a_name, b: b_name, ..Names::MATMUL }))
    })
}
