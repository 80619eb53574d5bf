//! The emulator's teeth: a shipped kernel fails when any one of its waits or fences is taken out.

use crate::harness::{Outcome, Suite};
use falchion::{Device, DeviceError, EmulatorOptions, Error, FaultKind, bf16};
use falchion_reference::{Case, Failure};

#[derive(Clone, Copy)]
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
const STAGED: Source = source!("writer/staged.rs");
const MULTISTAGE: Source = source!("main_loop/multistage/mod.rs");

/// A call to take out: each one in `source` that contains `call`, in turn.
#[derive(Clone, Copy)]
struct Omission {
    source: Source,
    call: &'static str,
    case: fn() -> Case<'static>,
}

pub(crate) fn add(suite: &mut Suite) {
    let by_tma = || Case::new(256, 256, 512).kernel("wgmma_bf16_128x256_c2");
    let staged = || Case::new(256, 255, 64).kernel("wgmma_bf16_128x256_c2");
    let multistage = || Case::new(256, 640, 256).kernel("mma_bf16_256x128x32");
    let omissions: [(_, _, _, fn() -> _); 13] = [
        ("full_wait", MAIN_LOOP, "pipeline.wait_full()", by_tma),
        ("empty_wait", MAIN_LOOP, "pipeline.wait_empty()", by_tma),
        ("wgmma_wait", MAIN_LOOP, "flight.wait::<1>()", by_tma),
        ("last_wgmma_wait", MAIN_LOOP, "flight.finish()", by_tma),
        ("barrier_set_up", MAIN_LOOP, "publish_to_cluster()", by_tma),
        ("wait_for_previous_kernel", MAIN_LOOP, "wait_for_previous()", by_tma),
        ("outliving_the_cluster", MAIN_LOOP, "pipeline.drain()", by_tma),
        ("proxy_fence", WRITER, "fence_shared_writes()", by_tma),
        ("store_waits", WRITER, "wait_for_store_reads::<", by_tma),
        ("tma_writer_barriers", WRITER, "warp::sync()", by_tma),
        ("staged_writer_barriers", STAGED, "warp::sync()", staged),
        ("copy_waits", MULTISTAGE, "X::wait_for", multistage),
        ("block_barriers", MULTISTAGE, "sync_threads()", multistage),
    ];
    for (name, source, call, case) in omissions {
        suite.on_host(&format!("omissions::{name}"), move || {
            Omission { source, call, case }.check()
        });
    }
}

impl Omission {
    fn check(self) -> Outcome {
        let (case, lines) = ((self.case)(), (1..).zip(self.source.text.lines()));
        let lines: Vec<u32> =
            lines.filter(|(_, text)| text.contains(self.call)).map(|(line, _)| line).collect();
        assert!(!lines.is_empty(), "there is no such call");
        case.run::<bf16, bf16>(&Device::emulator())?;
        for (line, seed) in lines.into_iter().flat_map(|line| (0..4).map(move |seed| (line, seed)))
        {
            let options = EmulatorOptions::default().seed(seed).omit(self.source.path, line);
            let outcome = case.run::<bf16, bf16>(&Device::emulator_with(options)).map(drop);
            let Err(Failure::Refused(Error::Device(DeviceError::Fault { fault, .. }))) = &outcome
            else {
                panic!("the emulator let line {line} go under seed {seed}, and then: {outcome:?}");
            };
            let place = fault.place();
            assert!(
                fault.kind() != FaultKind::Panic && place.site.file().contains("gemm-kernel"),
                "{fault}"
            );
            assert!(fault.to_string().contains(&place.to_string()), "{fault}");
        }
        Ok(())
    }
}
