//! The emulator's teeth: a shipped kernel fails when any one of its waits or fences is taken out.

use crate::{
    harness::{Outcome, Suite},
    subject::split_k,
};
use falchion::{Device, DeviceError, ElementType, EmulatorOptions, Error, FaultKind, Schedule};
use falchion_reference::{Case, Failure, Side};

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
            text: include_str!(concat!("../../crates/gemm-kernel/src/", $path)),
            function: [$(Some($function),)? None][0],
        }
    };
}

const MAIN_LOOP: Source = source!("main_loop/wgmma/mod.rs");
const PRODUCER: Source = source!("main_loop/wgmma/producer.rs");
const DENSE: Source = source!("main_loop/wgmma/summing.rs", "sum_dense");
const SPARSE: Source = source!("main_loop/wgmma/summing.rs", "sum_sparse");
const PROMOTED: Source = source!("main_loop/wgmma/summing.rs", "sum_promoted");
const RELEASE: Source = source!("main_loop/wgmma/summing.rs", "release_loaded");
const WRITER: Source = source!("writer/parcel.rs");
const SEND: Source = source!("writer/parcel.rs", "send");
const FINISH: Source = source!("writer/parcel.rs", "finish");
const STAGED: Source = source!("writer/staged.rs");
const REDUCE: Source = source!("reduce.rs");
const REPACK: Source = source!("repack.rs");
const MULTISTAGE: Source = source!("main_loop/multistage/mod.rs");

impl Source {
    fn lines_with(self, call: &str) -> Vec<u32> {
        let mut is_inside = self.function.is_none();
        let has_call = |text: &str| {
            if let Some(function) = self.function.filter(|_| text.contains("fn ")) {
                is_inside = text.split([' ', '<', '(']).any(|word| word == function);
            }
            is_inside && text.contains(call)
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
    let staged = brains(Case::new(256, 255, 64).kernel("wgmma_bf16_128x256_c2"));
    let no_steps = brains(Case::new(8, 8, 0).kernel("wgmma_bf16_128x256_c2"));
    let multistage = brains(Case::new(256, 640, 256).kernel("mma_bf16_256x128x32"));
    let sparse =
        brains(Case::new(256, 256, 384).sparse(Side::A).kernel("wgmma_sparse_bf16_128x256_c2"));
    let promoted = (
        Case::new(256, 256, 768).kernel("wgmma_fp8_128x256_c2").schedule(Schedule::Whole),
        ElementType::E4m3,
    );
    let split =
        (Case::new(16, 63, 129).kernel("wgmma_bf16_64x64").schedule(split_k(2)), ElementType::Bf16);
    let omissions = [
        ("full_wait", DENSE, "pipeline.wait_full()", by_tma),
        ("empty_wait", PRODUCER, "pipeline.wait_empty(", by_tma),
        ("wgmma_wait", DENSE, "flight.wait::<1>()", by_tma),
        ("last_wgmma_wait", DENSE, "flight.finish()", by_tma),
        ("sparse_full_wait", SPARSE, "pipeline.wait_full()", sparse),
        ("sparse_wgmma_wait", SPARSE, "flight.finish()", sparse),
        ("promoted_full_wait", PROMOTED, "pipeline.wait_full()", promoted),
        ("promoted_wgmma_wait", PROMOTED, "flight.finish()", promoted),
        ("barrier_after_sparse_fragments", RELEASE, "warp::sync()", sparse),
        ("barrier_set_up", MAIN_LOOP, "publish_to_cluster()", by_tma),
        ("wait_before_loading", PRODUCER, "wait_for_previous()", by_tma),
        ("wait_before_writing", MAIN_LOOP, "wait_for_previous()", no_steps),
        ("outliving_the_cluster", PRODUCER, "pipeline.drain()", by_tma),
        ("proxy_fence", WRITER, "fence_shared_writes()", by_tma),
        ("wait_for_one_of_two_rooms", SEND, "wait_for_store_reads::<1>", by_tma),
        ("wait_for_the_only_room", SEND, "wait_for_store_reads::<0>", sparse),
        ("last_store_wait", FINISH, "wait_for_store_reads", by_tma),
        ("tma_writer_barriers", WRITER, "warp::sync()", by_tma),
        ("staged_writer_barriers", STAGED, "warp::sync()", staged),
        ("wait_for_partial_sums", REDUCE, "wait_for_previous()", split),
        ("reducer_barrier", REDUCE, "sync_threads()", split),
        ("wait_before_a_copy", REPACK, "wait_for_previous()", split),
        ("copy_waits", MULTISTAGE, "X::wait_for", multistage),
        ("block_barriers", MULTISTAGE, "sync_threads()", multistage),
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
                fault.kind() != FaultKind::Panic && place.site.file().contains("gemm-kernel"),
                "{fault}"
            );
            assert!(fault.to_string().contains(&place.to_string()), "{fault}");
        }
        Ok(())
    }
}
