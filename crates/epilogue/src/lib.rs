//! What a GEMM does with each sum before it is stored.
//!
//! An [`Epilogue`] is a function of values. It sees no pointer, tile or layout: the kernel does
//! the bounds, the loads, the conversions and the stores.
//!
//! ```
//! use falchion_epilogue::{Epilogue, LinearCombination, Position};
//!
//! let (sum, c, unread) = (3.0, 8.0, 0.0);
//! let epilogue = LinearCombination::new(2.0f32, 0.5);
//! assert_eq!(epilogue.apply(sum, [c, unread, unread], Position::new(0, 4, 7)), 10.0);
//! ```
#![no_std]

mod activation;
mod fused_combination;
mod integer_combination;
mod linear_combination;
mod params;
mod values;

pub use activation::Activation;
#[doc(hidden)]
pub use fused_combination::{FusedCombination, Fusion};
#[doc(hidden)]
pub use integer_combination::IntegerCombination;
pub use linear_combination::{Factor, LinearCombination, ScaleMode};
pub use params::LinearCombinationParams;
pub use values::{IntOrFloat, Scalar, Values};

/// Where an output element is, as the caller sees D, whatever its layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The matrix in the batch.
    pub batch: u32,
    /// The row.
    pub row: u32,
    /// The column.
    pub column: u32,
}

impl Position {
    /// This row and column of this matrix.
    #[inline(always)]
    pub const fn new(batch: u32, row: u32, column: u32) -> Self {
        Self { batch, row, column }
    }
}

type Output<E> = <<E as Epilogue>::Outputs as Values>::Item;

/// Turns sums of A·B into output elements. The value itself carries its scalar parameters.
pub trait Epilogue: bytemuck::Pod {
    /// The sums behind one output. With `[f32; 2]`, output column `j` gets columns `2j` and
    /// `2j + 1` of A·B, and so the output is half as wide.
    type Sums: Values;
    /// One value from each extra matrix, such as C. A vector is a matrix with a stride of zero.
    type Inputs: Values;
    /// One value for each output matrix.
    type Outputs: Values;

    /// Computes the outputs at one position. At the edges it is also called on values whose
    /// result is dropped.
    fn apply(&self, sums: Self::Sums, inputs: Self::Inputs, at: Position) -> Self::Outputs;

    /// Whether the sums matter. If not, A and B are never read, and the sums are zero.
    fn reads_sums(&self) -> bool {
        true
    }

    /// Whether the input with this index matters. If not, it is never read, and is zero.
    fn reads_input(&self, index: usize) -> bool {
        let _ = index;
        true
    }

    /// Whether each [`IntOrFloat`] is an integer. Then its inputs and outputs have integer types.
    #[inline(always)]
    fn is_exact(&self) -> bool {
        false
    }

    /// How many inputs [`apply_each`](Self::apply_each) holds at once for each position.
    #[doc(hidden)]
    const INPUTS_HELD: usize = Self::Inputs::LEN;

    /// Whether it has many modes, and the methods below that keep each of them short.
    #[doc(hidden)]
    const IS_STOCK: bool = false;

    /// The input that its [`Strip`] offers to every `zip`, if it is stock.
    #[doc(hidden)]
    const ZIPPED_INPUT: usize = 0;

    /// [`apply`](Self::apply) at `N` positions, where `input` loads the input of an index for all.
    ///
    /// An epilogue with modes branches here, once for all `N`, and loads only what its mode reads.
    /// The branches must be the same in every thread.
    #[doc(hidden)]
    #[inline(always)]
    fn apply_each<const N: usize>(
        &self,
        sums: [Self::Sums; N],
        input: impl Fn(usize) -> [<Self::Inputs as Values>::Item; N],
        at: impl Fn(usize) -> Position,
    ) -> [Self::Outputs; N] {
        let inputs = Self::Inputs::each(input);
        core::array::from_fn(|place| {
            let inputs = Self::Inputs::from_fn(|index| inputs.as_ref()[index][place]);
            self.apply(sums[place], inputs, at(place))
        })
    }

    /// Whether [`begin`](Self::begin) and [`end`](Self::end) serve its mode, if it is stock.
    #[doc(hidden)]
    fn is_lean(&self) -> bool {
        true
    }

    /// The part of a stock epilogue that needs inputs, in place on the bits of many sums.
    #[doc(hidden)]
    fn begin(&self, _: &mut impl Strip<Output<Self>>) {}

    /// The rest of it, which a kernel may put off.
    #[doc(hidden)]
    #[inline(always)]
    fn end<const N: usize>(&self, values: [Output<Self>; N]) -> [Output<Self>; N] {
        values
    }

    /// The mode of [`end`](Self::end), if it is one that is written out for every value.
    #[doc(hidden)]
    fn shortcut(&self) -> Shortcut {
        Shortcut::None
    }

    /// Whether it has any.
    #[doc(hidden)]
    const HAS_SHORTCUTS: bool = false;

    /// [`end`](Self::end) in that mode.
    #[doc(hidden)]
    #[inline(always)]
    fn end_by(&self, _: Shortcut, value: Output<Self>) -> Output<Self> {
        self.end([value])[0]
    }

    /// Whether it is in the one mode that deserves to be written out for every sum.
    #[doc(hidden)]
    fn is_plain(&self) -> bool {
        false
    }

    /// [`apply`](Self::apply) in that mode, where the `inputs` are the same at every position.
    #[doc(hidden)]
    #[inline(always)]
    fn plain(&self, inputs: Self::Inputs) -> impl Fn(Self::Sums) -> Self::Outputs {
        move |sums| self.apply(sums, inputs, Position::default())
    }
}

/// Values that a kernel holds in registers, each with a value of every input.
#[doc(hidden)]
pub trait Strip<V> {
    /// Changes each value.
    fn map(&mut self, change: impl Fn(V) -> V);

    /// Changes each value, given the [zipped input](Epilogue::ZIPPED_INPUT) there.
    fn zip(&mut self, change: impl Fn(V, V) -> V);

    /// As `zip`, given two more inputs too, in either order. No axis has both of that `pair` vary
    /// along it, and their values first pass through `prepare`, with their index.
    fn zip_crossed(
        &mut self,
        pair: [usize; 2],
        prepare: impl Fn(usize, V) -> V,
        change: impl Fn(V, V, [V; 2]) -> V,
    );
}

/// The commonest modes of [`Epilogue::end`].
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Shortcut {
    /// Any other.
    None,
    /// One that is too short to be worth putting off.
    Brief,
    /// One that is not.
    Long,
}
