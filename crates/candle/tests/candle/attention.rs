//! Attention, beside candle's own operations in `f64`.

use crate::support::{Inputs, assert_close, on_each_device, plain};
use candle_core::{DType, IndexOp, Result, Tensor, Var};
use candle_nn::rotary_emb::{rope, rope_i};
use falchion_candle::{Attention, RotaryPairs};

#[test]
fn it_agrees_on_heads_that_lie_side_by_side() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::F16, device);
        let mut heads = |count| inputs.next(&[2, 5, count, 16])?.transpose(1, 2);
        let (q, k, v) = (heads(3)?, heads(1)?, heads(1)?);
        let (o, log_sum_exp) = Attention::new(&q, &k, &v)
            .causal(true)
            .window(3)
            .scale(0.125)
            .forward_with_log_sum_exp()?;

        let seen = (0..25).map(|it| f64::from((0..3).contains(&(it / 5 - it % 5))));
        let seen = Tensor::from_iter(seen, &candle_core::Device::Cpu)?.reshape((5, 5))?;
        let weights = (plain(&q)?.broadcast_matmul(&plain(&k)?.t()?)? * 0.125)?
            .exp()?
            .broadcast_mul(&seen)?;
        let totals = weights.sum_keepdim(3)?;
        assert!(o.transpose(1, 2)?.is_contiguous());
        assert_close(&o, &weights.broadcast_div(&totals)?.broadcast_matmul(&plain(&v)?)?, 2e-3)?;
        assert_close(&log_sum_exp, &totals.log()?.squeeze(3)?, 1e-5)
    })
}

#[test]
fn a_paged_cache_gives_what_its_keys_do() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::BF16, device);
        let (q, pages) = (inputs.next(&[1, 2, 1, 8])?, inputs.next(&[3, 1, 4, 8])?);
        let (table, length) = (Tensor::new(&[[2u32, 0]], device)?, Tensor::new(&[6i64], device)?);
        let keys =
            Tensor::cat(&[pages.narrow(0, 2, 1)?, pages.narrow(0, 0, 1)?.narrow(2, 0, 2)?], 2)?;
        let found =
            Attention::new(&q, &pages, &pages).page_table(&table).key_lengths(&length).forward()?;
        assert_close(&found, &Attention::new(&q, &keys, &keys).forward()?, 0.0)
    })
}

#[test]
fn a_gradient_and_heads_that_do_not_divide_are_errors() -> Result<()> {
    on_each_device(|device| {
        let (q, k) = (
            Var::zeros((1, 3, 2, 8), DType::F16, device)?,
            Tensor::zeros((1, 2, 2, 8), DType::F16, device)?,
        );
        let (o, log_sum_exp) = Attention::new(&q, &q, &q).forward_with_log_sum_exp()?;
        for result in [o, log_sum_exp] {
            assert!(
                result
                    .sum_all()?
                    .backward()
                    .unwrap_err()
                    .to_string()
                    .contains("attention has no gradient")
            );
        }
        let refusal = Attention::new(&q, &k, &k).forward().unwrap_err().to_string();
        assert!(refusal.contains("3 of queries on 2 of keys"), "{refusal}");
        Ok(())
    })
}

#[test]
fn appending_turns_as_candle_does_and_writes_only_the_new_places() -> Result<()> {
    type Rope = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;
    let ropes: [(_, Rope, _); 2] =
        [(RotaryPairs::Halves, rope, DType::F16), (RotaryPairs::Adjacent, rope_i, DType::BF16)];
    on_each_device(|device| {
        for (pairs, rope, dtype) in ropes {
            let mut inputs = Inputs::new(dtype, device);
            let [q, k, v] = [4, 2, 2].map(|heads| inputs.next(&[2, heads, 2, 16]));
            // Each sequence's values follow its keys in one storage.
            let (q, k, v, cache) = (q?, k?, v?, inputs.next(&[2, 2, 2, 7, 16])?);
            let (keys, values, before) = (cache.i((.., 0))?, cache.i((.., 1))?, plain(&cache)?);
            let frequencies = (Tensor::arange(1f32, 9.0, device)? / 8.0)?;
            let lengths = Tensor::new(&[5u32, 5], device)?;
            let found = Attention::appending(&q, [&k, &v], [&keys, &values])
                .rotary(&frequencies, pairs)
                .key_lengths(&lengths)
                .causal(true)
                .forward()?;

            let angles = Tensor::new(&[[3f64], [4.0]], before.device())?
                .broadcast_mul(&plain(&frequencies)?)?;
            let turned = |it| rope(&plain(it)?, &angles.cos()?, &angles.sin()?);
            let new = Tensor::stack(&[turned(&k)?, plain(&v)?], 1)?;
            let after = Tensor::cat(&[before.narrow(3, 0, 3)?, new, before.narrow(3, 5, 2)?], 3)?;
            assert_close(&cache, &after, 1e-2)?;
            let q = turned(&q)?.to_dtype(dtype)?.to_device(device)?;
            let expected = Attention::new(&q, &keys, &values).key_lengths(&lengths).causal(true);
            assert_close(&found, &expected.forward()?, 2e-2)?;
        }
        Ok(())
    })
}

#[test]
fn a_refused_append_says_why_and_writes_nothing() -> Result<()> {
    on_each_device(|device| {
        let (new, frequencies) = (
            Tensor::ones((1, 1, 1, 16), DType::F16, device)?,
            Tensor::ones(8, DType::F32, device)?,
        );
        let all = Tensor::zeros((3, 1, 4, 16), DType::F16, device)?;
        let (k, v) = (all.narrow(0, 0, 1)?, all.narrow(0, 1, 1)?);
        let (within, repeated) = (v.narrow(2, 0, 1)?, new.broadcast_as(v.shape())?);
        let (tracked, halves) = (Var::from_tensor(&v)?, frequencies.to_dtype(DType::F16)?);
        let across = all.narrow(0, 2, 1)?.reshape((1, 1, 16, 4))?.t()?;
        let (to, pairs) =
            (|v| Attention::appending(&new, [&new, &new], [&k, v]), RotaryPairs::Halves);
        for (attention, message) in [
            (to(&k), "`v` is written, and overlaps `k`"),
            (Attention::appending(&new, [&within, &new], [&k, &v]), "overlaps `new[0]`"),
            (to(&repeated), "`v` may hold an element twice"),
            (to(&across), "contiguous along its rows"),
            (to(&tracked), "attention has no gradient"),
            (Attention::appending(&new, [&new, &across], [&k, &v]), "`new[1]` has shape"),
            (to(&v).rotary(&new, pairs), "`frequencies` has shape"),
            (to(&v).rotary(&halves, pairs), "`frequencies` is f16"),
            (Attention::new(&new, &k, &v).rotary(&frequencies, pairs), "with `appending`"),
        ] {
            let refusal = attention.forward().unwrap_err().to_string();
            assert!(refusal.contains(message), "{refusal}");
        }
        assert_close(&all, &all.zeros_like()?, 0.0)
    })
}
