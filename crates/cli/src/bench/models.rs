//! The linear layers of real models, at token counts that are drawn afresh for each run.

use super::{
    case::{Addend, Case, OperandOrders},
    table::{Row, Schema},
};
use crate::{
    operation::{Activation, Operation},
    workload::Problem,
};
use anyhow::{Result, anyhow};
use clap::ValueEnum;
use falchion::ElementType;
use fastrand::Rng;
use std::{ops::RangeInclusive, path::Path};

const BUILT_IN: &str = include_str!("models.csv");

/// Each class of inference, with its tokens, and how many counts each layer is given.
const INFERENCE: [(&str, RangeInclusive<usize>, usize); 2] =
    [("decode", 1..=64, 2), ("prefill", 65..=8192, 4)];
const TRAINING: &str = "training";
const TRAINING_TOKENS: usize = 4096;

const LAYERS: Schema<Linear> = Schema {
    rows: "layers",
    columns: &["model", "layer", "n", "k", "bias", "activation", "residual"],
    required: &["n", "k"],
    read: Linear::read,
};

/// y = activation(x·Wᵀ + bias + residual), with W stored n by k.
#[derive(Debug)]
pub(super) struct Linear {
    name: String,
    pub(super) n: usize,
    pub(super) k: usize,
    has_bias: bool,
    activation: Option<Activation>,
    has_residual: bool,
}

/// The layers of a file, or the built-in ones.
pub(super) fn load(path: Option<&Path>) -> Result<Vec<Linear>> {
    path.map_or_else(|| LAYERS.parse(BUILT_IN), |path| LAYERS.load(path))
}

/// All the work of `layers` as this `operation`, class by class. The token counts depend only on the
/// `seed` and on a layer's place, so two tables can be compared on the same shapes.
pub(super) fn cases(layers: &[Linear], operation: Operation, seed: u64) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut seeds = Rng::with_seed(seed);
    for (class, tokens, counts) in INFERENCE {
        let mut random = seeds.fork();
        for layer in layers {
            // cuBLASLt takes block scales only for tokens that come in fours.
            let multiple = if operation.is_block_scaled { 4 } else { 1 };
            let counts =
                (0..counts).map(|_| log_uniform(&tokens, &mut random).next_multiple_of(multiple));
            cases.extend(counts.map(|tokens| layer.forward(class, tokens, operation)));
        }
    }
    let trained = layers.iter().filter(|_| operation.weights.is_none());
    cases.extend(trained.flat_map(|layer| layer.backward(operation)));
    cases
}

/// The tokens of a `case`, unless it is a gradient.
pub(super) fn forward_tokens(case: &Case) -> Option<usize> {
    (case.problem.class != TRAINING).then_some(case.problem.m)
}

/// fp8 has too little range to go without them.
fn has_scales(operation: Operation) -> bool {
    matches!(operation.a, ElementType::E4m3 | ElementType::E5m2) && !operation.is_block_scaled
}

pub(super) fn log_uniform(range: &RangeInclusive<usize>, random: &mut Rng) -> usize {
    let [least, beyond] = [*range.start(), range.end() + 1].map(|it| it as f64);
    ((least * (beyond / least).powf(random.f64())) as usize).min(*range.end())
}

impl Linear {
    fn read(row: &Row) -> Result<Self> {
        let activation = row.cell("activation").filter(|it| !it.eq_ignore_ascii_case("none"));
        let activation = activation.map(|name| {
            let known = itertools::join(Activation::value_variants(), ", ");
            Activation::from_str(&name.replace('_', "-"), true).map_err(|_| {
                anyhow!("the activation is {name:?}, and must be empty or one of {known}")
            })
        });
        Ok(Self {
            name: itertools::join([row.label("model")?, row.label("layer")?].iter().flatten(), " "),
            n: row.extent("n")?,
            k: row.extent("k")?,
            has_bias: row.flag("bias")?,
            activation: activation.transpose()?,
            has_residual: row.flag("residual")?,
        })
    }

