//! What can be done with a GEMM, with the stock epilogue or any other.

use crate::{
    argument::Argument,
    cache::{self, Age},
    choice::Choice,
    error::{Error, Result},
    gemm::Gemm,
    job::{EpilogueArguments, Job, Prepared},
    matrices::{MatrixMuts, MatrixRefs},
    multiplicand::Multiplicand,
    plan::Plan,
    request::Request,
    uses::{Encode, Uses},
};
use falchion_arch::{Launch, trace};
use falchion_runtime::{Encoder, Region, Stream, Workspace};

/// In each of these, `d` is the one matrix D; or a tuple, if an epilogue of your own has several
/// outputs. Those have one shape, and any types and layouts.
impl<F: EpilogueArguments> Gemm<'_, F> {
    /// Queues the GEMM on `stream`, and returns at once. A [graph](Stream::capture) can capture this.
    ///
    /// The device keeps the plans of the last 2,048 shapes, and a few workspaces, so that there is
    /// nothing to set up. Only the first use of a kernel waits, for the driver to load it.
    pub fn launch<'d>(&self, d: impl MatrixMuts<'d, F::Outputs>, stream: &Stream) -> Result<()> {
        let outputs = d.arguments();
        let launch =
            |bytes, encode: Encode| self.uses(outputs.as_ref()).launch(stream, bytes, encode);
        self.with_kept_plan(outputs.as_ref(), launch).map(drop)
    }

    /// As [`launch`](Self::launch), with a workspace from a framework's allocator. It is asked to `allocate` so many
    /// bytes only if the plan needs any.
    pub fn launch_with<'d, 'w, E: From<Error>>(
        &self,
        d: impl MatrixMuts<'d, F::Outputs>,
        stream: &Stream,
        allocate: impl FnOnce(usize) -> std::result::Result<Workspace<'w>, E>,
    ) -> std::result::Result<(), E> {
        let outputs = d.arguments();
        let launched = self.with_kept_plan(outputs.as_ref(), |needed, encode| {
            Ok(self.uses(outputs.as_ref()).launch_with(stream, needed, encode, allocate))
        });
        launched?.unwrap_or(Ok(()))
    }

    /// As [`launch`](Self::launch), and waits for D.
    pub fn run<'d>(&self, d: impl MatrixMuts<'d, F::Outputs>) -> Result<()> {
        let outputs = d.arguments();
        let run = |bytes, encode: Encode| self.uses(outputs.as_ref()).run(bytes, encode);
        self.with_kept_plan(outputs.as_ref(), run).map(drop)
    }

    /// Checks the arguments, and chooses and loads the kernel. The plan borrows nothing.
    pub fn plan<'d>(&self, d: impl MatrixRefs<'d, F::Outputs>) -> Result<Plan<F::Epilogue>> {
        self.plan_by(d.arguments().as_ref(), |job| job.prepare())
    }

    /// As [`plan`](Self::plan), but it times the likeliest [`choices`](Self::choices) on these very
    /// operands, and keeps the fastest. It waits for that, and takes memory for a second D, since D
    /// is not written. The emulator has no clock, so there the cost model decides.
    ///
    /// Choices that cut k differently round differently, so two tunings may not give the same bits.
    pub fn tune<'d>(&self, d: impl MatrixRefs<'d, F::Outputs>) -> Result<Plan<F::Epilogue>> {
        let outputs = d.arguments();
        let outputs = outputs.as_ref();
        let reads = Vec::from_iter(self.reads().chain(outputs.iter().map(|it| it.region)));
        self.plan_by(outputs, |job| job.tune(&reads))
    }

    /// Every way to compute D that a plan weighs, from the least estimate to the greatest. There are
    /// none if D is empty.
    pub fn choices<'d>(&self, d: impl MatrixRefs<'d, F::Outputs>) -> Result<Vec<Choice>> {
        self.check(d.arguments().as_ref(), |job| job.choices())
    }

    /// Every kernel that it may launch, for [`Device::preload`](falchion_runtime::Device::preload).
    /// They serve any other extents, layouts and arguments of the epilogue too.
    pub fn kernels<'d>(&self, d: impl MatrixRefs<'d, F::Outputs>) -> Result<Vec<&'static Launch>> {
        self.check(d.arguments().as_ref(), |job| job.kernels())
    }

    pub(crate) fn check<R>(
        &self,
        outputs: &[Argument],
        then: impl FnOnce(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        let outcome = self.epilogue.check(&self.request, outputs, then);
        outcome.inspect_err(|error| trace!("refused: {error}"))
    }

    fn plan_by(
        &self,
        outputs: &[Argument],
        prepare: impl FnOnce(&dyn Job) -> Result<Option<Prepared>>,
    ) -> Result<Plan<F::Epilogue>> {
        self.check(outputs, |job| {
            let prepared = prepare(job)?;
            prepared.iter().try_for_each(|it| job.encode_maps(it))?;
            Ok(Plan::new(&self.request, outputs, job.product(), prepared))
        })
    }

    /// Unless D is empty, gives `submit` the size of the workspace, and what encodes the launches, given the address
    /// of that. Its submission must name the workspace, beside all that it [uses](Self::uses).
    pub(crate) fn with_kept_plan<R>(
        &self,
        outputs: &[Argument],
        submit: impl FnOnce(usize, Encode) -> Result<R>,
    ) -> Result<Option<R>> {
        self.check(outputs, |job| {
            let (Some(prepared), age) = cache::prepared(outputs[0].device(), job)? else {
                return Ok(None);
            };
            // SAFETY: it was prepared for a job with the same key, and the submission names the
            // job's matrices and the workspace.
            let encode = |it: &Encoder, workspace| unsafe {
                match age {
                    // Many a token count never comes again.
                    Age::New => job.encode(&prepared, it, workspace),
                    Age::Kept => job.encode_kept(&prepared, it, workspace),
                }
            };
            submit(prepared.workspace_size, &encode).map(Some)
        })
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = Region<'_>> {
        let Request { a, b, gate, zero_points, groups, .. } = &self.request;
        let operands = [a, b].into_iter().chain(gate.as_ref().map(|it| &it.0));
        let others =
            zero_points.iter().flatten().chain(groups.as_ref().map(|it| &it.1)).map(|it| it.region);
        operands.flat_map(Multiplicand::regions).chain(others).chain(self.epilogue.inputs())
    }

    fn uses<'s>(
        &'s self,
        outputs: &'s [Argument<'s>],
    ) -> Uses<'s, impl Iterator<Item = Region<'s>>> {
        Uses { device: outputs[0].device(), reads: self.reads(), writes: outputs }
    }
}

impl<E> Plan<E> {
    /// Queues `gemm` on the stream of `workspace`, with no allocation. A graph can capture this.
    pub fn launch<'d, F: EpilogueArguments<Epilogue = E>>(
        &self,
        gemm: &Gemm<F>,
        d: impl MatrixMuts<'d, F::Outputs>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let outputs = d.arguments();
        let outputs = outputs.as_ref();
        let prepared = self.prepared_for(&gemm.request, outputs, workspace);
        let prepared = prepared.inspect_err(|error| trace!("refused: {error}"))?;
        gemm.check(outputs, |job| {
            let Some(prepared) = prepared else { return Ok(()) };
            let mut submission = gemm.uses(outputs).submission();
            let region = workspace.region().filter(|_| prepared.workspace_size > 0);
            let address =
                region.inspect(|&it| _ = submission.write(it)).map_or(0, |it| it.address());
            // SAFETY: the plan has checked the types, the layouts and the workspace's size. The
            // submission names all the memory, and the outputs are borrowed mutably.
            submission.launch(workspace.stream(), |it| unsafe { job.encode(prepared, it, address) })
        })
    }
}
