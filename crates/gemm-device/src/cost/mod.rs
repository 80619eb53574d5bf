//! The cost model: how long one arrangement of a kernel takes, and why.

/// Declares each constant once: as a field, as a value, and as an unknown of the fit.
macro_rules! constants {
    ($vis:vis $type:ident $(with $part:ident: $part_type:ident)?; $($(#[$doc:meta])* $name:ident: $value:literal,)+) => {
        /// What the cost model knows of a GPU. Each is positive.
        #[derive(Clone, Copy, Debug, PartialEq)]
        $vis struct $type {
            $($(#[$doc])* pub(super) $name: f64,)+
            $(pub(super) $part: $part_type,)?
        }

        impl $type {
            /// Those that plans are made with.
            $vis const HOPPER: Self = Self { $($name: $value,)+ $($part: $part_type::HOPPER)? };

            /// Each one's name and value.
            $vis fn each_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut f64)> {
                [$((stringify!($name), &mut self.$name),)+].into_iter()$(.chain(self.$part.each_mut()))?
            }
        }
    };
}

mod estimate;
mod floor;
mod hopper;
mod hopper_scientific;
mod kernel;
mod scientific;
mod skinny;
mod sustained;

pub(crate) use estimate::Estimate;
pub(crate) use floor::Floors;
pub use hopper::Constants;
pub(crate) use sustained::Factors;

use estimate::Limit;
use falchion_epilogue::{Epilogue, SumOf};
use falchion_gemm_kernel::{
    OpClass, Schedule,
    host::{Arrangement, Problem, Reading, Sharing, Workload, WritePath, Writing},
};
use falchion_runtime::DeviceInfo;
use kernel::{Neighbours, narrowing, row_bytes};
use std::ops::Deref;

/// All that is known of one kernel on one problem, before its tiles are shared out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Model {
    arrangement: Arrangement,
    readings: [Reading; 2],
    writing: Writing,
    /// Whether the rows of a tile lie down the columns of D's memory.
    writes_across: bool,
    tile_counts: [f64; 2],
    sum_bytes: f64,
    depth: f64,
    multiprocessors: u32,
}

impl Model {
    pub(crate) fn new<E: Epilogue>(
        problem: &Problem<E>,
        arrangement: &Arrangement,
        device: &DeviceInfo,
    ) -> Self {
        Self {
            arrangement: *arrangement,
            readings: problem.readings(arrangement),
            writing: problem.writing(arrangement),
            writes_across: (problem.outputs.as_ref().first())
                .is_some_and(|d| d.runs_down_columns() != arrangement.is_transposed),
            tile_counts: problem.tile_counts(arrangement).map(f64::from),
            sum_bytes: size_of::<SumOf<E>>() as f64,
            depth: problem.a.layout.shape().columns as f64,
            multiprocessors: device.multiprocessors,
        }
    }

    pub(crate) fn arrangement(&self) -> &Arrangement {
        &self.arrangement
    }

    pub(crate) fn estimate(
        &self,
        sharing: &Sharing,
        gpu: &Constants,
        factors: &Factors,
    ) -> Estimate {
        let launch = Launch { model: self, gpu, factors, sharing, load: sharing.load() };
        if scientific::covers(&self.arrangement.kernel) {
            return launch.scientific_estimate();
        }
        if self.arrangement.kernel.is_matvec() {
            return launch.matvec_estimate();
        }
        if self.arrangement.kernel.is_skinny() {
            return launch.skinny_estimate();
        }
        let ((own, own_limit), memory) = (launch.busiest_block(), launch.memory());
        let limit = if memory > own { Limit::Memory } else { own_limit };
        let launches = f64::from(launch.load.launches);
        Estimate {
            copies: launch.copies(),
            copying: launch.copying(),
            starting: launches * gpu.starting(&self.arrangement.kernel),
            summing: overlapped([own, memory]),
            writing: gpu.last_element * launch.tile_to_write()
                + launch.epilogue()
                + launch.waiting_for_input(),
            reducing: launch.reducing(),
            limit,
            blocks: launch.blocks(),
            steps: launch.load.steps(),
        }
    }
}

/// A model with one sharing of its tiles.
struct Launch<'a> {
    model: &'a Model,
    gpu: &'a Constants,
    factors: &'a Factors,
    sharing: &'a Sharing,
    load: Workload,
}

impl Deref for Launch<'_> {
    type Target = Model;

    fn deref(&self) -> &Model {
        self.model
    }
}

