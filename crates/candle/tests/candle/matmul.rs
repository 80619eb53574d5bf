//! Products of any layout.

use crate::support::{Inputs, TYPES, assert_rounds, on_each_device, on_gpu, plain, values};
use candle_core::{D, DType, Result, Tensor};
use falchion_candle::matmul;

#[track_caller]
fn check(a: &Tensor, b: &Tensor) -> Result<()> {
    let found = matmul(a, b)?;
    assert_eq!(found.dtype(), a.dtype());
    assert!(found.device().same_device(a.device()));
    // candle's own product takes at most two batch axes.
    let (a, b) = (plain(a)?.unsqueeze(a.rank())?, plain(b)?.unsqueeze(b.rank() - 2)?);
    assert_rounds(&found, &a.broadcast_mul(&b)?.sum(D::Minus2)?)
}

#[test]
fn each_type_takes_transposes_and_odd_offsets() -> Result<()> {
    on_each_device(|device| {
        TYPES.into_iter().try_for_each(|dtype| {
            let mut inputs = Inputs::new(dtype, device);
            let (a, b) = (inputs.next(&[24, 40])?, inputs.next(&[40, 16])?);
            check(&a, &b)?;
            check(&b.t()?, &a.t()?)?;
            check(&a, &a.t()?)?;
            check(&a.narrow(0, 3, 7)?.narrow(1, 1, 33)?, &b.narrow(0, 5, 33)?.narrow(1, 3, 9)?)
        })
    })
}

#[test]
fn batches_broadcast() -> Result<()> {
    let batches: [[&[usize]; 2]; 6] = [
        [&[3], &[3]],
        [&[2, 3], &[]],
        [&[], &[3]],
        [&[2, 1], &[3]],
        [&[2, 3], &[2, 1]],
        // One launch cannot take so many axes.
        [&[2, 1, 2, 1, 2], &[2, 1, 2, 1]],
    ];
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::BF16, device);
        batches.into_iter().try_for_each(|[a, b]| {
            check(&inputs.next(&[a, &[5, 8]].concat())?, &inputs.next(&[b, &[8, 3]].concat())?)
        })
    })
}

#[test]
fn permuted_and_repeated_axes_need_not_be_contiguous() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::F16, device);
        let heads = inputs.next(&[2, 5, 3, 8])?.transpose(1, 2)?;
        check(&heads, &heads.t()?)?;
        check(&heads, &inputs.next(&[8, 4])?)?;
        let (row, column) = (inputs.next(&[8])?, inputs.next(&[8, 1])?);
        check(&row.broadcast_as((2, 6, 8))?, &column.broadcast_as((2, 8, 4))?)
    })
}

#[test]
fn neither_axis_need_have_a_stride_of_one() -> Result<()> {
    on_each_device(|device| {
        let x = Tensor::arange(0f32, 12.0, device)?.reshape((3, 2, 2))?;
        let every_other_column = x.get_on_dim(2, 0)?;
        assert_eq!(every_other_column.stride(), [4, 2]);
        let product = matmul(&every_other_column, &Tensor::new(&[[1f32], [10.0]], device)?)?;
        assert_eq!(values(&product)?, [20.0, 64.0, 108.0]);
        Ok(())
    })
}

#[test]
fn an_empty_result_has_its_shape_and_an_empty_sum_is_zero() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::F32, device);
        let mut product = |a: &[usize], b: &[usize]| matmul(&inputs.next(a)?, &inputs.next(b)?);
        assert_eq!(product(&[0, 8], &[8, 3])?.dims(), [0, 3]);
        assert_eq!(product(&[2, 8], &[8, 0])?.dims(), [2, 0]);
        assert_eq!(product(&[0, 2, 8], &[1, 8, 3])?.dims(), [0, 2, 3]);
        assert_eq!(values(&product(&[2, 2, 0], &[0, 3])?)?, [0.0; 12]);

        let past_the_end = inputs.next(&[4, 4])?.narrow(0, 1, 3)?.narrow(1, 4, 0)?;
        assert_eq!(values(&matmul(&past_the_end, &past_the_end.t()?)?)?, [0.0; 9]);
        Ok(())
    })
}

#[test]
fn a_deep_product_has_room_for_its_partial_sums() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::BF16, device);
        check(&inputs.next(&[8, 8191])?, &inputs.next(&[8191, 8])?)
    })
}

#[test]
fn f32_is_not_rounded_to_tf32_unasked() -> Result<()> {
    on_each_device(|device| {
        let fine = 1.0 + 2f32.powi(-16);
        let a = Tensor::full(fine, (8, 16), device)?;
        let product = matmul(&a, &Tensor::ones((16, 8), DType::F32, device)?)?;
        assert_eq!(values(&product)?, [16.0 * f64::from(fine); 64]);
        Ok(())
    })
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "it needs the feature `cuda`")]
fn a_large_product_is_candles_on_the_same_gpu() -> Result<()> {
    on_gpu(|device| {
        let mut inputs = Inputs::new(DType::BF16, device);
        let (a, b) = (inputs.next(&[1000, 384])?, inputs.next(&[1536, 384])?.t()?);
        let exact = a.to_dtype(DType::F32)?.matmul(&b.to_dtype(DType::F32)?)?;
        assert_rounds(&matmul(&a, &b)?, &exact)
    })
}
