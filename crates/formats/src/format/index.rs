//! The index of a sharded checkpoint, such as `model.safetensors.index.json`.

use crate::{Error, Result};
use serde::Deserialize;
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::BufReader,
    path::{Path, PathBuf},
};

const SUFFIX: &str = ".safetensors.index.json";

/// The file that holds each tensor.
pub(crate) type Shards = BTreeMap<String, PathBuf>;

pub(crate) fn read(path: &Path) -> Result<Shards> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: Shards,
    }
    let index: Index = serde_json::from_reader(BufReader::new(File::open(path)?))
        .map_err(|error| Error::malformed("index of shards", error))?;
    let beside = |(name, shard)| (name, path.with_file_name(shard));
    Ok(index.weight_map.into_iter().map(beside).collect())
}

/// The indexes in a folder.
pub(crate) fn find(folder: &Path) -> Result<Vec<PathBuf>> {
    files_ending(folder, SUFFIX)
}

/// The checkpoint that this file is a shard of, if an index beside it says so.
pub(crate) fn of_shard(shard: &Path) -> Result<Option<Shards>> {
    for path in find(&shard.with_file_name("."))? {
        let shards = read(&path).map_err(|error| error.within(path))?;
        if shards.values().any(|listed| listed.file_name() == shard.file_name()) {
            return Ok(Some(shards));
        }
    }
    Ok(None)
}

/// The shards beside one that is named as `model-00001-of-00002.safetensors` is, or with `.gguf`,
/// itself included. There are none if it has any other name.
pub(crate) fn numbered_like(shard: &Path) -> Result<Vec<PathBuf>> {
    let Some(own) = stem_and_count(shard) else { return Ok(Vec::new()) };
    let mut all = files_ending(&shard.with_file_name("."), own.2)?;
    all.retain(|other| stem_and_count(other) == Some(own));
    Ok(all)
}

/// As [`numbered_like`], but all that the name counts must be there.
pub(crate) fn all_numbered_like(shard: &Path) -> Result<Vec<PathBuf>> {
    let (files, needed) = (numbered_like(shard)?, stem_and_count(shard).map_or(0, |it| it.1));
    if files.len() < needed {
        Err(Error::MissingShards { found: files.len(), needed })
    } else {
        Ok(files)
    }
}

fn stem_and_count(path: &Path) -> Option<(&str, usize, &str)> {
    let (name, extension) = path.file_name()?.to_str()?.rsplit_once('.')?;
    let (numbered, count) = name.rsplit_once("-of-")?;
    let (stem, number) = numbered.rsplit_once('-')?;
    number.parse::<u32>().and(count.parse()).ok().map(|count| (stem, count, extension))
}

/// In order, and without hidden ones such as the `._` files of macOS.
pub(crate) fn files_ending(folder: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(suffix) && !name.starts_with('.') {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
