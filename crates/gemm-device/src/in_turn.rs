//! A gated product as two GEMMs, where no one kernel does it.

use crate::{
    choice::Choice,
    error::{Error, Operand, Result},
    job::{Job, Key, Prepared},
    product::Product,
};
use falchion_arch::Launch;
use falchion_runtime::{Encoder, Region};

/// Its choices and their estimates are those of its second part.
pub(crate) struct InTurn<'a> {
    pub(crate) whole: &'a dyn Job,
    /// The gate's job and then B's, which have the same D and share a workspace.
    pub(crate) parts: [&'a dyn Job; 2],
}

impl InTurn<'_> {
    fn prepare_each(
        &self,
        prepare: impl Fn(&dyn Job) -> Result<Option<Prepared>>,
    ) -> Result<Option<Prepared>> {
        let both = prepare(self.parts[0])?.zip(prepare(self.parts[1])?);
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
        let [first, second]: &[Prepared; 2] =
            prepared.launcher.downcast_ref().expect("B's layout decides its type");
        work(self.parts[0], first).map_err(|error| match error {
            Error::NotAsPlanned { operand: Operand::B, found, planned } => {
                Error::NotAsPlanned { operand: Operand::Gate, found, planned }
            }
            other => other,
        })?;
        work(self.parts[1], second)
    }
}

impl Job for InTurn<'_> {
    fn product(&self) -> Product {
        self.whole.product()
    }

    fn key(&self) -> Key {
        self.whole.key()
    }

    fn choices(&self) -> Result<Vec<Choice>> {
        self.parts[1].choices()
    }

    fn kernels(&self) -> Result<Vec<&'static Launch>> {
        self.whole.kernels()
    }

    fn prepare(&self) -> Result<Option<Prepared>> {
        self.prepare_each(|job| job.prepare())
    }

    fn tune(&self, reads: &[Region]) -> Result<Option<Prepared>> {
        self.prepare_each(|job| job.tune(reads))
    }

    fn check_alignment(&self, prepared: &Prepared) -> Result<()> {
        self.each(prepared, |job, prepared| job.check_alignment(prepared))
    }

    unsafe fn encode(&self, prepared: &Prepared, encoder: &Encoder, workspace: u64) -> Result<()> {
        // The first writes D, so the second must not refuse after it.
        self.check_alignment(prepared)?;
        // SAFETY: each was prepared for such a job, and the second starts on the workspace once the first has ended.
        self.each(prepared, |job, prepared| unsafe { job.encode(prepared, encoder, workspace) })
    }

    unsafe fn encode_kept(
        &self,
        prepared: &Prepared,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()> {
        // SAFETY: as for `encode`, and the key, which holds the matrices of both, fixes their alignment.
        self.each(prepared, |job, prepared| unsafe {
            job.encode_kept(prepared, encoder, workspace)
        })
    }

    fn encode_maps(&self, prepared: &Prepared) -> Result<()> {
        self.each(prepared, |job, prepared| job.encode_maps(prepared))
    }
}
