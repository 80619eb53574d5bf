//! Lower bounds on the model's estimates, which cost a small part of one.
//!
//! A plan passes over what they rule out. So a new term of the model that only adds time needs
//! nothing here, and one that saves time must be allowed for.

use super::{Constants, Factors, Neighbours, narrowing, overlapped, row_bytes, scientific};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    Schedule,
    host::{Arrangement, Problem, Repacking, Storage, View},
};
use falchion_runtime::DeviceInfo;

const GPU: Constants = Constants::HOPPER;
/// More than an estimate and its floor can differ by rounding.
const SLACK: f64 = 1e-9;

/// What the floors of all kernels on one problem have in common.
pub(crate) struct Floors {
    operands: [View; 2],
    /// The least that is read of each.
    bytes: [f64; 2],
    k: u32,
    has_triangle: bool,
    batch: f64,
    element_bytes: f64,
    multiprocessors: f64,
    /// To move each matrix once.
    memory: f64,
}

/// No estimate of a kernel in one orientation is less than this and its copying.
#[derive(Clone, Copy)]
pub(crate) struct Floor {
    whole: f64,
    cut: f64,
}

impl Floors {
    pub(crate) fn new<E: Epilogue>(problem: &Problem<E>, device: &DeviceInfo) -> Self {
        let (operands, d) = ([problem.a, problem.bt], problem.outputs.as_ref().first());
        let bytes @ [a, b] = operands.map(least_bytes);
        Self {
            operands,
            bytes,
            k: problem.a.layout.shape().columns as u32,
            has_triangle: problem.triangle.is_some(),
            batch: problem.shape.batch as f64,
            element_bytes: d.map_or(0.0, |d| d.element.bits() as f64 / 8.0),
            multiprocessors: device.multiprocessors.into(),
            memory: (a + b + d.copied().map_or(0.0, least_bytes)) / GPU.memory_rate,
        }
    }

    pub(crate) fn of(&self, arrangement: &Arrangement) -> Floor {
        let Arrangement { ref kernel, is_transposed, resident_clusters: resident, .. } =
            *arrangement;
        // Such products have few candidates.
        if scientific::is_wide(kernel) || kernel.is_tiny || kernel.is_matvec() || self.has_triangle
        {
            return Floor { whole: 0.0, cut: 0.0 };
        }
        let [first, second] = [is_transposed, !is_transposed].map(usize::from);
        let [m, n] = [first, second].map(|it| self.operands[it].layout.shape().rows as u32);
        let ([rows, columns, depth], [height, width]) = (kernel.tile, kernel.cluster_tile());
        let (cluster, pieces) = (kernel.cluster.blocks(), kernel.cluster.pieces());
        let [down, across, steps] =
            [m.div_ceil(height), n.div_ceil(width), self.k.div_ceil(depth * pieces)].map(f64::from);
        let tiles = self.batch * down * across;
        let per_cluster = tiles / f64::from(resident);
        if kernel.is_skinny() {
            let waves = if kernel.is_persistent() { ceiling(per_cluster) } else { per_cluster };
            let floor =
                GPU.skinny_floor(kernel, waves, self.bytes[0] + self.bytes[1]) * (1.0 - SLACK);
            return Floor { whole: floor, cut: floor };
        }
        let per_sm = tiles * f64::from(cluster) / self.multiprocessors;

        let l2 = |neighbours| {
            let of_a = GPU.merging(kernel, 0, neighbours, across)
                * f64::from(m)
                * across
                * narrowing(kernel);
            let of_b = GPU.merging(kernel, 1, neighbours, down) * f64::from(n) * down;
            let bytes = self.batch * (of_a + of_b) * f64::from(pieces) * row_bytes(kernel);
            let factor = if kernel.is_ping_pong() { Factors::SUSTAINED.l2_in_turns } else { 1.0 };
            bytes / GPU.l2_rate * factor
        };
        let whole_l2 = l2(Neighbours::of(per_cluster <= 1.0));
        let (multiplying, latency) = (GPU.multiplying(kernel), GPU.step_of_latency(kernel));
        let summing = |of_cluster: f64, of_sm: f64, l2: f64, between_tiles: f64| {
            let arithmetic = multiplying * of_sm;
            let step =
                [arithmetic, l2, of_cluster * latency, of_cluster * GPU.shortest_step(kernel)];
            let own = steps * overlapped(step) + between_tiles;
            overlapped([own, self.memory])
        };

        let exposed = |is_crowded| GPU.exposed(kernel, is_crowded)[0];
        let exposed = exposed(false).min(exposed(kernel.blocks_per_sm > 1));
        let writing = |blocks: f64| {
            (blocks * f64::from(m.min(rows))).min(GPU.column_without_tma)
                * f64::from(n.min(columns / pieces))
        };
        let waves = ceiling(per_cluster);
        let blocks = ceiling(per_sm / waves * (1.0 - SLACK));
        let written = writing(blocks) * self.element_bytes / 2.0;
        let between_tiles =
            (waves - 1.0) * exposed * (GPU.next_tile + GPU.earlier_element * written);
        let whole = summing(waves, blocks * waves, whole_l2, between_tiles)
            + GPU.last_element * written
            + GPU.reducing_in(kernel);
        let cut = match kernel.cuts_tiles {
            true => {
                summing(
                    per_cluster,
                    per_sm,
                    l2(Neighbours::Column).min(l2(Neighbours::Pieces)),
                    0.0,
                ) + GPU.last_element * writing(1.0) * (self.element_bytes / 2.0).min(1.0)
                    + (GPU.reduce + GPU.reduce_piece)
            }
            false => f64::INFINITY,
        };
        let [whole, cut] = [whole, cut].map(|it| (GPU.starting(kernel) + it) * (1.0 - SLACK));
        Floor { whole, cut }
    }

    /// How many operands are copied first, and the least time of that.
    pub(crate) fn copying(&self, arrangement: &Arrangement) -> (usize, f64) {
        let Arrangement { ref kernel, is_transposed, .. } = *arrangement;
        if scientific::is_wide(kernel) || kernel.is_tiny {
            return (0, 0.0);
        }
        let is_copied = |&index: &usize| {
            Repacking::of(&self.operands[index], kernel, (index == 1) != is_transposed).is_some()
        };
        (0..2).filter(is_copied).fold((0, 0.0), |(count, time), index| {
            (count + 1, time + GPU.copying(self.bytes[index]) * (1.0 - SLACK))
        })
    }
}

impl Floor {
    /// With the `schedule` that its tiles' sharing follows.
    pub(crate) fn with(self, schedule: Schedule) -> f64 {
        if matches!(schedule, Schedule::Whole | Schedule::ClusterSplitK(_)) {
            self.whole
        } else {
            self.cut
        }
    }

    pub(crate) fn least(self) -> f64 {
        self.whole.min(self.cut)
    }
}

fn least_bytes(view: View) -> f64 {
    let shape = view.layout.shape();
    let is_repeated = view.essential_layout().strides().batch == 0 && !view.layout.has_outer_axes();
    let matrices = if is_repeated { 1 } else { shape.batch };
    let bits = match view.storage {
        Storage::Quantised(format) => format.codes.bits() as usize,
        Storage::Sparse => view.element.bits() / 2,
        _ => view.element.bits(),
    };
    [matrices, shape.rows, shape.columns, bits].map(|it| it as f64).iter().product::<f64>() / 8.0
}

/// `f64::ceil` is a call on plain x86-64.
fn ceiling(value: f64) -> f64 {
    let floor = f64::from(value as u32);
    floor + f64::from(floor < value)
}
