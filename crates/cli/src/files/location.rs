//! Splits `model.safetensors:tensor.name` into a file and a tensor.

use std::path::{Path, PathBuf};

/// A file, and perhaps one tensor in it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Location {
    pub(super) path: PathBuf,
    pub(super) tensor: Option<String>,
}

impl Location {
    /// Both paths and tensor names may hold colons, so the split is where the path is a file.
    pub(super) fn find(argument: &Path) -> Self {
        Self::split(argument, Path::is_file)
    }

    fn split(argument: &Path, is_file: impl Fn(&Path) -> bool) -> Self {
        let whole = Self { path: argument.into(), tensor: None };
        let Some(text) = argument.to_str().filter(|_| !is_file(argument)) else { return whole };
        let splits = text.match_indices(':').map(|(colon, _)| Self {
            path: text[..colon].into(),
            tensor: Some(text[colon + 1..].into()),
        });
        let existing = splits.clone().find(|split| is_file(&split.path));
        // With no such file, go by the extension, so that the error names the right path.
        let likely = || splits.clone().find(|split| has_extension(&split.path, "safetensors"));
        existing.or_else(likely).unwrap_or(whole)
    }
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_split_is_at_the_file_that_exists() {
        for (argument, path, tensor) in [
            ("12:30/x.npy", "12:30/x.npy", None),
            ("12:30/m.safetensors:dense/kernel:0", "12:30/m.safetensors", Some("dense/kernel:0")),
            ("m.safetensors:old.npy", "m.safetensors:old.npy", None),
        ] {
            let found = Location::split(argument.as_ref(), |file| file == Path::new(path));
            assert_eq!(found, Location { path: path.into(), tensor: tensor.map(Into::into) });
        }
    }

    #[test]
    fn a_missing_file_is_named_without_its_tensor() {
        let found = Location::split("a:b/m.safetensors:w".as_ref(), |_| false);
        assert_eq!(found.path, Path::new("a:b/m.safetensors"));
    }
}
