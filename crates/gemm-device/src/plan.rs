//! A GEMM that is checked, chosen and loaded, and ready to launch many times.

use crate::{
    Error, Gemm, KernelInfo, Operand, arguments::Argument, check::check, error::Result,
    select::select,
};
use falchion_epilogue::LinearCombination;
use falchion_gemm_kernel::{
    Description, Params, RepackParams,
    host::{MAX_REPACKED_BYTES, MAX_TILES, Problem, Repacking, View},
};
use falchion_numeric::Element;
use falchion_runtime::{Device, DeviceError, Function, MatrixMut, Stream, TensorMaps, Workspace};
use std::fmt;

/// A GEMM that is ready to launch, as often as needed, with no allocation and no waiting.
///
/// It is made for the types and layouts of A, B and D, and for the alignment of A and B. Each
/// launch may bring other matrices that agree in those, and any alpha, beta and C.
pub struct Plan {
    device: Device,
    planned: [View; 3],
    /// `None` when D is empty.
    kernel: Option<Chosen>,
    /// For A and for B.
    copies: [Option<AlignedCopy>; 2],
    workspace_size: usize,
}

struct Chosen {
    info: KernelInfo,
    description: Description,
    function: Function<Params<LinearCombination>>,
    maps: TensorMaps,
}

/// The place in the workspace for an operand that the main loop cannot read where it lies.
struct AlignedCopy {
    repacking: Repacking,
    offset: u64,
    function: Function<RepackParams>,
}

impl Plan {
    pub(crate) fn new(gemm: &Gemm, d: Argument) -> Result<Self> {
        let problem = check(gemm, d)?;
        let entry = select(falchion_kernels::GEMMS, &problem, d.device.info(), gemm.kernel)?;
        let mut plan = Self {
            device: d.device.clone(),
            planned: [problem.a, problem.b, d.view],
            kernel: None,
            copies: [None, None],
            workspace_size: 0,
        };
        let shape = d.view.layout.shape();
        if shape.is_empty() {
            return Ok(plan);
        }
        let description = entry.description;
        if problem.tiles(&description) > MAX_TILES {
            return Err(Error::TooManyTiles { found: shape, limit: MAX_TILES });
        }
        plan.copies = [plan.reserve(Operand::A, problem.a)?, plan.reserve(Operand::B, problem.b)?];
        let function = d.device.load(entry.entry)?;
        // A rehearsal, with a stand-in for the workspace, leaves the maps encoded for each launch.
        let mut maps = TensorMaps::new(d.device);
        let rehearsal = plan.with_copies(problem, Workspace::ALIGNMENT as u64);
        rehearsal.prepare(&description, function.resident_clusters(), |spec| maps.insert(spec))?;
        plan.kernel = Some(Chosen { info: KernelInfo::of(entry), description, function, maps });
        Ok(plan)
    }

    fn reserve(&mut self, operand: Operand, view: View) -> Result<Option<AlignedCopy>> {
        if view.layout.shape().is_empty() || view.is_loadable() {
            return Ok(None);
        }
        let repacking = Repacking::of(&view);
        if repacking.bytes() > MAX_REPACKED_BYTES {
            return Err(Error::TooLargeToAlign { operand, limit: MAX_REPACKED_BYTES });
        }
        let offset = self.workspace_size.next_multiple_of(Workspace::ALIGNMENT);
        self.workspace_size = offset + repacking.bytes();
        let function = self.device.load(&falchion_kernels::repack_16)?;
        Ok(Some(AlignedCopy { repacking, offset: offset as u64, function }))
    }

    /// The kernel that it launches, or `None` if D is empty and there is nothing to do.
    pub fn kernel(&self) -> Option<&KernelInfo> {
        self.kernel.as_ref().map(|kernel| &kernel.info)
    }

    /// The bytes of workspace that a launch needs: none if A and B each have one contiguous axis,
    /// and an address and other strides that are multiples of 16 bytes.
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
    }

    fn launch_erased(&self, gemm: &Gemm, d: Argument, workspace: &Workspace) -> Result<()> {
        let problem = check(gemm, d)?;
        self.check_agrees(&problem, d.device, workspace)?;
        let Some(kernel) = &self.kernel else { return Ok(()) };
        let stream = workspace.stream();
        if problem.reads_operands() {
            for (view, copy) in [problem.a, problem.b].iter().zip(&self.copies) {
                let Some(AlignedCopy { repacking, offset, function }) = copy else { continue };
                let (params, blocks) = repacking.prepare(view, workspace.address() + offset);
                // SAFETY: the view is live, and the workspace has room and serves this stream alone.
                unsafe { function.launch(stream, [blocks, 1, 1], &params) }?;
            }
        }
        let (problem, clusters) =
            (self.with_copies(problem, workspace.address()), kernel.function.resident_clusters());
        let (params, blocks) =
            problem.prepare(&kernel.description, clusters, |spec| kernel.maps.get(spec))?;
        // SAFETY: the views are live and agree, and D is borrowed mutably, so it overlaps no input.
        Ok(unsafe { kernel.function.launch(stream, [blocks, 1, 1], &params) }?)
    }

    /// The problem that the main loop sees, with the copies in this `workspace` as its operands.
    fn with_copies(
        &self,
        mut problem: Problem<LinearCombination>,
        workspace: u64,
    ) -> Problem<LinearCombination> {
        for (view, copy) in [&mut problem.a, &mut problem.b].into_iter().zip(&self.copies) {
            if let Some(AlignedCopy { repacking, offset, .. }) = copy {
                *view = repacking.copy(view, workspace + offset);
            }
        }
        problem
    }

    fn check_agrees(
        &self,
        problem: &Problem<LinearCombination>,
        device: &Device,
        workspace: &Workspace,
    ) -> Result<()> {
        let views = [problem.a, problem.b, problem.outputs[0]];
        for (index, operand) in [Operand::A, Operand::B, Operand::D].into_iter().enumerate() {
            let (view, planned) = (views[index], self.planned[index]);
            let is_read_in_place = self.kernel.is_some()
                && self.copies.get(index).is_some_and(Option::is_none)
                && !view.layout.shape().is_empty();
            let difference = match () {
                () if *device != self.device => "device",
                () if view.element != planned.element => "type",
                () if view.layout != planned.layout => "shape or strides",
                () if is_read_in_place && !view.is_loadable() => "alignment",
                () => continue,
            };
            return Err(Error::NotAsPlanned { operand, difference });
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
