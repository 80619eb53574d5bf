//! Whether attention's arguments agree.

use super::{Attention, Request};
use crate::{
    argument::Argument,
    error::{Error, Result},
    product::check_type,
};
use falchion_array::{BatchAxis, Layout, Shape};
use falchion_attention::{
    Heads, Indices, Mask, Rotary, RotaryPairs,
    host::{AttentionKernels, AttentionProblem, HeadExtents, KeyLayout},
};
use falchion_gemm_kernel::host::View;
use falchion_numeric::ElementType::{F32, S32, S64};
use falchion_runtime::DeviceError;

pub(super) const INPUTS: [&str; 3] = ["q", "k", "v"];
pub(super) const NEW: [&str; 2] = ["new[0]", "new[1]"];

impl<S> Attention<'_, S> {
    /// The kernels for the type of Q, and the narrowest heads that it fits.
    pub(super) fn set(&self) -> Result<&'static AttentionKernels<S>> {
        let (q, mut types) =
            (&self.request.inputs[0].view, Vec::from_iter(self.sets.iter().map(|it| it.element())));
        types.dedup();
        check_type("q", q, &types)?;
        let (found, sets) =
            (q.layout.shape(), || self.sets.iter().copied().filter(|it| it.element() == q.element));
        let is_whole = found.columns > 0 && found.columns.is_multiple_of(8);
        sets().find(|it| is_whole && it.width() >= found.columns).ok_or_else(|| {
            let most = sets().map(AttentionKernels::width).max().unwrap_or(0);
            Error::UnsupportedWidth { found: found.columns, most }
        })
    }
}

impl<'a> Request<'a> {
    /// Its lengths, offsets and table, by name.
    fn indices(&self) -> [(&'static str, Option<Argument<'a>>); 5] {
        [
            ("query_offsets", self.query_offsets),
            ("key_offsets", self.key_offsets),
            ("key_lengths", self.key_lengths),
            ("left_padding", self.left_padding),
            ("page_table", self.page_table),
        ]
    }

