//! Which kernel each GPU gets, and what it is told when there is none.

use crate::harness::{Outcome, Suite, add_tests, assert_refused};
use falchion::{
    BitOp, Device, DeviceError, ElementType::*, EmulatorOptions, Error, Gemm, bf16, e4m3,
};
use falchion_reference::{Case, Failure, Side};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_host:
        an_old_driver_or_gpu_is_told_what_is_needed,
        small_outputs_get_small_tiles,
        each_gpu_gets_the_best_kernel_that_it_runs,
        fast_accumulation_is_only_taken_when_allowed,
    );
}

fn an_old_driver_or_gpu_is_told_what_is_needed() -> Outcome {
    let run = |options| Case::new(8, 8, 8).run::<bf16, f32>(&Device::emulator_with(options));
    assert_refused(
        run(EmulatorOptions::default().driver(11, 8)),
        "the driver supports CUDA 11.8, and Falchion's kernels need CUDA 12.5 or later",
    );
    assert_refused(
        run(EmulatorOptions::default().capability(7, 5)),
        "no bf16 kernel runs on compute capability 7.5; they are built for sm_90a or sm_80",
    );
    let ampere = Device::emulator_with(EmulatorOptions::default().capability(8, 6));
    assert_refused(
        Case::new(8, 8, 8).run::<e4m3, f32>(&ampere),
        "no e4m3 kernel runs on compute capability 8.6; they are built for sm_90a or sm_89",
    );
    Ok(())
}

fn small_outputs_get_small_tiles() -> Outcome {
    let device = Device::emulator_with(EmulatorOptions::default().multiprocessors(132));
    let tile = |size| -> Outcome<_> {
        let (a, d) = (device.zeros::<bf16>((size, 64))?, device.zeros::<bf16>((size, size))?);
        Ok(Gemm::new(&a, a.t()).plan(&d)?.kernel().map(|kernel| kernel.tile()))
    };
    assert_eq!(tile(1024)?, Some([128, 128, 64]));
    assert_eq!(tile(4096)?, Some([128, 256, 64]));
    Ok(())
}

fn each_gpu_gets_the_best_kernel_that_it_runs() -> Outcome {
    const GPUS: [(u32, u32); 8] =
        [(7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0)];
    let (none, hopper) = ("none", "wgmma sm_90a");
    let [mma_75, mma_80, mma_89] = ["mma sm_75", "mma sm_80", "mma sm_89"];
    // Later GPUs cannot load Hopper's kernels, and get Ada's.
    let by_generation =
        |turing, ampere, ada, hopper| [none, turing, ampere, ampere, ada, hopper, ada, ada];
    let usual = |turing| by_generation(turing, mma_80, mma_80, hopper);
    let (dense, simt) = (Case::new(8, 8, 8), "simt sm_80");
    let (sparse, fp8) = (dense.sparse(Side::A), by_generation(none, none, mma_89, hopper));
    let table = [
        (dense, [F16, F16, F16], usual("wmma sm_75")),
        (dense, [Bf16, Bf16, Bf16], usual(none)),
        (dense.tf32(), [F32, F32, F32], usual(none)),
        (dense, [F32, F32, F32], by_generation("simt sm_75", simt, simt, simt)),
        (dense, [F64, F64, F64], by_generation(none, mma_80, mma_80, "mma sm_90a")),
        (dense, [S8, U8, S32], usual(mma_75)),
        (dense, [S4, U4, S32], usual(mma_75)),
        (dense, [S8, S4, Bf16], usual(mma_75)),
        (dense, [B1, B1, S32], usual("wmma sm_75")),
        (dense.bit_op(BitOp::SignDot), [B1, B1, S32], usual("wmma sm_75")),
        (dense.bit_op(BitOp::And), [B1, B1, S32], usual(none)),
        (dense, [E4m3, E5m2, Bf16], fp8),
        (dense.fast_accumulation(), [E4m3, E4m3, F32], fp8),
        (sparse, [F16, F16, F16], usual(none)),
        (sparse, [Bf16, Bf16, F32], usual(none)),
        (sparse, [S8, U8, S32], usual(none)),
        (sparse, [E4m3, E4m3, Bf16], by_generation(none, none, none, hopper)),
    ];
    for (case, types, expected) in table {
        for ((major, minor), expected) in GPUS.into_iter().zip(expected) {
            let device = Device::emulator_with(EmulatorOptions::default().capability(major, minor));
            let context = format!("{types:?} on compute capability {major}.{minor}, in {case:?}");
            let mut staged =
                match case.stage(&device, types) {
                    // Not even compression runs there.
                    Err(Failure::Refused(Error::Device(DeviceError::WrongArchitecture {
                        ..
                    }))) if (major, minor) == (7, 0) => continue,
                    staged => staged?,
                };
            let plan = match staged.plan() {
                Err(Error::UnsupportedArchitecture { .. }) if expected == none => continue,
                plan => plan.map_err(|error| format!("{error}: {context}"))?,
            };
            let kernel = plan.kernel().ok_or("no kernel")?;
            assert_eq!(format!("{} {}", kernel.op_class(), kernel.target()), expected, "{context}");
            // From Hopper on, the instructions for 4 bits are only imitated.
            let is_native = !kernel.operand_types().contains(&S8);
            assert!(types[0] != S4 || is_native == (major < 9), "{context}");
            staged.run()?;
            staged.check()?;
        }
    }
    Ok(())
}

fn fast_accumulation_is_only_taken_when_allowed() -> Outcome {
    let device = Device::emulator();
    // It is only a permission, so the output is large enough that no smaller tile would win.
    let dense = Case::new(256, 512, 8);
    for case in [dense, dense.sparse(Side::A)] {
        for (case, is_allowed) in [(case, false), (case.fast_accumulation(), true)] {
            let plan = case.stage(&device, [E4m3, E4m3, Bf16])?.plan()?;
            assert_eq!(plan.kernel().ok_or("no kernel")?.has_fast_accumulation(), is_allowed);
        }
    }
    Ok(())
}
