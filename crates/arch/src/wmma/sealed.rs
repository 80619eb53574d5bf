//! The instructions behind the public traits. No other crate can name these.

use super::{Accumulator, Order};
use crate::{GlobalPtr, SharedPtr};
use bytemuck::Pod;

pub trait Addressed {
    fn address(self) -> Address;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Shared(u32),
    Global(u64),
}

impl<T> Addressed for SharedPtr<T> {
    #[inline(always)]
    fn address(self) -> Address {
        Address::Shared(self.address())
    }
}

impl<T> Addressed for GlobalPtr<T> {
    #[inline(always)]
    fn address(self) -> Address {
        Address::Global(self.address())
    }
}

pub trait Load<Role, const M: u32, const N: u32, const K: u32> {
    type Registers: Pod + AsRef<[u32]> + AsMut<[u32]>;

    #[track_caller]
    unsafe fn load<L: Order>(address: Address, stride: u32) -> Self::Registers;
}

pub trait Store<const M: u32, const N: u32, const K: u32>: Load<Accumulator, M, N, K> {
    #[track_caller]
    unsafe fn store<L: Order>(registers: &Self::Registers, address: Address, stride: u32);
}

pub trait Multiply<S, LA, LB, const M: u32, const N: u32, const K: u32, Operation> {
    #[track_caller]
    fn multiply_add(a: &[u32], b: &[u32], sums: &mut [u32]);
}

pub trait Add {
    fn add_registers(left: u32, right: u32) -> u32;
}
