//! Unrelated GEMMs in one launch.

use crate::{
    argument::Argument,
    cache,
    error::{Error, Result},
    gemm::{Gemm, StockEpilogue},
    job::{EpilogueArguments, ListEntry, ListedJob, Prepared},
    matrices::MatrixMuts,
};
use falchion_gemm_kernel::host::RawParams;
use falchion_runtime::{
    Device, DeviceError, Encoder, Function, Matrix, Stream, Submission, Workspace,
};
use std::{fmt, ptr, sync::Arc};

/// GEMMs that each have their own matrices, extents, layouts and arguments of the epilogue, and share one launch. That
/// pays where each alone would leave most of the GPU idle.
///
/// The operands are dense `half_t`, `bf16`, `f32` or `f64`, and a list takes a launch for each of those types that it has. An operand
/// that the kernel cannot read where it lies is copied first, by a launch of its own. There are no gates or groups, and split-K is ignored. An epilogue of your own
/// names its kernels as `InList<T>` for 16 bits, or else as a `ProblemList`, and cannot reduce.
///
/// It borrows every D until it is dropped. To multiply again with other values, capture its launch in a graph.
///
/// ```
/// use falchion_gemm_device::{Gemm, GemmList};
/// use falchion_numeric::bf16;
///
/// let device = falchion_runtime::Device::emulator();
/// let (a, b) = (device.upload(&[bf16::ONE; 16], (2, 8))?, device.upload(&[bf16::ONE; 24], (1, 24))?);
/// let (mut of_a, mut of_b) = (device.zeros::<f32>((2, 2))?, device.zeros::<f32>((1, 1))?);
/// let problems = [(Gemm::new(&a, a.t()), &mut of_a), (Gemm::new(&b, b.t()).alpha(2), &mut of_b)];
/// GemmList::new(&device, problems)?.run()?;
/// assert_eq!((of_a.download()?, of_b.download()?), (vec![8.0; 4], vec![48.0]));
/// # Ok::<(), falchion_gemm_device::Error>(())
/// ```
#[must_use = "nothing is computed until it is run"]
pub struct GemmList<'a, F = StockEpilogue<'a>> {
    problems: Vec<Problem<'a, F>>,
    /// For the copies of all of them.
    workspace: Matrix<u8>,
    tables: Vec<Table>,
}

/// One whose D is not empty.
struct Problem<'a, F> {
    gemm: Gemm<'a, F>,
    outputs: Vec<Argument<'a>>,
    prepared: Arc<Prepared>,
    /// Of its part of the workspace.
    offset: usize,
}

/// The problems of one kernel, as that finds them on the device.
struct Table {
    function: Function<RawParams>,
    entries: Matrix<u8>,
    /// The address of each block's.
    blocks: Matrix<i64>,
}

impl<'a, F: EpilogueArguments> GemmList<'a, F> {
    /// Checks each GEMM against its D, and uploads a table of them. It waits for that, so call it before a [capture](Stream::capture).
    pub fn new<D: MatrixMuts<'a, F::Outputs>>(
        device: &Device,
        problems: impl IntoIterator<Item = (Gemm<'a, F>, D)>,
    ) -> Result<Self> {
        let (mut all, mut bytes) = (Vec::new(), 0);
        for (index, (gemm, d)) in problems.into_iter().enumerate() {
            let problem = Problem::new(device, gemm, d.arguments().as_ref().to_vec(), bytes);
            if let Some(problem) =
                problem.map_err(|it| Error::InList { index, cause: it.into() })?
            {
                bytes += problem.prepared.workspace_size.next_multiple_of(Workspace::ALIGNMENT);
                all.push(problem);
            }
        }
        // Blocks start in order, and the launch ends soonest if the longest go first.
        all.sort_by_key(|it| {
            (it.prepared.choice.kernel().name(), usize::MAX - it.gemm.request.a.shape().columns)
        });
        let workspace = device.zeros((1, bytes))?;
        let entry = |it: &Problem<F>| {
            it.with_job(&workspace, |job, address| job.entry(&it.prepared, address))
        };
        let entries: Vec<_> = all.iter().map(entry).collect::<Result<_>>()?;
        let tables = entries.chunk_by(|one, other| ptr::eq(one.kernel, other.kernel));
        let tables = tables.map(|it| Table::new(device, it)).collect::<Result<_>>()?;
        Ok(Self { problems: all, workspace, tables })
    }

