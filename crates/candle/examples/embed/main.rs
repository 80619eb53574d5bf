//! Embeds sentences with a BERT twice, on candle's linear layers and on Falchion's, and compares the two.
//!
//! ```sh
//! cargo run --release -p falchion-candle --features hub,cuda --example embed -- [MODEL [SENTENCE]...]
//! ```
//!
//! MODEL is a folder, or a name on the Hugging Face hub. Without the feature `cuda` it runs on the emulator.

mod bert;
mod checkpoint;
mod layers;

use anyhow::{Result, ensure};
use bert::Bert;
use candle_core::{DType, Device, Tensor};
use checkpoint::Checkpoint;
use std::{
    env,
    time::{Duration, Instant},
};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const SENTENCES: &str = include_str!("sentences.txt");

fn main() -> Result<()> {
    cfg_select! {
        feature = "cuda" => { run(&Device::new_cuda(0)?) }
        feature = "emulator" => { falchion_candle::with_emulator(|| run(&Device::Cpu)) }
        _ => { run(&Device::Cpu) }
    }
}

fn run(device: &Device) -> Result<()> {
    // candle cannot multiply bf16 on the CPU, and the emulator is too slow for many sentences.
    let (dtype, tolerance, count) =
        if device.is_cuda() { (DType::BF16, 0.05, 32) } else { (DType::F32, 1e-4, 2) };
    let arguments = Vec::from_iter(env::args().skip(1));
    let checkpoint = Checkpoint(arguments.first().map_or(MODEL, String::as_str).to_owned());
    let sentences = match &arguments[..] {
        [] | [_] => Vec::from_iter(SENTENCES.lines().take(count)),
        [_, given @ ..] => given.iter().map(String::as_str).collect(),
    };

    let (config, weights) = (checkpoint.config()?, checkpoint.weights(dtype, device)?);
    let candle = Bert::<candle_nn::Linear>::load(&config, &weights)?;
    let falchion = Bert::<falchion_candle::Linear>::load(&config, &weights)?;
    let batch = checkpoint.tokenize(&sentences, device)?;
    let (count, tokens) = batch.ids.dims2()?;
    println!("{count} sentences of up to {tokens} tokens, in {dtype:?} on {:?}", device.location());

    let (ours, theirs) = (falchion.embed(&batch)?, candle.embed(&batch)?);
    print_nearest(&sentences, &ours)?;
    let distances = (ours - theirs)?.sqr()?.sum(1)?.sqrt()?.to_vec1::<f32>()?;
    let worst = distances.iter().copied().fold(0.0, f32::max);
    println!("The embeddings, of length 1, are within {worst:.1e} of those from candle's layers.");
    ensure!(distances.iter().all(|&it| it <= tolerance), "they should be within {tolerance}");

    if device.is_cuda() {
        let [ours, theirs] =
            medians(device, [&|| falchion.embed(&batch), &|| candle.embed(&batch)])?;
        println!("candle's layers:   {theirs:.3?}");
        println!("Falchion's layers: {ours:.3?}, {:.2}x as fast", theirs.div_duration_f64(ours));
    }
    Ok(())
}

/// Prints which of the other sentences is most like the first.
fn print_nearest(sentences: &[&str], embeddings: &Tensor) -> Result<()> {
    let cosines = embeddings.broadcast_mul(&embeddings.get(0)?)?.sum(1)?.to_vec1::<f32>()?;
    let others = cosines.into_iter().zip(sentences).skip(1);
    if let Some((cosine, nearest)) = others.max_by(|a, b| a.0.total_cmp(&b.0)) {
        println!("Nearest to {:?} is {nearest:?}, with a cosine of {cosine:.3}.", sentences[0]);
    }
    Ok(())
}

/// The median time of each model, from an idle GPU to its result. They take turns, so that drift meets both alike.
fn medians(
    device: &Device,
    models: [&dyn Fn() -> candle_core::Result<Tensor>; 2],
) -> Result<[Duration; 2]> {
    const WARM_UP: usize = 20;
    const ROUNDS: usize = 201;

    let mut times = [Vec::new(), Vec::new()];
    device.synchronize()?;
    for _ in 0..WARM_UP + ROUNDS {
        for (model, times) in models.iter().zip(&mut times) {
            let start = Instant::now();
            model()?;
            device.synchronize()?;
            times.push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| *times[WARM_UP..].select_nth_unstable(ROUNDS / 2).1))
}
