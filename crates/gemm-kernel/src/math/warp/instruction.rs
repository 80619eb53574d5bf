//! One `mma.sync` instruction for a type, standing for those for its other format too.

use super::variant::Variant;
use crate::{operand_type::OperandType, options::BitOp};
use bytemuck::{Zeroable, cast, cast_slice, cast_slice_mut};
use falchion_arch::mma::{Atom, Mma, Product, SparseProduct, Xor};
use falchion_numeric::ElementType;

/// An [`Atom`] whose A and B have one type.
pub trait Instruction: Atom<A: OperandType> {
    /// What it does with them.
    type Operation: Operation;

    /// Adds to `sums` the product of operands in these variants.
    fn multiply_as<A: Variant, B: Variant>(
        a: &Self::FragmentA,
        b: &Self::FragmentB,
        sums: &mut Self::Sums,
    );
}

/// What an instruction does with its operands.
pub trait Operation {
    /// Whether it counts the bits that differ.
    const IS_XOR: bool = false;
    /// What it gives of bits.
    const BIT_OPS: &[BitOp] =
        if Self::IS_XOR { &[BitOp::Xor, BitOp::SignDot] } else { &[BitOp::And] };
}

impl Operation for Product {}
impl Operation for SparseProduct {}
impl Operation for Xor {
    const IS_XOR: bool = true;
}

impl<T: OperandType, S, const M: u32, const N: u32, const K: u32, O: Operation> Instruction
    for Mma<T, T, S, M, N, K, O>
where
    Self: Atom<A = T>,
    Mma<T, T::OtherFormat, S, M, N, K, O>: Atom,
    Mma<T::OtherFormat, T, S, M, N, K, O>: Atom,
    Mma<T::OtherFormat, T::OtherFormat, S, M, N, K, O>: Atom,
{
    type Operation = O;

    #[inline(always)]
    fn multiply_as<A: Variant, B: Variant>(
        a: &Self::FragmentA,
        b: &Self::FragmentB,
        sums: &mut Self::Sums,
    ) {
        let multiply =
            |sums: &mut Self::Sums| match const { (A::IS_OTHER_FORMAT, B::IS_OTHER_FORMAT) } {
                (false, false) => Self::multiply(a, b, sums),
                (false, true) => {
                    multiply_with::<Self, Mma<T, T::OtherFormat, S, M, N, K, O>>(a, b, sums)
                }
                (true, false) => {
                    multiply_with::<Self, Mma<T::OtherFormat, T, S, M, N, K, O>>(a, b, sums)
                }
                (true, true) => multiply_with::<
                    Self,
                    Mma<T::OtherFormat, T::OtherFormat, S, M, N, K, O>,
                >(a, b, sums),
            };
        if const { !matches!(T::TYPE, ElementType::E4m3 | ElementType::E5m2) } {
            return multiply(sums);
        }
        // The tensor core would keep only 14 bits of a running sum. Here the four additions that
        // avoid that hide behind the instruction, so there is no fast form.
        let mut short = Self::Sums::zeroed();
        multiply(&mut short);
        let (sums, short): (&mut [f32], &[f32]) =
            (cast_slice_mut(sums.as_mut()), cast_slice(short.as_ref()));
        sums.iter_mut().zip(short).for_each(|(sum, short)| *sum += short);
    }
}

/// Runs instruction `J` on the fragments of `I`, which have the same size.
#[inline(always)]
fn multiply_with<I: Atom, J: Atom>(a: &I::FragmentA, b: &I::FragmentB, sums: &mut I::Sums) {
    let mut result = cast(*sums);
    J::multiply(&cast(*a), &cast(*b), &mut result);
    *sums = cast(result);
}
