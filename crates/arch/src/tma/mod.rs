//! The tensor memory accelerator, which copies whole tiles between global and shared memory while
//! the thread that asked goes on. Needs sm_90.
//!
//! A tile is named by the coordinates of its first element, innermost first. The part of it that
//! lies outside the tensor is loaded as zeros, and is not stored, with one exception: **a store
//! writes whole units of 16 bytes**, so it overruns a row whose length is not a multiple of that.
//! A load may start before the first row, at a second coordinate that is negative as an `i32`.
//! A swizzle goes by addresses, so a tile may start part of the way through its pattern.
//! On an H100 a row of those zeros takes three times as long as a row that is loaded.

mod tensor_map;

pub use tensor_map::{TensorMap, TensorMapSpec};

use crate::{GlobalPtr, Param, SharedPtr, mbarrier::Mbarrier, thread};
#[cfg(not(target_arch = "nvptx64"))]
use falchion_emulator::execute;
use falchion_numeric::by_target;
#[cfg(target_arch = "nvptx64")]
use falchion_numeric::pure_ptx;

/// Starts fetching `map` itself, which shortens its first copy.
#[inline(always)]
#[track_caller]
pub fn prefetch_map(map: Param<'_, TensorMap>) {
    by_target! {
        gpu: ptx!("prefetch.tensormap [{}];", in(reg64) map.address()),
        cpu: execute(|cx| model::decode(cx, map).map(drop)),
    }
}

/// Makes TMA see any tensor maps within the `T` at `start` as global memory now has them, and not as it may have cached
/// them. The block's threads share that work, and meet at a barrier.
///
/// # Safety
/// Every thread of the block calls it, and it has a thread for each 64 bytes of the `T`, which is live.
#[inline(always)]
#[track_caller]
pub unsafe fn acquire_maps<T>(start: GlobalPtr<T>) {
    let offset = thread::thread_idx_x() * 64;
    if offset + size_of::<TensorMap>() as u32 <= size_of::<T>() as u32 {
        let address = start.address() + u64::from(offset);
        by_target! {
            gpu: ptx!("fence.proxy.tensormap::generic.acquire.sys [{}], 128;", in(reg64) address),
            cpu: execute(|cx| cx.probe_global(address, size_of::<TensorMap>())),
        }
    }
    thread::sync_threads();
}

/// Starts fetching the `bytes` at `start` into L2. That cache is coherent, so a kernel that starts
/// early may do this before it [waits](crate::grid::wait_for_previous).
///
/// # Safety
/// They are live memory, and `start` and `bytes` are multiples of 16.
#[inline(always)]
#[track_caller]
pub unsafe fn prefetch(start: GlobalPtr<u8>, bytes: u32) {
    by_target! {
        gpu: ptx!("cp.async.bulk.prefetch.L2.global [{}], {};", in(reg64) start.address(), in(reg32) bytes),
        cpu: execute(|cx| {
            cx.check_alignment(start.address() | u64::from(bytes), 16)?;
            cx.probe_global(start.address(), bytes as usize)
        }),
    }
}

/// Starts fetching the tile `at` these coordinates into L2, so that a later [`load`] is quick.
///
/// # Safety
/// `map` describes live memory.
#[inline(always)]
#[track_caller]
pub unsafe fn prefetch_tile(map: Param<'_, TensorMap>, at: [u32; 3]) {
    by_target! {
        gpu: ptx!(
            "cp.async.bulk.prefetch.tensor.3d.L2.global [{}, {{{}, {}, {}}}];",
            in(reg64) map.address(), in(reg32) at[0], in(reg32) at[1], in(reg32) at[2]
        ),
        cpu: execute(|cx| model::decode_at(cx, map, at).map(drop)),
    }
}

/// How readily L2 gives up the lines that a load brings.
#[derive(Clone, Copy, Debug)]
pub struct Eviction(
    #[cfg_attr(
        not(target_arch = "nvptx64"),
        expect(dead_code, reason = "the emulator has no cache")
    )]
    u64,
);

