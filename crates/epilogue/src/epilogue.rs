//! The trait that every epilogue implements, stock or not.

use crate::{
    mode::{InputShape, Mode},
    outputs::Outputs,
    position::Position,
    sums::Sums,
    values::Values,
};
use core::array::from_fn;

/// The type of each of an epilogue's sums.
pub type SumOf<E> = <<E as Epilogue>::Sums as Sums>::Item;
/// The type of each of its inputs.
pub type Input<E> = <<E as Epilogue>::Inputs as Values>::Item;
/// What it stores at each position.
pub type Stored<E> = <<E as Epilogue>::Outputs as Outputs>::Stored;
/// What it reduces, or `()`.
pub type Term<E> = <<E as Epilogue>::Outputs as Outputs>::Term;

/// Turns sums of A·B into output elements. The value itself carries its scalar parameters.
pub trait Epilogue: bytemuck::Pod {
    /// The sums behind one output. With `[f32; 2]`, output column `j` gets columns `2j` and
    /// `2j + 1` of A·B, and so the output is half as wide. With
    /// [`WithNeighbour`](crate::WithNeighbour) it gets its own column and another.
    type Sums: Sums;
    /// One value from each extra matrix, such as C. A vector is a matrix with a stride of zero.
    type Inputs: Values;
    /// One value for each output matrix; and with [`Reduced`](crate::Reduced), a term of a reduction.
    type Outputs: Outputs;

    /// Whether its `f32` outputs may be stored as e4m3 or e5m2 too. That lengthens its kernels.
    const STORES_FP8: bool = false;
    /// Whether it may be shown any bits at all as the sums of a position whose result is dropped.
    /// If so, a kernel does not load zeros past the edges of A and B, which is slow.
    const ACCEPTS_ANY_SUMS: bool = false;
    /// How many inputs [`apply_fragment`](Self::apply_fragment) holds at once. The fewer, the larger
    /// the fragments that there are registers for.
    const INPUTS_AT_ONCE: usize = Self::Inputs::LEN;
    /// Its common uses, at most 16. A Hopper kernel has the epilogue written out for every sum
    /// once for each, and takes a slower loop for any other launch.
    const MODES: &[Mode] = &[Mode::new(&[])];

    /// Computes the outputs at one position. At the edges it is also called on values whose
    /// result is dropped.
    fn apply(&self, sums: Self::Sums, inputs: Self::Inputs, at: Position) -> Self::Outputs;

    /// [`apply`](Self::apply) at all the positions that a thread holds, which is what kernels call.
    ///
    /// An epilogue with modes overrides it, to branch once for all `N` and to load only the inputs
    /// that its mode reads.
    #[inline(always)]
    fn apply_fragment<const N: usize>(
        &self,
        fragment: &impl Fragment<Self, N>,
    ) -> [Self::Outputs; N] {
        let (sums, inputs) = (fragment.sums(), Self::Inputs::each(|index| fragment.input(index)));
        from_fn(|place| {
            let inputs = Self::Inputs::from_fn(|index| inputs.as_ref()[index][place]);
            self.apply(sums[place], inputs, fragment.position(place))
        })
    }

    /// A copy of it in which each field that decides a branch has the constant of one of its
    /// [`MODES`](Self::MODES). A launch is in that mode only if this changes no field.
    #[inline(always)]
    #[must_use]
    fn in_mode(&self, mode: usize) -> Self {
        let _ = mode;
        *self
    }

    /// Whether the sums matter. If not, A and B are never read, and the sums are zero.
    fn reads_sums(&self) -> bool {
        true
    }

    /// Whether the input with this index matters. If not, it is never read, and is zero.
    fn reads_input(&self, index: usize) -> bool {
        let _ = index;
        true
    }

    /// Whether each [`IntOrFloat`](crate::IntOrFloat) is an integer. Then its inputs and outputs
    /// have integer types.
    #[inline(always)]
    fn is_exact(&self) -> bool {
        false
    }
}

/// Whether `epilogue` reads the inputs of this `mode`, and has its constants. Their shapes may differ.
#[inline(always)]
pub fn is_in_mode<E: Epilogue>(epilogue: &E, mode: usize) -> bool {
    let mut shapes = E::MODES[mode].inputs.iter().enumerate();
    shapes.all(|(index, &shape)| epilogue.reads_input(index) == (shape != InputShape::Unread))
        && bytemuck::bytes_of(&epilogue.in_mode(mode)) == bytemuck::bytes_of(epilogue)
}

/// The `N` positions of D that one thread finishes together.
pub trait Fragment<E: Epilogue, const N: usize> {
    /// The sums at each.
    fn sums(&self) -> [E::Sums; N];

    /// Loads the input of this `index`, which need not be a constant, at each.
    fn input(&self, index: usize) -> [Input<E>; N];

    /// Where the one at this `place` is.
    fn position(&self, place: usize) -> Position;
}

/// The fragment of one position, by which an epilogue that has its own `apply_fragment` has `apply`.
pub(crate) struct Single<E: Epilogue>(
    pub(crate) E::Sums,
    pub(crate) E::Inputs,
    pub(crate) Position,
);

impl<E: Epilogue> Fragment<E, 1> for Single<E> {
    fn sums(&self) -> [E::Sums; 1] {
        [self.0]
    }

    fn input(&self, index: usize) -> [Input<E>; 1] {
        [self.1.get(index)]
    }

    fn position(&self, _: usize) -> Position {
        self.2
    }
}
