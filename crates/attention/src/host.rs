//! The host's side of the kernels: a problem that they can trust, and their parameters for it.

use crate::{
    append::{self, AppendParams},
    heads::Heads,
    indices::Indices,
    mask::Mask,
    merge::{self, MergeParams},
    output::Output,
    params::Params,
    rotary::{Rotary, RotaryPairs},
    schedule::{AttentionTile, Schedule},
    score::ScoreMod,
    sequences::{Keys, ListParams, Queries},
    softmax::Normaliser,
    wgmma::{Source, TmaParams},
};
use core::f32::consts::LOG2_E;
use falchion_arch::{
    Entry, GlobalPtr, Launch,
    tma::{TensorMap, TensorMapSpec},
};
use falchion_array::Swizzle;
use falchion_numeric::{ElementType, TypeTraits};
use falchion_tile::Divisor;

/// The kernels that [`attention_kernels!`](crate::attention_kernels) makes for scores that are changed by `S`.
#[derive(Debug)]
pub struct AttentionKernels<S: 'static> {
    element: ElementType,
    width: usize,
    wgmma: (Entry<TmaParams<S>>, AttentionTile),
    mma: [(Entry<Params<S>>, AttentionTile); 3],
}

impl<S> AttentionKernels<S> {
    /// # Safety
    /// The kernels are for elements `T` and heads of this `width`, and have these shapes.
    #[doc(hidden)]
    pub const unsafe fn new<T: TypeTraits>(
        width: usize,
        wgmma: (Entry<TmaParams<S>>, AttentionTile),
        mma: [(Entry<Params<S>>, AttentionTile); 3],
    ) -> Self {
        Self { element: T::TYPE, width, wgmma, mma }
    }

    /// The type of Q, K, V and O.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The most columns of a head.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Each of them, with the preferred one first where two would do as well.
    pub fn list(&'static self) -> impl Iterator<Item = (AnyKernel<S>, AttentionTile)> {
        let mma = self.mma.iter().map(|(entry, shape)| (AnyKernel::Mma(entry), *shape));
        [(AnyKernel::Wgmma(&self.wgmma.0), self.wgmma.1)].into_iter().chain(mma)
    }
}

/// A kernel, by the parameters that it takes.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum AnyKernel<S: 'static> {
    Wgmma(&'static Entry<TmaParams<S>>),
    Mma(&'static Entry<Params<S>>),
}

impl<S> AnyKernel<S> {
    /// Its name and needs.
    pub fn launch(&self) -> &'static Launch {
        match self {
            Self::Wgmma(entry) => &entry.launch,
            Self::Mma(entry) => &entry.launch,
        }
    }
}

/// The extents of a tensor of [`Heads`], but for its columns.
#[derive(Clone, Copy, Debug)]
pub struct HeadExtents {
    /// Its sequences or its pages, or 1 if the sequences are packed.
    pub matrices: u32,
    /// The heads of each.
    pub heads: u32,
    /// The rows of each of those.
    pub rows: u32,
}

/// How the rows of K and V belong to the sequences.
#[derive(Clone, Copy, Debug)]
pub enum KeyLayout {
    /// Each has a matrix of its own, from a row at which it `starts` to one at which it `ends`, where those are given.
    #[allow(missing_docs)]
    Padded { starts: Indices, ends: Indices },
    /// They follow each other in one matrix, between these offsets.
    Packed(Indices),
    /// Each has a row of a `table` with so many `columns`, and one of these `lengths`.
    #[allow(missing_docs)]
    Paged { table: Indices, columns: u32, lengths: Indices },
}

/// Attention whose arguments agree, and whose O is not empty. All its counts are at most [`MOST`](Self::MOST), those of its
/// tiles and of the splits of all rows too.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct AttentionProblem {
    pub element: ElementType,
    /// Q, K and V, which TMA [can read](Heads::planes).
    pub inputs: [Heads; 3],
    pub o: Heads,
    pub log_sum_exp: Heads,
    /// Of Q and O, and of K and V.
    pub queries: HeadExtents,
    pub keys: HeadExtents,
    pub width: u32,
    pub sequences: u32,
    /// Those of packed queries.
    pub query_offsets: Indices,
    pub key_layout: KeyLayout,
    pub mask: Mask,
    pub scale: f32,
}

/// How a launch shares out an [`AttentionProblem`].
#[derive(Clone, Copy, Debug)]
pub struct AttentionSharing {
    /// Its kernel's.
    pub shape: AttentionTile,
    /// The blocks that share each tile's keys.
    pub splits: u32,
    /// The address of [`AttentionProblem::workspace_bytes`], which is aligned to 16.
    pub workspace: u64,
}

