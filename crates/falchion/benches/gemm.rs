//! `cargo bench -p falchion`: the GPU's kernels if there is one, planning, and the emulator.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use falchion::{Device, Error, Gemm, Matrix, bf16};
use std::time::Duration;

/// A small square, a skinny product, a deep one and a large square, as m, n and k.
const SHAPES: [[usize; 3]; 4] = [[256; 3], [16, 4096, 4096], [256, 256, 65536], [4096; 3]];

struct Operands {
    a: Matrix<bf16>,
    /// n by k, as a layer's weights are stored.
    b: Matrix<bf16>,
    d: Matrix<bf16>,
}

impl Operands {
    fn new(device: &Device, [m, n, k]: [usize; 3]) -> Self {
        // Zeros would draw less power, and so run faster.
        let random = |rows| device.upload(&falchion_reference::normal(rows * k, 1), (rows, k));
        Self { a: random(m).unwrap(), b: random(n).unwrap(), d: device.zeros((m, n)).unwrap() }
    }
}

fn name([m, n, k]: [usize; 3]) -> String {
    format!("{m}x{n}x{k}")
}

fn operations(shape: [usize; 3]) -> Throughput {
    Throughput::Elements(2 * shape.iter().product::<usize>() as u64)
}

/// By the device's events. The operands stay in L2 if they fit, unlike those of `falchion bench`.
fn gpu(criterion: &mut Criterion) {
    /// Few enough that the host can queue them ahead of the GPU.
    const BATCH: usize = 100;
    let device = match Device::cuda(0) {
        Ok(device) => device,
        Err(reason) => return eprintln!("The GPU's benches were skipped: {reason}."),
    };
    let (mut group, stream) = (criterion.benchmark_group("gpu"), device.stream().unwrap());
    for shape in SHAPES {
        let Operands { a, b, mut d } = Operands::new(&device, shape);
        let gemm = Gemm::new(&a, b.t());
        let plan = gemm.plan(&d).unwrap();
        let mut workspace = plan.workspace(&stream).unwrap();
        let mut time = |launches: u64| -> Duration {
            let queue =
                || (0..launches).try_for_each(|_| plan.launch(&gemm, &mut d, &mut workspace));
            stream.time::<Error>(queue).unwrap().unwrap()
        };
        group.throughput(operations(shape)).bench_function(name(shape), |bencher| {
            bencher.iter_custom(|launches| {
                (1..=launches).rev().step_by(BATCH).map(|left| time(left.min(BATCH as u64))).sum()
            });
        });
    }
}

/// On the GPU if there is one, or else for an emulated H100.
fn planning(criterion: &mut Criterion) {
    let emulated = falchion::EmulatorOptions::default().multiprocessors(132);
    let device = Device::cuda(0).unwrap_or_else(|_| Device::emulator_with(emulated));
    let mut group = criterion.benchmark_group("planning");
    for shape in SHAPES {
        let Operands { a, b, d } = Operands::new(&device, shape);
        group.bench_function(name(shape), |it| it.iter(|| Gemm::new(&a, b.t()).plan(&d).unwrap()));
    }
}

fn emulator(criterion: &mut Criterion) {
    const SHAPE: [usize; 3] = [256, 256, 256];
    let Operands { a, b, mut d } = Operands::new(&Device::emulator(), SHAPE);
    let mut group = criterion.benchmark_group("emulator");
    group.sample_size(10).throughput(operations(SHAPE));
    for class in [falchion::OpClass::Wgmma, falchion::OpClass::Mma] {
        let gemm = Gemm::new(&a, b.t()).op_class(class);
        group.bench_function(class.name(), |it| it.iter(|| gemm.run(&mut d).unwrap()));
    }
}

criterion_group!(benches, gpu, planning, emulator);
criterion_main!(benches);
