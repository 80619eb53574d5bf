//! A model's weights, from its files to the device.

use crate::config::Config;
use anyhow::{Context, Result, ensure};
use falchion::{Device, Matrix, RotaryPairs, bf16};
use falchion_formats::{Checkpoint, Tensor, Weight};
use std::iter::zip;

/// Each tensor's name in transformers, and in GGUF. `#` stands for its layer.
type Name = [&'static str; 2];

const EMBEDDINGS: Name = ["model.embed_tokens", "token_embd"];
const NORM: Name = ["model.norm", "output_norm"];
const HEAD: Name = ["lm_head", "output"];
const ATTENTION_NORM: Name = ["model.layers.#.input_layernorm", "blk.#.attn_norm"];
const Q: Name = ["model.layers.#.self_attn.q_proj", "blk.#.attn_q"];
const K: Name = ["model.layers.#.self_attn.k_proj", "blk.#.attn_k"];
const V: Name = ["model.layers.#.self_attn.v_proj", "blk.#.attn_v"];
const O: Name = ["model.layers.#.self_attn.o_proj", "blk.#.attn_output"];
const MLP_NORM: Name = ["model.layers.#.post_attention_layernorm", "blk.#.ffn_norm"];
const GATE: Name = ["model.layers.#.mlp.gate_proj", "blk.#.ffn_gate"];
const UP: Name = ["model.layers.#.mlp.up_proj", "blk.#.ffn_up"];
const DOWN: Name = ["model.layers.#.mlp.down_proj", "blk.#.ffn_down"];

pub(crate) struct Weights {
    pub(crate) embeddings: Matrix<bf16>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) norm: Matrix<bf16>,
    /// Unless it is the embeddings.
    pub(crate) head: Option<Weight>,
    pub(crate) frequencies: Matrix<f32>,
    pub(crate) pairs: RotaryPairs,
}

pub(crate) struct Layer {
    pub(crate) attention_norm: Matrix<bf16>,
    /// Floats are stacked into one.
    pub(crate) qkv: Vec<Weight>,
    pub(crate) o: Weight,
    pub(crate) mlp_norm: Matrix<bf16>,
    pub(crate) gate: Weight,
    pub(crate) up: Weight,
    pub(crate) down: Weight,
}

/// Where the tensors come from.
pub(crate) enum Source {
    Files(Checkpoint),
    /// Each is these numbers, over and over.
    Seeded(Vec<bf16>),
}

impl Source {
    pub(crate) fn seeded() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        Self::Seeded((0..5_000_011).map(|_| bf16::from_f32((random.f32() - 0.5) / 16.0)).collect())
    }

    pub(crate) fn load(&self, device: &Device, config: &Config) -> Result<Weights> {
        let (d, n, vocabulary) = (config.hidden_size, config.intermediate_size, config.vocab_size);
        let [q, k, v] = config.heads().map(|it| it * config.head_width());
        let vector = |name, layer| self.floats(device, &[(name, 1)], layer, d);
        let weight = |name, layer, [rows, columns]: [usize; 2]| {
            Ok::<_, anyhow::Error>(self.weights(device, &[(name, rows)], layer, columns)?.remove(0))
        };
        let layer = |layer| {
            Ok(Layer {
                attention_norm: vector(ATTENTION_NORM, layer)?,
                qkv: self.weights(device, &[(Q, q), (K, k), (V, v)], layer, d)?,
                o: weight(O, layer, [d, q])?,
                mlp_norm: vector(MLP_NORM, layer)?,
                gate: weight(GATE, layer, [n, d])?,
                up: weight(UP, layer, [n, d])?,
                down: weight(DOWN, layer, [d, n])?,
            })
        };
        let frequencies = config.frequencies()?;
        Ok(Weights {
            embeddings: self.floats(device, &[(EMBEDDINGS, vocabulary)], 0, d)?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            norm: vector(NORM, 0)?,
            head: (!config.tie_word_embeddings)
                .then(|| weight(HEAD, 0, [vocabulary, d]))
                .transpose()?,
            frequencies: device.upload(&frequencies, (1, frequencies.len()))?,
            pairs: if self.is_gguf() { RotaryPairs::Adjacent } else { RotaryPairs::Halves },
        })
    }

    fn is_gguf(&self) -> bool {
        matches!(self, Self::Files(files) if files.names().iter().any(|it| it.starts_with(EMBEDDINGS[1])))
    }

    /// Those with these names and rows in a `layer`, and so many `columns`. There are none if it is seeded.
    fn tensors(
        &self,
        parts: &[(Name, usize)],
        layer: usize,
        columns: usize,
    ) -> Result<Vec<Tensor>> {
        let Self::Files(files) = self else { return Ok(Vec::new()) };
        let open = |&(name, rows): &(Name, usize)| {
            let name =
                name[usize::from(self.is_gguf())].replace('#', &layer.to_string()) + ".weight";
            let tensor = files.tensor(&name).with_context(|| format!("cannot read {name}"))?;
            let (found, needed) = (tensor.shape(), &[rows, columns][usize::from(rows == 1)..]);
            ensure!(found == needed, "{name} is {found:?}, and by config.json it is {needed:?}");
            Ok(tensor)
        };
        parts.iter().map(open).collect()
    }

    /// The same as one matrix, each below the last.
    fn floats(
        &self,
        device: &Device,
        parts: &[(Name, usize)],
        layer: usize,
        columns: usize,
    ) -> Result<Matrix<bf16>> {
        let (tensors, rows) =
            (self.tensors(parts, layer, columns)?, parts.iter().map(|it| it.1).sum());
        let (mut matrix, mut start) = (device.zeros((rows, columns))?, 0);
        for (tensor, (_, rows)) in zip(tensors, parts) {
            tensor.read_parts(|first, part| {
                Ok::<_, anyhow::Error>(matrix.write_at(start + first, part)?)
            })?;
            start += rows * columns;
        }
        if let Self::Seeded(numbers) = self {
            for first in (0..rows * columns).step_by(numbers.len()) {
                matrix.write_at(first, &numbers[..numbers.len().min(rows * columns - first)])?;
            }
        }
        Ok(matrix)
    }

    /// That one, unless each can stay in its codes.
    fn weights(
        &self,
        device: &Device,
        parts: &[(Name, usize)],
        layer: usize,
        columns: usize,
    ) -> Result<Vec<Weight>> {
        match self.tensors(parts, layer, columns)? {
            all if !all.is_empty() && all.iter().all(Tensor::has_quantised_kernel) => {
                all.iter().map(|it| Ok(Weight::Quantised(it.upload_quantised(device)?))).collect()
            }
            _ => Ok(vec![Weight::Floats(self.floats(device, parts, layer, columns)?.erase())]),
        }
    }
}
