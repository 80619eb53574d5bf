//! A model's `config.json`.

use crate::kernels::MOST_COLUMNS;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use std::{f32::consts::TAU, fs, path::Path};

#[derive(Clone, Deserialize)]
pub(crate) struct Config {
    model_type: String,
    hidden_act: String,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    pub(crate) vocab_size: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub(crate) rms_norm_eps: f32,
    pub(crate) sliding_window: Option<usize>,
    #[serde(default)]
    pub(crate) tie_word_embeddings: bool,
    rope_theta: Option<f32>,
    #[serde(alias = "rope_scaling")]
    rope_parameters: Option<Value>,
    /// One token, or a list.
    #[serde(default)]
    eos_token_id: Value,
}

impl Config {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let it: Self = serde_json::from_slice(&text)
            .with_context(|| format!("{} is not a Llama's", path.display()))?;
        ensure!(
            matches!(&*it.model_type, "llama" | "mistral"),
            "it is a {}, and not a Llama",
            it.model_type
        );
        ensure!(
            it.hidden_act == "silu" && !it.attention_bias && !it.mlp_bias,
            "it has biases, or no SiLU"
        );
        ensure!(
            it.hidden_size.is_multiple_of(8) && it.hidden_size <= MOST_COLUMNS,
            "its `hidden_size` is no multiple of 8, or above {MOST_COLUMNS}"
        );
        ensure!(
            it.num_hidden_layers > 0 && it.num_attention_heads > 0,
            "it has no layers, or no heads"
        );
        Ok(it)
    }

    /// Those of Q, K and V.
    pub(crate) fn heads(&self) -> [usize; 3] {
        let keys = self.num_key_value_heads.unwrap_or(self.num_attention_heads);
        [self.num_attention_heads, keys, keys]
    }

    pub(crate) fn head_width(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub(crate) fn ends_text(&self, token: u32) -> bool {
        self.eos_token_id == token
            || self.eos_token_id.as_array().is_some_and(|all| all.contains(&token.into()))
    }

    /// Those of the rotary embedding, for each pair of a head's columns.
    pub(crate) fn frequencies(&self) -> Result<Vec<f32>> {
        let (rope, pairs) =
            (self.rope_parameters.clone().unwrap_or_default(), self.head_width() / 2);
        let number = |name| {
            rope[name].as_f64().map(|it| it as f32).with_context(|| format!("it has no `{name}`"))
        };
        let theta = number("rope_theta").unwrap_or(self.rope_theta.unwrap_or(10_000.0));
        let plain = (0..pairs).map(|pair| theta.powf(pair as f32 / pairs as f32).recip());
        match rope["rope_type"].as_str().or(rope["type"].as_str()) {
            None | Some("default") => Ok(plain.collect()),
            Some("llama3") => {
                let (factor, trained) =
                    (number("factor")?, number("original_max_position_embeddings")?);
                let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
                let kept = |it: f32| ((trained * it / TAU - low) / (high - low)).clamp(0.0, 1.0);
                Ok(plain.map(|it| it * (kept(it) + (1.0 - kept(it)) / factor)).collect())
            }
            Some(other) => {
                bail!("its rotary embedding is scaled by `{other}`, which this does not know")
            }
        }
    }
}
