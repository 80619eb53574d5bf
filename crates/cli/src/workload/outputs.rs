//! The D of each set, and what else has D's type.

use super::{
    Slots,
    check::{Product, poison},
    inputs::Inputs,
};
use anyhow::{Context, Result};
use falchion::{Choice, Device, Element, Gemm, Matrix, Plan, Workspace};
use itertools::Itertools;

const SEED: u64 = 1;

/// Outputs whose type is erased. Each `gemm` is still to get its C and its bias.
pub(super) trait Outputs {
    fn plan(&self, gemm: Gemm) -> Result<Plan>;

    fn choices(&self, gemm: Gemm) -> Result<Vec<Choice>>;

    fn launch(&mut self, plan: &Plan, at: (Gemm, usize), workspace: &mut Workspace) -> Result<()>;

    /// Of D, and of any C and bias.
    fn addresses(&self, set: usize) -> Result<(u64, [Option<u64>; 2])>;

    /// Fills D with poison, or with C if it is accumulated into.
    fn reset(&mut self) -> Result<()>;

    /// Every element of the first `sets` must have been written, and samples of the first and last
    /// of them must be right. The verdict is the inner result.
    fn judge(&self, inputs: &Inputs, sets: usize) -> Result<Result<()>>;
}

pub(super) struct Typed<D> {
    slots: Slots,
    d: Matrix<D>,
    /// As long as `d`. It is kept, since filling fresh pages takes longer than the upload.
    poison: Vec<D>,
    addends: Addends<D>,
}

/// Each is on the host and on the device.
struct Addends<D> {
    beta: f64,
    accumulates: bool,
    /// Laid out as D is.
    c: Option<(Vec<D>, Matrix<D>)>,
    /// For every set.
    bias: Option<(Vec<D>, Matrix<D>)>,
}

impl<D: Element> Typed<D> {
    pub(super) fn new(device: &Device, inputs: &Inputs, sets: usize) -> Result<Self> {
        let (job, random) = (&inputs.job, |len| -> Result<_> {
            let host = falchion_reference::normal(len, SEED);
            let uploaded = device.upload(&host, (1, len))?;
            Ok((host, uploaded))
        });
        let slots = Slots::new(job.layouts()[2], size_of::<D>()).stacked_if(job.problem.is_ragged);
        let len = slots.offset(sets);
        let addends = Addends {
            beta: job.beta,
            accumulates: job.accumulates,
            c: (job.beta != 0.0).then(|| random(len)).transpose()?,
            bias: job.has_bias.then(|| random(job.problem.n)).transpose()?,
        };
        Ok(Self { slots, d: device.zeros((1, len))?, poison: vec![poison(); len], addends })
    }
}

impl<D: Element> Addends<D> {
    fn add_to<'a>(&'a self, mut gemm: Gemm<'a>, slots: Slots, set: usize) -> Result<Gemm<'a>> {
        if let Some((_, c)) = &self.c {
            gemm = if self.accumulates { gemm.accumulate() } else { gemm.c(slots.view(c, set)?) }
                .beta(self.beta);
        }
        Ok(self.bias.as_ref().map_or(gemm, |(_, bias)| gemm.bias(bias)))
    }
}

impl<D: Element> Outputs for Typed<D> {
    fn plan(&self, gemm: Gemm) -> Result<Plan> {
        Ok(self.addends.add_to(gemm, self.slots, 0)?.plan(self.slots.view(&self.d, 0)?)?)
    }

    fn choices(&self, gemm: Gemm) -> Result<Vec<Choice>> {
        Ok(self.addends.add_to(gemm, self.slots, 0)?.choices(self.slots.view(&self.d, 0)?)?)
    }

    fn launch(
        &mut self,
        plan: &Plan,
        (gemm, set): (Gemm, usize),
        workspace: &mut Workspace,
    ) -> Result<()> {
        let d = self.d.view_mut_as(self.slots.offset(set), self.slots.layout)?;
        Ok(plan.launch(&self.addends.add_to(gemm, self.slots, set)?, d, workspace)?)
    }

    fn addresses(&self, set: usize) -> Result<(u64, [Option<u64>; 2])> {
        let Addends { accumulates, c, bias, .. } = &self.addends;
        let address = |matrix| self.slots.view(matrix, set).map(|view| view.address());
        let c =
            c.as_ref().map(|(_, c)| address(if *accumulates { &self.d } else { c })).transpose()?;
        Ok((address(&self.d)?, [c, bias.as_ref().map(|(_, bias)| bias.view().address())]))
    }

    fn reset(&mut self) -> Result<()> {
        let c = self.addends.c.as_ref().filter(|_| self.addends.accumulates);
        Ok(self.d.write(c.map_or(&self.poison, |(c, _)| c))?)
    }

    fn judge(&self, inputs: &Inputs, sets: usize) -> Result<Result<()>> {
        let (d, Addends { c, bias, .. }) = (self.d.download()?, &self.addends);
        let product = |set| Product {
            inputs,
            set,
            c: c.as_ref().map(|(c, _)| self.slots.slice(c, set)),
            bias: bias.as_ref().map(|(bias, _)| &bias[..]),
            d: self.slots.slice(&d, set),
        };
        let (place, mut random) =
            (|set| move || format!("in operand set {set}"), fastrand::Rng::with_seed(SEED));
        let written =
            (0..sets).try_for_each(|set| product(set).check_written().with_context(place(set)));
        Ok(written.and_then(|()| {
            let mut ends = [0, sets - 1].into_iter().dedup();
            ends.try_for_each(|set| product(set).check_sample(&mut random).with_context(place(set)))
        }))
    }
}