impl Heads {
    /// Whether its rows are contiguous, and start at multiples of 16 bytes.
    pub fn has_vectors(&self) -> bool {
        let [matrix, head, row, column] = self.strides;
        column == 2 && TensorMapSpec::is_aligned(self.address | matrix | head | row)
    }

    /// The bytes between evenly spaced planes, among which are all its heads, and the count of those. It is `None` if TMA cannot
    /// read it.
    pub fn planes(&self, extents: HeadExtents) -> Option<(u64, u32)> {
        let ([matrix, head, row, _], mut pair) = (self.strides, [self.strides[0], self.strides[1]]);
        while pair[1] > 0 {
            pair = [pair[1], pair[0] % pair[1]];
        }
        let (stride, last) = (pair[0].max(16), |extent: u32| u64::from(extent.saturating_sub(1)));
        let count = i32::try_from(
            (last(extents.matrices) * matrix + last(extents.heads) * head) / stride + 1,
        )
        .ok()?;
        (self.has_vectors() && (row > 0 || extents.rows <= 1)).then_some((stride, count as u32))
    }
}

impl AttentionProblem {
    /// The limit on its counts.
    pub const MOST: usize = 1 << 28;

    /// The heads of queries for each of keys.
    pub fn group(&self) -> u32 {
        self.queries.heads / self.keys.heads
    }

    /// The most keys that a sequence can have.
    pub fn most_keys(&self) -> u32 {
        match self.key_layout {
            KeyLayout::Paged { columns, .. } => columns * self.keys.rows,
            _ => self.keys.rows,
        }
    }

    /// The rows of O, in all its heads and matrices.
    pub fn rows(&self) -> u32 {
        self.queries.matrices * self.queries.heads * self.queries.rows
    }

    /// The heads that have tiles of this `shape` to themselves, and the tiles of each in one matrix.
    pub fn tiles(&self, shape: AttentionTile) -> [u32; 2] {
        let each = if shape.packs_heads { self.group() } else { 1 };
        let (heads, rows) = (self.queries.heads / each, self.queries.rows * each);
        match self.query_offsets.is_given() {
            true => [heads, rows / shape.rows + self.sequences + 2],
            false => [heads, rows.div_ceil(shape.rows)],
        }
    }

    /// Where the partial sums, their normalisers and the boundaries start in the workspace, and where that ends.
    fn workspace(&self, splits: u32) -> [u64; 4] {
        let merged =
            if splits > 1 || !self.o.has_vectors() { u64::from(self.rows() * splits) } else { 0 };
        let boundaries =
            if self.query_offsets.is_given() { u64::from(self.sequences + 3) } else { 0 };
        let normalisers = merged * u64::from(self.width) * 4;
        let after = normalisers + merged * size_of::<Normaliser>() as u64;
        [0, normalisers, after, after + 4 * boundaries]
    }

    /// The size of the workspace, if each tile's keys have so many `splits`.
    pub fn workspace_bytes(&self, splits: u32) -> usize {
        self.workspace(splits)[3] as usize
    }

    /// The part of the workspace of this `index`, or null if that is empty.
    fn part<T>(&self, sharing: AttentionSharing, index: usize) -> GlobalPtr<T> {
        let offsets = self.workspace(sharing.splits);
        GlobalPtr::new(if offsets[index] < offsets[index + 1] {
            sharing.workspace + offsets[index]
        } else {
            0
        })
    }

    /// The parameters of a kernel that has a block for each tile, and the count of those.
    pub fn params<S: ScoreMod>(&self, sharing: AttentionSharing, score_mod: S) -> (Params<S>, u32) {
        let (AttentionSharing { shape, splits, .. }, [q, k, v], none) =
            (sharing, self.inputs, Indices::default());
        let ([heads, row_tiles], HeadExtents { matrices, rows, .. }) =
            (self.tiles(shape), self.queries);
        let (starts, ends, table) = match self.key_layout {
            KeyLayout::Padded { starts, ends } => (starts, ends, none),
            KeyLayout::Packed(it) => {
                (it, Indices { address: it.address + it.strides[0], ..it }, none)
            }
            KeyLayout::Paged { table, lengths, .. } => (none, lengths, table),
        };
        let tiles = matrices * heads * splits * row_tiles;
        let params = Params {
            schedule: Schedule {
                tiles,
                run: 1,
                row_tiles: Divisor::new(row_tiles),
                splits: Divisor::new(splits),
                heads: Divisor::new(heads),
                group: Divisor::new(self.group()),
            },
            queries: Queries { rows, sequences: self.sequences, boundaries: self.part(sharing, 2) },
            keys: Keys {
                rows: self.most_keys(),
                is_packed: matches!(self.key_layout, KeyLayout::Packed(_)),
                starts,
                ends,
                table,
                pages: self.keys.matrices,
                page_rows: Divisor::new(self.keys.rows.max(1)),
            },
            mask: self.mask,
            q,
            k,
            v,
            scale: self.scale,
            output: Output {
                o: self.o,
                log_sum_exp: self.log_sum_exp,
                width: self.width,
                // A hidden score is negative infinity, which zero would make a NaN.
                slope: if S::IS_IDENTITY {
                    (self.scale * LOG2_E).max(f32::MIN_POSITIVE)
                } else {
                    LOG2_E
                },
                extents: [self.queries.heads, rows, splits],
                partial_sums: self.part(sharing, 0),
                normalisers: self.part(sharing, 1),
            },
            score_mod,
        };
        (params, tiles)
    }