    /// How many launches multiply its problems.
    pub fn launches(&self) -> usize {
        self.tables.len()
    }

    /// Queues them all on `stream`, with no allocation, and returns at once. A graph can capture this, and may outlive the list.
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        self.submission().launch(stream, |encoder| self.encode(encoder))
    }

    /// As [`launch`](Self::launch), and waits for them.
    pub fn run(&self) -> Result<()> {
        self.submission().run(|encoder| self.encode(encoder))
    }

    fn submission(&self) -> Submission<'_> {
        let mut submission = Submission::new(self.workspace.view().device());
        submission.write(self.workspace.view().region());
        for Problem { gemm, outputs, .. } in &self.problems {
            gemm.reads().for_each(|region| _ = submission.read(region));
            outputs.iter().for_each(|output| _ = submission.write(output.region));
        }
        for Table { entries, blocks, .. } in &self.tables {
            submission.read(entries.view().region()).read(blocks.view().region());
        }
        submission
    }

    /// For the `encoder` of its own [`submission`](Self::submission).
    fn encode(&self, encoder: &Encoder) -> Result<()> {
        for problem in self.problems.iter().filter(|it| it.prepared.workspace_size > 0) {
            // SAFETY: it was prepared for this job, which has its own part of the workspace.
            problem.with_job(&self.workspace, |job, address| unsafe {
                job.encode_prepasses(&problem.prepared, encoder, address)
            })?;
        }
        for Table { function, blocks, .. } in &self.tables {
            let (params, count) =
                (RawParams::of_list(blocks.view().address()), blocks.shape().columns);
            // The launch refuses a grid of that size.
            let count = count.try_into().unwrap_or(u32::MAX);
            // SAFETY: the entries were prepared for this kernel from matrices that the list borrows, the outputs mutably.
            unsafe { function.encode(encoder, [count, 1, 1], &params) }?;
        }
        Ok(())
    }
}

impl<'a, F: EpilogueArguments> Problem<'a, F> {
    fn new(
        device: &Device,
        mut gemm: Gemm<'a, F>,
        outputs: Vec<Argument<'a>>,
        offset: usize,
    ) -> Result<Option<Self>> {
        if outputs[0].device() != device {
            return Err(DeviceError::Foreign { what: "matrix" }.into());
        }
        gemm.request.is_in_list = true;
        let (prepared, _) = gemm.check(&outputs, |job| cache::prepared(device, job))?;
        Ok(prepared.map(|prepared| Self { gemm, outputs, prepared, offset }))
    }

    /// Gives `work` its job, and the address of its part of the list's `workspace`.
    fn with_job<R>(
        &self,
        workspace: &Matrix<u8>,
        work: impl FnOnce(&dyn ListedJob, u64) -> Result<R>,
    ) -> Result<R> {
        let address = workspace.view().address() + self.offset as u64;
        self.gemm.check(&self.outputs, |job| {
            work(job.as_listed().expect("one kernel suits it"), address)
        })
    }
}

impl Table {
    /// For one or more `entries`, which have the same kernel.
    fn new(device: &Device, entries: &[ListEntry]) -> Result<Self> {
        let stride = entries[0].params.len().next_multiple_of(align_of::<RawParams>());
        let mut bytes = vec![0; entries.len() * stride];
        for (place, entry) in bytes.chunks_mut(stride).zip(entries) {
            place[..entry.params.len()].copy_from_slice(&entry.params);
        }
        let uploaded = device.upload(&bytes, (entries.len(), stride))?;
        let addresses = (uploaded.view().address() as i64..).step_by(stride).zip(entries);
        let blocks = Vec::from_iter(
            addresses.flat_map(|(address, it)| std::iter::repeat_n(address, it.blocks as usize)),
        );
        Ok(Self {
            function: device.load(entries[0].kernel)?,
            entries: uploaded,
            blocks: device.upload(&blocks, (1, blocks.len()))?,
        })
    }
}

impl<F> fmt::Debug for GemmList<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GemmList")
            .field("problems", &self.problems.len())
            .field("launches", &self.tables.len())
            .finish_non_exhaustive()
    }
}
