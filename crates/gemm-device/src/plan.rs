//! A GEMM that is checked, chosen and loaded, and ready to launch many times.

use crate::{
    Choice, Error, KernelInfo, Operand, StockEpilogue,
    arguments::{Argument, Request},
    error::Result,
    launcher::Launcher,
    product::Product,
};
use falchion_arch::trace;
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::host::{Problem, View};
use falchion_runtime::{Device, DeviceError, HomeStream, Stream, Workspace};
use std::{any::Any, fmt, marker::PhantomData};

/// A GEMM that is ready to launch, as often as needed, with no allocation and no waiting. `E` is its
/// [own epilogue](crate::Gemm::epilogue), if it has one.
///
/// It is made for the types and layouts of A, B and the outputs, and for the alignment of A and B.
/// Each launch may bring other matrices that agree in those, and any other arguments of the epilogue.
/// The [choice](Self::choice) stays the planned one: a launch does not look at
/// [`kernel`](crate::Gemm::kernel), [`split_k`](crate::Gemm::split_k) and the like.
pub struct Plan<E = StockEpilogue<'static>> {
    device: Device,
    product: Product,
    /// A, B and the outputs.
    planned: Vec<View>,
    choice: Option<Choice>,
    workspace_size: usize,
    /// A [`Launcher`] for the kernel's epilogue, unless D is empty.
    launcher: Option<Box<dyn Any + Send + Sync>>,
    epilogue: PhantomData<fn(E)>,
}

impl<F> Plan<F> {
    /// For a `problem` that is checked, and has a `launcher` unless D is empty.
    pub(crate) fn new<E: Epilogue>(
        device: &Device,
        product: Product,
        problem: &Problem<E>,
        launcher: Option<Launcher<E>>,
    ) -> Self {
        let choice = launcher.as_ref().map(|launcher| launcher.choice);
        choice.inspect(|choice| trace!("chose {choice}, for the {}", device.info().name));
        Self {
            device: device.clone(),
            product,
            planned: [&[problem.a, problem.bt.transposed()], problem.outputs.as_ref()].concat(),
            choice,
            workspace_size: launcher.as_ref().map_or(0, Launcher::workspace_size),
            launcher: launcher.map(|launcher| Box::new(launcher) as _),
            epilogue: PhantomData,
        }
    }

    /// The kernel that it launches, or `None` if D is empty and there is nothing to do.
    pub fn kernel(&self) -> Option<&KernelInfo> {
        self.choice().map(Choice::kernel)
    }

    /// That kernel with its schedule, and the reasons for them.
    pub fn choice(&self) -> Option<&Choice> {
        self.choice.as_ref()
    }

    /// The bytes of workspace that a launch needs: at most 32 MiB for the partial sums of tiles that
    /// are cut along k, unless one tile's integer sums need more; copies of the operands that the kernel cannot read where they lie; and on
    /// Hopper the bit counts of an XOR.
    ///
    /// Operands without gaps, whose extents are multiples of 16 bytes and below 2²⁹, need no copy if
    /// k is their contiguous axis; those of 16 bits or more, but for tf32 on Hopper, need none either
    /// way, unless a kernel is named. From Hopper on, 4-bit operands are always widened to a copy.
    pub fn workspace_size(&self) -> usize {
        self.workspace_size
    }

    /// Allocates the workspace for launches on `stream`.
    pub fn workspace<'a>(&self, stream: &'a Stream<'_>) -> Result<Workspace<'a>> {
        Ok(Workspace::new(stream, self.workspace_size)?)
    }

    pub(crate) fn product(&self) -> Product {
        self.product
    }

    /// Has `launch` queue its work with a workspace of its own, and waits for that.
    pub(crate) fn once(&self, launch: impl FnOnce(&mut Workspace) -> Result<()>) -> Result<()> {
        let stream = self.device.default_stream();
        let mut workspace = self.workspace(&stream)?;
        launch(&mut workspace)?;
        Ok(stream.synchronize()?)
    }

    /// Queues `problem`, whose inputs and outputs have these `homes`.
    ///
    /// # Safety
    /// It is checked, and [agrees](Self::check_agrees) with the plan as `workspace` does. Its views
    /// are live, and its outputs overlap nothing else.
    pub(crate) unsafe fn queue<E: Epilogue>(
        &self,
        request: &Request,
        problem: &Problem<E>,
        homes: impl Iterator<Item = HomeStream> + Clone,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let Some(launcher) = &self.launcher else { return Ok(()) };
        let launcher: &Launcher<E> = launcher.downcast_ref().expect("the product decides its type");
        let homes = homes.chain(request.homes());
        // SAFETY: the caller's promise; and the workspace serves its stream alone.
        unsafe { workspace.stream().in_order_of(homes, || launcher.launch(problem, workspace)) }
    }

    pub(crate) fn check_agrees(
        &self,
        request: &Request,
        outputs: &[Argument],
        workspace: &Workspace,
    ) -> Result<Product> {
        let operands = [(Operand::A, request.a.argument()), (Operand::B, request.b.argument())];
        let outputs = (0..).map(Operand::output).zip(outputs.iter().copied());
        for ((operand, argument), planned) in operands.into_iter().chain(outputs).zip(&self.planned)
        {
            let view = argument.view;
            if *argument.device != self.device {
                return Err(DeviceError::Foreign { what: "plan" }.into());
            }
            if view.element != planned.element {
                return Err(Error::not_as_planned(operand, view.element, planned.element));
            }
            if view.is_sparse != planned.is_sparse {
                let kind = |view: &View| if view.is_sparse { "sparse" } else { "dense" };
                return Err(Error::not_as_planned(operand, kind(&view), kind(planned)));
            }
            if view.layout != planned.layout
                && view.essential_layout() != planned.essential_layout()
            {
                return Err(Error::not_as_planned(operand, view.layout, planned.layout));
            }
        }
        let product = Product::of(request)?;
        if product != self.product {
            return Err(Error::AnotherProduct {
                found: product.to_string(),
                planned: self.product.to_string(),
            });
        }
        if *workspace.stream().device() != self.device {
            return Err(DeviceError::Foreign { what: "workspace" }.into());
        }
        let (found, needed) = (workspace.size(), self.workspace_size);
        if found < needed {
            return Err(Error::WorkspaceTooSmall { found, needed });
        }
        Ok(product)
    }
}

impl<E> fmt::Debug for Plan<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("device", &self.device)
            .field("kernel", &self.kernel().map(KernelInfo::name))
            .field("schedule", &self.choice().map(Choice::schedule))
            .field("workspace_size", &self.workspace_size)
            .finish_non_exhaustive()
    }
}
