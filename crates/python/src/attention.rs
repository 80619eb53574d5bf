//! Attention. The Python package has checked its axes, and made its results.

use crate::{
    Object,
    matrices::{Queue, Views, launch},
};
use falchion::Attention;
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
}

/// Queues attention on the arrays that it `reads`, which are in the order of the names below. It `writes` O and the log-sum-exp.
#[pyfunction]
pub(crate) fn attention<'py>(
    reads: [Option<Object<'py>>; 8],
    writes: [Option<Object<'py>>; 2],
    settings: Settings,
    queue: Queue<'py>,
) -> PyResult<()> {
    let mut names = [
        "q",
        "k",
        "v",
        "key_lengths",
        "left_padding",
        "page_table",
        "query_offsets",
        "key_offsets",
    ]
    .into_iter();
    let reads = reads.map(|it| (names.next().expect("each has a name"), it));
    launch([], reads, writes.map(|it| ("out", it)), queue, |views, stream, allocate| {
        let Views {
            read: [Some(q), Some(k), Some(v), indices @ ..],
            written: [Some(o), log_sum_exp],
            ..
        } = views
        else {
            unreachable!("those were given")
        };
        let Settings { heads: (queries, keys), causal, scale, window, split_keys, kernel } =
            &settings;
        let [lengths, padding, table, query_offsets, key_offsets] = indices;
        let mut attention = Attention::new(q, k, v).heads(*queries, *keys).causal(*causal);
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
