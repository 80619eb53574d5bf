//! Instructions that a whole warp, warpgroup, block or cluster executes as one.

use crate::{
    Clock, Context, Fault, FaultKind, Grid, Place,
    machine::{Machine, ThreadId},
    thread::{execute_at, skips, suspend},
};
use std::{any::TypeId, ops::Range, panic::Location, ptr};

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

/// A group that has begun to gather.
pub(crate) struct Meeting {
    first: Place,
    operand_type: TypeId,
    /// Each member's operands, which lie on its suspended stack.
    operands: Vec<*mut ()>,
    missing: usize,
}

/// A group whose members have all reached the instruction.
pub struct Gathering<'a> {
    machine: &'a mut Machine,
    slot: usize,
    members: Range<usize>,
    site: &'static Location<'static>,
}

impl Gathering<'_> {
    /// The member with this index in the group.
    pub fn member(&mut self, index: usize) -> Context<'_> {
        let id = ThreadId { slot: self.slot, index: self.members.start + index };
        Context { machine: self.machine, id, site: self.site }
    }

    /// Orders what each member has done before what any member does next.
    pub fn synchronize(&mut self) {
        let mut clock = Clock::default();
        (0..self.members.len()).for_each(|index| self.member(index).release(&mut clock));
        (0..self.members.len()).for_each(|index| self.member(index).acquire(&clock));
    }

    /// What is ordered before this point for every member, and so before work that any may start.
    pub fn common_past(&self) -> Clock {
        let threads = &self.machine.clusters[self.slot].threads[self.members.clone()];
        let mut clock = threads[0].clock.clone();
        threads[1..].iter().for_each(|thread| clock.meet(&thread.clock));
        clock
    }
}

/// Blocks until the whole `group` has called this from the same line, then runs `model` once, on
/// the `operands` of every member in order. A deadlock is reported as waiting for `what`.
///
/// # Panics
/// Outside an emulated kernel.
#[track_caller]
pub fn rendezvous<T: 'static>(
    group: Group,
    what: &'static str,
    operands: &mut T,
    model: impl FnOnce(&mut Gathering, &mut [&mut T]) -> Result<(), Fault>,
) {
    let site = Location::caller();
    if skips(site) {
        return;
    }
    execute_at(site, |cx| {
        let (id, place) = (cx.id, cx.place());
        let members = group.members(&cx.machine.grid, id.index);
        let meetings = &mut cx.machine.clusters[id.slot].meetings;
        let meeting = meetings.entry((group, members.start)).or_insert_with(|| Meeting {
            first: place,
            operand_type: TypeId::of::<T>(),
            operands: vec![ptr::null_mut(); members.len()],
            missing: members.len(),
        });
        if meeting.first.site != site || meeting.operand_type != TypeId::of::<T>() {
            let detail = format!("it waits for {what}, and another member in {}", meeting.first);
            return Err(cx.fault(FaultKind::Divergence, detail));
        }
        meeting.operands[id.index - members.start] = ptr::from_mut(operands).cast();
        meeting.missing -= 1;
        if meeting.missing > 0 {
            cx.machine.thread(id).waits_for = Some(what);
            return Ok(());
        }
        let pointers = std::mem::take(&mut meeting.operands);
        meetings.remove(&(group, members.start));
        // SAFETY: each pointer is another member's `&mut T`, as the type check above has shown, and
        // that member stays suspended in this function until it is woken below.
        let mut all: Vec<_> =
            pointers.into_iter().map(|it| unsafe { &mut *it.cast::<T>() }).collect();
        let slot = id.slot;
        model(
            &mut Gathering { machine: cx.machine, slot, members: members.clone(), site },
            &mut all,
        )?;
        members.for_each(|index| cx.machine.wake(ThreadId { slot, index }));
        Ok(())
    });
    suspend(Ok(()));
}
