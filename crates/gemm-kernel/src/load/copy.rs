//! One thread's share of copying an operand from global to shared memory, step after step.

use crate::{
    batch::BatchStrides,
    preparation::Preparation,
    quantised::{BAND_ROWS, Bands},
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{GlobalPtr, Target, async_copy, hint, thread, warp, wgmma::Major};
use falchion_numeric::ElementType;
use falchion_tile::{TileCursor, lines_first};

/// A or B, for threads that copy it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct GlobalOperand {
    /// Its first element.
    pub base: GlobalPtr<u8>,
    /// In bytes.
    pub batch_strides: BatchStrides,
    /// In bytes, along the axis that is not contiguous. Below 2³² unless it has bands.
    pub line_stride: u64,
    /// m or n, and k. Of packed elements k counts bytes; a sparse or quantised matrix has bands of words.
    pub extents: [u32; 2],
    /// Which axis is contiguous.
    pub major: Major,
    /// Its type.
    pub element: ElementType,
    /// What its bands hold, if it is quantised.
    pub bands: Bands,
}

impl GlobalOperand {
    /// The launch's operand of this `index`, which is empty if it is not read.
    pub fn prepare(launch: &Preparation, index: usize) -> Self {
        let (major, element) = (launch.major(index), launch.kernel.operand);
        let Some(view) = launch.operands.as_ref().map(|operands| operands[index]) else {
            let (base, batch_strides) = (GlobalPtr::new(0), BatchStrides::even(0));
            let (extents, bands) = ([0; 2], Bands::zeroed());
            return Self { base, batch_strides, line_stride: 0, extents, major, element, bands };
        };
        let stored = view.stored();
        let (shape, [_, row, column]) = (stored.layout.shape(), stored.byte_strides());
        Self {
            base: GlobalPtr::new(view.address),
            batch_strides: stored.batch_bytes(),
            line_stride: if major == Major::K { row } else { column },
            extents: [shape.rows as u32, shape.columns as u32],
            major,
            element: view.element,
            bands: view.bands().unwrap_or(Bands::zeroed()),
        }
    }

    /// Only this `length` of its k, from `start` on. Its lines run across k.
    #[inline(always)]
    pub(crate) fn part_of_k(self, [start, length]: [u32; 2]) -> Self {
        let base = self.base.add(u64::from(start) * self.line_stride);
        Self { base, extents: [self.extents[0], length], ..self }
    }

    /// The start of the line of this `index`, in this `matrix`.
    #[inline(always)]
    pub(crate) fn line(&self, matrix: u32, index: u32) -> GlobalPtr<u8> {
        self.base.add(self.batch_strides.offset(matrix) + u64::from(index) * self.line_stride)
    }

    /// The factors of a lane's two rows of the band that starts at this `row`; or zeros, if there is none.
    ///
    /// # Safety
    /// It is quantised, and live.
    #[inline(always)]
    pub(crate) unsafe fn factors(&self, matrix: u32, row: u32) -> [f32; 2] {
        let own =
            self.line(matrix, row / BAND_ROWS).add(self.bands.factor(warp::lane_id() / 4).into());
        // SAFETY: the band is inside.
        if row / BAND_ROWS < self.extents[0] { unsafe { own.cast().read() } } else { [0.0; 2] }
    }
}

/// A way from global to shared memory.
///
/// # Safety
/// A copy has landed once its wait has returned, or without `cp.async` once it is finished.
pub unsafe trait Transfer {
    /// What copies a dense operand.
    type Feed: Feeder;

    /// Whether it is `cp.async`.
    const IS_ASYNC: bool;
    /// The instruction set that it needs.
    const TARGET: Target = if Self::IS_ASYNC { Target::Sm80 } else { Target::Sm75 };
    /// Whether it needs lines that are whole, aligned units of 16 bytes.
    const IS_ALIGNED: bool = true;
    /// Whether its kernel [starts early](falchion_arch::Kernel::STARTS_EARLY).
    const STARTS_EARLY: bool = false;
    /// The most stages that it can fill.
    const MOST_STAGES: usize = if Self::IS_ASYNC { 8 } else { 2 };

    /// Ends the copies of one step.
    #[inline(always)]
    fn commit() {
        if Self::IS_ASYNC {
            async_copy::commit();
        }
    }

