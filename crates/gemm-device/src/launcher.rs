//! The launches that make up one GEMM: the passes over each operand, the kernel, and what adds up
//! any tiles that are cut, or ends a reduction.

use crate::{
    choice::Choice,
    error::{Operand, Result},
    groups::lister,
    job::ListEntry,
    prepass::Prepasses,
    product::Product,
    zero_points::SumPasses,
};
use falchion_arch::{Entry, bytes_of_params, trace};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    Gate, Kernels,
    host::{Arrangement, Call, GemmEntry, Problem, RawParams, View},
    ragged::ListParams,
    reduce::{ReduceParams, RowsParams},
};
use falchion_runtime::{Device, DeviceError, Encoder, Function, TensorMaps};
use std::sync::atomic::{AtomicU64, Ordering};

type Launched = std::result::Result<(), DeviceError>;

pub(crate) struct Launcher<E: Epilogue> {
    /// No other has it.
    pub(crate) id: u64,
    pub(crate) choice: Choice,
    arrangement: Arrangement,
    kernel: &'static GemmEntry<E>,
    function: Function<RawParams>,
    /// If there are groups. Their list comes first in the workspace.
    lister: Option<Function<ListParams>>,
    /// If tiles are cut. Their partial sums come first in the workspace.
    reducer: Option<Function<ReduceParams<E>>>,
    /// If the epilogue reduces.
    row_reducer: Option<Function<RowsParams>>,
    maps: TensorMaps,
    /// For A and for B.
    prepasses: [Prepasses; 2],
    gate_prepasses: Option<Prepasses>,
    /// If there are zero points. They follow the others.
    sum_passes: Option<SumPasses>,
    workspace_size: usize,
}

/// That one of `kernels` which finishes the tiles that `kernel` cuts.
pub(crate) fn reducer<E: Epilogue>(
    kernels: &Kernels<E>,
    kernel: &GemmEntry<E>,
) -> &'static Entry<ReduceParams<E>> {
    let [early, portable] = kernels.reducers();
    if kernel.entry().launch.target.capability().major >= 9 { early } else { portable }
}

