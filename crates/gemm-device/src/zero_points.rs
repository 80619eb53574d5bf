//! Zero points of integer operands: their checks, and the passes that sum the operands' lines.

use crate::{
    argument::Argument,
    error::{Error, Operand, Result},
};
use falchion_array::{Shape, Strides};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    host::{MAX_COUNT_BYTES, Problem, Summed, Summing, View},
    zero_points::{LineSums, SumLinesParams},
};
use falchion_runtime::{Device, Encoder, Function, Workspace};

pub(crate) const OPERANDS: [Operand; 2] = [Operand::AZeroPoints, Operand::BZeroPoints];

/// The zero points of an operand of `bytes` with k along its rows, as a column with one for each of those.
pub(crate) fn as_column(operand: Operand, zero_points: Argument, bytes: &View) -> Result<View> {
    let (view, rows) = (zero_points.view, bytes.layout.shape().rows);
    if view.element != bytes.element {
        return Err(Error::WrongZeroPointType {
            operand,
            found: view.element,
            needed: bytes.element,
        });
    }
    let is_of_a = operand == Operand::AZeroPoints;
    let layout = if is_of_a { view } else { view.transposed() }.essential_layout();
    if layout.shape().columns != 1 || ![1, rows].contains(&layout.shape().rows) {
        let needed = Shape::from(if is_of_a { (rows, 1) } else { (1, rows) });
        return Err(Error::WrongScales { operand, found: view.layout.shape(), needed });
    }
    let Strides { row, .. } = layout.strides();
    Ok(View { layout: layout.with_matrices([rows, 1], [row, 0]), ..view })
}

/// The passes over A and B, each with its place in the workspace.
pub(crate) struct SumPasses {
    function: Function<SumLinesParams>,
    passes: [(Summing, u64); 2],
}

impl SumPasses {
    /// Takes their room from the end of a workspace of this `size`.
    pub(crate) fn new<E: Epilogue>(
        device: &Device,
        problem: &Problem<E>,
        size: &mut usize,
    ) -> Result<Self> {
        let mut pass = |operand, summed| {
            let (layout, offset) = (
                Summing::of(&summed, problem.shape.batch),
                size.next_multiple_of(Workspace::ALIGNMENT),
            );
            if layout.bytes() > MAX_COUNT_BYTES {
                return Err(Error::TooLargeToCount { operand, limit: MAX_COUNT_BYTES });
            }
            *size = offset + layout.bytes();
            Ok((layout, offset as u64))
        };
        let [a, b] = operands(problem, [problem.a, problem.bt]);
        let passes = [pass(Operand::A, a)?, pass(Operand::B, b)?];
        Ok(Self { function: device.load(&falchion_kernels::sum_lines)?, passes })
    }

    /// Sums the `views` that the kernel reads for the operands of `problem`.
    ///
    /// # Safety
    /// The problem has the planned layouts, and `workspace` is large enough. The encoder's submission names both, and
    /// any copies of the operands are encoded.
    pub(crate) unsafe fn encode<E: Epilogue>(
        &self,
        problem: &Problem<E>,
        views: [View; 2],
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()> {
        for (operand, (layout, offset)) in operands(problem, views).iter().zip(&self.passes) {
            let (params, blocks) = layout.prepare(operand, workspace + offset);
            // SAFETY: a kernel for bytes reads rows that are contiguous and aligned, and the sums have their own room.
            unsafe { self.function.encode(encoder, [blocks, 1, 1], &params) }?;
        }
        Ok(())
    }

    /// What they leave in this `workspace`.
    pub(crate) fn results(&self, workspace: u64) -> [LineSums; 2] {
        self.passes.map(|(layout, offset)| layout.at(workspace + offset))
    }
}

fn operands<E: Epilogue>(problem: &Problem<E>, views: [View; 2]) -> [Summed; 2] {
    let k = problem.a.layout.shape().columns;
    [0, 1].map(|index| Summed {
        view: views[index],
        zero_points: problem.zero_points[index],
        length: if problem.zero_points[1 - index].is_some() { k } else { 0 },
        is_shifted: index == 1,
    })
}
