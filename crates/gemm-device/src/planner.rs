//! Weighs the ways to compute one checked GEMM, and makes a plan of one.

use crate::{
    Choice, Error, KernelInfo, Plan,
    arguments::{Request, Sharing},
    cost::Estimate,
    error::Result,
    launcher::Launcher,
    product::Product,
    select::shortlist,
};
use falchion_arch::{Entry, trace};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    Kernels, Params, Schedule,
    host::{Arrangement, GemmEntry, MAX_TILES, Problem},
};
use falchion_runtime::Device;
use std::num::NonZeroU32;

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

impl<E: Epilogue> Planner<'_, E> {
    /// The best first. There are none if D is empty.
    pub(crate) fn choices(&self) -> Result<Vec<Choice>> {
        let Self { kernels, request, product, problem, device, .. } = self;
        let schedule = request.sharing.map(Sharing::schedule).transpose()?;
        let kernels = shortlist(kernels.list(), request, *product, device.info())?;
        let found = problem.outputs.as_ref()[0].layout.shape();
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let mut choices = Vec::new();
        for kernel in kernels {
            let orientations = || problem.orientations(kernel.description());
            let pinned = request.is_transposed.filter(|&it| orientations().any(|own| own == it));
            for is_transposed in orientations().filter(|&it| pinned.is_none_or(|pin| pin == it)) {
                self.weigh(kernel, is_transposed, schedule, &mut choices);
            }
        }
        // An operand that some kernel reads in place takes no workspace, whatever a copy might gain.
        let copies = choices.iter().map(|it| it.estimate.copies()).min();
        let copies = copies.ok_or(Error::TooManyTiles { found, limit: MAX_TILES })?;
        choices.retain(|it| it.estimate.copies() == copies);
        // It is stable, so a tie goes to the kernel that is listed first.
        choices.sort_by(|one, other| one.estimate.total().total_cmp(&other.estimate.total()));
        Ok(choices)
    }

    /// The plan of the best choice.
    pub(crate) fn plan<F>(&self) -> Result<Plan<F>> {
        let choices = self.choices()?;
        choices.iter().take(5).for_each(|choice| trace!("weighed {choice}"));
        Ok(self.plan_with(choices.first().map(|choice| self.launcher(choice)).transpose()?))
    }

    pub(crate) fn plan_with<F>(&self, launcher: Option<Launcher<E>>) -> Plan<F> {
        Plan::new(self.device, self.product, &self.problem, launcher)
    }

    pub(crate) fn launcher(&self, choice: &Choice) -> Result<Launcher<E>> {
        let kernels = (self.kernels, self.wide_reducer);
        Launcher::new(self.device, kernels, *choice, &self.problem, self.product)
    }

    /// Adds the `choices` that `kernel` gives in one orientation: with this `schedule`, or else with
    /// each that may help.
    fn weigh(
        &self,
        kernel: &'static GemmEntry<E>,
        is_transposed: bool,
        schedule: Option<Schedule>,
        choices: &mut Vec<Choice>,
    ) {
        let (description, device, first) =
            (kernel.description(), self.device.info(), choices.len());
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
        let mut add = |schedule| {
            let arrangement = Arrangement { schedule, ..whole };
            let Some(sharing) = self.problem.sharing(&arrangement) else { return };
            let schedule = sharing.schedule();
            if choices[first..].iter().all(|it| it.schedule != schedule) {
                let estimate = Estimate::new(&self.problem, &arrangement, &sharing, device);
                let kernel = KernelInfo::of(kernel);
                choices.push(Choice { kernel, is_transposed, schedule, estimate, measured: None });
            }
        };
        if let Some(schedule) = schedule {
            return add(schedule);
        }
        let (most, filling) = (whole.resident_clusters / tiles, clusters / tiles);
        let powers = (1..).map(|power| 1 << power).take_while(|&parts| parts < most);
        let splits = powers.chain([filling, most]).filter_map(NonZeroU32::new);
        add(Schedule::Whole);
        splits.map(Schedule::SplitK).for_each(&mut add);
        add(Schedule::StreamK);
    }
}