    pub(super) fn reads(&self) -> impl Iterator<Item = Argument<'a>> {
        let others =
            self.indices().map(|it| it.1).into_iter().chain([self.rotary.map(|it| it.0)]).flatten();
        self.inputs.into_iter().chain(self.new.into_iter().flatten()).chain(others)
    }

    pub(super) fn rotary(&self, width: u32) -> Result<Option<Rotary>> {
        let Some((frequencies, pairs)) = self.rotary else { return Ok(None) };
        if self.new.is_none() || pairs == RotaryPairs::Halves && !width.is_multiple_of(16) {
            return Err(wrong_value(
                "rotary",
                "given",
                "with `appending`, and for halves with a width in steps of 16",
            ));
        }
        let view = column("frequencies", frequencies, width as usize / 2)?;
        check_type("frequencies", &view, &[F32])?;
        Ok(Some(Rotary {
            address: view.address,
            stride: view.layout.strides().row as u64 * 4,
            pairs,
        }))
    }

    /// The problem of writing `o`, but for where its inputs lie. The type and the columns of Q are checked.
    pub(super) fn check(&self, o: Argument) -> Result<AttentionProblem> {
        let ([q, k, v], [query_heads, key_heads]) = (self.inputs, self.heads);
        if self.reads().chain(self.log_sum_exp).chain([o]).any(|it| it.device() != q.device()) {
            return Err(DeviceError::Foreign { what: "matrix" }.into());
        }
        if query_heads == 0
            || !query_heads.is_multiple_of(key_heads)
            || query_heads > AttentionProblem::MOST
        {
            let found = format!("{query_heads} of queries on {key_heads} of keys");
            return Err(wrong_value(
                "heads",
                found,
                "at least one of keys, and a multiple of that of queries",
            ));
        }
        let (queries, keys) = (extents("q", &q, query_heads)?, extents("k", &k, key_heads)?);
        let width = shape(&q).columns;
        for (name, it, needed) in [
            ("k", k, Shape { columns: width, ..shape(&k) }),
            ("v", v, shape(&k)),
            ("o", o, shape(&q)),
        ] {
            check_type(name, &it.view, &[q.view.element])?;
            check_shape(name, &it, needed)?;
        }
        for (name, it) in NEW.into_iter().zip(self.new.into_iter().flatten()) {
            check_type(name, &it.view, &[q.view.element])?;
            check_shape(
                name,
                &it,
                Shape { batch: queries.matrices as usize * key_heads, ..shape(&q) },
            )?;
        }
        let (sequences, query_offsets) = match self.query_offsets {
            None => (queries.matrices as usize, Indices::default()),
            Some(offsets) => {
                check_shape("q", &q, Shape { batch: query_heads, ..shape(&q) })?;
                let count = shape(&offsets).rows.max(shape(&offsets).columns).max(1);
                (count - 1, list("query_offsets", Some(offsets), count)?)
            }
        };
        // A sequence without queries has a tile too.
        if (sequences + 2).saturating_mul(query_heads) > AttentionProblem::MOST {
            return Err(too_large("heads", query_heads, "at most 2^28 in all sequences together"));
        }
        Ok(AttentionProblem {
            element: q.view.element,
            inputs: Default::default(),
            o: output("o", &o.view, queries)?,
            log_sum_exp: self.log_sum_exp(queries)?,
            queries,
            keys,
            width: width as u32,
            sequences: sequences as u32,
            query_offsets,
            key_layout: self.key_layout(sequences, keys)?,
            mask: self.mask()?,
            scale: match self.scale.unwrap_or((width as f64).powf(-0.5) as f32) {
                scale @ 0.0..=1e38 => scale,
                scale => return Err(wrong_value("scale", scale, "from 0 to 1e38")),
            },
        })
    }

    fn mask(&self) -> Result<Mask> {
        let before = match self.window {
            Some(0) => return Err(wrong_value("window", 0, "at least 1")),
            Some(keys) => (keys - 1).min(Mask::ALL as usize) as u32,
            None => Mask::ALL,
        };
        Ok(Mask { before, after: if self.is_causal { 0 } else { before } })
    }

    fn key_layout(&self, sequences: usize, keys: HeadExtents) -> Result<KeyLayout> {
        let [_, offsets, lengths, padding, table] = self.indices();
        for ((first, one), (second, other)) in
            [(offsets, lengths), (offsets, padding), (offsets, table), (padding, table)]
        {
            if one.is_some() && other.is_some() {
                return Err(Error::Exclusive { first, second });
            }
        }
        let (k, ends) = (&self.inputs[1], list("key_lengths", self.key_lengths, sequences)?);
        let has_matrices = |count: usize| {
            check_shape("k", k, Shape { batch: count * keys.heads as usize, ..shape(k) })
        };
        if self.key_offsets.is_some() {
            has_matrices(1)?;
            return Ok(KeyLayout::Packed(list("key_offsets", self.key_offsets, sequences + 1)?));
        }
        let Some(table) = self.page_table else {
            has_matrices(sequences)?;
            return Ok(KeyLayout::Padded {
                starts: list("left_padding", self.left_padding, sequences)?,
                ends,
            });
        };
        if self.key_lengths.is_none() {
            return Err(wrong_value("key_lengths", "not given", "given with a `page_table`"));
        }
        let (found, most) = (shape(&table), AttentionProblem::MOST / keys.rows.max(1) as usize);
        check_shape("page_table", &table, (sequences, found.columns.min(most)).into())?;
        Ok(KeyLayout::Paged {
            table: indices("page_table", &table.view)?,
            columns: found.columns as u32,
            lengths: ends,
        })
    }

    fn log_sum_exp(&self, HeadExtents { matrices, heads, rows }: HeadExtents) -> Result<Heads> {
        let Some(it) = self.log_sum_exp else { return Ok(Heads::default()) };
        check_type("log_sum_exp", &it.view, &[F32])?;
        check_shape("log_sum_exp", &it, (matrices as usize, heads as usize, rows as usize).into())?;
        let Heads { address, strides: [matrix, _, head, row] } =
            output("log_sum_exp", &it.view, HeadExtents { matrices, heads: 1, rows })?;
        Ok(Heads { address, strides: [matrix, head, row, 0] })
    }
}

