//! A small model with drawn weights, beside the same in `f64`.

use crate::{config::Config, model::Model, weights::Source};
use anyhow::Result;
use falchion::{Device, bf16};
use falchion_formats::Checkpoint;
use safetensors::{Dtype, tensor::TensorView};
use std::{collections::BTreeMap, fs, iter::zip, path::Path};

const CONFIG: &str = r#"{"model_type": "llama", "hidden_act": "silu", "vocab_size": 40, "hidden_size": 32, "intermediate_size": 48,
    "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1, "rms_norm_eps": 1e-5, "rope_theta": 100}"#;
const LAYER: [(&str, &[usize]); 9] = [
    ("input_layernorm", &[32]),
    ("self_attn.q_proj", &[32, 32]),
    ("self_attn.k_proj", &[16, 32]),
    ("self_attn.v_proj", &[16, 32]),
    ("self_attn.o_proj", &[32, 32]),
    ("post_attention_layernorm", &[32]),
    ("mlp.gate_proj", &[48, 32]),
    ("mlp.up_proj", &[48, 32]),
    ("mlp.down_proj", &[32, 48]),
];

struct Exact(BTreeMap<String, Vec<f64>>);

impl Exact {
    /// Writes it to a `folder`. If it `is_quantised`, the layers' matrices are int8 with a scale.
    fn new(folder: &Path, is_quantised: bool) -> Result<Self> {
        let layers = (0..2)
            .flat_map(|it| LAYER.map(|(name, shape)| (format!("model.layers.{it}.{name}"), shape)));
        let others =
            [("model.embed_tokens", &[40, 32][..]), ("model.norm", &[32]), ("lm_head", &[40, 32])];
        let (mut random, mut exact, mut stored) =
            (fastrand::Rng::with_seed(1), BTreeMap::new(), Vec::new());
        for (name, shape) in layers.chain(others.map(|(name, shape)| (name.to_owned(), shape))) {
            let range = if shape.len() == 1 { 40..90 } else { -24..25 };
            let codes =
                Vec::from_iter((0..shape.iter().product()).map(|_| random.i8(range.clone())));
            let values = Vec::from_iter(codes.iter().map(|&it| f64::from(it) / 64.0));
            if is_quantised && name.ends_with("proj") {
                stored.push((
                    format!("{name}.weight"),
                    Dtype::I8,
                    shape,
                    codes.iter().map(|&it| it as u8).collect(),
                ));
                stored.push((
                    format!("{name}.weight_scale"),
                    Dtype::F32,
                    &[1],
                    (1f32 / 64.0).to_le_bytes().to_vec(),
                ));
            } else {
                let bytes = values.iter().flat_map(|&it| bf16::from_f64(it).to_le_bytes());
                stored.push((format!("{name}.weight"), Dtype::BF16, shape, bytes.collect()));
            }
            exact.insert(name, values);
        }
        let views = stored.iter().map(|(name, dtype, shape, bytes)| {
            Ok((name, TensorView::new(*dtype, shape.to_vec(), bytes)?))
        });
        safetensors::serialize_to_file(
            views.collect::<Result<Vec<_>>>()?,
            None,
            &folder.join("model.safetensors"),
        )?;
        fs::write(folder.join("config.json"), CONFIG)?;
        Ok(Self(exact))
    }

    fn linear(&self, name: &str, x: &[f64]) -> Vec<f64> {
        self.0[name].chunks(x.len()).map(|row| dot(row, x)).collect()
    }

    fn norm(&self, name: &str, x: &[f64]) -> Vec<f64> {
        zip(x, &self.0[name])
            .map(|(it, weight)| it * weight / (dot(x, x) / 32.0 + 1e-5).sqrt())
            .collect()
    }

    /// Those of the token that follows each of these.
    fn logits(&self, tokens: &[u32]) -> Vec<Vec<f64>> {
        let mut caches: [Vec<[Vec<f64>; 2]>; 2] = Default::default();
        let step = |(place, &token): (usize, &u32)| {
            let mut x = self.0["model.embed_tokens"][32 * token as usize..][..32].to_vec();
            for (layer, cache) in caches.iter_mut().enumerate() {
                let [norm, q, k, v, o, mlp_norm, gate, up, down] =
                    LAYER.map(|it| format!("model.layers.{layer}.{}", it.0));
                let [q, k, v] = [q, k, v].map(|it| self.linear(&it, &self.norm(&norm, &x)));
                cache.push([turned(&k, place), v]);
                let attended = q.chunks(16).flat_map(|q| {
                    let weights = Vec::from_iter(
                        cache.iter().map(|[k, _]| (dot(&turned(q, place), k) / 4.0).exp()),
                    );
                    let column = |it: usize| {
                        zip(&weights, &*cache).map(|(weight, [_, v])| weight * v[it]).sum::<f64>()
                    };
                    Vec::from_iter((0..16).map(|it| column(it) / weights.iter().sum::<f64>()))
                });
                zip(&mut x, self.linear(&o, &Vec::from_iter(attended)))
                    .for_each(|(x, it)| *x += it);
                let [gate, up] = [gate, up].map(|it| self.linear(&it, &self.norm(&mlp_norm, &x)));
                let hidden = Vec::from_iter(
                    zip(gate, up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up),
                );
                zip(&mut x, self.linear(&down, &hidden)).for_each(|(x, it)| *x += it);
            }
            self.linear("lm_head", &self.norm("model.norm", &x))
        };
        tokens.iter().enumerate().map(step).collect()
    }
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    zip(one, other).map(|(a, b)| a * b).sum()
}

fn turned(head: &[f64], place: usize) -> Vec<f64> {
    let column = |it: usize| {
        let (sine, cosine) = (place as f64 * 100f64.powf(-((it % 8) as f64) / 8.0)).sin_cos();
        head[it] * cosine + head[it ^ 8] * if it < 8 { -sine } else { sine }
    };
    (0..16).map(column).collect()
}

#[test]
fn each_token_is_the_likeliest_in_floats_and_in_codes() -> Result<()> {
    for is_quantised in [false, true] {
        let folder = tempfile::tempdir()?;
        let (exact, config) = (
            Exact::new(folder.path(), is_quantised)?,
            Config::read(&folder.path().join("config.json"))?,
        );
        let device = if cfg!(feature = "cuda") { Device::cuda(0)? } else { Device::emulator() };
        let weights = Source::Files(Checkpoint::open(folder.path())?).load(&device, &config)?;
        assert_eq!(weights.layers[0].qkv.len(), if is_quantised { 3 } else { 1 });

        let (model, prompt) = (Model { device, config, weights }, [3, 14, 15, 9, 26]);
        let later: Vec<_> = model.generate(&prompt, 6)?.collect::<Result<_>>()?;
        assert_eq!(later.len(), 6);
        for (logits, token) in zip(&exact.logits(&[&prompt[..], &later].concat())[4..], later) {
            // Activations in bf16 may swap two that are all but equal.
            assert!(
                logits.iter().all(|it| it - logits[token as usize] < 0.05),
                "{token} of {logits:?}"
            );
        }
        assert!(model.generate(&[40], 1).is_err());
    }
    Ok(())
}
