//! Weighs the ways to compute one checked GEMM, and prepares the best.

use crate::{
    candidates::{Candidate, candidates},
    catalogue::KernelInfo,
    choice::Choice,
    cost::{Constants, Factors, Floors, Model},
    error::{Error, Result},
    groups,
    job::{Job, Key, ListEntry, ListedJob, MatrixKey, Prepared},
    launcher::{Launcher, reducer},
    params_cache,
    prepass::copier,
    product::Product,
    request::Request,
    select::shortlist,
    tune,
};
use falchion_arch::{Entry, Launch, trace};
use falchion_epilogue::{Epilogue, is_in_mode};
use falchion_gemm_kernel::{
    Kernels, Schedule,
    host::{Arrangement, MAX_TILES, Problem, Storage, View},
    reduce::ReduceParams,
};
use falchion_kernels::{count_bits, sum_lines};
use falchion_runtime::{Backend, Device, Encoder, Region, Workspace};
use smallvec::SmallVec;
use std::{cell::Cell, num::NonZeroU32, ptr};

/// A problem that is checked, and the kernels of its epilogue.
pub(crate) struct Planner<'a, E: Epilogue> {
    pub(crate) kernels: &'static Kernels<E>,
    /// If the epilogue takes sums of 64 bits. Any other is given the nearest `i32`.
    pub(crate) wide_reducer: Option<&'static Entry<ReduceParams<E>>>,
    pub(crate) request: &'a Request<'a>,
    pub(crate) product: Product,
    pub(crate) problem: Problem<E>,
    pub(crate) device: &'a Device,
}

/// An operand that some kernel reads in place takes no workspace, whatever a copy might gain.
fn rank(choice: &Choice) -> (usize, f64) {
    (choice.estimate.copies(), choice.estimate.total())
}

