//! Fast `f32`, Hermitian products, and what is refused of these and of triangles. `cases` has rows for each kernel.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    subject::{COLUMNS, ROWS, crossed},
};
use falchion::{
    Activation, Backend, Complex, Device, ElementType::*, EmulatorOptions, Gemm, Triangle,
};
use falchion_reference::{Case, normal};
use fastrand::Rng;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper:
        fast_f32_is_within_twice_the_error_of_plain,
        fast_f32_puts_infinities_and_nans_where_plain_does,
    );
    add_tests!(suite.on_both: the_diagonal_of_a_hermitian_product_is_real);
    add_tests!(suite.on_host:
        fast_f32_is_only_taken_when_allowed,
        each_size_gets_a_kernel_of_its_own_kind,
        tf32_is_read_in_place_or_copied_once,
        what_has_no_meaning_is_refused,
    );
}

/// A·Bᵀ in plain `f32`, and by split products.
fn plain_and_fast(device: &Device, [a, b]: [&[f32]; 2], k: usize) -> Outcome<[Vec<f32>; 2]> {
    let (m, n) = (a.len() / k, b.len() / k);
    let (a, b) = (device.upload(a, (m, k))?, device.upload(b, (n, k))?);
    let split = falchion::kernels().find(|it| it.is_fast_f32()).ok_or("no kernel")?;
    let run = |gemm: Gemm| -> Outcome<_> {
        let mut d = device.zeros::<f32>((m, n))?;
        gemm.run(&mut d)?;
        Ok(d.download()?)
    };
    let gemm = Gemm::new(&a, b.t());
    Ok([run(gemm)?, run(gemm.fast_f32().kernel(split.name()))?])
}

fn fast_f32_is_within_twice_the_error_of_plain(device: &Device) -> Outcome {
    let is_gpu = device.info().backend == Backend::Cuda;
    let (size, long) = if is_gpu { (512, 32_768) } else { (16, 2048) };
    let mut random = Rng::with_seed(1);
    // The last has no signs to cancel, which shows any bias in the rounding.
    for (k, spread, is_positive) in
        [(256, 0, false), (1024, 40, false), (long, 0, false), (long, 0, true)]
    {
        let size = if k == long { size.min(128) } else { size };
        let [a, b] = [1, 2].map(|seed| -> Vec<f32> {
            let scaled = |it: f32| it * 2f32.powi(random.i32(-spread / 2..=spread / 2));
            let values = normal::<f32>(size * k, seed).into_iter().map(scaled);
            values.map(|it| if is_positive { it.abs() } else { it }).collect()
        });
        let pairs = crossed(a.chunks(k), b.chunks(k));
        let sums = Vec::from_iter(pairs.map(|(a, b)| {
            let terms = a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b));
            terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()))
        }));
        // Each beside the size of its terms, so that no large element hides the others.
        let [plain, fast] = plain_and_fast(device, [&a, &b], k)?.map(|d| {
            let errors = d.iter().zip(&sums).map(|(&it, (sum, size))| (f64::from(it) - sum) / size);
            (errors.map(|it| it * it).sum::<f64>() / d.len() as f64).sqrt()
        });
        assert!(
            fast <= 2.0 * plain,
            "{fast:e} against {plain:e}, at k {k}, spread {spread}, positive {is_positive}"
        );
    }
    Ok(())
}

fn fast_f32_puts_infinities_and_nans_where_plain_does(device: &Device) -> Outcome {
    // Some have a low half of zero, and some one of the other sign. The largest would round up to an infinity,
    // and so would the square of the one before it.
    let finite =
        [0.0, 1.0, -1.0, 0.3, -0.7, 1.0 - f32::EPSILON, 1e-30, 1e-45, 1e30, 1.8446e19, f32::MAX];
    let values =
        [&finite[..], &[f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::from_bits(0x7F80_0001)]]
            .concat();
    let k = 256;
    let lines = Vec::from_iter(
        values.iter().flat_map(|&it| (0..k).map(move |at| if at == 77 { it } else { 0.5 })),
    );
    let kinds = plain_and_fast(device, [&lines, &lines], k)?.map(|d| {
        Vec::from_iter(
            d.iter().map(|it| if it.is_finite() { "finite".into() } else { it.to_string() }),
        )
    });
    for ((a, b), (plain, fast)) in crossed(&values, &values).zip(kinds[0].iter().zip(&kinds[1])) {
        assert_eq!(fast, plain, "{a} by {b}");
    }
    Ok(())
}

