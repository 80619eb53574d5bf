//! A consumer warp's way through its tiles: summing, and in pauses the writing of the last one.

use super::{Storage, SumOf, WARPS_PER_GROUP, Wgmma, WgmmaMath, bit_counts, summing::Summer};
use crate::{
    OperandType, Params,
    operand_type::has_twin,
    pipeline::Consumer,
    scheduler::{Task, Work},
    writer::{EpilogueOf, Goal, HopperWriter, PATCH_ROWS, moved, own_zero},
};
use bytemuck::cast_slice_mut;
use core::ops::Range;
use falchion_arch::{
    Param, SharedPtr, field, warp,
    wgmma::{Accumulator, Columns, Major, Width},
};
use falchion_numeric::TypeTraits;

/// How far a consumer warp is with a tile.
struct Tile {
    place: Place,
    steps: u32,
    done: u32,
    /// When it next turns to the writer, in halves of the time between two pauses.
    pause: u32,
    is_prepared: bool,
}

/// Where the sums of the warp's strip go.
#[derive(Clone, Copy)]
enum Place {
    /// There are no more tiles.
    None,
    /// It is found in the first pause, since between two tiles the tensor cores would wait.
    Unknown(Work),
    Known(Goal),
}

impl Tile {
    const NONE: Self = Self { place: Place::None, steps: 0, done: 0, pause: 0, is_prepared: true };

    /// The step before which it pauses, if pauses are this `share` out of 256 of a tile apart.
    #[inline(always)]
    fn next_pause(&mut self, share: u32) -> u32 {
        let step = self.steps.min(1 << 16) * share * self.pause / 512;
        self.pause += 2;
        step.min(self.steps)
    }
}

impl<T: WgmmaMath, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>
    Wgmma<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    #[inline(always)]
    pub(super) unsafe fn consume<E: EpilogueOf<SumOf<T>>>(
        params: Param<'_, Params<E>>,
        shared: SharedPtr<Storage<T, M, N, STAGES>>,
        mut work: impl Iterator<Item = Work>,
        warp: u32,
    ) {
        let warp_row = warp * PATCH_ROWS;
        let staging = field!(shared, Storage<T, M, N, STAGES>, staging).at(warp_row).cast();
        // SAFETY: the caller's promise; and these staging rows are this warp's alone.
        let (mut summer, mut writer) = unsafe {
            let ring = field!(shared, Storage<T, M, N, STAGES>, ring);
            (
                Summer::new(Consumer::new(ring), warp),
                HopperWriter::<Self, _, _>::new(params, staging),
            )
        };
        let mut sums = Accumulator::zero();
        // One loop, and not one for tiles with another inside, so that nothing is worked out ahead for
        // a tile and then held in registers. After the last tile there is still its backlog.
        let (mut tile, mut is_over) = (Tile::NONE, true);
        let locate = |tile: &mut Tile| {
            if let Place::Unknown(work) = tile.place {
                let Task { tile: number, slot, .. } = params.tiling.task(work);
                let origin = moved(Self::origin(params, number), warp_row, 0);
                tile.place = Place::Known(Goal::new(origin, slot));
            }
        };
        loop {
            if is_over {
                tile = work.next().map_or(Tile::NONE, |work| {
                    let Task { steps, slot, .. } = params.tiling.task(work);
                    Tile {
                        place: Place::Unknown(work),
                        steps: steps.end - steps.start,
                        done: 0,
                        // The warpgroups, at most three, pause in turn, so the tensor cores stay busy.
                        pause: 2 - warp / WARPS_PER_GROUP,
                        is_prepared: !writer.needs_preparing() || slot.is_some(),
                    }
                });
                // A kernel that holds nothing back has no pause, and waits for its first stage anyway.
                if !writer.may_have_backlog() {
                    locate(&mut tile);
                }
            }
            is_over = !writer.has_backlog() && tile.is_prepared;
            let until = match is_over {
                true => tile.steps,
                false if writer.needs_sums() => 0,
                false => tile.next_pause(writer.pauses()),
            };
            if tile.done < until {
                Self::sum(&mut summer, &mut sums, tile.done..until, params.get());
                tile.done = until;
            }
            if writer.may_have_backlog() && !writer.needs_sums() {
                locate(&mut tile);
            }
            if writer.has_backlog() {
                writer.resume(sums.registers());
            } else if let (Place::Known(goal), false) = (tile.place, tile.is_prepared) {
                writer.prepare(goal.origin);
                tile.is_prepared = true;
            } else if let Place::Known(goal) = tile.place {
                if tile.steps == 0 {
                    cast_slice_mut(sums.registers_mut()).fill(own_zero());
                }
                if Self::HAS_BITS && !goal.is_partial {
                    let sums = cast_slice_mut(sums.registers_mut());
                    // SAFETY: the caller's promise.
                    unsafe { bit_counts::to_xor(sums, params.get(), goal.origin) };
                }
                writer.write(goal, sums.registers_mut());
                // Both are so already. Saying it frees the tile's registers for the writer.
                (tile, is_over) = (Tile::NONE, true);
            } else {
                return writer.finish();
            }
            // Without this the assembler takes the whole loop to be divergent, and so keeps none of
            // its state in uniform registers.
            warp::sync();
        }
    }

    /// The majors and the types are part of the instruction. A copy of the short loop for each pair
    /// costs far less than a kernel for each.
    #[inline(always)]
    fn sum<E: EpilogueOf<SumOf<T>>>(
        summer: &mut Summer<T, M, N, STAGES, CLUSTER>,
        sums: &mut Accumulator<Columns<N>, SumOf<T>>,
        steps: Range<u32>,
        Params { a, b, .. }: &Params<E>,
    ) {
        type Own<T> = <T as WgmmaMath>::Element;
        type Twin<T> = <Own<T> as OperandType>::Twin;
        const K: Major = Major::K;
        if const { has_twin::<Own<T>>() } {
            return match [a, b].map(|operand| operand.element == Own::<T>::TYPE) {
                [true, true] => summer.sum::<Own<T>, Own<T>, _>(sums, steps, [K; 2]),
                [true, false] => summer.sum::<Own<T>, Twin<T>, _>(sums, steps, [K; 2]),
                [false, true] => summer.sum::<Twin<T>, Own<T>, _>(sums, steps, [K; 2]),
                [false, false] => summer.sum::<Twin<T>, Twin<T>, _>(sums, steps, [K; 2]),
            };
        }
        let mut sum_as = |majors| summer.sum::<Own<T>, Own<T>, _>(sums, steps.clone(), majors);
        let [a_may_turn, b_may_turn] = Self::TAKES_EITHER_MAJOR;
        let a = if a_may_turn && !T::IS_SPARSE { a.major } else { K };
        match (a, if b_may_turn { b.major } else { K }) {
            _ if const { !Self::TAKES_EITHER_MAJOR[0] } => sum_as([K, K]),
            (Major::K, Major::K) => sum_as([K, K]),
            (Major::K, Major::Mn) => sum_as([K, Major::Mn]),
            (Major::Mn, Major::K) => sum_as([Major::Mn, K]),
            (Major::Mn, Major::Mn) => sum_as([Major::Mn, Major::Mn]),
        }
    }
}
