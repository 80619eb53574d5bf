//! Grouped products and the mixture-of-experts layer, beside the same from candle's own operations.

use crate::support::{Inputs, assert_close, assert_rounds, on_each_device, plain};
use candle_core::{DType, Device, Result, Tensor, Var};
use falchion_candle::{grouped_matmul, moe};

/// A result, and the gradient of each of the `inputs` for a weighted sum of it.
fn with_gradients(
    inputs: &[Tensor],
    function: impl Fn(&[Var]) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let inputs: Vec<_> = inputs.iter().map(Var::from_tensor).collect::<Result<_>>()?;
    let result = function(&inputs)?;
    let weights = Inputs::new(result.dtype(), result.device()).next(result.dims())?;
    let gradients = (&result * weights)?.backward()?;
    let of = |input: &Var| gradients.get(input).expect("it is tracked").clone();
    Ok([result].into_iter().chain(inputs.iter().map(of)).collect())
}

fn all_plain(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    tensors.iter().map(plain).collect()
}

#[test]
fn products_and_their_gradients() -> Result<()> {
    const GROUPS: [(usize, usize); 2] = [(0, 3), (3, 17)];
    on_each_device(|device| {
        let (mut random, ends) =
            (Inputs::new(DType::F16, device), Tensor::new(&[3u32, 20], device)?);
        for shapes in [[&[22, 16][..], &[2, 16, 8]], [&[5, 22], &[22, 8]]] {
            let inputs = [random.next(shapes[0])?, random.next(shapes[1])?];
            let found = with_gradients(&inputs, |it| grouped_matmul(&it[0], &it[1], &ends))?;
            let exact = with_gradients(&all_plain(&inputs)?, |it| {
                let (a, b) = (&it[0], &it[1]);
                let part = |group: usize| match (b.rank(), GROUPS[group]) {
                    (3, (start, len)) => a.narrow(0, start, len)?.matmul(&b.get(group)?),
                    (_, (start, len)) => a
                        .narrow(1, start, len)?
                        .contiguous()?
                        .matmul(&b.narrow(0, start, len)?)?
                        .unsqueeze(0),
                };
                let parts = Tensor::cat(&[part(0)?, part(1)?], 0)?;
                parts.pad_with_zeros(0, 0, if b.rank() == 3 { 2 } else { 0 })
            })?;
            found.iter().zip(&exact).try_for_each(|(found, exact)| assert_rounds(found, exact))?;
        }
        Ok(())
    })
}

#[test]
fn the_layer_and_its_gradients() -> Result<()> {
    const CHOSEN: [[u32; 2]; 3] = [[2, 0], [0, 3], [u32::MAX, 2]];
    on_each_device(|device| {
        let (mut random, chosen) = (Inputs::new(DType::F16, device), Tensor::new(&CHOSEN, device)?);
        let shapes: [&[usize]; 4] = [&[3, 16], &[3, 16, 16], &[3, 16, 8], &[3, 2]];
        let mut inputs: Vec<_> =
            shapes.iter().map(|it| random.next(it)? / 4.0).collect::<Result<_>>()?;
        inputs[3] = inputs[3].to_dtype(DType::F32)?;
        let found = with_gradients(&inputs, |it| moe(&it[0], &it[1], &it[2], &chosen, &it[3]))?;
        let exact = with_gradients(&all_plain(&inputs)?, |it| {
            let halves = it[0].broadcast_matmul(&it[1].t()?)?.chunk(2, 2)?;
            let outputs = (halves[0].silu()? * &halves[1])?.matmul(&it[2].t()?.contiguous()?)?;
            let experts = Tensor::arange(0u32, 3, &Device::Cpu)?.reshape((3, 1, 1))?;
            let is_chosen = experts.broadcast_eq(&Tensor::new(&CHOSEN, &Device::Cpu)?)?;
            let weights = is_chosen.to_dtype(DType::F64)?.broadcast_mul(&it[3])?.sum_keepdim(2)?;
            outputs.broadcast_mul(&weights)?.sum(0)
        })?;
        found
            .iter()
            .zip(&exact)
            .try_for_each(|(found, exact)| assert_close(found, exact, 0.003))?;
        let untracked =
            moe(&inputs[0], &inputs[1], &inputs[2], &chosen.to_dtype(DType::I64)?, &inputs[3])?;
        assert_close(&untracked, &exact[0], 0.003)
    })
}

#[test]
fn an_error_names_the_argument() -> Result<()> {
    on_each_device(|device| {
        let of = |shape: &[usize], dtype| Tensor::zeros(shape, dtype, device);
        let (x, w, ends) =
            (of(&[4, 8], DType::F16)?, of(&[2, 8, 8], DType::F16)?, of(&[2], DType::U32)?);
        for (result, expected) in [
            (grouped_matmul(&x, &w, &x), "`ends` has shape [4, 8], and needs [any]"),
            (
                grouped_matmul(&x, &w, &of(&[3], DType::U32)?),
                "`b` has shape [2, 8, 8], and needs [3, 8, any]",
            ),
            (grouped_matmul(&x, &w, &of(&[2], DType::I64)?), "`ends` is s64"),
            (grouped_matmul(&x, &w.to_dtype(DType::BF16)?, &ends), "bf16"),
            (moe(&x, &w, &w, &x, &x), "`gate_up` has shape [2, 8, 8], and needs [2, 16, 8]"),
            (moe(&x, &w, &w.narrow(2, 0, 4)?, &x, &x), "`chosen` is f16"),
        ] {
            let found = result.err().map(|it| it.to_string()).unwrap_or_default();
            assert!(found.contains(expected), "{found:?} lacks {expected:?}");
        }
        Ok(())
    })
}