impl Eviction {
    /// As without a policy. `evict_normal` is not that: with it, an H200's loads of lines that other blocks
    /// load too take up to half as long again.
    #[inline(always)]
    pub fn unchanged() -> Self {
        Self(
            by_target! { gpu: pure_ptx!(reg64 = "createpolicy.fractional.L2::evict_unchanged.b64 {};"), cpu: 0 },
        )
    }

    /// Before any others, which suits what is read only once.
    #[inline(always)]
    pub fn first() -> Self {
        Self(
            by_target! { gpu: pure_ptx!(reg64 = "createpolicy.fractional.L2::evict_first.b64 {};"), cpu: 0 },
        )
    }

    /// [`first`](Self::first) for what `is_streamed`, and otherwise [`unchanged`](Self::unchanged).
    #[inline(always)]
    pub fn first_if(is_streamed: bool) -> Self {
        if is_streamed { Self::first() } else { Self::unchanged() }
    }
}

/// Starts loading a tile to `tile`. Its bytes are counted on `barrier` as they come.
///
/// # Safety
/// `map` describes live memory. `tile` has room and is aligned to 128 bytes, and nothing else touches
/// it from here until the phase of `barrier` has ended.
#[inline(always)]
#[track_caller]
pub unsafe fn load<T>(
    tile: SharedPtr<T>,
    map: Param<'_, TensorMap>,
    at: [u32; 3],
    barrier: SharedPtr<Mbarrier>,
) {
    // SAFETY: the requirements are the same.
    unsafe { load_with(tile, map, at, barrier, Eviction::unchanged()) }
}

/// As [`load`], with this `eviction`.
///
/// # Safety
/// As for [`load`].
#[inline(always)]
#[track_caller]
pub unsafe fn load_with<T>(
    tile: SharedPtr<T>,
    map: Param<'_, TensorMap>,
    at: [u32; 3],
    barrier: SharedPtr<Mbarrier>,
    eviction: Eviction,
) {
    by_target! {
        gpu: ptx!(
            "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [{}], [{}, {{{}, {}, {}}}], [{}], {};",
            in(reg32) tile.address(), in(reg64) map.address(),
            in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) barrier.address(),
            in(reg64) eviction.0
        ),
        cpu: execute(|cx| {
            let _ = eviction;
            model::load(cx, tile.address(), map, at, barrier.address(), 1 << cx.rank())
        }),
    }
}

/// As [`load`], to the same `tile` and `barrier` in each block whose rank is a set bit of `ranks`.
///
/// # Safety
/// As for [`load`], in each of those blocks.
#[inline(always)]
#[track_caller]
pub unsafe fn multicast<T>(
    tile: SharedPtr<T>,
    map: Param<'_, TensorMap>,
    at: [u32; 3],
    barrier: SharedPtr<Mbarrier>,
    ranks: u16,
) {
    // SAFETY: the requirements are the same.
    unsafe { multicast_with(tile, map, at, barrier, Eviction::unchanged(), ranks) }
}

/// As [`multicast`], with this `eviction`.
///
/// # Safety
/// As for [`multicast`].
#[inline(always)]
#[track_caller]
pub unsafe fn multicast_with<T>(
    tile: SharedPtr<T>,
    map: Param<'_, TensorMap>,
    at: [u32; 3],
    barrier: SharedPtr<Mbarrier>,
    eviction: Eviction,
    ranks: u16,
) {
    let _ = eviction;
    by_target! {
        gpu: ptx!(
            "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint [{}], [{}, {{{}, {}, {}}}], [{}], {}, {};",
            in(reg32) tile.address(), in(reg64) map.address(),
            in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) barrier.address(),
            in(reg16) ranks, in(reg64) eviction.0
        ),
        cpu: execute(|cx| model::load(cx, tile.address(), map, at, barrier.address(), ranks)),
    }
}

/// Makes the thread's earlier writes to shared memory visible to TMA and wgmma. Each writing
/// thread calls it, before the barrier that the issuing thread waits at.
#[inline(always)]
#[track_caller]
pub fn fence_shared_writes() {
    by_target! {
        gpu: ptx!("fence.proxy.async.shared::cta;"),
        cpu: execute(|cx| {
            cx.fence_async_proxy();
            Ok(())
        }),
    }
}