impl Launch<'_> {
    fn blocks(&self) -> u32 {
        self.load.clusters * self.arrangement.kernel.cluster.blocks()
    }

    fn blocks_per_sm(&self) -> f64 {
        self.blocks().div_ceil(self.multiprocessors).into()
    }

    fn operand_bytes(&self) -> f64 {
        let [first, second] = self.readings.map(|it| it.bytes);
        first + second + if self.arrangement.kernel.is_gated { first } else { 0.0 }
    }

    /// The elements of a `tile` that the output has.
    fn elements_of(&self, tile: [u32; 2]) -> f64 {
        (0..2).map(|axis| self.readings[axis].rows.min(tile[axis] as usize) as f64).product()
    }

    fn partial_bytes(&self) -> f64 {
        let slots = match self.sharing.schedule() {
            Schedule::SplitK(parts) => f64::from(self.sharing.tiles()) * f64::from(parts.get()),
            _ => self.sharing.slots().into(),
        };
        slots * self.elements_of(self.arrangement.tile()) * self.sum_bytes
    }

    fn copies(&self) -> usize {
        let is_avoided = !scientific::is_wide(&self.arrangement.kernel);
        self.readings.iter().filter(|it| it.is_copied && is_avoided).count()
    }

    fn copying(&self) -> f64 {
        let kernel = &self.arrangement.kernel;
        let copying = |it: &Reading| match scientific::is_wide(kernel) {
            true => self.gpu.scientific.copying(kernel, it.bytes),
            false => self.gpu.copying(it.bytes),
        };
        self.readings.iter().filter(|it| it.is_copied).map(copying).sum()
    }

    /// Its time up to its last write, if memory kept up; and what limits a step.
    fn busiest_block(&self) -> (f64, Limit) {
        let (kernel, load) = (&self.arrangement.kernel, self.load);
        let arithmetic = self.blocks_per_sm() * self.gpu.multiplying(kernel);
        let l2 = overlapped([self.step_of_l2(), self.step_of_filling()]);
        let has_turns = kernel.is_ping_pong();
        let l2 = if has_turns && load.pieces > 1 { self.factors.l2_in_turns * l2 } else { l2 };
        let latency = self.gpu.step_of_latency(kernel);
        let shortest = self.gpu.shortest_step(kernel);
        let step = overlapped([arithmetic, l2, latency, shortest]);
        let cut_step = match (self.sharing.schedule(), kernel.op_class) {
            (Schedule::StreamK, _) if scientific::is_wide(kernel) => {
                (1.0 + self.gpu.scientific.stream_k_wgmma) * step
            }
            (Schedule::StreamK, OpClass::Wgmma) => (1.0 + self.gpu.stream_k_step) * step,
            _ => step,
        };
        let step =
            if kernel.cluster.pieces() > 1 { (1.0 + self.gpu.cluster_step) * step } else { step };
        let steps = load.whole_steps as f64 * step + load.cut_steps as f64 * cut_step;
        let steps = if kernel.is_dynamic() && load.pieces > 1 {
            self.factors.dynamic_steps * steps
        } else {
            steps
        };
        let [exposed, exposed_epilogue] = self.gpu.exposed(kernel, self.blocks_per_sm() > 1.0);
        let exposed_epilogue = match self.writing.path {
            WritePath::LongMode if kernel.is_staggered() => {
                self.factors.long_mode_staggered * exposed_epilogue
            }
            _ => exposed_epilogue,
        };
        let writing = self.gpu.earlier_element * self.tile_to_write()
            + self.beyond_staging() / self.gpu.staging_rate;
        let dynamic = if kernel.is_dynamic() { self.gpu.next_tile_dynamic } else { 0.0 };
        let between = self.gpu.next_tile + dynamic + writing + self.waiting_for_input();
        // A warpgroup that writes for longer than the other sums is late for its turn.
        let late =
            if has_turns { between + self.epilogue() - steps / load.pieces as f64 } else { 0.0 };
        let next_tile = exposed * between
            + exposed_epilogue * self.epilogue()
            + self.gpu.late_for_turn * late.max(0.0);
        let limit = match arithmetic.max(l2).max(latency).max(shortest) {
            most if most == arithmetic => Limit::Arithmetic,
            most if most == l2 => Limit::L2,
            _ => Limit::Latency,
        };
        (steps + (load.pieces - 1) as f64 * next_tile, limit)
    }

    /// A cluster loads each row of its tile once, and none that lies past an edge.
    fn step_of_l2(&self) -> f64 {
        let kernel = &self.arrangement.kernel;
        let neighbours = match self.sharing.schedule() {
            Schedule::SplitK(_) => Neighbours::Pieces,
            Schedule::StreamK => Neighbours::Column,
            _ => Neighbours::of(self.sharing.tiles() <= self.arrangement.resident_clusters),
        };
        let rows = |index: usize| {
            let (reading, tiles) = (self.readings[index], self.tile_counts[index]);
            let merging = self.gpu.merging(kernel, index, neighbours, self.tile_counts[1 - index]);
            let merging = match reading.alignment {
                ..128 => merging + (1.0 - merging).max(0.0) * self.gpu.unmerged_off_line,
                _ => merging,
            };
            reading.rows as f64 / tiles
                * self.padding(index)
                * merging
                * self.gpu.misalignment(reading.alignment)
        };
        let rows = rows(0) + rows(1);
        f64::from(self.load.clusters * kernel.cluster.pieces()) * rows * row_bytes(kernel)
            / self.gpu.l2_rate
    }

    /// Multicast spares L2, but every block still receives all of its tile's rows.
    fn step_of_filling(&self) -> f64 {
        let kernel = &self.arrangement.kernel;
        let rows = |it: usize| {
            self.readings[it].rows.min(kernel.tile[it] as usize) as f64 * self.padding(it)
        };
        self.blocks_per_sm() * (rows(0) + rows(1)) * row_bytes(kernel) / self.gpu.fill_rate
    }

    /// The rows that a block loads for this `operand` over its tile's: more if they come in whole slabs, or with a gate, and fewer if they are quantised.
    fn padding(&self, operand: usize) -> f64 {
        let kernel = &self.arrangement.kernel;
        let summed = [kernel.summed_rows(), kernel.tile[1]][operand];
        let slab = if kernel.is_dynamic() && !self.readings[operand].is_along_k { 64 } else { 1 };
        let narrowing = if operand == 0 { narrowing(kernel) } else { 1.0 };
        narrowing * f64::from(summed.next_multiple_of(slab)) / f64::from(kernel.tile[operand])
    }

    /// The bytes of a tile that do not fit the staging, and so wait until an earlier part has left.
    fn beyond_staging(&self) -> f64 {
        let (kernel, writing) = (&self.arrangement.kernel, self.writing);
        let bytes =
            self.elements_of([kernel.tile[0], kernel.own_columns()]) * writing.element_bytes as f64;
        let room = kernel.staging_bytes * (kernel.tile[0] / kernel.written_rows());
        if writing.path == WritePath::Staged { 0.0 } else { (bytes - f64::from(room)).max(0.0) }
    }

    /// So do those of a full-size input, in the last tile too.
    fn waiting_for_input(&self) -> f64 {
        let is_loaded = self.writing.input_bytes > 0.0
            && !matches!(self.sharing.schedule(), Schedule::SplitK(_));
        if is_loaded { self.beyond_staging() / self.gpu.late_input_rate } else { 0.0 }
    }

    fn memory(&self) -> f64 {
        let finished = self.writing.bytes + self.writing.input_bytes;
        (self.operand_bytes() + finished + self.partial_bytes()) / self.gpu.memory_rate
    }

    /// What a multiprocessor writes at the end of a tile, in 16-bit elements that TMA stores.
    fn tile_to_write(&self) -> f64 {
        let ([rows, columns, _], writing) = (self.arrangement.kernel.tile, self.writing);
        let columns = columns / self.arrangement.kernel.cluster.pieces();
        let elements = self.blocks_per_sm() * self.elements_of([rows, columns]);
        if let Schedule::SplitK(_) = self.sharing.schedule() {
            return elements;
        }
        let elements = if writing.path != WritePath::Staged {
            elements
        } else {
            self.gpu.column_without_tma * self.elements_of([1, columns])
        };
        let sectors = if writing.alignment < 32 { 1.0 + self.gpu.split_sectors } else { 1.0 };
        let is_slowed = writing.input_bytes > 0.0 && writing.path == WritePath::Staged;
        let input = if is_slowed { self.gpu.input_without_tma } else { 0.0 };
        elements * (sectors + input) * writing.element_bytes as f64 / 2.0
    }

    /// What the epilogue adds to the writing of a tile. Warpgroups share the special-function
    /// units, but partly hide each other's waits for branches.
    fn epilogue(&self) -> f64 {
        let (kernel, gpu) = (&self.arrangement.kernel, self.gpu);
        let groups = f64::from(kernel.team_rows / 64);
        let input = if self.writing.input_bytes > 0.0 { gpu.input_by_tma * groups } else { 0.0 };
        let each = match self.writing.path {
            _ if matches!(self.sharing.schedule(), Schedule::SplitK(_)) => return 0.0,
            WritePath::Staged => return gpu.staged,
            WritePath::Mode => 0.0,
            WritePath::LongMode => gpu.long_mode * groups,
            WritePath::Rolled => gpu.rolled * groups.sqrt(),
        };
        let subtiles = kernel.tile[1].div_ceil(32 * kernel.cluster.pieces());
        (each + input) * f64::from(kernel.stacked * subtiles)
    }

    fn reducing(&self) -> f64 {
        let pieces = match self.sharing.schedule() {
            Schedule::Whole => return 0.0,
            Schedule::ClusterSplitK(_) => return self.gpu.reducing_in(&self.arrangement.kernel),
            Schedule::SplitK(parts) => parts.get(),
            _ => self.sharing.slots().div_ceil(self.sharing.cut_tiles()),
        };
        let input = if self.writing.input_bytes > 0.0 { self.gpu.reduce_input } else { 0.0 };
        f64::from(self.load.launches)
            * (self.gpu.reduce + input + self.gpu.reduce_piece * f64::from(pieces))
            + self.partial_bytes() / self.gpu.reduce_rate
    }
}

/// The time of things that go on at once. It is the longest's, and more as the others come near that.
fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().sqrt().sqrt()
}
