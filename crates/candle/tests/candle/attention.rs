//! Attention, beside candle's own operations in `f64`.

use crate::support::{Inputs, assert_close, on_each_device, plain};
use candle_core::{DType, Result, Tensor, Var};
use falchion_candle::Attention;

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