/// Starts storing `tile`.
///
/// # Safety
/// As for [`load`], but the tile was written and [fenced](fence_shared_writes), and is neither
/// written nor left behind by the block's exit until [`wait_for_store_reads`] has covered it.
#[inline(always)]
#[track_caller]
pub unsafe fn store<T>(tile: SharedPtr<T>, map: Param<'_, TensorMap>, at: [u32; 3]) {
    by_target! {
        gpu: ptx!(
            "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [{}, {{{}, {}, {}}}], [{}];",
            "cp.async.bulk.commit_group;",
            in(reg64) map.address(), in(reg32) at[0], in(reg32) at[1], in(reg32) at[2],
            in(reg32) tile.address()
        ),
        cpu: execute(|cx| model::store(cx, tile.address(), map, at)),
    }
}

/// Blocks until all but the latest `PENDING` of this thread's stores have read their tiles.
#[inline(always)]
#[track_caller]
pub fn wait_for_store_reads<const PENDING: u32>() {
    by_target! {
        gpu: ptx!("cp.async.bulk.wait_group.read {};", const PENDING),
        cpu: model::wait_for_stores(PENDING),
    }
}

#[cfg(not(target_arch = "nvptx64"))]
mod model {
    use super::{TensorMap, TensorMapSpec};
    use crate::{Param, mbarrier};
    use falchion_emulator::{AsyncAccess, Clock, Context, Fault, FaultKind, Signal, Stamp};
    use falchion_numeric::{Float, tf32};
    use std::{collections::BTreeSet, ops::Range};

    /// The stores of one thread. Store `n` is done at tick `n` of its timeline, counting from 1.
    #[derive(Default)]
    struct Stores {
        origin: Option<Stamp>,
        started: u32,
        unfinished: BTreeSet<u32>,
    }

    /// One copy, as it was asked for.
    struct Transfer {
        spec: TensorMapSpec,
        at: [u32; 3],
        tile: u32,
        after: Clock,
    }

    impl Transfer {
        fn new(
            cx: &mut Context,
            tile: u32,
            map: Param<'_, TensorMap>,
            at: [u32; 3],
        ) -> Result<Self, Fault> {
            let spec = decode_at(cx, map, [at[0], at[1].cast_signed().unsigned_abs(), at[2]])?;
            cx.check_previous_launch_ended()?;
            cx.check_alignment(tile.into(), 128)?;
            let mut after = Clock::default();
            cx.release(&mut after);
            Ok(Self { spec, at, tile, after })
        }

        /// The global address and the bytes of the unswizzled tile, for each row that is in bounds.
        fn rows(&self) -> impl Iterator<Item = (u64, Range<usize>)> {
            let (spec, [x, y, z]) = (self.spec, self.at);
            let inside = |axis: usize| spec.extents[axis].saturating_sub(self.at[axis]);
            let bytes = inside(0).min(spec.tile[0]) * spec.element_bytes;
            let rows = if bytes == 0 || inside(2) == 0 { 0 } else { spec.tile[1] };
            (0..rows).filter(move |&row| y.wrapping_add(row) < spec.extents[1]).map(move |row| {
                let address = spec.address
                    + u64::from(x) * u64::from(spec.element_bytes)
                    + u64::from(y.wrapping_add(row)) * spec.strides[0]
                    + u64::from(z) * spec.strides[1];
                let start = row * spec.tile[0] * spec.element_bytes;
                (address, start as usize..(start + bytes) as usize)
            })
        }

        /// Applies the swizzle, which is its own inverse.
        fn swizzled(&self, tile: &[u8]) -> Vec<u8> {
            let moved = |offset| self.spec.swizzle.apply(self.tile + offset) - self.tile;
            let unit = |offset| &tile[moved(offset) as usize..][..16];
            (0..tile.len() as u32).step_by(16).map(unit).collect::<Vec<_>>().concat()
        }
    }

