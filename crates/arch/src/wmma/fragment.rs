//! One lane's part of a matrix.

use super::{
    Accumulator, Addend, Element, Factor, MatrixA, MatrixB, Order, Pointer, Sum, Xor, sealed::Add,
};
use bytemuck::Zeroable;
use core::{marker::PhantomData, ops::AddAssign};
use falchion_numeric::{by_target, half_t};

/// One lane's part of the matrix that has this `Role` in an `M`x`N`x`K` multiplication.
#[repr(transparent)]
pub struct Fragment<Role, T: Element<Role, M, N, K>, const M: u32, const N: u32, const K: u32> {
    registers: T::Registers,
    role: PhantomData<fn() -> Role>,
}

impl<Role, T: Element<Role, M, N, K>, const M: u32, const N: u32, const K: u32>
    Fragment<Role, T, M, N, K>
{
    /// A fragment whose every element is `value`.
    #[inline(always)]
    pub fn filled(value: T) -> Self {
        let mut bytes = [0; 4];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        let mask = u32::MAX >> (32 - T::BITS);
        let mut fragment = Self::zeroed();
        fragment.registers.as_mut().fill((u32::from_le_bytes(bytes) & mask) * (u32::MAX / mask));
        fragment
    }

    #[inline(always)]
    #[track_caller]
    unsafe fn load_in<L: Order>(pointer: impl Pointer<T>, stride: u32) -> Self {
        // SAFETY: each `load` requires the whole warp, and an aligned matrix that nothing is writing.
        Self { registers: unsafe { T::load::<L>(pointer.address(), stride) }, role: PhantomData }
    }
}

macro_rules! factor_loads {
    ($($role:ident)*) => {$(
        impl<L: Order, T, const M: u32, const N: u32, const K: u32> Fragment<$role<L>, T, M, N, K>
        where
            T: Element<$role<L>, M, N, K>,
        {
            /// Loads the matrix whose rows, or columns, begin `stride` elements apart.
            ///
            /// # Safety
            /// The whole warp makes this call with the same arguments. The matrix is in bounds, and
            /// no write races with the load. `pointer` is aligned to 32 bytes, or to 16 if the
            /// elements have 8 bits or fewer. `stride` spans no less than one row or column, and a
            /// multiple of 16 bytes. Unless it is just one row or column, it also spans a multiple of
            /// the size of `Self`.
            #[inline(always)]
            #[track_caller]
            pub unsafe fn load(pointer: impl Pointer<T>, stride: u32) -> Self {
                // SAFETY: the whole warp is here, and the matrix is in bounds, aligned for a factor
                // and not being written.
                unsafe { Self::load_in::<L>(pointer, stride) }
            }
        }
    )*};
}

factor_loads!(MatrixA MatrixB);

impl<S: Sum<M, N, K>, const M: u32, const N: u32, const K: u32> Fragment<Accumulator, S, M, N, K> {
    /// Loads the matrix whose rows, or columns, begin `stride` elements apart.
    ///
    /// # Safety
    /// The whole warp makes this call with the same arguments. The matrix is in bounds, and no
    /// write races with the load. `pointer` is aligned to 32 bytes. `stride` spans no less than one row
    /// or column, and a multiple of 16 bytes. Unless it is just one row or column, it also spans a
    /// multiple of the size of `Self`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load<L: Order>(pointer: impl Pointer<S>, stride: u32) -> Self {
        // SAFETY: the whole warp is here, and the matrix is in bounds, aligned and not being written.
        unsafe { Self::load_in::<L>(pointer, stride) }
    }

    /// Stores the matrix with its rows, or columns, `stride` elements apart.
    ///
    /// # Safety
    /// As for the load, and no read races with this either. Any lane may write any element, so a
    /// lane may read one only after a [`warp::sync`](crate::warp::sync).
    #[inline(always)]
    #[track_caller]
    pub unsafe fn store<L: Order>(&self, pointer: impl Pointer<S>, stride: u32) {
        // SAFETY: the whole warp is here, and the matrix is in bounds, aligned and this warp's alone.
        unsafe { S::store::<L>(&self.registers, pointer.address(), stride) }
    }

    /// Adds the product of `a` and `b`. Integers wrap, and the product of bits is their AND.
    #[inline(always)]
    #[track_caller]
    pub fn multiply_add<T: Factor<S, LA, LB, M, N, K>, LA, LB>(
        &mut self,
        a: &Fragment<MatrixA<LA>, T, M, N, K>,
        b: &Fragment<MatrixB<LB>, T, M, N, K>,
    ) {
        T::multiply_add(a.registers.as_ref(), b.registers.as_ref(), self.registers.as_mut());
    }

    /// Adds the number of bits in which each row of `a` differs from each column of `b`.
    #[inline(always)]
    #[track_caller]
    pub fn xor_add<T: Factor<S, LA, LB, M, N, K, Xor>, LA, LB>(
        &mut self,
        a: &Fragment<MatrixA<LA>, T, M, N, K>,
        b: &Fragment<MatrixB<LB>, T, M, N, K>,
    ) {
        T::multiply_add(a.registers.as_ref(), b.registers.as_ref(), self.registers.as_mut());
    }

    /// The lane's sums, for work that treats all alike. Fragments of one type agree on the order.
    #[inline(always)]
    pub fn elements_mut(&mut self) -> &mut [S] {
        bytemuck::cast_slice_mut(self.registers.as_mut())
    }
}

impl<Role, T, const M: u32, const N: u32, const K: u32> AddAssign for Fragment<Role, T, M, N, K>
where
    T: Element<Role, M, N, K> + Addend,
{
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        for (sum, &addend) in self.registers.as_mut().iter_mut().zip(other.registers.as_ref()) {
            *sum = T::add_registers(*sum, addend);
        }
    }
}

impl Addend for half_t {}
impl Add for half_t {
    #[inline(always)]
    fn add_registers(left: u32, right: u32) -> u32 {
        by_target! {
            gpu: falchion_numeric::pure_ptx!(
                reg32 = "add.rn.f16x2 {}, {}, {};", in(reg32) left, in(reg32) right
            ),
            cpu: {
                let [left, right]: [[Self; 2]; 2] = bytemuck::cast([left, right]);
                bytemuck::cast([left[0] + right[0], left[1] + right[1]])
            },
        }
    }
}

impl Addend for f32 {}
impl Add for f32 {
    #[inline(always)]
    fn add_registers(left: u32, right: u32) -> u32 {
        (Self::from_bits(left) + Self::from_bits(right)).to_bits()
    }
}

impl Addend for i32 {}
impl Add for i32 {
    #[inline(always)]
    fn add_registers(left: u32, right: u32) -> u32 {
        left.wrapping_add(right)
    }
}

impl<Role, T: Element<Role, M, N, K>, const M: u32, const N: u32, const K: u32> Clone
    for Fragment<Role, T, M, N, K>
{
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<Role, T: Element<Role, M, N, K>, const M: u32, const N: u32, const K: u32> Copy
    for Fragment<Role, T, M, N, K>
{
}

// SAFETY: it is a transparent array of words.
unsafe impl<Role, T: Element<Role, M, N, K>, const M: u32, const N: u32, const K: u32> Zeroable
    for Fragment<Role, T, M, N, K>
{
}
