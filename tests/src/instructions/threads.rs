//! The functions of `thread` and `warp`, and the trace macro.

use super::{Subject, report};
use crate::{
    harness::{Outcome, Suite},
    kernels::threads as kernels,
};
use falchion::Device;
use std::fmt::Debug;

pub(super) fn add(suite: &mut Suite) {
    let only = |kernel| Subject { kernel, number: 0 };
    only(&kernels::coordinates).add(suite, "thread::coordinates", coordinates);
    only(&kernels::fences).add(suite, "thread::fences", fences);
    only(&kernels::masked_barriers).add(suite, "warp::sync_warp", masked_barriers);
    only(&kernels::exchanges).add(suite, "warp::exchange", exchanges);
    only(&kernels::warp_votes).add(suite, "warp::any", warp_votes);
    only(&kernels::minima).add(suite, "global::lower_to", minima);
    suite.on_gpu("instructions::trace_evaluates_nothing", move |gpu| {
        check_each(only(&kernels::traces).run(gpu, [1; 3], &[0u32], &[0u32])?, |_| 0)
    });
    for (number, name) in (0..).zip(["count", "and", "or"]) {
        let subject = Subject { kernel: &kernels::votes, number };
        subject.add(suite, &format!("thread::sync_threads_{name}"), votes);
    }
}

fn check_each<T: PartialEq + Debug>(found: Vec<T>, expected: impl Fn(u32) -> T) -> Outcome {
    report((0..).zip(found).filter_map(|(thread, found)| {
        let expected = expected(thread);
        (found != expected).then(|| format!("thread {thread}: {found:?}, not {expected:?}"))
    }))
}

fn coordinates(device: &Device, subject: Subject) -> Outcome {
    let found = subject.run(device, [2, 3, 4], &[0u32], &[[[u32::MAX; 4]; 5]; 24 * 40])?;
    check_each(found, |index| {
        let (thread, block) = (index % 40, index / 40);
        let (x, y, z) = (block % 2, block / 2 % 3, block / 6);
        let along_x = 40 * x + thread;
        [
            [thread, 0, 0, along_x],
            [x, y, z, along_x],
            [40, 1, 1, y],
            [2, 3, 4, 32],
            [along_x, y, z, u32::from(index == 0)],
        ]
    })
}

/// In the four blocks, no thread, one, all but one, and all vote yes.
fn votes(device: &Device, subject: Subject) -> Outcome {
    let vote = |index: u32| {
        let is_yes = [false, index % 96 == 70, index % 96 != 33, true][index as usize / 96];
        u32::from(is_yes) * 2 * index
    };
    let input: Vec<_> = (0..4 * 96).map(vote).collect();
    let found = subject.run(device, [4, 1, 1], &input, &[[u32::MAX; 2]; 4 * 96])?;
    let tallies = [[0, 1, 95, 96], [0, 0, 0, 1], [0, 1, 1, 1]][subject.number as usize];
    check_each(found, |index| {
        [tallies[index as usize / 96], vote(index / 96 * 96 + 95 - index % 96)]
    })
}

fn masked_barriers(device: &Device, subject: Subject) -> Outcome {
    check_each(subject.run(device, [1; 3], &[0u32], &[u32::MAX; 64])?, |thread| thread ^ 2)
}

fn exchanges(device: &Device, subject: Subject) -> Outcome {
    let found = subject.run(device, [1; 3], &[0u32], &[[u32::MAX; 32]; 64])?;
    check_each(found, |thread| std::array::from_fn(|mask| thread ^ mask as u32))
}

fn warp_votes(device: &Device, subject: Subject) -> Outcome {
    let found = subject.run(device, [1; 3], &[0u32], &[[u32::MAX; 40]; 64])?;
    check_each(found, |thread| std::array::from_fn(|it| u32::from(it as u32 / 32 == thread / 32)))
}

/// Half of the values have their top bit set, which a signed comparison would take for the least.
fn minima(device: &Device, subject: Subject) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<_> = (0..4 * 64).map(|_| random.u64(..)).collect();
    let before = [u64::MAX, 1 << 63, 1 << 32, 0];
    check_each(subject.run(device, [4, 1, 1], &input, &before)?, |word| {
        input[word as usize..].iter().step_by(4).fold(before[word as usize], |a, &b| a.min(b))
    })
}

fn fences(device: &Device, subject: Subject) -> Outcome {
    let found = subject.run(device, [4, 1, 1], &[0u32], &[[0u32; 2]; 4])?;
    check_each(found, |block| [10 * (block + 1), 1])
}
