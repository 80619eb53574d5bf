//! The warpgroups that multiply.

use super::Block;
use crate::{score::ScoreMod, softmax::Softmax};
use core::{array::from_fn, ops::Range};
use falchion_arch::{
    SharedPtr, grid, hint, warp,
    wgmma::{self, Accumulator, Columns, InFlight, InputType, Left, Width},
};
use falchion_numeric::Float16;
use falchion_tile::{
    Consumer, OrderBarrier, Turn, WARPS_PER_GROUP, WarpRows, WideTile, publish_barriers,
};

/// A step's weights as wgmma's A, 16 keys in each. It may use only the first.
type Weights = [Left; 16];

impl<T, S, const WIDTH: usize, const ROWS: usize, const KEYS: usize>
    Block<'_, T, S, WIDTH, ROWS, KEYS>
where
    T: Float16 + InputType<Sum = f32>,
    S: ScoreMod,
    Columns<WIDTH>: Width,
    Columns<KEYS>: Width,
{
    /// # Safety
    /// Every consumer `warp` calls it once.
    #[inline(always)]
    pub(super) unsafe fn consume(&self, warp: u32) {
        publish_barriers();
        Self::ROLES.become_consumer();
        grid::wait_for_previous();
        grid::let_next_start();
        let (params, group) = (&self.params.get().params, warp / WARPS_PER_GROUP);
        // SAFETY: the barriers are published and count this warp, which has its own rows of each tile.
        unsafe {
            let mut own = Group {
                q: self.q.consumer(None),
                k: self.k.consumer(None),
                v: self.v.consumer(None),
                turn: match Self::GROUPS {
                    2 => OrderBarrier::<2>::join(self.turns.cast(), group),
                    _ => OrderBarrier::join(self.turns, group),
                },
                first_row: group * wgmma::ROWS,
                products: Accumulator::zero(),
            };
            for id in params.schedule.tile_ids() {
                let tile = self.tile(id);
                let (mut softmax, mut sums) =
                    (Softmax::new(params, &tile, 16 * warp), Accumulator::zero());
                if !tile.steps().is_empty() {
                    own.sum(tile.steps(), &mut softmax, &mut sums);
                }
                let rows = (&self.tile(id), 16 * warp);
                params.output.write::<T>(rows, WarpRows(sums.registers_mut()), softmax.finish());
            }
        }
    }
}

/// What a warpgroup keeps from tile to tile.
struct Group<T, const WIDTH: usize, const ROWS: usize, const KEYS: usize>
where
    Columns<KEYS>: Width,
{
    q: Consumer<WideTile<T, ROWS, WIDTH>>,
    k: Consumer<WideTile<T, KEYS, WIDTH>>,
    v: Consumer<WideTile<T, KEYS, WIDTH>>,
    turn: Turn,
    first_row: u32,
    /// Of its queries with one step's keys, which the softmax turns into weights.
    products: Accumulator<Columns<KEYS>>,
}

impl<T, const WIDTH: usize, const ROWS: usize, const KEYS: usize> Group<T, WIDTH, ROWS, KEYS>
where
    T: Float16 + InputType<Sum = f32>,
    Columns<WIDTH>: Width,
    Columns<KEYS>: Width,
{
    /// Takes a tile's `steps` from the last to the first. In its turn it multiplies one step's keys and the values of the step
    /// before, and the softmax of those keys runs while the values are still in flight.
    ///
    /// # Safety
    /// Every group calls it with the same steps, which are those that the producers load, and at least one.
    #[inline(always)]
    unsafe fn sum<S: ScoreMod>(
        &mut self,
        steps: Range<u32>,
        softmax: &mut Softmax<S>,
        sums: &mut Accumulator<Columns<WIDTH>>,
    ) {
        let Self { q, k, v, turn, first_row, products } = self;
        // Otherwise the descriptors of a single stage would be held throughout, and spill.
        let (queries, last) = ((next(q), warp::uniform(*first_row)), steps.end - 1);
        // SAFETY: each stage is released once, after the wait for the last product that reads it.
        unsafe {
            Self::multiply_keys(products, queries, next(k)).finish();
            k.release();
            softmax.weigh(WarpRows(products.registers_mut()), last * KEYS as u32);
            // The wait for the sums starts the loop. Anywhere else, the assembler would lift it above the exponentials.
            let (mut summing, mut rescaling, mut step) = (sums.begin(), (false, [1.0; 2]), last);
            let weights = loop {
                summing.finish();
                if step < last {
                    v.release();
                }
                if let (true, factors) = rescaling {
                    WarpRows(sums.registers_mut()).update(|sum, row, _| sum * factors[row]);
                }
                let weights = Self::weights(products);
                if step == steps.start {
                    break weights;
                }
                step -= 1;

                let keys = next(k);
                turn.wait();
                let scoring = Self::multiply_keys(products, queries, keys);
                let values = next(v);
                scoring.finish();
                summing = Self::multiply_values(sums, &weights, values);
                turn.pass();
                k.release();
                rescaling = softmax.weigh(WarpRows(products.registers_mut()), step * KEYS as u32);
                hint::pin(products.registers_mut());
            };
            q.release();
            Self::multiply_values(sums, &weights, next(v)).finish();
            v.release();
        }
    }

    /// Starts the `products` of 64 `queries`, from this `first` row on, with the `keys`.
    ///
    /// # Safety
    /// Both stages are held until those are finished.
    #[inline(always)]
    unsafe fn multiply_keys(
        products: &mut Accumulator<Columns<KEYS>>,
        (queries, first): (SharedPtr<WideTile<T, ROWS, WIDTH>>, u32),
        keys: SharedPtr<WideTile<T, KEYS, WIDTH>>,
    ) -> InFlight<'_, Columns<KEYS>> {
        let mut flight = products.begin();
        for slab in 0..WideTile::<T, KEYS, WIDTH>::SLABS {
            let (a, b) =
                (WideTile::along_rows(queries, slab, first), WideTile::along_rows(keys, slab, 0));
            // SAFETY: the stages are full.
            unsafe { flight.multiply::<T, T>(&a.slices(), b, slab > 0) };
        }
        flight
    }

    /// Starts adding the `values`, by their `weights`, to the `sums`.
    ///
    /// # Safety
    /// The stage is held until those are finished, and no other wait comes first.
    #[inline(always)]
    unsafe fn multiply_values<'s>(
        sums: &'s mut Accumulator<Columns<WIDTH>>,
        weights: &Weights,
        values: SharedPtr<WideTile<T, KEYS, WIDTH>>,
    ) -> InFlight<'s, Columns<WIDTH>> {
        let mut flight = sums.begin();
        // SAFETY: the stage is full.
        unsafe {
            flight.multiply::<T, T>(&weights[..KEYS / 16], WideTile::down_columns(values), true)
        };
        flight
    }

    #[inline(always)]
    fn weights(weighed: &mut Accumulator<Columns<KEYS>>) -> Weights {
        let rows = WarpRows(weighed.registers_mut());
        from_fn(|index| Left::Registers(rows.operand::<T>(index % (KEYS / 16))))
    }
}

/// The next of these `stages`, once it is full.
#[inline(always)]
#[track_caller]
fn next<Stage>(stages: &mut Consumer<Stage>) -> SharedPtr<Stage> {
    let index = stages.wait_full();
    stages.stage(index)
}
