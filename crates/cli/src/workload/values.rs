//! The random values of each type, as they lie in memory.

use super::Slots;
use crate::element;
use anyhow::Result;
use falchion::{
    AnyElement, AnyMatrixRef, Complex, Device, DeviceError, Element, ElementType, Layout, Matrix,
    MatrixRef, Multiplicand, Number, QuantisedMatrix, Scheme, SparseMatrix, TypeTraits, bf16, bin1,
    e4m3, e5m2, half_t, s4, u4,
};
use falchion_reference::{HostMatrix, Side, normal, uniform};
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use std::rc::Rc;

const SEED: u64 = 1;

/// Random values, from which every job cuts its A and B. Those of the last job's types are kept.
#[derive(Default)]
pub(crate) struct Pool(Vec<(ElementType, Rc<dyn Values>)>);

impl Pool {
    /// At least `len` words for each of these `operands`.
    pub(super) fn at_least(
        &mut self,
        len: usize,
        operands: [ElementType; 2],
        device: &Device,
    ) -> Result<[Rc<dyn Values>; 2]> {
        let tags = operands.map(element::stored);
        self.0.retain(|(tag, values)| tags.contains(tag) && values.len() >= len);
        let mut values = |tag| -> Result<Rc<dyn Values>> {
            if let Some((_, values)) = self.0.iter().find(|(kept, _)| *kept == tag) {
                return Ok(values.clone());
            }
            let values: Rc<dyn Values> = element::with_type!(
                tag,
                [half_t, bf16, f32, f64, Complex<f32>, Complex<f64>, e4m3, e5m2, i8, u8, s4, u4, bin1],
                |T| Rc::new(Mirrored::<T>::new(T::random(len), device)?)
            );
            self.0.push((tag, values.clone()));
            Ok(values)
        };
        Ok([values(tags[0])?, values(tags[1])?])
    }
}

/// The words of some operands, with their type erased. `k` counts elements.
pub(super) trait Values {
    fn len(&self) -> usize;

    fn words(&self, slots: Slots, set: usize) -> Result<AnyMatrixRef<'_>>;

    fn multiplicand(&self, at: (Slots, usize), side: Side, k: usize) -> Result<Multiplicand<'_>>;

    /// Calls `then` with some `rows` of one `matrix` of a set, whose rows run along k.
    fn gather(
        &self,
        at: (Slots, usize),
        rows: (usize, &[usize]),
        k: usize,
        then: &mut dyn FnMut(HostMatrix),
    );

    /// A pruned copy of this many `sets`, and the library's form of each.
    fn prune(&self, slots: Slots, sets: usize, k: usize) -> Result<Weights>;

    /// The first B as its codes have it, and so many `copies` of the library's form of its transpose.
    fn quantise(&self, slots: Slots, copies: usize, scheme: Scheme) -> Result<Quantised>;
}

type Quantised = (Rc<dyn Values>, Vec<QuantisedMatrix>);

/// The As of a sparse job, made before anything is timed, as a model's weights would be.
pub(super) struct Weights {
    pub(super) pruned: Rc<dyn Values>,
    pub(super) compressed: Vec<SparseMatrix<AnyElement>>,
}

/// The same words on the host and on the device.
pub(super) struct Mirrored<T: Timed> {
    host: Vec<T::Word>,
    device: Matrix<T::Word>,
}

impl<T: Timed> Mirrored<T> {
    pub(super) fn new(host: Vec<T::Word>, device: &Device) -> Result<Self> {
        Ok(Self { device: device.upload(&host, (1, host.len()))?, host })
    }
}

impl<T: Timed> Values for Mirrored<T> {
    fn len(&self) -> usize {
        self.host.len()
    }

