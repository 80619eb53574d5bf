//! Which kernel takes a problem, and among how many blocks each query's keys are split.

use super::{Request, check::wrong_value};
use crate::error::{Error, Result};
use falchion_arch::Target;
use falchion_attention::{
    AttentionTile,
    host::{AnyKernel, AttentionKernels, AttentionProblem},
};
use falchion_runtime::Device;

/// More would only lengthen the merge.
const MOST_SPLITS: u32 = 128;
/// What a block's start and end take, and what a merge does, in steps along the keys.
const BLOCK_STEPS: u32 = 2;
const MERGE_STEPS: u32 = 3;

pub(super) struct Choice<S: 'static> {
    pub(super) kernel: AnyKernel<S>,
    pub(super) shape: AttentionTile,
    pub(super) splits: u32,
    /// The blocks that the device holds at once.
    pub(super) resident: u32,
}

/// Those of a `set` that `device` can run, of which there is at least one.
pub(super) fn runnable<S>(
    set: &'static AttentionKernels<S>,
    device: &Device,
) -> Result<impl Iterator<Item = (AnyKernel<S>, AttentionTile)>> {
    let (info, found) = (device.info(), device.info().capability);
    let mut kernels = set.list().filter(|it| info.check_runs(it.0.launch()).is_ok()).peekable();
    match kernels.peek() {
        Some(_) => Ok(kernels),
        None => Err(Error::UnsupportedArchitecture {
            product: "attention".into(),
            found,
            needed: vec![Target::Sm80],
        }),
    }
}

pub(super) fn choose<S: Copy>(
    request: &Request,
    problem: &AttentionProblem,
    set: &'static AttentionKernels<S>,
) -> Result<Choice<S>> {
    let (device, mut kernels) = (request.inputs[0].device(), Vec::new());
    kernels.extend(runnable(set, device)?);
    if let Some(name) = request.kernel {
        let available = Vec::from_iter(kernels.iter().map(|it| it.0.launch().name));
        let unknown = || Error::UnknownKernel {
            name: name.into(),
            product: "this attention".into(),
            available: available.clone(),
        };
        kernels = vec![kernels[available.iter().position(|&it| it == name).ok_or_else(unknown)?]];
    }
    // No tensor map describes an empty K, and without keys every kernel writes the same.
    if problem.keys.matrices == 0 || problem.keys.rows == 0 {
        kernels =
            Vec::from_iter(runnable(set, device)?.filter(|it| matches!(it.0, AnyKernel::Mma(_))));
    }
    let (kernel, shape) = kernels
        .into_iter()
        .min_by_key(|&(kernel, shape)| time_for_a_key(problem, kernel, shape))
        .expect("some run");
    let resident = match kernel {
        AnyKernel::Wgmma(entry) => device.load(entry)?.resident_clusters(),
        AnyKernel::Mma(entry) => device.load(entry)?.resident_clusters(),
    };

    let [heads, row_tiles] = problem.tiles(shape);
    let tiles = problem.queries.matrices * heads * row_tiles;
    let most = (AttentionProblem::MOST as u32 / problem.rows().max(tiles)).clamp(1, MOST_SPLITS);
    let splits = match request.splits {
        Some(splits) if (1..=most as usize).contains(&splits) => splits as u32,
        Some(splits) => {
            return Err(wrong_value("split_keys", splits, &format!("from 1 to {most}")));
        }
        // Beyond a few waves the last matters little, and the workspace would grow with the queries.
        None => splits(problem, shape, [tiles, resident], most.min((8 * resident / tiles).max(1))),
    };
    Ok(Choice { kernel, shape, splits, resident })
}

/// What the tiles of an average sequence take for each key of a head, in no particular unit.
fn time_for_a_key<S>(
    problem: &AttentionProblem,
    kernel: AnyKernel<S>,
    shape: AttentionTile,
) -> u32 {
    let (queries, group) = (problem.queries.matrices * problem.queries.rows, problem.group());
    let queries = queries.div_ceil(problem.sequences.max(1));
    let tiles = if shape.packs_heads {
        (queries * group).div_ceil(shape.rows)
    } else {
        group * queries.div_ceil(shape.rows)
    };
    // As measured on an H100, where memory alone takes 5.
    let each = match kernel {
        AnyKernel::Wgmma(_) => 3,
        AnyKernel::Mma(_) if shape.rows == 16 => 2,
        AnyKernel::Mma(_) => 7,
    };
    (tiles * each).max(5) + u32::from(shape.rows > 16)
}

/// The count, of at `most`, with which so many `tiles` end the soonest, if so many blocks are `resident`.
fn splits(
    problem: &AttentionProblem,
    shape: AttentionTile,
    [tiles, resident]: [u32; 2],
    most: u32,
) -> u32 {
    let window = (problem.mask.before + shape.rows).saturating_add(problem.mask.after);
    let steps = problem.most_keys().min(window).div_ceil(shape.keys);
    let time = |&splits: &u32| {
        let waves = u64::from((tiles * splits).div_ceil(resident));
        waves * u64::from(steps.div_ceil(splits) + BLOCK_STEPS)
            + u64::from(if splits > 1 { MERGE_STEPS } else { 0 })
    };
    (1..=most.min(steps)).min_by_key(time).unwrap_or(1)
}
