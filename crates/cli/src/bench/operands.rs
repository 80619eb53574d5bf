//! Sets of A, B and D that take turns, so that no launch finds its operands in L2.

use super::{
    case::Case,
    check::{Product, poison},
    values::{Timed, prune},
};
use crate::{backend, uploaded::Uploaded};
use anyhow::{Context, Result};
use falchion::{Device, Element, Gemm, Layout, Matrix, MatrixMut, MatrixRef};
use itertools::Itertools;

/// Each matrix starts where an allocation of its own could.
const ALIGNMENT_BYTES: usize = 256;
/// Keeps graphs small. Only a case of a few kilobytes needs more sets to fill L2 twice.
const MAX_SETS: usize = 4096;
const SEED: u64 = 1;

/// The same words on the host and on the device.
struct Mirrored<W> {
    host: Vec<W>,
    device: Matrix<W>,
}

impl<W: Element> Mirrored<W> {
    fn new(host: Vec<W>, device: &Device) -> Result<Self> {
        Ok(Self { device: device.upload(&host, (1, host.len()))?, host })
    }
}

/// Random values, from which every case of one type cuts its A and B.
pub(super) struct Pool<T: Timed>(Option<Mirrored<T::Word>>);

impl<T: Timed> Default for Pool<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Timed> Pool<T> {
    fn at_least(&mut self, len: usize, device: &Device) -> Result<&Mirrored<T::Word>> {
        let values = match self.0.take().filter(|values| values.host.len() >= len) {
            Some(values) => values,
            None => Mirrored::new(T::random(len), device)?,
        };
        Ok(self.0.insert(values))
    }
}

/// Where one set lies on the device. A sparse A is given pruned, but not compressed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Addresses {
    pub(super) a: u64,
    pub(super) b: u64,
    pub(super) d: u64,
    pub(super) bias: Option<u64>,
}

/// Where one of A, B and D lies in its buffer, in each set.
#[derive(Clone, Copy)]
struct Slots {
    layout: Layout,
    len: usize,
    first: usize,
    step: usize,
}

impl Slots {
    fn new<W>(layout: Layout) -> Self {
        let len = layout.span().expect("it fits in the device's memory");
        Self { layout, len, first: 0, step: len.next_multiple_of(ALIGNMENT_BYTES / size_of::<W>()) }
    }

    fn offset(self, set: usize) -> usize {
        self.first + set * self.step
    }

    fn slice<W>(self, buffer: &[W], set: usize) -> &[W] {
        &buffer[self.offset(set)..][..self.len]
    }

    fn view<W: Element>(self, buffer: &Matrix<W>, set: usize) -> Result<MatrixRef<'_, W>> {
        Ok(buffer.view_as(self.offset(set), self.layout)?)
    }
}

/// The As of a sparse case, made before anything is timed, as a model's weights would be.
struct Weights<W> {
    pruned: Mirrored<W>,
    compressed: Vec<Box<dyn Uploaded>>,
}

/// The operand sets of one case.
pub(super) struct Operands<'a, T: Timed> {
    case: &'a Case,
    inputs: &'a Mirrored<T::Word>,
    weights: Option<Weights<T::Word>>,
    /// With an activation, for every set.
    bias: Option<Mirrored<T::Output>>,
    outputs: Matrix<T::Output>,
    /// As long as `outputs`. It is kept, since filling fresh pages takes longer than the upload.
    poison: Vec<T::Output>,
    a: Slots,
    b: Slots,
    d: Slots,
    sets: usize,
}

impl<'a, T: Timed> Operands<'a, T> {
    /// Makes enough sets to fill a cache of `cache_bytes` twice.
    pub(super) fn new(
        device: &Device,
        cache_bytes: usize,
        case: &'a Case,
        pool: &'a mut Pool<T>,
    ) -> Result<Self> {
        let (word, output) = (size_of::<T::Word>(), size_of::<T::Output>());
        let [a, b, d] = case.layouts();
        let arrays = [(a, word), (b, word), (d, output)];
        backend::check_memory(device.info(), arrays.map(|(it, bytes)| (it.shape(), 8 * bytes)))?;
        let [a, mut b] = [a, b].map(Slots::new::<T::Word>);
        let d = Slots::new::<T::Output>(d);

        let read_of_a = if case.operation.sparse { a.len / 2 } else { a.len };
        let set_bytes = (read_of_a + b.len) * word + d.len * output;
        let sets = (2 * cache_bytes).div_ceil(set_bytes).clamp(1, MAX_SETS);
        b.first = a.offset(sets);
        let inputs = pool.at_least(b.offset(sets), device)?;

        let weights = || -> Result<_> {
            let mut values = inputs.host[..b.first].to_vec();
            values.chunks_mut(a.step).for_each(|set| prune(&mut set[..a.len], case.problem.k));
            let pruned = Mirrored::new(values, device)?;
            let compress = |set| T::compress(a.view(&pruned.device, set)?);
            Ok(Weights { compressed: (0..sets).map(compress).collect::<Result<_>>()?, pruned })
        };
        let weights = case.operation.sparse.then(weights).transpose()?;
        let bias = |_| Mirrored::new(falchion_reference::normal(case.problem.n, SEED), device);
        let bias = case.operation.activation.map(bias).transpose()?;
        let outputs = device.zeros((1, d.offset(sets)))?;
        let poison = vec![poison(); d.offset(sets)];
        Ok(Self { case, inputs, weights, bias, outputs, poison, a, b, d, sets })
    }

