//! Attention's forward pass.

use crate::{
    computed::Computed,
    error::{Error, Name},
    matrices::{self, extents},
};
use candle_core::{DType, Result, Shape, Tensor};
use falchion::RotaryPairs;
use std::iter::zip;

type Inner<'a> = falchion::Attention<'a>;
/// Gives one of the lists or the table to the library.
type Setter = for<'a> fn(Inner<'a>, falchion::AnyMatrixRef<'a>) -> Inner<'a>;

/// softmax(scale · q·kᵀ)·v for each head, as [`falchion::Attention`] computes it. Its options mean what they do there.
///
/// ```
/// # use candle_core::{DType, Device, Tensor};
/// use falchion_candle::{Attention, with_emulator};
///
/// // Six heads of queries on two of keys, after four tokens that are cached.
/// let (q, cache) = (Tensor::ones((1, 6, 1, 64), DType::BF16, &Device::Cpu)?, Tensor::ones((1, 2, 5, 64), DType::BF16, &Device::Cpu)?);
/// let o = with_emulator(|| Attention::new(&q, &cache, &cache).causal(true).forward())?;
/// assert_eq!(o.dims(), [1, 6, 1, 64]);
/// # Ok::<(), candle_core::Error>(())
/// ```
///
/// Lengths, offsets and page numbers are i32, i64, or u32 below 2³¹. To take a gradient through it is an error.
#[derive(Clone, Debug)]
#[must_use = "nothing is computed until `forward`"]
pub struct Attention<'a> {
    inputs: [&'a Tensor; 3],
    new: Option<[&'a Tensor; 2]>,
    rotary: Option<(&'a Tensor, RotaryPairs)>,
    indices: Vec<(Name, &'a Tensor, Setter)>,
    is_causal: bool,
    window: Option<usize>,
    scale: Option<f32>,
}

macro_rules! indices {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, indices: &'a Tensor) -> Self {
            self.indices.push((stringify!($name), indices, |attention, it| attention.$name(it)));
            self
        }
    )*};
}

impl<'a> Attention<'a> {
    /// Each is (batch, heads, length, width), in f16 or bf16 and with any strides. The heads of `k` and `v` divide those of `q`.
    pub fn new(q: &'a Tensor, k: &'a Tensor, v: &'a Tensor) -> Self {
        Self {
            inputs: [q, k, v],
            new: None,
            rotary: None,
            indices: Vec::new(),
            is_causal: false,
            window: None,
            scale: None,
        }
    }

    /// The same for a step of generation, which first writes its tokens' `new` keys and values to the `cache`, in place, as
    /// [`Tensor::slice_set`] does. They have the shape of `q` with the cache's heads, and go to the end of each sequence, whose
    /// [length](Self::key_lengths) includes them. The cache's rows are contiguous, and aligned to 16 bytes.
    pub fn appending(q: &'a Tensor, new: [&'a Tensor; 2], cache: [&'a Tensor; 2]) -> Self {
        Self { new: Some(new), ..Self::new(q, cache[0], cache[1]) }
    }

    /// Turns the queries and the [new keys](Self::appending) by their places. The `frequencies` are (width / 2,), in f32: for each
    /// of these `pairs` of columns, its radians from one place to the next.
    pub fn rotary(self, frequencies: &'a Tensor, pairs: RotaryPairs) -> Self {
        Self { rotary: Some((frequencies, pairs)), ..self }
    }

    /// Whether a query sees no later key. The last query has the last key's place.
    pub fn causal(self, is_causal: bool) -> Self {
        Self { is_causal, ..self }
    }

    /// A query sees only the keys that are fewer than so many places from its own.
    pub fn window(self, keys: usize) -> Self {
        Self { window: Some(keys), ..self }
    }

