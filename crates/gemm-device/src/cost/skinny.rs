//! The cost of a skinny kernel, whose blocks wait for each round of loads in turn.

use super::{Constants, Estimate, Launch, Limit, narrowing, overlapped, row_bytes};
use falchion_gemm_kernel::Description;

/// The start of a [`Matvec`](falchion_gemm_kernel::Matvec) in microseconds, and its bytes from memory in each. They are from
/// `falchion bench --between --kernel` on layers of 1 to 235 MB.
const MATVEC_START: f64 = 1.2;
const MATVEC_MEMORY_RATE: f64 = 3.15e6;

impl Launch<'_> {
    pub(super) fn skinny_estimate(&self) -> Estimate {
        let (kernel, gpu, steps) = (&self.arrangement.kernel, self.gpu, self.sharing.steps());
        let tiles = match kernel.is_persistent() {
            true => self.load.pieces as f64,
            false => (f64::from(self.sharing.tiles())
                / f64::from(self.arrangement.resident_clusters))
            .max(1.0),
        };
        let [start, tile, memory_rate] = gpu.of_skinny(kernel);
        let round = if kernel.is_quantised { gpu.skinny_quantised_round } else { gpu.skinny_round };
        let latency = tiles * f64::from(steps.div_ceil(kernel.stages)) * round;
        let [rows, columns] =
            [0, 1].map(|it| self.readings[it].rows.min(kernel.tile[it] as usize) as f64);
        let steps_of_sm =
            f64::from(steps) * f64::from(self.sharing.tiles().div_ceil(self.multiprocessors));
        let filling = steps_of_sm * (narrowing(kernel) * rows + columns) * row_bytes(kernel)
            / gpu.skinny_fill_rate;
        let decoding = steps_of_sm * gpu.skinny_decoding(kernel);
        let memory = self.operand_bytes() / memory_rate;
        let input = if self.writing.input_bytes > 0.0 { gpu.skinny_input } else { 0.0 };
        Estimate {
            copies: self.copies(),
            copying: self.copying(),
            starting: start,
            summing: overlapped([latency, filling, decoding, memory]),
            writing: tiles * (tile + input),
            reducing: 0.0,
            limit: if memory > latency.max(filling) { Limit::Memory } else { Limit::Latency },
            blocks: self.blocks(),
            steps: self.load.steps(),
        }
    }

    /// Its blocks are short, so one's start and end hide under the others' loads.
    pub(super) fn matvec_estimate(&self) -> Estimate {
        let (gpu, tiles) = (self.gpu, self.sharing.tiles());
        let waves = (f64::from(tiles) / f64::from(self.arrangement.resident_clusters)).max(1.0);
        let latency = (waves * f64::from(self.sharing.steps()) + 1.0) * gpu.skinny_round;
        // L2 gives its rows up first, so each tile has them from memory, even if a batch shares them.
        let rows = f64::from(tiles) * f64::from(self.arrangement.kernel.summed_rows());
        let memory = (2.0 * rows * self.depth).max(self.operand_bytes()) / MATVEC_MEMORY_RATE;
        Estimate {
            copies: self.copies(),
            copying: self.copying(),
            starting: MATVEC_START,
            summing: overlapped([latency, memory]),
            writing: 0.0,
            reducing: 0.0,
            limit: if memory > latency { Limit::Memory } else { Limit::Latency },
            blocks: self.blocks(),
            steps: self.load.steps(),
        }
    }
}

impl Constants {
    /// Its start, each tile of a block, and the bytes from memory.
    fn of_skinny(&self, kernel: &Description) -> [f64; 3] {
        match kernel.is_quantised {
            true => [
                self.skinny_quantised_start,
                self.skinny_quantised_tile,
                self.skinny_quantised_memory_rate,
            ],
            false => [self.skinny_start, self.skinny_tile, self.skinny_memory_rate],
        }
    }

    /// Of one step of a block.
    fn skinny_decoding(&self, kernel: &Description) -> f64 {
        let [rows, columns, depth] = kernel.tile.map(f64::from);
        let codes = if kernel.is_quantised { rows * depth } else { 0.0 };
        codes * (1.0 + self.skinny_decode_columns * columns / 8.0) / self.skinny_decode_rate
    }

    /// No estimate is less, for so many `waves` of tiles and these `operand_bytes`.
    pub(super) fn skinny_floor(&self, kernel: &Description, waves: f64, operand_bytes: f64) -> f64 {
        let [start, tile, memory_rate] = self.of_skinny(kernel);
        start + waves * tile + operand_bytes / memory_rate
    }
}
