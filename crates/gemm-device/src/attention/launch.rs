//! The launches of one call: copies, the list of sequences, the kernel, and the merge.

use super::{
    Attention,
    check::{INPUTS, NEW, heads_of, too_large, wrong_value},
    choose::{Choice, choose},
};
use crate::{
    argument::Argument,
    error::Result,
    steps::Steps,
    uses::{Encode, Uses},
};
use falchion_arch::{Entry, Launch};
use falchion_array::Layout;
use falchion_attention::{
    AppendParams, Heads, MergeParams, ScoreMod,
    host::{AnyKernel, AttentionProblem, AttentionSharing, HeadExtents},
};
use falchion_gemm_kernel::host::{MAX_REPACKED_BYTES, Repacking, View};
use falchion_kernels::{
    attention_append, attention_append_sm90, attention_list, attention_merge, attention_merge_sm90,
    repack_16,
};
use falchion_runtime::{MatrixMut, MatrixRef, Region};

type Memory<'a> = Uses<'a, std::vec::IntoIter<Region<'a>>>;

/// What adds up the splits of `kernel`. It starts early if that does, as does the appender.
pub(super) fn merger(kernel: &Launch) -> &'static Entry<MergeParams> {
    if kernel.starts_early { &attention_merge_sm90 } else { &attention_merge }
}

pub(super) fn appender(kernel: &Launch) -> &'static Entry<AppendParams> {
    if kernel.starts_early { &attention_append_sm90 } else { &attention_append }
}

impl<S: ScoreMod> Attention<'_, S> {
    /// Goes through its steps once to check and size them, and gives `submit` what goes through them again to launch.
    pub(super) fn submit<O, R>(
        &self,
        o: MatrixMut<O>,
        submit: impl FnOnce(Memory, usize, Encode) -> R,
    ) -> Result<R> {
        let (request, set, o) = (&self.request, self.set()?, Argument::new(MatrixRef::from(o)));
        let problem = request.check(o)?;
        request.rotary(problem.width)?;
        let choice = (problem.rows() > 0).then(|| choose(request, &problem, set)).transpose()?;
        let go_through = |steps: &mut Steps| {
            choice.as_ref().map_or(Ok(()), |it| self.go_through(problem, it, steps))
        };
        let mut sizing = Steps::sizing(o.region);
        go_through(&mut sizing)?;

        let reads = Vec::from_iter(request.reads().map(|it| it.region)).into_iter();
        let cache = request.new.iter().flat_map(|_| [request.inputs[1], request.inputs[2]]);
        let writes = Vec::from_iter([o].into_iter().chain(request.log_sum_exp).chain(cache));
        Ok(submit(
            Uses { device: o.device(), reads, writes: &writes },
            sizing.bytes(),
            &|encoder, workspace| {
                // SAFETY: the workspace has that size, and the submission names it and all the arguments.
                go_through(&mut unsafe { Steps::launching(o.region, encoder, workspace) })
            },
        ))
    }

    fn go_through(
        &self,
        mut problem: AttentionProblem,
        choice: &Choice<S>,
        steps: &mut Steps,
    ) -> Result<()> {
        let (&Choice { kernel, shape, splits, resident }, device) = (choice, steps.device());
        for (index, extents) in
            [problem.queries, problem.keys, problem.keys].into_iter().enumerate()
        {
            let (name, view) = (INPUTS[index], &self.request.inputs[index].view);
            if index > 0 && self.request.new.is_some() && in_place(view, extents).is_none() {
                return Err(wrong_value(
                    name,
                    view.layout,
                    "contiguous along its rows, and aligned to 16 bytes, to be appended to",
                ));
            }
            problem.inputs[index] = readable(name, view, extents, steps)?;
        }
        let (q, rotary) = (problem.inputs[0], self.request.rotary(problem.width)?);
        if rotary.is_some() {
            let Argument { view, .. } = self.request.inputs[0];
            let layout = Layout::row_major(view.layout.shape());
            let address = steps.reserve(problem.rows() as usize * problem.width as usize * 2);
            let turned = in_place(&View::dense(address, layout, view.element), problem.queries);
            problem.inputs[0] = turned.expect("it is dense");
        }
        let workspace = steps.reserve(problem.workspace_bytes(splits));
        let (params, tiles) =
            problem.params(AttentionSharing { shape, splits, workspace }, self.score_mod);
        let (listing, merging) = (problem.listing(&params), problem.merging(&params));
        // SAFETY: the problem is checked, and the parameters are for this kernel's shape.
        unsafe {
            if listing.1 > 0 {
                steps.launch(&attention_list, listing)?;
            }
            if let Some([k, v]) = &self.request.new {
                let extents = HeadExtents { heads: problem.keys.heads, ..problem.queries };
                let new = [
                    q,
                    readable(NEW[0], &k.view, extents, steps)?,
                    readable(NEW[1], &v.view, extents, steps)?,
                ];
                steps.launch(appender(kernel.launch()), problem.appending(&params, new, rotary))?;
            }
            match kernel {
                _ if !steps.launches() => (),
                AnyKernel::Mma(entry) => steps.launch(entry, (params, tiles))?,
                AnyKernel::Wgmma(entry) => steps.launch(
                    entry,
                    problem
                        .tma_params((params, shape), resident, |it| device.encode_tensor_map(it))?,
                )?,
            }
            if merging.1 > 0 { steps.launch(merger(kernel.launch()), merging) } else { Ok(()) }
        }
    }
}

/// The input of this `name` where kernels can read it, which may be a copy.
fn readable(
    name: &'static str,
    view: &View,
    extents: HeadExtents,
    steps: &mut Steps,
) -> Result<Heads> {
    if let Some(heads) = in_place(view, extents) {
        return Ok(heads);
    }
    let copy = Repacking::of_rows(view);
    if copy.bytes() > MAX_REPACKED_BYTES {
        return Err(too_large(
            name,
            view.layout,
            "contiguous along its rows, and aligned to 16 bytes, or else under 32 GiB",
        ));
    }
    let address = steps.reserve(copy.bytes());
    // SAFETY: it reads the view, and writes the room that was reserved for it.
    unsafe { steps.launch(&repack_16, copy.prepare(view, address)) }?;
    Ok(in_place(&copy.copy(address), extents).expect("a copy is dense"))
}

fn in_place(view: &View, extents: HeadExtents) -> Option<Heads> {
    match view.layout.shape().is_empty() {
        true => Some(Heads::default()),
        false => heads_of(view, extents).filter(|it| it.planes(extents).is_some()),
    }
}
