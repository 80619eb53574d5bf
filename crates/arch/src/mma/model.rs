//! `mma.sync` on the CPU.

use super::Atom;
use crate::{
    sparse,
    tensor_core::{
        Packed, Product,
        model::{Narrow, Step, check_whole, get, multiply_add},
    },
};
use bytemuck::bytes_of;
use falchion_emulator::{Fault, Gathering, Group, rendezvous};

type Operands<I> = (<I as Atom>::FragmentA, <I as Atom>::FragmentB, <I as Atom>::Sums);

#[track_caller]
pub(super) fn multiply<I, O, W, const M: usize, const N: usize, const K: usize>(
    a: &I::FragmentA,
    b: &I::FragmentB,
    sums: &mut I::Sums,
) where
    I: Atom<A: Packed<Wide = W>, B: Packed<Wide = W>, Sum: Narrow<Wide = W>>,
    O: Step<W>,
    W: Copy + Default,
{
    *sums = meet::<I, W, M, N>((*a, *b, *sums), |_, lanes, sums| {
        let b = gather::<I::B, K, N>(|lane| bytes_of(&lanes[lane].1), I::b_position);
        let a = gather::<I::A, M, K>(|lane| bytes_of(&lanes[lane].0), I::a_position);
        multiply_add::<O, W, M, N, K>(&a, &b, sums);
        Ok(())
    });
}

#[track_caller]
pub(super) fn multiply_sparse<I, W, const M: usize, const N: usize, const K: usize>(
    a: &sparse::Fragment,
    b: &I::FragmentB,
    sums: &mut I::Sums,
) where
    I: Atom<A: Packed<Wide = W>, B: Packed<Wide = W>, Sum: Narrow<Wide = W>>,
    I: Atom<FragmentA = sparse::Fragment>,
    Product: Step<W>,
    W: Copy + Default,
{
    *sums = meet::<I, W, M, N>((*a, *b, *sums), |warp, lanes, sums| {
        let b = gather::<I::B, K, N>(|lane| bytes_of(&lanes[lane].1), I::b_position);
        let a = sparse::model::gather::<I::A>(warp, 0, |lane| &lanes[lane].0)?;
        for (kept, sums) in a.iter().zip(sums) {
            Product::add_row(kept.iter().map(|&(k, a)| (a, &b[k][..])), sums);
        }
        Ok(())
    });
}

/// Takes bits a word at a time, of which k has this many `WORDS`.
#[track_caller]
pub(super) fn multiply_bits<I, O, const M: usize, const N: usize, const WORDS: usize>(
    a: &I::FragmentA,
    b: &I::FragmentB,
    sums: &mut I::Sums,
) where
    I: Atom<Sum = i32>,
    O: Step<i32>,
{
    *sums = meet::<I, i32, M, N>((*a, *b, *sums), |_, lanes, sums| {
        let in_a = |lane, word| I::a_position(lane, 32 * word);
        let in_b = |lane, word| I::b_position(lane, 32 * word);
        let a = gather::<i32, M, WORDS>(
            |lane| bytes_of(&lanes[lane].0),
            |lane, word| (in_a(lane, word).0, in_a(lane, word).1 / 32),
        );
        let b = gather::<i32, WORDS, N>(
            |lane| bytes_of(&lanes[lane].1),
            |lane, word| (in_b(lane, word).0 / 32, in_b(lane, word).1),
        );
        multiply_add::<O, i32, M, N, WORDS>(&a, &b, sums);
        Ok(())
    });
}

/// Gathers the warp's sums, lets `add_product` change them, and returns this lane's.
#[track_caller]
fn meet<I, W, const M: usize, const N: usize>(
    mut mine: Operands<I>,
    add_product: impl Fn(&mut Gathering, &[&mut Operands<I>], &mut [[W; N]; M]) -> Result<(), Fault>,
) -> I::Sums
where
    I: Atom<Sum: Narrow<Wide = W>>,
    W: Copy + Default,
{
    rendezvous(Group::Warp, "its warp", &mut mine, |warp, lanes| {
        check_whole(warp, lanes.len())?;
        let mut sums = gather::<I::Sum, M, N>(|lane| bytes_of(&lanes[lane].2), I::sum_position);
        add_product(warp, lanes, &mut sums)?;
        for (lane, operands) in (0..).zip(lanes) {
            for (element, sum) in (0..).zip(operands.2.as_mut()) {
                let (row, column) = I::sum_position(lane, element);
                *sum = I::Sum::narrow(sums[row as usize][column as usize]);
            }
        }
        Ok(())
    });
    mine.2
}

/// The matrix that a warp holds, given each lane's `fragment` of it.
#[inline(always)]
fn gather<'a, T: Packed, const ROWS: usize, const COLUMNS: usize>(
    fragment: impl Fn(usize) -> &'a [u8],
    position: impl Fn(u32, u32) -> (u32, u32),
) -> [[T::Wide; COLUMNS]; ROWS] {
    let mut matrix = [[T::Wide::default(); COLUMNS]; ROWS];
    for lane in 0..32 {
        for element in 0..ROWS * COLUMNS / 32 {
            let (row, column) = position(lane as u32, element as u32);
            matrix[row as usize][column as usize] = T::widen(get::<T>(fragment(lane), element));
        }
    }
    matrix
}
