//! Replaces a file whole or not at all, and never loses a tensor by it.

use crate::{
    Error, Result,
    error::list,
    format::{Format, index, npy, npz::Archive, safetensors::Contents},
};
use atomic_write_file::AtomicWriteFile;
use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

/// A file to write, checked beforehand so that a typo costs no long run.
///
/// The new contents have no name until they are whole, so a process that is killed leaves nothing
/// behind. That takes a file system with `O_TMPFILE`, which NFS lacks.
#[derive(Clone, Debug)]
pub struct Destination(Target);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    /// With every link followed, so that links stay links.
    File(PathBuf),
    /// A pipe or a device such as `/dev/null`, which is written to and never replaced.
    Stream(PathBuf),
}

/// What is to take the place of a file's contents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replacement {
    Tensor,
    Other,
}

impl Destination {
    /// For anything but a tensor. A file that holds any is refused.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        Self::checked(path.as_ref(), Replacement::Other)
    }

    pub(crate) fn checked(path: &Path, replacement: Replacement) -> Result<Self> {
        match fs::metadata(path) {
            Ok(existing) if existing.is_dir() => return Err(Error::Folder),
            Ok(existing) if !existing.is_file() => return Ok(Self(Target::Stream(path.into()))),
            Ok(existing) if existing.permissions().readonly() => return Err(Error::ReadOnly),
            Ok(_) => check_nothing_is_lost(path, replacement)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => (),
            Err(error) => return Err(error.into()),
        }
        let path = resolve(path)?;
        AtomicWriteFile::open(&path)?.discard()?;
        Ok(Self(Target::File(path)))
    }

    /// Whether writing it would replace the file at `path`, by whatever name.
    pub fn replaces(&self, path: impl AsRef<Path>) -> bool {
        let (Target::File(own), path) = (&self.0, path.as_ref()) else { return false };
        resolve(path).is_ok_and(|path| path == *own)
            || path.is_file() && same_file::is_same_file(own, path).unwrap_or(false)
    }

    /// Makes the file hold these bytes.
    pub fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        let mut draft = self.draft()?;
        draft.write_all(contents.as_ref())?;
        draft.commit()
    }

    pub(crate) fn draft(&self) -> Result<Draft> {
        Ok(match &self.0 {
            Target::File(path) => Draft::File(AtomicWriteFile::open(path)?),
            Target::Stream(path) => Draft::Stream(File::create(path)?),
        })
    }
}

/// New contents, which are dropped unless they are committed.
#[derive(Debug)]
pub(crate) enum Draft {
    File(AtomicWriteFile),
    Stream(File),
}

impl Draft {
    pub(crate) fn write_all(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::File(file) => Ok(file.write_all(bytes)?),
            Self::Stream(stream) => Ok(stream.write_all(bytes)?),
        }
    }

    pub(crate) fn commit(self) -> Result<()> {
        match self {
            Self::File(file) => Ok(file.commit()?),
            Self::Stream(_) => Ok(()),
        }
    }
}

/// As `canonicalize`, for a file that need not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.file_name()) {
        (Err(error), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            match path.read_link() {
                Ok(target) => resolve(&path.with_file_name(target)),
                Err(_) => Ok(path.with_file_name(".").canonicalize()?.join(name)),
            }
        }
        (resolved, _) => resolved,
    }
}

/// Only a file of one tensor may be replaced, and only by a tensor.
fn check_nothing_is_lost(path: &Path, replacement: Replacement) -> Result<()> {
    let lose = |what: &str| Err(Error::WouldLose(what.into()));
    let unreadable = |_| Error::WouldLose("tensors that cannot be listed".into());
    let format = match Format::of(path) {
        Err(Error::Empty | Error::LfsPointer | Error::UnknownFormat) => return Ok(()),
        format => format?,
    };
    let names = match format {
        Format::Index if index::read(path).is_ok() => return lose("the index of a checkpoint"),
        Format::Index => return Ok(()),
        Format::Gguf => return lose("a GGUF model"),
        Format::Npy => {
            return match (npy::has_more_arrays(path), replacement) {
                (Ok(true), _) => lose("several arrays"),
                (Err(Error::Pickled), _) => lose("pickled Python objects"),
                (_, Replacement::Other) => lose("an array"),
                (_, Replacement::Tensor) => Ok(()),
            };
        }
        Format::Npz => {
            let archive = Archive::open(path).map_err(unreadable)?;
            let names = archive.names().map_err(unreadable)?;
            if names.len() < archive.members() {
                return lose("other files");
            }
            names
        }
        Format::Safetensors => {
            for name in [path, &resolve(path)?] {
                if index::of_shard(name)?.is_some() || !index::numbered_like(name)?.is_empty() {
                    return lose("a shard of a checkpoint");
                }
            }
            Contents::read(path).map_err(unreadable)?.names()
        }
    };
    match (&names[..], replacement) {
        ([], _) | ([_], Replacement::Tensor) => Ok(()),
        ([name], Replacement::Other) => lose(&format!("the tensor {}", name.escape_debug())),
        _ => lose(&format!("{} tensors ({})", names.len(), list(&names, ""))),
    }
}
