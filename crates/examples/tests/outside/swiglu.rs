//! The `swiglu` folder, built as a user would: outside the workspace, against a git URL.

use crate::project::{Project, git_url, root};
use std::fs;

const PARTS: &str =
    "use falchion::fuse::*; use falchion_gemm_kernel::{BoxTma, ByWarps, Persistent};";

/// An edit of the kernel file, and the rule that the compiler must then state.
const MISTAKES: [(&str, &str, &str); 14] = [
    ("type Outputs = f32", "type Outputs = falchion::e4m3", "cannot take or give `e4m3`"),
    (", bf16);", " { it: Cooperative<Tma<bf16, TileShape<192, 256>>, Stages<3>> });", "has at most 192 columns"),
    (", bf16);", " { it: Cooperative<Tma<bf16, TileShape<128, 200>>, Stages<4>> });", "multiples of 32 up to 256"),
    (", bf16);", " { it: Cooperative<Tma<bf16, TileShape<128, 256>, Cluster<2>>, Stages<5>> });", "must fit 227 KiB of shared memory"),
    (", bf16);", " { it: Multistage<Simt, TileShape<96, 128>, Step<8>, Stages<4>> });", "rows are a power of two"),
    (", bf16);", " { it: Cooperative<Tma<f32, TileShape<128, 256>, Cluster<2>>, Stages<4>> });", "wgmma does not multiply `f32`"),
    (", bf16);", " { it: PingPong<Tma<bf16, TileShape<128, 128>>, Stages<4>> });", "with `StackedWgmma`"),
    (", bf16);", ", u16);", "there are no default kernels for `u16`"),
    (", bf16);", ", f64);", "has `f64` where this one has `f32`"),
    (
        ", bf16);",
        " { it: Multistage<Simt, TileShape<128, 128>, Step<8>, Stages<4>, RegisterCopy> });",
        "2 to 8 stages, and 2 without cp.async",
    ),
    (
        ", bf16);",
        " { it: Multistage<MmaSync<Mma<bf16, bf16, f32, 8, 8, 4>, 4>, TileShape<128, 128>, Step<32>, Stages<4>> });",
        "no `mma.sync` instruction is",
    ),
    (
        ", bf16);",
        " { it: Cooperative<BoxTma<f32, TileShape<64, 256>, Step<32>>, Stages<5>, ByWarps<Fma<f32, 32, 64>>, Persistent, Staged> });",
        "room for 16 whole rows",
    ),
    (
        "Activation::Silu.apply(gate) * up\n    }\n}\n\ngemm_kernels!(pub(crate) SWIGLU: SwiGlu, bf16);",
        "falchion::Float::as_f32(falchion::tf32::round_ties_away(gate * up)) } }
        gemm_kernels!(pub SWIGLU: SwiGlu { it: Multistage<Wmma, TileShape<128, 128>, Step<32>, Stages<2>, RegisterCopy> });",
        "src/kernels.rs:17: kernel SWIGLU_reduce is built for sm_75 but uses tf32, which needs sm_80",
    ),
    (
        "[gate, up]: [f32; 2], []: [f32; 0], _: Position) -> f32 {",
        "[gate, up]: [f32; 2], []: [f32; 0], at: Position) -> f32 {
            let up = [gate, up, -up, gate * up][at.row as usize % 4];",
        "src/kernels.rs:17: kernel SWIGLU_fast indexes an array at run time",
    ),
];

#[test]
#[ignore = "needs rust-src and git"]
fn it_builds_by_git_url_and_each_mistake_is_told() {
    let files = ["Cargo.toml", "build.rs", "src/main.rs", "src/kernels.rs"].map(|file| {
        let text = fs::read_to_string(root().join("crates/examples/swiglu").join(file)).unwrap();
        (file, text.replace("\"URL\"", git_url()))
    });
    let project = Project::new("swiglu", files);
    let kernels = project.path("src/kernels.rs");
    let (passed, output) = project.cargo("test");
    assert!(passed && output.contains("1 passed"), "{output}");

    let source = fs::read_to_string(&kernels).unwrap();
    fs::write(&kernels, source.replace("* up", "* gate")).unwrap();
    let (passed, output) = project.cargo("test");
    assert!(!passed && output.contains("1 failed"), "{output}");

    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    let parts = format!("[dependencies.falchion-gemm-kernel]\ngit = {}\n", git_url());
    fs::write(project.path("Cargo.toml"), manifest + &parts).unwrap();
    for (right, wrong, rule) in MISTAKES {
        assert!(source.contains(right), "{right}");
        let edited = source.replace(right, wrong) + PARTS;
        fs::write(&kernels, edited).unwrap();
        let (passed, output) = project.cargo("build");
        assert!(!passed && output.contains(rule), "{wrong}\n{output}");
        assert!(output.matches("error[").count() <= 1 && output.lines().count() < 60, "{output}");
    }

    // The kernels for f32 and their reduction are built for Turing.
    let rounded = "{ use falchion::Float; falchion::e4m3::round_from(bf16::round_from(up).as_f32()).as_f32() }";
    let edited = source.replace("* up", &format!("* {rounded}")).replace(", bf16);", ", f32);");
    fs::write(&kernels, edited).unwrap();
    let (passed, output) = project.cargo("build");
    assert!(passed, "{output}");
}

#[test]
fn the_guide_shows_its_files() {
    let guide = include_str!("../../../../docs/epilogues.md");
    let (manifest, _) = include_str!("../../swiglu/Cargo.toml").split_once("\n# ").unwrap();
    let (script, main) =
        (include_str!("../../swiglu/build.rs"), include_str!("../../swiglu/src/main.rs"));
    let distance = include_str!("../../src/kernels/distance.rs");
    let list = &distance[distance.find("gemm_kernels!(").unwrap()..];
    let files = [manifest, script, include_str!("../../swiglu/src/kernels.rs"), main, list];
    for file in files {
        assert!(guide.contains(file), "docs/epilogues.md should hold:\n{file}");
    }

    // The page is no doctest, so each of its blocks comes from a file that is built.
    let built = files.concat() + include_str!("../../src/kernels/residual_norm.rs");
    for block in guide.split("```rust").skip(1) {
        let (code, _) = block.trim_start().split_once("```").unwrap();
        assert!(built.contains(code), "no example holds:\n{code}");
    }
    assert!(include_str!("../../../../docs/writing-kernels.md").contains(script));
}
