//! Kernels that show what the portable instructions do.

use super::{Io, test_kernel};
use bytemuck::Pod;
use falchion_arch::{SharedPtr, Target, thread, warp};
use falchion_numeric::{Float, Float16, bf16, half_t, math};

fn global_index() -> u64 {
    u64::from(thread::block_idx_x() * thread::block_dim_x() + thread::thread_idx_x())
}

/// Every conversion of the three floats that `bits` are, as the kernel below stores them.
pub(crate) fn conversions_of(bits: [u32; 4]) -> [[u32; 4]; 2] {
    let [x, y, z, _] = bits.map(f32::from_bits);
    let singles = bytemuck::cast([half_t::round_from(x).to_bits(), bf16::round_from(x).to_bits()]);
    let widened =
        [half_t::from_bits(bits[3] as u16).as_f32(), bf16::from_bits(bits[3] as u16).as_f32()];
    [
        [singles, half_t::round_pair(x, y), bf16::round_pair(x, y), 0],
        [widened[0], widened[1], math::fma(x, y, z), 0.0].map(f32::to_bits),
    ]
}

test_kernel! {
    /// Four words in and eight out, for each thread.
    conversions: Conversions {
        const TARGET: Target = Target::Sm80;
        const THREADS: u32 = 256;
    }
    |io: Io, _: ()| {
        let results = conversions_of(io.input.cast().add(global_index()).read());
        io.output.cast().add(2 * global_index()).write(results[0]);
        io.output.cast().add(2 * global_index() + 1).write(results[1]);
    }
}

test_kernel! {
    /// Four words for each thread.
    indices: Indices {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 96;
    }
    |io: Io, _: ()| {
        let first_of_warp = warp::uniform(thread::thread_idx_x());
        let words = [thread::grid_dim_x(), warp::lane_id(), warp::index(), first_of_warp];
        io.output.cast().add(global_index()).write(words);
    }
}

/// Reverses 64 values of type `T` through shared memory, into 1 KiB `part` of the output.
unsafe fn reverse<T: Pod>(io: &Io, shared: SharedPtr<[[u32; 4]; 64]>, part: u64) {
    let (me, shared) = (thread::thread_idx_x(), shared.cast::<[T; 64]>());
    // SAFETY: the buffers have room for 64 of the widest type, and barriers part the accesses.
    unsafe {
        shared.at(me).write(io.input.cast::<T>().add(me.into()).read());
        thread::sync_threads();
        io.output.add(256 * part).cast::<T>().add(me.into()).write(shared.at(63 - me).read());
        thread::sync_threads();
    }
}

test_kernel! {
    /// Moves values of every width.
    widths: Widths {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 64;
    }
    |io: Io, shared: [[u32; 4]; 64]| {
        reverse::<u8>(&io, shared, 0);
        reverse::<u16>(&io, shared, 1);
        reverse::<u32>(&io, shared, 2);
        reverse::<u64>(&io, shared, 3);
        reverse::<[u32; 4]>(&io, shared, 4);
        reverse::<[u32; 2]>(&io, shared, 5);
        reverse::<[u64; 2]>(&io, shared, 6);
    }
}

test_kernel! {
    /// Writes three lines, gives up the middle one, and writes that again.
    discard: Discard {
        const TARGET: Target = Target::Sm80;
        const THREADS: u32 = 96;
    }
    |io: Io, _: ()| {
        let me = thread::thread_idx_x();
        io.output.add(me.into()).write(me);
        thread::sync_threads();
        if me == 0 {
            io.output.add(32).discard_line();
            thread::device_fence();
        }
        thread::sync_threads();
        if me < 32 {
            io.output.add((32 + me).into()).write(1000 + me);
        }
    }
}

test_kernel! {
    /// Each block doubles what the one before it wrote and adds one, in pairs of a value and a flag.
    relay: Relay {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 1;
    }
    |io: Io, _: ()| {
        let block = u64::from(thread::block_idx_x());
        let mut value = 0;
        if block > 0 {
            io.output.add(2 * block - 1).wait_for(1);
            value = io.output.add(2 * block - 2).read();
        }
        io.output.add(2 * block).write(2 * value + 1);
        io.output.add(2 * block + 1).publish(1);
    }
}

test_kernel! {
    /// Fills a multiprocessor's shared memory until the input is raised, and then raises the output.
    hog: Hog {
        const TARGET: Target = Target::Sm90a;
        const THREADS: u32 = 1;
    }
    |io: Io, _: [u8; 227 << 10]| {
        io.input.wait_for(1);
        io.output.publish(1);
    }
}

test_kernel! {
    /// Lets every [`Hog`] go.
    release: Release {
        const TARGET: Target = Target::Sm90a;
        const THREADS: u32 = 1;
    }
    |io: Io, _: ()| io.input.publish(1)
}
