//! Grouped products, and the mixture-of-experts layer.

use crate::{
    computed::Computed,
    error::Name,
    matrices::{self, extents, like},
};
use candle_core::{Result, Tensor};
use falchion::{AnyMatrixRef, Gemm, Moe};

/// One product for each group, where group g lies from `ends[g - 1]`, or 0, up to `ends[g]`.
///
/// | `a` | `b` | The result |
/// |---|---|---|
/// | (rows, k) | (groups, k, n) | (rows, n), with zeros past the last end |
/// | (m, rows) | (rows, n) | (groups, m, n) |
///
/// Both are f16 or bf16, and have gradients. `ends` is (groups,), of i32, or of u32 below 2³¹, and only the kernel reads it.
///
/// ```
/// # use candle_core::{DType, Device, Tensor};
/// let (x, experts) = (Tensor::ones((3, 8), DType::BF16, &Device::Cpu)?, Tensor::ones((2, 8, 1), DType::BF16, &Device::Cpu)?);
/// let ends = Tensor::new(&[1u32, 2], &Device::Cpu)?;
/// let y = falchion_candle::with_emulator(|| falchion_candle::grouped_matmul(&x, &experts, &ends))?;
/// assert_eq!(y.to_dtype(DType::F32)?.to_vec2::<f32>()?, [[8.0], [8.0], [0.0]]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn grouped_matmul(a: &Tensor, b: &Tensor, ends: &Tensor) -> Result<Tensor> {
    let ([rows, k], [groups]) = (extents("a", a, [None; 2])?, extents("ends", ends, [None])?);
    let has_ragged_rows = b.rank() != 2;
    let shape = match has_ragged_rows {
        true => (rows, extents("b", b, [Some(groups), Some(k), None])?[2]).into(),
        false => (groups, rows, extents("b", b, [Some(k), None])?[1]).into(),
    };
    let tensors = [("a", a), ("b", b), ("ends", &ends.unsqueeze(0)?)];
    let product =
        Computed::new(&tensors, (a.dtype(), shape), &|read, written, stream, allocate| {
            let (&[a, b, ends], [Some(d), ..]) = (read, written) else {
                unreachable!("those were given")
            };
            let gemm = Gemm::new(a, b);
            if has_ragged_rows { gemm.ragged_rows(ends) } else { gemm.ragged_k(ends) }
                .launch_with(d, stream, allocate)
        })?;
    product.of([a, b, ends], move |[a, b, ends], grad| {
        let of_a = || match has_ragged_rows {
            true => grouped_matmul(grad, &b.t()?, ends),
            false => grouped_matmul(b, &grad.t()?, ends)?.t(),
        };
        let of_b = || grouped_matmul(&a.t()?, grad, ends);
        Ok([a.track_op().then(of_a).transpose()?, b.track_op().then(of_b).transpose()?, None])
    })
}

/// For each token, the weighted sum of its experts' down(silu(gate(x)) · up(x)). All but `chosen` have gradients.
///
/// | Argument | Shape | Type |
/// |---|---|---|
/// | `x` | (tokens, d) | f16 or bf16 |
/// | `gate_up` | (experts, 2n, d), with all the gate's rows first | The same |
/// | `down` | (experts, d, n) | The same |
/// | `chosen` | (tokens, top). A number that is no expert's means none | u32, i32 or i64 |
/// | `weights` | (tokens, top) | f16, bf16 or f32 |
pub fn moe(
    x: &Tensor,
    gate_up: &Tensor,
    down: &Tensor,
    chosen: &Tensor,
    weights: &Tensor,
) -> Result<Tensor> {
    let [tokens, d] = extents("x", x, [None; 2])?;
    let [experts, _, n] = extents("down", down, [None, Some(d), None])?;
    let [_, columns, _] = extents("gate_up", gate_up, [experts, n.saturating_mul(2), d].map(Some))?;
    let [_, top] = extents("chosen", chosen, [Some(tokens), None])?;
    extents("weights", weights, [tokens, top].map(Some))?;
    let layer = Layer([x, gate_up, down, chosen, weights].map(Tensor::detach));
    let y = (x.dtype(), x.shape().clone());
    if ![x, gate_up, down, weights].iter().any(|it| it.track_op()) {
        let [y, ..] = matrices::compute(
            &layer.with(&[]),
            [Some(y), None, None],
            &|read, [y, ..], stream, allocate| {
                moe_of(read).launch_with(y.expect(WANTED), stream, allocate)
            },
        )?;
        return Ok(y.expect(WANTED));
    }

    let (products, first) =
        ((x.dtype(), (tokens.saturating_mul(top), columns).into()), layer.clone());
    let products =
        Computed::new(&layer.with(&[]), products, &|read, [products, ..], stream, allocate| {
            moe_of(read).gate_up(products.expect(WANTED)).launch_with(stream, allocate)
        })?;
    let products = products.of([x, gate_up, chosen], move |[x, gate_up, _], grad| {
        let (tensors, wanted) =
            (first.with(&[("grad", grad)]), [tracked(x), tracked(gate_up), None]);
        Ok(matrices::compute(
            &tensors,
            wanted,
            &|read, [of_x, of_gate_up, _], stream, allocate| {
                moe_of(read)
                    .gate_up_backward(read[5], of_x, of_gate_up.map(|it| it.t()))
                    .launch_with(stream, allocate)
            },
        )?)
    })?;
    let y = Computed::new(
        &layer.with(&[("products", &products)]),
        y,
        &|read, [y, ..], stream, allocate| {
            moe_of(read).down(read[5], y.expect(WANTED)).launch_with(stream, allocate)
        },
    )?;
    y.of([&products, down, weights], move |[products, down, weights], grad| {
        let tensors = layer.with(&[("products", products), ("grad", grad)]);
        let wanted = [like(products), tracked(down), tracked(weights)];
        Ok(matrices::compute(
            &tensors,
            wanted,
            &|read, [of_products, of_down, of_weights], stream, allocate| {
                let (of_products, of_down) = (of_products.expect(WANTED), of_down.map(|it| it.t()));
                moe_of(read)
                    .down_backward(read[5], read[6], of_products, of_down, of_weights)
                    .launch_with(stream, allocate)
            },
        )?)
    })
}

const WANTED: &str = "it was wanted";

/// The arguments of [`moe`].
#[derive(Clone)]
struct Layer([Tensor; 5]);

impl Layer {
    fn with<'a>(&'a self, others: &[(Name, &'a Tensor)]) -> Vec<(Name, &'a Tensor)> {
        let own = ["x", "gate_up", "down", "chosen", "weights"].into_iter().zip(&self.0);
        own.chain(others.iter().copied()).collect()
    }
}

/// Of the matrices that are `read` for a [`Layer`].
fn moe_of<'a>(read: &[AnyMatrixRef<'a>]) -> Moe<'a> {
    Moe::new(read[0], read[1].t(), read[2].t(), read[3], read[4])
}

/// Its gradient, if that may be asked for.
fn tracked(tensor: &Tensor) -> matrices::Wanted {
    like(tensor).filter(|_| tensor.track_op())
}
