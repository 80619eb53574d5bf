//! What is refused, and in what words.

use crate::support::{on_each_device, on_gpu};
use candle_core::{DType, Device, Module, Result, Tensor, Var, op::BackpropOp};
use falchion_candle::{Activation, Linear, matmul};

#[track_caller]
fn assert_refused(result: Result<Tensor>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}

fn ones(shape: &[usize], device: &Device) -> Result<Tensor> {
    Tensor::ones(shape, DType::F32, device)
}

#[test]
fn a_wrong_type_is_named() -> Result<()> {
    on_each_device(|device| {
        let x = ones(&[4, 4], device)?;
        let (half, whole) = (x.to_dtype(DType::F16)?, x.to_dtype(DType::U32)?);
        assert_refused(matmul(&x, &half), "`a` is F32, and `b` is F16");
        assert_refused(matmul(&whole, &whole), "`a` is U32, and needs to be F16, BF16, F32 or F64");
        assert_refused(Linear::new(x.clone(), Some(half.get(0)?)).forward(&x), "`bias` is F16");
        let found = Linear::new(x.clone(), None).forward_with_residual(&x, &half);
        assert_refused(found, "`x` is F32, and `residual` is F16");
        Ok(())
    })
}

#[test]
fn a_wrong_shape_is_named() -> Result<()> {
    on_each_device(|device| {
        let product = |a: &[usize], b: &[usize]| matmul(&ones(a, device)?, &ones(b, device)?);
        assert_refused(product(&[4], &[4, 4]), "`a` has shape [4], and needs at least two axes");
        assert_refused(product(&[2, 3], &[4, 5]), "`b` has shape [4, 5]: the axes that are summed");
        assert_refused(product(&[2, 4, 4], &[3, 4, 4]), "their batches do not broadcast");

        // A tracked bias is added to the residual, which must not change what is refused.
        let layer = |weight: &[usize], bias: &[usize], residual: &[usize]| {
            let bias = Var::from_tensor(&ones(bias, device)?)?.into_inner();
            Linear::new(ones(weight, device)?, Some(bias))
                .forward_with_residual(&ones(&[2, 4], device)?, &ones(residual, device)?)
        };
        assert_refused(
            layer(&[1, 3, 4], &[3], &[3]),
            "`weight` has shape [1, 3, 4], and needs two",
        );
        assert_refused(layer(&[4, 3], &[3], &[3]), "`x` has shape [2, 4], and `weight` has shape");
        assert_refused(layer(&[3, 4], &[2, 3], &[3]), "`bias` has shape [2, 3], and needs to");
        assert_refused(layer(&[3, 4], &[3], &[3, 2]), "`residual` has shape [3, 2], and needs to");
        assert_refused(layer(&[3, 4], &[3], &[1, 2, 3]), "needs to broadcast to [2, 3]");
        Ok(())
    })
}

#[test]
fn sizes_that_memory_does_not_have_are_refused() -> Result<()> {
    on_each_device(|device| {
        let one = ones(&[1, 1], device)?;
        let column = one.broadcast_as((1 << 31, 1))?;
        assert_refused(matmul(&column, &column.t()?), "is too large");

        let (storage, layout) = one.storage_and_layout();
        let short =
            Tensor::from_storage(storage.try_clone(layout)?, (1, 9), BackpropOp::none(), false);
        assert_refused(matmul(&ones(&[1, 1], device)?, &short), "`b` reaches past the end");
        Ok(())
    })
}

#[test]
fn the_librarys_own_refusal_comes_through() -> Result<()> {
    on_each_device(|device| {
        let x = ones(&[4, 4], device)?;
        let layer = Linear::new(x.clone(), None).with_activation(Activation::LeakyRelu(f64::NAN));
        assert_refused(layer.forward(&x), "slope");
        Ok(())
    })
}

#[test]
fn a_tensor_on_the_cpu_is_refused() -> Result<()> {
    let x = ones(&[4, 4], &Device::Cpu)?;
    assert_refused(matmul(&x, &x), "`a` is on the CPU");
    assert_refused(Linear::new(x.clone(), None).forward(&x), "`x` is on the CPU");
    Ok(())
}

#[test]
#[cfg(feature = "emulator")]
fn the_emulator_is_allowed_only_within_its_call_and_on_its_thread() -> Result<()> {
    use falchion_candle::with_emulator;
    use std::thread;

    let x = ones(&[4, 4], &Device::Cpu)?;
    let product = || matmul(&x, &x);
    with_emulator(|| {
        with_emulator(product)?;
        let elsewhere = thread::scope(|scope| scope.spawn(product).join().unwrap());
        assert_refused(elsewhere, "is on the CPU");
        product()
    })?;
    assert_refused(product(), "is on the CPU");
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "it needs the feature `cuda`")]
fn a_tensor_on_another_device_is_named() -> Result<()> {
    on_gpu(|device| {
        let (x, bias) = (ones(&[4, 4], device)?, ones(&[4], &Device::Cpu)?);
        assert_refused(Linear::new(x.clone(), Some(bias)).forward(&x), "`bias` is on Cpu");
        Ok(())
    })
}
