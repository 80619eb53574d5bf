//! Kernels that show what WMMA does.

use super::{Choice, Io, test_kernel};
use falchion_arch::{
    GlobalPtr, SharedPtr, Target, thread, warp,
    wmma::{
        Accumulator, Addend, ColumnMajor, Fragment, MatrixA, MatrixB, RowMajor, Sum,
        WmmaFragmentArray,
    },
};
use falchion_numeric::{bf16, bin1, half_t, s4, u4};

/// Gives `$then!` every multiplication, grouped by kernel as in `every_mma!`.
macro_rules! every_wmma {
    ($then:ident) => {
        $then! {
            wmma_sm75: WmmaSm75 for Sm75, any {
                half_t => half_t, multiply_add: [16 16 16] [32 8 16] [8 32 16];
                half_t => f32, multiply_add: [16 16 16] [32 8 16] [8 32 16];
                i8 => i32, multiply_add: [16 16 16] [32 8 16] [8 32 16];
                u8 => i32, multiply_add: [16 16 16] [32 8 16] [8 32 16];
            }
            wmma_sm80: WmmaSm80 for Sm80, any {
                bf16 => f32, multiply_add: [16 16 16] [32 8 16] [8 32 16];
            }
            wmma_nibbles: WmmaNibbles for Sm75, k_major {
                s4 => i32, multiply_add: [8 8 32];
                u4 => i32, multiply_add: [8 8 32];
            }
            wmma_xor: WmmaXor for Sm75, k_major {
                bin1 => i32, xor_add: [8 8 128];
            }
            wmma_and: WmmaAnd for Sm80, k_major {
                bin1 => i32, multiply_add: [8 8 128];
            }
        }
    };
}

/// Gives `$then!` four variants, which between them load and store each matrix in each order and
/// each memory. Each has a number, a memory, and the orders of A, B, C and D.
macro_rules! every_variant {
    (any, $then:ident!$arguments:tt) => {
        [
            $then!($arguments 0 global RowMajor RowMajor RowMajor ColumnMajor),
            $then!($arguments 1 shared RowMajor ColumnMajor ColumnMajor RowMajor),
            $then!($arguments 2 shared ColumnMajor RowMajor RowMajor ColumnMajor),
            $then!($arguments 3 global ColumnMajor ColumnMajor ColumnMajor RowMajor),
        ]
    };
    (k_major, $then:ident!$arguments:tt) => {
        [
            $then!($arguments 0 global RowMajor ColumnMajor RowMajor ColumnMajor),
            $then!($arguments 1 shared RowMajor ColumnMajor ColumnMajor RowMajor),
            $then!($arguments 2 shared RowMajor ColumnMajor RowMajor ColumnMajor),
            $then!($arguments 3 global RowMajor ColumnMajor ColumnMajor RowMajor),
        ]
    };
}
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use {every_variant, every_wmma};

/// The bytes that each matrix has to itself.
pub(crate) const REGION: u32 = 2048;

/// How one block's matrices A, B, C and D lie in its four regions.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Places {
    /// In bytes, from the first region.
    pub(crate) offsets: [u32; 4],
    pub(crate) strides: [u32; 4],
}

type Regions = [[u32; 4]; REGION as usize / 4];

/// One block's work: the input is its `Places`, and the output its regions.
struct Block {
    places: Places,
    global: GlobalPtr<[u32; 4]>,
    shared: SharedPtr<Regions>,
}

impl Block {
    /// Copies the regions to shared memory, runs `work`, and copies them back if it used those.
    unsafe fn run(io: Io, shared: SharedPtr<Regions>, work: impl FnOnce(&Self) -> bool) {
        let (block, lane) = (u64::from(thread::block_idx_x()), warp::lane_id());
        let global = io.output.cast::<Regions>().add(block).cast::<[u32; 4]>();
        // A run-time step keeps the loops rolled.
        let units = || (lane..REGION / 4).step_by(thread::block_dim_x() as usize);
        // SAFETY: the test gives each block its places and regions, and barriers part the accesses.
        unsafe {
            let [offsets, strides] =
                [0, 1].map(|half| io.input.cast().add(2 * block + half).read());
            units().for_each(|unit| shared.at(unit).write(global.add(unit.into()).read()));
            warp::sync();
            if work(&Self { places: Places { offsets, strides }, global, shared }) {
                warp::sync();
                units().for_each(|unit| global.add(unit.into()).write(shared.at(unit).read()));
            }
        }
    }

