//! The cost of kernels without wgmma for operands of 32 bits or more, and of those for tiny matrices.

use super::{Estimate, Launch, Limit, hopper_scientific::Scientific, overlapped, row_bytes};
use falchion_gemm_kernel::{Description, Loading, OpClass, Schedule, host::Reading};
use falchion_numeric::ElementType;

/// Whether its operands have 32 bits or more. Some kernel reads any of those in place, so a copy is
/// weighed by its time alone.
pub(super) fn is_wide(kernel: &Description) -> bool {
    kernel.operand.bits() >= 32
}

pub(super) fn covers(kernel: &Description) -> bool {
    is_wide(kernel) && kernel.op_class != OpClass::Wgmma || kernel.is_tiny
}

/// A launch's time, apart from its copies and its reduction.
struct Times {
    starting: f64,
    /// If memory kept up, and what limits that.
    own: (f64, Limit),
    memory_rate: f64,
    writing: f64,
}

impl Launch<'_> {
    pub(super) fn scientific_estimate(&self) -> Estimate {
        let (kernel, gpu) = (&self.arrangement.kernel, &self.gpu.scientific);
        let Times { starting, own: (own, limit), memory_rate, writing } = match kernel.loading[0] {
            _ if kernel.is_gemv() => self.of_gemv(gpu),
            Loading::Strided => self.of_tiny(gpu),
            _ => self.of_multistage(gpu),
        };
        let memory = self.memory() * self.gpu.memory_rate / memory_rate;
        let launches = f64::from(self.load.launches);
        let pieces = self.sharing.slots().div_ceil(self.sharing.cut_tiles().max(1));
        let pieces = if let Schedule::SplitK(parts) = self.sharing.schedule() {
            parts.get()
        } else {
            pieces
        };
        let reducing = launches * (gpu.sum_up + gpu.sum_up_piece * f64::from(pieces))
            + self.partial_bytes() / gpu.sum_up_rate;
        Estimate {
            copies: self.copies(),
            copying: self.copying(),
            starting: launches * starting,
            summing: overlapped([own, memory]),
            writing,
            reducing: if pieces > 0 { reducing } else { 0.0 },
            limit: if memory > own { Limit::Memory } else { limit },
            blocks: self.blocks(),
            steps: self.load.steps(),
        }
    }

    fn of_multistage(&self, gpu: &Scientific) -> Times {
        let (kernel, load, crowd) = (&self.arrangement.kernel, self.load, self.blocks_per_sm());
        let [rows, columns, depth] = kernel.tile.map(f64::from);
        let is_single = |it: &Reading| it.alignment < 16 && !it.is_copied;
        let per_byte =
            if kernel.op_class == OpClass::Simt { gpu.unit_byte_fma } else { gpu.unit_byte_mma };
        let copying = |(lines, reading): (f64, &Reading)| match is_single(reading) {
            _ if kernel.loads_boxes() => 0.0,
            true => lines * depth * gpu.single_element,
            false => lines * row_bytes(kernel) * per_byte,
        };
        // Kernels that copy elements skip the zeros past the end of k.
        let steps = f64::from(self.sharing.steps()).max(1.0);
        let summed =
            if kernel.loading[0] == Loading::Elements { self.depth / steps } else { depth };
        let issuing = rows * columns * summed / gpu.rate(kernel)
            + [rows, columns].into_iter().zip(&self.readings).map(copying).sum::<f64>();
        let lone = if crowd == 1.0 && kernel.blocks_per_sm > 1 { gpu.lone_block } else { 1.0 };
        let arithmetic = crowd * issuing * lone + gpu.barrier / crowd;

        let loaded = |(reading, tiles): (&Reading, f64)| {
            let longer = if reading.alignment < 32 { gpu.stage_off_sector } else { 0.0 };
            reading.rows as f64 / tiles * row_bytes(kernel) * (1.0 + longer)
        };
        let bytes: f64 = self.readings.iter().zip(self.tile_counts).map(loaded).sum();
        let l2 = overlapped([
            f64::from(load.clusters) * bytes / gpu.stage_l2_rate,
            crowd * bytes / gpu.stage_fill_rate,
        ]);
        let latency = gpu.stage_latency / f64::from(kernel.stages - 1);
        let step = overlapped([arithmetic, l2, latency]);
        let longer =
            if self.sharing.schedule() == Schedule::StreamK { gpu.stream_k_stage } else { 0.0 };
        let steps = step * (load.steps() as f64 + longer * load.cut_steps as f64);

        let (writing, slices) = (self.writing, f64::from(kernel.k_slices));
        let is_cut = matches!(self.sharing.schedule(), Schedule::SplitK(_));
        let each = match writing.alignment {
            _ if self.writes_across && !is_cut => gpu.written_across,
            ..16 if !is_cut => gpu.written_element,
            _ => gpu.written_byte * self.sum_bytes,
        };
        let input = if writing.input_bytes > 0.0 && !is_cut { gpu.written_input } else { 0.0 };
        let adding = if slices > 1.0 {
            slices * rows * columns * self.sum_bytes * gpu.slice_byte
        } else {
            0.0
        };
        // Each of a warp's patches waits for its input in turn.
        let patches =
            if input > 0.0 && slices == 1.0 { (rows * columns / 2048.0).min(4.0) } else { 0.0 };
        let elements = self.elements_of([kernel.tile[0], kernel.tile[1]]);
        let tile = crowd * (elements * each * (1.0 + input) + adding) + patches * gpu.input_patch;
        let next_tile =
            tile + if slices > 1.0 { gpu.next_tile_sliced } else { gpu.next_tile_staged };
        let limit = match arithmetic.max(l2).max(latency) {
            most if most == arithmetic => Limit::Arithmetic,
            most if most == l2 => Limit::L2,
            _ => Limit::Latency,
        };
        Times {
            starting: gpu.start_early
                + if kernel.loading[0] == Loading::Elements || kernel.loads_boxes() {
                    0.0
                } else {
                    gpu.start_late
                },
            own: (steps + (load.pieces - 1) as f64 * next_tile, limit),
            memory_rate: gpu.stage_memory_rate,
            writing: tile,
        }
    }

    fn of_gemv(&self, gpu: &Scientific) -> Times {
        let (kernel, [vectors, matrix]) = (&self.arrangement.kernel, self.readings);
        let passes = vectors.rows.min(kernel.tile[0] as usize) as f64;
        let steps = passes * self.load.steps() as f64;
        let columns = matrix.rows.min(kernel.tile[1] as usize) as f64;
        let filled = self.depth / f64::from(self.sharing.steps() * kernel.tile[2]).max(1.0);
        let longer = if matrix.alignment < 16 { gpu.gemv_elements } else { 0.0 };
        let filling =
            steps * filled * columns * row_bytes(kernel) * (1.0 + longer) / gpu.gemv_fill_rate;
        let own = overlapped([steps * gpu.gemv_round, filling]);
        Times {
            starting: gpu.gemv_start,
            own: (own + (passes * self.load.pieces as f64 - 1.0) * gpu.gemv_pass, Limit::Latency),
            memory_rate: gpu.gemv_memory_rate,
            writing: gpu.gemv_pass,
        }
    }

    fn of_tiny(&self, gpu: &Scientific) -> Times {
        /// Of a block, at most.
        const THREADS: f64 = 256.0;
        let (kernel, steps) = (&self.arrangement.kernel, f64::from(self.sharing.steps()));
        // On the tensor cores a tile has a warp, whose lanes load four elements of a line.
        let is_mma = kernel.op_class == OpClass::Mma;
        let side = if is_mma { 4 } else { kernel.tile[2] };
        let squares = |it: usize| {
            self.readings[it].rows.min(kernel.tile[it] as usize).div_ceil(side as usize)
        };
        let per_tile = if is_mma { 32.0 } else { (squares(0) * squares(1)) as f64 };
        let per_block = (THREADS / per_tile).floor();
        let blocks = (f64::from(self.sharing.tiles()) / per_block).ceil();
        let waves = (blocks / f64::from(self.blocks())).ceil();
        let threads = (blocks / f64::from(self.multiprocessors)).ceil() * per_block * per_tile;
        let line_bytes = (u64::from(side) * kernel.operand.bits() as u64 / 8).min(16);
        let longer =
            |alignment: u64| if alignment < line_bytes { 1.0 + gpu.tiny_elements } else { 1.0 };
        let load = if side == 2 { gpu.tiny_load_narrow } else { gpu.tiny_load };
        let loads = self.readings.iter().map(|it| longer(it.alignment)).sum::<f64>() / 2.0;
        let issuing = threads
            * if is_mma { gpu.tiny_mma } else { 1.0 }
            * (steps * load * loads + gpu.tiny_store * longer(self.writing.alignment));
        let waiting = waves * (steps * gpu.tiny_round + gpu.tiny_wave);
        Times {
            starting: gpu.tiny_start,
            own: (
                overlapped([issuing, waiting]),
                if issuing > waiting { Limit::Arithmetic } else { Limit::Latency },
            ),
            memory_rate: gpu.tiny_memory_rate,
            writing: 0.0,
        }
    }
}

