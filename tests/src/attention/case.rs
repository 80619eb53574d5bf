//! One problem, in any layout and amid NaNs, beside the same in `f64`.

use crate::{
    harness::Outcome,
    kernels::scores::{TELLING, Telling, WIDE_TELLING},
};
use falchion::{
    Attention, BatchAxis, Device, Element, Float, Layout, Matrix, MatrixRef, Strides,
    fuse::ScoreMod,
};
use falchion_reference::normal;
use fastrand::Rng;

/// How the sequences lie in a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Storage {
    /// Each has a matrix, and all have the first one's length.
    Whole,
    /// Each has a matrix, with unused rows at both ends.
    Padded,
    Packed,
    /// In pages of so many rows.
    Paged(usize),
}

/// The order of a tensor's axes in memory.
#[derive(Clone, Copy, Debug)]
pub(super) enum Order {
    HeadsOutside,
    /// With gaps between the tokens, as in a slice of a projection.
    HeadsInside,
    /// Nothing is aligned, and the tokens are contiguous.
    Transposed,
}

#[derive(Clone, Debug)]
pub(super) struct Case {
    /// The queries and the keys of each sequence.
    pub(super) lengths: Vec<[usize; 2]>,
    /// Likewise.
    pub(super) heads: [usize; 2],
    pub(super) storage: [Storage; 2],
    pub(super) width: usize,
    /// Of Q, K, V and O.
    pub(super) orders: [Order; 4],
    pub(super) is_causal: bool,
    pub(super) window: Option<usize>,
    pub(super) scale: Option<f32>,
    pub(super) cap: Option<f32>,
    pub(super) splits: Option<usize>,
    /// How its name ends.
    pub(super) kernel: Option<&'static str>,
    pub(super) seed: u64,
}

/// Where each token of each sequence lies, and the numbers that tell a kernel so.
struct Places {
    /// The matrices of each head, and the rows of each of those.
    extents: [usize; 2],
    tokens: Vec<Vec<[usize; 2]>>,
    /// The left padding, the offsets or the table.
    starts: Vec<i32>,
    ends: Vec<i64>,
}

impl Places {
    fn new(storage: Storage, lengths: &[usize], random: &mut Rng) -> Self {
        let (count, most) = (lengths.len(), lengths.iter().copied().max().unwrap_or(0));
        let (extents, starts): (_, Vec<usize>) = match storage {
            Storage::Whole => ([count, most], vec![0; count]),
            Storage::Padded => {
                ([count, most + 9], lengths.iter().map(|_| random.usize(..8)).collect())
            }
            Storage::Packed => {
                let offsets =
                    Vec::from_iter((0..=count).map(|it| 3 + lengths[..it].iter().sum::<usize>()));
                ([1, offsets[count] + 5], offsets)
            }
            Storage::Paged(rows) => {
                let mut pages = Vec::from_iter(0..count * (most / rows + 1));
                random.shuffle(&mut pages);
                ([pages.len(), rows], pages)
            }
        };
        let place = |sequence: usize, token: usize| match storage {
            Storage::Paged(rows) => {
                [starts[sequence * (most / rows + 1) + token / rows], token % rows]
            }
            Storage::Packed => [0, starts[sequence] + token],
            _ => [sequence, starts[sequence] + token],
        };
        let end = |it: usize| lengths[it] + if storage == Storage::Padded { starts[it] } else { 0 };
        Self {
            extents,
            tokens: (0..count)
                .map(|it| (0..lengths[it]).map(|token| place(it, token)).collect())
                .collect(),
            ends: (0..count).map(|it| end(it) as i64).collect(),
            starts: starts.iter().map(|&it| it as i32).collect(),
        }
    }
}

/// A tensor in a buffer whose other elements are NaNs.
struct Tensor<T> {
    host: Vec<T>,
    buffer: Matrix<T>,
    offset: usize,
    layout: Layout,
    heads: usize,
}

impl<T: Float + Element> Tensor<T> {
    /// Its tokens are drawn from a `seed`, if there is one.
    fn new(
        device: &Device,
        places: &Places,
        [heads, width]: [usize; 2],
        order: Order,
        seed: Option<u64>,
    ) -> Outcome<Self> {
        let [matrices, rows] = places.extents;
        let (offset, [head, row, column]) = match order {
            Order::HeadsOutside => (8, [rows * width, width, 1]),
            Order::HeadsInside => (16, [width, heads * width + 8, 1]),
            Order::Transposed => (3, [rows * width + 1, 1, rows]),
        };
        let matrix = (heads * width + 8) * (rows + 1);
        let axes = [
            BatchAxis { extent: matrices, stride: matrix },
            BatchAxis { extent: heads, stride: head },
        ];
        let layout = Layout::strided((rows, width), Strides { batch: 0, row, column })
            .batched(&axes)
            .ok_or("too many axes")?;
        let mut host = vec![T::round_from(f32::NAN); offset + matrices * matrix + 8];
        let elements = places.tokens.iter().flatten().flat_map(|&[matrix, row]| {
            (0..heads * width)
                .map(move |it| offset + layout.offset(matrix * heads + it / width, row, it % width))
        });
        let values =
            seed.map(|seed| normal::<f32>(elements.clone().count(), seed)).unwrap_or_default();
        elements.zip(values).for_each(|(at, value)| host[at] = T::round_from(value));
        Ok(Self { buffer: device.upload(&host, (1, host.len()))?, host, offset, layout, heads })
    }

