//! The slots of a layer in the order of their experts, and the launches that go by that order.

use super::check::{Layer, is_dense};
use crate::{
    argument::Argument,
    block_scaled::{ScaleBlock, quantiser},
    error::Result,
    gemm::Gemm,
    multiplicand::Multiplicand,
    steps::Steps,
};
use falchion_arch::Target;
use falchion_array::{Layout, Strides};
use falchion_epilogue::Gating;
use falchion_gemm_kernel::{
    Loading,
    block_scaled::QuantiseParams,
    host::View,
    moe::{PermuteParams, RouteParams, SwigluGradients, SwigluParams},
    ragged::Ragged,
};
use falchion_kernels::{moe_combine, moe_dispatch, moe_route, moe_swiglu};
use falchion_numeric::ElementType::{E4m3, F32, S32};

/// The slots of a `layer`, sorted by expert into rows.
pub(super) struct Routing<'a> {
    layer: &'a Layer<'a>,
    ends: Argument<'a>,
    /// Of each row, and of each slot.
    tokens: Argument<'a>,
    rows: u64,
}

impl<'a> Routing<'a> {
    pub(super) fn new<'s: 'a>(layer: &'a Layer<'a>, steps: &mut Steps<'s>) -> Result<Self> {
        let [ends, tokens, rows] =
            [layer.experts, layer.slots, layer.slots].map(|it| steps.matrix(S32, [1, it]));
        let addresses = [ends, tokens, rows].map(|it| it.view.address);
        // SAFETY: each has a place for all that it takes.
        unsafe {
            steps.launch(
                &moe_route,
                RouteParams::new(&layer.moe.chosen.view, layer.experts as u32, addresses),
            )
        }?;
        Ok(Self { layer, ends, tokens, rows: rows.view.address })
    }

    fn grouped<'g>(&'g self, axis: Ragged, a: Multiplicand<'g>, b: Multiplicand<'g>) -> Gemm<'g> {
        let mut gemm = Gemm::new(a, b);
        gemm.request.groups = Some((axis, self.ends));
        gemm
    }

    /// From the tokens to the `activations` of each row.
    pub(super) fn activate(&self, activations: Argument, steps: &mut Steps) -> Result<()> {
        let &Layer { moe, slots, d, n, .. } = self.layer;
        if !is_dense(&moe.gate_up) {
            let (x, gate_up) =
                (self.gather(moe.x, steps)?, steps.matrix(moe.x.view.element, [slots, 2 * n]));
            self.project(x, moe.gate_up, gate_up, steps)?;
            return self.swiglu(gate_up, activations, None, steps);
        }
        let [gate, up] = halves(moe.gate_up.argument());
        let Strides { row, column, .. } = moe.x.view.essential_layout().strides();
        // One token has no stride, and would seem to be repeated.
        let row = if moe.x.view.layout.shape().rows == 1 { d } else { row };
        let sorted = View {
            layout: Layout::strided((slots, d), Strides { batch: 0, row, column }),
            ..moe.x.view
        };
        let gathers = Target::Sm90a.runs_on(steps.device().info().capability)
            && [Loading::UnitsAlongK, Loading::TmaAlongK]
                .iter()
                .all(|&it| sorted.major(it).is_some())
            && slots > 1
            && up.view.transposed().major(Loading::TmaAlongK).is_some()
            && gate.view.transposed().major(Loading::TmaAlongK).is_some();
        let x =
            if gathers { Argument::of(moe.x.region, sorted) } else { self.gather(moe.x, steps)? };
        let gemm = self.grouped(Ragged::Rows, Multiplicand::dense(x), Multiplicand::dense(up));
        let mut gemm = gemm.gate(Multiplicand::dense(gate), Gating::Silu);
        gemm.request.gather_index = gathers.then_some(self.tokens);
        steps.multiply(gemm, activations)
    }

    /// Multiplies each of the `rows` by its expert's `weight`.
    pub(super) fn project(
        &self,
        rows: Argument,
        weight: Multiplicand,
        products: Argument,
        steps: &mut Steps,
    ) -> Result<()> {
        steps.scope(|steps| {
            let (shape, mut a) = (rows.view.layout.shape(), Multiplicand::dense(rows));
            if weight.scales().is_some() {
                let codes = steps.matrix(E4m3, [shape.rows, shape.columns]);
                let scales = steps.matrix(F32, [shape.rows, ScaleBlock::Row.scales(shape).columns]);
                if let Some(launch) = QuantiseParams::new(&rows.view, &codes.view, &scales.view) {
                    // SAFETY: their shapes agree.
                    unsafe { steps.launch(quantiser(steps.device()), launch) }?;
                }
                a = Multiplicand::dense(codes).with_scales(scales);
            }
            steps.multiply(self.grouped(Ragged::Rows, a, weight), products)
        })
    }

    /// For each expert, the transpose of its rows of `a` by its rows of `b`.
    pub(super) fn sum_rows(
        &self,
        [a, b]: [Argument; 2],
        sums: Argument,
        steps: &mut Steps,
    ) -> Result<()> {
        let [a, b] = [a.transposed(), b].map(Multiplicand::dense);
        steps.multiply(self.grouped(Ragged::K, a, b), sums)
    }

    /// A copy of the row of `tokens` that each row has.
    pub(super) fn gather<'s>(
        &self,
        tokens: Argument,
        steps: &mut Steps<'s>,
    ) -> Result<Argument<'s>> {
        let rows = steps.matrix(self.layer.moe.x.view.element, [self.layer.slots, self.layer.d]);
        let launch = PermuteParams::new([&tokens.view, &rows.view], self.slots(), None);
        // SAFETY: each slot has a row of its own.
        unsafe { steps.launch(&moe_dispatch, launch) }.map(|()| rows)
    }

    pub(super) fn combine(
        &self,
        rows: Argument,
        weights: Option<&View>,
        tokens: Argument,
        steps: &Steps,
    ) -> Result<()> {
        let launch = PermuteParams::new([&tokens.view, &rows.view], self.slots(), weights);
        // SAFETY: each slot has a row.
        unsafe { steps.launch(&moe_combine, launch) }
    }

    fn slots(&self) -> (u64, u32) {
        (self.rows, self.layer.per_token as u32)
    }

    pub(super) fn swiglu(
        &self,
        gate_up: Argument,
        activations: Argument,
        gradients: Option<SwigluGradients>,
        steps: &Steps,
    ) -> Result<()> {
        // SAFETY: each slot has a row of its own.
        unsafe {
            steps.launch(
                &moe_swiglu,
                SwigluParams::new(&gate_up.view, &activations.view, self.rows, gradients),
            )
        }
    }
}

/// The first half of the columns of each matrix, and the second.
fn halves(matrices: Argument) -> [Argument; 2] {
    let View { address, layout, element, .. } = matrices.view;
    let (shape, Strides { row, column, .. }) = (layout.shape(), layout.strides());
    let half = layout.with_matrices([shape.rows, shape.columns / 2], [row, column]);
    [0, shape.columns / 2 * column * element.bits() / 8].map(|offset| {
        Argument::of(matrices.region, View::dense(address + offset as u64, half, element))
    })
}
