//! The compiler flags for GPU code.

pub(crate) const TRIPLE: &str = "nvptx64-nvidia-cuda";

/// Flags that `core` and every crate over it must agree on.
pub(crate) const BASELINE: [&str; 5] = [
    // Whatever is newer is written as inline assembly, which LLVM passes through unread. So one
    // compilation serves all targets.
    "-Ctarget-cpu=sm_75",
    "-Ctarget-feature=+ptx85",
    // A panic becomes a `trap` instead of a call, and carries no file name.
    "-Zunstable-options",
    "-Cpanic=immediate-abort",
    "-Zlocation-detail=none",
];

/// rustc does not mark `asm!` as convergent, so these two optimisations would copy a barrier into
/// both arms of a branch. The canary shows on every build that turning them off is enough.
pub(crate) const ONE_COPY_OF_EACH_BARRIER: [&str; 2] =
    ["-Cllvm-args=-simplifycfg-max-small-block-size=0", "-Zmir-enable-passes=-JumpThreading"];

/// An instruction that starts both arms of a branch would be moved above it, which parts a
/// `wgmma.fence` from its `wgmma`.
pub(crate) const NO_HOISTING: &str = "-Cllvm-args=-simplifycfg-hoist-common=false";

/// One rule for kernel authors, since Rust has no pragma for either: every function is inlined, a
/// loop with constant bounds is unrolled, and any other loop is left as it is. An array stays in
/// registers only if all of that happens to the code that indexes it.
pub(crate) const INLINE_AND_UNROLL: [&str; 5] = [
    "-Cllvm-args=-inline-all-viable-calls",
    "-Cllvm-args=-unroll-threshold=20000",
    "-Cllvm-args=-unroll-runtime=false",
    "-Cllvm-args=-unroll-peel-max-count=0",
    "-Cllvm-args=-unroll-allow-partial=false",
];
