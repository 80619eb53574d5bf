//! SwiGLU where no product fuses it, and its gradient.

use super::{NO_EXPERT, RUN, WARPS, has_vectors, runs, store, warp_in_grid};
use crate::{
    view::View,
    writer::{Runs, Tensor},
};
use core::array::from_fn;
use falchion_arch::{
    CACHE_LINE_BYTES, GlobalPtr, Kernel, Param, SharedPtr, Target,
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::{Activation, Position};
use falchion_tile::{Divisor, shuffle_xor};

/// A lane's loads of each matrix that are in flight together.
const RUNS: usize = 2;
/// The values in a line of L2.
const LINE: u32 = CACHE_LINE_BYTES / 2;

/// A warp for each slot takes its row of gates and ups to a row of activations.
#[derive(Debug)]
pub struct Swiglu;

/// What makes [`Swiglu`] go backwards. The activations then come in as their gradients before the slots' `weights`, and
/// leave as themselves times those.
#[derive(Clone, Copy, Debug)]
pub struct SwigluGradients {
    /// One for each slot.
    pub weights: View,
    /// Takes their gradients.
    pub of_weights: View,
    /// Takes those of the gates and ups.
    pub of_gate_up: View,
}

/// The parameters of [`Swiglu`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct SwigluParams {
    gate_up: Tensor,
    activations: Tensor,
    rows: GlobalPtr<u32>,
    weights: Tensor,
    of_weights: Tensor,
    of_gate_up: Tensor,
    slots: u32,
    columns: u32,
    per_token: Divisor,
    has_vectors: bool,
}

impl SwigluParams {
    /// For slots whose `rows` are as [`Route`](super::Route) leaves them, with the blocks to launch. A row of `gate_up` has as
    /// many gates as there are `activations`, and then as many ups.
    pub fn new(
        gate_up: &View,
        activations: &View,
        rows: u64,
        gradients: Option<SwigluGradients>,
    ) -> (Self, u32) {
        let shape = activations.layout.shape();
        let params = Self {
            gate_up: Tensor::of(gate_up),
            activations: Tensor::of(activations),
            rows: GlobalPtr::new(rows),
            weights: gradients.map_or(Tensor::UNREAD, |it| Tensor::of(&it.weights)),
            of_weights: gradients.map_or(Tensor::UNREAD, |it| Tensor::of(&it.of_weights)),
            of_gate_up: gradients.map_or(Tensor::UNREAD, |it| Tensor::of(&it.of_gate_up)),
            slots: shape.rows as u32,
            columns: shape.columns as u32,
            per_token: Divisor::new(
                gradients.map_or(1, |it| it.weights.layout.shape().columns as u32),
            ),
            has_vectors: [gate_up, activations]
                .into_iter()
                .chain(gradients.as_ref().map(|it| &it.of_gate_up))
                .all(has_vectors),
        };
        (params, params.slots.div_ceil(WARPS))
    }

    /// Goes along a `row`, backwards if it has a `weight`. It then gives this lane's share of the gradient of that.
    ///
    /// # Safety
    /// Its matrices are live, and allow runs of `N`. No other warp has the row.
    #[inline(always)]
    unsafe fn apply<const N: usize>(&self, row: u32, weight: Option<f32>) -> f32 {
        fn each<const N: usize>(value: impl Fn(usize, usize) -> f32) -> [[f32; N]; RUNS] {
            from_fn(|run| from_fn(|it| value(run, it)))
        }
        let (mut column, mut of_weight) = (0, 0.0);
        while column < self.columns {
            // Each matrix's loads wait for the last one's, so they should find their lines in L2.
            let ahead = Position::new(0, row, column + warp::lane_id() * LINE);
            if column.is_multiple_of(WARP_SIZE * LINE) && ahead.column < self.columns {
                self.gate_up.pointer(ahead).prefetch();
                self.gate_up.pointer(ahead.moved(0, self.columns)).prefetch();
                weight.inspect(|_| self.activations.pointer(ahead).prefetch());
            }
            let own = runs::<N, RUNS>(row, column, self.columns);
            let of_ups = Runs { first: own.first.moved(0, self.columns), ..own };
            // SAFETY: the runs inside are this lane's alone.
            unsafe {
                let gates: [[f32; N]; RUNS] = self.gate_up.load(&own, false);
                let ups: [[f32; N]; RUNS] = self.gate_up.load(&of_ups, false);
                let sigmoids = each::<N>(|r, i| Activation::Sigmoid.apply(gates[r][i]));
                let silus = each::<N>(|r, i| gates[r][i] * sigmoids[r][i]);
                if let Some(weight) = weight {
                    let given: [[f32; N]; RUNS] = self.activations.load(&own, false);
                    let terms = each::<N>(|r, i| given[r][i] * silus[r][i] * ups[r][i]);
                    of_weight += terms.map(|run| run.iter().sum::<f32>()).iter().sum::<f32>();
                    let slopes =
                        each::<N>(|r, i| sigmoids[r][i] + silus[r][i] * (1.0 - sigmoids[r][i]));
                    store(
                        &self.of_gate_up,
                        &own,
                        each::<N>(|r, i| weight * given[r][i] * ups[r][i] * slopes[r][i]),
                    );
                    store(
                        &self.of_gate_up,
                        &of_ups,
                        each::<N>(|r, i| weight * given[r][i] * silus[r][i]),
                    );
                }
                let factor = weight.unwrap_or(1.0);
                store(&self.activations, &own, each::<N>(|r, i| factor * silus[r][i] * ups[r][i]));
            }
            column += WARP_SIZE * (N * RUNS) as u32;
        }
        of_weight
    }
}

impl Kernel for Swiglu {
    type Params = SwigluParams;
    type Shared = ();

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = WARPS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 3;

    #[inline(always)]
    unsafe fn run(params: Param<'_, SwigluParams>, _: SharedPtr<()>) {
        let slot = warp_in_grid();
        if slot >= params.slots {
            return;
        }
        let (token, own) = params.per_token.divide(slot);
        let at = Position::new(0, token, own);
        // SAFETY: each warp has its own slot, and each slot its own row.
        unsafe {
            let weight = params.weights.is_read().then(|| params.weights.get(at, false));
            let row = weight.map_or(slot, |_| params.rows.add(slot.into()).read());
            // A row without an expert holds zeros, and gets zeros whatever its weight.
            let weight = weight.map(|it| if row & NO_EXPERT == 0 { it } else { 0.0 });
            let share = match params.has_vectors {
                true => params.apply::<RUN>(row & !NO_EXPERT, weight),
                false => params.apply::<1>(row & !NO_EXPERT, weight),
            };
            let total =
                (0..WARP_SIZE.ilog2()).fold(share, |sum, log| sum + shuffle_xor(sum, 1 << log));
            if params.of_weights.is_read() && warp::lane_id() == 0 {
                params.of_weights.set(at, total, false, Self::TARGET);
            }
        }
    }
}
