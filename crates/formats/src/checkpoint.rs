//! Finds a tensor by its name, in one file or among shards.

use crate::{
    Dtype, Error, Quantisation, Result, Tensor,
    format::{
        Format, gguf,
        index::{self, Shards},
        npy,
        npz::Archive,
        safetensors::Contents,
    },
    location,
    quantised::companions,
    tensor::Source,
};
use std::path::{Path, PathBuf};

/// Named tensors: a .npz, safetensors or GGUF file, the index of a sharded checkpoint, or its folder.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    path: PathBuf,
    names: Vec<String>,
    /// For one shard this covers the others too, since a weight's scale may lie in any of them.
    shards: Shards,
    /// That of the shards.
    format: Format,
}

impl Checkpoint {
    /// Reads the names. A folder stands for its index, or else for all its safetensors files.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let format = if path.is_dir() { None } else { Some(Format::of(path)?) };
        let (own, others) = match format {
            None => (in_folder(path)?, None),
            Some(Format::Npy) => return Err(Error::NeedsNoName),
            Some(Format::Npz) => (all_in(path, Archive::open(path)?.names()?), None),
            Some(Format::Index) => (index::read(path)?, None),
            Some(Format::Safetensors) => {
                let others = match index::of_shard(path)? {
                    None => Some(in_files(index::numbered_like(path)?)?),
                    listed => listed,
                };
                (all_in(path, Contents::read(path)?.names()), others)
            }
            // People name a split model by its first file, which may hold no tensor.
            Some(Format::Gguf) => match index::all_numbered_like(path)? {
                files if files.is_empty() => {
                    (all_in(path, gguf::Contents::read(path)?.names()), None)
                }
                files => (in_files(files)?, None),
            },
        };
        if own.is_empty() {
            return Err(Error::NoTensors);
        }
        let names = own.keys().cloned().collect();
        Ok(Self {
            path: path.into(),
            names,
            shards: others.into_iter().flatten().chain(own).collect(),
            format: format.filter(|&it| it != Format::Index).unwrap_or(Format::Safetensors),
        })
    }

    /// The names of its tensors, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The tensor of this name, with its [`Scale`](crate::Scale) or its [`Quantisation`] if it has one.
    /// One that is quantised in any other way is refused.
    ///
    /// A layer's name stands for its weight, whatever the tensors of that are called.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        if self.format == Format::Safetensors
            && let Some((quantisation, header)) = Quantisation::find(&self.shards, name)?
        {
            return Ok(Tensor::new(Source::Decoded(quantisation.into()), header));
        }
        let weight = format!("{name}.weight");
        let is_layer = !self.shards.contains_key(name) && self.shards.contains_key(&weight);
        let name = if is_layer { &weight } else { name };
        companions::refuse_unreadable(name, &self.shards)?;
        let codes = self.stored(name)?;
        if codes.quantisation().is_some() {
            companions::refuse_unused(name, &[], &self.shards)?;
        }
        // Without an index, nothing says whether an absent shard has the scale of these codes.
        let shard = &self.shards[name];
        let may_be_codes = codes.dtype().bytes() == 1 && codes.dtype() != Dtype::Bool;
        if may_be_codes && self.format == Format::Safetensors && index::of_shard(shard)?.is_none() {
            index::all_numbered_like(shard)?;
        }
        match companions::scale_name(name, codes.dtype(), &self.shards)? {
            Some(scale) => codes.with_scale(&scale, &self.stored(&scale)?),
            None => Ok(codes),
        }
    }

    /// Its only tensor.
    pub(crate) fn only(&self) -> Result<Tensor> {
        match self.names() {
            [name] => self.tensor(name),
            names => Err(Error::NeedsName { names: names.into() }),
        }
    }

    fn stored(&self, name: &str) -> Result<Tensor> {
        let missing = || Error::NoSuchTensor { name: name.into(), names: self.names.clone() };
        let path = self.shards.get(name).ok_or_else(missing)?;
        let open = || match Format::of(path)? {
            Format::Npz => {
                let source = Source::Member { archive: path.clone(), name: name.into() };
                Ok(Tensor::new(source, Archive::open(path)?.header(name)?))
            }
            Format::Gguf => {
                let (header, blocks) = gguf::Contents::read(path)?.header(name)?;
                let decoded = |blocks| {
                    Source::Decoded(Quantisation::of_blocks(path.clone(), &header, blocks).into())
                };
                Ok(Tensor::new(blocks.map_or_else(|| Source::File(path.clone()), decoded), header))
            }
            _ => Ok(Tensor::new(Source::File(path.clone()), Contents::read(path)?.header(name)?)),
        };
        open().map_err(|error: Error| if *path == self.path { error } else { error.within(path) })
    }
}

impl Tensor {
    /// Opens `PATH:NAME`, where the path is that of a [`Checkpoint`], or a file of one tensor.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        match location::split(location.as_ref(), Path::exists) {
            (path, Some(name)) => Checkpoint::open(path)?.tensor(name),
            (path, None) if !path.is_dir() && Format::of(path)? == Format::Npy => {
                Ok(Self::new(Source::File(path.into()), npy::header(path)?))
            }
            (path, None) => Checkpoint::open(path)?.only(),
        }
    }
}

fn all_in(path: &Path, names: Vec<String>) -> Shards {
    names.into_iter().map(|name| (name, path.into())).collect()
}

fn in_folder(folder: &Path) -> Result<Shards> {
    match &index::find(folder)?[..] {
        [] => (),
        [path] => return index::read(path).map_err(|error| error.within(path)),
        [first, second, ..] => return Err(Error::Ambiguous(first.clone(), second.clone())),
    }
    let files = index::files_ending(folder, ".safetensors")?;
    match index::files_ending(folder, ".gguf")?.into_iter().next() {
        Some(gguf) if files.is_empty() => Err(Error::NeedsFile(gguf)),
        _ => in_files(files),
    }
}

fn in_files(paths: Vec<PathBuf>) -> Result<Shards> {
    let mut shards = Shards::new();
    for path in paths {
        let names = Format::of(&path).and_then(|format| match format {
            Format::Gguf => Ok(gguf::Contents::read(&path)?.names()),
            _ => Ok(Contents::read(&path)?.names()),
        });
        for name in names.map_err(|error| error.within(&path))? {
            if let Some(earlier) = shards.insert(name, path.clone()) {
                return Err(Error::Ambiguous(earlier, path));
            }
        }
    }
    Ok(shards)
}
