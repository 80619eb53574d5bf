//! The epilogue on one output, whose inputs are loaded and whose places are found while it is summed.

use super::{output::Output, tensor::Runs};
use crate::value::{EpilogueOf, Pointers};
use falchion_arch::{Param, Target};
use falchion_epilogue::{Epilogue, Fragment, Outputs, Position, Stored, Sums, Values};

/// An output that waits only for its sum.
pub(crate) struct Pending<'a, E: Epilogue> {
    output: Param<'a, Output<E>>,
    at: Position,
    inputs: E::Inputs,
    places: <Stored<E> as Values>::Each<Pointers<1>>,
}

impl<'a, E: EpilogueOf<f32>> Pending<'a, E> {
    /// Loads the inputs `at` a position. Unless that is inside and `is_own`, nothing is read or written.
    ///
    /// # Safety
    /// The output is live, and no other thread owns that position.
    #[inline(always)]
    #[allow(clippy::get_first, reason = "the index is a macro's")]
    pub(crate) unsafe fn load(output: Param<'a, Output<E>>, at: Position, is_own: bool) -> Self {
        let is_inside = [is_own && output.is_inside(at)];
        let (runs, is_exact) =
            (Runs { first: at, offsets: [(0, 0)], is_inside }, output.epilogue.is_exact());
        let places = Stored::<E>::each(|it| output.outputs.as_ref()[it].pointers(&runs));
        let mut inputs = E::Inputs::each(|_| 0.0);
        if !output.is_bare {
            // A loop of such long turns would stay rolled, and registers cannot be indexed at run time.
            seq_macro::seq!(INDEX in 0..6 {
                if let (Some(input), Some(tensor)) = (inputs.as_mut().get_mut(INDEX), output.inputs.as_ref().get(INDEX)) {
                    // SAFETY: every matrix allows runs of one.
                    [[*input]] = unsafe { tensor.load(&runs, is_exact) };
                }
            });
        }
        Self { output, at, inputs: E::Inputs::from_fn(|it| inputs.as_ref()[it]), places }
    }

    /// Applies the epilogue to its `sum`, and stores the results.
    #[inline(always)]
    pub(crate) fn finish(self, sum: f32, target: Target) {
        let Self { output, places, .. } = self;
        let summed = Summed(self, E::Sums::gather(|_| sum, || 0.0));
        let [(results, _)] = output.epilogue.apply_fragment(&summed).map(Outputs::split);
        for (index, tensor) in output.outputs.as_ref().iter().enumerate() {
            let value = [[results.get(index)]];
            // SAFETY: `load` was promised that the position is live, and this thread's alone.
            unsafe {
                tensor.store_at::<E, _, 1, 1>(
                    places.as_ref()[index],
                    value,
                    output.epilogue.is_exact(),
                    target,
                )
            };
        }
    }
}

struct Summed<'a, E: Epilogue>(Pending<'a, E>, E::Sums);

impl<E: EpilogueOf<f32>> Fragment<E, 1> for Summed<'_, E> {
    #[inline(always)]
    fn sums(&self) -> [E::Sums; 1] {
        [self.1]
    }

    #[inline(always)]
    fn input(&self, index: usize) -> [f32; 1] {
        // By masks, since a choice among registers would be made one among their addresses.
        let mut bits = 0;
        for it in 0..E::Inputs::LEN {
            bits |= self.0.inputs.get(it).to_bits() & u32::from(it == index).wrapping_neg();
        }
        [f32::from_bits(bits)]
    }

    #[inline(always)]
    fn position(&self, _: usize) -> Position {
        self.0.output.logical(self.0.at)
    }
}