impl<E: Epilogue> Launcher<E> {
    /// For a `choice` among these `kernels` that was made for `problem`.
    pub(crate) fn new(
        device: &Device,
        (kernels, wide_reducer): (&'static Kernels<E>, Option<&'static Entry<ReduceParams<E>>>),
        choice: Choice,
        problem: &Problem<E>,
        product: Product,
    ) -> Result<Self> {
        let name = choice.kernel.name();
        let kernel = kernels.list().iter().find(|it| it.entry().launch.name == name);
        let kernel = kernel.expect("it was chosen among these");
        let (weighed, function) = (choice.basis.0.arrangement(), device.load(kernel.entry())?);
        let description = weighed.kernel;
        let arrangement = Arrangement {
            schedule: choice.schedule,
            resident_clusters: match description.is_dynamic() {
                true => weighed.resident_clusters,
                false => function.resident_clusters(),
            },
            ..*weighed
        };
        let sharing = problem.sharing(&arrangement).expect("a choice has few enough tiles");
        let mut size = problem.workspace_bytes(&arrangement, &sharing);
        let wide_reducer = wide_reducer.filter(|_| arrangement.longest_piece.is_some());
        let reducer = wide_reducer.unwrap_or(reducer(kernels, kernel));
        let reducer = (sharing.slots() > 0).then(|| device.load(reducer));

        let counts_bits = product.needs_bit_counts(&description);
        let [a_is_second, b_is_second] = arrangement.in_order([false, true]);
        let mut passes = |operand, is_second| {
            Prepasses::new(device, (&description, is_second), operand, counts_bits, &mut size)
        };
        let prepasses = [
            passes((Operand::A, &problem.a), a_is_second)?,
            passes((Operand::B, &problem.bt), b_is_second)?,
        ];
        let gate_prepasses = problem
            .gate
            .as_ref()
            .map(|it| passes((Operand::Gate, &it.view), b_is_second))
            .transpose()?;
        let sum_passes =
            description.has_zero_points.then(|| SumPasses::new(device, problem, &mut size));
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            choice: Choice { schedule: sharing.schedule(), ..choice },
            arrangement,
            kernel,
            function,
            lister: lister(&description).map(|it| device.load(it)).transpose()?,
            reducer: reducer.transpose()?,
            row_reducer: kernels.row_reducer().map(|it| device.load(it)).transpose()?,
            maps: TensorMaps::new(device),
            prepasses,
            gate_prepasses,
            sum_passes: sum_passes.transpose()?,
            workspace_size: size,
        })
    }

    pub(crate) fn workspace_size(&self) -> usize {
        self.workspace_size
    }

    /// # Safety
    /// `problem` has the planned types and layouts, and its outputs overlap nothing else. `workspace`
    /// is large enough. The encoder's submission names that and the problem's matrices.
    pub(crate) unsafe fn encode(
        &self,
        problem: &Problem<E>,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()> {
        // SAFETY: the requirements are the same.
        unsafe { self.encode_prepasses(problem, encoder, workspace) }?;
        // SAFETY: each call is prepared from `problem` and the workspace.
        self.prepare(problem, workspace, |call| unsafe { self.launch(call, encoder) })
    }

    /// # Safety
    /// As for [`encode`](Self::encode).
    pub(crate) unsafe fn encode_prepasses(
        &self,
        problem: &Problem<E>,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()> {
        self.check_alignment(problem)?;
        if problem.reads_operands() {
            // SAFETY: each operand is as its passes were planned, and their room is in the workspace.
            self.passes(problem).try_for_each(|(passes, view)| unsafe {
                passes.encode(view, encoder, workspace)
            })?;
            if let Some(passes) = &self.sum_passes {
                let Problem { a, bt, .. } = self.after_prepasses(problem, workspace);
                // SAFETY: as for those, whose copies are now encoded.
                unsafe { passes.encode(problem, [a, bt], encoder, workspace) }?;
            }
        }
        Ok(())
    }

    /// Its one launch after the prepasses, if its kernel takes a list.
    pub(crate) fn list_entry(&self, problem: &Problem<E>, workspace: u64) -> Result<ListEntry> {
        let mut entry = None;
        self.prepare(problem, workspace, |call| {
            let Call::Sum(&(mut params), blocks) = call else {
                unreachable!("it cuts no tile, and reduces nothing")
            };
            let params = bytes_of_params(&mut params)[..self.kernel.params_bytes()].to_vec();
            entry =
                Some(ListEntry { kernel: self.kernel.entry(), blocks: blocks.counts[0], params });
            Ok(())
        })?;
        Ok(entry.expect("its D is not empty"))
    }

    /// Checks that its passes suffice for the addresses of the operands of `problem`.
    pub(crate) fn check_alignment(&self, problem: &Problem<E>) -> Result<()> {
        self.passes(problem)
            .try_for_each(|(passes, view)| passes.check(view, &self.arrangement.kernel))
    }

    fn passes<'a>(
        &'a self,
        problem: &'a Problem<E>,
    ) -> impl Iterator<Item = (&'a Prepasses, &'a View)> {
        let gate = self.gate_prepasses.as_ref().zip(problem.gate.as_ref().map(|it| &it.view));
        self.prepasses.iter().zip([&problem.a, &problem.bt]).chain(gate)
    }

    /// Gives `call` the parameters of each launch that follows the prepasses.
    pub(crate) fn prepare(
        &self,
        problem: &Problem<E>,
        workspace: u64,
        call: impl FnMut(Call<E>) -> Launched,
    ) -> Result<()> {
        let (problem, encode) =
            (self.after_prepasses(problem, workspace), |spec: &_| self.maps.get(spec));
        Ok(problem.prepare((self.kernel, &self.arrangement), workspace, encode, call)?)
    }

    /// # Safety
    /// It [prepared](Self::prepare) `call` for a problem and a workspace that are as
    /// [`encode`](Self::encode) needs, and the launches before that one are encoded.
    unsafe fn launch(&self, call: Call<E>, encoder: &Encoder) -> Launched {
        const PLANNED: &str = "the plan has the same launches";
        // SAFETY: the parameters were prepared for that kernel, from memory that is live.
        unsafe {
            match call {
                Call::List(params, blocks) => {
                    self.lister.as_ref().expect(PLANNED).encode(encoder, [blocks, 1, 1], params)
                }
                Call::Sum(params, blocks) => {
                    trace!("summing with {}", self.choice.kernel.name());
                    self.function.encode_blocks(encoder, blocks, params)
                }
                Call::Reduce(params, blocks) => {
                    trace!("reducing {} tiles", blocks[2]);
                    self.reducer.as_ref().expect(PLANNED).encode(encoder, blocks, params)
                }
                Call::ReduceRows(params, blocks) => {
                    let reducer = self.row_reducer.as_ref().expect(PLANNED);
                    reducer.encode(encoder, [blocks, 1, 1], params)
                }
            }
        }
    }

    /// The problem that the kernel sees, once the passes have run in this `workspace`.
    fn after_prepasses(&self, problem: &Problem<E>, workspace: u64) -> Problem<E> {
        let (a, of_a) = self.prepasses[0].results(problem.a, workspace);
        let (bt, of_b) = self.prepasses[1].results(problem.bt, workspace);
        let gate = problem.gate.zip(self.gate_prepasses.as_ref());
        let gate = gate
            .map(|(gate, passes)| Gate { view: passes.results(gate.view, workspace).0, ..gate });
        let line_sums = self.sum_passes.as_ref().map(|it| it.results(workspace));
        Problem { a, bt, gate, bit_counts: of_a.zip(of_b).map(Into::into), line_sums, ..*problem }
    }
}
