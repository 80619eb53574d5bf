//! Grouped products, and the mixture-of-experts layer. The Python package has checked their axes, and made their results.

use crate::{
    Object,
    matrices::{Queue, Views, launch},
};
use falchion::{Gemm, Moe};
use pyo3::prelude::*;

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
