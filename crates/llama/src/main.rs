//! Generates text from a Llama-style checkpoint.

mod config;
mod kernels;
mod model;
#[cfg(test)]
mod tests;
mod weights;

use anyhow::{Context, Error, Result};
use clap::Parser;
use config::Config;
use falchion::Device;
use falchion_formats::Checkpoint;
use model::Model;
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::Instant,
};
use tokenizers::Tokenizer;
use weights::Source;

/// Continues a text with the likeliest tokens
#[derive(Parser)]
struct Arguments {
    #[arg(default_value = "The days of the week are Monday, Tuesday,")]
    prompt: String,
    /// A folder with config.json and tokenizer.json, or a name on the Hugging Face hub
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// Take the weights from this GGUF or safetensors file, or from this folder [default: the model's]
    #[arg(long)]
    weights: Option<PathBuf>,
    /// Draw the weights, to time a model's shape
    #[arg(long, conflicts_with = "weights")]
    seeded: bool,
    /// The most tokens to generate
    #[arg(long, default_value_t = 128)]
    tokens: usize,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let config = Config::read(&file(&arguments.model, "config.json")?)?;
    let tokenizer = Tokenizer::from_file(file(&arguments.model, "tokenizer.json")?);
    let tokenizer = tokenizer.map_err(Error::from_boxed).context("cannot read tokenizer.json")?;
    let source = match arguments.weights {
        _ if arguments.seeded => Source::seeded(),
        Some(path) => Source::Files(Checkpoint::open(path)?),
        None if Path::new(&arguments.model).is_dir() => {
            Source::Files(Checkpoint::open(&arguments.model)?)
        }
        None => Source::Files(Checkpoint::open(file(&arguments.model, "model.safetensors")?)?),
    };
    let device = if cfg!(feature = "cuda") { Device::cuda(0)? } else { Device::emulator() };
    let model = Model { weights: source.load(&device, &config)?, device, config };

    let prompt = tokenizer.encode(&*arguments.prompt, true).map_err(Error::from_boxed)?;
    let (mut text, mut out, mut times) = (tokenizer.decode_stream(true), io::stdout(), Vec::new());
    prompt
        .get_ids()
        .iter()
        .try_for_each(|&it| text.step(it).map(drop))
        .map_err(Error::from_boxed)?;
    write!(out, "{}", arguments.prompt)?;
    for token in model.generate(prompt.get_ids(), arguments.tokens)? {
        let token = token?;
        times.push(Instant::now());
        if model.config.ends_text(token) && !arguments.seeded {
            break;
        }
        write!(out, "{}", text.step(token).map_err(Error::from_boxed)?.unwrap_or_default())?;
        out.flush()?;
    }
    writeln!(out)?;
    if let [_, second, .., last] = times[..] {
        eprintln!(
            "{:.2?} for each token, on {}",
            (last - second) / (times.len() as u32 - 2),
            model.device.info().name
        );
    }
    Ok(())
}

/// The one of this `name` in a `model`'s folder, or from the hub.
fn file(model: &str, name: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(name));
    }
    download(model, name)
        .with_context(|| format!("{model} is not a folder, and its {name} was not downloaded"))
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
