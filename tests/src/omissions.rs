//! The emulator's teeth: a shipped kernel fails when any one of its waits or fences is taken out.

use crate::{
    harness::{Outcome, Suite},
    subject::split_k,
};
use falchion::{Device, DeviceError, ElementType, EmulatorOptions, Error, FaultKind, Schedule};
use falchion_reference::{Case, Factors::PerColumn, Failure, Fill, Side};

#[derive(Clone, Copy)]
struct Source {
    path: &'static str,
    text: &'static str,
    /// The one function to look in, where each in the file serves other kernels.
    function: Option<&'static str>,
}

macro_rules! source {
    ($path:literal $(, $function:literal)?) => {
        Source {
            path: $path,
            text: include_str!(concat!("../../crates/", $path)),
            function: [$(Some($function),)? None][0],
        }
    };
}

const BLOCK: Source = source!("gemm-kernel/src/skeleton/block.rs");
const PING_PONG: Source = source!("gemm-kernel/src/skeleton/ping_pong.rs");
const MULTISTAGE: Source = source!("gemm-kernel/src/skeleton/multistage/mod.rs");
const RING: Source = source!("gemm-kernel/src/skeleton/multistage/ring.rs");
const PIPELINE: Source = source!("tile/src/pipeline.rs");
const LOAD: Source = source!("gemm-kernel/src/load/source.rs");
const DENSE: Source = source!("gemm-kernel/src/math/dense.rs");
const DYNAMIC: Source = source!("gemm-kernel/src/math/dynamic.rs");
const STACKED: Source = source!("gemm-kernel/src/math/stacked.rs");
const REGISTERS: Source = source!("gemm-kernel/src/math/registers.rs");
const PROMOTED: Source = source!("gemm-kernel/src/math/promoted.rs");
const RELEASE: Source = source!("gemm-kernel/src/writer/tma/consumer.rs", "release");
const OUTPUTS: Source = source!("gemm-kernel/src/writer/tma/consumer.rs", "write_outputs");
const SUMS: Source = source!("gemm-kernel/src/writer/tma/consumer.rs", "write_sums");
const STORE_WARP: Source = source!("gemm-kernel/src/writer/tma/store_warp.rs");
const STAGED: Source = source!("gemm-kernel/src/writer/staged.rs");
const REDUCE: Source = source!("gemm-kernel/src/reduce/split_k.rs");
const REPACK: Source = source!("gemm-kernel/src/prepass/repack.rs");

impl Source {
    fn lines_with(self, call: &str) -> Vec<u32> {
        let mut is_inside = self.function.is_none();
        let mut is_for_a_reduction = false;
        let has_call = |text: &str| {
            if let Some(function) = self.function.filter(|_| text.contains("fn ")) {
                is_inside = text.split([' ', '<', '(']).any(|word| word == function);
            }
            // No shipped kernel reduces.
            let is_dead = std::mem::replace(&mut is_for_a_reduction, text.contains("reduces::<E>"));
            is_inside && !is_dead && text.contains(call)
        };
        (1..)
            .zip(self.text.lines().map(has_call))
            .filter_map(|(line, has)| has.then_some(line))
            .collect()
    }
}

