//! BERT as a sentence encoder, on either library's linear layers.

use crate::layers::Linear;
use candle_core::{DType, Module, Result, Tensor};
use candle_nn::{Embedding, LayerNorm, VarBuilder, embedding, layer_norm, linear, ops};
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Config {
    vocab_size: usize,
    type_vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

/// Sentences that are padded to one length. Each tensor has shape (sentences, tokens).
pub(crate) struct Batch {
    pub(crate) ids: Tensor,
    /// 1 for a token, and 0 for padding.
    pub(crate) mask: Tensor,
}

pub(crate) struct Bert<L> {
    words: Embedding,
    /// What each position of a first segment adds.
    positions: Tensor,
    norm: LayerNorm,
    blocks: Vec<Block<L>>,
}

impl<L: Linear> Bert<L> {
    pub(crate) fn load(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let (width, tables) = (config.hidden_size, weights.pp("embeddings"));
        let table = |rows, name| embedding(rows, width, tables.pp(name));
        let positions = table(config.max_position_embeddings, "position_embeddings")?;
        let segments = table(config.type_vocab_size, "token_type_embeddings")?;
        let block = |index| Block::load(config, &weights.pp("encoder.layer").pp(index));
        Ok(Self {
            words: table(config.vocab_size, "word_embeddings")?,
            positions: positions.embeddings().broadcast_add(&segments.embeddings().get(0)?)?,
            norm: layer_norm(width, config.layer_norm_eps, tables.pp("LayerNorm"))?,
            blocks: (0..config.num_hidden_layers).map(block).collect::<Result<_>>()?,
        })
    }

    /// For each sentence, the direction of its tokens' mean: a unit vector in f32.
    pub(crate) fn embed(&self, Batch { ids, mask }: &Batch) -> Result<Tensor> {
        let (sentences, tokens) = ids.dims2()?;
        let x = self.words.forward(ids)?.broadcast_add(&self.positions.narrow(0, 0, tokens)?)?;
        let x = self.norm.forward(&x)?;
        let penalties = mask.affine(1e4, -1e4)?.to_dtype(x.dtype())?;
        let penalties = penalties.reshape((sentences, 1, 1, tokens))?;
        let x = self.blocks.iter().try_fold(x, |x, block| block.forward(&x, &penalties))?;

        let sums = x.to_dtype(DType::F32)?.broadcast_mul(&mask.unsqueeze(2)?)?.sum(1)?;
        sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)
    }
}

struct Block<L> {
    heads: usize,
    query: L,
    key: L,
    value: L,
    output: L,
    attention_norm: LayerNorm,
    up: Box<dyn Module>,
    down: L,
    mlp_norm: LayerNorm,
}

impl<L: Linear> Block<L> {
    fn load(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let dense = |inputs, outputs, name| linear(inputs, outputs, weights.pp(name)).map(L::from);
        let norm = |name| layer_norm(width, config.layer_norm_eps, weights.pp(name));
        Ok(Self {
            heads: config.num_attention_heads,
            query: dense(width, width, "attention.self.query")?,
            key: dense(width, width, "attention.self.key")?,
            value: dense(width, width, "attention.self.value")?,
            output: dense(width, width, "attention.output.dense")?,
            attention_norm: norm("attention.output.LayerNorm")?,
            up: dense(width, inner, "intermediate.dense")?.then_gelu(),
            down: dense(inner, width, "output.dense")?,
            mlp_norm: norm("output.LayerNorm")?,
        })
    }

    fn forward(&self, x: &Tensor, penalties: &Tensor) -> Result<Tensor> {
        let x = self.output.forward_plus(&self.attend(x, penalties)?, x)?;
        let x = self.attention_norm.forward(&x)?;
        self.mlp_norm.forward(&self.down.forward_plus(&self.up.forward(&x)?, &x)?)
    }

    /// The `penalties` are added to the scores, and keep attention off the padding.
    fn attend(&self, x: &Tensor, penalties: &Tensor) -> Result<Tensor> {
        let (sentences, tokens, width) = x.dims3()?;
        let depth = width / self.heads;
        let heads = |layer: &L| {
            let projected = layer.forward(x)?.reshape((sentences, tokens, self.heads, depth))?;
            projected.transpose(1, 2)?.contiguous()
        };
        let scores = heads(&self.query)?.matmul(&heads(&self.key)?.t()?)?;
        let scores = (scores / (depth as f64).sqrt())?.broadcast_add(penalties)?;
        let mixed = ops::softmax_last_dim(&scores)?.matmul(&heads(&self.value)?)?;
        mixed.transpose(1, 2)?.reshape((sentences, tokens, width))
    }
}
