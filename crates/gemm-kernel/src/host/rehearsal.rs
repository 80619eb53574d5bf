//! Launching a problem again at other addresses, without preparing it again.

use super::{Arrangement, Call, Problem, View};
use crate::Params;
use bytemuck::{Zeroable, bytes_of};
use falchion_arch::{
    GlobalPtr,
    tma::{TensorMap, TensorMapSpec},
};
use falchion_epilogue::Epilogue;

/// No choice in [`Problem::prepare`] looks at more of an address than its remainder by this.
const ALIGNMENT: u64 = 16;

/// A problem and its launches, which are prepared.
pub struct Rehearsal<E: Epilogue> {
    problem: Problem<E>,
    sum: (Params<E>, u32),
    reduce: Option<(Params<E>, [u32; 3])>,
}

// SAFETY: it is plain data, as its epilogue is `Pod`.
unsafe impl<E: Epilogue> Send for Rehearsal<E> {}
// SAFETY: as above.
unsafe impl<E: Epilogue> Sync for Rehearsal<E> {}

impl<E: Epilogue> Rehearsal<E> {
    /// [Prepares](Problem::prepare) `problem`. There is nothing to keep of one that needs its kernel
    /// more than once, beside which the host's time hardly counts.
    pub fn new<Error>(
        problem: Problem<E>,
        arrangement: &Arrangement,
        partials: u64,
        encode: impl FnMut(&TensorMapSpec) -> Result<TensorMap, Error>,
    ) -> Result<Option<Self>, Error> {
        let (mut sum, mut reduce, mut sums) = (None, None, 0);
        problem.prepare(arrangement, partials, encode, |call| {
            match call {
                Call::Sum(params, blocks) => (sum, sums) = (Some((*params, blocks)), sums + 1),
                Call::Reduce(params, blocks) => reduce = Some((*params, blocks)),
            }
            Ok(())
        })?;
        Ok(sum.filter(|_| sums == 1).map(|sum| Self { problem, sum, reduce }))
    }

    /// Whether `problem` would be prepared just as its own was, but for the addresses.
    pub fn suits(&self, problem: &Problem<E>) -> bool {
        let is_alike = |own: &View, other: &View| {
            View { address: own.address, ..*other } == *own
                && own.address % ALIGNMENT == other.address % ALIGNMENT
        };
        let own = &self.problem;
        let mut inputs = own.inputs.as_ref().iter().zip(problem.inputs.as_ref());
        let mut outputs = own.outputs.as_ref().iter().zip(problem.outputs.as_ref());
        bytes_of(&own.epilogue) == bytes_of(&problem.epilogue)
            && is_alike(&own.a, &problem.a)
            && is_alike(&own.bt, &problem.bt)
            && outputs.all(|(own, other)| is_alike(own, other))
            && inputs.all(|pair| match pair {
                (Some(own), Some(other)) => is_alike(own, other),
                (own, other) => own.is_none() && other.is_none(),
            })
    }

    /// As [`Problem::prepare`], for a `problem` that it [suits](Self::suits), its own `arrangement`,
    /// and the device's way to `readdress` a tensor map.
    pub fn repeat<Error>(
        &self,
        problem: &Problem<E>,
        arrangement: &Arrangement,
        partials: u64,
        mut readdress: impl FnMut(&mut TensorMap, u64) -> Result<(), Error>,
        mut call: impl FnMut(Call<E>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut params, blocks) = self.sum;
        let [a, b] = arrangement.in_order([problem.a.address, problem.bt.address]);
        let Params { a_maps, b_maps, d_map, .. } = &mut params;
        for (map, address) in [
            (&mut a_maps.whole, a),
            (&mut a_maps.edge, a),
            (&mut b_maps.whole, b),
            (&mut b_maps.edge, b),
            (d_map, problem.d().address),
        ] {
            if bytes_of(map) != bytes_of(&TensorMap::zeroed()) {
                readdress(map, address)?;
            }
        }
        let [a, b] = [a, b].map(GlobalPtr::new);
        (params.a.base, params.b.base, params.ahead[0].start, params.ahead[1].start) = (a, b, a, b);
        point_at_outputs(&mut params, problem, arrangement, partials);
        call(Call::Sum(&params, blocks))?;

        if let Some((mut params, blocks)) = self.reduce {
            point_at_outputs(&mut params, problem, arrangement, partials);
            call(Call::Reduce(&params, blocks))?;
        }
        Ok(())
    }
}

/// Sets the address of all that is read or written once a tile is summed.
fn point_at_outputs<E: Epilogue>(
    params: &mut Params<E>,
    problem: &Problem<E>,
    arrangement: &Arrangement,
    partials: u64,
) {
    let output = &mut params.output;
    for (tensor, view) in output.inputs.as_mut().iter_mut().zip(problem.inputs.as_ref()) {
        if let Some(view) = view.filter(|_| tensor.element_bytes > 0) {
            tensor.base = GlobalPtr::new(view.address);
        }
    }
    for (tensor, view) in output.outputs.as_mut().iter_mut().zip(problem.outputs.as_ref()) {
        tensor.base = GlobalPtr::new(view.address);
    }
    output.partials.base = GlobalPtr::new(partials);
    params.bit_counts = problem.bit_counts_in_order(arrangement);
}
