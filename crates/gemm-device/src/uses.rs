//! The memory that some launches use, and the ways to queue them.

use crate::{
    argument::Argument,
    error::{Error, Result},
};
use falchion_runtime::{Device, Encoder, Region, Stream, Submission, Workspace};

/// Encodes launches, given the address of their workspace.
pub(crate) type Encode<'e> = &'e dyn Fn(&Encoder, u64) -> Result<()>;

/// All but the workspace.
pub(crate) struct Uses<'a, Reads> {
    pub(crate) device: &'a Device,
    pub(crate) reads: Reads,
    pub(crate) writes: &'a [Argument<'a>],
}

impl<'a, Reads: Iterator<Item = Region<'a>>> Uses<'a, Reads> {
    pub(crate) fn submission<'s>(self) -> Submission<'s>
    where
        'a: 's,
    {
        let mut submission = Submission::new(self.device);
        self.reads.for_each(|region| _ = submission.read(region));
        self.writes.iter().for_each(|output| _ = submission.write(output.region));
        submission
    }

    /// With so many `bytes` of workspace that the device lends.
    pub(crate) fn launch(self, stream: &Stream, bytes: usize, encode: Encode) -> Result<()> {
        self.submission().scratch(bytes).launch(stream, |it| encode(it, it.scratch()))
    }

    /// The same, and waits.
    pub(crate) fn run(self, bytes: usize, encode: Encode) -> Result<()> {
        self.submission().scratch(bytes).run(|it| encode(it, it.scratch()))
    }

    /// With a workspace that it will `allocate` if any bytes are `needed`.
    pub(crate) fn launch_with<'w, E: From<Error>>(
        self,
        stream: &Stream,
        needed: usize,
        encode: Encode,
        allocate: impl FnOnce(usize) -> std::result::Result<Workspace<'w>, E>,
    ) -> std::result::Result<(), E> {
        let workspace = (needed > 0).then(|| allocate(needed)).transpose()?;
        let found = workspace.as_ref().map_or(0, Workspace::size);
        if found < needed {
            return Err(Error::WorkspaceTooSmall { found, needed }.into());
        }
        let (mut submission, region) =
            (self.submission(), workspace.as_ref().and_then(Workspace::region));
        let address = region.inspect(|&it| _ = submission.write(it)).map_or(0, |it| it.address());
        Ok(submission.launch(stream, |encoder| encode(encoder, address))?)
    }
}
