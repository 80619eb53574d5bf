//! Times the likeliest choices, and keeps the fastest.

use crate::{Plan, error::Result, launcher::Launcher, planner::Planner};
use falchion_arch::trace;
use falchion_epilogue::{Epilogue, Values};
use falchion_gemm_kernel::host::{Problem, View};
use falchion_runtime::{Backend, HomeStream, Stream, Workspace};
use std::time::Duration;

/// A choice is timed if it is among this many, and its estimate is within this factor of the best.
const MOST_CHOICES: usize = 16;
const MOST_FACTOR: f64 = 1.5;
/// Each round times every choice once, so that a drifting clock favours none.
const ROUNDS: usize = 3;
/// A choice's turn in a round ends at whichever of these comes first.
const TURN_LAUNCHES: f64 = 20.0;
const TURN_SECONDS: f64 = 0.002;

impl<E: Epilogue> Planner<'_, E> {
    /// The plan of the fastest choice. The inputs of the epilogue have these `homes`.
    pub(crate) fn tune<F>(
        &self,
        homes: impl Iterator<Item = HomeStream> + Clone,
    ) -> Result<Plan<F>> {
        let choices = self.choices()?;
        let Some(best) = choices.first().filter(|_| self.device.info().backend == Backend::Cuda)
        else {
            return self.plan();
        };
        let limit = best.estimate().mul_f64(MOST_FACTOR);
        let likely = choices.iter().take(MOST_CHOICES).filter(|it| it.estimate() <= limit);
        let mut launchers = likely.map(|it| self.launcher(it)).collect::<Result<Vec<_>>>()?;

        // The caller's outputs may be inputs too, so the launches write to stand-ins.
        let (stream, outputs) = (self.device.default_stream(), self.problem.outputs.as_ref());
        let stand_ins =
            outputs.iter().map(|it| stand_in(it, &stream)).collect::<Result<Vec<_>>>()?;
        let outputs = E::Outputs::each(|index| stand_ins[index].0);
        let problem = Problem { outputs, ..self.problem };
        let size = launchers.iter().map(Launcher::workspace_size).max();
        let workspace = Workspace::new(&stream, size.unwrap_or(0))?;
        let launches = (TURN_SECONDS / best.estimate().as_secs_f64()).clamp(1.0, TURN_LAUNCHES);
        let mut race = || {
            (0..ROUNDS).try_for_each(|_| {
                launchers.iter_mut().try_for_each(|launcher| {
                    // SAFETY: the inputs are borrowed, and the outputs and workspace are ours.
                    unsafe { take_turn(launcher, &problem, &workspace, launches as u32) }
                })
            })
        };
        // SAFETY: the homes are those of views that the caller borrows.
        unsafe { stream.in_order_of(homes.chain(self.request.homes()), &mut race) }?;

        launchers.iter().for_each(|launcher| trace!("timed {}", launcher.choice));
        Ok(self.plan_with(launchers.into_iter().min_by_key(|it| it.choice.measured)))
    }
}

/// Times this many `launches`, and records that in the launcher's choice if it is the best so far.
///
/// # Safety
/// As for [`Launcher::launch`].
unsafe fn take_turn<E: Epilogue>(
    launcher: &mut Launcher<E>,
    problem: &Problem<E>,
    workspace: &Workspace,
    launches: u32,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let queue = || (0..launches).try_for_each(|_| unsafe { launcher.launch(problem, workspace) });
    let time = workspace.stream().time(queue)?.map(|time: Duration| time / launches);
    launcher.choice.measured = time.into_iter().chain(launcher.choice.measured).min();
    Ok(())
}

/// A view like `output`, even in its alignment, and the new memory that it is of.
fn stand_in<'a>(output: &View, stream: &'a Stream) -> Result<(View, Workspace<'a>)> {
    let offset = output.address % Workspace::ALIGNMENT as u64;
    let span = output.layout.span().expect("a view fits the address space");
    let memory = Workspace::new(stream, offset as usize + span * (output.element.bits() / 8))?;
    Ok((View { address: memory.address() + offset, ..*output }, memory))
}
