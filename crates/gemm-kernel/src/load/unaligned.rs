//! Copying an operand whose lines may start anywhere.

use super::copy::{AsyncCopy, Feed, Feeder, GlobalOperand, Held, Pattern, Transfer};
use falchion_arch::{Target, async_copy, thread, wgmma::Major};
use falchion_numeric::rolled;
use falchion_tile::{TileCursor, lines_first};

/// As [`AsyncCopy`] where a matrix allows that, and otherwise an element at a time, which spares a small
/// product the launch that would repack it. If it `STARTS_EARLY`, it needs sm_90.
#[derive(Debug)]
pub struct UnalignedCopy<const STARTS_EARLY: bool = false>;

// SAFETY: its waits are those of `cp.async`.
unsafe impl<const EARLY: bool> Transfer for UnalignedCopy<EARLY> {
    type Feed = UnalignedFeed;

    const IS_ASYNC: bool = true;
    const TARGET: Target = if EARLY { Target::Sm90 } else { Target::Sm80 };
    const IS_ALIGNED: bool = false;
    const STARTS_EARLY: bool = EARLY;
}

/// The copies of single elements that are written out together.
const AT_ONCE: u32 = 16;

/// The [`Feeder`] of [`UnalignedCopy`].
pub struct UnalignedFeed {
    feed: Feed<AsyncCopy>,
    has_units: bool,
    /// The lines that the block's threads cover with one element each.
    lines_per_pass: u32,
}

// SAFETY: a block copies units only of a matrix whose lines are whole ones. Either way each place of
// the tile has one thread, and those past the operand's edge are not read.
unsafe impl Feeder for UnalignedFeed {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn new(
        operand: &GlobalOperand,
        major: Major,
        tile: TileCursor,
        threads: u32,
        at: [u32; 3],
    ) -> Self {
        let ([_, length], [_, whole]) =
            (lines_first(major, tile.extents), lines_first(major, operand.extents));
        assert!(length <= threads, "a line of a tile has more elements than the block has threads");
        let starts = operand.line(at[0], 0).address() | operand.line_stride;
        let has_units = tile.element_bytes == 16
            || (starts as u32 | whole.wrapping_mul(tile.element_bytes)).is_multiple_of(16);
        let ((pattern, unit), me) = (Pattern::new(major, tile, threads), thread::thread_idx_x());
        let first = if has_units { unit } else { [me / length, me % length] };
        let feed = Feed::from_first(operand, (pattern, first), tile, at);
        Self { feed, has_units, lines_per_pass: threads / length }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn start(&mut self, tile: TileCursor, held: &mut Held, part: u32, _: u32) {
        if part > 0 {
            return;
        }
        if self.has_units {
            // SAFETY: the matrix is whole units.
            return unsafe { self.feed.start(tile, held, 0, 1) };
        }
        let Feed { pattern: Pattern { major, .. }, first, source, line_stride, left, .. } =
            self.feed;
        let moved = |tile: TileCursor, place| {
            let [index, k] = lines_first(major, place);
            tile.moved(index, k)
        };
        let passes = lines_first(major, tile.extents)[0] / self.lines_per_pass;
        let (at_once, lines_left) = (AT_ONCE.min(passes), if left[1] > 0 { left[0] } else { 0 });
        for turn in 0..rolled(passes / at_once) {
            let line = turn * at_once * self.lines_per_pass;
            let target = moved(moved(tile, first), [line, 0]);
            let source = source.add(u64::from(line) * u64::from(line_stride));
            for further in (0..at_once).map(|pass| pass * self.lines_per_pass) {
                let (to, is_inside) =
                    (moved(target, [further, 0]), lines_left - line as i32 > further as i32);
                let from = source.add(u64::from(further) * u64::from(line_stride));
                // SAFETY: an element is aligned to its size, and is read only inside the operand.
                unsafe {
                    match tile.element_bytes {
                        4 => async_copy::copy::<u32>(to.pointer(), from.cast(), is_inside),
                        _ => async_copy::copy::<u64>(to.pointer(), from.cast(), is_inside),
                    }
                }
            }
        }
        self.feed.advance(self.feed.pattern.step(tile), tile.element_bytes);
    }
}
