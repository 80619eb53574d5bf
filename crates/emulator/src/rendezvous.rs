//! Instructions that a whole warp, warpgroup, block or cluster executes as one.

use crate::{
    Clock, Context, Fault, FaultKind,
    machine::Machine,
    meetings::{Group, Meeting, Meetings},
    runnable::ThreadId,
    thread::{execute_at, skips, suspend},
};
use std::{any::TypeId, mem, ops::Range, panic::Location, ptr, slice};

impl Machine {
    #[inline]
    fn meeting(&mut self, group: Group, id: ThreadId) -> &mut Meeting {
        let Meetings { all, of_thread } = &mut self.clusters[id.slot].meetings;
        &mut all[usize::from(of_thread[id.index][group as usize])]
    }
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
        let threads = &mut self.machine.clusters[self.slot].threads[self.members.clone()];
        let mut clock = Clock::default();
        threads.iter().for_each(|thread| clock.join(&thread.clock));
        threads.iter_mut().for_each(|thread| thread.clock.clone_from(&clock));
        (0..self.members.len()).for_each(|index| self.member(index).tick());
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
        if !arrive(cx, group, what, TypeId::of::<T>(), ptr::from_mut(operands).cast())? {
            return Ok(());
        }
        let (meeting, slot) = (cx.machine.meeting(group, cx.id), cx.id.slot);
        let (mut pointers, members) = (mem::take(&mut meeting.operands), meeting.members.clone());
        // SAFETY: each pointer is a member's `&mut T`, as `arrive` has checked, and has the layout
        // of one. That member stays suspended in this function until it is woken below.
        let all =
            unsafe { slice::from_raw_parts_mut(pointers.as_mut_ptr().cast(), pointers.len()) };
        model(&mut Gathering { machine: cx.machine, slot, members: members.clone(), site }, all)?;
        cx.machine.meeting(group, cx.id).operands = pointers;
        members.for_each(|index| cx.machine.wake(ThreadId { slot, index }));
        Ok(())
    });
    suspend(Ok(()));
}

/// Brings the thread's `operands` to its group's meeting, and tells whether it is the last to come.
fn arrive(
    cx: &mut Context,
    group: Group,
    what: &'static str,
    operand_type: TypeId,
    operands: *mut (),
) -> Result<bool, Fault> {
    let (id, place) = (cx.id, cx.place());
    let meeting = cx.machine.meeting(group, id);
    let (first, first_type) = *meeting.first.get_or_insert((place, operand_type));
    // Comparing the addresses first spares comparing the file names.
    let is_same_line = ptr::eq(first.site, place.site) || first.site == place.site;
    if !is_same_line || first_type != operand_type {
        let detail = format!("it waits for {what}, and another member in {first}");
        return Err(cx.fault(FaultKind::Divergence, detail));
    }
    meeting.operands[id.index - meeting.members.start] = operands;
    meeting.arrived += 1;
    let is_last = meeting.arrived == meeting.members.len();
    if is_last {
        (meeting.first, meeting.arrived) = (None, 0);
    } else {
        cx.machine.thread(id).waits_for = Some(what);
    }
    Ok(is_last)
}
