//! The costs that follow from a kernel's description, whatever the problem.

use super::{Constants, overlapped, scientific};
use falchion_gemm_kernel::{Description, OpClass, block_scaled::Scaling};
use falchion_numeric::ElementType;

/// What blocks that are near each other work on.
#[derive(Clone, Copy)]
pub(super) enum Neighbours {
    /// A square of tiles, in a launch of one wave.
    Square,
    /// A column of tiles, in a launch of several.
    Column,
    /// The same piece of several tiles.
    Pieces,
}

impl Neighbours {
    pub(super) fn of(is_one_wave: bool) -> Self {
        if is_one_wave { Self::Square } else { Self::Column }
    }
}

impl Constants {
    pub(super) fn starting(&self, kernel: &Description) -> f64 {
        let extras = [
            (kernel.blocks_per_sm == 1, self.start_alone),
            (kernel.cluster.blocks() > 1, self.start_cluster),
            (kernel.is_dynamic(), self.start_dynamic),
            (kernel.op_class != OpClass::Wgmma, self.start_multistage),
            (kernel.is_quantised, self.start_quantised),
            (scientific::is_wide(kernel), self.scientific.start_wgmma),
        ];
        extras.iter().filter(|it| it.0).fold(self.start, |total, it| total + it.1)
    }

    pub(super) fn step_of_latency(&self, kernel: &Description) -> f64 {
        self.latency / (f64::from(kernel.stages) - self.stages_in_use).max(1.0)
    }

    pub(super) fn shortest_step(&self, kernel: &Description) -> f64 {
        match kernel.is_dynamic() {
            _ if kernel.is_quantised => {
                let staggered = if kernel.is_staggered() { self.decode_staggered } else { 0.0 };
                self.step_quantised + self.decode_row * f64::from(kernel.tile[0]) + staggered
            }
            _ if kernel.scaling.is_some() => self.step_scaled,
            _ if scientific::is_wide(kernel) => self.scientific.step_wgmma,
            true => self.step_dynamic,
            false => self.step,
        }
    }

    /// To add up the pieces in a cluster of `kernel`, if it has several.
    pub(super) fn reducing_in(&self, kernel: &Description) -> f64 {
        let ([rows, columns, _], pieces) = (kernel.tile, kernel.cluster.pieces());
        let each = self.cluster_reduce_piece * f64::from(pieces)
            + self.cluster_reduce_element * f64::from(rows * (columns - columns / pieces));
        if pieces > 1 { self.cluster_reduce + each } else { 0.0 }
    }

    /// The arithmetic of one step of a block, on a card that is busy throughout.
    pub(super) fn multiplying(&self, kernel: &Description) -> f64 {
        let rate = match (kernel.op_class, kernel.operand) {
            (OpClass::Wgmma, _) if kernel.scaling == Some(Scaling::Any) => self.scaled_columns_rate,
            (OpClass::Wgmma, _) if kernel.scaling.is_some() => self.scaled_squares_rate,
            (OpClass::Wgmma, ElementType::E4m3) if !kernel.has_fast_accumulation => {
                self.promoted_fp8_rate
            }
            (OpClass::Wgmma, ElementType::Tf32 | ElementType::F32) => {
                self.scientific.wgmma_rate(kernel)
            }
            (OpClass::Wgmma, _) if kernel.is_quantised => self.quantised_rate,
            (OpClass::Wgmma, _) => self.wgmma_rate,
            (OpClass::Wmma, _) => self.wmma_rate,
            _ => self.mma_rate,
        };
        let gain = if kernel.is_sparse { self.sparse_gain } else { 1.0 };
        let [rows, columns] = [kernel.summed_rows(), kernel.tile[1]].map(f64::from);
        let column = rows * row_bytes(kernel) / (2.0 * rate * gain);
        if kernel.op_class != OpClass::Wgmma {
            return columns * column;
        }
        let is_lone = kernel.teams == 1 && kernel.team_rows == 64;
        let is_promoted = kernel.operand == ElementType::E4m3 && !kernel.has_fast_accumulation;
        let given = |is_so: bool, value: f64| if is_so { value } else { 0.0 };
        let longer = given(is_lone, self.lone_arithmetic);
        overlapped([columns, self.narrowest]) * column * (1.0 + longer)
            + given(is_lone && is_promoted, self.step_promoted)
    }

    /// The share of the time between two tiles in which the tensor cores have no other to work on, and the same of
    /// what the epilogue adds.
    pub(super) fn exposed(&self, kernel: &Description, is_crowded: bool) -> [f64; 2] {
        match (kernel.teams > 1, is_crowded) {
            _ if kernel.is_staggered() => [self.next_tile_staggered, self.epilogue_staggered],
            (true, _) => [self.next_tile_in_turns, self.epilogue_in_turns],
            (false, true) => [self.next_tile_crowded, self.epilogue_crowded],
            (false, false) => [1.0; 2],
        }
    }

    /// The share of its requests for this `operand` that reach L2, beside that of one which is multicast. So many
    /// `readers` need each part of it.
    pub(super) fn merging(
        &self,
        kernel: &Description,
        operand: usize,
        neighbours: Neighbours,
        readers: f64,
    ) -> f64 {
        let least = match neighbours {
            _ if kernel.cluster.plane()[1 - operand] > 1 => 1.0,
            _ if kernel.cluster.blocks() > 1 => self.merged_in_cluster,
            Neighbours::Pieces => self.merged_in_pieces,
            Neighbours::Square => self.merged_in_square,
            Neighbours::Column => [self.merged_a, self.merged_b][operand],
        };
        least + (1.0 - least).max(0.0) / readers
    }

    /// How much longer L2 takes over lines that start at multiples of only this many bytes.
    pub(super) fn misalignment(&self, alignment: u64) -> f64 {
        match alignment {
            ..32 => 1.0 + self.off_sector,
            32..128 => 1.0 + self.off_line,
            _ => 1.0,
        }
    }

    pub(super) fn copying(&self, bytes: f64) -> f64 {
        self.copy + bytes / self.copy_rate
    }
}

/// What one step takes of a row of an operand.
pub(super) fn row_bytes(kernel: &Description) -> f64 {
    f64::from(kernel.tile[2] * kernel.operand.bits() as u32) / 8.0
}

/// What a row of its first operand has of those, at least.
pub(super) fn narrowing(kernel: &Description) -> f64 {
    if kernel.is_quantised { 0.25 } else { 1.0 }
}
