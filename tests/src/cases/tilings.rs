//! The widths, clusters and stages that a launch may give a dynamic kernel.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, crossed},
};
use falchion::{Activation, Schedule, Tiling};
use falchion_reference::{Case, Factors::PerColumn, Fill::SmallIntegers};

/// Runs an m by n by k product with this `tiling`, with layouts, an epilogue and an orientation that
/// `variant` chooses. Its m is along the tile's rows.
fn run(subject: Subject, [m, n, k]: [usize; 3], tiling: Tiling, variant: usize) -> Outcome {
    let is_transposed = variant % 2 == 1;
    let case = if is_transposed { Case::new(n, m, k) } else { Case::new(m, n, k) };
    let case = match variant / 2 % 3 {
        0 => case,
        1 => case.bias(PerColumn(subject.usual(), SmallIntegers)).activation(Activation::Relu),
        _ => case.c(1.0, SmallIntegers, ROWS),
    };
    let (a, b) = [(ROWS, COLUMNS), (ROWS, ROWS), (COLUMNS, ROWS)][variant / 6 % 3];
    let output = if variant % 5 == 4 { subject.wide() } else { subject.usual() };
    let case = case.place(a, b, ROWS).tiling(tiling);
    let choices = subject.stage(case, output)?.choices()?;
    let choice = choices.iter().find(|it| it.is_transposed() == is_transposed);
    subject.run(case.choice(choice.unwrap_or(&choices[0])), output).map(drop)
}

pub(super) fn every_width(subject: Subject) -> Outcome {
    let [rows, widest, _] = subject.kernel.tile();
    let (m, k) = (subject.sized(rows as usize + 16, 16), subject.step() + subject.unit());
    let (mut random, variants) = (subject.random(), subject.sized(18, 1));
    for (width, _) in subject.share(crossed((8..=widest).step_by(8), 0..variants)) {
        let n = 2 * width as usize + 16;
        run(subject, [m, n, k], Tiling::new(width, [1, 1]), random.usize(..90))?;
    }
    Ok(())
}

/// Some blocks of the last clusters lie outside D, and k goes round the stages.
pub(super) fn every_cluster(subject: Subject) -> Outcome {
    let (rows, mut random) = (subject.kernel.tile()[0] as usize, subject.random());
    let planes = [[2, 1], [1, 2], [2, 2], [4, 1], [1, 4], [4, 2], [2, 4]];
    for (plane, _) in subject.share(crossed(planes, 0..subject.sized(18, 1))) {
        let width = 8 * random.u32(1..subject.sized(17, 6));
        let [m, n] = [(rows, plane[0]), (width as usize, plane[1])]
            .map(|(tile, blocks)| tile * blocks as usize + 16);
        let tiling = Tiling::new(width, plane).stages(2);
        run(subject, [m, n, 3 * subject.step()], tiling, random.usize(..90))?;
    }
    Ok(())
}

/// A kernel that cannot do that sums whole tiles instead.
pub(super) fn pieces_add_up_in_a_cluster(subject: Subject) -> Outcome {
    let (rows, mut random) = (subject.kernel.tile()[0] as usize, subject.random());
    for (pieces, _) in subject.share(crossed(2..=8u32, 0..subject.sized(18, 1))) {
        let subject = subject.scheduled(Schedule::ClusterSplitK(pieces.try_into()?));
        let width = 8 * random.u32(1..subject.sized(33, 8));
        let plane = [[1, 1], [2, 1], [1, 2]][random.usize(..3)];
        let k = subject.step() * random.usize(2..12) + subject.unit();
        let shape = [rows + 16, width as usize + 16, k];
        run(subject, shape, Tiling::new(width, plane), random.usize(..90))?;
    }
    Ok(())
}
