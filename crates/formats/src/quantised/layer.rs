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
    pub(super) fn of_weight<'n>(shards: &'a Shards, name: &'n str) -> Option<(Self, &'n str)> {
        let (prefix, leaf) = super::companions::split(name);
        let (prefix, leaves) = match CODES.iter().position(|&codes| codes == leaf) {
            Some(0) => (prefix.into(), &CODES[..]),
            Some(index) => (prefix.into(), &CODES[index..=index]),
            // Fused experts have weights of other names.
            None if shards.contains_key(name) => {
                let is_fp8 = shards.contains_key(&format!("{name}_scale_inv"));
                return is_fp8.then(|| (Self { shards, prefix: prefix.into() }, leaf));
            }
            None => (format!("{name}."), &CODES[..]),
        };
        let layer = Self { shards, prefix };
        let codes = leaves.iter().find(|leaf| layer.has(leaf))?;
        Some((layer, codes))
    }

    /// As a configuration knows it.
    pub(super) fn module(&self) -> &str {
        self.prefix.trim_end_matches('.')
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

    /// One that may be absent, unless it `is_needed`.
    pub(super) fn get_if(&self, leaf: &str, is_needed: bool) -> Result<Option<Stored>> {
        (is_needed || self.has(leaf)).then(|| self.get(leaf)).transpose()
    }
}
