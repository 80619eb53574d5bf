//! Launches that overlap each other, or that find few multiprocessors free.

use crate::{
    harness::{Outcome, Suite, add_tests},
    kernels::{Io, basics},
    subject::{assert_all, split_k},
};
use falchion::{
    Backend, Device, ElementType::*, EmulatorOptions, Gemm, Layout, Schedule, Strides, bf16,
};
use falchion_arch::GlobalPtr;
use falchion_reference::{Case, Fill::Constant};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both: queued_launches_see_each_others_results);
    add_tests!(suite.on_host: any_number_of_resident_blocks_will_do);
    suite.on_gpu_for(
        basics::hog.launch.target,
        "scheduling::a_few_free_multiprocessors_will_do",
        a_few_free_multiprocessors_will_do,
    );
}

/// The model's own choice, and each schedule of the largest and of the smallest tile.
fn arrangements(k: usize) -> impl Iterator<Item = Case<'static>> {
    let case = Case::new(16, 2560, k).fill(Constant(1.0), Constant(1.0));
    let pinned = ["wgmma_f16_128x256_c2", "wgmma_f16_64x32"].map(|name| case.kernel(name));
    let schedules = [Schedule::Whole, Schedule::StreamK, split_k(3)];
    let pinned = pinned.into_iter().flat_map(move |case| schedules.map(|it| case.schedule(it)));
    pinned.chain([case])
}

fn any_number_of_resident_blocks_will_do() -> Outcome {
    const K: usize = 320;
    for (seed, resident) in (0..).zip([1, 7, 16]) {
        let options = EmulatorOptions::default().multiprocessors(16).resident_blocks(resident);
        let device = Device::emulator_with(options.seed(seed));
        for case in arrangements(K) {
            assert_all(&case.run_as(&device, [F16, F16, F32])?, K as f64);
        }
    }
    Ok(())
}

/// The hog lets go only once the GEMM has ended, so one whose blocks wait for each other would hang.
fn a_few_free_multiprocessors_will_do(device: &Device) -> Outcome {
    const K: usize = 8192;
    /// Enough that two of them can form a cluster.
    const FREE: u32 = 12;
    let (own, hogs) = (device.stream()?, device.stream()?);
    let (hog, release) = (device.load(&basics::hog)?, device.load(&basics::release)?);
    for case in arrangements(K) {
        let mut staged = case.stage(device, [F16, F16, F32])?;
        let (plan, flags) = (staged.plan()?, device.zeros::<u32>((1, 2))?);
        let mut workspace = plan.workspace(&own)?;
        let flag = GlobalPtr::new(flags.view().address());
        let (io, held) =
            (Io { input: flag, output: flag.add(1) }, device.info().multiprocessors - FREE);
        // SAFETY: the kernels touch only the two flags, which outlive the downloads below.
        unsafe { hog.launch(&hogs, [held, 1, 1], &io) }?;
        std::thread::sleep(std::time::Duration::from_millis(10));
        let launched = staged.launch(&plan, &mut workspace);
        // It comes before any error, or nothing could be freed.
        // SAFETY: it too touches only the flags.
        unsafe { release.launch(&own, [1, 1, 1], &io) }?;
        launched?;
        assert_all(&staged.check()?, K as f64);
        assert_eq!(flags.download()?, [1, 1]);
    }
    Ok(())
}

/// A kernel may start before the one ahead of it has ended, and must not touch memory until then.
/// Each launch reads the last one's D and overwrites its A, and its workspace too.
fn queued_launches_see_each_others_results(device: &Device) -> Outcome {
    let is_gpu = device.info().backend == Backend::Cuda;
    let (m, n, launches) = if is_gpu { (256, 1024, 100) } else { (16, 128, 3) };
    let shift: Vec<_> =
        (0..n * n).map(|i| bf16::from(u8::from(i % n == (i / n + 1) % n))).collect();
    let (shift, stream) = (device.upload(&shift, (n, n))?, device.stream()?);
    // The second stride needs a copy before each launch.
    for row in [n, n + 1] {
        let layout = Layout::strided((m, n), Strides { batch: 0, row, column: 1 });
        let columns = |by: usize| -> Vec<_> {
            let value = |column| if column < n { (column + n - by) % n % 251 } else { 0 };
            (0..m * row).map(|i| bf16::from(value(i % row) as u8)).collect()
        };
        let (mut x, mut y) = (device.zeros::<bf16>((m, row))?, device.zeros::<bf16>((m, row))?);
        let choices = Gemm::new(x.view_as(0, layout)?, &shift).choices(y.view_as(0, layout)?)?;
        for choice in choices.iter().step_by(if is_gpu { 1 } else { 7 }) {
            x.write(&columns(0))?;
            let gemm = Gemm::new(x.view_as(0, layout)?, &shift).choice(choice);
            let plan = gemm.plan(y.view_as(0, layout)?)?;
            let mut workspace = plan.workspace(&stream)?;
            for _ in 0..launches {
                let gemm = Gemm::new(x.view_as(0, layout)?, &shift);
                plan.launch(&gemm, y.view_mut_as(0, layout)?, &mut workspace)?;
                std::mem::swap(&mut x, &mut y);
            }
            assert!(x.download()? == columns(launches), "{choice}");
        }
    }
    Ok(())
}