impl<E: Epilogue> Job for Planner<'_, E> {
    fn product(&self) -> Product {
        self.product
    }

    fn key(&self) -> Key {
        let Problem { a, bt, gate, inputs, outputs, reduced, epilogue, .. } = &self.problem;
        let mut matrices = SmallVec::new();
        let mut add = |index: usize, view: &View| {
            let (View { layout, element, storage, .. }, offset) = (*view, view.address % 16);
            // Each launch finds the order in its own weight.
            let storage = match storage {
                Storage::Gathered { columns, .. } => Storage::Gathered { order: 0, columns },
                other => other,
            };
            matrices.push(MatrixKey {
                index: index as u8,
                layout,
                element,
                storage,
                offset: offset as u8,
            });
        };
        add(0, a);
        [bt].into_iter().chain(gate.as_ref().map(|it| &it.view)).for_each(|it| add(1, it));
        outputs
            .as_ref()
            .iter()
            .chain(reduced)
            .enumerate()
            .for_each(|(index, it)| add(2 + index, it));
        for (index, input) in inputs.as_ref().iter().enumerate() {
            if let Some(input) = input.as_ref().filter(|_| epilogue.reads_input(index)) {
                add(3 + outputs.as_ref().len() + index, input);
            }
        }
        let first = 3 + outputs.as_ref().len() + inputs.as_ref().len();
        self.problem.auxiliaries().for_each(|it| add(first, it));
        Key {
            kernels: ptr::from_ref(self.kernels).addr(),
            product: self.product,
            op_class: self.request.op_class,
            kernel: self.request.kernel.map(Into::into),
            sharing: self.request.sharing,
            tiling: self.request.tiling,
            is_batch_invariant: self.request.is_batch_invariant,
            is_transposed: self.request.is_transposed,
            modes: (0..E::MODES.len()).map(|it| u16::from(is_in_mode(epilogue, it)) << it).sum(),
            matrices,
        }
    }

    fn choices(&self) -> Result<Vec<Choice>> {
        if let Some(choices) = self.evened(|it| it.choices()) {
            return choices;
        }
        let mut choices = Vec::new();
        for candidate in self.candidates()? {
            self.weigh(&candidate, &|_| true, &mut |choice| {
                debug_assert!(
                    self.floor(&candidate, choice) <= rank(choice),
                    "below its floor: {choice}"
                );
                choices.push(*choice);
            });
        }
        if choices.is_empty() && !self.problem.shape.is_empty() {
            return Err(self.too_many_tiles());
        }
        let copies = choices.iter().map(|it| it.estimate.copies()).min();
        choices.retain(|it| Some(it.estimate.copies()) == copies);
        // It is stable, so a tie goes to the kernel that is listed first.
        choices.sort_by(|one, other| one.estimate.total().total_cmp(&other.estimate.total()));
        Ok(choices)
    }

    fn kernels(&self) -> Result<Vec<&'static Launch>> {
        let mut all = Vec::from_iter(self.wide_reducer.map(|it| &it.launch));
        all.extend(self.kernels.row_reducer().map(|it| &it.launch));
        let of =
            |product| shortlist(self.kernels.list(), self.request, product, self.device.info());
        // The layout of a gate decides between a gated kernel and two plain ones.
        let plain = self.product.is_gated.then(|| of(Product { is_gated: false, ..self.product }));
        let kernels = match (of(self.product), plain) {
            (own, Some(Ok(plain))) => [own.unwrap_or_default(), plain].concat(),
            (own, _) => own?,
        };
        for kernel in kernels {
            let description = kernel.description();
            let copies = [self.problem.a, self.problem.bt].map(|it| copier(&it, description));
            all.extend([&kernel.entry().launch, &reducer(self.kernels, kernel).launch]);
            all.extend(copies.map(|it| &it.launch));
            all.extend(self.product.needs_bit_counts(description).then_some(&count_bits.launch));
            all.extend(groups::lister(description).map(|it| &it.launch));
            all.extend(description.has_zero_points.then_some(&sum_lines.launch));
        }
        all.sort_by_key(|kernel| kernel.name);
        all.dedup_by_key(|kernel| ptr::from_ref(*kernel));
        Ok(all)
    }

    fn prepare(&self) -> Result<Option<Prepared>> {
        Ok(self.best()?.map(|best| self.launcher(&best)).transpose()?.map(|it| self.erased(it)))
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

    fn check_alignment(&self, prepared: &Prepared) -> Result<()> {
        Self::launcher_of(prepared).check_alignment(&self.problem)
    }

    unsafe fn encode(&self, prepared: &Prepared, encoder: &Encoder, workspace: u64) -> Result<()> {
        // SAFETY: the launcher was made for this problem's types and layouts, and the encoder's
        // submission names its matrices and a workspace of the launcher's size.
        unsafe { Self::launcher_of(prepared).encode(&self.problem, encoder, workspace) }
    }

    unsafe fn encode_kept(
        &self,
        prepared: &Prepared,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()> {
        let launcher = Self::launcher_of(prepared);
        // SAFETY: the launcher is kept under this job's key, and the encoder's submission names the
        // job's matrices and the workspace.
        unsafe { params_cache::encode(self.device, launcher, &self.problem, encoder, workspace) }
    }

    fn encode_maps(&self, prepared: &Prepared) -> Result<()> {
        let any_workspace = Workspace::ALIGNMENT as u64;
        Self::launcher_of(prepared).prepare(&self.problem, any_workspace, |_| Ok(()))
    }

    fn as_listed(&self) -> Option<&dyn ListedJob> {
        Some(self)
    }
}

impl<E: Epilogue> ListedJob for Planner<'_, E> {
    fn entry(&self, prepared: &Prepared, workspace: u64) -> Result<ListEntry> {
        Self::launcher_of(prepared).list_entry(&self.problem, workspace)
    }

    unsafe fn encode_prepasses(
        &self,
        prepared: &Prepared,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()> {
        // SAFETY: as for `encode`, of which this is the first part.
        unsafe { Self::launcher_of(prepared).encode_prepasses(&self.problem, encoder, workspace) }
    }
}

impl<E: Epilogue> Planner<'_, E> {
    fn launcher(&self, choice: &Choice) -> Result<Launcher<E>> {
        let kernels = (self.kernels, self.wide_reducer);
        Launcher::new(self.device, kernels, *choice, &self.problem, self.product)
    }

    fn launcher_of(prepared: &Prepared) -> &Launcher<E> {
        prepared.launcher.downcast_ref().expect("the product decides its type")
    }

    fn erased(&self, launcher: Launcher<E>) -> Prepared {
        let (choice, workspace_size) = (launcher.choice, launcher.workspace_size());
        trace!("chose {choice}, for the {}", self.device.info().name);
        Prepared { choice, workspace_size, launcher: Box::new(launcher) }
    }

    /// If it has groups, whose sizes only the device knows, has `weigh` take a batch of their mean size.
    fn evened<R>(&self, weigh: impl FnOnce(&Planner<E>) -> R) -> Option<R> {
        let problem = self.problem.evened()?;
        let tiling = self.request.tiling.or(Some(groups::tiling(&problem)));
        Some(weigh(&Planner { request: &Request { tiling, ..*self.request }, problem, ..*self }))
    }

    fn candidates(&self) -> Result<Vec<Candidate<E>>> {
        candidates(self.kernels.list(), (self.request, self.product), &self.problem, self.device)
    }

    fn too_many_tiles(&self) -> Error {
        Error::TooManyTiles { found: self.problem.shape, limit: MAX_TILES }
    }

    /// The least [`rank`] that [`best`](Self::best) takes a `choice` of this `candidate` to have.
    fn floor(&self, candidate: &Candidate<E>, choice: &Choice) -> (usize, f64) {
        let floors = Floors::new(&self.problem, self.device.info());
        let (copies, copying) = floors.copying(&candidate.arrangement);
        (copies, copying + floors.of(&candidate.arrangement).with(choice.schedule))
    }

    /// The first of [`choices`](Job::choices), with no estimate made of what a floor rules out.
    fn best(&self) -> Result<Option<Choice>> {
        if let Some(best) = self.evened(|it| it.best()) {
            return best;
        }
        let (candidates, floors) =
            (self.candidates()?, Floors::new(&self.problem, self.device.info()));
        let all = Vec::from_iter(candidates.iter().map(|it| floors.of(&it.arrangement)));
        // The one with the lowest floor goes first, since it is likely to rule out the most.
        let lowest = all.iter().map(|it| it.least()).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((lead, _)) = lowest else { return Ok(None) };

        // The rank to beat, and then the index, which breaks a tie.
        let (mut best, bar) = (None, Cell::new(((usize::MAX, f64::INFINITY), 0)));
        for index in [lead].into_iter().chain((0..all.len()).filter(|&it| it != lead)) {
            let (candidate, floor) = (&candidates[index], all[index]);
            let (copies, copying) = match bar.get().0 {
                (0 | usize::MAX, _) => (0, 0.0),
                _ => floors.copying(&candidate.arrangement),
            };
            let may_win = |floor: f64| (copies, copying + floor) <= bar.get().0;
            if may_win(floor.least()) {
                self.weigh(candidate, &|schedule| may_win(floor.with(schedule)), &mut |choice| {
                    if (rank(choice), index) < bar.get() {
                        trace!("weighed {choice}");
                        bar.set((rank(choice), index));
                        best = Some(*choice);
                    }
                });
            }
        }
        best.map(Some).ok_or_else(|| self.too_many_tiles())
    }

    /// Calls `consider` with each choice of a `candidate` whose schedule `is_wanted`.
    fn weigh(
        &self,
        candidate: &Candidate<E>,
        is_wanted: &dyn Fn(Schedule) -> bool,
        consider: &mut dyn FnMut(&Choice),
    ) {
        let Candidate { kernel, arrangement: own, may_cut, filling } = *candidate;
        let Some(tiles) = self.problem.sharing(&own).map(|it| it.tiles()) else { return };
        let model = Model::new(&self.problem, &own, self.device.info());
        let mut weighed = SmallVec::<[Schedule; 16]>::new();
        let mut add = |schedule| {
            let Some(sharing) = self.problem.sharing(&Arrangement { schedule, ..own }) else {
                return;
            };
            let schedule = sharing.schedule();
            if !weighed.contains(&schedule) && is_wanted(schedule) {
                weighed.push(schedule);
                consider(&Choice {
                    kernel: KernelInfo::of(kernel).tiled(own.kernel),
                    is_transposed: own.is_transposed,
                    schedule,
                    estimate: model.estimate(&sharing, &Constants::HOPPER, &Factors::SUSTAINED),
                    basis: (model, sharing),
                    measured: None,
                });
            }
        };
        if !may_cut {
            return add(own.schedule);
        }
        let (most, filling) = (own.resident_clusters / tiles, filling / tiles);
        let powers = (1..).map(|power| 1 << power).take_while(|&parts| parts < most);
        let splits = powers.chain([filling, most]).filter(|&parts| parts > 1);
        add(Schedule::Whole);
        let cuts = splits.filter_map(NonZeroU32::new).map(Schedule::SplitK);
        cuts.chain([Schedule::StreamK]).filter(|&it| is_wanted(it)).for_each(add);
    }
}