    pub(super) fn decode(cx: &Context, map: Param<'_, TensorMap>) -> Result<TensorMapSpec, Fault> {
        cx.check_alignment(map.address(), 64)?;
        let unencoded = || cx.fault(FaultKind::Illegal, "the tensor map was never encoded");
        TensorMapSpec::decode(&map).ok_or_else(unencoded)
    }

    /// As [`decode`], for a tile `at` coordinates that TMA takes.
    pub(super) fn decode_at(
        cx: &Context,
        map: Param<'_, TensorMap>,
        at: [u32; 3],
    ) -> Result<TensorMapSpec, Fault> {
        let spec = decode(cx, map)?;
        cx.check_alignment(u64::from(at[0]) * u64::from(spec.element_bytes), 16)?;
        if at.iter().any(|&coordinate| i32::try_from(coordinate).is_err()) {
            return Err(cx.fault(FaultKind::Illegal, format!("coordinates {at:?} exceed i32")));
        }
        Ok(spec)
    }

    pub(super) fn load(
        cx: &mut Context,
        tile: u32,
        map: Param<'_, TensorMap>,
        at: [u32; 3],
        barrier: u32,
        ranks: u16,
    ) -> Result<(), Fault> {
        for rank in (0..u16::BITS).filter(|rank| ranks >> rank & 1 == 1) {
            let transfer = Transfer::new(cx, tile, map, at)?;
            let (tile, barrier) = (cx.map_shared(tile, rank), cx.map_shared(barrier, rank));
            cx.defer(move |cx| {
                let mut bytes = vec![0; transfer.spec.tile_bytes()];
                for (address, row) in transfer.rows() {
                    cx.read_global(address, &mut bytes[row])?;
                }
                if transfer.spec.rounds_to_tf32 {
                    for word in bytes.as_chunks_mut().0 {
                        *word = tf32::round_from(f32::from_le_bytes(*word)).to_bits().to_le_bytes();
                    }
                }
                mbarrier::model::deliver(cx, barrier, bytes.len(), |cx, done| {
                    let via = AsyncAccess { after: &transfer.after, done };
                    cx.write_shared(Some(via), tile, &transfer.swizzled(&bytes))
                })
            });
        }
        Ok(())
    }

    pub(super) fn store(
        cx: &mut Context,
        tile: u32,
        map: Param<'_, TensorMap>,
        at: [u32; 3],
    ) -> Result<(), Fault> {
        decode_at(cx, map, at)?;
        let transfer = Transfer::new(cx, tile, map, at)?;
        let stores = cx.thread_state::<Stores>();
        let (number, done) = {
            let stores = &mut *stores.borrow_mut();
            stores.started += 1;
            stores.unfinished.insert(stores.started);
            let origin = stores.origin.get_or_insert_with(|| cx.new_timeline());
            (stores.started, origin.after(stores.started))
        };
        cx.defer(move |cx| {
            let mut bytes = vec![0; transfer.spec.tile_bytes()];
            // Rows that lie outside may never have been written. A swizzle stays within a row.
            let row_bytes = (transfer.spec.tile[0] * transfer.spec.element_bytes) as usize;
            let inside = &mut bytes[..transfer.rows().count() * row_bytes];
            cx.read_shared(Some(AsyncAccess { after: &transfer.after, done }), tile, inside)?;
            let bytes = transfer.swizzled(&bytes);
            for (address, row) in transfer.rows() {
                cx.write_global(address, &bytes[row.start..row.end.next_multiple_of(16)])?;
            }
            stores.borrow_mut().unfinished.remove(&number);
            cx.raise(Signal::OwnWork);
            Ok(())
        });
        Ok(())
    }

    #[track_caller]
    pub(super) fn wait_for_stores(pending: u32) {
        falchion_emulator::wait("its TMA stores", Signal::OwnWork, |cx| {
            let stores = cx.thread_state::<Stores>();
            let stores = stores.borrow();
            let needed = stores.started.saturating_sub(pending);
            let are_done = stores.unfinished.first().is_none_or(|&oldest| oldest > needed);
            if let Some(origin) = stores.origin.filter(|_| are_done) {
                cx.acquire_stamp(origin.after(needed));
            }
            Ok(are_done)
        });
    }
}
