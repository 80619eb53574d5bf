//! `cp.async` in each width, and with a barrier.

use super::{Choice, Io, test_kernel};
use bytemuck::Pod;
use falchion_arch::{
    SharedPtr, Target, async_copy, field,
    mbarrier::{Mbarrier, Phase},
    thread,
};

pub(crate) const COPIERS: u32 = 64;
/// The units that each thread copies, each in a group of its own.
pub(crate) const GROUPS: u32 = 3;

/// Whether the unit with this index is copied, and not filled with zeros.
pub(crate) const fn is_inside(unit: u32) -> bool {
    unit % 5 != 2
}

test_kernel! {
    /// Copies units of `number` bytes over a pattern, and writes each group out in reverse as soon
    /// as a wait covers it.
    copies: Copies {
        const TARGET: Target = Target::Sm80;
        const THREADS: u32 = COPIERS;
    }
    |choice: Choice, shared: [[u32; 4]; (GROUPS * COPIERS) as usize]| match choice.number {
        4 => copy_in_groups::<u32>(choice.io, shared.cast(), u32::MAX),
        8 => copy_in_groups(choice.io, shared.cast(), [u32::MAX; 2]),
        _ => copy_in_groups(choice.io, shared.cast(), [u32::MAX; 4]),
    }
}

#[repr(C)]
pub(crate) struct Landing {
    landed: Mbarrier,
    words: [u32; COPIERS as usize],
}

test_kernel! {
    /// Each thread copies a word, or zeros, over a pattern, and arrives. It writes the words out in reverse.
    arriving_copies: ArrivingCopies {
        const TARGET: Target = Target::Sm90;
        const THREADS: u32 = COPIERS;
    }
    |choice: Choice, shared: Landing| {
        let (landed, words) = (field!(shared, Landing, landed), field!(shared, Landing, words));
        let (io, me) = (choice.io, thread::thread_idx_x());
        words.at(me).write(u32::MAX);
        if me == 0 {
            landed.init(COPIERS);
        }
        thread::sync_threads();
        async_copy::copy_in_phase(words.at(me), io.input.add(me.into()), is_inside(me), landed);
        async_copy::arrive_once_landed(landed);
        landed.wait(Phase::FIRST);
        io.output.add(me.into()).write(words.at(COPIERS - 1 - me).read());
    }
}

#[inline(always)]
unsafe fn copy_in_groups<T: Pod>(
    io: Io,
    units: SharedPtr<[T; (GROUPS * COPIERS) as usize]>,
    pattern: T,
) {
    let me = thread::thread_idx_x();
    // SAFETY: each unit has one writer, and is read after that thread's wait and a barrier.
    unsafe {
        (0..GROUPS).for_each(|group| units.at(group * COPIERS + me).write(pattern));
        thread::sync_threads();
        for unit in (0..GROUPS).map(|group| group * COPIERS + me) {
            async_copy::copy(units.at(unit), io.input.cast().add(unit.into()), is_inside(unit));
            async_copy::commit();
        }
        // An empty group counts too.
        async_copy::commit();
        let write_out = |group: u32| {
            thread::sync_threads();
            let value = units.at((group + 1) * COPIERS - 1 - me).read();
            io.output.cast().add((group * COPIERS + me).into()).write(value);
        };
        async_copy::wait::<3>();
        write_out(0);
        async_copy::wait::<2>();
        write_out(1);
        async_copy::wait::<1>();
        write_out(2);
        async_copy::wait::<0>();
    }
}
