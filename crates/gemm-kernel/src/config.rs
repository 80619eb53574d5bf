//! The numbers of a kernel's configuration, as types that say what each is.

/// The rows and columns of the tile that one block sums.
#[derive(Debug)]
pub struct TileShape<const ROWS: usize, const COLUMNS: usize>;

/// How much of k one step takes. For types of less than a byte it counts bytes.
///
/// With several `SLICES`, so many warps take turns along k for each part of a tile, which keeps a
/// multiprocessor busy on a small one. Their writer is [`SlicedReduce`](crate::SlicedReduce).
#[derive(Debug)]
pub struct Step<const K: usize, const SLICES: u32 = 1>;

/// How many steps of operands shared memory holds.
#[derive(Debug)]
pub struct Stages<const COUNT: usize>;

/// How many blocks take tiles one below the other, so that each loads a share of B for all.
#[derive(Debug)]
pub struct Cluster<const BLOCKS: u32>;

/// In place of a [`Cluster`]: each launch chooses its own [`Tiling`](crate::Tiling). The kernel's
/// columns and stages are then the most that it may have.
#[derive(Debug)]
pub struct Dynamic;

/// A [`Cluster`], or [`Dynamic`].
pub trait Clustering {
    /// The blocks, if the kernel fixes them.
    const BLOCKS: Option<u32>;
}

impl<const BLOCKS: u32> Clustering for Cluster<BLOCKS> {
    const BLOCKS: Option<u32> = Some(BLOCKS);
}

impl Clustering for Dynamic {
    const BLOCKS: Option<u32> = None;
}
