//! The groups of threads in a cluster, and where each gathers.

use crate::{Grid, Place};
use std::{any::TypeId, ops::Range, ptr};

/// The threads that take part in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Group {
    /// 32 consecutive threads.
    Warp,
    /// 128 consecutive threads.
    Warpgroup,
    /// The threads of a block.
    Block,
    /// The threads of a cluster.
    Cluster,
}

impl Group {
    const ALL: [Self; 4] = [Self::Warp, Self::Warpgroup, Self::Block, Self::Cluster];

    /// The indices, in the cluster, of the group that holds thread `index`.
    fn members(self, grid: &Grid, index: usize) -> Range<usize> {
        let block = grid.block_threads();
        let size = match self {
            Self::Warp => 32,
            Self::Warpgroup => 128,
            Self::Block => block,
            Self::Cluster => return 0..grid.cluster_threads(),
        };
        let block_start = index / block * block;
        let start = block_start + (index - block_start) / size * size;
        start..(start + size).min(block_start + block)
    }
}

/// Where one group gathers, time after time.
pub(crate) struct Meeting {
    pub(crate) members: Range<usize>,
    /// The first member to have come, and the type of its operands.
    pub(crate) first: Option<(Place, TypeId)>,
    /// Each member's operands, which lie on its suspended stack.
    pub(crate) operands: Vec<*mut ()>,
    pub(crate) arrived: usize,
}

/// A meeting for each group of a cluster.
pub(crate) struct Meetings {
    pub(crate) all: Vec<Meeting>,
    /// For each thread, the index of its meeting of each kind.
    pub(crate) of_thread: Vec<[u16; Group::ALL.len()]>,
}

impl Meetings {
    pub(crate) fn new(grid: &Grid) -> Self {
        let (mut all, mut of_thread) = (Vec::new(), vec![[0; _]; grid.cluster_threads()]);
        for group in Group::ALL {
            let mut start = 0;
            while start < of_thread.len() {
                let members = group.members(grid, start);
                members.clone().for_each(|it| of_thread[it][group as usize] = all.len() as u16);
                start = members.end;
                let operands = vec![ptr::null_mut(); members.len()];
                all.push(Meeting { members, first: None, operands, arrived: 0 });
            }
        }
        Self { all, of_thread }
    }
}
