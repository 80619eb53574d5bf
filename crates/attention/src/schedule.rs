//! Which block takes which queries, and which of their keys.

use crate::{params::Params, sequences::Span};
use core::ops::Range;
use falchion_arch::thread;
use falchion_tile::Divisor;

/// What a kernel's block takes at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttentionTile {
    /// The rows of queries.
    pub rows: u32,
    /// The keys of one step.
    pub keys: u32,
    /// Whether the heads that share their keys share a tile, with a row for each head of each query.
    pub packs_heads: bool,
}

/// Tiles are numbered by matrix, head, split and rows, so those that run together share their keys through L2.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Schedule {
    pub(crate) tiles: u32,
    /// How many neighbours a block takes in each turn.
    pub(crate) run: u32,
    /// Of one head of one matrix.
    pub(crate) row_tiles: Divisor,
    pub(crate) splits: Divisor,
    /// Those with tiles of their own.
    pub(crate) heads: Divisor,
    /// The heads of queries for each of keys.
    pub(crate) group: Divisor,
}

/// Some rows of queries, and the steps along their keys that one block takes.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    shape: AttentionTile,
    group: Divisor,
    pub(crate) sequence: u32,
    pub(crate) queries: Span,
    pub(crate) keys: Span,
    /// The first of the queries' heads, and that of the keys.
    pub(crate) head: u32,
    pub(crate) key_head: u32,
    pub(crate) first_row: u32,
    pub(crate) split: u32,
    steps: [u32; 2],
}

/// What one row of a tile stands for.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) is_inside: bool,
    /// Its matrix, head and row in Q and in the output.
    pub(crate) at: [u32; 3],
    /// Its place among the keys.
    pub(crate) place: i32,
}

impl Schedule {
    /// The ids of this block's tiles.
    #[inline(always)]
    pub(crate) fn tile_ids(&self) -> impl Iterator<Item = u32> {
        let (Self { tiles, run, .. }, blocks) = (*self, thread::grid_dim_x());
        let next = move |&id: &u32| {
            Some(id + 1 + if (id + 1) & (run - 1) == 0 { (blocks - 1) * run } else { 0 })
        };
        core::iter::successors(Some(thread::block_idx_x() * run), next)
            .take_while(move |&id| id < tiles)
    }
}

impl Tile {
    /// The one of this `id`.
    ///
    /// # Safety
    /// The parameters were prepared for this `shape`, and the previous kernel has ended.
    #[inline(always)]
    pub(crate) unsafe fn new<S>(params: &Params<S>, shape: AttentionTile, id: u32) -> Self {
        let Schedule { row_tiles, splits, heads, group, .. } = params.schedule;
        let (rest, turn) = row_tiles.divide(id);
        let (rest, split) = splits.divide(rest);
        let (matrix, head) = heads.divide(rest);
        // The last rows, the first, and so inwards. Under a causal mask, each pair then has as many keys.
        let index = if turn % 2 == 0 { row_tiles.get() - 1 - turn / 2 } else { turn / 2 };
        let (each, head, key_head) = match shape.packs_heads {
            true => (group.get(), head * group.get(), head),
            false => (1, head, group.divide(head).0),
        };
        // SAFETY: the boundaries are written, and only a sequence's own keys are looked up.
        let (sequence, queries, index, keys) = unsafe {
            let (sequence, queries, index) = params.queries.find(matrix, index, [shape.rows, each]);
            let has_keys =
                sequence < params.queries.sequences && index * shape.rows < queries.len * each;
            (
                sequence,
                queries,
                index,
                if has_keys { params.keys.of(sequence) } else { Span::default() },
            )
        };
        let first_row = index * shape.rows;
        let tile = Self {
            shape,
            group,
            sequence,
            queries,
            keys,
            head,
            key_head,
            first_row,
            split,
            steps: [0; 2],
        };

        let last = tile.row(shape.rows - 1).place.min(keys.len as i32 - 1);
        let [first, last] = [tile.row(0).place, last].map(|it| params.mask.visible(it, keys.len));
        let end = (last.end.max(0) as u32).div_ceil(shape.keys);
        let start = (first.start as u32 / shape.keys).min(end);
        let share = splits.divide(end - start + splits.get() - 1).0;
        Self { steps: [split, split + 1].map(|it| (start + it * share).min(end)), ..tile }
    }

    #[inline(always)]
    pub(crate) fn steps(&self) -> Range<u32> {
        self.steps[0]..self.steps[1]
    }

    /// Its row of this `index`.
    #[inline(always)]
    pub(crate) fn row(&self, index: u32) -> Row {
        let row = self.first_row + index;
        let (query, head) = if self.shape.packs_heads { self.group.divide(row) } else { (row, 0) };
        Row {
            is_inside: query < self.queries.len,
            at: [self.queries.matrix, self.head + head, self.queries.first + query],
            place: (query + self.keys.len).wrapping_sub(self.queries.len) as i32,
        }
    }
}
