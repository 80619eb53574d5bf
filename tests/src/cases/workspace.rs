//! A plan's scratch memory.

use crate::{
    harness::Outcome,
    subject::{ROWS, Subject, split_k},
};
use falchion::{Error, Workspace};
use falchion_reference::Case;

pub(super) fn workspace_is_only_scratch(subject: Subject) -> Outcome {
    let (device, subject) = (subject.device, subject.scheduled(split_k(2)));
    // It holds partial sums, and a copy of B, which few kernels read in place.
    let case = Case::new(9, 7, subject.step() + 13).place(ROWS, ROWS.offset(1), ROWS);
    let stage = |seed| subject.stage(case.seed(seed), subject.wide());
    let plan = stage(0)?.plan()?;
    let (size, streams) = (plan.workspace_size(), [device.stream()?, device.stream()?]);

    let dirty = device.upload(&vec![0xFFu8; size], (1, size))?;
    // SAFETY: `dirty` outlives these, has room for each, and is used for nothing else.
    let borrow =
        |bytes| unsafe { Workspace::from_raw_parts(&streams[0], dirty.view().address(), bytes) };
    let mut workspace = borrow(size)?;
    for seed in 1..=3 {
        let mut staged = stage(seed)?;
        staged.launch(&plan, &mut workspace)?;
        staged.check()?;
    }
    if let Some(less) = size.checked_sub(1) {
        let refusal = stage(0)?.launch(&plan, &mut borrow(less)?);
        assert!(matches!(refusal, Err(Error::WorkspaceTooSmall { needed, .. }) if needed == size));
    } else {
        assert!(subject.kernel.name().contains("tiny"), "only those neither copy nor cut");
    }

    let mut staged = [stage(4)?, stage(5)?];
    let mut workspaces = [plan.workspace(&streams[0])?, plan.workspace(&streams[1])?];
    for which in (0..subject.sized(200, 2)).map(|launch| launch % 2) {
        staged[which].launch(&plan, &mut workspaces[which])?;
    }
    for staged in staged {
        staged.check()?;
    }
    Ok(())
}
