//! Attention. The Python package has checked its axes, and made its results.

use crate::{
    Object,
    matrices::{Queue, Views, launch},
};
use falchion::{Attention, RotaryPairs};
use pyo3::prelude::*;

/// What is not an array.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Settings {
    heads: (usize, usize),
    causal: bool,
    scale: Option<f32>,
    window: Option<usize>,
    split_keys: Option<usize>,
    kernel: Option<String>,
    has_adjacent_pairs: bool,
}

const READ: [&str; 11] = [
    "q",
    "k",
    "v",
    "key_lengths",
    "left_padding",
    "page_table",
    "query_offsets",
    "key_offsets",
    "rotary",
    "appending[0]",
    "appending[1]",
];
const WRITTEN: [&str; 4] = ["out", "log_sum_exp", "k", "v"];

/// Queues attention on the arrays that it `reads` and `writes`, which are in the order of those names. K and V are among the
/// second if it appends to them.
#[pyfunction]
pub(crate) fn attention<'py>(
    reads: [Option<Object<'py>>; READ.len()],
    writes: [Option<Object<'py>>; WRITTEN.len()],
    settings: Settings,
    queue: Queue<'py>,
) -> PyResult<()> {
    launch([], named(READ, reads), named(WRITTEN, writes), queue, |views, stream, allocate| {
        let Views {
            read: [Some(q), k, v, indices @ .., rotary, new_k, new_v],
            written: [Some(o), log_sum_exp, cached_k, cached_v],
            ..
        } = views
        else {
            unreachable!("those were given")
        };
        let mut attention = match ([k, v], [new_k, new_v], [cached_k, cached_v]) {
            ([Some(k), Some(v)], ..) => Attention::new(q, k, v),
            (_, [Some(new_k), Some(new_v)], [Some(k), Some(v)]) => {
                Attention::appending(q, [new_k, new_v], [k, v])
            }
            _ => unreachable!("K and V are read, or else appended to"),
        };
        let Settings {
            heads: (queries, keys),
            causal,
            scale,
            window,
            split_keys,
            kernel,
            has_adjacent_pairs,
        } = &settings;
        let [lengths, padding, table, query_offsets, key_offsets] = indices;
        attention = attention.heads(*queries, *keys).causal(*causal);
        if let Some(frequencies) = rotary {
            let pairs =
                if *has_adjacent_pairs { RotaryPairs::Adjacent } else { RotaryPairs::Halves };
            attention = attention.rotary(frequencies, pairs);
        }
        macro_rules! set {
            ($($method:ident($value:expr))*) => {$(
                if let Some(value) = $value {
                    attention = attention.$method(value);
                }
            )*};
        }
        set! {
            scale(*scale) window(*window) split_keys(*split_keys) kernel(kernel) log_sum_exp(log_sum_exp)
            key_lengths(lengths) left_padding(padding) page_table(table) query_offsets(query_offsets) key_offsets(key_offsets)
        }
        attention.launch_with(o, stream, allocate)
    })
}

fn named<T, const N: usize>(names: [&'static str; N], items: [T; N]) -> [(&'static str, T); N] {
    let mut names = names.into_iter();
    items.map(|it| (names.next().expect("each has a name"), it))
}
