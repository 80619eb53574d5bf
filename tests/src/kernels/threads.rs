//! Kernels that show what the functions of `thread` and `warp` do.

use super::{Choice, test_kernel};
use falchion_arch::{Target, thread, warp};

test_kernel! {
    /// Five groups of four words for each thread.
    coordinates: Coordinates {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 40;
    }
    |choice: Choice, _: ()| {
        let groups = choice.io.output.cast().add(5 * u64::from(thread::index()));
        let write = |group, thread::Vec3 { x, y, z }, w| groups.add(group).write([x, y, z, w]);
        write(0, thread::thread_idx(), thread::index_1d());
        write(1, thread::block_idx(), thread::index_2d().x);
        write(2, thread::block_dim(), thread::index_2d().y);
        write(3, thread::grid_dim(), thread::warp_size());
        write(4, thread::index_3d(), thread::first().into());
    }
}

test_kernel! {
    /// Each thread votes with a word of the input. It writes the tally, and the vote of the
    /// thread opposite, which it learns through shared memory and the barrier that is chosen.
    votes: Votes {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 96;
    }
    |choice: Choice, shared: [u32; 96]| {
        let (Choice { io, number }, me) = (*choice, thread::thread_idx_x());
        let vote = io.input.add(thread::index().into()).read();
        shared.at(me).write(vote);
        let tally = match number {
            0 => thread::sync_threads_count(vote),
            1 => thread::sync_threads_and(vote),
            _ => thread::sync_threads_or(vote),
        };
        io.output.cast().add(thread::index().into()).write([tally, shared.at(95 - me).read()]);
    }
}

test_kernel! {
    /// Each thread learns the index of the lane two away, through a barrier of the lanes of its own
    /// parity. The even lanes meet from two different lines, and then once more.
    masked_barriers: MaskedBarriers {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 64;
    }
    |choice: Choice, shared: [u32; 64]| {
        const EVEN: u32 = 0x5555_5555;
        let me = thread::thread_idx_x();
        shared.at(me).write(me);
        match me % 4 {
            0 => warp::sync_warp(EVEN),
            _ => warp::sync_warp(EVEN << (me % 2)),
        }
        choice.io.output.add(me.into()).write(shared.at(me ^ 2).read());
        if me.is_multiple_of(2) {
            warp::sync_warp(EVEN);
            shared.at(me).write(0);
        }
    }
}

test_kernel! {
    /// Each thread writes the index of its partner under each of the 32 masks.
    exchanges: Exchanges {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 64;
    }
    |choice: Choice, _: ()| {
        let me = thread::thread_idx_x();
        for mask in 0..32 {
            choice.io.output.add((32 * me + mask).into()).write(warp::exchange(me, mask));
        }
    }
}

test_kernel! {
    /// Each thread writes whether its warp has the thread of each index below 40.
    warp_votes: WarpVotes {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 64;
    }
    |choice: Choice, _: ()| {
        let me = thread::thread_idx_x();
        for index in 0..40 {
            choice.io.output.add((40 * me + index).into()).write(warp::any(me == index).into());
        }
    }
}

test_kernel! {
    /// Each thread lowers one of four 64-bit words to its own word of the input.
    minima: Minima {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 64;
    }
    |choice: Choice, _: ()| {
        let me = u64::from(thread::index_1d());
        choice.io.output.cast::<u64>().add(me % 4).lower_to(choice.io.input.cast().add(me).read());
    }
}

test_kernel! {
    /// Each block but the last passes a word to the next, with a fence of its own before the flag.
    fences: Fences {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 1;
    }
    |choice: Choice, _: ()| {
        let block = thread::block_idx_x();
        let mine = choice.io.output.add(2 * u64::from(block));
        let mut value = 0;
        if block > 0 {
            let previous = choice.io.output.add(2 * u64::from(block - 1));
            previous.add(1).wait_for(1);
            value = previous.read();
        }
        thread::nanosleep(100);
        mine.write(value + 10);
        match block {
            0 => thread::grid_fence(),
            1 => thread::device_fence(),
            _ => thread::system_fence(),
        }
        mine.add(1).publish(1);
    }
}

test_kernel! {
    /// Traces a message whose argument, if it were evaluated, would write 1 to the output.
    traces: Traces {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 1;
    }
    |choice: Choice, _: ()| {
        let evaluate = || choice.io.output.write(1);
        falchion_arch::trace!("{:?}", evaluate());
    }
}
