//! Kernels that show what `mma.sync` and `ldmatrix` do.

use super::{Choice, Io, test_kernel};
use bytemuck::{Pod, Zeroable};
use falchion_arch::{
    GlobalPtr, SharedPtr, Target, matrix,
    mma::{And, Atom, Mma, Product, SparseProduct, Xor},
    thread, warp,
};
use falchion_numeric::{bf16, bin1, e4m3, e5m2, half_t, s4, tf32, u4};

/// Gives `$then!` every instruction, grouped by kernel. Those that Hopper only emulates have
/// kernels of their own, so that a driver that refuses them still loads the rest.
macro_rules! every_mma {
    ($then:ident) => {
        $then! {
            mma_sm75: MmaSm75 for Sm75 {
                half_t * half_t => half_t, Product: [16 8 8];
                half_t * half_t => f32, Product: [16 8 8];
                i8 * i8 => i32, Product: [8 8 16];
                i8 * u8 => i32, Product: [8 8 16];
                u8 * i8 => i32, Product: [8 8 16];
                u8 * u8 => i32, Product: [8 8 16];
            }
            mma_sm80: MmaSm80 for Sm80 {
                half_t * half_t => half_t, Product: [16 8 16];
                half_t * half_t => f32, Product: [16 8 16];
                bf16 * bf16 => f32, Product: [16 8 8] [16 8 16];
                tf32 * tf32 => f32, Product: [16 8 4] [16 8 8];
                f64 * f64 => f64, Product: [8 8 4];
                i8 * i8 => i32, Product: [16 8 16] [16 8 32];
                i8 * u8 => i32, Product: [16 8 16] [16 8 32];
                u8 * i8 => i32, Product: [16 8 16] [16 8 32];
                u8 * u8 => i32, Product: [16 8 16] [16 8 32];
                bin1 * bin1 => i32, And: [8 8 128] [16 8 128] [16 8 256];
            }
            mma_sparse: MmaSparse for Sm80 {
                half_t * half_t => f32, SparseProduct: [16 8 32];
                bf16 * bf16 => f32, SparseProduct: [16 8 32];
                i8 * i8 => i32, SparseProduct: [16 8 64];
                i8 * u8 => i32, SparseProduct: [16 8 64];
                u8 * i8 => i32, SparseProduct: [16 8 64];
                u8 * u8 => i32, SparseProduct: [16 8 64];
            }
            mma_sm89: MmaSm89 for Sm89 {
                e4m3 * e4m3 => f32, Product: [16 8 32];
                e4m3 * e5m2 => f32, Product: [16 8 32];
                e5m2 * e4m3 => f32, Product: [16 8 32];
                e5m2 * e5m2 => f32, Product: [16 8 32];
            }
            mma_sm90: MmaSm90 for Sm90 {
                f64 * f64 => f64, Product: [16 8 4] [16 8 8] [16 8 16];
            }
            mma_nibbles_sm75: MmaNibblesSm75 for Sm75 {
                s4 * s4 => i32, Product: [8 8 32];
                s4 * u4 => i32, Product: [8 8 32];
                u4 * s4 => i32, Product: [8 8 32];
                u4 * u4 => i32, Product: [8 8 32];
            }
            mma_nibbles_sm80: MmaNibblesSm80 for Sm80 {
                s4 * s4 => i32, Product: [16 8 32] [16 8 64];
                s4 * u4 => i32, Product: [16 8 32] [16 8 64];
                u4 * s4 => i32, Product: [16 8 32] [16 8 64];
                u4 * u4 => i32, Product: [16 8 32] [16 8 64];
            }
            mma_xor_sm75: MmaXorSm75 for Sm75 {
                bin1 * bin1 => i32, Xor: [8 8 128];
            }
            mma_xor_sm80: MmaXorSm80 for Sm80 {
                bin1 * bin1 => i32, Xor: [16 8 128] [16 8 256];
            }
        }
    };
}
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) use every_mma;

/// Room for one lane's part of any operand.
pub(crate) type Slot = [u8; 64];

/// Each thread reads slots of A, B and the sums, and writes a slot of sums.
unsafe fn multiply<I: Atom>(io: Io) {
    let me = u64::from(thread::index_1d());
    let slot = |operand| io.input.cast::<Slot>().add(3 * me + operand);
    let (mut a, mut b) = (I::FragmentA::zeroed(), I::FragmentB::zeroed());
    let mut sums = I::Sums::zeroed();
    // SAFETY: the test gives each thread its slots.
    unsafe {
        read(slot(0), a.as_mut());
        read(slot(1), b.as_mut());
        read(slot(2), sums.as_mut());
        I::multiply(&a, &b, &mut sums);
        for (index, &sum) in sums.as_ref().iter().enumerate() {
            io.output.cast::<Slot>().add(me).cast().add(index as u64).write(sum);
        }
    }
}

unsafe fn read<T: Pod>(slot: GlobalPtr<Slot>, values: &mut [T]) {
    for (index, value) in values.iter_mut().enumerate() {
        // SAFETY: every fragment fits its slot.
        *value = unsafe { slot.cast::<T>().add(index as u64).read() };
    }
}

macro_rules! kernels {
    ($($entry:ident: $kernel:ident for $target:ident {
        $($a:ident * $b:ident => $sum:ident, $operation:ident: $([$m:tt $n:tt $k:tt])+;)*
    })*) => {$(
        test_kernel! {
            /// Each block runs the chosen instruction once.
            $entry: $kernel {
                const TARGET: Target = Target::$target;
                const THREADS: u32 = 32;
            }
            |choice: Choice, _: ()| {
                let mut numbers = 0..;
                $($(if numbers.next() == Some(choice.number) {
                    multiply::<Mma<$a, $b, $sum, $m, $n, $k, $operation>>(choice.io);
                })+)*
            }
        }
    )*};
}

every_mma!(kernels);

/// Where the row that `lane` names lies among the 32 of `load_matrices`.
pub(crate) fn scattered(lane: u32) -> u32 {
    (lane * 11 + 5) % 32
}

unsafe fn load<const N: usize>(is_transposed: bool, row: SharedPtr<[u16; 8]>) -> [u32; 4] {
    // SAFETY: every lane names a row that was written before the barrier.
    let pairs: [u32; N] =
        unsafe { if is_transposed { matrix::load_transposed(row) } else { matrix::load(row) } };
    core::array::from_fn(|index| if index < N { pairs[index] } else { 0 })
}

test_kernel! {
    /// Loads 1, 2 or 4 matrices, by the choice's half, and transposed if it is odd. Each lane reads
    /// a row and writes four words.
    load_matrices: LoadMatrices {
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 32;
    }
    |choice: Choice, rows: [[u16; 8]; 32]| {
        let (Choice { io, number }, lane) = (*choice, warp::lane_id());
        rows.at(lane).write(io.input.cast().add(lane.into()).read());
        warp::sync();
        let (is_transposed, row) = (number % 2 == 1, rows.at(scattered(lane)));
        io.output.cast().add(lane.into()).write(match number / 2 {
            1 => load::<1>(is_transposed, row),
            2 => load::<2>(is_transposed, row),
            _ => load::<4>(is_transposed, row),
        });
    }
}
