//! Why a file could not be read or written.

use crate::Dtype;
use falchion_numeric::ElementType;
use itertools::Itertools;
use std::{io, path::PathBuf};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written. As with [`io::Error`], the caller names the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is empty")]
    Empty,
    #[error("it is a Git LFS pointer; fetch the real file with `git lfs pull`")]
    LfsPointer,
    #[error("it is not a .npy, .npz, .safetensors or GGUF file, or the index of a checkpoint")]
    UnknownFormat,
    #[error("its {part} is malformed: {reason}")]
    #[non_exhaustive]
    Malformed { part: &'static str, reason: String },
    #[error("it is truncated: it ends inside its header")]
    TruncatedHeader,
    #[error("it is truncated: its header promises {promised} bytes of data, and {present} follow")]
    #[non_exhaustive]
    Truncated { promised: u64, present: u64 },
    #[error("its header claims {found} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    HeaderTooLong { found: u64, limit: u64 },
    #[error("it is larger than the limit of {limit} bytes")]
    #[non_exhaustive]
    TooLong { limit: u64 },
    #[error("its header gives an impossibly large shape")]
    ImpossibleShape,
    #[error("it holds pickled Python objects, which are never loaded")]
    Pickled,
    /// Only [`read_complex_parts`](crate::Tensor::read_complex_parts) takes such a tensor.
    #[error("it is complex, and real numbers are needed")]
    Complex,
    #[error(
        "its type is {0}, not bool, an integer, e4m3, e5m2, f16, bf16, f32, f64, complex64 or complex128"
    )]
    UnsupportedType(String),
    #[error("it holds untyped entries ({0}), which may be {types}", types = .0.candidates().iter().join(" or "))]
    Untyped(Dtype),
    #[error("it holds no tensors")]
    NoTensors,
    #[error("a .npy file holds one array; leave out the name")]
    NeedsNoName,
    #[error("it holds {} tensors; pick one as FILE:NAME: {}", .names.len(), list(.names, ""))]
    #[non_exhaustive]
    NeedsName { names: Vec<String> },
    #[error("it has no tensor `{name}`; it has {}", list(.names, .name))]
    #[non_exhaustive]
    NoSuchTensor { name: String, names: Vec<String> },
    #[error("it holds both {} and {}; name one of those files", .0.display(), .1.display())]
    Ambiguous(PathBuf, PathBuf),
    #[error("a folder stands for safetensors files; name a GGUF file itself, such as {}", .0.display())]
    NeedsFile(PathBuf),
    #[error("it is split into {needed} files, and its folder has {found} of them")]
    #[non_exhaustive]
    MissingShards { found: usize, needed: usize },
    #[error("in {}", .path.display())]
    #[non_exhaustive]
    Within { path: PathBuf, source: Box<Error> },
    #[error("in the tensor `{name}`")]
    #[non_exhaustive]
    About { name: String, source: Box<Error> },
    #[error("its type of block is {0}, which cannot be read")]
    UnsupportedBlocks(String),
    #[error("`{name}` is quantised, and its {setting} is `{value}`, which cannot be read")]
    #[non_exhaustive]
    UnsupportedSetting { name: String, setting: &'static str, value: String },
    #[error(
        "`{name}` is quantised, and no config.json beside it has the `quantization_config` that says how"
    )]
    #[non_exhaustive]
    NeedsConfig { name: String },
    #[error("it is quantised, and its `{name}` is missing")]
    #[non_exhaustive]
    MissingCompanion { name: String },
    #[error("it is quantised, and `{name}` {reason}")]
    #[non_exhaustive]
    Inconsistent { name: String, reason: String },
    #[error(
        "`{evidence}` shows that it is quantised, in a form that is unknown, or that needs its config.json"
    )]
    #[non_exhaustive]
    Quantised { evidence: String },
    #[error(
        "it is quantised, and `{name}` has the shape {shape:?}: that is one scale neither for the \
         tensor nor for each row, and no config.json of compressed-tensors gives its groups"
    )]
    #[non_exhaustive]
    UnsupportedScale { name: String, shape: Vec<usize> },
    #[error("it holds {value} at {index:?}, and {element} {}", range(*.element))]
    #[non_exhaustive]
    DoesNotFit { value: String, index: Vec<usize>, element: ElementType },
    #[error("there is no room for {bytes} more bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
    #[error("its name must end in .npy or .safetensors")]
    UnknownExtension,
    #[error("its format cannot be written with {0}")]
    Unwritable(Dtype),
    #[error("{found} entries were given for a shape that has {needed}")]
    #[non_exhaustive]
    WrongLength { found: usize, needed: usize },
    #[error("it is a folder")]
    Folder,
    #[error("it is read-only")]
    ReadOnly,
    #[error("it holds {0}, which would be lost; choose another file")]
    WouldLose(String),
}

impl Error {
    pub(crate) fn malformed(part: &'static str, reason: impl ToString) -> Self {
        // A parser may go on to draw the place, over several lines.
        let reason = reason.to_string().lines().next().unwrap_or_default().to_owned();
        Self::Malformed { part, reason }
    }

    pub(crate) fn unsupported(name: &str, setting: &'static str, value: impl ToString) -> Self {
        let value = value.to_string().escape_debug().collect();
        Self::UnsupportedSetting { name: name.into(), setting, value }
    }

    /// Names the tensor, where it may not be the one that the caller gave.
    pub(crate) fn about(self, name: &str) -> Self {
        Self::About { name: name.into(), source: Box::new(self) }
    }

    /// Names the file, where it is not the one that the caller gave.
    pub(crate) fn within(self, path: impl Into<PathBuf>) -> Self {
        Self::Within { path: path.into(), source: Box::new(self) }
    }
}

/// As many names as a message can bear, those most like `wanted` first.
pub(crate) fn list(names: &[String], wanted: &str) -> String {
    const SHOWN: usize = 20;
    let distance = |name| if wanted.is_empty() { 0 } else { strsim::levenshtein(name, wanted) };
    let nearest = names.iter().sorted_by_cached_key(|&name| (distance(name), name));
    let shown = nearest.take(SHOWN).map(|name| name.escape_debug()).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

fn range(element: ElementType) -> String {
    use ElementType::{S4, S8, S32, S64};
    if !element.is_integer() {
        return "does not reach that far".into();
    }
    let count = 1i128 << element.bits();
    let least = if matches!(element, S4 | S8 | S32 | S64) { -count / 2 } else { 0 };
    format!("has only the whole numbers from {least} to {}", least + count - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_starts_with_the_likeliest_name() {
        let names = (0..50).map(|layer| format!("layer.{layer}.weight")).collect_vec();
        let listed = list(&names, "layer.42.wieght");
        assert!(listed.starts_with("layer.42.weight, "), "{listed}");
        assert!(listed.ends_with(" and 30 more"), "{listed}");
    }
}
