//! Which target an instruction needs.
//!
//! LLVM does not read inline assembly. Without this table, a build that has no `ptxas` would learn
//! of a wrong target only when the driver refuses the module.

use std::collections::HashSet;

use super::program::{Item, words};
use crate::Target;
use crate::error::Defect;

/// Each pattern is an opcode, or `*` for any, and modifiers that must all be present in any order.
/// The newest target comes first, so that an error names one that is enough.
const INSTRUCTIONS: [(Target, &[&str]); 4] = [
    (Target::SM_90A, &["wgmma", "setmaxnreg"]),
    (
        Target::SM_90,
        &[
            "cp.async.bulk",
            "cp.reduce.async.bulk",
            "stmatrix",
            "mma.m16n8k4.f64",
            "mma.m16n8k8.f64",
            "mma.m16n8k16.f64",
            "mapa",
            "getctarank",
            "griddepcontrol",
            "elect",
            "mbarrier.try_wait",
            "mbarrier.expect_tx",
            "mbarrier.complete_tx",
            "fence.proxy.async",
            "fence.proxy.tensormap::generic",
            "prefetch.tensormap",
            "*.cluster",
            "*.shared::cluster",
        ],
    ),
    (Target::SM_89, &["*.e4m3", "*.e5m2", "*.e4m3x2", "*.e5m2x2"]),
    (
        Target::SM_80,
        &[
            "cp.async",
            "mbarrier",
            "redux",
            "createpolicy",
            "cvt.f16x2.f32",
            "mma.m16n8k16",
            "mma.m16n8k32",
            "mma.m16n8k64",
            "mma.m16n8k128",
            "mma.m16n8k256",
            "mma.f64",
            "mma.sp",
            "mma.sp::ordered_metadata",
            "mma.and.popc",
            "wmma.and.popc",
            "wmma.f64",
            "*.bf16",
            "*.bf16x2",
            "*.tf32",
        ],
    ),
];

/// Widening needs sm_90. Narrowing has the same modifiers in the other order, and is older.
const WIDEN_BF16: &str = "cvt.f32.bf16";

/// How the special registers and the directive for clusters start.
const CLUSTER_WORDS: [&str; 3] = ["%cluster", "%nclusterid", ".reqnctapercluster"];

pub(super) fn check(entry: &Item, target: Target) -> Result<(), Defect> {
    let unsupported = |feature: &str, needs| {
        Err(Defect::Unsupported { feature: feature.trim_start_matches("*.").into(), target, needs })
    };
    // Build scripts are not optimised, and a kernel repeats few opcodes many times.
    let opcodes: HashSet<_> = entry.opcodes().collect();
    for (needs, patterns) in INSTRUCTIONS.into_iter().filter(|&(it, _)| !target.includes(it)) {
        let is_used = |pattern: &&&str| opcodes.iter().any(|opcode| matches(pattern, opcode));
        if let Some(pattern) = patterns.iter().find(is_used) {
            return unsupported(pattern, needs);
        }
        if needs == Target::SM_90 {
            let is_cluster_word = |word: &str| CLUSTER_WORDS.iter().any(|it| word.starts_with(it));
            if let Some(word) =
                words(&entry.text).find(|&it| it == WIDEN_BF16 || is_cluster_word(it))
            {
                return unsupported(word, needs);
            }
        }
    }
    Ok(())
}