fn the_diagonal_of_a_hermitian_product_is_real(device: &Device) -> Outcome {
    let (n, k) = (40, 70);
    let parts = normal::<f32>(2 * n * k, 1);
    let values = Vec::from_iter(parts.chunks(2).map(|it| Complex::new(it[0], it[1])));
    let (a, mut d) = (device.upload(&values, (n, k))?, device.zeros::<Complex<f32>>((n, n))?);
    let herk = Gemm::new(&a, a.h()).triangle(Triangle::Upper);
    for choice in herk.choices(&d)?.iter().take(8) {
        herk.choice(choice).run(&mut d)?;
        let d = d.download()?;
        assert!(d.iter().step_by(n + 1).all(|it| it.re > 0.0 && it.im == 0.0), "{choice}");
        assert!(d[1].im != 0.0 && d[n] == Complex::ZERO, "{choice}");
    }
    Ok(())
}

fn emulated_h100() -> Device {
    Device::emulator_with(EmulatorOptions::default().multiprocessors(132))
}

fn fast_f32_is_only_taken_when_allowed() -> Outcome {
    let (device, large) = (emulated_h100(), Case::new(1024, 1024, 1024));
    for (case, expected) in
        [(large, false), (large.fast_f32(), true), (Case::new(1024, 1024, 64).fast_f32(), false)]
    {
        let choices = case.stage(&device, [F32; 3])?.choices()?;
        assert_eq!(choices.iter().any(|it| it.kernel().is_fast_f32()), expected);
        assert_eq!(choices[0].kernel().is_fast_f32(), expected);
    }
    Ok(())
}

fn each_size_gets_a_kernel_of_its_own_kind() -> Outcome {
    let device = emulated_h100();
    for element in [F32, F64, C32] {
        let best =
            |case: Case| Outcome::Ok(*case.stage(&device, [element; 3])?.choices()?[0].kernel());
        assert!(best(Case::new(2000, 1, 2000))?.name().contains("gemv"));
        assert!(best(Case::new(1, 2000, 2000))?.name().contains("gemv"));
        assert!(best(Case::new(3, 3, 3).batch(50_000))?.name().contains("tiny"));
        let [rows, columns, _] = best(Case::new(200, 200, 200))?.tile();
        assert!(rows * columns <= 64 * 32, "{rows}x{columns} in {element}");
    }
    let large = Case::new(3000, 3000, 1000).stage(&device, [F32; 3])?.choices()?;
    assert!(large[0].kernel().name().starts_with("simt_f32_128x"), "{}", large[0]);
    Ok(())
}

fn tf32_is_read_in_place_or_copied_once() -> Outcome {
    let device = emulated_h100();
    // wgmma takes one operand from registers, in any order, and the other only with k contiguous.
    for (a, b, copies) in
        [(ROWS, COLUMNS, 0), (ROWS, ROWS, 0), (COLUMNS, COLUMNS, 0), (COLUMNS, ROWS, 1)]
    {
        let case = Case::new(2048, 2048, 1024).tf32().place(a, b, ROWS);
        let bytes = case.stage(&device, [F32; 3])?.plan()?.workspace_size();
        assert_eq!(bytes / (2048 * 1024 * 4), copies, "{case:?}");
    }
    Ok(())
}

fn what_has_no_meaning_is_refused() -> Outcome {
    let device = Device::emulator();
    let (real, z) = (device.zeros::<f32>((2, 2))?, device.zeros::<Complex<f32>>((2, 2))?);
    let (wide, bytes) = (device.zeros::<f32>((2, 3))?, device.zeros::<i8>((2, 2))?);
    let (reals, complex) = (Gemm::new(&real, &real), Gemm::new(&z, &z));
    assert_refused(
        Gemm::new(&real, &wide).triangle(Triangle::Lower).plan(&wide),
        "D is 2x3, and only a square one has a triangle",
    );
    assert_refused(
        Gemm::new(&bytes, &bytes).triangle(Triangle::Lower).plan(&real),
        "no kernel multiplies s8 to a lower triangle: a triangle needs dense floats of 16 bits or more, and no gate, groups or list",
    );
    assert_refused(
        complex.plan(&real),
        "the result is complex, and D is f32, which is real: make it c32",
    );
    assert_refused(
        complex.activation(Activation::Relu).plan(&z),
        "an activation is for real numbers, and A and B are complex",
    );
    assert_refused(
        complex.clamp(0.0, 1.0).plan(&z),
        "a clamp is for real numbers, and A and B are complex",
    );
    assert_refused(
        reals.alpha(Complex::new(0.0, 1.0)).plan(&real),
        "alpha is complex, and A and B are f32, which is real",
    );
    assert_refused(
        reals.tf32().fast_f32().plan(&real),
        "`Gemm::tf32` and `Gemm::fast_f32` are two ways to multiply f32: choose one",
    );
    Ok(())
}
