//! Kernels that show what wgmma does.

use super::{Choice, Io, test_kernel};
use bytemuck::{Pod, Zeroable};
use core::{array::from_fn, mem::offset_of};
use falchion_arch::{
    GlobalPtr, SharedPtr, Target,
    sparse::Fragment,
    thread, tma,
    wgmma::{Accumulator, Columns, Descriptor, InputType, Left, Major, Width},
};
use falchion_numeric::{bf16, bin1, e4m3, e5m2, half_t, tf32};

/// Gives `$then!` each pair of types with each form that it has, and each width, grouped by
/// kernel. A form is the columns, the [`Source`] of A and the major of B.
macro_rules! every_wgmma {
    ($then:ident) => {
        $then! {
            wgmma_f16: WgmmaF16 {
                half_t * half_t: [32 K K] [64 K Mn] [160 Mn K] [192 Mn Mn]
                    [64 Registers K] [128 Registers Mn] [256 Sparse K] [128 Sparse Mn];
            }
            wgmma_bf16: WgmmaBf16 {
                bf16 * bf16: [256 K K] [256 K Mn] [128 Mn K] [128 Mn Mn]
                    [96 Registers K] [64 Registers Mn] [128 Sparse K] [256 Sparse Mn];
                tf32 * tf32: [224 K K] [64 Registers K];
            }
            wgmma_fp8: WgmmaFp8 {
                e4m3 * e4m3: [128 K K] [64 Registers K] [128 Sparse K];
                e4m3 * e5m2: [64 K K] [64 Registers K] [64 Sparse K];
                e5m2 * e4m3: [64 K K] [64 Registers K] [64 Sparse K];
                e5m2 * e5m2: [192 K K] [64 Registers K] [64 Sparse K];
            }
            wgmma_integers: WgmmaIntegers {
                i8 * i8: [256 K K] [64 Registers K] [128 Sparse K];
                i8 * u8: [64 K K] [64 Registers K] [64 Sparse K];
                u8 * i8: [64 K K] [64 Registers K] [64 Sparse K];
                u8 * u8: [192 K K] [64 Registers K] [64 Sparse K];
                bin1 * bin1: [128 K K] [64 Registers K];
            }
        }
    };
}
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use every_wgmma;

/// Where A is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// In shared memory, with this major.
    K,
    Mn,
    Registers,
    Sparse,
}

/// The 64 rows of A and then up to 256 of B, each of 128 bytes, as they lie in shared memory.
type Tiles = [[u32; 4]; (64 + 256) * 8];

/// What a block reads, for 128 bytes of k.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Input {
    /// The [`Tiles`], in parts of 64 rows.
    pub(crate) tiles: [[[u8; 128]; 64]; 5],
    /// For each thread, the A of each instruction that takes it from registers.
    pub(crate) fragments: [[Fragment; 4]; 128],
    pub(crate) sums: Sums,
}

/// Room for each thread's sums, which is also what a block writes.
pub(crate) type Sums = [[u32; 128]; 128];

/// The block that replaces its sums, where the others add to them.
pub(crate) const REPLACING_BLOCK: u32 = 0;

/// Multiplies in two groups of instructions, which are in flight together.
#[inline(always)]
unsafe fn multiply<A, B, const N: usize>(
    io: Io,
    tiles: SharedPtr<Tiles>,
    source: Source,
    major: Major,
) where
    A: InputType,
    B: InputType<Sum = A::Sum, Family = A::Family>,
    Columns<N>: Width,
{
    let (me, block) = (u64::from(thread::thread_idx_x()), thread::block_idx_x());
    let input = io.input.cast::<Input>().add(block.into()).cast::<u8>();
    let fragments = input.add(offset_of!(Input, fragments) as u64).cast::<u32>().add(20 * me);
    let before = input.add(offset_of!(Input, sums) as u64).cast::<A::Sum>().add(128 * me);
    let after = io.output.cast::<Sums>().add(block.into()).cast::<A::Sum>().add(128 * me);
    let mut sums = Accumulator::<Columns<N>, A::Sum>::zero();
    // SAFETY: the test sizes the buffers, and the tiles are fenced before they are read.
    unsafe {
        let b = Descriptor::new(tiles.at(64 * 8), major);
        let a: [Left; 4] = from_fn(|index| match source {
            Source::K => Descriptor::new(tiles, Major::K).slices()[index],
            Source::Mn => Descriptor::new(tiles, Major::Mn).slices()[index],
            Source::Registers => Left::Registers(read(fragments.add(5 * index as u64))),
            Source::Sparse => Left::Sparse(read(fragments.add(5 * index as u64))),
        });
        for (register, sum) in sums.registers_mut().iter_mut().enumerate() {
            *sum = before.add(register as u64).read();
        }
        let half = if source == Source::Sparse { 1 } else { 2 };
        let mut flight = sums.begin();
        flight.multiply::<A, B>(&a[..half], b, block != REPLACING_BLOCK);
        flight.multiply::<A, B>(&a[half..2 * half], b.slice(2), true);
        flight.finish();
        for (register, &sum) in sums.registers().iter().enumerate() {
            after.add(register as u64).write(sum);
        }
    }
}

#[inline(always)]
unsafe fn read<const N: usize>(words: GlobalPtr<u32>) -> [u32; N] {
    // SAFETY: the words are part of the input.
    from_fn(|index| unsafe { words.add(index as u64).read() })
}

#[inline(always)]
unsafe fn copy_tiles(io: Io, tiles: SharedPtr<Tiles>) {
    let source = io.input.cast::<Input>().add(thread::block_idx_x().into()).cast::<[u32; 4]>();
    for unit in (thread::thread_idx_x()..(64 + 256) * 8).step_by(128) {
        // SAFETY: the input starts with the tiles, and each unit has one thread.
        unsafe { tiles.at(unit).write(source.add(unit.into()).read()) };
    }
    tma::fence_shared_writes();
    thread::sync_threads();
}

macro_rules! kernels {
    ($($entry:ident: $kernel:ident {
        $($a:ident * $b:ident: $([$n:tt $source:ident $major:ident])+;)*
    })*) => {$(
        test_kernel! {
            /// Each block multiplies in the chosen form.
            $entry: $kernel {
                const TARGET: Target = Target::Sm90a;
                const THREADS: u32 = 128;
            }
            |choice: Choice, tiles: Tiles| {
                copy_tiles(choice.io, tiles);
                let mut numbers = 0..;
                $($(if numbers.next() == Some(choice.number) {
                    multiply::<$a, $b, $n>(choice.io, tiles, Source::$source, Major::$major);
                })+)*
            }
        }
    )*};
}

every_wgmma!(kernels);