/// A GEMM with a bf16 output, and the type of its operands.
type Run = (Case<'static>, ElementType);

/// A call to take out: each one in `source` that contains `call`, in turn.
#[derive(Clone, Copy)]
struct Omission {
    source: Source,
    call: &'static str,
    run: Run,
}

pub(crate) fn add(suite: &mut Suite) {
    let brains = |case: Case<'static>| (case.schedule(Schedule::Whole), ElementType::Bf16);
    let by_tma = brains(Case::new(256, 256, 512).kernel("wgmma_bf16_128x256_c2"));
    let with_c = Case::new(256, 1024, 64).accumulate(1.0, Fill::SmallIntegers);
    let with_c = brains(with_c.kernel("wgmma_bf16_128x256_c2"));
    let side_by_side = (
        Case::new(128, 128, 256).tf32().kernel("wgmma_tf32_128x128").schedule(Schedule::Whole),
        ElementType::F32,
    );
    let alone = brains(Case::new(64, 128, 512).kernel("wgmma_bf16_64x128"));
    let fitted = brains(Case::new(72, 128, 1536).kernel("wgmma_bf16_128xn"));
    let staged = brains(Case::new(256, 255, 64).kernel("wgmma_bf16_128x256_c2"));
    let no_steps = brains(Case::new(8, 7, 0).kernel("wgmma_bf16_128x256_c2"));
    let multistage = brains(Case::new(256, 640, 256).kernel("mma_bf16_256x128x32"));
    let sparse =
        brains(Case::new(256, 256, 384).sparse(Side::A).kernel("wgmma_sparse_bf16_128x256_c2"));
    let promoted = (
        Case::new(256, 256, 768).kernel("wgmma_fp8_128x256_c2").schedule(Schedule::Whole),
        ElementType::E4m3,
    );
    let split =
        (Case::new(16, 63, 129).kernel("wgmma_bf16_64x64").schedule(split_k(2)), ElementType::Bf16);
    let sums = (
        Case::new(128, 256, 128).kernel("wgmma_bf16_128x256_c2").schedule(split_k(2)),
        ElementType::Bf16,
    );
    let with_bias = brains(
        Case::new(8, 8, 0)
            .bias(PerColumn(ElementType::F32, Fill::Normal))
            .kernel("wgmma_bf16_64x32"),
    );
    let in_turns = brains(Case::new(256, 1024, 640).kernel("wgmma_bf16_128x128_c2_pingpong"));
    let omissions = [
        ("full_wait", DENSE, "stages.wait_full()", by_tma),
        ("waits_before_loading", LOAD, "=> each_step!(", by_tma),
        ("wgmma_wait", DENSE, "flight.wait::<0>()", side_by_side),
        ("lone_wgmma_wait", DENSE, "flight.wait::<1>()", alone),
        ("staggered_wgmma_wait", DENSE, "flight.wait::<1>()", by_tma),
        ("last_wgmma_wait", DENSE, "flight.finish()", alone),
        ("dynamic_full_wait", DYNAMIC, "stages.wait_full()", fitted),
        ("dynamic_wgmma_wait", DYNAMIC, "flight.wait::<1>()", fitted),
        ("stacked_full_wait", STACKED, "stages.wait_full()", in_turns),
        ("stacked_wgmma_wait", STACKED, "upper.wait::<2>()", in_turns),
        ("sparse_full_wait", REGISTERS, "stages.wait_full()", sparse),
        ("sparse_wgmma_wait", REGISTERS, "flight.finish()", sparse),
        ("promoted_full_wait", PROMOTED, "stages.wait_full()", promoted),
        ("promoted_wgmma_wait", PROMOTED, "flight.finish()", promoted),
        ("barrier_after_sparse_fragments", REGISTERS, "warp::sync()", sparse),
        ("barrier_set_up", PIPELINE, "publish_to_cluster()", by_tma),
        ("wait_before_writing", BLOCK, "wait_for_previous()", no_steps),
        ("outliving_the_cluster", BLOCK, "stages.finish(", by_tma),
        ("wait_for_a_turn", PING_PONG, "turn.wait()", in_turns),
        ("proxy_fence", RELEASE, "fence_shared_writes()", by_tma),
        ("wait_for_a_buffer", OUTPUTS, "buffers.wait_full()", with_c),
        ("wait_for_a_buffer_for_sums", SUMS, "buffers.wait_full()", sums),
        ("wait_before_reading_a_bias", STORE_WARP, "wait_for_previous()", with_bias),
        ("wait_for_the_consumers", STORE_WARP, "buffers.take_back(", with_c),
        ("wait_for_a_store", STORE_WARP, "buffers.offer(", sums),
        ("staged_writer_barriers", STAGED, "warp::sync()", staged),
        ("wait_for_partial_sums", REDUCE, "wait_for_previous()", split),
        ("reducer_barrier", REDUCE, "sync_threads()", split),
        ("wait_before_a_copy", REPACK, "wait_for_previous()", split),
        ("last_copy_wait", MULTISTAGE, "X::wait_for", multistage),
        ("barriers_between_tiles", MULTISTAGE, "sync_threads()", multistage),
        ("copy_wait", RING, "X::wait_for", multistage),
        ("barrier_between_steps", RING, "sync_threads()", multistage),
    ];
    for (name, source, call, run) in omissions {
        suite
            .on_host(&format!("omissions::{name}"), move || Omission { source, call, run }.check());
    }
}

impl Omission {
    fn check(self) -> Outcome {
        let ((case, operands), lines) = (self.run, self.source.lines_with(self.call));
        let run = |options| {
            let types = [operands, operands, ElementType::Bf16];
            case.run_as(&Device::emulator_with(options), types).map(drop)
        };
        assert!(!lines.is_empty(), "there is no such call");
        run(EmulatorOptions::default())?;
        for (line, seed) in lines.into_iter().flat_map(|line| (0..4).map(move |seed| (line, seed)))
        {
            let outcome = run(EmulatorOptions::default().seed(seed).omit(self.source.path, line));
            let Err(Failure::Refused(Error::Device(DeviceError::Fault { fault, .. }))) = &outcome
            else {
                panic!("the emulator let line {line} go under seed {seed}, and then: {outcome:?}");
            };
            let place = fault.place();
            assert!(
                fault.kind() != FaultKind::Panic
                    && ["gemm-kernel", "tile"].iter().any(|it| place.site.file().contains(it)),
                "{fault}"
            );
            assert!(fault.to_string().contains(&place.to_string()), "{fault}");
        }
        Ok(())
    }
}
