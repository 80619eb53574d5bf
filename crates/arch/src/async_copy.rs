//! `cp.async`: copies from global to shared memory that do not pass through registers, and run
//! while the thread goes on. Needs sm_80.

use crate::{GlobalPtr, SharedPtr, mbarrier::Mbarrier};
use bytemuck::Pod;
use falchion_numeric::by_target;

/// Starts copying one `T` of 4, 8 or 16 bytes, or, unless `is_inside`, writing zeros in its place.
/// A copy of 16 bytes goes round L1.
///
/// # Safety
/// `target` is in bounds, and `source` too if `is_inside`; both are aligned to the size of `T`.
/// Nothing touches `target` until the copy is [committed](commit) and [waited](wait) for, and
/// other threads need a barrier after that.
#[inline(always)]
#[track_caller]
pub unsafe fn copy<T: Pod>(target: SharedPtr<T>, source: GlobalPtr<T>, is_inside: bool) {
    const { assert!(matches!(size_of::<T>(), 4 | 8 | 16), "cp.async moves 4, 8 or 16 bytes") };
    #[cfg(target_arch = "nvptx64")]
    macro_rules! copy_caching {
        ($level:literal) => {
            ptx!(
                "{{ .reg .pred outside; setp.eq.b32 outside, {}, 0;",
                concat!("cp.async.", $level, ".shared.global.L2::256B [{}], [{}], {}, outside; }}"),
                in(reg32) u32::from(is_inside), in(reg32) target.address(),
                in(reg64) source.address(), const size_of::<T>()
            )
        };
    }
    by_target! {
        gpu: if size_of::<T>() == 16 { copy_caching!("cg") } else { copy_caching!("ca") },
        cpu: model::copy(target, is_inside.then_some(source)),
    }
}

/// As [`copy`], for one that needs no group, since the thread [arrives](arrive_once_landed) at `barrier` after it.
///
/// # Safety
/// As for that, but nothing touches `target` until the barrier's phase has ended. The thread has yet to arrive in it.
#[inline(always)]
#[track_caller]
pub unsafe fn copy_in_phase<T: Pod>(
    target: SharedPtr<T>,
    source: GlobalPtr<T>,
    is_inside: bool,
    barrier: SharedPtr<Mbarrier>,
) {
    let _ = barrier;
    by_target! {
        // SAFETY: both are in bounds.
        gpu: unsafe { copy(target, source, is_inside) },
        cpu: model::copy_in_phase(target, is_inside.then_some(source), barrier),
    }
}

/// Has the thread arrive at `barrier` once its copies have landed, and goes on meanwhile. Needs sm_90.
///
/// # Safety
/// The barrier's phase still expects an arrival.
#[inline(always)]
#[track_caller]
pub unsafe fn arrive_once_landed(barrier: SharedPtr<Mbarrier>) {
    by_target! {
        // compute-sanitizer rejects the form without `noinc`, and misreads a negative offset in the address.
        // The mask changes no barrier's address, but keeps ptxas from making such an offset.
        gpu: ptx!(
            "{{ .reg .b32 at; and.b32 at, {}, -8;",
            "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [at]; }}",
            in(reg32) barrier.address()
        ),
        // SAFETY: the phase expects it.
        cpu: unsafe { barrier.arrive() },
    }
}

/// Lets wgmma read the copies of a phase of `barrier` that the whole warp has waited for. Needs sm_90.
#[inline(always)]
#[track_caller]
pub fn fence_landed(barrier: SharedPtr<Mbarrier>) {
    let _ = barrier;
    by_target! {
        gpu: crate::tma::fence_shared_writes(),
        cpu: falchion_emulator::execute(|cx| {
            let origin = crate::mbarrier::model::origin(cx, barrier.address())?;
            cx.fence_async_proxy_for(origin);
            Ok(())
        }),
    }
}

/// Closes a group with the thread's copies since the last one, even if there are none.
#[inline(always)]
#[track_caller]
pub fn commit() {
    by_target! { gpu: ptx!("cp.async.commit_group;"), cpu: model::commit() }
}

/// Blocks until all but the latest `PENDING` of the thread's groups have landed.
#[inline(always)]
#[track_caller]
pub fn wait<const PENDING: u32>() {
    by_target! { gpu: ptx!("cp.async.wait_group {};", const PENDING), cpu: model::wait(PENDING) }
}

#[cfg(not(target_arch = "nvptx64"))]
mod model {
    use crate::{GlobalPtr, SharedPtr, mbarrier::Mbarrier};
    use bytemuck::Pod;
    use falchion_emulator::{Context, Signal, Stamp, execute};

    /// The groups of one thread. Group `n` has landed at tick `n` of its timeline, counting from 1.
    #[derive(Default)]
    struct Groups {
        origin: Option<Stamp>,
        committed: u32,
    }

    /// The origin of the thread's timeline, and how many groups it has closed.
    fn groups(cx: &mut Context) -> (Stamp, u32) {
        let groups = cx.thread_state::<Groups>();
        let groups = &mut *groups.borrow_mut();
        (*groups.origin.get_or_insert_with(|| cx.new_timeline()), groups.committed)
    }

    #[track_caller]
    pub(super) fn copy<T: Pod>(target: SharedPtr<T>, source: Option<GlobalPtr<T>>) {
        execute(|cx| {
            let mut value = T::zeroed();
            if let Some(source) = source {
                cx.check_alignment(source.address(), size_of::<T>())?;
                cx.read_global(source.address(), bytemuck::bytes_of_mut(&mut value))?;
            }
            cx.check_alignment(target.address().into(), size_of::<T>())?;
            let (origin, committed) = groups(cx);
            cx.write_shared_until(
                origin.after(committed + 1),
                target.address(),
                bytemuck::bytes_of(&value),
            )
        });
    }

    #[track_caller]
    pub(super) fn copy_in_phase<T: Pod>(
        target: SharedPtr<T>,
        source: Option<GlobalPtr<T>>,
        barrier: SharedPtr<Mbarrier>,
    ) {
        // SAFETY: the model of a load checks its address.
        let value = source.map_or(T::zeroed(), |it| unsafe { it.read() });
        execute(|cx| {
            cx.check_alignment(target.address().into(), size_of::<T>())?;
            crate::mbarrier::model::deliver(cx, barrier.address(), 0, |cx, done| {
                cx.write_shared_until(done, target.address(), bytemuck::bytes_of(&value))
            })
        });
    }

    #[track_caller]
    pub(super) fn commit() {
        execute(|cx| {
            cx.thread_state::<Groups>().borrow_mut().committed += 1;
            Ok(())
        });
    }

    #[track_caller]
    pub(super) fn wait(pending: u32) {
        falchion_emulator::wait("its copies", Signal::OwnWork, |cx| {
            let (origin, committed) = groups(cx);
            cx.acquire_stamp(origin.after(committed.saturating_sub(pending)));
            Ok(true)
        });
    }
}
