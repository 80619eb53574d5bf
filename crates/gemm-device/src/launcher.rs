//! The launches that make up one GEMM: a copy of each operand that needs one, and then the kernel.

use crate::{Error, Operand, error::Result};
use falchion_arch::trace;
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    Description, Params, RepackParams,
    host::{GemmEntry, MAX_REPACKED_BYTES, MAX_TILES, Problem, Repacking, View},
};
use falchion_runtime::{Device, Function, TensorMaps, Workspace};

const OPERANDS: [Operand; 2] = [Operand::A, Operand::B];

pub(crate) struct Launcher<E: Epilogue> {
    name: &'static str,
    description: Description,
    function: Function<Params<E>>,
    maps: TensorMaps,
    /// For A and for B.
    copies: [Option<AlignedCopy>; 2],
}

/// The place in the workspace for an operand that the main loop cannot read where it lies.
struct AlignedCopy {
    repacking: Repacking,
    offset: usize,
    function: Function<RepackParams>,
}

impl AlignedCopy {
    fn end(&self) -> usize {
        self.offset + self.repacking.bytes()
    }
}

impl<E: Epilogue> Launcher<E> {
    pub(crate) fn new(
        device: &Device,
        kernel: &GemmEntry<E>,
        problem: &Problem<E>,
    ) -> Result<Self> {
        let description = kernel.description;
        if problem.tiles(&description) > MAX_TILES {
            let found = problem.outputs.as_ref()[0].layout.shape();
            return Err(Error::TooManyTiles { found, limit: MAX_TILES });
        }
        let copy = |operand, view: View, offset: usize| -> Result<_> {
            let Some(repacking) = Repacking::of(&view, &description) else { return Ok(None) };
            if repacking.bytes() > MAX_REPACKED_BYTES {
                return Err(Error::TooLargeToCopy { operand, limit: MAX_REPACKED_BYTES });
            }
            let function = device.load(match view.element.bits() {
                16 => &falchion_kernels::repack_16,
                32 => &falchion_kernels::repack_32,
                _ => &falchion_kernels::repack_64,
            })?;
            let offset = offset.next_multiple_of(Workspace::ALIGNMENT);
            Ok(Some(AlignedCopy { repacking, offset, function }))
        };
        let a = copy(Operand::A, problem.a, 0)?;
        let b = copy(Operand::B, problem.bt, a.as_ref().map_or(0, AlignedCopy::end))?;
        let (function, maps) = (device.load(kernel.entry)?, TensorMaps::new(device));
        let mut launcher =
            Self { name: kernel.entry.launch.name, description, function, maps, copies: [a, b] };

        // A rehearsal, with a stand-in for the workspace, leaves the maps encoded for each launch.
        let rehearsal = launcher.with_copies(*problem, Workspace::ALIGNMENT as u64);
        let clusters = launcher.function.resident_clusters();
        rehearsal.prepare(&description, clusters, |spec| launcher.maps.insert(spec))?;
        Ok(launcher)
    }

    pub(crate) fn workspace_size(&self) -> usize {
        self.copies.iter().flatten().map(AlignedCopy::end).max().unwrap_or(0)
    }

    /// # Safety
    /// `problem` has the planned types and layouts, its matrices are live, and its outputs overlap
    /// nothing else. `workspace` is large enough.
    pub(crate) unsafe fn launch(&self, problem: &Problem<E>, workspace: &Workspace) -> Result<()> {
        let operands = || OPERANDS.into_iter().zip([problem.a, problem.bt]).zip(&self.copies);
        for ((operand, view), copy) in operands() {
            if copy.is_none() && Repacking::of(&view, &self.description).is_some() {
                return Err(Error::not_as_planned(operand, "off a multiple of 16 bytes", "on one"));
            }
        }
        let stream = workspace.stream();
        for ((operand, view), copy) in operands().filter(|_| problem.reads_operands()) {
            let Some(AlignedCopy { repacking, offset, function }) = copy else { continue };
            let (params, blocks) = repacking.prepare(&view, workspace.address() + *offset as u64);
            trace!("copying {operand} to {} bytes of the workspace", repacking.bytes());
            // SAFETY: the caller's promise.
            unsafe { function.launch(stream, [blocks, 1, 1], &params) }?;
        }
        let (problem, clusters) =
            (self.with_copies(*problem, workspace.address()), self.function.resident_clusters());
        let (params, blocks) =
            problem.prepare(&self.description, clusters, |spec| self.maps.get(spec))?;
        trace!("launching {} in {blocks} blocks", self.name);
        // SAFETY: the caller's promise.
        Ok(unsafe { self.function.launch(stream, [blocks, 1, 1], &params) }?)
    }

    /// The problem that the main loop sees, with the copies in this `workspace` as its operands.
    fn with_copies(&self, mut problem: Problem<E>, workspace: u64) -> Problem<E> {
        for (view, copy) in [&mut problem.a, &mut problem.bt].into_iter().zip(&self.copies) {
            if let Some(AlignedCopy { repacking, offset, .. }) = copy {
                *view = repacking.copy(view, workspace + *offset as u64);
            }
        }
        problem
    }
}
