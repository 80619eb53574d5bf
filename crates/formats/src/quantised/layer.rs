//! The tensors of one layer.

use super::part::Stored;
use crate::{
    Error, Result,
    format::{index::Shards, safetensors::Contents},
};
use std::path::Path;

/// What libraries call a layer's codes. A plain weight comes first.
const CODES: [&str; 3] = ["weight", "qweight", "weight_packed"];

/// The tensors whose names start alike.
pub(super) struct Layer<'a> {
    pub(super) shards: &'a Shards,
    pub(super) prefix: String,
}

impl<'a> Layer<'a> {
    /// The layer whose weight this `name` stands for, and the last word of its codes' name.
    ///
    /// `l`, `l.weight` and `l.qweight` all do, unless another tensor has that very name.
    pub(super) fn of_weight(shards: &'a Shards, name: &str) -> Option<(Self, &'static str)> {
        let (prefix, leaf) = super::companions::split(name);
        let (prefix, leaves) = match CODES.iter().position(|&codes| codes == leaf) {
            Some(0) => (prefix.into(), &CODES[..]),
            Some(index) => (prefix.into(), &CODES[index..=index]),
            None if shards.contains_key(name) => return None,
            None => (format!("{name}."), &CODES[..]),
        };
        let layer = Self { shards, prefix };
        let codes = leaves.iter().find(|leaf| layer.has(leaf))?;
        Some((layer, codes))
    }

    pub(super) fn name(&self, leaf: &str) -> String {
        format!("{}{leaf}", self.prefix)
    }

    pub(super) fn has(&self, leaf: &str) -> bool {
        self.shards.contains_key(&self.name(leaf))
    }

    pub(super) fn path(&self, leaf: &str) -> Result<&'a Path> {
        let name = self.name(leaf);
        Ok(self.shards.get(&name).ok_or(Error::MissingCompanion { name })?)
    }

    pub(super) fn get(&self, leaf: &str) -> Result<Stored> {
        let (name, path) = (self.name(leaf), self.path(leaf)?);
        match Contents::read(path).and_then(|contents| contents.companion_header(&name)) {
            Ok(header) => Ok(Stored { name, path: path.into(), header }),
            Err(error) => Err(error.about(&name).within(path)),
        }
    }

    pub(super) fn optional(&self, leaf: &str) -> Result<Option<Stored>> {
        self.has(leaf).then(|| self.get(leaf)).transpose()
    }
}
