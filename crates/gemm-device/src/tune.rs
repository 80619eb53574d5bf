//! Times the likeliest choices, and keeps the fastest.

use crate::{choice::Choice, error::Result, launcher::Launcher};
use falchion_arch::trace;
use falchion_epilogue::{Epilogue, Stored, Values};
use falchion_gemm_kernel::host::{Problem, View};
use falchion_runtime::{Device, Matrix, Region, Submission, Workspace};

/// A choice is timed if it is among this many, and its estimate is within this factor of the best.
const MOST_CHOICES: usize = 16;
const MOST_FACTOR: f64 = 1.5;
/// Each round times every choice once, so that a drifting clock favours none.
const ROUNDS: usize = 3;
/// A choice's turn in a round ends at whichever of these comes first.
const TURN_LAUNCHES: f64 = 20.0;
const TURN_SECONDS: f64 = 0.002;

/// Those of `choices`, which has the best first, that are worth timing.
pub(crate) fn likeliest(choices: &[Choice]) -> impl Iterator<Item = &Choice> {
    let is_close = |it: &&Choice| it.estimate() <= choices[0].estimate().mul_f64(MOST_FACTOR);
    choices.iter().take(MOST_CHOICES).filter(is_close)
}

/// The fastest of `launchers`, which were made for `problem`, whose matrices are `reads`.
pub(crate) fn fastest<E: Epilogue>(
    device: &Device,
    problem: &Problem<E>,
    reads: &[Region],
    mut launchers: Vec<Launcher<E>>,
) -> Result<Option<Launcher<E>>> {
    let Some(likeliest) = launchers.first() else { return Ok(None) };
    let launches = TURN_SECONDS / likeliest.choice.estimate().as_secs_f64();
    let launches = launches.clamp(1.0, TURN_LAUNCHES) as u32;

    // The caller's outputs may be inputs too, so the launches write to stand-ins.
    let written =
        problem.outputs.as_ref().iter().chain(&problem.reduced).chain(&problem.output_scales);
    let stand_ins = written.map(|it| stand_in(device, it)).collect::<Result<Vec<_>>>()?;
    let [reduced, output_scales] =
        [problem.reduced, problem.output_scales].map(|it| it.and(stand_ins.last().map(|it| it.0)));
    let outputs = Stored::<E>::each(|index| stand_ins[index].0);
    let problem = Problem { outputs, reduced, output_scales, ..*problem };
    let mut submission = Submission::new(device);
    reads.iter().for_each(|&region| _ = submission.read(region));
    stand_ins.iter().for_each(|(_, memory)| _ = submission.write(memory.view().region()));
    submission.scratch(launchers.iter().map(Launcher::workspace_size).max().unwrap_or(0));

    for turn in (0..launchers.len()).cycle().take(ROUNDS * launchers.len()) {
        let launcher = &mut launchers[turn];
        submission.run(|encoder| -> Result<()> {
            // SAFETY: the stand-ins have the outputs' layouts, and the submission names all the
            // matrices and lends the largest of the workspaces.
            let launch = |_| unsafe { launcher.encode(&problem, encoder, encoder.scratch()) };
            let time = encoder.time(|| (0..launches).try_for_each(launch))?.map(|it| it / launches);
            launcher.choice.measured = time.into_iter().chain(launcher.choice.measured).min();
            Ok(())
        })?;
    }
    launchers.iter().for_each(|launcher| trace!("timed {}", launcher.choice));
    Ok(launchers.into_iter().min_by_key(|it| it.choice.measured))
}

/// A view like `output`, even in its alignment, and the new memory that it is of.
fn stand_in(device: &Device, output: &View) -> Result<(View, Matrix<u8>)> {
    let offset = output.address % Workspace::ALIGNMENT as u64;
    let span = output.layout.span().expect("a view fits the address space");
    let memory = device.zeros((1, offset as usize + span * (output.element.bits() / 8)))?;
    Ok((View { address: memory.view().region().address() + offset, ..*output }, memory))
}
