//! The forward pass, and greedy generation with it.

use crate::{
    config::Config,
    kernels::{GREEDY, Greedy, Norm, rms_norm, rms_norm_sm90},
    weights::Weights,
};
use anyhow::{Result, ensure};
use falchion::{Attention, Device, Gating, Gemm, Matrix, Stream, Submission, Target, bf16};
use falchion_arch::GlobalPtr;

pub(crate) struct Model {
    pub(crate) device: Device,
    pub(crate) config: Config,
    pub(crate) weights: Weights,
}

/// What a sequence keeps from step to step.
struct Sequence {
    /// Each layer's keys and values, with a matrix for each head.
    cache: Vec<[Matrix<bf16>; 2]>,
    /// Its tokens so far. The device counts them, so that a step needs nothing from the host.
    length: Matrix<i32>,
}

/// The activations of a step, with a row for each of its tokens.
struct Step {
    x: Matrix<bf16>,
    normed: Matrix<bf16>,
    qkv: Matrix<bf16>,
    attended: Matrix<bf16>,
    hidden: Matrix<bf16>,
}

impl Model {
    /// At `most` so many tokens that follow the `prompt`. Each after the first takes one launch of a graph.
    pub(crate) fn generate(
        &self,
        prompt: &[u32],
        most: usize,
    ) -> Result<impl Iterator<Item = Result<u32>>> {
        let (device, config, stream) = (&self.device, &self.config, self.device.stream()?);
        ensure!(!prompt.is_empty(), "the prompt has no tokens");
        ensure!(
            prompt.iter().all(|&it| (it as usize) < config.vocab_size),
            "the tokenizer is another model's"
        );
        let room = (config.heads()[1], prompt.len().saturating_add(most), config.head_width());
        let cache = || Ok::<_, anyhow::Error>([device.zeros(room)?, device.zeros(room)?]);
        let cache = self.weights.layers.iter().map(|_| cache()).collect::<Result<_>>()?;
        let mut sequence = Sequence { cache, length: device.zeros((1, 1))? };
        let [mut even, mut odd] = [device.zeros((1, 1))?, device.zeros((1, 1))?];

        let (tokens, mut step) =
            (device.upload(prompt, (prompt.len(), 1))?, self.step(prompt.len())?);
        self.forward((&tokens, &mut even), &mut step, &mut sequence, &stream)?;
        // Two graphs take turns, so that the host reads one's token while the other works on it.
        // They keep the step's and the sequence's memory alive.
        step = self.step(1)?;
        let mut capture = |tokens: (&_, &mut _)| {
            stream.capture(|it| self.forward(tokens, &mut step, &mut sequence, it))
        };
        let graphs = [capture((&even, &mut odd))?, capture((&odd, &mut even))?];
        Ok((0..most).map(move |index| {
            if index + 1 < most {
                graphs[index % 2].launch(&stream)?;
            }
            Ok([&even, &odd][index % 2].download()?[0])
        }))
    }

    fn step(&self, tokens: usize) -> Result<Step> {
        let (config, zeros) = (&self.config, |columns| self.device.zeros((tokens, columns)));
        Ok(Step {
            x: zeros(config.hidden_size)?,
            normed: zeros(config.hidden_size)?,
            qkv: zeros(config.heads().iter().sum::<usize>() * config.head_width())?,
            attended: zeros(config.heads()[0] * config.head_width())?,
            hidden: zeros(config.intermediate_size)?,
        })
    }

    /// Adds these `tokens` to the `sequence`, and finds the `next`.
    fn forward(
        &self,
        (tokens, next): (&Matrix<u32>, &mut Matrix<u32>),
        step: &mut Step,
        sequence: &mut Sequence,
        stream: &Stream,
    ) -> Result<()> {
        let (weights, [heads, key_heads, _], width) =
            (&self.weights, self.config.heads(), self.config.head_width());
        for (index, (layer, [keys, values])) in
            weights.layers.iter().zip(&mut sequence.cache).enumerate()
        {
            let new = (index == 0).then_some((tokens, &mut sequence.length));
            self.norm(step, &layer.attention_norm, new, stream)?;
            let mut rest = step.qkv.view_mut();
            for weight in &layer.qkv {
                let (part, later) = rest.split_at_column(weight.shape().rows)?;
                Gemm::new(&step.normed, weight.t()).launch(part, stream)?;
                rest = later;
            }

            let of = |first, count| {
                step.qkv
                    .view()
                    .slice(.., first * width..(first + count) * width)?
                    .split_columns(count)
            };
            let new = [of(heads, key_heads)?, of(heads + key_heads, key_heads)?];
            Attention::appending(of(0, heads)?, new, [keys, values])
                .heads(heads, key_heads)
                .key_lengths(&sequence.length)
                .rotary(&weights.frequencies, weights.pairs)
                .causal(true)
                .window(self.config.sliding_window.unwrap_or(usize::MAX))
                .launch(step.attended.view_mut().split_columns(heads)?, stream)?;
            Gemm::new(&step.attended, layer.o.t()).accumulate().launch(&mut step.x, stream)?;

            self.norm(step, &layer.mlp_norm, None, stream)?;
            Gemm::new(&step.normed, layer.up.t())
                .gate(layer.gate.t(), Gating::Silu)
                .launch(&mut step.hidden, stream)?;
            Gemm::new(&step.hidden, layer.down.t()).accumulate().launch(&mut step.x, stream)?;
        }

        self.norm(step, &weights.norm, None, stream)?;
        let head = weights.head.as_ref().map_or(weights.embeddings.t().into(), |it| it.t());
        let last = step.normed.view().slice(step.normed.shape().rows - 1.., ..)?;
        Ok(Gemm::new(last, head).epilogue(&GREEDY, Greedy, ()).launch(next, stream)?)
    }

    /// From `x` to `normed`, by this `weight`. Any `new` tokens first become `x`, and are added to the length beside them.
    fn norm(
        &self,
        step: &mut Step,
        weight: &Matrix<bf16>,
        new: Option<(&Matrix<u32>, &mut Matrix<i32>)>,
        stream: &Stream,
    ) -> Result<()> {
        let is_recent = Target::Sm90.runs_on(self.device.info().capability);
        let kernel = self.device.load(if is_recent { &rms_norm_sm90 } else { &rms_norm })?;
        let [embeddings, weight] = [&self.weights.embeddings, weight].map(|it| it.view().region());
        let (blocks, mut submission) =
            ([step.x.shape().rows as u32, 1, 1], Submission::new(&self.device));
        let (x, y) = (step.x.view_mut().region(), step.normed.view_mut().region());
        submission.read(embeddings).read(weight).write(x).write(y);
        let [tokens, length] = new.map_or([0; 2], |(tokens, length)| {
            let (tokens, length) = (tokens.view().region(), length.view_mut().region());
            submission.read(tokens).write(length);
            [tokens.address(), length.address()]
        });
        let norm = Norm {
            tokens: GlobalPtr::new(tokens),
            length: GlobalPtr::new(length),
            embeddings: GlobalPtr::new(embeddings.address()),
            x: GlobalPtr::new(x.address()),
            weight: GlobalPtr::new(weight.address()),
            y: GlobalPtr::new(y.address()),
            vectors: self.config.hidden_size as u32 / 8,
            epsilon: self.config.rms_norm_eps,
        };
        // SAFETY: the submission names its memory, every row has that width, and the model has each token.
        Ok(submission.launch(stream, |encoder| unsafe { kernel.encode(encoder, blocks, &norm) })?)
    }
}