impl Scientific {
    /// The multiply-adds of a multistage `kernel`, in its own type.
    fn rate(&self, kernel: &Description) -> f64 {
        let real = match (kernel.op_class, kernel.operand) {
            (OpClass::Simt, _) if kernel.loading[0] == Loading::UnitsOrElements => self.simt_rate,
            (OpClass::Simt, _) if kernel.loads_boxes() => self.boxed_fma_rate,
            (OpClass::Simt, _) => self.fma_rate,
            (_, ElementType::F64) => self.mma_f64_rate,
            (_, ElementType::C32) => self.mma_c32_rate,
            (_, ElementType::C64) => self.mma_c64_rate,
            (_, narrow) => self.mma_tf32_rate * 32.0 / narrow.bits() as f64,
        };
        if kernel.operand.is_complex() { real / 4.0 } else { real }
    }

    pub(super) fn wgmma_rate(&self, kernel: &Description) -> f64 {
        match kernel.loading[0] {
            Loading::Split => self.split_tf32_rate,
            first if first != kernel.loading[1] => self.transposed_tf32_rate,
            _ => self.wgmma_tf32_rate,
        }
    }

    pub(super) fn copying(&self, kernel: &Description, bytes: f64) -> f64 {
        self.repack
            + bytes
                / if kernel.loading[0] == Loading::Split {
                    self.split_rate
                } else {
                    self.repack_rate
                }
    }
}
