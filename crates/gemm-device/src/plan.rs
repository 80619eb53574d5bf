//! A GEMM that is checked, chosen and loaded, and ready to launch many times.

use crate::{
    argument::Argument,
    catalogue::KernelInfo,
    choice::Choice,
    error::{Error, Operand, Result},
    gemm::StockEpilogue,
    job::Prepared,
    product::{Product, kind_of},
    request::Request,
    zero_points,
};
use falchion_gemm_kernel::host::View;
use falchion_runtime::{Device, DeviceError, Stream, Workspace};
use std::{fmt, marker::PhantomData};

/// A GEMM that is ready to launch, as often as needed, with no allocation and no waiting. `E` is its
/// [own epilogue](crate::Gemm::epilogue), if it has one.
///
/// [`Gemm::launch`](crate::Gemm::launch) keeps plans for you. Make one yourself to [tune](crate::Gemm::tune)
/// it, to see its choice, or to give it a workspace of your own.
///
/// It is made for the types and layouts of A, B and the outputs, and for the alignment of A and B.
/// Each launch may bring other matrices that agree in those, and any other arguments of the epilogue.
/// The [choice](Self::choice) stays the planned one: a launch does not look at
/// [`kernel`](crate::Gemm::kernel), [`split_k`](crate::Gemm::split_k) and the like.
pub struct Plan<E = StockEpilogue<'static>> {
    device: Device,
    product: Product,
    /// A, B, the outputs, and any zero points and ends.
    planned: Vec<View>,
    /// Unless D is empty.
    prepared: Option<Prepared>,
    epilogue: PhantomData<fn(E)>,
}

/// A, B, the outputs, and any zero points and ends.
fn planned_matrices<'a>(
    request: &Request<'a>,
    outputs: &[Argument<'a>],
) -> impl Iterator<Item = (Operand, Argument<'a>)> {
    let operands = [(Operand::A, request.a.argument()), (Operand::B, request.b.argument())];
    let zero_points = zero_points::OPERANDS.into_iter().zip(request.zero_points);
    let outputs =
        (0..).map(Operand::output).zip(outputs.iter().copied().filter(|it| !it.is_scales));
    operands
        .into_iter()
        .chain(outputs)
        .chain(zero_points.filter_map(|(operand, it)| Some((operand, it?))))
        .chain(request.groups.map(|(_, ends)| (Operand::Ends, ends)))
}

impl<E> Plan<E> {
    pub(crate) fn new(
        request: &Request,
        outputs: &[Argument],
        product: Product,
        prepared: Option<Prepared>,
    ) -> Self {
        let planned = planned_matrices(request, outputs).map(|(_, it)| it.view).collect();
        Self {
            device: outputs[0].device().clone(),
            product,
            planned,
            prepared,
            epilogue: PhantomData,
        }
    }

    /// The kernel that it launches, or `None` if D is empty and there is nothing to do.
    pub fn kernel(&self) -> Option<&KernelInfo> {
        self.choice().map(Choice::kernel)
    }

    /// That kernel with its schedule, and the reasons for them.
    pub fn choice(&self) -> Option<&Choice> {
        self.prepared.as_ref().map(|prepared| &prepared.choice)
    }

    /// The bytes of workspace that a launch needs: at most 32 MiB for the partial sums of tiles that
    /// are cut along k, unless one tile's integer sums need more; copies of the operands that the
    /// kernel cannot read where they lie; with zero points, 8 bytes for each row and column; and on Hopper the
    /// bit counts of an XOR.
    ///
    /// Operands without gaps, whose extents are multiples of 16 bytes and below 2²⁹, need no copy if
    /// k is their contiguous axis; those of 16 bits need none either way, unless a kernel is named. Wider
    /// ones are copied only where that saves time. From Hopper on, 4-bit operands are always widened to a
    /// copy, and [`Gemm::fast_f32`](crate::Gemm::fast_f32) may split both operands into one.
    pub fn workspace_size(&self) -> usize {
        self.prepared.as_ref().map_or(0, |prepared| prepared.workspace_size)
    }

    /// Allocates the workspace for launches on `stream`.
    pub fn workspace<'a>(&self, stream: &'a Stream<'_>) -> Result<Workspace<'a>> {
        Ok(Workspace::new(stream, self.workspace_size())?)
    }

    /// What to launch for these arguments, if they agree with it.
    pub(crate) fn prepared_for(
        &self,
        request: &Request,
        outputs: &[Argument],
        workspace: &Workspace,
    ) -> Result<Option<&Prepared>> {
        for ((operand, argument), planned) in planned_matrices(request, outputs).zip(&self.planned)
        {
            let view = argument.view;
            if *argument.device() != self.device {
                return Err(DeviceError::Foreign { what: "plan" }.into());
            }
            if (view.element, view.storage) != (planned.element, planned.storage) {
                return Err(Error::not_as_planned(operand, kind_of(&view), kind_of(planned)));
            }
            if view.layout != planned.layout
                && view.essential_layout() != planned.essential_layout()
            {
                return Err(Error::not_as_planned(operand, view.layout, planned.layout));
            }
        }
        let product = Product::of(request, outputs)?;
        if product != self.product {
            return Err(Error::AnotherProduct {
                found: product.to_string(),
                planned: self.product.to_string(),
            });
        }
        if *workspace.stream().device() != self.device {
            return Err(DeviceError::Foreign { what: "workspace" }.into());
        }
        let (found, needed) = (workspace.size(), self.workspace_size());
        if found < needed {
            return Err(Error::WorkspaceTooSmall { found, needed });
        }
        Ok(self.prepared.as_ref())
    }
}

impl<E> fmt::Debug for Plan<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("device", &self.device)
            .field("kernel", &self.kernel().map(KernelInfo::name))
            .field("schedule", &self.choice().map(Choice::schedule))
            .field("workspace_size", &self.workspace_size())
            .finish_non_exhaustive()
    }
}
