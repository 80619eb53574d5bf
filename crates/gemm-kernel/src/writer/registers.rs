//! The epilogue on runs of sums that one lane holds.

use super::{output::Output, tensor::Runs};
use crate::value::{EpilogueOf, Sum};
use core::array::from_fn;
use falchion_arch::{Param, Target};
use falchion_epilogue::{Epilogue, Fragment, Outputs, Position, Stored, Sums, Term, Values};

/// Finishes `RUNS` runs of `N` outputs, `ALL` in all, by the output's `epilogue` in any mode. From the
/// `first` on, each is so many rows `apart` from the last. Those outside are dropped.
///
/// # Safety
/// They are this lane's alone, the output is live, and every matrix allows runs of `N` there.
#[inline(always)]
pub(crate) unsafe fn write_registers<
    S: Sum,
    E: EpilogueOf<S>,
    const N: usize,
    const RUNS: usize,
    const ALL: usize,
>(
    output: Param<'_, Output<E>>,
    epilogue: &E,
    (first, apart): (Position, u32),
    sum: impl Fn(usize, usize) -> S,
    target: Target,
) {
    let offsets = from_fn(|row| (row as u32 * apart, 0));
    let is_inside = offsets.map(|(down, _)| output.is_inside(first.moved(down, 0)));
    let sums = from_fn(|i| E::Sums::gather(|_| sum(i / N, i % N), S::zeroed));
    let runs = Runs { first, offsets, is_inside };
    let fragment = RunFragment::<E, N, RUNS, ALL> { output, origin: first, runs, sums };
    // SAFETY: the requirements are the same.
    unsafe { fragment.finish(epilogue, target) };
}

/// A lane's `RUNS` runs of `N` outputs.
pub(super) struct RunFragment<'a, E: Epilogue, const N: usize, const RUNS: usize, const ALL: usize>
{
    pub(super) output: Param<'a, Output<E>>,
    /// Of the patch that they are in.
    pub(super) origin: Position,
    pub(super) runs: Runs<RUNS>,
    pub(super) sums: [E::Sums; ALL],
}

impl<S: Sum, E, const N: usize, const RUNS: usize, const ALL: usize>
    RunFragment<'_, E, N, RUNS, ALL>
where
    E: Epilogue<Sums: Sums<Item = S>> + EpilogueOf<S>,
{
    /// Applies `epilogue`, stores its outputs, and gives those with their terms.
    ///
    /// # Safety
    /// The runs are this lane's alone, the output is live, and every matrix allows runs of `N` there.
    #[inline(always)]
    pub(super) unsafe fn finish(
        &self,
        epilogue: &E,
        target: Target,
    ) -> [(Stored<E>, Term<E>); ALL] {
        let results = epilogue.apply_fragment(self).map(Outputs::split);
        for (index, tensor) in self.output.outputs.as_ref().iter().enumerate() {
            let values: [[_; N]; RUNS] = from_fn(|r| from_fn(|e| results[r * N + e].0.get(index)));
            // SAFETY: no other thread stores to these runs.
            unsafe {
                tensor.store::<E, _, N, RUNS>(&self.runs, values, epilogue.is_exact(), target)
            };
        }
        results
    }
}

impl<S: Sum, E, const N: usize, const RUNS: usize, const ALL: usize> Fragment<E, ALL>
    for RunFragment<'_, E, N, RUNS, ALL>
where
    E: Epilogue<Sums: Sums<Item = S>> + EpilogueOf<S>,
{
    #[inline(always)]
    fn sums(&self) -> [E::Sums; ALL] {
        self.sums
    }

    #[inline(always)]
    fn input(&self, index: usize) -> [S::Value; ALL] {
        let tensor = Output::input(self.output, index, self.origin);
        // SAFETY: every matrix allows runs of `N` here.
        let runs: [[_; N]; RUNS] =
            unsafe { tensor.load(&self.runs, self.output.epilogue.is_exact()) };
        from_fn(|i| runs[i / N][i % N])
    }

    #[inline(always)]
    fn position(&self, place: usize) -> Position {
        let (down, across) = self.runs.offsets[place / N];
        self.output.logical(self.runs.first.moved(down, across + (place % N) as u32))
    }
}
