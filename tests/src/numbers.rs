//! Conversions, `math`, arrays, small matrices and quaternions give the host's bits in a kernel.
//!
//! Their own crates hold the host's results to independent definitions and to the stated errors, so
//! what passes here meets those too.

use crate::{
    harness::{Outcome, Suite, add_tests},
    kernels::{
        Io,
        numbers::{self, Sample, THREADS},
    },
};
use falchion::{Activation, Backend, Device, Target};
use falchion_arch::{Entry, GlobalPtr};
use falchion_numeric::{Float, bf16, e4m3, e5m2, half_t, math, tf32};
use std::{collections::BTreeMap, f64::consts::FRAC_PI_2};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both: f16_rounding, native_rounding, math_in_f32, math_in_f64);
    add_tests!(suite.on_both: geometry_in_f32, geometry_in_f64, arrays, approximations);
    let mut from = |target, name, test: fn(&Device) -> Outcome| {
        suite.on_emulator(name, test);
        suite.on_gpu_for(target, name, test);
    };
    from(Target::Sm80, "numbers::bf16_rounding", bf16_rounding);
    from(Target::Sm80, "numbers::tf32_rounding", tf32_rounding);
    from(Target::Sm89, "numbers::fp8_rounding", fp8_rounding);
}

type Probe = fn(Sample, &mut dyn FnMut(&'static str, f64));

/// Runs the kernel of a probe. It gives the samples that it took, and a row of each result.
fn run(
    device: &Device,
    kernel: &'static Entry<Io>,
    probe: Probe,
    samples: impl Iterator<Item = Sample>,
) -> Outcome<(Vec<Sample>, Vec<f64>)> {
    // The emulator runs the host's own code, so a few samples show all that it can.
    let step = if device.info().backend == Backend::Emulator { 61 } else { 1 };
    let mut samples: Vec<_> = edges().chain(samples.step_by(step)).collect();
    samples.resize(samples.len().next_multiple_of(THREADS as usize), samples[0]);
    let mut results = 0;
    probe(samples[0], &mut |_, _| results += 1);

    let input = device.upload::<u64>(bytemuck::cast_slice(&samples), (samples.len(), 2))?;
    let output = device.zeros::<f64>((results, samples.len()))?;
    let [input_address, output_address] = [input.view().address(), output.view().address()];
    let io = Io { input: GlobalPtr::new(input_address), output: GlobalPtr::new(output_address) };
    let (stream, blocks) = (device.default_stream(), samples.len() as u32 / THREADS);
    // SAFETY: each thread has a sample to read, and a place for each result of the probe.
    unsafe { device.load(kernel)?.launch(&stream, [blocks, 1, 1], &io) }?;
    stream.synchronize()?;
    Ok((samples, output.download()?))
}

/// Runs a kernel and its probe on the same samples, and reports each expression that differs.
fn compare(
    device: &Device,
    kernel: &'static Entry<Io>,
    probe: Probe,
    samples: impl Iterator<Item = Sample>,
) -> Outcome {
    let (samples, output) = run(device, kernel, probe, samples)?;
    let mut differences = BTreeMap::new();
    for (thread, &sample) in samples.iter().enumerate() {
        let mut column = output[thread..].iter().step_by(samples.len()).enumerate();
        let mut check = |name, host: f64| {
            let (row, &found) = column.next().expect("a probe always reports as many results");
            if found.to_bits() != host.to_bits() && !(found.is_nan() && host.is_nan()) {
                differences.entry((row, name)).or_insert((0, sample, found, host)).0 += 1;
            }
        };
        probe(sample, &mut check);
    }
    let lines = differences.into_iter().map(|((row, name), (count, sample, found, host))| {
        format!(
            "result {row}, `{name}`, differs {count} times: first for {sample:?} (bits {:#x} and \
             {:#x}), where the kernel gives {found:?} and the host {host:?}\n",
            sample.double.to_bits(),
            sample.single.to_bits()
        )
    });
    let report: String = lines.collect();
    if report.is_empty() { Ok(()) } else { Err(report.into()) }
}

/// [`compare`] for a probe that is generic over its sink, as a kernel needs it to be.
macro_rules! compare {
    ($device:ident, $kernel:ident, $probe:expr, $samples:expr) => {
        compare($device, &numbers::$kernel, |sample, mut sink| $probe(sample, &mut sink), $samples)
    };
}

/// Every pair of special values.
fn edges() -> impl Iterator<Item = Sample> {
    let singles =
        [0.0, 1e-45, 0.5, 1.0, f32::MAX, f32::INFINITY, f32::NAN, f32::from_bits(0x7F80_0001)];
    let doubles =
        [0.0, 5e-324, 0.5, 1.0, 5.319_372_648_326_541e255, f64::MAX, f64::INFINITY, f64::NAN];
    doubles.into_iter().flat_map(|x| [x, -x]).flat_map(move |double| {
        singles.into_iter().flat_map(|x| [x, -x]).map(move |single| Sample {
            double,
            single,
            word: 0,
        })
    })
}

/// For each code: its value, the tie with the next, and the floats on either side of that tie.
fn ties<T: Float>(
    codes: impl Iterator<Item = u32>,
    value: fn(u32) -> T,
) -> impl Iterator<Item = Sample> {
    codes.flat_map(move |word| {
        let [before, here, next] =
            [word.wrapping_sub(1), word, word + 1].map(|it| value(it).as_f64());
        let tie = here + if next.is_finite() { next - here } else { here - before } / 2.0;
        let near = tie as f32;
        [
            (here, here as f32),
            (tie.next_down(), near.next_down()),
            (tie, near),
            (tie.next_up(), near.next_up()),
        ]
        .map(|(double, single)| Sample { double, single, word })
    })
}

fn random_bits(count: usize) -> impl Iterator<Item = Sample> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(move |_| bytemuck::cast(random.u128(..)))
}

/// Any bits, subnormals, halves, multiples of π/2, and each scale at which a function changes.
fn arguments() -> impl Iterator<Item = Sample> {
    let mut random = fastrand::Rng::with_seed(2);
    random_bits(1 << 13).flat_map(move |any| {
        let mut draw = |reach: f64| [(); 2].map(|()| reach * (2.0 * random.f64() - 1.0));
        let subnormal = [draw(f64::MIN_POSITIVE)[0], draw(f32::MIN_POSITIVE.into())[0]];
        let halves = draw(600.0).map(|x| x.round() / 2.0);
        let turns = draw(40_000.0).map(|x| x.round() * FRAC_PI_2);
        let pairs = [subnormal, halves, turns, draw(1.0), draw(8.0), draw(110.0), draw(750.0)];
        let drawn = pairs.map(|[double, single]| Sample { double, single: single as f32, ..any });
        drawn.into_iter().chain([any])
    })
}

fn f16_rounding(device: &Device) -> Outcome {
    compare!(
        device,
        round_f16,
        numbers::halves,
        ties(0..1 << 16, |it| half_t::from_bits(it as u16))
    )
}

fn bf16_rounding(device: &Device) -> Outcome {
    compare!(
        device,
        round_bf16,
        numbers::brain_floats,
        ties(0..1 << 16, |it| bf16::from_bits(it as u16))
    )
}

fn tf32_rounding(device: &Device) -> Outcome {
    let samples = ties((0..1 << 19).step_by(7), |it| tf32::from_bits(it << 13));
    compare!(device, round_tf32, numbers::tensor_floats, samples)
}

/// The codes go on to 16 bits, so that every pair is widened.
fn fp8_rounding(device: &Device) -> Outcome {
    let samples = ties(0..1 << 16, |it| e4m3::from_bits(it as u8)).chain(random_bits(1 << 12));
    compare!(device, round_e4m3, numbers::bytes::<e4m3>, samples)?;
    let samples = ties(0..1 << 16, |it| e5m2::from_bits(it as u8)).chain(random_bits(1 << 12));
    compare!(device, round_e5m2, numbers::bytes::<e5m2>, samples)
}

fn native_rounding(device: &Device) -> Outcome {
    compare!(device, round_native, numbers::natives, arguments())
}

fn math_in_f32(device: &Device) -> Outcome {
    compare!(device, math_f32, numbers::functions::<f32>, arguments())
}

fn math_in_f64(device: &Device) -> Outcome {
    compare!(device, math_f64, numbers::functions::<f64>, arguments())
}

/// These are held to their stated errors, since their bits are the hardware's.
fn approximations(device: &Device) -> Outcome {
    let probe: Probe = |sample, mut sink| numbers::approximations(sample, &mut sink);
    let (samples, output) = run(device, &numbers::approximate, probe, arguments())?;
    let epsilon = f64::from(f32::EPSILON);
    let ulps =
        |count: f64, exact: f64| (exact, count * epsilon * exact.abs().log2().floor().exp2());
    for (thread, sample) in samples.iter().enumerate().filter(|it| it.1.single.is_normal()) {
        let x = f64::from(sample.single);
        let functions = [ulps(2.5, x.exp2()), ulps(1.0, x.recip()), (math::erf(x), 4.0 * epsilon)];
        let within_a_turn = if x.abs() <= 2.0 * FRAC_PI_2 { 8.0 * epsilon } else { f64::INFINITY };
        let functions =
            functions.into_iter().chain([x.sin(), x.cos()].map(|it| (it, within_a_turn)));
        let scale = |curve| if curve == Activation::Sigmoid { 1.0 } else { x.abs() };
        let curves = numbers::CURVES.map(|curve| (curve.apply(x), 4.0 * epsilon * scale(curve)));
        for (row, (exact, bound)) in functions.chain(curves).enumerate() {
            let found = output[row * samples.len() + thread];
            let is_flushed = found.abs().max(exact.abs()) <= f32::MIN_POSITIVE.into();
            let is_right = (found - exact).abs() <= bound || found as f32 == exact as f32;
            assert!(is_right || is_flushed, "result {row} of {x:e} is {found:e}, not {exact:e}");
        }
    }
    Ok(())
}

fn geometry_in_f32(device: &Device) -> Outcome {
    compare!(device, geometry_f32, numbers::geometry::<f32>, random_bits(1 << 12))
}

fn geometry_in_f64(device: &Device) -> Outcome {
    compare!(device, geometry_f64, numbers::geometry::<f64>, random_bits(1 << 12))
}

fn arrays(device: &Device) -> Outcome {
    compare!(device, array_operations, numbers::arrays, random_bits(1 << 12))
}
