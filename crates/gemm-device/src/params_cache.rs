//! The prepared parameters that `launch` and `run` keep. A model meets the same addresses at every
//! token, and preparing for them is half of what a launch costs us.

use crate::{error::Result, launcher::Launcher};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::host::{Problem, View};
use falchion_runtime::{Device, Encoder, LaunchList};
use lru::LruCache;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::num::NonZeroUsize;

/// The linear layers of a large model, in about 5 MB of host memory.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// The bytes of all that may differ between two launches of one kept plan, after that plan's id.
type Key = SmallVec<[u8; 256]>;

struct Cache(Mutex<LruCache<Key, LaunchList>>);

impl Default for Cache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(CAPACITY)))
    }
}

/// As [`Launcher::encode`], with parameters from the cache of `device` if they can be.
///
/// # Safety
/// As for that, and each problem that `launcher` is given here has the same [`Key`](crate::job::Key).
pub(crate) unsafe fn encode<E: Epilogue>(
    device: &Device,
    launcher: &Launcher<E>,
    problem: &Problem<E>,
    encoder: &Encoder,
    workspace: u64,
) -> Result<()> {
    let (cache, key) = (device.state::<Cache>(), key(launcher, problem, workspace));
    let found = cache.0.lock().get(&key).cloned();
    if let Some(kept) = found {
        // SAFETY: it was made for these very matrices, epilogue and workspace.
        return Ok(unsafe { kept.encode(encoder) }?);
    }
    // SAFETY: the launcher was made for this problem, and the submission names its memory.
    let list = LaunchList::of(|| unsafe { launcher.encode(problem, encoder, workspace) })?;
    cache.0.lock().put(key, list);
    Ok(())
}

fn key<E: Epilogue>(launcher: &Launcher<E>, problem: &Problem<E>, workspace: u64) -> Key {
    // The plan's key has the shape, and the counts and sums are in the workspace.
    let Problem { a, bt, gate, inputs, outputs, reduced, epilogue, .. } = problem;
    let mut key =
        Key::from_slice(bytemuck::bytes_of(&[launcher.id, workspace, a.address, bt.address]));
    key.extend(gate.map(|it| it.gating as u8));
    let mut add = |view: &View| key.extend_from_slice(&view.address.to_ne_bytes());
    outputs.as_ref().iter().for_each(&mut add);
    reduced.iter().chain(gate.as_ref().map(|it| &it.view)).for_each(&mut add);
    problem.auxiliaries().for_each(&mut add);
    // The plan's key fixes which of these are read.
    let read = inputs.as_ref().iter().enumerate().filter(|&(index, _)| epilogue.reads_input(index));
    read.filter_map(|(_, input)| input.as_ref()).for_each(add);
    key.extend_from_slice(bytemuck::bytes_of(epilogue));
    key
}
