//! A gated product as two GEMMs, where no one kernel does it.

use crate::{
    choice::Choice,
    error::Result,
    job::{Job, Key, Prepared},
    product::Product,
};
use falchion_arch::Launch;
use falchion_runtime::{Encoder, Region};
use std::iter::zip;

/// The gate's job and then B's, which have the same D and share a workspace. Its choices are the second's.
pub(crate) struct InTurn<'a>(pub(crate) [&'a dyn Job; 2]);

impl InTurn<'_> {
    fn prepare_each(
        &self,
        prepare: impl Fn(&dyn Job) -> Result<Option<Prepared>>,
    ) -> Result<Option<Prepared>> {
        let both = prepare(self.0[0])?.zip(prepare(self.0[1])?);
        Ok(both.map(|(first, second)| Prepared {
            choice: second.choice,
            workspace_size: first.workspace_size.max(second.workspace_size),
            launcher: Box::new([first, second]),
        }))
    }

    fn each(
        &self,
        prepared: &Prepared,
        mut work: impl FnMut(&dyn Job, &Prepared) -> Result<()>,
    ) -> Result<()> {
        let both: &[Prepared; 2] =
            prepared.launcher.downcast_ref().expect("B's layout decides its type");
        zip(self.0, both).try_for_each(|(job, prepared)| work(job, prepared))
    }
}

impl Job for InTurn<'_> {
    fn product(&self) -> Product {
        Product { is_gated: true, ..self.0[1].product() }
    }

    fn key(&self) -> Key {
        let [first, mut key] = self.0.map(Job::key);
        key.matrices.extend(first.matrices);
        Key { product: self.product(), ..key }
    }

    fn choices(&self) -> Result<Vec<Choice>> {
        self.0[1].choices()
    }

    fn kernels(&self) -> Result<Vec<&'static Launch>> {
        self.0[1].kernels()
    }

    fn prepare(&self) -> Result<Option<Prepared>> {
        self.prepare_each(|job| job.prepare())
    }

    fn tune(&self, reads: &[Region]) -> Result<Option<Prepared>> {
        self.prepare_each(|job| job.tune(reads))
    }

    unsafe fn encode(&self, prepared: &Prepared, encoder: &Encoder, workspace: u64) -> Result<()> {
        // SAFETY: each was prepared for such a job, and the second starts on the workspace once the first has ended.
        self.each(prepared, |job, prepared| unsafe { job.encode(prepared, encoder, workspace) })
    }

    unsafe fn encode_kept(
        &self,
        prepared: &Prepared,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()> {
        // SAFETY: as for `encode`, and the key holds the matrices of both.
        self.each(prepared, |job, prepared| unsafe {
            job.encode_kept(prepared, encoder, workspace)
        })
    }

    fn encode_maps(&self, prepared: &Prepared) -> Result<()> {
        self.each(prepared, |job, prepared| job.encode_maps(prepared))
    }
}
