//! Has the device make a weight's bands.

use super::{QuantisedLayout, QuantisedMatrix, grouping::Grouping};
use crate::error::Result;
use falchion_arch::{Entry, GlobalPtr};
use falchion_gemm_kernel::quantised::{MAX_QUANTISED_COLUMNS, PrepareParams, Shift, Source};
use falchion_runtime::{Device, Region, Submission};
use std::num::NonZeroU32;

/// A weight that is yet to be made.
pub(super) struct Preparation<'a> {
    pub(super) device: &'a Device,
    pub(super) layout: QuantisedLayout,
    pub(super) grouping: Grouping,
}

impl Preparation<'_> {
    /// Uploads `parts` in one allocation, and runs `kernel` on the `source` that is made from their addresses. It waits for that.
    ///
    /// # Safety
    /// That source has the shape and the groups of `self`, and reads only within those parts and the `resident` memory.
    pub(super) unsafe fn run<S: Source, const PARTS: usize>(
        self,
        kernel: &'static Entry<PrepareParams<S>>,
        (parts, resident): ([&[u8]; PARTS], Option<Region>),
        source: impl FnOnce([u64; PARTS]) -> S,
    ) -> Result<QuantisedMatrix> {
        let Self { device, layout, grouping: Grouping { group, order, groups, .. } } = self;
        let QuantisedLayout { shape, format, .. } = layout;
        let mut words = device.zeros((1, layout.words()))?;
        words.write_bytes_at(layout.band_words(), bytemuck::cast_slice(&order))?;
        let Some(target) = layout.target(words.view().region().address()) else {
            return Ok(QuantisedMatrix { words, layout });
        };

        let (groups, mut end) = (bytemuck::cast_slice(&groups), 0);
        let mut reserve = |part: &[u8]| {
            let start = end;
            end += part.len().next_multiple_of(16);
            start
        };
        let (offsets, of_groups) = (parts.map(&mut reserve), reserve(groups));
        let mut staging = device.zeros::<u8>((1, end))?;
        for (offset, part) in offsets.into_iter().zip(parts).chain([(of_groups, groups)]) {
            staging.write_at(offset, part)?;
        }
        let staged = staging.view().region();
        let address = |offset: usize| staged.address() + offset as u64;
        let params = PrepareParams {
            source: source(offsets.map(address)),
            target,
            groups: GlobalPtr::new(if format.is_reordered { address(of_groups) } else { 0 }),
            group: NonZeroU32::new(group as u32).unwrap_or(NonZeroU32::MIN),
            is_by_row: format.group() as usize == MAX_QUANTISED_COLUMNS
                && format.shift != Shift::Offset,
        };

        let (function, blocks) = (device.load(kernel)?, target.blocks(shape.batch as u32));
        let mut submission = Submission::new(device);
        resident.into_iter().for_each(|region| _ = submission.read(region));
        submission.read(staged).write(words.view().region());
        // SAFETY: the submission names all that the source reads, and the words, which nothing else has yet.
        submission.run(|encoder| unsafe { function.encode(encoder, [blocks, 1, 1], &params) })?;
        drop(submission);
        Ok(QuantisedMatrix { words, layout })
    }
}
