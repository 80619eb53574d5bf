//! Times the fused SwiGLU beside a plain GEMM, and beside cuBLASLt with a pass after it.

use crate::kernels::gate::{Buffers, swiglu_pass};
use crate::kernels::swiglu::{SWIGLU, SwiGlu};
use crate::{Outcome, compare};
use cudarc::cublaslt::{CudaBlasLT, Matmul, MatmulConfig};
use cudarc::driver::{CudaContext, DevicePtr};
use falchion::{Device, Float, Gemm, Layout, MatrixRef, Stream, bf16};
use falchion_arch::GlobalPtr;
use falchion_reference::normal;

const TOKENS: usize = 4096;
const K: usize = 4096;
const OUTPUTS: usize = 14336;
const ROUNDS: usize = 24;
const LAUNCHES: usize = 8;
const SIDES: [&str; 3] = ["fused SwiGLU", "our plain GEMM", "cuBLASLt and a pass"];

pub(crate) fn run(device: &Device) -> Outcome {
    let queue = CudaContext::new(0)?.new_stream()?;
    let (stream, cublas) = (Stream::from_cudarc(device, &queue)?, CudaBlasLT::new(queue.clone())?);
    let tokens = queue.clone_htod(&normal::<bf16>(TOKENS * K, 1))?;
    let small = |weight: bf16| bf16::round_from(weight.as_f32() / 64.0);
    let weights = normal::<bf16>(2 * OUTPUTS * K, 2).into_iter().map(small);
    let weights = queue.clone_htod(&Vec::from_iter(weights))?;
    let mut pairs = queue.alloc_zeros::<bf16>(TOKENS * 2 * OUTPUTS)?;
    let mut fused = device.zeros::<bf16>((TOKENS, OUTPUTS))?;
    let mut unfused = device.zeros::<bf16>((TOKENS, OUTPUTS))?;
    let mut wide = device.zeros::<bf16>((TOKENS, 2 * OUTPUTS))?;

    let x = MatrixRef::<bf16>::from_cudarc(device, &tokens, Layout::row_major((TOKENS, K)))?;
    let w = MatrixRef::<bf16>::from_cudarc(device, &weights, Layout::row_major((2 * OUTPUTS, K)))?;
    let plain = Gemm::new(x, w.t());
    let swiglu = plain.epilogue(&SWIGLU, SwiGlu, ());
    let pass = device.load(&swiglu_pass)?;
    let blocks = (TOKENS * OUTPUTS / 4) as u32 / swiglu_pass.launch.threads;
    let buffers = Buffers {
        pairs: GlobalPtr::new(pairs.device_ptr(&queue).0),
        outputs: GlobalPtr::new(unfused.view_mut().address()),
    };

    let mut launch = |side: usize| -> Outcome {
        match side {
            0 => swiglu.launch(&mut fused, &stream)?,
            1 => plain.launch(&mut wide, &stream)?,
            // SAFETY: the slices and buffers have the extents that these are given.
            _ => unsafe {
                cublas.matmul(transposed_product(), &weights, &tokens, &mut pairs, None, None)?;
                pass.launch(&stream, [blocks, 1, 1], &buffers)?;
            },
        }
        Ok(())
    };
    (0..SIDES.len()).try_for_each(&mut launch)?;
    // The sides take turns, forwards and then backwards, so that a drifting clock favours none.
    let mut turns = Vec::new();
    for side in [0, 1, 2, 2, 1, 0].into_iter().cycle().take(SIDES.len() * ROUNDS) {
        let start = stream.timestamp()?;
        (0..LAUNCHES).try_for_each(|_| launch(side))?;
        turns.push((side, start, stream.timestamp()?));
    }
    let mut times = [const { Vec::new() }; SIDES.len()];
    for (side, start, end) in turns {
        let time = end.since(&start)?.ok_or("the device has no clock")?;
        times[side].push(time.as_secs_f32() * 1e6 / LAUNCHES as f32);
    }

    for (name, own) in SIDES.iter().zip(&times) {
        let ratio = median(own.iter().zip(&times[0]).map(|(own, fused)| own / fused).collect());
        println!("{name:20} {:7.1} µs, {ratio:.3} of the fused time", median(own.clone()));
    }
    // The pass meets sums that were already rounded.
    let expected = unfused.download()?;
    compare(&fused.download()?, 1.0 / 32.0, |index| expected[index].as_f64())
}

/// cuBLAS is column-major, so it makes the transposed output from weights and then tokens.
fn transposed_product() -> MatmulConfig {
    MatmulConfig {
        transa: true,
        transb: false,
        transc: false,
        m: 2 * OUTPUTS as u64,
        n: TOKENS as u64,
        k: K as u64,
        alpha: 1.0,
        lda: K as i64,
        ldb: K as i64,
        beta: 0.0,
        ldc: 2 * OUTPUTS as i64,
        stride_a: None,
        stride_b: None,
        stride_c: None,
        stride_bias: None,
        batch_size: None,
    }
}

fn median(mut values: Vec<f32>) -> f32 {
    values.sort_by(f32::total_cmp);
    values[values.len() / 2]
}
