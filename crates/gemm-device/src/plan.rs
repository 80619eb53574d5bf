//! A GEMM that is checked, chosen and loaded, and ready to launch many times.

use crate::{
    Error, Gemm, KernelInfo, Operand,
    arguments::Argument,
    check::{check, operand_type},
    error::Result,
    launcher::Launcher,
    select::{check_supported, select},
};
use falchion_arch::trace;
use falchion_epilogue::{LinearCombination, Scalar};
use falchion_gemm_kernel::host::{GemmEntry, View};
use falchion_numeric::{Element, ElementType};
use falchion_runtime::{Device, DeviceError, MatrixMut, Stream, Workspace};
use std::fmt;

/// A GEMM that is ready to launch, as often as needed, with no allocation and no waiting.
///
/// It is made for the types and layouts of A, B and D, and for the alignment of A and B. Each
/// launch may bring other matrices that agree in those, and any alpha, beta and C. The kernel
/// stays the planned one: a launch does not look at [`Gemm::op_class`] or [`Gemm::kernel`].
pub struct Plan {
    device: Device,
    element: ElementType,
    /// A, B and D.
    planned: [View; 3],
    kernel: Option<KernelInfo>,
    workspace_size: usize,
    launcher: BySum,
}

/// Each is `None` when D is empty.
enum BySum {
    F32(Option<Launcher<LinearCombination<f32>>>),
    F64(Option<Launcher<LinearCombination<f64>>>),
}

impl Plan {
    pub(crate) fn new(gemm: &Gemm, d: Argument) -> Result<Self> {
        let plan = operand_type(gemm).and_then(check_supported).and_then(|element| match element {
            ElementType::F64 => Self::summing_in(falchion_kernels::F64_GEMMS, BySum::F64, gemm, d),
            _ => Self::summing_in(falchion_kernels::F32_GEMMS, BySum::F32, gemm, d),
        });
        plan.inspect_err(|error| trace!("no plan: {error}"))
    }

    fn summing_in<S: Scalar>(
        catalogue: &'static [GemmEntry<LinearCombination<S>>],
        by_sum: fn(Option<Launcher<LinearCombination<S>>>) -> BySum,
        gemm: &Gemm,
        d: Argument,
    ) -> Result<Self> {
        let (element, problem) = (operand_type(gemm)?, check(gemm, d)?);
        let kernel = select(catalogue, gemm, element, &problem, d.device.info())?;
        trace!("chose {} for the {}", kernel.entry.launch.name, d.device.info().name);
        let has_work = !d.view.layout.shape().is_empty();
        let launcher = has_work.then(|| Launcher::new(d.device, kernel, &problem)).transpose()?;
        Ok(Self {
            device: d.device.clone(),
            element,
            planned: [gemm.a.view, gemm.b.view, d.view],
            kernel: has_work.then(|| KernelInfo::of(kernel)),
            workspace_size: launcher.as_ref().map_or(0, Launcher::workspace_size),
            launcher: by_sum(launcher),
        })
    }

    /// The kernel that it launches, or `None` if D is empty and there is nothing to do.
    pub fn kernel(&self) -> Option<&KernelInfo> {
        self.kernel.as_ref()
    }

    /// The bytes of workspace that a launch needs, for copies of the operands that the kernel
    /// cannot read where they lie. Dense operands whose extents are multiples of 8 and below 2²⁹
    /// need none, but for tf32 on Hopper, which copies an operand unless k is its contiguous axis.
    pub fn workspace_size(&self) -> usize {
        self.workspace_size
    }

    /// Allocates the workspace for launches on `stream`.
    pub fn workspace<'a>(&self, stream: &'a Stream<'_>) -> Result<Workspace<'a>> {
        Ok(Workspace::new(stream, self.workspace_size)?)
    }

    /// Queues `gemm` on the stream of `workspace`. A CUDA graph can capture this.
    pub fn launch<'d, D: Element>(
        &self,
        gemm: &Gemm,
        d: impl Into<MatrixMut<'d, D>>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        self.launch_erased(gemm, Argument::new(d.into().view()), workspace)
            .inspect_err(|error| trace!("no launch: {error}"))
    }

    fn launch_erased(&self, gemm: &Gemm, d: Argument, workspace: &Workspace) -> Result<()> {
        self.check_agrees(gemm, d, workspace)?;
        match &self.launcher {
            BySum::F32(launcher) => launch(launcher.as_ref(), gemm, d, workspace),
            BySum::F64(launcher) => launch(launcher.as_ref(), gemm, d, workspace),
        }
    }

    fn check_agrees(&self, gemm: &Gemm, d: Argument, workspace: &Workspace) -> Result<()> {
        let arguments = [(Operand::A, gemm.a), (Operand::B, gemm.b), (Operand::D, d)];
        for ((operand, argument), planned) in arguments.into_iter().zip(&self.planned) {
            let view = argument.view;
            if *argument.device != self.device {
                return Err(DeviceError::Foreign { what: "plan" }.into());
            }
            if view.element != planned.element {
                return Err(Error::not_as_planned(operand, view.element, planned.element));
            }
            if view.essential_layout() != planned.essential_layout() {
                return Err(Error::not_as_planned(operand, view.layout, planned.layout));
            }
        }
        let element = operand_type(gemm)?;
        if element != self.element {
            return Err(Error::not_as_planned(Operand::A, element, self.element));
        }
        if *workspace.stream().device() != self.device {
            return Err(DeviceError::Foreign { what: "workspace" }.into());
        }
        let (found, needed) = (workspace.size(), self.workspace_size);
        if found < needed {
            return Err(Error::WorkspaceTooSmall { found, needed });
        }
        Ok(())
    }
}

fn launch<S: Scalar>(
    launcher: Option<&Launcher<LinearCombination<S>>>,
    gemm: &Gemm,
    d: Argument,
    workspace: &Workspace,
) -> Result<()> {
    let problem = check(gemm, d)?;
    // SAFETY: the views are live and are as planned, D is borrowed mutably and so overlaps no
    // input, and the workspace is large enough and serves its stream alone.
    launcher.map_or(Ok(()), |launcher| unsafe { launcher.launch(&problem, workspace) })
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("device", &self.device)
            .field("kernel", &self.kernel().map(KernelInfo::name))
            .field("workspace_size", &self.workspace_size)
            .finish_non_exhaustive()
    }
}