    fn words(&self, slots: Slots, set: usize) -> Result<AnyMatrixRef<'_>> {
        Ok(slots.view(&self.device, set)?.erase())
    }

    fn multiplicand(
        &self,
        (slots, set): (Slots, usize),
        side: Side,
        k: usize,
    ) -> Result<Multiplicand<'_>> {
        Ok(T::multiplicand(slots.view(&self.device, set)?, side, k)?)
    }

    fn gather(
        &self,
        (slots, set): (Slots, usize),
        (matrix, rows): (usize, &[usize]),
        k: usize,
        then: &mut dyn FnMut(HostMatrix),
    ) {
        let (all, words) = (slots.slice(&self.host, set), slots.layout.shape().columns);
        let word = |(&row, word)| all[slots.layout.offset(matrix, row, word)];
        let gathered = iproduct!(rows, 0..words).map(word).collect_vec();
        then(T::operand(&gathered, Layout::row_major((rows.len(), words)), k));
    }

    fn prune(&self, slots: Slots, sets: usize, k: usize) -> Result<Weights> {
        let mut values = self.host[..slots.offset(sets)].to_vec();
        element::with_type!(T::TYPE, [half_t, bf16, e4m3, e5m2, i8, u8], |U| {
            let sets = bytemuck::cast_slice_mut::<_, U>(&mut values).chunks_mut(slots.step);
            sets.for_each(|set| prune(&mut set[..slots.len], k));
        });
        let pruned = Self::new(values, self.device.view().device())?;
        let compress =
            |set| Ok(SparseMatrix::compress_any(slots.view(&pruned.device, set)?.erase())?);
        let compressed = (0..sets).map(compress).collect::<Result<_>>()?;
        Ok(Weights { pruned: Rc::new(pruned), compressed })
    }

    fn quantise(&self, slots: Slots, copies: usize, scheme: Scheme) -> Result<Quantised> {
        let floats = slots.view(&self.device, 0)?.t();
        let all: Vec<_> =
            (0..copies).map(|_| QuantisedMatrix::quantise(floats, scheme)).try_collect()?;
        let device = all[0].view().expand()?;
        Ok((Rc::new(Self { host: device.download()?, device }), all))
    }
}

/// An operand type that can be timed.
pub(super) trait Timed: TypeTraits {
    /// What memory holds: the type itself, or a `u32` that packs several along k.
    type Word: Element;

    /// Normal values for a float, and uniform bits for an integer.
    fn random(words: usize) -> Vec<Self::Word>;

    /// The oracle's form of rows of `k` elements, from the matrix of their words.
    fn operand(words: &[Self::Word], layout: Layout, k: usize) -> HostMatrix<'_>;

    /// The library's form of an operand, from the matrix of its words.
    fn multiplicand(
        words: MatrixRef<'_, Self::Word>,
        side: Side,
        k: usize,
    ) -> Result<Multiplicand<'_>, DeviceError>;
}

macro_rules! whole_bytes {
    ($($type:ty: $random:ident;)+) => {$(
        impl Timed for $type {
            type Word = Self;

            fn random(words: usize) -> Vec<Self> {
                $random(words, SEED)
            }

            fn operand(words: &[Self], layout: Layout, _: usize) -> HostMatrix<'_> {
                HostMatrix::new(words, layout)
            }

            fn multiplicand(
                words: MatrixRef<'_, Self>,
                _: Side,
                _: usize,
            ) -> Result<Multiplicand<'_>, DeviceError> {
                Ok(words.into())
            }
        }
    )+};
}

// The operand type, and its distribution.
whole_bytes! {
    half_t: normal;
    bf16: normal;
    f32: normal;
    f64: normal;
    Complex<f32>: normal;
    Complex<f64>: normal;
    e4m3: normal;
    e5m2: normal;
    i8: uniform;
    u8: uniform;
}

macro_rules! packed {
    ($($type:ty),+) => {$(
        impl Timed for $type {
            type Word = u32;

            fn random(words: usize) -> Vec<u32> {
                uniform(words, SEED)
            }

            fn operand(words: &[u32], layout: Layout, k: usize) -> HostMatrix<'_> {
                HostMatrix::packed::<Self>(words, layout, k)
            }

            fn multiplicand(
                words: MatrixRef<'_, u32>,
                side: Side,
                k: usize,
            ) -> Result<Multiplicand<'_>, DeviceError> {
                Ok(match side {
                    Side::A => words.packed::<Self>(k)?.into(),
                    Side::B => words.t().packed::<Self>(k)?.t().into(),
                })
            }
        }
    )+};
}

packed!(s4, u4, bin1);

/// Zeroes all but the two largest magnitudes of each group of four, in rows of `k`.
///
/// The library could do it, but then a fault in its pruning would reach the reference too.
fn prune<T: Number>(rows: &mut [T], k: usize) {
    rows.par_chunks_mut(k).for_each(|row| {
        for group in row.chunks_mut(4) {
            let magnitude =
                |index| group.get(index).map_or(-1.0, |it: &T| it.convert::<f32>().abs());
            let mut ranking = [0, 1, 2, 3].map(|index| (magnitude(index), index));
            ranking.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            for &(_, index) in ranking[..group.len()].iter().skip(2) {
                group[index] = T::zeroed();
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_keeps_the_largest_magnitudes_and_starts_afresh_in_each_row() {
        let mut rows = [[1i8, -128, 3, 2, 5, -6, 4], [9, 1, 2, -8, 1, 2, 3]];
        prune(rows.as_flattened_mut(), 7);
        assert_eq!(rows, [[0, -128, 3, 0, 5, -6, 0], [9, 0, 0, -8, 0, 2, 3]]);
    }
}
