//! With `batch_invariant`, a row's bits depend on that row and the weights alone.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    subject::split_k,
};
use falchion::{
    Activation, Backend, Device, Element, Gemm, Number, OpClass, Schedule, bf16, e4m3, half_t,
};
use falchion_reference::normal;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper: a_row_has_the_same_bits_at_any_m, equal_rows_have_equal_bits_in_a_column_major_d, by_default_it_does_not);
    add_tests!(suite.on_host: what_cuts_k_is_refused);
}

type Options = for<'a> fn(Gemm<'a>) -> Gemm<'a>;

/// The first m at which some rows of a layer with this n and k differ from the same rows of the
/// largest batch. They stand at other places in each.
fn first_to_differ<T: Element + Number, D: Element + Number>(
    device: &Device,
    [n, k]: [usize; 2],
    options: Options,
) -> Outcome<Option<usize>> {
    let is_gpu = device.info().backend == Backend::Cuda;
    let (most, counts) = match is_gpu {
        true => (8192, Vec::from_iter((1..=260).chain((261..=8192).step_by(103)))),
        false => (136, vec![1, 9, 70]),
    };
    let x = device.upload(&normal::<T>(most * k, 1), (most, k))?;
    let w = device.upload(&normal::<T>(n * k, 2), (n, k))?;
    let skip = device.upload(&normal::<D>(most * n, 3), (most, n))?;
    let bias = device.upload(&normal::<D>(n, 4), (1, n))?;
    let layer = |first: usize, m: usize, is_residual: bool| -> Outcome<Vec<u64>> {
        let gemm = Gemm::new(x.view().slice(first..first + m, ..)?, w.t()).bias(&bias);
        let gemm = match is_residual {
            true => gemm.c(skip.view().slice(first..first + m, ..)?),
            false => gemm.activation(Activation::GeluTanh),
        };
        let mut d = device.zeros::<D>((m, n))?;
        options(gemm).run(&mut d)?;
        Ok(d.download()?.iter().map(|it| it.convert::<f64>().to_bits()).collect())
    };
    let all = [layer(0, most, false)?, layer(0, most, true)?];
    for m in counts {
        let first = (37 * m) % (most - m + 1);
        if layer(first, m, m % 2 == 1)? != all[m % 2][first * n..][..m * n] {
            return Ok(Some(m));
        }
    }
    Ok(None)
}

fn a_row_has_the_same_bits_at_any_m(device: &Device) -> Outcome {
    let is_gpu = device.info().backend == Backend::Cuda;
    let shape = if is_gpu { [328, 2576] } else { [24, 272] };
    let (plain, mma): (Options, Options) =
        (|it| it.batch_invariant(), |it| it.batch_invariant().op_class(OpClass::Mma));
    let firsts = [
        first_to_differ::<bf16, bf16>(device, shape, plain)?,
        first_to_differ::<half_t, f32>(device, shape, plain)?,
        first_to_differ::<bf16, f32>(device, shape, mma)?,
        first_to_differ::<e4m3, f32>(device, shape, plain)?,
        first_to_differ::<e4m3, bf16>(device, shape, |it| {
            it.batch_invariant().fast_accumulation()
        })?,
        first_to_differ::<f32, f32>(device, shape, |it| it.batch_invariant().tf32())?,
        first_to_differ::<f32, f32>(device, shape, plain)?,
        first_to_differ::<f32, f32>(device, shape, |it| it.batch_invariant().fast_f32())?,
        first_to_differ::<f64, f64>(device, shape, plain)?,
    ];
    assert_eq!(firsts, [None; 9]);
    Ok(())
}

/// With a column-major D, the kernel's columns are D's rows.
fn equal_rows_have_equal_bits_in_a_column_major_d(device: &Device) -> Outcome {
    let (m, n, k) = (40, 24, 96);
    let x = device.upload(&normal::<f32>(k, 1).repeat(m), (m, k))?;
    let w = device.upload(&normal::<f32>(n * k, 2), (n, k))?;
    let mut columns = device.zeros::<f32>((n, m))?;
    Gemm::new(&x, w.t()).batch_invariant().run(columns.view_mut().t())?;
    assert!(columns.download()?.chunks(m).all(|it| it == vec![it[0]; m]));
    Ok(())
}

fn by_default_it_does_not(device: &Device) -> Outcome {
    assert!(first_to_differ::<half_t, f32>(device, [16, 2576], |it| it)?.is_some());
    Ok(())
}

fn what_cuts_k_is_refused() -> Outcome {
    let device = Device::emulator();
    let (a, d) = (device.zeros::<bf16>((8, 512))?, device.zeros::<bf16>((8, 8))?);
    let gemm = Gemm::new(&a, a.t()).batch_invariant();
    for (gemm, cause) in [
        (gemm.schedule(split_k(2)), "split-K in 2"),
        (gemm.schedule(Schedule::StreamK), "stream-K"),
        (gemm.kernel("mma_bf16_16x16"), "kernel `mma_bf16_16x16`"),
    ] {
        let rest = "cuts k into pieces, so the result would not be batch-invariant: drop one of the two options";
        assert_refused(gemm.plan(&d), &format!("{cause} {rest}"));
    }
    gemm.split_k(1).plan(&d)?;
    Ok(())
}
