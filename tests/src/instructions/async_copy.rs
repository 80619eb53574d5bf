//! `cp.async`: its widths, its zero fill, its groups and its arrival at a barrier.

use super::{Subject, report};
use crate::{
    harness::{Outcome, Suite},
    kernels::async_copy::{COPIERS, GROUPS, arriving_copies, copies, is_inside},
};
use falchion::Device;

pub(super) fn add(suite: &mut Suite) {
    for bytes in [4, 8, 16] {
        let subject = Subject { kernel: &copies, number: bytes };
        subject.add(suite, &format!("async_copy::{bytes}_bytes"), copies_in_groups);
    }
    let subject = Subject { kernel: &arriving_copies, number: 0 };
    subject.add(suite, "async_copy::arrival", a_barrier_waits_for_copies);
}

fn a_barrier_waits_for_copies(device: &Device, subject: Subject) -> Outcome {
    let input: Vec<u32> = (1..=COPIERS).collect();
    let found = subject.run(device, [1; 3], &input, &[u32::MAX; COPIERS as usize])?;
    let expected = (0..COPIERS).rev().map(|word| if is_inside(word) { word + 1 } else { 0 });
    assert_eq!(found, Vec::from_iter(expected));
    Ok(())
}

fn copies_in_groups(device: &Device, subject: Subject) -> Outcome {
    let words = subject.number / 4;
    let input: Vec<u32> = (1..=GROUPS * COPIERS * words).collect();
    let found = subject.run(device, [1; 3], &input, &vec![u32::MAX; input.len()])?;
    report((0..).zip(found).filter_map(|(index, found)| {
        let (group, thread) = (index / words / COPIERS, index / words % COPIERS);
        let unit = (group + 1) * COPIERS - 1 - thread;
        let expected = if is_inside(unit) { unit * words + index % words + 1 } else { 0 };
        (found != expected).then(|| format!("word {index}: {found}, not {expected}"))
    }))
}