    fn global<T>(&self, matrix: usize) -> GlobalPtr<T> {
        self.global.cast::<u8>().add(self.places.offsets[matrix].into()).cast()
    }

    fn shared<T>(&self, matrix: usize) -> SharedPtr<T> {
        self.shared.byte_add(self.places.offsets[matrix]).cast()
    }
}

/// Multiplies if this is the block's variant, and tells whether it did so in shared memory.
macro_rules! multiply {
    (($block:ident $type:ident $sum:ident $method:ident $m:tt $n:tt $k:tt)
     $variant:literal $memory:ident $la:ident $lb:ident $lc:ident $ld:ident) => {
        thread::block_idx_x() % 4 == $variant && {
            let strides = $block.places.strides;
            let a =
                Fragment::<MatrixA<$la>, $type, $m, $n, $k>::load($block.$memory(0), strides[0]);
            let b =
                Fragment::<MatrixB<$lb>, $type, $m, $n, $k>::load($block.$memory(1), strides[1]);
            let mut sums = Fragment::<Accumulator, $sum, $m, $n, $k>::load::<$lc>(
                $block.$memory(2),
                strides[2],
            );
            sums.$method(&a, &b);
            sums.store::<$ld>($block.$memory(3), strides[3]);
            matches!($variant, 1 | 2)
        }
    };
}

macro_rules! kernels {
    ($($entry:ident: $kernel:ident for $target:ident, $orders:ident {
        $($type:ident => $sum:ident, $method:ident: $([$m:tt $n:tt $k:tt])+;)*
    })*) => {$(
        test_kernel! {
            /// Each block runs the chosen multiplication once, in the variant of its index.
            $entry: $kernel {
                const TARGET: Target = Target::$target;
                const THREADS: u32 = 32;
            }
            |choice: Choice, shared: Regions| Block::run(choice.io, shared, |block| {
                let (mut numbers, mut used_shared) = (0.., false);
                $($(if numbers.next() == Some(choice.number) {
                    let used =
                        every_variant!($orders, multiply!(block $type $sum $method $m $n $k));
                    used_shared = used[0] | used[1] | used[2] | used[3];
                })+)*
                used_shared
            })
        }
    )*};
}

every_wmma!(kernels);

type Sums<S> = Fragment<Accumulator, S, 16, 16, 16>;

/// From 16x16 matrices X and Y, writes X + Y, Y + `value`, zeros, and `value` everywhere.
unsafe fn add_and_clear<S: Sum<16, 16, 16> + Addend>(io: Io, value: S) {
    // SAFETY: the test passes two matrices, and room for four.
    unsafe {
        let x = Sums::<S>::load::<RowMajor>(io.input.cast(), 16);
        let y = Sums::<S>::load::<RowMajor>(io.input.cast().add(256), 16);
        let store = |sums: &Sums<S>, index: u64| {
            sums.store::<RowMajor>(io.output.cast().add(256 * index), 16)
        };
        let mut array = WmmaFragmentArray::from([x, y]);
        array += WmmaFragmentArray::from([y, Sums::filled(value)]);
        store(&array[0], 0);
        store(&array[1], 1);
        array.clear();
        array[1].elements_mut().fill(value);
        store(&array[0], 2);
        store(&array[1], 3);
    }
}

/// From 16x16 matrices X and Y, writes the product of X + Y and a matrix of threes.
unsafe fn add_factors(io: Io) {
    type A = Fragment<MatrixA<RowMajor>, half_t, 16, 16, 16>;
    // SAFETY: the test passes two matrices, and room for one.
    unsafe {
        let mut a = WmmaFragmentArray::from([A::load(io.input.cast(), 16)]);
        a += WmmaFragmentArray::from([A::load(io.input.cast().add(256), 16)]);
        let mut sums = Sums::filled(half_t::ZERO);
        sums.multiply_add(&a[0], &Fragment::<MatrixB<ColumnMajor>, _, _, _, _>::filled(THREE));
        sums.store::<RowMajor>(io.output.cast(), 16);
    }
}

const THREE: half_t = half_t::from_f32_const(3.0);

test_kernel! {
    /// Arithmetic on arrays of fragments.
    fragment_arrays: FragmentArrays {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 32;
    }
    |choice: Choice, _: ()| match choice.number {
        0 => add_and_clear(choice.io, THREE),
        1 => add_and_clear(choice.io, 3.0f32),
        2 => add_and_clear(choice.io, 3i32),
        _ => add_factors(choice.io),
    }
}
