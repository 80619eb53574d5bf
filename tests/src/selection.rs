//! Which kernel each GPU gets, and what it is told when there is none.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    subject::{COLUMNS, ROWS, crossed},
};
use falchion::{
    Backend, BitOp, Choice, Device, DeviceError, ElementType::*, EmulatorOptions, Error, Gemm,
    Schedule, bf16, e4m3,
};
use falchion_reference::{Case, Failure, Fill::SmallIntegers, Side};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both: tuning_times_its_choice_and_leaves_d_alone);
    add_tests!(suite.on_host:
        an_old_driver_or_gpu_is_told_what_is_needed,
        the_choice_fits_the_shape,
        only_a_lone_token_takes_the_matvec,
        a_requested_cut_gets_a_kernel_that_makes_it,
        the_tiling_suits_the_alignment,
        the_workspace_of_every_choice_is_bounded,
        nothing_is_copied_that_can_be_read_in_place,
        a_choice_is_explained_and_can_be_pinned,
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
        "no bf16 kernel runs on compute capability 7.5; they are built for sm_90a or sm_90 or sm_80",
    );
    let ampere = Device::emulator_with(EmulatorOptions::default().capability(8, 6));
    assert_refused(
        Case::new(8, 8, 8).run::<e4m3, f32>(&ampere),
        "no e4m3 kernel runs on compute capability 8.6; they are built for sm_90a or sm_89",
    );
    Ok(())
}

fn emulated_h100() -> Device {
    Device::emulator_with(EmulatorOptions::default().multiprocessors(132))
}

/// For bf16 operands that have k contiguous.
fn choices([m, n, k]: [usize; 3]) -> Outcome<Vec<Choice>> {
    let device = emulated_h100();
    let [a, b, d] = [(m, k), (n, k), (m, n)].map(|shape| device.zeros::<bf16>(shape));
    Ok(Gemm::new(&a?, b?.t()).choices(&d?)?)
}

/// A second token would load the weights again, whether it is a row or a matrix of a batch.
fn only_a_lone_token_takes_the_matvec() -> Outcome {
    let device = emulated_h100();
    let w = device.zeros::<bf16>((4096, 4096))?;
    for (batch, tokens, takes) in [(1, 1, true), (1, 2, false), (32, 1, false)] {
        let x = device.zeros::<bf16>((batch, tokens, 4096))?;
        let best = Gemm::new(&x, w.t()).choices(&x)?[0];
        assert_eq!(best.kernel().name() == "mma_matvec_bf16", takes, "{best}");
    }
    Ok(())
}

fn the_choice_fits_the_shape() -> Outcome {
    let best = |shape| -> Outcome<_> {
        let choice = choices(shape)?[0];
        let [rows, columns, _] = choice.kernel().tile();
        Ok(([rows, columns], choice.schedule()))
    };
    assert_eq!(best([4096, 4096, 2048])?, ([128, 256], Schedule::Whole));
    // The widest tiles would leave a third wave nearly empty.
    assert_eq!(best([3072, 3072, 2048])?, ([128, 192], Schedule::Whole));
    // With several waves of a short k, writing is worth hiding.
    let shallow = choices([8192, 8192, 512])?[0];
    assert!(shallow.kernel().name().contains("pingpong"), "{shallow}");
    for skinny in [[4, 4000, 2048], [4000, 4, 2048]] {
        assert!(matches!(best(skinny)?, ([16 | 64, 32], Schedule::Whole)));
    }
    assert!(matches!(best([200, 200, 32000])?.1, Schedule::SplitK(parts) if parts.get() >= 4));
    Ok(())
}

fn a_requested_cut_gets_a_kernel_that_makes_it() -> Outcome {
    let (device, parts) = (emulated_h100(), 2.try_into()?);
    for schedule in [Schedule::SplitK(parts), Schedule::ClusterSplitK(parts)] {
        let case = Case::new(8, 512, 512).schedule(schedule);
        let choices = case.stage(&device, [Bf16; 3])?.choices()?;
        assert!(!choices.is_empty() && choices.iter().all(|it| it.schedule() == schedule));
    }
    Ok(())
}

fn the_tiling_suits_the_alignment() -> Outcome {
    let blocks = |shape| -> Outcome<u32> {
        Ok(choices(shape)?[0].tiling().map_or(1, |it| it.cluster.iter().product()))
    };
    assert_eq!(blocks([480, 1280, 4096])?, 1);
    assert!(blocks([480, 1280, 4104])? >= 4);
    // Here k is not contiguous, so each tile's lines start where it does.
    let case = Case::new(3328, 1280, 64).place(COLUMNS, ROWS, ROWS);
    let choices = case.stage(&emulated_h100(), [Bf16; 3])?.choices()?;
    assert!(choices.iter().filter_map(Choice::tiling).all(|it| it.columns % 16 == 0));
    Ok(())
}