pub(super) fn matches(pattern: &str, opcode: &str) -> bool {
    let (mut wanted, mut found) = (pattern.split('.'), opcode.split('.'));
    let (wanted_name, found_name) = (wanted.next(), found.next());
    (wanted_name == Some("*") || wanted_name == found_name)
        && wanted.all(|modifier| found.clone().any(|it| it == modifier))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ptx::Program;

    const SM_75: Target = Target { capability: 75, specific: false };
    const TARGETS: [Target; 5] =
        [SM_75, Target::SM_80, Target::SM_89, Target::SM_90, Target::SM_90A];

    fn check_body(body: &str, target: Target) -> Result<(), Defect> {
        check(&Program::parse(&format!(".entry k()\n{{\n{body}\n}}")).items[0], target)
    }

    fn assert_oldest(body: &str, oldest: Target) {
        for target in TARGETS {
            match check_body(body, target) {
                Ok(()) => assert!(target.includes(oldest), "`{body}` passed on {target}"),
                Err(Defect::Unsupported { needs, .. }) => {
                    assert!(needs == oldest && !target.includes(oldest), "`{body}` on {target}");
                }
                Err(other) => panic!("{other}"),
            }
        }
    }

    #[test]
    fn an_instruction_passes_from_its_oldest_target_on() {
        for (body, oldest) in [
            ("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {d}, {a}, {b}, {c};", SM_75),
            ("cvt.f32.f16 a, b; bra wgmma; // wgmma.fence;", SM_75),
            (
                "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {d}, {a}, {b}, {c};",
                Target::SM_80,
            ),
            ("@!%p1 cp.async.cg.shared.global [a], [b], 16;", Target::SM_80),
            ("cvt.rn.f16x2.f32 d, a, b;", Target::SM_80),
            ("cvt.rn.bf16.f32 d, a;", Target::SM_80),
            ("mbarrier.arrive.shared::cta.b64 _, [a];", Target::SM_80),
            ("cvt.rn.satfinite.e4m3x2.f32 d, a, b;", Target::SM_89),
            ("cvt.f32.bf16 d, a;", Target::SM_90),
            ("{ .reg .pred p; again: mbarrier.try_wait.parity.b64 p, [a], 0; }", Target::SM_90),
            ("mbarrier.arrive.expect_tx.shared::cta.b64 _, [a], 1;", Target::SM_90),
            ("mov.u32 a, %cluster_ctarank;", Target::SM_90),
            ("bar.sync 0; barrier.cluster.wait;", Target::SM_90),
            ("$L__BB0_1:\nsetmaxnreg.inc.sync.aligned.u32 232;", Target::SM_90A),
        ] {
            assert_oldest(body, oldest);
        }
    }

    #[test]
    fn mma_depends_on_both_its_types_and_its_shape() {
        // The shapes that came with sm_75, sm_80 and sm_90.
        for (types, shapes) in [
            ("f16.f16.f16.f16", ["m16n8k8", "m16n8k16", ""]),
            ("f32.bf16.bf16.f32", ["", "m16n8k8 m16n8k16", ""]),
            ("f32.tf32.tf32.f32", ["", "m16n8k4 m16n8k8", ""]),
            ("f64.f64.f64.f64", ["", "m8n8k4", "m16n8k4 m16n8k8 m16n8k16"]),
            ("s32.s8.u8.s32", ["m8n8k16", "m16n8k16 m16n8k32", ""]),
            ("s32.u4.s4.s32", ["m8n8k32", "m16n8k32 m16n8k64", ""]),
            ("s32.b1.b1.s32.xor.popc", ["m8n8k128", "m16n8k128 m16n8k256", ""]),
            ("s32.b1.b1.s32.and.popc", ["", "m8n8k128 m16n8k128 m16n8k256", ""]),
        ] {
            for (shapes, oldest) in shapes.into_iter().zip([SM_75, Target::SM_80, Target::SM_90]) {
                for shape in shapes.split_whitespace() {
                    assert_oldest(&format!("mma.sync.aligned.{shape}.row.col.{types} d;"), oldest);
                }
            }
        }
    }

    #[test]
    fn wmma_needs_sm_80_for_its_later_types_and_for_and() {
        for (opcode, oldest) in [
            ("load.a.sync.aligned.row.m16n16k16.shared.f16", SM_75),
            ("mma.sync.aligned.row.col.m8n8k32.s32.s4.s4.s32", SM_75),
            ("mma.xor.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32", SM_75),
            ("mma.and.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32", Target::SM_80),
            ("load.b.sync.aligned.col.m32n8k16.global.bf16", Target::SM_80),
            ("store.d.sync.aligned.row.m8n8k4.global.f64", Target::SM_80),
        ] {
            assert_oldest(&format!("wmma.{opcode} d;"), oldest);
        }
    }

    #[test]
    fn later_architectures_do_not_inherit_specific_instructions() {
        let sm_100a = Target { capability: 100, specific: true };
        assert!(check_body("elect.sync _|p, -1;", sm_100a).is_ok());
        assert!(check_body("wgmma.fence.sync.aligned;", sm_100a).is_err());
    }
}