    /// Integer sums are left as they are, since the peer fuses nothing into those.
    fn forward(&self, class: &str, tokens: usize, operation: Operation) -> Case {
        let is_fused = !operation.a.is_integer();
        Case {
            problem: Problem {
                class: class.into(),
                m: tokens,
                n: self.n,
                k: self.k,
                batch: 1,
                is_ragged: false,
            },
            operation: Operation { activation: self.activation.filter(|_| is_fused), ..operation },
            layout: OperandOrders::Rc,
            has_scales: has_scales(operation),
            has_bias: is_fused && self.has_bias,
            c: (is_fused && self.has_residual).then_some(Addend::Residual),
            layer: Some(self.name.clone()),
        }
    }

    /// dx = dy·W, and dW += dyᵀ·x. Tensor cores read 8 bits only along k, so such training keeps
    /// transposed copies.
    fn backward(&self, operation: Operation) -> [Case; 2] {
        let (Self { n, k, .. }, tokens) = (self, TRAINING_TOKENS);
        [
            ("dx", [tokens, *k, *n], OperandOrders::Rr, None),
            ("dW", [*n, *k, tokens], OperandOrders::Cr, Some(Addend::Itself)),
        ]
        .map(|(gradient, [m, n, k], layout, c)| Case {
            problem: Problem { class: TRAINING.into(), m, n, k, batch: 1, is_ragged: false },
            operation,
            layout: if operation.a.bits() <= 8 { OperandOrders::Rc } else { layout },
            has_scales: has_scales(operation),
            has_bias: false,
            c,
            layer: Some(format!("{} {gradient}", self.name).trim_start().into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operation::Options;
    use itertools::Itertools;

    fn tokens(layers: &[Linear], seed: u64) -> Vec<(String, usize)> {
        let cases = cases(layers, Options::default().operation([ElementType::Bf16; 2]), seed);
        cases.into_iter().map(|case| (case.problem.class, case.problem.m)).collect()
    }

    #[test]
    fn each_layer_has_two_decodes_four_prefills_and_two_gradients() {
        let all = tokens(&load(None).unwrap(), 1);
        let classes = all.iter().map(|it| &*it.0).dedup_with_count().collect_vec();
        assert_eq!(classes, [(48, "decode"), (96, "prefill"), (48, "training")]);
    }

    #[test]
    fn fp8_layers_have_scales_and_integer_ones_are_bare_and_both_lie_along_k() {
        let layers = LAYERS.parse("n,k,bias,activation,residual\n8,8,1,relu,1").unwrap();
        let fused = [ElementType::Bf16, ElementType::E4m3, ElementType::S8].map(|element| {
            let all = cases(&layers, Options::default().operation([element; 2]), 1);
            let Case { has_scales, has_bias, c, operation, .. } = all[0];
            let is_along_k = all.iter().all(|case| case.layout == OperandOrders::Rc);
            [has_scales, has_bias, c.is_some(), operation.activation.is_some(), is_along_k]
        });
        let expected = [[0, 1, 1, 1, 0], [1, 1, 1, 1, 1], [0, 0, 0, 0, 1]];
        assert_eq!(fused.map(|it| it.map(u8::from)), expected);
    }

    #[test]
    fn the_seed_alone_decides_the_tokens() {
        let [plain, fused] = ["n,k\n8,8", "n,k,bias\n16,8,1"].map(|it| LAYERS.parse(it).unwrap());
        assert_eq!(tokens(&plain, 1)[..6], tokens(&fused, 1)[..6]);
        assert_ne!(tokens(&plain, 1), tokens(&plain, 2));
    }

    #[test]
    fn each_doubling_is_as_likely_and_both_ends_are_drawn() {
        let mut random = Rng::with_seed(1);
        let draws = (0..60_000).map(|_| log_uniform(&(1..=63), &mut random)).collect_vec();
        assert_eq!(draws.iter().minmax().into_option(), Some((&1, &63)));
        assert!(
            draws.iter().counts_by(|it| it.ilog2()).values().all(|it| (9_500..10_500).contains(it))
        );
    }
}
