//! The launches that make up one GEMM: the passes over each operand, and then the kernel.

use crate::{Error, Operand, error::Result, prepass::Prepasses};
use falchion_arch::trace;
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    BitOp, Description, Params,
    host::{GemmEntry, MAX_TILES, Problem},
};
use falchion_runtime::{Device, Function, TensorMaps, Workspace};

pub(crate) struct Launcher<E: Epilogue> {
    name: &'static str,
    description: Description,
    function: Function<Params<E>>,
    maps: TensorMaps,
    /// For A and for B.
    prepasses: [Prepasses; 2],
    workspace_size: usize,
}

impl<E: Epilogue> Launcher<E> {
    pub(crate) fn new(
        device: &Device,
        kernel: &'static GemmEntry<E>,
        problem: &Problem<E>,
        bit_op: Option<BitOp>,
    ) -> Result<Self> {
        let description = *kernel.description();
        if problem.tiles(&description) > MAX_TILES {
            let found = problem.outputs.as_ref()[0].layout.shape();
            return Err(Error::TooManyTiles { found, limit: MAX_TILES });
        }
        let (counts_bits, mut size) =
            (bit_op.is_some_and(|op| description.needs_bit_counts(op)), 0);
        let mut passes =
            |operand| Prepasses::new(device, &description, operand, counts_bits, &mut size);
        let mut launcher = Self {
            prepasses: [passes((Operand::A, &problem.a))?, passes((Operand::B, &problem.bt))?],
            workspace_size: size,
            name: kernel.entry().launch.name,
            description,
            function: device.load(kernel.entry())?,
            maps: TensorMaps::new(device),
        };

        // A rehearsal, with a stand-in for the workspace, leaves the maps encoded for each launch.
        let rehearsal = launcher.after_prepasses(problem, Workspace::ALIGNMENT as u64);
        let clusters = launcher.function.resident_clusters();
        rehearsal.prepare(&description, clusters, |spec| launcher.maps.insert(spec))?;
        Ok(launcher)
    }

    pub(crate) fn workspace_size(&self) -> usize {
        self.workspace_size
    }

    /// # Safety
    /// `problem` has the planned types and layouts, its matrices are live, and its outputs overlap
    /// nothing else. `workspace` is large enough.
    pub(crate) unsafe fn launch(&self, problem: &Problem<E>, workspace: &Workspace) -> Result<()> {
        let operands = || self.prepasses.iter().zip([&problem.a, &problem.bt]);
        operands().try_for_each(|(passes, view)| passes.check(view, &self.description))?;
        if problem.reads_operands() {
            // SAFETY: the caller's promise.
            operands().try_for_each(|(passes, view)| unsafe { passes.launch(view, workspace) })?;
        }
        let problem = self.after_prepasses(problem, workspace.address());
        let clusters = self.function.resident_clusters();
        let (params, blocks) =
            problem.prepare(&self.description, clusters, |spec| self.maps.get(spec))?;
        trace!("launching {} in {blocks} blocks", self.name);
        // SAFETY: the caller's promise.
        Ok(unsafe { self.function.launch(workspace.stream(), [blocks, 1, 1], &params) }?)
    }

    /// The problem that the main loop sees, once the passes have run in this `workspace`.
    fn after_prepasses(&self, problem: &Problem<E>, workspace: u64) -> Problem<E> {
        let (a, of_a) = self.prepasses[0].results(problem.a, workspace);
        let (bt, of_b) = self.prepasses[1].results(problem.bt, workspace);
        Problem { a, bt, bit_counts: of_a.zip(of_b).map(Into::into), ..*problem }
    }
}
