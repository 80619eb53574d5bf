//! The launches of one submission, which hand each other matrices in its workspace.

use crate::{argument::Argument, error::Result, gemm::Gemm};
use falchion_arch::Entry;
use falchion_array::{Layout, Shape, Strides};
use falchion_gemm_kernel::host::View;
use falchion_numeric::ElementType;
use falchion_runtime::{Device, Encoder, Region, Workspace};

/// Rows that start on cache lines load faster.
const ROW_MULTIPLE: usize = 64;

/// Without an encoder it only checks, plans, loads and measures.
pub(crate) struct Steps<'a> {
    /// Stands for the workspace's, which only gives an argument its device.
    region: Region<'a>,
    encoder: Option<&'a Encoder<'a>>,
    workspace: u64,
    /// By its matrices, and at most with a product's own workspace after those.
    taken: usize,
    bytes: usize,
}

impl<'a> Steps<'a> {
    /// On the device of any `region`.
    pub(crate) fn sizing(region: Region<'a>) -> Self {
        Self { region, encoder: None, workspace: 1 << 40, taken: 0, bytes: 0 }
    }

    /// # Safety
    /// It is given the steps that were sized, and the `workspace` has their bytes. The encoder's submission names that and their
    /// other matrices, of which none that is written overlaps another.
    pub(crate) unsafe fn launching(
        region: Region<'a>,
        encoder: &'a Encoder<'a>,
        workspace: u64,
    ) -> Self {
        Self { encoder: Some(encoder), workspace, ..Self::sizing(region) }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn device(&self) -> &'a Device {
        self.region.device()
    }

    /// A new one, which may hold anything.
    pub(crate) fn matrix(
        &mut self,
        element: ElementType,
        [rows, columns]: [usize; 2],
    ) -> Argument<'a> {
        let row =
            columns.next_multiple_of(if columns < 4 * ROW_MULTIPLE { 16 } else { ROW_MULTIPLE });
        let layout =
            Layout::strided(Shape::from((rows, columns)), Strides { batch: 0, row, column: 1 });
        let address = self.reserve(rows * row * element.bits() / 8);
        Argument::of(self.region, View::dense(address, layout, element))
    }

    /// The address of so many `bytes`, likewise.
    pub(crate) fn reserve(&mut self, bytes: usize) -> u64 {
        let address = self.workspace + self.taken as u64;
        self.taken += bytes.next_multiple_of(Workspace::ALIGNMENT);
        self.bytes = self.bytes.max(self.taken);
        address
    }

    /// Whether it has an encoder.
    pub(crate) fn launches(&self) -> bool {
        self.encoder.is_some()
    }

    /// Takes back the matrices that `work` makes.
    pub(crate) fn scope(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let taken = self.taken;
        work(self)?;
        self.taken = taken;
        Ok(())
    }

    pub(crate) fn multiply(&mut self, gemm: Gemm, d: Argument) -> Result<()> {
        let (encoder, workspace) = (self.encoder, self.workspace + self.taken as u64);
        let bytes = gemm.with_kept_plan(&[d], |bytes, encode| {
            encoder.map_or(Ok(()), |it| encode(it, workspace)).map(|()| bytes)
        })?;
        self.bytes = self.bytes.max(self.taken + bytes.unwrap_or(0));
        Ok(())
    }

    /// # Safety
    /// The `params` are of its own matrices and the submission's, whose shapes and values are as `kernel` needs them.
    pub(crate) unsafe fn launch<P: Copy>(
        &self,
        kernel: &'static Entry<P>,
        (params, blocks): (P, u32),
    ) -> Result<()> {
        let function = self.device().load(kernel)?;
        // SAFETY: so all its memory is live, and in order.
        let launch = |encoder| unsafe { function.encode(encoder, [blocks, 1, 1], &params) };
        Ok(self.encoder.filter(|_| blocks > 0).map_or(Ok(()), launch)?)
    }
}
