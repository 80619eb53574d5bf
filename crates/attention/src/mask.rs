//! Which keys a query sees.

use core::ops::Range;

/// How many keys a query sees on either side of its own place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Mask {
    /// Each is at most [`ALL`](Self::ALL).
    pub before: u32,
    /// Zero makes it causal.
    pub after: u32,
}

impl Mask {
    /// More than any sequence has, and few enough to add to any place in an `i32`.
    pub const ALL: u32 = 1 << 30;

    /// Those of so many `keys` that a `query` at this place sees. The range may be reversed, or negative, if that is none.
    #[inline(always)]
    pub(crate) fn visible(self, query: i32, keys: u32) -> Range<i32> {
        (query - self.before as i32).max(0)..(query + self.after as i32 + 1).min(keys as i32)
    }
}