    /// Those `params` for Hopper's kernel, of which so many blocks are `resident`, and the count of its blocks. K is not empty.
    pub fn tma_params<S, E>(
        &self,
        (mut params, shape): (Params<S>, AttentionTile),
        resident: u32,
        encode: impl Fn(&TensorMapSpec) -> Result<TensorMap, E>,
    ) -> Result<(TmaParams<S>, u32), E> {
        let source = |heads: Heads, extents: HeadExtents, box_rows| {
            let (stride, planes) = heads.planes(extents).expect("TMA can read the inputs");
            let map = encode(&TensorMapSpec {
                address: heads.address,
                element_bytes: 2,
                rounds_to_tf32: false,
                extents: [self.width, extents.rows, planes],
                strides: [heads.strides[2].max(16), stride],
                tile: [64, box_rows],
                swizzle: Swizzle::Bytes128,
            })?;
            let plane_steps = [0, 1].map(|axis| (heads.strides[axis] / stride) as u32);
            Ok(Source { map, plane_steps, box_rows, rows: extents.rows })
        };
        let (tiles, [q, k, v]) = (params.schedule.tiles, self.inputs);
        let box_rows = match params.keys.table.is_given() {
            true => 1 << (self.keys.rows | shape.keys).trailing_zeros(),
            false => shape.keys,
        };
        params.schedule.run = if self.mask.after == 0 && tiles > resident { 2 } else { 1 };
        let blocks = tiles.div_ceil(params.schedule.run).min(resident);
        let (q, k, v) = (
            source(q, self.queries, shape.rows)?,
            source(k, self.keys, box_rows)?,
            source(v, self.keys, box_rows)?,
        );
        Ok((TmaParams { q, k, v, params }, blocks))
    }

    /// The launch that comes before a kernel with these `params`. It has no blocks if there is none.
    pub fn listing<S>(&self, params: &Params<S>) -> (ListParams, u32) {
        (
            ListParams { offsets: self.query_offsets, queries: params.queries },
            self.query_offsets.is_given().into(),
        )
    }

    /// The launch that comes next, if there are `new` tokens: their Q, K and V, with the extents of Q but for their heads. With a
    /// `rotary` embedding it writes the Q of the `params`.
    pub fn appending<S>(
        &self,
        params: &Params<S>,
        new: [Heads; 3],
        rotary: Option<Rotary>,
    ) -> (AppendParams, u32) {
        let [_, tiles] = self.tiles(AttentionTile { rows: 1, keys: 1, packs_heads: false });
        let heads = self.keys.heads + rotary.map_or(0, |_| self.queries.heads);
        let (&Params { queries, keys, q, k, v, .. }, warps) =
            (params, self.queries.matrices * heads * tiles);
        let params = AppendParams {
            queries,
            keys,
            from: new,
            to: [q, k, v],
            rotary: rotary.unwrap_or(Rotary { address: 0, stride: 0, pairs: RotaryPairs::Halves }),
            element: self.element,
            key_heads: self.keys.heads,
            width: self.width,
            warps,
            extents: [tiles, heads].map(Divisor::new),
        };
        (params, warps.div_ceil(append::WARPS))
    }

    /// The launch that comes after the kernel. It has no blocks if there is none.
    pub fn merging<S>(&self, &Params { output, .. }: &Params<S>) -> (MergeParams, u32) {
        let per_row = self.width.div_ceil(merge::COLUMNS);
        let warps = if output.partial_sums.address() == 0 { 0 } else { self.rows() * per_row };
        let extents = [per_row, self.queries.rows, self.queries.heads].map(Divisor::new);
        (
            MergeParams { output, element: self.element, warps, extents },
            warps.div_ceil(merge::WARPS),
        )
    }
}
