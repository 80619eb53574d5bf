//! Splits `model.safetensors:tensor.name` into a path and a name.

use std::path::Path;

/// Both paths and names may hold colons, so the split is after the longest path that exists.
pub(crate) fn split(location: &Path, exists: impl Fn(&Path) -> bool) -> (&Path, Option<&str>) {
    let text = location.to_str().filter(|_| !exists(location)).unwrap_or_default();
    let split_at = |(colon, _)| (Path::new(&text[..colon]), Some(&text[colon + 1..]));
    let mut splits = text.rmatch_indices(':').map(split_at);
    splits.find(|(path, _)| exists(path)).unwrap_or((location, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_split_is_after_the_longest_path_that_exists() {
        for (location, path, name) in [
            ("12:30/x.npy", "12:30/x.npy", None),
            ("12:30/m.safetensors:dense/kernel:0", "12:30/m.safetensors", Some("dense/kernel:0")),
            ("m.safetensors:old.npy", "m.safetensors:old.npy", None),
        ] {
            let exists = |it: &Path| it == path || it == "12";
            assert_eq!(split(location.as_ref(), exists), (path.as_ref(), name));
        }
    }
}