    fn view(&self) -> Outcome<MatrixRef<'_, T>> {
        Ok(self.buffer.view_as(self.offset, self.layout)?)
    }

    fn row(&self, [matrix, row]: [usize; 2], head: usize) -> Vec<f64> {
        let at = |column| self.offset + self.layout.offset(matrix * self.heads + head, row, column);
        (0..self.layout.shape().columns).map(|it| self.host[at(it)].as_f64()).collect()
    }
}

impl Case {
    pub(super) fn new(lengths: &[[usize; 2]], heads: [usize; 2], width: usize) -> Self {
        Self {
            lengths: lengths.into(),
            heads,
            storage: [Storage::Whole; 2],
            width,
            orders: [Order::HeadsOutside; 4],
            is_causal: false,
            window: None,
            scale: None,
            cap: None,
            splits: None,
            kernel: None,
            seed: 1,
        }
    }

    /// Checks every element of O's buffer, and the log-sum-exp. It gives the former.
    pub(super) fn run<T: Float + Element>(&self, device: &Device) -> Outcome<Vec<T>> {
        self.checked(device).map_err(|error| format!("{error}\nin {self:?}").into())
    }

    fn checked<T: Float + Element>(&self, device: &Device) -> Outcome<Vec<T>> {
        let mut random = Rng::with_seed(self.seed);
        let places @ [queries, keys] = &[0, 1].map(|side| {
            let length = |it: &[usize; 2]| {
                if self.storage[side] == Storage::Whole { self.lengths[0][side] } else { it[side] }
            };
            Places::new(
                self.storage[side],
                &Vec::from_iter(self.lengths.iter().map(length)),
                &mut random,
            )
        });
        let tensor = |index: usize, side: usize| {
            let seed = (index < 3).then_some(4 * self.seed + index as u64);
            Tensor::<T>::new(
                device,
                &places[side],
                [self.heads[side], self.width],
                self.orders[index],
                seed,
            )
        };
        let (q, k, v, mut o) = (tensor(0, 0)?, tensor(1, 1)?, tensor(2, 1)?, tensor(3, 0)?);
        let ([matrices, rows], count) = (queries.extents, self.lengths.len());
        let mut log_sum_exp = device.upload(
            &vec![f32::NAN; matrices * self.heads[0] * rows],
            (matrices, self.heads[0], rows),
        )?;
        let (offsets, ends) = (
            device.upload(&queries.starts, (1, queries.starts.len()))?,
            device.upload(&keys.ends, (count, 1))?,
        );
        let lines = if let Storage::Paged(_) = self.storage[1] { count } else { 1 };
        let starts = device.upload(&keys.starts, (lines, keys.starts.len() / lines))?;

        let mut attention =
            Attention::new(q.view()?, k.view()?, v.view()?).heads(self.heads[0], self.heads[1]);
        attention = match self.storage[1] {
            Storage::Whole => attention,
            Storage::Padded => attention.left_padding(&starts).key_lengths(&ends),
            Storage::Packed => attention.key_offsets(&starts),
            Storage::Paged(_) => attention.page_table(&starts).key_lengths(&ends),
        };
        if self.storage[0] == Storage::Packed {
            attention = attention.query_offsets(&offsets);
        }
        attention = attention.causal(self.is_causal).log_sum_exp(&mut log_sum_exp);
        attention = self.window.into_iter().fold(attention, Attention::window);
        attention = self.scale.into_iter().fold(attention, Attention::scale);
        attention = self.splits.into_iter().fold(attention, Attention::split_keys);
        match self.cap {
            Some(cap) => {
                let kernels = if self.width > 64 { &WIDE_TELLING } else { &TELLING };
                self.launch(attention.score_mod(kernels, Telling { cap }), &mut o)?
            }
            None => self.launch(attention, &mut o)?,
        }

        o.host = o.buffer.download()?;
        let written = o.host.iter().filter(|it| !it.as_f32().is_nan()).count();
        if written != matrices * self.heads[0] * rows * self.width {
            return Err(format!("{written} elements of O's buffer are numbers").into());
        }
        self.compare(places, [&q, &k, &v, &o], &log_sum_exp.download()?)?;
        Ok(o.host)
    }

