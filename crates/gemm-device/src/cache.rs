//! The plans that `launch` and `run` keep for their caller.

use crate::{
    error::Result,
    job::{Job, Key, Prepared},
};
use falchion_runtime::Device;
use lru::LruCache;
use parking_lot::Mutex;
use std::{num::NonZeroUsize, sync::Arc};

/// A model's few layer shapes at some hundreds of token counts, in about 10 MB of host memory.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

struct Cache(Mutex<LruCache<Key, Option<Arc<Prepared>>>>);

impl Default for Cache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(CAPACITY)))
    }
}

/// Whether a plan was made for this call, or had been kept.
#[derive(Clone, Copy)]
pub(crate) enum Age {
    New,
    Kept,
}

/// As [`Job::prepare`], from the cache of `device` if it can be.
pub(crate) fn prepared(device: &Device, job: &dyn Job) -> Result<(Option<Arc<Prepared>>, Age)> {
    let (cache, key) = (device.state::<Cache>(), job.key());
    if let Some(kept) = cache.0.lock().get(&key) {
        return Ok((kept.clone(), Age::Kept));
    }
    // With the lock released, since this may wait for the driver to compile a kernel.
    let prepared = job.prepare()?.map(Arc::new);
    cache.0.lock().put(key, prepared.clone());
    Ok((prepared, Age::New))
}
