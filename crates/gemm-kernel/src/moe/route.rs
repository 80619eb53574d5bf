//! Sorts the slots by their experts.

use super::NO_EXPERT;
use crate::view::View;
use core::array::from_fn;
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, thread, warp::WARP_SIZE};
use falchion_numeric::ElementType;
use falchion_tile::{BlockScan, Divisor};

const THREADS: u32 = 512;
/// The slots whose loads a thread has in flight together.
const IN_FLIGHT: usize = 8;

/// A counting sort. Each expert has a block that goes through all the slots, and one more has those without an expert. So
/// it needs neither atomics nor a second launch, and the order is always the same.
#[derive(Debug)]
pub struct Route;

/// The parameters of [`Route`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RouteParams {
    chosen: GlobalPtr<u8>,
    /// In bytes.
    strides: [u64; 2],
    is_wide: bool,
    slots: u32,
    per_token: Divisor,
    experts: u32,
    ends: GlobalPtr<u32>,
    tokens: GlobalPtr<u32>,
    rows: GlobalPtr<u32>,
}

impl RouteParams {
    /// For up to 2³⁰ slots that have `chosen` among so many `experts`, as `i32` or `i64`, with the blocks to launch. It writes a
    /// `u32` to `ends` for each expert, to `tokens` for each row, and to `rows` for each slot.
    pub fn new(chosen: &View, experts: u32, [ends, tokens, rows]: [u64; 3]) -> (Self, u32) {
        let (shape, [_, row, column]) = (chosen.layout.shape(), chosen.byte_strides());
        let params = Self {
            chosen: GlobalPtr::new(chosen.address),
            strides: [row, column],
            is_wide: chosen.element == ElementType::S64,
            slots: (shape.rows * shape.columns) as u32,
            per_token: Divisor::new(shape.columns as u32),
            experts,
            ends: GlobalPtr::new(ends),
            tokens: GlobalPtr::new(tokens),
            rows: GlobalPtr::new(rows),
        };
        (params, experts + 1)
    }

    /// Gives `visit` each of this thread's slots and its expert, which is one past the last if it has none.
    ///
    /// # Safety
    /// The choices are live.
    #[inline(always)]
    unsafe fn each_slot(&self, mut visit: impl FnMut(u32, u32)) {
        let mut first = thread::thread_idx_x();
        while first < self.slots {
            let slot = |turn: usize| first + turn as u32 * THREADS;
            let at: [_; IN_FLIGHT] = from_fn(|turn| {
                let (token, own) = self.per_token.divide(slot(turn).min(self.slots - 1));
                self.chosen
                    .add(u64::from(token) * self.strides[0] + u64::from(own) * self.strides[1])
            });
            // SAFETY: those are slots. Without a sign, a negative number is too large.
            let chosen: [u64; IN_FLIGHT] = unsafe {
                match self.is_wide {
                    true => at.map(|it| it.cast().read()),
                    false => at.map(|it| it.cast::<u32>().read().into()),
                }
            };
            seq_macro::seq!(TURN in 0..8 {
                if slot(TURN) < self.slots {
                    visit(slot(TURN), chosen[TURN].min(self.experts.into()) as u32);
                }
            });
            first = slot(IN_FLIGHT);
        }
    }
}

impl Kernel for Route {
    type Params = RouteParams;
    type Shared = [BlockScan<{ (THREADS / WARP_SIZE) as usize }>; 2];

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(params: Param<'_, RouteParams>, scans: SharedPtr<Self::Shared>) {
        let (params, own, mut lower, mut equal) = (params.get(), thread::block_idx_x(), 0, 0);
        let has_expert = own < params.experts;
        // SAFETY: each scan is used once. Each slot is one thread's in one block, and the counts give it a row of its own.
        unsafe {
            params.each_slot(|_, expert| {
                lower += u32::from(expert < own);
                equal += u32::from(expert == own);
            });
            let (_, start) = BlockScan::before(scans.at(0), lower, u32::wrapping_add);
            let (before, count) = BlockScan::before(scans.at(1), equal, u32::wrapping_add);
            if has_expert && thread::thread_idx_x() == 0 {
                params.ends.add(own.into()).write(start + count);
            }
            let (mut row, mark) = (start + before, if has_expert { 0 } else { NO_EXPERT });
            params.each_slot(|slot, expert| {
                if expert == own {
                    let token = params.per_token.divide(slot).0;
                    params.tokens.add(row.into()).write(token);
                    params.rows.add(slot.into()).write(row | mark);
                    row += 1;
                }
            });
        }
    }
}