    /// The factor of the scores, which by default is 1 over the square root of the width.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    indices! {
        /// (batch,): where each sequence's keys end.
        key_lengths;
        /// (batch,): where they start.
        left_padding;
        /// (batch, pages of each), for a `k` and a `v` that are (pages, heads, page size, width).
        page_table;
        /// (batch + 1,), for a `q` that has all its sequences in a batch of one.
        query_offsets;
        /// The same for `k` and `v`.
        key_offsets;
    }

    /// The result, which has the shape of `q`. Its heads lie side by side, so `transpose(1, 2)` makes it contiguous.
    pub fn forward(&self) -> Result<Tensor> {
        Ok(self.compute(false)?.remove(0))
    }

    /// That, and the log-sum-exp of each query's scores: (batch, heads, length), in f32.
    pub fn forward_with_log_sum_exp(&self) -> Result<(Tensor, Tensor)> {
        let mut results = self.compute(true)?;
        Ok((results.remove(0), results.remove(0)))
    }

    fn compute(&self, wants_log_sum_exp: bool) -> Result<Vec<Tensor>> {
        let [q, k, v] = self.inputs;
        let [batch, heads, length, width] = extents("q", q, [None; 4])?;
        let of_k @ [_, key_heads, ..] = extents("k", k, [None, None, None, Some(width)])?;
        extents("v", v, of_k.map(Some))?;
        let as_matrix = |&(name, it, _): &(Name, &Tensor, _)| match name {
            "page_table" => extents(name, it, [None; 2]).map(|_| it.clone()),
            _ => extents(name, it, [None]).and_then(|_| it.unsqueeze(0)),
        };
        let indices: Vec<_> = self.indices.iter().map(as_matrix).collect::<Result<_>>()?;
        let as_row =
            |(it, _)| extents("frequencies", it, [Some(width / 2)]).and_then(|_| it.unsqueeze(0));
        let frequencies = self.rotary.map(as_row).transpose()?;
        let (mut tensors, mut cache) = (vec![("q", q), ("k", k), ("v", v)], Vec::new());
        if let Some(new) = self.new {
            if k.track_op() || v.track_op() {
                return Err(Error::NoAttentionGradient.into());
            }
            cache = tensors.split_off(1);
            for (name, it) in zip(["new[0]", "new[1]"], new) {
                extents(name, it, [batch, key_heads, length, width].map(Some))?;
                tensors.push((name, it));
            }
        }
        tensors.extend(zip(self.indices.iter().map(|it| it.0), &indices));
        tensors.extend(frequencies.as_ref().map(|it| ("frequencies", it)));

        let wanted = [
            Some((q.dtype(), Shape::from((batch, length, heads, width)))),
            wants_log_sum_exp.then(|| (DType::F32, (batch, heads, length).into())),
            None,
        ];
        let tokens = Shape::from((batch, length, heads.saturating_mul(width)));
        let written = [Some((q.dtype(), tokens)), wanted[1].clone(), None];
        let storages = matrices::storages(
            &tensors,
            &cache,
            &written,
            &|read, [o, log_sum_exp, _, k, v], stream, allocate| {
                let mut attention = match k.zip(v) {
                    Some((k, v)) => Inner::appending(read[0], [read[1], read[2]], [k, v]),
                    None => Inner::new(read[0], read[1], read[2]),
                };
                attention = attention.heads(heads, key_heads).causal(self.is_causal);
                if let Some((_, pairs)) = self.rotary {
                    attention = attention.rotary(read[3 + self.indices.len()], pairs);
                }
                attention = self.window.into_iter().fold(attention, Inner::window);
                attention = self.scale.into_iter().fold(attention, Inner::scale);
                attention = log_sum_exp.into_iter().fold(attention, |all, it| all.log_sum_exp(it));
                attention = zip(&self.indices, &read[3..])
                    .fold(attention, |all, ((.., set), &it)| set(all, it));
                attention.launch_with(
                    o.expect("it was wanted").split_columns(heads.max(1))?,
                    stream,
                    allocate,
                )
            },
        )?;
        let inputs = [0, 1, 2].map(|it| tensors[it].1);
        let tracked = |(storage, (_, shape))| {
            Computed(storage, shape).of(inputs, |_, _| Err(Error::NoAttentionGradient.into()))
        };
        let mut results: Vec<_> =
            zip(storages, wanted.into_iter().flatten()).map(tracked).collect::<Result<_>>()?;
        results[0] = results[0].transpose(1, 2)?;
        Ok(results)
    }
}
