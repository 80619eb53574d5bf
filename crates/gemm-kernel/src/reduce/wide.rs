//! Integer sums that may not fit 32 bits, and outputs of 64.
//!
//! Tensor cores sum in `i32`. So every tile of such a GEMM is cut along k into pieces whose sums are
//! sure to fit, and the pieces are added up here.

use super::params::{CutTile, ReduceParams};
use crate::{
    accumulator::{PATCH_COLUMNS, PATCH_ROWS},
    kernel::signature,
    math::xor_from_and,
    writer::{Output, Tensor},
};
use falchion_arch::{Kernel, Param, SharedPtr, Target, field, thread};
use falchion_epilogue::{Epilogue, IntOrFloat, IntegerCombination, Position};
use falchion_numeric::{ElementType, Number};

/// The largest k at which no sum of products of these `operands` can leave `i32`, if one of them
/// `is_sparse` or neither is. It is `usize::MAX` for floats.
///
/// ```
/// use falchion_gemm_kernel::longest_i32_k;
/// use falchion_numeric::ElementType::{S8, U8};
///
/// assert_eq!(longest_i32_k([U8, U8], false), 33_025);
/// assert_eq!(longest_i32_k([S8, S8], false), 131_071);
/// assert_eq!(longest_i32_k([U8, U8], true), 66_049);
/// ```
pub fn longest_i32_k(operands: [ElementType; 2], is_sparse: bool) -> usize {
    let largest_magnitude = |element| match element {
        ElementType::U8 => Some(255),
        ElementType::S8 => Some(128),
        ElementType::U4 => Some(15),
        ElementType::S4 => Some(8),
        ElementType::B1 => Some(1),
        _ => None,
    };
    let [Some(a), Some(b)] = operands.map(largest_magnitude) else { return usize::MAX };
    let terms = i32::MAX as usize / (a * b);
    if is_sparse { terms / 2 * 4 + terms % 2 } else { terms }
}

/// As [`Reduce`](super::Reduce), in the same blocks, for the stock epilogue on sums of 64 bits.
#[derive(Debug)]
pub struct WideReduce;

type Stock = ReduceParams<IntegerCombination>;

impl Kernel for WideReduce {
    type Params = Stock;
    type Shared = ();

    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = 256;
    const TRAITS: &[&[u32]] = &[&signature::<IntegerCombination>()];

    #[inline(always)]
    unsafe fn run(params: Param<'_, Stock>, _: SharedPtr<()>) {
        let (output, tile) = (field!(params, Stock, output), params.own_tile());
        let epilogue = &output.epilogue;
        let mut index = thread::thread_idx_x();
        while index < PATCH_ROWS * PATCH_COLUMNS {
            let row = thread::block_idx_y() * PATCH_ROWS + index / PATCH_COLUMNS;
            let column = thread::block_idx_x() * PATCH_COLUMNS + index % PATCH_COLUMNS;
            let at = tile.origin.moved(row, column);
            index += Self::THREADS;
            if column >= output.slots.tile[1] || !output.is_inside(at) {
                continue;
            }
            // SAFETY: each piece has stored every patch that starts inside the output. `at` is
            // inside every input and the output, and no other thread has it.
            unsafe {
                let sum = total(params.get(), &tile, [row, column]);
                let input = |index: usize| Output::input(output, index, at);
                if epilogue.is_exact() {
                    let result = epilogue.exact_of_wide(sum, |index| integer(&input(index), at));
                    store(&output.outputs[0], at, result, |it| it.convert::<i32>().into(), true);
                } else {
                    let result = epilogue.rounded_of_wide(sum, |index| float(&input(index), at));
                    store(&output.outputs[0], at, result, Into::into, false);
                }
            }
        }
    }
}

/// The true sum at a `row` and `column` of a `tile`.
///
/// # Safety
/// Its slots are written there.
#[inline(always)]
pub(super) unsafe fn total<E: Epilogue>(
    params: &ReduceParams<E>,
    tile: &CutTile,
    [row, column]: [u32; 2],
) -> i64 {
    let piece = |slot| params.output.slots.at::<i32>(Position::new(slot, row, column));
    // SAFETY: the slots are written here, and what passes over the operands left is live for as long as they are.
    unsafe {
        let read = |slot| i64::from(piece(slot).read());
        let sum = tile.rest.clone().fold(read(tile.first), |sum, slot| sum + read(slot));
        if params.bit_counts[0].base.address() == 0 {
            return sum - params.zero_points.correction(tile.origin.moved(row, column));
        }
        // A count of bits is at most k, which fits.
        let mut count = [sum as i32];
        xor_from_and(&mut count, &params.bit_counts, tile.origin.moved(row, column));
        count[0].into()
    }
}

/// # Safety
/// `at` is inside `input`, which has an integer type.
#[inline(always)]
unsafe fn integer(input: &Tensor, at: Position) -> i64 {
    // SAFETY: `at` is inside it.
    unsafe {
        match input.element {
            ElementType::S64 => input.pointer(at).cast().read(),
            _ => input.get::<IntOrFloat>(at, true).int().into(),
        }
    }
}

/// # Safety
/// `at` is inside `input`.
#[inline(always)]
unsafe fn float(input: &Tensor, at: Position) -> f32 {
    // SAFETY: `at` is inside it.
    unsafe {
        match input.element {
            ElementType::S64 => input.pointer(at).cast::<i64>().read() as f32,
            _ => input.get::<IntOrFloat>(at, false).float(),
        }
    }
}

/// Stores the nearest to `result` that `output` has. For 32 bits or fewer it is first `narrowed`.
///
/// # Safety
/// `at` is inside `output`, and no other thread stores there.
#[inline(always)]
unsafe fn store<T: Number>(
    output: &Tensor,
    at: Position,
    result: T,
    narrowed: impl Fn(T) -> IntOrFloat,
    is_exact: bool,
) {
    // SAFETY: the element is inside it, and is this thread's alone.
    unsafe {
        match output.element {
            ElementType::S64 => output.pointer(at).cast().write(result.convert::<i64>()),
            _ => output.set(at, narrowed(result), is_exact, WideReduce::TARGET),
        }
    }
}
