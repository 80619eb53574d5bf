//! A plan weighs only some of the choices, and still finds the best.

use falchion_array::{Layout, Shape};
use falchion_gemm_device::{
    Choice, Codes, Error, Gemm, Multiplicand, QuantisedRef, Schedule, Scheme, SparseMatrix,
};
use falchion_numeric::{ElementType::*, bin1, s4};
use falchion_runtime::{AnyMatrix, AnyMatrixRef, Device, EmulatorOptions};
use fastrand::Rng;

const PROBLEMS: usize = 10_000;
const MOST_ELEMENTS: usize = 1 << 23;

/// Log-uniform, and mostly aligned.
fn extent(random: &mut Rng) -> usize {
    let multiple = random.choice([1, 16, 64, 64, 64]).unwrap();
    (32768f64.powf(random.f64()) as usize).next_multiple_of(multiple)
}

fn layout(shape: impl Into<Shape>, by_rows: bool) -> Layout {
    if by_rows { Layout::row_major(shape.into()) } else { Layout::column_major(shape.into()) }
}

/// The same memory as `k` elements of one bit, or else of four, in each row.
fn packed(words: AnyMatrixRef, has_bits: bool, k: usize) -> Result<[Multiplicand; 2], Error> {
    let words = words.downcast::<u32>()?;
    Ok(match has_bits {
        true => [words.packed::<bin1>(k)?.into(), words.packed::<bin1>(k)?.t().into()],
        false => [words.packed::<s4>(k)?.into(), words.packed::<s4>(k)?.t().into()],
    })
}

fn check(gpu: EmulatorOptions, random: &mut Rng) -> Result<(), Error> {
    let device = Device::emulator_with(gpu);
    let pools = |types: &[_]| -> Result<Vec<AnyMatrix>, Error> {
        types.iter().map(|&it| Ok(device.zeros_of(it, (1, MOST_ELEMENTS))?)).collect()
    };
    let (operands, outputs) = (pools(&[Bf16, F32, S8, U32, E4m3])?, pools(&[Bf16, F32, S8, S64])?);
    let bias = device.zeros::<f32>((1, MOST_ELEMENTS))?;
    let words = device.zeros((1, MOST_ELEMENTS / 8))?;
    let weights = device.zeros_of(Bf16, (192, 256))?;
    let sparse = SparseMatrix::compress_any(weights.view())?;
    let has_fp8 = device.info().capability.major >= 9;

    for _ in 0..PROBLEMS {
        let pool = &operands[random.usize(..if has_fp8 { 5 } else { 4 })];
        let is_integer = matches!(pool.element(), S8 | U32);
        let is_sparse = pool.element() == Bf16 && random.u8(..8) == 0;
        let [m, n, k] = [(); 3].map(|()| extent(random));
        let (m, k) = if is_sparse { (192, 256) } else { (m, k) };
        let batch = if random.u8(..4) == 0 { random.usize(2..100) } else { 1 };
        if [m * k, n * k, m * n].iter().any(|it| batch * it > MOST_ELEMENTS) {
            continue;
        }
        let mut view = |batch, rows| {
            let by_rows = pool.element() == U32 || random.u8(..4) > 0;
            pool.view_as(0, layout((batch, rows, k), by_rows))
        };
        let (a, bt) = (view(batch, m)?, view(if batch % 2 == 0 { batch } else { 1 }, n)?);
        let of_codes = Scheme::new(Codes::Int4).group(128).layout((n, k))?;
        let codes = words.view().slice(.., ..of_codes.words().min(MOST_ELEMENTS / 8))?;
        let mut gemm = match pool.element() {
            Bf16 if !is_sparse
                && random.u8(..4) == 0
                && codes.shape().columns == of_codes.words() =>
            {
                Gemm::new(a, QuantisedRef::new(codes, of_codes)?.t())
            }
            U32 => {
                let has_bits = random.bool();
                let k = k * if has_bits { 32 } else { 8 } - random.usize(..2);
                Gemm::new(packed(a, has_bits, k)?[0], packed(bt, has_bits, k)?[1])
            }
            F32 if random.bool() => Gemm::new(a, bt.t()).tf32(),
            E4m3 if random.bool() => Gemm::new(a, bt.t()).fast_accumulation(),
            _ if is_sparse && batch == 1 => Gemm::new(&sparse, bt.t()),
            _ => Gemm::new(a, bt.t()),
        };
        let output = &outputs[random.usize(..if is_integer { 4 } else { 2 })];
        let d = output.view_as(0, layout((batch, m, n), random.u8(..4) > 0))?;
        gemm = match random.u8(..8) {
            0 => gemm.split_k(random.u32(1..20)),
            1 => gemm.schedule(Schedule::StreamK),
            2 => gemm.accumulate(),
            3 if !is_integer => gemm.bias(bias.view().slice(.., ..n)?),
            _ => gemm,
        };
        let (plan, choices) = (gemm.plan(d)?, gemm.choices(d)?);
        // A plan's schedule is for the clusters that the device turns out to hold, so it is left out.
        let identity = |it: &Choice| (it.kernel().name(), it.is_transposed(), it.estimate());
        assert_eq!(plan.choice().map(identity), choices.first().map(identity), "{gemm:?} {d:?}");
    }
    Ok(())
}

#[test]
fn a_plan_takes_the_first_of_the_choices() -> Result<(), Error> {
    let (gpu, mut random) = (EmulatorOptions::default, Rng::with_seed(1));
    check(gpu().multiprocessors(132), &mut random)?;
    check(gpu().multiprocessors(5), &mut random)?;
    check(gpu().capability(8, 0).multiprocessors(108), &mut random)
}
