//! The passes over A and B that come before the kernel, and their places in the workspace.

use crate::error::{Error, Operand, Result};
use falchion_arch::{Entry, tma::TensorMapSpec, trace};
use falchion_gemm_kernel::{
    BitCounts, Description, OpClass,
    host::{Counting, MAX_COUNT_BYTES, MAX_REPACKED_BYTES, Repacking, Storage, View},
    prepass::{CountParams, RepackParams},
};
use falchion_kernels::{
    count_bits, gather, gather_sm90, repack_8, repack_8_sm90, repack_16, repack_16_sm90, repack_32,
    repack_32_sm90, repack_64, repack_128, repack_bits, split_f32, widen_nibbles,
};
use falchion_runtime::{Device, Encoder, Function, Workspace};

/// The passes over one operand, which is taken with k along its rows.
pub(crate) struct Prepasses {
    operand: Operand,
    /// Whether it is the kernel's second operand.
    is_second: bool,
    /// If the kernel cannot read it where it lies.
    copy: Option<Pass<Repacking, RepackParams>>,
    /// If the kernel needs to know how many bits are set in each row.
    count: Option<Pass<Counting, CountParams>>,
}

struct Pass<Layout, Params: 'static> {
    layout: Layout,
    offset: u64,
    function: Function<Params>,
}

/// What copies this `view` for `kernel`.
pub(crate) fn copier(view: &View, kernel: &Description) -> &'static Entry<RepackParams> {
    let (element, is_gathered) = (view.element, matches!(view.storage, Storage::Gathered { .. }));
    let starts_early = kernel.op_class == OpClass::Wgmma || kernel.loads_boxes();
    match element.bits() {
        _ if is_gathered && starts_early => &gather_sm90,
        _ if is_gathered => &gather,
        _ if kernel.widens(element) => &widen_nibbles,
        ..8 => &repack_bits,
        8 if starts_early => &repack_8_sm90,
        16 if starts_early => &repack_16_sm90,
        32 if kernel.splits_f32() => &split_f32,
        32 if starts_early => &repack_32_sm90,
        8 => &repack_8,
        16 => &repack_16,
        32 => &repack_32,
        64 => &repack_64,
        _ => &repack_128,
    }
}

impl Prepasses {
    /// Takes their room from the end of a workspace of this `size`.
    pub(crate) fn new(
        device: &Device,
        (kernel, is_second): (&Description, bool),
        (operand, view): (Operand, &View),
        counts_bits: bool,
        size: &mut usize,
    ) -> Result<Self> {
        let mut reserve = |bytes: usize| {
            let offset = size.next_multiple_of(Workspace::ALIGNMENT);
            *size = offset + bytes;
            offset as u64
        };
        let mut passes = Self { operand, is_second, copy: None, count: None };
        if let Some(layout) = Repacking::of(view, kernel, is_second) {
            if layout.bytes() > MAX_REPACKED_BYTES {
                return Err(Error::TooLargeToCopy { operand, limit: MAX_REPACKED_BYTES });
            }
            let function = device.load(copier(view, kernel))?;
            passes.copy = Some(Pass { layout, offset: reserve(layout.bytes()), function });
        }
        if counts_bits && !view.layout.shape().is_empty() {
            let (layout, function) = (Counting::of(view), device.load(&count_bits)?);
            if layout.bytes() > MAX_COUNT_BYTES {
                return Err(Error::TooLargeToCount { operand, limit: MAX_COUNT_BYTES });
            }
            passes.count = Some(Pass { layout, offset: reserve(layout.bytes()), function });
        }
        Ok(passes)
    }

    /// Checks that they suffice for `view`, which has the planned layout and any address.
    pub(crate) fn check(&self, view: &View, kernel: &Description) -> Result<()> {
        // No kernel asks more of an address than TMA does.
        let is_aligned = TensorMapSpec::is_aligned(view.address);
        if self.copy.is_none()
            && !is_aligned
            && Repacking::of(view, kernel, self.is_second).is_some()
        {
            return Err(Error::not_as_planned(
                self.operand,
                "off a multiple of 16 bytes",
                "on one",
            ));
        }
        Ok(())
    }

    /// # Safety
    /// `view` has the planned type and layout, `workspace` is large enough, and the encoder's
    /// submission names both.
    pub(crate) unsafe fn encode(
        &self,
        view: &View,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()> {
        if let Some(Pass { layout, offset, function }) = &self.copy {
            let (params, blocks) = layout.prepare(view, workspace + offset);
            trace!("copying {} to {} bytes of the workspace", self.operand, layout.bytes());
            // SAFETY: it reads `view`, and writes the room that was reserved for it.
            unsafe { function.encode(encoder, [blocks, 1, 1], &params) }?;
        }
        if let Some(Pass { layout, offset, function }) = &self.count {
            let (params, blocks) = layout.prepare(view, workspace + offset);
            trace!("counting the bits of {}", self.operand);
            // SAFETY: it reads `view`, and writes the room that was reserved for it.
            unsafe { function.encode(encoder, [blocks, 1, 1], &params) }?;
        }
        Ok(())
    }

    /// What the kernel reads for `view` once they have run in this `workspace`, and its counts.
    pub(crate) fn results(&self, view: View, workspace: u64) -> (View, Option<BitCounts>) {
        let copy = self.copy.as_ref().map(|it| it.layout.copy(workspace + it.offset));
        (copy.unwrap_or(view), self.count.as_ref().map(|it| it.layout.at(workspace + it.offset)))
    }
}