/// A `view` of these `extents`, unless its sequences or its heads are unevenly spaced.
pub(super) fn heads_of(
    view: &View,
    HeadExtents { matrices, heads, .. }: HeadExtents,
) -> Option<Heads> {
    let (layout, size) = (view.layout, view.element.bits() / 8);
    let (Shape { batch, rows, columns }, strides) = (layout.shape(), layout.strides());
    let axis = |extent: u32, next: u32| {
        let stride = if extent > 1 && batch > 1 && rows > 0 {
            layout.offset(next as usize, 0, 0)
        } else {
            0
        };
        BatchAxis { extent: extent as usize, stride }
    };
    let axes = [axis(matrices, heads), axis(heads, 1)];
    let is_even = batch <= 1
        || rows == 0
        || layout.batched(&axes).map(Layout::batch_axes) == Some(layout.batch_axes());
    let used = |stride, extent| if extent > 1 && batch > 0 { stride } else { 0 };
    let strides =
        [axes[0].stride, axes[1].stride, used(strides.row, rows), used(strides.column, columns)];
    is_even
        .then_some(Heads { address: view.address, strides: strides.map(|it| (it * size) as u64) })
}

fn output(name: &'static str, view: &View, extents: HeadExtents) -> Result<Heads> {
    heads_of(view, extents).ok_or_else(|| {
        wrong_value(name, view.layout, "evenly spaced along its sequences, and along its heads")
    })
}

pub(super) fn wrong_value(name: &'static str, found: impl ToString, needed: &str) -> Error {
    Error::WrongValueOf { name, found: found.to_string(), needed: needed.into() }
}

pub(super) fn too_large(name: &'static str, found: impl ToString, needed: &'static str) -> Error {
    Error::TooLargeOf { name, found: found.to_string(), needed }
}

fn shape(argument: &Argument) -> Shape {
    argument.view.layout.shape()
}

fn check_shape(name: &'static str, argument: &Argument, needed: Shape) -> Result<()> {
    match shape(argument) {
        found if found == needed => Ok(()),
        found => Err(Error::WrongShapeOf { name, found, needed: needed.to_string() }),
    }
}

fn extents(name: &'static str, argument: &Argument, heads: usize) -> Result<HeadExtents> {
    let found @ Shape { batch, rows, .. } = shape(argument);
    let counted = if name == "q" { batch.saturating_mul(rows).max(batch) } else { batch };
    let needed = match batch.is_multiple_of(heads) {
        false => format!("a batch of {heads} heads for each sequence or page"),
        true if counted.max(rows) > AttentionProblem::MOST => {
            return Err(too_large(name, found, "smaller, since attention counts up to 2^28"));
        }
        true => {
            return Ok(HeadExtents {
                matrices: (batch / heads) as u32,
                heads: heads as u32,
                rows: rows as u32,
            });
        }
    };
    Err(Error::WrongShapeOf { name, found, needed })
}

fn indices(name: &'static str, view: &View) -> Result<Indices> {
    check_type(name, view, &[S32, S64])?;
    let (strides, size) = (view.layout.strides(), view.element.bits() / 8);
    let strides = [strides.row, strides.column].map(|it| it.wrapping_mul(size) as u64);
    Ok(Indices { address: view.address, strides, is_wide: view.element == S64 })
}

/// So many of those, if they are given.
fn list(name: &'static str, argument: Option<Argument>, count: usize) -> Result<Indices> {
    argument.map_or(Ok(Indices::default()), |it| indices(name, &column(name, it, count)?))
}

/// One row or one column of so many items, as a column.
fn column(name: &'static str, argument: Argument, count: usize) -> Result<View> {
    match shape(&argument) {
        found if found == (count, 1).into() => Ok(argument.view),
        found if found == (1, count).into() => Ok(argument.view.transposed()),
        found => Err(Error::WrongShapeOf {
            name,
            found,
            needed: format!("one row or one column of {count}"),
        }),
    }
}