    /// Waits for the oldest of the `STAGES - 1` steps that are on their way.
    #[inline(always)]
    #[track_caller]
    fn wait_for_oldest<const STAGES: usize>() {
        seq_macro::seq!(PENDING in 0..7 {
            if Self::IS_ASYNC && STAGES - 2 == PENDING {
                async_copy::wait::<PENDING>();
            }
        });
    }

    /// Waits for every step.
    #[inline(always)]
    #[track_caller]
    fn wait_for_all() {
        Self::wait_for_oldest::<2>();
    }
}

/// `cp.async`, with any number of stages. Needs sm_80.
#[derive(Debug)]
pub struct AsyncCopy;

/// Loads to registers, which are stored one step later, with two stages.
#[derive(Debug)]
pub struct RegisterCopy;

// SAFETY: its waits are those of `cp.async`.
unsafe impl Transfer for AsyncCopy {
    type Feed = Feed<Self>;

    const IS_ASYNC: bool = true;
}

// SAFETY: finishing a copy is a plain store.
unsafe impl Transfer for RegisterCopy {
    type Feed = Feed<Self>;

    const IS_ASYNC: bool = false;
}

type Unit = [u32; 4];

/// What a [`RegisterCopy`] has loaded and not yet stored. It is apart from the [`Feed`], whose
/// pattern must become constant before the loops that index this can unroll.
pub type Held = [[u32; 4]; 32];

/// How the block's threads cover a tile with copies, in passes down and across its lines as they
/// lie in global memory. All of it is known at compile time.
#[derive(Clone, Copy)]
pub(super) struct Pattern {
    pub(super) major: Major,
    /// Whether the tile lies the other way round in shared memory, so that each copy is one element.
    transposes: bool,
    /// The lines, and the elements of each, that one pass covers.
    pass: [u32; 2],
    passes: [u32; 2],
}

impl Pattern {
    /// That of so many `threads`, and the line and element of this one's first copy.
    #[inline(always)]
    pub(super) fn new(major: Major, tile: TileCursor, threads: u32) -> (Self, [u32; 2]) {
        let (transposes, [lines, length]) = (tile.major != major, lines_first(major, tile.extents));
        let per_copy = if transposes { 1 } else { 16 / tile.element_bytes };
        // Single elements go 8 across, a whole sector, and so a warp's 32 fall in 32 banks.
        let across = (length / per_copy).min(if transposes { 8 } else { threads });
        let pass = [threads / across, across * per_copy];
        assert!(lines.is_multiple_of(pass[0]), "a step is too shallow to give each thread a copy");
        let (passes, me) = ([lines / pass[0], length / pass[1]], thread::thread_idx_x());
        (Self { major, transposes, pass, passes }, [me / across, me % across * per_copy])
    }

    /// The lines and the elements from one step's `tile` to the next one's.
    #[inline(always)]
    pub(super) fn step(self, tile: TileCursor) -> [u32; 2] {
        lines_first(self.major, [0, tile.extents[1]])
    }

    #[inline(always)]
    fn copies(self) -> u32 {
        self.passes[0] * self.passes[1]
    }

    /// The line and element of a thread's `copy`, from those of its first.
    #[inline(always)]
    fn place(self, copy: u32) -> [u32; 2] {
        [copy / self.passes[1] * self.pass[0], copy % self.passes[1] * self.pass[1]]
    }
}

/// One thread's share of copying an operand.
///
/// # Safety
/// It reads only inside its operand, and the threads of a block together fill their tile once.
pub unsafe trait Feeder {
    /// Feeds tiles like `tile` from `operand`, starting at this matrix, index of m or n, and k.
    fn new(
        operand: &GlobalOperand,
        major: Major,
        tile: TileCursor,
        threads: u32,
        first: [u32; 3],
    ) -> Self;

    /// Starts one of the `parts` of the next step's copies to `tile`. What lies outside the
    /// operand becomes zeros.
    ///
    /// # Safety
    /// The operand is live, and with [`AsyncCopy`] nothing else uses `tile` until it has landed.
    unsafe fn start(&mut self, tile: TileCursor, held: &mut Held, part: u32, parts: u32);

    /// Stores what a [`RegisterCopy`] holds.
    ///
    /// # Safety
    /// Nothing else uses `tile` until the next barrier.
    #[inline(always)]
    unsafe fn land(&self, _tile: TileCursor, _held: &Held) {}
}

