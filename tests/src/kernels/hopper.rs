//! Kernels that show what Hopper's instructions do.

use super::{Io, test_kernel};
use falchion_arch::{
    GlobalPtr, Target, cluster, field, matrix,
    mbarrier::{self, Mbarrier, Phase},
    thread,
    tma::{self, TensorMap},
    warp,
};

/// The words of the largest tile that the TMA kernels copy.
pub(crate) const TILE_WORDS: usize = 512;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct TileCopy {
    pub(crate) map: TensorMap,
    /// The tile as it lies in shared memory.
    pub(crate) raw: GlobalPtr<u32>,
    pub(crate) at: [u32; 3],
    pub(crate) words: u32,
}

#[repr(C)]
pub(crate) struct TileStorage {
    tile: [u32; TILE_WORDS],
    landed: Mbarrier,
    ready: Mbarrier,
}

test_kernel! {
    /// Four words for each thread; the last is whether it was elected.
    cluster_indices: ClusterIndices {
        const TARGET: Target = Target::Sm90;
        const THREADS: u32 = 32;
        const CLUSTER: u32 = 2;
    }
    |io: Io, _: ()| {
        cluster::sync();
        let words = [cluster::rank(), cluster::index(), cluster::count(), warp::elect().into()];
        io.output.cast().add((32 * thread::block_idx_x() + warp::lane_id()).into()).write(words);
    }
}

test_kernel! {
    /// Loads a tile into both blocks of a cluster: first each for itself, and then, once the second
    /// has said that it is ready, the first for both. Stores all four copies.
    load_tile: LoadTile {
        const TARGET: Target = Target::Sm90;
        const THREADS: u32 = 32;
        const CLUSTER: u32 = 2;
    }
    |copy: TileCopy, shared: TileStorage| {
        let (tile, map) = (field!(shared, TileStorage, tile), field!(copy, TileCopy, map));
        let (landed, ready) = (field!(shared, TileStorage, landed), field!(shared, TileStorage, ready));
        let (leads, rank) = (warp::elect(), cluster::rank());
        let dump = |round: u32| {
            let target = copy.raw.add(((2 * round + rank) * copy.words).into());
            for word in (warp::lane_id()..copy.words).step_by(32) {
                target.add(word.into()).write(tile.at(word).read());
            }
        };
        if leads {
            landed.init(1);
            ready.init(64);
        }
        mbarrier::publish_to_cluster();
        if leads {
            tma::prefetch_map(map);
            landed.arrive_expecting(4 * copy.words);
            tma::load(tile, map, copy.at, landed);
        }
        landed.wait(Phase::FIRST);
        dump(0);
        if rank == 0 { ready.arrive() } else { ready.arrive_in(0) }
        warp::sync();
        if leads {
            landed.arrive_expecting(4 * copy.words);
            if rank == 0 {
                ready.wait_in_cluster(Phase::FIRST);
                tma::multicast(tile, map, copy.at, landed, 0b11);
            }
        }
        landed.wait(Phase::FIRST.flipped());
        dump(1);
        cluster::sync();
    }
}

test_kernel! {
    /// Stores a tile, in one way or the other.
    store_tile: StoreTile {
        const TARGET: Target = Target::Sm90;
        const THREADS: u32 = 32;
    }
    |copy: TileCopy, tile: [u32; TILE_WORDS]| {
        for word in (warp::lane_id()..copy.words).step_by(32) {
            tile.at(word).write(copy.raw.add(word.into()).read());
        }
        tma::fence_shared_writes();
        warp::sync();
        let map = field!(copy, TileCopy, map);
        if warp::elect() {
            tma::store(tile, map, copy.at);
        }
        tma::wait_for_store_reads::<0>();
    }
}

test_kernel! {
    /// Stores each lane's four words as four matrices, with the 32 rows in reverse order. The
    /// second block transposes them.
    store_matrices: StoreMatrices {
        const TARGET: Target = Target::Sm90;
        const THREADS: u32 = 32;
    }
    |io: Io, rows: [[u16; 8]; 32]| {
        let lane = warp::lane_id();
        let (row, pairs) = (rows.at(31 - lane), io.input.cast().add(lane.into()).read());
        match thread::block_idx_x() {
            0 => matrix::store_x4(row, pairs),
            _ => matrix::store_x4_transposed(row, pairs),
        }
        warp::sync();
        io.output.cast().add(thread::index_1d().into()).write(rows.at(lane).read());
    }
}
