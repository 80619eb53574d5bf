//! Weighs the ways to compute one checked GEMM, and prepares the best.

use crate::{
    catalogue::KernelInfo,
    choice::Choice,
    cost::Model,
    error::{Error, Result},
    job::{Job, Key, MatrixKey, Prepared},
    launcher::{Launcher, reducer},
    prepass::copier,
    product::Product,
    request::{Request, Sharing},
    select::shortlist,
    tune,
};
use falchion_arch::{Entry, Launch, trace};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    Kernels, Params, Schedule,
    host::{Arrangement, GemmEntry, MAX_TILES, Problem, View},
};
use falchion_kernels::count_bits;
use falchion_runtime::{Backend, Device, Encoder, Region};
use smallvec::SmallVec;
use std::{cmp::Ordering, num::NonZeroU32, ptr};

/// A problem that is checked, and the kernels of its epilogue.
pub(crate) struct Planner<'a, E: Epilogue> {
    pub(crate) kernels: &'static Kernels<E>,
    /// If the epilogue takes sums of 64 bits. Any other is given the nearest `i32`.
    pub(crate) wide_reducer: Option<&'static Entry<Params<E>>>,
    pub(crate) request: &'a Request<'a>,
    pub(crate) product: Product,
    pub(crate) problem: Problem<E>,
    pub(crate) device: &'a Device,
}

/// An operand that some kernel reads in place takes no workspace, whatever a copy might gain.
fn rank(one: &Choice, other: &Choice) -> Ordering {
    let (one, other) = (&one.estimate, &other.estimate);
    one.copies().cmp(&other.copies()).then(one.total().total_cmp(&other.total()))
}

impl<E: Epilogue> Job for Planner<'_, E> {
    fn product(&self) -> Product {
        self.product
    }

    fn key(&self) -> Key {
        let Problem { a, bt, inputs, outputs, epilogue, .. } = &self.problem;
        let mut matrices = SmallVec::new();
        let mut add = |index: usize, view: &View| {
            let (View { layout, element, is_sparse, .. }, offset) = (*view, view.address % 16);
            matrices.push(MatrixKey {
                index: index as u8,
                layout,
                element,
                is_sparse,
                offset: offset as u8,
            });
        };
        [a, bt]
            .into_iter()
            .chain(outputs.as_ref())
            .enumerate()
            .for_each(|(index, it)| add(index, it));
        for (index, input) in inputs.as_ref().iter().enumerate() {
            if let Some(input) = input.as_ref().filter(|_| epilogue.reads_input(index)) {
                add(2 + outputs.as_ref().len() + index, input);
            }
        }
        Key {
            kernels: ptr::from_ref(self.kernels).addr(),
            product: self.product,
            op_class: self.request.op_class,
            kernel: self.request.kernel.map(Into::into),
            sharing: self.request.sharing,
            is_transposed: self.request.is_transposed,
            modes: [epilogue.is_plain(), epilogue.is_lean(), epilogue.is_exact()],
            matrices,
        }
    }

    fn choices(&self) -> Result<Vec<Choice>> {
        let mut choices = Vec::new();
        self.weigh_all(&mut |choice| choices.push(*choice))?;
        // It is stable, so a tie goes to the kernel that is listed first.
        choices.sort_by(rank);
        let copies = choices.first().map(|it| it.estimate.copies());
        choices.retain(|it| Some(it.estimate.copies()) == copies);
        Ok(choices)
    }

    fn kernels(&self) -> Result<Vec<&'static Launch>> {
        let mut all = Vec::from_iter(self.wide_reducer.map(|it| &it.launch));
        for kernel in
            shortlist(self.kernels.list(), self.request, self.product, self.device.info())?
        {
            let description = kernel.description();
            let copies =
                [self.problem.a, self.problem.bt].map(|it| copier(it.element, description));
            all.extend([kernel.entry(), reducer(self.kernels, kernel)].map(|it| &it.launch));
            all.extend(copies.map(|it| &it.launch));
            all.extend(self.product.needs_bit_counts(description).then_some(&count_bits.launch));
        }
        all.sort_by_key(|kernel| kernel.name);
        all.dedup_by_key(|kernel| ptr::from_ref(*kernel));
        Ok(all)
    }

    fn prepare(&self) -> Result<Option<Prepared>> {
        let mut best = None;
        self.weigh_all(&mut |choice| {
            if best.as_ref().is_none_or(|best| rank(choice, best).is_lt()) {
                trace!("weighed {choice}");
                best = Some(*choice);
            }
        })?;
        Ok(best.map(|best| self.launcher(&best)).transpose()?.map(|it| self.erased(it)))
    }

    fn tune(&self, reads: &[Region]) -> Result<Option<Prepared>> {
        if self.device.info().backend == Backend::Emulator {
            return self.prepare();
        }
        let choices = self.choices()?;
        let launchers =
            tune::likeliest(&choices).map(|it| self.launcher(it)).collect::<Result<_>>()?;
        Ok(tune::fastest(self.device, &self.problem, reads, launchers)?.map(|it| self.erased(it)))
    }

    unsafe fn encode(&self, prepared: &Prepared, encoder: &Encoder, workspace: u64) -> Result<()> {
        let launcher: &Launcher<E> =
            prepared.launcher.downcast_ref().expect("the product decides its type");
        // SAFETY: the launcher was made for this problem's types and layouts, and the encoder's
        // submission names its matrices and a workspace of the launcher's size.
        unsafe { launcher.encode(&self.problem, encoder, workspace) }
    }
}

