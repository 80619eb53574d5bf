//! The cost of a skinny kernel, whose blocks wait for each round of loads in turn.

use super::{Constants, Estimate, Launch, Limit, overlapped, row_bytes};

impl Launch<'_> {
    pub(super) fn skinny_estimate(&self) -> Estimate {
        let (kernel, gpu, steps) = (&self.arrangement.kernel, self.gpu, self.sharing.steps());
        let tiles = self.load.pieces as f64;
        let latency = tiles * f64::from(steps.div_ceil(kernel.stages)) * gpu.skinny_round;
        let rows = self.readings.iter().zip(kernel.tile).map(|(it, all)| it.rows.min(all as usize));
        let bytes = rows.sum::<usize>() as f64 * f64::from(steps) * row_bytes(kernel);
        let tiles_of_sm = f64::from(self.sharing.tiles().div_ceil(self.multiprocessors));
        let filling = tiles_of_sm * bytes / gpu.skinny_fill_rate;
        let memory = self.operand_bytes() / gpu.skinny_memory_rate;
        let input = if self.writing.input_bytes > 0.0 { gpu.skinny_input } else { 0.0 };
        Estimate {
            copies: self.copies(),
            copying: self.copying(),
            starting: gpu.skinny_start,
            summing: overlapped([latency, filling, memory]),
            writing: tiles * (gpu.skinny_tile + input),
            reducing: 0.0,
            limit: if memory > latency.max(filling) { Limit::Memory } else { Limit::Latency },
            blocks: self.blocks(),
            steps: self.load.steps(),
        }
    }
}

impl Constants {
    /// No estimate is less, for so many `waves` of tiles and these `operand_bytes`.
    pub(super) fn skinny_floor(&self, waves: f64, operand_bytes: f64) -> f64 {
        self.skinny_start + waves * self.skinny_tile + operand_bytes / self.skinny_memory_rate
    }
}
