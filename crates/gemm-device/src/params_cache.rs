//! The prepared parameters that `launch` and `run` keep. A model meets the same addresses at every
//! token, and preparing for them is half of what a launch costs us.

use crate::{error::Result, launcher::Launcher};
use falchion_arch::Blocks;
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    host::{Call, Problem, RawParams, View},
    reduce::{ReduceParams, RowsParams},
};
use falchion_runtime::{Device, Encoder};
use lru::LruCache;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::{any::Any, num::NonZeroUsize, sync::Arc};

/// The linear layers of a large model, in about 5 MB of host memory.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// The bytes of all that may differ between two launches of one kept plan, after that plan's id.
type Key = SmallVec<[u8; 256]>;

struct Cache(Mutex<LruCache<Key, Arc<dyn Any + Send + Sync>>>);

impl Default for Cache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(CAPACITY)))
    }
}

/// A [`Call`] that owns its parameters.
enum Kept<E: Epilogue> {
    Sum(Box<RawParams>, Blocks),
    Reduce(Box<ReduceParams<E>>, [u32; 3]),
    ReduceRows(RowsParams, u32),
}

// SAFETY: it is plain bytes, which are only ever copied to a driver.
unsafe impl<E: Epilogue> Send for Kept<E> {}
// SAFETY: it is never changed.
unsafe impl<E: Epilogue> Sync for Kept<E> {}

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
    let kept = match found {
        Some(kept) => kept,
        None => {
            let mut calls = Vec::with_capacity(2);
            launcher.prepare(problem, workspace, |call| {
                calls.push(Kept::from(call));
                Ok(())
            })?;
            let kept: Arc<dyn Any + Send + Sync> = Arc::new(calls);
            cache.0.lock().put(key, kept.clone());
            kept
        }
    };
    let calls: &Vec<Kept<E>> = kept.downcast_ref().expect("a launcher has one epilogue");
    // SAFETY: the calls were prepared for these very matrices, epilogue and workspace.
    unsafe {
        launcher.encode_prepasses(problem, encoder, workspace)?;
        Ok(calls.iter().try_for_each(|kept| launcher.launch(kept.call(), encoder))?)
    }
}

fn key<E: Epilogue>(launcher: &Launcher<E>, problem: &Problem<E>, workspace: u64) -> Key {
    let Problem { a, bt, gate, inputs, outputs, reduced, epilogue, .. } = problem;
    let mut key =
        Key::from_slice(bytemuck::bytes_of(&[launcher.id, workspace, a.address, bt.address]));
    key.extend(gate.map(|it| it.gating as u8));
    let mut add = |view: &View| key.extend_from_slice(&view.address.to_ne_bytes());
    outputs.as_ref().iter().for_each(&mut add);
    reduced.iter().chain(gate.as_ref().map(|it| &it.view)).for_each(&mut add);
    // The plan's key fixes which of these are read.
    let read = inputs.as_ref().iter().enumerate().filter(|&(index, _)| epilogue.reads_input(index));
    read.filter_map(|(_, input)| input.as_ref()).for_each(add);
    key.extend_from_slice(bytemuck::bytes_of(epilogue));
    key
}

impl<E: Epilogue> From<Call<'_, E>> for Kept<E> {
    fn from(call: Call<E>) -> Self {
        match call {
            Call::Sum(params, blocks) => Self::Sum(Box::new(*params), blocks),
            Call::Reduce(params, blocks) => Self::Reduce(Box::new(*params), blocks),
            Call::ReduceRows(params, blocks) => Self::ReduceRows(*params, blocks),
        }
    }
}

impl<E: Epilogue> Kept<E> {
    fn call(&self) -> Call<'_, E> {
        match self {
            Self::Sum(params, blocks) => Call::Sum(params, *blocks),
            Self::Reduce(params, blocks) => Call::Reduce(params, *blocks),
            Self::ReduceRows(params, blocks) => Call::ReduceRows(params, *blocks),
        }
    }
}
