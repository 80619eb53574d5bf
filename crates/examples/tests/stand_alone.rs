//! The `swiglu` folder, built as a user would: outside the workspace, against a git URL.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// An edit of the kernel file, and the rule that the compiler must then state.
const MISTAKES: [(&str, &str, &str); 11] = [
    (", bf16);", " { it: Wgmma<bf16, 64, 256, 4, 1> });", "has at most 128 columns"),
    (", bf16);", " { it: Wgmma<bf16, 128, 200, 4, 1> });", "multiples of 32 up to 256"),
    (", bf16);", " { it: Wgmma<bf16, 128, 256, 5, 2> });", "must fit 227 KiB of shared memory"),
    (", bf16);", " { it: Multistage<Simt, 96, 128, 8, 4> });", "rows are a power of two"),
    (", bf16);", " { it: Wgmma<f32, 128, 256, 4, 2> });", "wgmma does not multiply `f32`"),
    (", bf16);", ", u16);", "there are no default main loops for `u16`"),
    (", bf16);", ", f64);", "has `f64` where this one has `f32`"),
    (
        ", bf16);",
        " { it: Multistage<Simt, 128, 128, 8, 4, RegisterCopy> });",
        "2 to 8 stages, and 2 without cp.async",
    ),
    (
        ", bf16);",
        " { it: Multistage<MmaSync<Mma<bf16, bf16, f32, 8, 8, 4>, 4>, 128, 128, 32, 4> });",
        "no `mma.sync` instruction is",
    ),
    (
        "Activation::Silu.apply(gate) * up\n    }\n}\n\ngemm_kernels!(pub(crate) SWIGLU: SwiGlu, bf16);",
        "falchion::Float::as_f32(<bf16 as falchion::Float>::round_from(gate * up)) } }
        gemm_kernels!(pub SWIGLU: SwiGlu { it: Multistage<Wmma, 128, 128, 32, 2, RegisterCopy> });",
        "sm_80",
    ),
    (
        "[gate, up]: [f32; 2], []: [f32; 0], _: Position) -> f32 {",
        "[gate, up]: [f32; 2], []: [f32; 0], at: Position) -> f32 {
            let up = [gate, up, -up, gate * up][at.row as usize % 4];",
        "index arrays by constants only",
    ),
];

#[test]
#[ignore = "needs rust-src and git"]
fn it_builds_by_git_url_and_each_mistake_is_told() {
    let project = Project::new();
    let (passed, output) = project.cargo("test");
    assert!(passed && output.contains("1 passed"), "{output}");

    let source = fs::read_to_string(project.kernels()).unwrap();
    fs::write(project.kernels(), source.replace("* up", "* gate")).unwrap();
    let (passed, output) = project.cargo("test");
    assert!(!passed && output.contains("1 failed"), "{output}");

    for (right, wrong, rule) in MISTAKES {
        assert!(source.contains(right), "{right}");
        let edited = source.replace(right, wrong) + "use falchion::fuse::*;";
        fs::write(project.kernels(), edited).unwrap();
        let (passed, output) = project.cargo("build");
        assert!(!passed && output.contains(rule), "{wrong}\n{output}");
    }
}

#[test]
fn the_guide_shows_its_files() {
    let guide = include_str!("../../../docs/epilogues.md");
    let (manifest, _) = include_str!("../swiglu/Cargo.toml").split_once("\n# ").unwrap();
    let (script, main) =
        (include_str!("../swiglu/build.rs"), include_str!("../swiglu/src/main.rs"));
    for file in [manifest, script, include_str!("../swiglu/src/kernels.rs"), main] {
        assert!(guide.contains(file), "docs/epilogues.md should hold:\n{file}");
    }
}

struct Project(PathBuf);

impl Project {
    /// The repository is made from the working tree, so that what is tested need not be committed.
    fn new() -> Self {
        let (here, scratch) = (env!("CARGO_MANIFEST_DIR"), env!("CARGO_TARGET_TMPDIR"));
        let root = Path::new(here).join("../..");
        let (repository, dir) =
            (Path::new(scratch).join("falchion.git"), Path::new(scratch).join("swiglu"));
        let git = |arguments: &str| {
            let mut git = Command::new("git");
            git.args([
                "-c",
                "user.name=test",
                "-c",
                "user.email=test",
                "-c",
                "commit.gpgsign=false",
            ]);
            git.args(arguments.split(' ')).env("GIT_DIR", &repository).env("GIT_WORK_TREE", &root);
            let output = git.current_dir(&root).output().unwrap();
            assert!(output.status.success(), "git {arguments}: {output:?}");
        };
        git("init");
        git("add --all Cargo.toml crates kernels tests xtask");
        git("commit --allow-empty --message=Snapshot");

        fs::create_dir_all(dir.join("src")).unwrap();
        let url = format!("\"file://{}\"", repository.display());
        for file in ["Cargo.toml", "build.rs", "src/main.rs", "src/kernels.rs"] {
            let text = fs::read_to_string(Path::new(here).join("swiglu").join(file)).unwrap();
            fs::write(dir.join(file), text.replace("\"URL\"", &url)).unwrap();
        }
        // For the same versions of other people's crates.
        fs::copy(root.join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
        Self(dir)
    }

    fn kernels(&self) -> PathBuf {
        self.0.join("src/kernels.rs")
    }

    /// Whether it succeeded, and all that it printed.
    fn cargo(&self, subcommand: &str) -> (bool, String) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.arg(subcommand).current_dir(&self.0).env("CARGO_TARGET_DIR", self.0.join("target"));
        let output = cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").output().unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.success(), printed)
    }
}