    pub(super) fn sets(&self) -> usize {
        self.sets
    }

    /// The product of one set, and its D.
    pub(super) fn gemm(&mut self, set: usize) -> Result<(Gemm<'_>, MatrixMut<'_, T::Output>)> {
        let words = &self.inputs.device;
        let words = [self.a.view(words, set)?, self.b.view(words, set)?];
        let [dense, b] = T::multiplicands(words, self.case.problem.k)?;
        let a = self.weights.as_ref().map_or(Ok(dense), |it| it.compressed[set].multiplicand())?;
        let d = self.outputs.view_mut_as(self.d.offset(set), self.d.layout)?;
        let gemm = self.case.operation.apply(Gemm::new(a, b));
        Ok((self.bias.as_ref().map_or(gemm, |bias| gemm.bias(&bias.device)), d))
    }

    pub(super) fn addresses(&self) -> Result<Vec<Addresses>> {
        let addresses = |set| {
            Ok(Addresses {
                a: self.a.view(&self.source_of_a().device, set)?.address(),
                b: self.b.view(&self.inputs.device, set)?.address(),
                d: self.d.view(&self.outputs, set)?.address(),
                bias: self.bias.as_ref().map(|bias| bias.device.view().address()),
            })
        };
        (0..self.sets).map(addresses).collect()
    }

    /// Poisons every D, lets `compute` write them, and judges that. The verdict is the inner result.
    pub(super) fn check(
        &mut self,
        compute: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Result<()>> {
        self.outputs.write(&self.poison)?;
        compute(self)?;
        Ok(self.judge(&self.outputs.download()?))
    }

    /// Every element must have been written, and samples of the first and last set must be right.
    fn judge(&self, outputs: &[T::Output]) -> Result<()> {
        let product = |set| Product::<T> {
            case: self.case,
            a: self.a.slice(&self.source_of_a().host, set),
            b: self.b.slice(&self.inputs.host, set),
            bias: self.bias.as_ref().map(|bias| &bias.host[..]),
            d: self.d.slice(outputs, set),
        };
        let place = |set| move || format!("in operand set {set}");
        for set in 0..self.sets {
            product(set).check_written().with_context(place(set))?;
        }
        let mut random = fastrand::Rng::with_seed(SEED);
        for set in [0, self.sets - 1].into_iter().dedup() {
            product(set).check_sample(&mut random).with_context(place(set))?;
        }
        Ok(())
    }

    fn source_of_a(&self) -> &Mirrored<T::Word> {
        self.weights.as_ref().map_or(self.inputs, |weights| &weights.pruned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        bench::{
            case::{OperandOrders, Problem},
            values::with_timed,
        },
        element::OPERANDS,
        operation::{Activation, BitOp, Options},
    };
    use itertools::iproduct;

    /// Every operation that has a kernel, in both orders if it takes them, with a ragged k.
    fn cases() -> impl Iterator<Item = Case> {
        let options = iproduct!([false, true], [BitOp::Xor, BitOp::And], [false, true]).map(
            |(sparse, op, fast_accumulation)| {
                let activation = (op == BitOp::And).then_some(Activation::LeakyRelu);
                Options { sparse, bit_op: Some(op), fast_accumulation, activation }
            },
        );
        let operations = iproduct!(OPERANDS, options).map(|(tag, it)| it.operation([tag; 2]));
        let operations = operations.unique().filter(|it| it.kernels().next().is_some());
        let problem = Problem { class: String::new(), m: 9, n: 11, k: 171, batch: 2 };
        iproduct!(operations, [OperandOrders::Rc, OperandOrders::Cr])
            .filter(|(operation, layout)| layout.check(*operation).is_ok())
            .map(move |(operation, layout)| Case { problem: problem.clone(), operation, layout })
    }

    /// The verdicts on a right product, on one that is never computed, and on a wrong one.
    fn verdicts<T: Timed>(case: &Case) -> [Result<()>; 3] {
        let mut pool = Pool::<T>::default();
        let cache = case.layouts()[1].span().unwrap() * size_of::<T::Word>() + 512;
        let mut operands = Operands::new(&Device::emulator(), cache, case, &mut pool).unwrap();
        assert!(operands.sets() > 1, "{case:?}");
        let scaled = |alpha: f64| {
            move |operands: &mut Operands<'_, T>| {
                (0..operands.sets()).try_for_each(|set| {
                    let (gemm, d) = operands.gemm(set)?;
                    Ok(gemm.alpha(alpha).run(d)?)
                })
            }
        };
        let verdicts =
            [operands.check(scaled(1.0)), operands.check(|_| Ok(())), operands.check(scaled(0.0))];
        verdicts.map(Result::unwrap)
    }

    #[test]
    fn only_the_right_product_passes_the_check() {
        for case in cases() {
            let verdicts = with_timed!(case.operation.a, |T| verdicts::<T>(&case));
            let [right, unwritten, wrong] = verdicts.map(|it| it.map_err(|it| format!("{it:#}")));
            assert_eq!(right, Ok(()), "{case:?}");
            assert!(unwritten.is_err_and(|it| it.contains("never written")), "{case:?}");
            assert!(wrong.is_err_and(|it| it.contains(", not ")), "{case:?}");
        }
    }
}