fn the_workspace_of_every_choice_is_bounded() -> Outcome {
    let device = emulated_h100();
    for [m, n, k] in [[8, 8, 65536], [2100, 2200, 1024], [700, 600, 4095]] {
        let [a, b, d] = [(m, k), (n, k), (m, n)].map(|shape| device.zeros::<bf16>(shape));
        let (a, b, d) = (a?, b?, d?);
        let gemm = Gemm::new(&a, b.t());
        let copies = if k % 8 == 0 { 0 } else { 2 * (m + n) * k.next_multiple_of(64) };
        let choices = gemm.choices(&d)?;
        for gemm in choices.iter().map(|it| gemm.choice(it)).chain([gemm.split_k(u32::MAX)]) {
            assert!(gemm.plan(&d)?.workspace_size() <= (32 << 20) + copies, "{m}x{n}x{k}");
        }
    }
    Ok(())
}

/// Some tiles take their columns only with k contiguous.
fn nothing_is_copied_that_can_be_read_in_place() -> Outcome {
    for (a, b) in crossed([ROWS, COLUMNS], [ROWS, COLUMNS]) {
        let case = Case::new(1024, 160, 64).place(a, b, ROWS).schedule(Schedule::Whole);
        let choices = case.stage(&emulated_h100(), [F16; 3])?.choices()?;
        assert!(!choices.is_empty() && choices.iter().all(|it| !it.to_string().contains("copy")));
    }
    Ok(())
}

fn a_choice_is_explained_and_can_be_pinned() -> Outcome {
    let explanation = |shape| Outcome::Ok(choices(shape)?[0].to_string());
    assert!(explanation([2048; 3])?.contains("limited by arithmetic"));
    assert!(explanation([8, 4096, 2048])?.contains("limited by memory"));
    assert!(explanation([8, 8, 32768])?.contains("to add up"));
    assert!(explanation([100; 3])?.contains("to copy"));

    let (device, case) = (emulated_h100(), Case::new(40, 72, 512));
    let choices = case.stage(&device, [Bf16; 3])?.choices()?;
    assert!(choices.is_sorted_by_key(Choice::estimate) && choices.len() > 20);
    for choice in choices {
        let plan = case.choice(&choice).stage(&device, [Bf16; 3])?.plan()?;
        assert_eq!(plan.choice().map(Choice::to_string), Some(choice.to_string()));
    }
    Ok(())
}

/// D is also C, so a trial launch that wrote it would change the result.
fn tuning_times_its_choice_and_leaves_d_alone(device: &Device) -> Outcome {
    let case = Case::new(24, 136, 640).accumulate(1.0, SmallIntegers);
    let mut staged = case.stage(device, [F16, F16, F32])?;
    let (plan, stream) = (staged.tune()?, device.stream()?);
    let measured = plan.choice().ok_or("no choice")?.measured();
    match device.info().backend {
        Backend::Cuda => assert!(measured.is_some_and(|time| !time.is_zero())),
        _ => assert_eq!(measured, None),
    }
    staged.launch(&plan, &mut plan.workspace(&stream)?)?;
    staged.check()?;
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
    let (dense, simt) = (Case::new(72, 72, 8), "simt sm_80");
    let (sparse, fp8) = (dense.sparse(Side::A), by_generation(none, none, mma_89, hopper));
    let table = [
        (dense, [F16, F16, F16], usual("wmma sm_75")),
        (dense, [Bf16, Bf16, Bf16], usual(none)),
        (dense.tf32(), [F32, F32, F32], usual(none)),
        (dense, [F32, F32, F32], by_generation("simt sm_75", simt, simt, simt)),
        (dense, [F64, F64, F64], by_generation(none, mma_80, mma_80, "mma sm_90a")),
        (dense, [C32; 3], by_generation(none, simt, simt, "mma sm_90a")),
        (dense, [C64; 3], by_generation(none, mma_80, mma_80, "mma sm_90a")),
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
            // So small a product of wide types may suit a small tile, whatever its instructions.
            let weighed = staged.choices()?.into_iter().map(|it| *it.kernel());
            let largest = weighed.max_by_key(|it| (it.tile()[0] * it.tile()[1], it.op_class()));
            let kernel = if types[0].bits() < 32 { plan.kernel().copied() } else { largest };
            let kernel = kernel.ok_or("no kernel")?;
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
    let dense = Case::new(256, 512, 8);
    for case in [dense, dense.sparse(Side::A)] {
        for (case, is_allowed) in [(case, false), (case.fast_accumulation(), true)] {
            // It is only a permission, so another kernel may still win.
            let choices = case.stage(&device, [E4m3, E4m3, Bf16])?.choices()?;
            assert_eq!(choices.iter().any(|it| it.kernel().has_fast_accumulation()), is_allowed);
        }
    }
    Ok(())
}
