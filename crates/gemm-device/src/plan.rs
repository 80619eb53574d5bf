//! A GEMM that is checked, chosen and loaded, and ready to launch many times.

use crate::{
    Error, Gemm, KernelInfo, Operand,
    arguments::Argument,
    check::{Checked, check},
    error::Result,
    launcher::Launcher,
    product::Product,
    select::{check_supported, select},
    stock::Stock,
};
use falchion_arch::trace;
use falchion_epilogue::{IntegerCombination, LinearCombination, ScaledCombination};
use falchion_gemm_kernel::host::View;
use falchion_numeric::{Element, ElementType};
use falchion_runtime::{Device, DeviceError, MatrixMut, Stream, Workspace};
use std::fmt;

/// A GEMM that is ready to launch, as often as needed, with no allocation and no waiting.
///
/// It is made for the types and layouts of A, B and D, and for the alignment of A and B. Each
/// launch may bring other matrices that agree in those, and any alpha, beta, scales and C. The kernel
/// stays the planned one: a launch does not look at [`Gemm::op_class`] or [`Gemm::kernel`].
pub struct Plan {
    device: Device,
    product: Product,
    /// A, B and D.
    planned: [View; 3],
    kernel: Option<KernelInfo>,
    workspace_size: usize,
    launcher: Box<dyn AnyLauncher>,
}

/// A [`Launcher`] for any stock epilogue, or none when D is empty.
trait AnyLauncher: Send + Sync {
    /// # Safety
    /// As for [`Launcher::launch`].
    unsafe fn launch(&self, checked: &Checked, workspace: &Workspace) -> Result<()>;
}

impl<E: Stock> AnyLauncher for Option<Launcher<E>> {
    unsafe fn launch(&self, checked: &Checked, workspace: &Workspace) -> Result<()> {
        let problem = E::problem(checked)?;
        // SAFETY: the caller's promise.
        self.as_ref().map_or(Ok(()), |launcher| unsafe { launcher.launch(&problem, workspace) })
    }
}

impl Plan {
    pub(crate) fn new(gemm: &Gemm, d: Argument) -> Result<Self> {
        let plan = Product::of(gemm).and_then(check_supported).and_then(|product| {
            let plan = match product.types[0] {
                ElementType::F64 => Self::with::<LinearCombination<f64>>,
                ElementType::E4m3 | ElementType::E5m2 => Self::with::<ScaledCombination>,
                element if element.is_integer() => Self::with::<IntegerCombination>,
                _ => Self::with::<LinearCombination<f32>>,
            };
            plan(gemm, product, d)
        });
        plan.inspect_err(|error| trace!("no plan: {error}"))
    }

    fn with<E: Stock>(gemm: &Gemm, product: Product, d: Argument) -> Result<Self> {
        let problem = E::problem(&check(gemm, product, d)?)?;
        let kernel = select(E::kernels(), gemm, product, &problem, d.device.info())?;
        trace!("chose {} for the {}", kernel.entry.launch.name, d.device.info().name);
        let has_work = !d.view.layout.shape().is_empty();
        let launcher = has_work.then(|| Launcher::new(d.device, kernel, &problem, product.bit_op));
        let launcher = launcher.transpose()?;
        Ok(Self {
            device: d.device.clone(),
            product,
            planned: [gemm.a.argument().view, gemm.b.argument().view, d.view],
            kernel: has_work.then(|| KernelInfo::of(kernel)),
            workspace_size: launcher.as_ref().map_or(0, Launcher::workspace_size),
            launcher: Box::new(launcher),
        })
    }

    /// The kernel that it launches, or `None` if D is empty and there is nothing to do.
    pub fn kernel(&self) -> Option<&KernelInfo> {
        self.kernel.as_ref()
    }

    /// The bytes of workspace that a launch needs: for copies of the operands that the kernel cannot
    /// read where they lie, and on Hopper for the bit counts of an XOR.
    ///
    /// Operands without gaps, whose extents are multiples of 16 bytes and below 2²⁹, need no copy if
    /// k is their contiguous axis; those of 16 bits or more, but for tf32 on Hopper, need none either
    /// way. From Hopper on, 4-bit operands are always widened to a copy.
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
        // SAFETY: the views are live and are as planned, D is borrowed mutably and so overlaps no
        // input, and the workspace is large enough and serves its stream alone.
        unsafe { self.launcher.launch(&check(gemm, self.product, d)?, workspace) }
    }

    fn check_agrees(&self, gemm: &Gemm, d: Argument, workspace: &Workspace) -> Result<()> {
        let arguments =
            [(Operand::A, gemm.a.argument()), (Operand::B, gemm.b.argument()), (Operand::D, d)];
        for ((operand, argument), planned) in arguments.into_iter().zip(&self.planned) {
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
            if view.essential_layout() != planned.essential_layout() {
                return Err(Error::not_as_planned(operand, view.layout, planned.layout));
            }
        }
        let product = Product::of(gemm)?;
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
        Ok(())
    }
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
