//! Grouped GEMM: groups that lie one after the other along an axis, and whose ends only the device knows.
//!
//! A group is a matrix of the batch. The matrices that have the ragged axis are one each, and serve the whole batch.
//!
//! | Ragged | Scheduler | Load | What a tile has of its group |
//! |---|---|---|---|
//! | Rows | [`RaggedRows`](crate::RaggedRows), after [`ListTiles`] | [`RaggedTma`](crate::RaggedTma) | Some rows of D, as its columns |
//! | k | [`RaggedK`](crate::RaggedK), after [`ListGroups`] | [`RaggedKTma`](crate::RaggedKTma) | All its k |

mod list;

pub(crate) use list::Listed;
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use list::Rows;
pub use list::{ListGroups, ListParams, ListTiles};

use core::fmt;
use falchion_arch::GlobalPtr;

/// A load copies this many of a group's rows at a time.
pub const BOX_ROWS: u32 = 32;

/// The axis of a product along which groups lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ragged {
    /// The rows of A and D. Its kernels compute Bᵀ·Aᵀ, since only a tile's columns can be few.
    Rows,
    /// The columns of A, and the rows of B.
    K,
}

impl fmt::Display for Ragged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Rows { "ragged rows" } else { "ragged k" })
    }
}

/// Where each group ends. Nothing is known of the values.
#[derive(Clone, Copy, Debug, bytemuck::Zeroable)]
#[repr(C)]
pub struct Ends {
    pub(crate) first: GlobalPtr<i32>,
    /// In elements.
    pub(crate) stride: u64,
    pub(crate) groups: u32,
    /// That of the ragged axis.
    pub(crate) extent: u32,
}

impl Ends {
    /// The end of this `group`, within the axis.
    ///
    /// # Safety
    /// There is such a group, and the ends are live.
    #[inline(always)]
    pub(crate) unsafe fn of(&self, group: u32) -> u32 {
        // SAFETY: there is one for each group.
        let end = unsafe { self.first.add(u64::from(group) * self.stride).read() };
        (end.max(0) as u32).min(self.extent)
    }
}
