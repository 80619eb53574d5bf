//! A model's files, in a folder or on the Hugging Face hub.

use crate::bert::{Batch, Config};
use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use std::{
    fs,
    path::{Path, PathBuf},
};
use tokenizers::{Encoding, PaddingParams, Tokenizer};

/// A folder, or else a model's name.
pub(crate) struct Checkpoint(pub(crate) String);

impl Checkpoint {
    pub(crate) fn config(&self) -> Result<Config> {
        serde_json::from_slice(&self.read("config.json")?).context("config.json is not a BERT's")
    }

    pub(crate) fn weights(&self, dtype: DType, device: &Device) -> Result<VarBuilder<'static>> {
        Ok(VarBuilder::from_buffered_safetensors(self.read("model.safetensors")?, dtype, device)?)
    }

    pub(crate) fn tokenize(&self, sentences: &[&str], device: &Device) -> Result<Batch> {
        let tokenizer = Tokenizer::from_bytes(self.read("tokenizer.json")?);
        let mut tokenizer = tokenizer.map_err(anyhow::Error::from_boxed)?;
        // To the longest sentence, where the file pads to the longest that the model takes.
        tokenizer.with_padding(Some(PaddingParams::default()));
        let encodings = tokenizer.encode_batch(sentences.to_vec(), true);
        let encodings = encodings.map_err(anyhow::Error::from_boxed)?;
        let stack = |row: fn(&Encoding) -> &[u32]| {
            Tensor::new(Vec::from_iter(encodings.iter().map(|it| row(it).to_vec())), device)
        };
        let mask = stack(Encoding::get_attention_mask)?.to_dtype(DType::F32)?;
        Ok(Batch { ids: stack(Encoding::get_ids)?, mask })
    }

    fn read(&self, file: &str) -> Result<Vec<u8>> {
        let Self(model) = self;
        let path = if Path::new(model).is_dir() {
            Path::new(model).join(file)
        } else {
            download(model, file).with_context(|| {
                format!("{model} is not a folder, and its {file} was not downloaded")
            })?
        };
        fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}

#[cfg(feature = "hub")]
fn download(model: &str, file: &str) -> Result<PathBuf> {
    let (owner, name) = hf_hub::split_id(model);
    Ok(hf_hub::HFClientSync::new()?.model(owner, name).download_file().filename(file).send()?)
}

#[cfg(not(feature = "hub"))]
fn download(_model: &str, _file: &str) -> Result<PathBuf> {
    anyhow::bail!("that needs the feature `hub`")
}
