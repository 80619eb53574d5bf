//! Sets of A, B and D that take turns, so that no launch finds its operands in L2.

use super::graph::Graph;
use crate::{backend, bench::case::Case};
use anyhow::{Context, Result, ensure};
use falchion::{Device, Float, Layout, Matrix, MatrixMut, MatrixRef};
use falchion_reference::{Expected, Operand};
use itertools::Itertools;

/// Each matrix starts where an allocation of its own could.
const ALIGNMENT_BYTES: usize = 256;
/// Keeps graphs small. Only a case of a few kilobytes needs more sets to fill L2 twice.
const MAX_SETS: usize = 4096;
/// In every byte, this is a NaN of any float type.
const POISON: u8 = 0xFF;
const SEED: u64 = 1;

/// Normal random values on the host and on the GPU, from which every case cuts its A and B.
pub(in crate::bench) struct Pool<T: Float>(Option<Values<T>>);

struct Values<T: Float> {
    host: Vec<T>,
    device: Matrix<T>,
}

impl<T: Float> Default for Pool<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Float> Pool<T> {
    fn at_least(&mut self, len: usize, device: &Device) -> Result<&Values<T>> {
        let values = match self.0.take().filter(|values| values.host.len() >= len) {
            Some(values) => values,
            None => {
                let host = falchion_reference::normal(len, SEED);
                Values { device: device.upload(&host, (1, len))?, host }
            }
        };
        Ok(self.0.insert(values))
    }
}

/// Where one set lies on the GPU.
#[derive(Clone, Copy, Debug)]
pub(super) struct Addresses {
    pub(super) a: u64,
    pub(super) b: u64,
    pub(super) d: u64,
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
    fn offset(self, set: usize) -> usize {
        self.first + set * self.step
    }

    fn slice<T>(self, buffer: &[T], set: usize) -> &[T] {
        &buffer[self.offset(set)..][..self.len]
    }
}

/// The operand sets of one case.
pub(super) struct Operands<'a, T: Float> {
    inputs: &'a Values<T>,
    outputs: Matrix<T>,
    a: Slots,
    b: Slots,
    d: Slots,
    sets: usize,
    rounds_to_tf32: bool,
}

impl<'a, T: Float> Operands<'a, T> {
    pub(super) fn new(device: &Device, case: &Case, pool: &'a mut Pool<T>) -> Result<Self> {
        let arrays = case.problem.shapes().map(|shape| (shape, T::TYPE.bits()));
        backend::check_memory(device.info(), arrays)?;
        let [a, mut b, d] = case.layouts().map(|layout| {
            let len = layout.span().expect("it fits in the GPU's memory");
            let step = len.next_multiple_of(ALIGNMENT_BYTES / size_of::<T>());
            Slots { layout, len, first: 0, step }
        });
        let set_bytes = (a.len + b.len + d.len) * size_of::<T>();
        let sets = (2 * device.info().l2_bytes).div_ceil(set_bytes).clamp(1, MAX_SETS);
        b.first = a.offset(sets);
        let inputs = pool.at_least(b.offset(sets), device)?;
        let rounds_to_tf32 = case.element == falchion::ElementType::Tf32;
        Ok(Self {
            rounds_to_tf32,
            inputs,
            outputs: device.zeros((1, d.offset(sets)))?,
            a,
            b,
            d,
            sets,
        })
    }

    pub(super) fn sets(&self) -> usize {
        self.sets
    }

    /// A, B and D of one set.
    pub(super) fn views(
        &mut self,
        set: usize,
    ) -> Result<(MatrixRef<'a, T>, MatrixRef<'a, T>, MatrixMut<'_, T>)> {
        let input = |slots: Slots| self.inputs.device.view_as(slots.offset(set), slots.layout);
        let (a, b) = (input(self.a)?, input(self.b)?);
        Ok((a, b, self.outputs.view_mut_as(self.d.offset(set), self.d.layout)?))
    }

    pub(super) fn addresses(&mut self, set: usize) -> Result<Addresses> {
        let (a, b, d) = self.views(set)?;
        Ok(Addresses { a: a.address(), b: b.address(), d: d.address() })
    }

    /// Poisons every D, replays `graph`, and judges what it wrote. The verdict is the inner result.
    pub(super) fn check(&mut self, graph: &Graph<'_>) -> Result<Result<()>> {
        let start = self.outputs.view_mut().address();
        let bytes = self.d.offset(self.sets) * size_of::<T>();
        let stream = graph.stream().as_raw().cast();
        // SAFETY: this is the extent of `outputs`, which is only used in the order of this stream.
        unsafe { cudarc::driver::result::memset_d8_async(start, POISON, bytes, stream) }?;
        graph.replay()?;
        graph.stream().synchronize()?;
        Ok(self.judge(&self.outputs.download()?))
    }

    /// Every element must have been written, and samples of the first and last set must be right.
    fn judge(&self, outputs: &[T]) -> Result<()> {
        const MULTIPLY_ADDS: usize = 1 << 23;
        let is_poison = |value: &&T| bytemuck::bytes_of(*value).iter().all(|&byte| byte == POISON);
        let written = (0..self.sets).map(|set| self.d.slice(outputs, set));
        let unwritten: usize = written.map(|d| d.iter().filter(is_poison).count()).sum();
        ensure!(unwritten == 0, "{unwritten} elements of D were never written");

        let samples = (MULTIPLY_ADDS / self.a.layout.shape().columns).clamp(64, 4096);
        for set in [0, self.sets - 1].into_iter().dedup() {
            let operand =
                |slots: Slots, buffer| Operand::new(slots.slice(buffer, set), slots.layout);
            let host = &self.inputs.host;
            let expected = Expected::new(operand(self.a, host), operand(self.b, host));
            (if self.rounds_to_tf32 { expected.tf32() } else { expected })
                .check_sample(operand(self.d, outputs), samples, SEED)
                .with_context(|| format!("in operand set {set}"))?;
        }
        Ok(())
    }
}
