//! The emulator's teeth: the shipped kernel fails when any one of its waits or fences is taken out.

use crate::harness::{Outcome, Suite};
use falchion::{Device, DeviceError, EmulatorOptions, Error, bf16};
use falchion_arch::emulator::FaultKind;
use falchion_reference::{Case, Failure};

struct Source {
    path: &'static str,
    text: &'static str,
}

macro_rules! source {
    ($path:literal) => {
        Source { path: $path, text: include_str!(concat!("../../crates/gemm-kernel/src/", $path)) }
    };
}

const MAIN_LOOP: Source = source!("main_loop/wgmma.rs");
const WRITER: Source = source!("writer/hopper.rs");

pub(crate) fn add(suite: &mut Suite) {
    use FaultKind::{Illegal, Race, Uninitialized};
    let omissions: [(_, _, _, &[_]); 7] = [
        ("full_wait", MAIN_LOOP, "pipeline.wait_full()", &[Uninitialized, Race]),
        ("empty_wait", MAIN_LOOP, "pipeline.wait_empty()", &[Illegal, Race]),
        ("wgmma_wait", MAIN_LOOP, "flight.wait::<1>()", &[Race]),
        ("last_wgmma_wait", MAIN_LOOP, "flight.finish()", &[Race]),
        ("barrier_set_up", MAIN_LOOP, "publish_to_cluster()", &[Uninitialized, Race]),
        ("proxy_fence", WRITER, "fence_shared_writes()", &[Race]),
        ("store_wait", WRITER, "wait_for_store_reads::<1>()", &[Race]),
    ];
    for (name, source, call, kinds) in omissions {
        suite.on_host(&format!("omissions::{name}"), move || fails_without(&source, call, kinds));
    }
}

fn fails_without(source: &Source, call: &str, kinds: &[FaultKind]) -> Outcome {
    let index = source.text.lines().position(|line| line.contains(call)).ok_or("no such call")?;
    let case = Case::new(256, 256, 512).kernel("wgmma_bf16_128x256_c2");
    for seed in 0..5 {
        let options = EmulatorOptions::default().seed(seed);
        case.run::<bf16, bf16>(&Device::emulator_with(options.clone()))?;
        let device = Device::emulator_with(options.omit(source.path, index as u32 + 1));
        let failure = case.run::<bf16, bf16>(&device).expect_err("the omission went unnoticed");
        let Failure::Refused(Error::Device(DeviceError::Fault { fault, .. })) = &failure else {
            panic!("the emulator let it through, and then: {failure}");
        };
        assert!(kinds.contains(&fault.kind()), "{failure}");
        let place = fault.place();
        assert!(place.site.file().contains("gemm-kernel"), "{failure}");
        assert!(failure.to_string().contains(&place.to_string()), "{failure}");
    }
    Ok(())
}