    fn launch<S: ScoreMod, T: Element>(
        &self,
        mut attention: Attention<S>,
        o: &mut Tensor<T>,
    ) -> Outcome {
        if let Some(end) = self.kernel {
            let kernel = attention
                .kernels()?
                .into_iter()
                .find(|it| it.name.ends_with(end))
                .ok_or("no such kernel")?;
            attention = attention.kernel(kernel.name);
        }
        Ok(attention.run(o.buffer.view_mut_as(o.offset, o.layout)?)?)
    }

    fn compare<T: Float + Element>(
        &self,
        [queries, keys]: &[Places; 2],
        [q, k, v, o]: [&Tensor<T>; 4],
        logs: &[f32],
    ) -> Outcome {
        // The weights and the results are each rounded to `T`, which has 8 bits or 11.
        let unit = if T::round_from(257.0).as_f32() == 257.0 { 1.0 / 2048.0 } else { 1.0 / 256.0 };
        let ([matrices, rows], [heads, key_heads]) = (queries.extents, self.heads);
        let mut owners = vec![None; matrices * rows];
        for (sequence, tokens) in queries.tokens.iter().enumerate() {
            tokens
                .iter()
                .enumerate()
                .for_each(|(token, it)| owners[it[0] * rows + it[1]] = Some((sequence, token)));
        }
        for head in 0..heads {
            let rows_of = |of: &Tensor<T>, tokens: &Vec<_>| {
                Vec::from_iter(tokens.iter().map(|&it| of.row(it, head * key_heads / heads)))
            };
            let cache =
                Vec::from_iter(keys.tokens.iter().map(|it| [rows_of(k, it), rows_of(v, it)]));
            for (index, owner) in owners.iter().enumerate() {
                let (at, mut scores, mut values) =
                    ([index / rows, index % rows], Vec::new(), &Vec::new());
                if let &Some((sequence, token)) = owner {
                    let ([keys, _], query) = (&cache[sequence], q.row(at, head));
                    let place = (token + keys.len()) as i64 - queries.tokens[sequence].len() as i64;
                    scores.extend(
                        (0..).zip(keys).map(|(key, it)| {
                            self.score([&query, it], [sequence, head], [place, key])
                        }),
                    );
                    values = &cache[sequence][1];
                }
                let most = scores.iter().copied().fold(f64::MIN, f64::max);
                let weights = Vec::from_iter(scores.iter().map(|it| (it - most).exp()));
                let (total, found) = (
                    weights.iter().sum::<f64>(),
                    f64::from(logs[(at[0] * heads + head) * rows + at[1]]),
                );
                // A score has the error of sums in `f32`.
                let (exact, slack) =
                    (most + total.ln(), if total > 0.0 { 2e-5 * (1.0 + most.abs()) } else { 0.0 });
                let agrees = found == exact || (found - exact).abs() <= slack;
                if !agrees {
                    return Err(format!(
                        "the log-sum-exp of head {head} at {at:?} is {found}, not {exact}"
                    )
                    .into());
                }
                for (column, found) in o.row(at, head).into_iter().enumerate() {
                    let terms = weights
                        .iter()
                        .zip(values)
                        .filter(|it| *it.0 > 0.0)
                        .map(|(weight, it)| weight * it[column] / total);
                    let (exact, size) =
                        terms.fold((0.0, 0.0), |(sum, size), it| (sum + it, size + it.abs()));
                    if (found - exact).abs() > (2.0 * unit + slack) * size + slack / 8.0 {
                        return Err(format!(
                            "column {column} of head {head} at {at:?} is {found}, not {exact}"
                        )
                        .into());
                    }
                }
            }
        }
        Ok(())
    }

    fn score(
        &self,
        [query, key]: [&[f64]; 2],
        [sequence, head]: [usize; 2],
        [place, index]: [i64; 2],
    ) -> f64 {
        let is_far = self.window.is_some_and(|it| place.abs_diff(index) >= it as u64);
        if is_far || self.is_causal && index > place || self.cap.is_some() && index % 7 == 3 {
            return f64::NEG_INFINITY;
        }
        let scale = self.scale.map_or((self.width as f64).sqrt().recip(), f64::from);
        let score = scale * query.iter().zip(key).map(|(a, b)| a * b).sum::<f64>();
        let bias = (1 + head + 2 * sequence) as f64 / 64.0 * (place - 2 * index).abs() as f64;
        self.cap.map(f64::from).map_or(score, |cap| cap * (score / cap).tanh() - bias)
    }
}
