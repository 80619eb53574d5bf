//! NumPy's .npz format: a zip archive of .npy files.

use super::{Header, npy};
use crate::{Error, Result};
use std::{
    fs::File,
    io::{BufReader, Read},
    path::Path,
};
use zip::{ZipArchive, result::ZipError};

const SUFFIX: &str = ".npy";

/// An open .npz file.
pub(crate) struct Archive(ZipArchive<BufReader<File>>);

impl Archive {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        ZipArchive::new(BufReader::new(File::open(path)?)).map(Self).map_err(explain)
    }

    /// The count of its files, whether or not they are arrays.
    pub(crate) fn members(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn names(&self) -> Result<Vec<String>> {
        let members = self.0.file_names().collect::<Result<Vec<_>, _>>().map_err(explain)?;
        // As `torch.save` writes.
        if members.iter().any(|member| member.ends_with("/data.pkl")) {
            return Err(Error::Pickled);
        }
        Ok(members.iter().filter_map(|it| it.strip_suffix(SUFFIX)).map(Into::into).collect())
    }

    pub(crate) fn header(&mut self, name: &str) -> Result<Header> {
        let mut member = self.0.by_name(&format!("{name}{SUFFIX}")).map_err(explain)?;
        npy::read_header(&mut member)?.within(member.size())
    }

    /// The .npy file of this name. Its checksum is tested when it is read to the end.
    pub(crate) fn member(&mut self, name: &str) -> Result<impl Read + use<'_>> {
        self.0.by_name(&format!("{name}{SUFFIX}")).map_err(explain)
    }
}

fn explain(error: ZipError) -> Error {
    Error::malformed("zip archive", error)
}