impl<E: Epilogue> Planner<'_, E> {
    fn launcher(&self, choice: &Choice) -> Result<Launcher<E>> {
        let kernels = (self.kernels, self.wide_reducer);
        Launcher::new(self.device, kernels, *choice, &self.problem, self.product)
    }

    fn erased(&self, launcher: Launcher<E>) -> Prepared {
        let (choice, workspace_size) = (launcher.choice, launcher.workspace_size());
        trace!("chose {choice}, for the {}", self.device.info().name);
        Prepared { choice, workspace_size, launcher: Box::new(launcher) }
    }

    /// Calls `consider` with each choice, in the order of the catalogue. There are none if D is empty.
    fn weigh_all(&self, consider: &mut dyn FnMut(&Choice)) -> Result<()> {
        let Self { kernels, request, product, problem, device, .. } = self;
        let schedule = request.sharing.map(Sharing::schedule).transpose()?;
        let kernels = shortlist(kernels.list(), request, *product, device.info())?;
        let found = problem.outputs.as_ref()[0].layout.shape();
        if found.is_empty() {
            return Ok(());
        }
        let mut has_any = false;
        for kernel in kernels {
            let orientations = || problem.orientations(kernel.description());
            let pinned = request.is_transposed.filter(|&it| orientations().any(|own| own == it));
            for is_transposed in orientations().filter(|&it| pinned.is_none_or(|pin| pin == it)) {
                self.weigh(kernel, is_transposed, schedule, |choice| {
                    has_any = true;
                    consider(choice);
                });
            }
        }
        if has_any { Ok(()) } else { Err(Error::TooManyTiles { found, limit: MAX_TILES }) }
    }

    /// The choices that `kernel` gives in one orientation: with this `schedule`, or else with each
    /// that may help.
    fn weigh(
        &self,
        kernel: &'static GemmEntry<E>,
        is_transposed: bool,
        schedule: Option<Schedule>,
        mut consider: impl FnMut(&Choice),
    ) {
        let (description, device) = (kernel.description(), self.device.info());
        let clusters = (device.multiprocessors / description.cluster).max(1);
        let whole = Arrangement {
            kernel: *description,
            is_transposed,
            schedule: Schedule::Whole,
            resident_clusters: clusters * description.blocks_per_sm,
            fetches_ahead: false,
            longest_piece: self.product.longest_piece(&self.problem),
        };
        let Some(tiles) = self.problem.sharing(&whole).map(|it| it.tiles()) else { return };
        let (model, kernel) = (Model::new(&self.problem, &whole, device), KernelInfo::of(kernel));
        let mut weighed = SmallVec::<[Schedule; 16]>::new();
        let mut add = |schedule| {
            let Some(sharing) = self.problem.sharing(&Arrangement { schedule, ..whole }) else {
                return;
            };
            let schedule = sharing.schedule();
            if !weighed.contains(&schedule) {
                weighed.push(schedule);
                let estimate = model.estimate(&sharing);
                consider(&Choice { kernel, is_transposed, schedule, estimate, measured: None });
            }
        };
        if let Some(schedule) = schedule {
            return add(schedule);
        }
        let (most, filling) = (whole.resident_clusters / tiles, clusters / tiles);
        let powers = (1..).map(|power| 1 << power).take_while(|&parts| parts < most);
        let splits = powers.chain([filling, most]).filter(|&parts| parts > 1);
        add(Schedule::Whole);
        splits.filter_map(NonZeroU32::new).map(Schedule::SplitK).for_each(&mut add);
        add(Schedule::StreamK);
    }
}