/// The [`Feeder`] of a dense operand.
pub struct Feed<X> {
    pub(super) pattern: Pattern,
    /// The line and element of the thread's first copy in a tile.
    pub(super) first: [u32; 2],
    /// That copy's source in the step to start next.
    pub(super) source: GlobalPtr<u8>,
    pub(super) line_stride: u32,
    /// The lines, and the elements of a line, from there to the operand's edges.
    pub(super) left: [i32; 2],
    transfer: PhantomData<X>,
}

// SAFETY: each unit of the tile has one thread, and those past the operand's edge are not read.
unsafe impl<X: Transfer> Feeder for Feed<X> {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn new(
        operand: &GlobalOperand,
        major: Major,
        tile: TileCursor,
        threads: u32,
        at: [u32; 3],
    ) -> Self {
        let (pattern, first) = Pattern::new(major, tile, threads);
        Self::from_first(operand, (pattern, first), tile, at)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn start(&mut self, tile: TileCursor, held: &mut Held, part: u32, parts: u32) {
        let pattern = self.pattern;
        // A load to registers has only this step to arrive in, so all of those go first.
        let per_part =
            if X::IS_ASYNC { pattern.copies().div_ceil(parts) } else { pattern.copies() };
        for copy in 0..pattern.copies() {
            if copy / per_part != part {
                continue;
            }
            let [line, element] = pattern.place(copy);
            let is_inside = self.left[0] > line as i32 && self.left[1] > element as i32;
            let source = self.source.add(u64::from(line) * u64::from(self.line_stride));
            let (source, target) =
                (source.add((element * tile.element_bytes).into()), self.target(tile, copy));
            // SAFETY: the host passes only operands whose units are aligned and whole.
            unsafe {
                match (X::IS_ASYNC, pattern.transposes) {
                    (true, false) => {
                        async_copy::copy::<Unit>(target.pointer(), source.cast(), is_inside)
                    }
                    (true, true) => {
                        async_copy::copy::<u32>(target.pointer(), source.cast(), is_inside)
                    }
                    (false, _) if !is_inside => held[copy as usize] = [0; 4],
                    (false, false) => held[copy as usize] = source.cast().read_constant(),
                    (false, true) => held[copy as usize][0] = source.cast().read_constant(),
                }
            }
        }
        if part + 1 == parts {
            self.advance(pattern.step(tile), tile.element_bytes);
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[track_caller]
    unsafe fn land(&self, tile: TileCursor, held: &Held) {
        for copy in 0..if X::IS_ASYNC { 0 } else { self.pattern.copies() } {
            let (target, unit) = (self.target(tile, copy), held[copy as usize]);
            // SAFETY: the tile is free until the next barrier, and each thread has its own places.
            unsafe {
                if self.pattern.transposes {
                    target.pointer().write(unit[0])
                } else {
                    target.pointer().write(unit)
                }
            }
        }
    }
}

impl<X> Feed<X> {
    /// As [`Feeder::new`], for a thread whose `first` copy is at this line and element of a tile.
    #[inline(always)]
    pub(super) fn from_first(
        operand: &GlobalOperand,
        (pattern, first): (Pattern, [u32; 2]),
        tile: TileCursor,
        [batch, index, k]: [u32; 3],
    ) -> Self {
        let [line, element] = lines_first(pattern.major, [index, k]);
        let [line, element] = [line + first[0], element + first[1]];
        let [all_lines, line_length] = lines_first(pattern.major, operand.extents);
        let line_stride = hint::computed_here(operand.line_stride) as u32;
        let source = operand
            .base
            .add(operand.batch_strides.offset(batch) + u64::from(line) * u64::from(line_stride))
            .add(u64::from(element) * u64::from(tile.element_bytes));
        let left = [all_lines as i32 - line as i32, line_length as i32 - element as i32];
        Self { pattern, first, source, line_stride, left, transfer: PhantomData }
    }

    /// Goes on by so many `lines`, and `elements` of each.
    #[inline(always)]
    pub(super) fn advance(&mut self, [lines, elements]: [u32; 2], element_bytes: u32) {
        let bytes =
            u64::from(lines) * u64::from(self.line_stride) + u64::from(elements * element_bytes);
        self.source = self.source.add(bytes);
        self.left = [self.left[0] - lines as i32, self.left[1] - elements as i32];
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn target(&self, tile: TileCursor, copy: u32) -> TileCursor {
        let [index, k] = lines_first(self.pattern.major, self.first);
        let [more_index, more_k] = lines_first(self.pattern.major, self.pattern.place(copy));
        tile.moved(index, k).moved(more_index, more_k)
    }
}
