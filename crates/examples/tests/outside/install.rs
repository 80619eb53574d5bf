//! The first programs of the docs, by each route, with no rust-src, no CUDA and no GPU.

use crate::project::{Project, git_url, outcome, root, scratch};
use std::fs;
use std::process::Command;

const README: &str = include_str!("../../../../README.md");
/// What crates.io takes.
const MOST_PACKAGE_BYTES: u64 = 10_000_000;

/// The first block of code in this `language` on a `page`.
fn code(page: &'static str, language: &str) -> &'static str {
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

fn project(name: &str, dependencies: &str) -> Project {
    let manifest = format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n[workspace]\n");
    let files =
        [("Cargo.toml", manifest + dependencies), ("src/main.rs", code(README, "rust").into())];
    Project::new(name, files)
}

/// Runs `command` where any search for the GPU's tools would fail.
#[track_caller]
fn succeed(command: &mut Command) -> String {
    for tool in ["FALCHION_RUST_SRC", "FALCHION_PTXAS", "CUDA_PATH", "CUDA_LIBRARY_PATH"] {
        command.env(tool, scratch("nowhere"));
    }
    let (passed, output) = outcome(command);
    assert!(passed, "{command:?}\n{output}");
    output
}

#[test]
#[ignore = "compiles the library again, and needs git"]
fn by_git_url() {
    // Without the README's profile, so that the layers are compiled once for all these projects.
    let (dependencies, _) = code(README, "toml").split_once("[profile").unwrap();
    succeed(&mut project("by_git", &dependencies.replace("\"URL\"", git_url())).command("run"));
}

#[test]
#[ignore = "compiles the library again, and needs git"]
fn a_kernel_of_ones_own() {
    let page = include_str!("../../../../docs/writing-kernels.md");
    let manifest = code(page, "toml").replace("\"URL\"", git_url()) + "[workspace]\n";
    let files = [("Cargo.toml", manifest), ("src/main.rs", code(page, "rust").into())];
    assert!(succeed(&mut Project::new("running-sum", files).command("test")).contains("1 passed"));
}

#[test]
#[ignore = "for a release: takes minutes"]
fn for_a_release_from_the_packages() {
    let (packed, unpacked) = (scratch("packed"), scratch("unpacked"));
    for folder in [&packed, &unpacked] {
        _ = fs::remove_dir_all(folder);
        fs::create_dir_all(folder).unwrap();
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args("package --workspace --no-verify --allow-dirty".split(' '));
    let unpublished = ["demo", "examples", "fit-costs", "llama", "python", "tests"];
    cargo.args(unpublished.map(|it| format!("--exclude=falchion-{it}"))).arg("--exclude=xtask");
    succeed(cargo.arg("--target-dir").arg(&packed).current_dir(root()));

    let version = env!("CARGO_PKG_VERSION");
    let mut manifest = format!("[dependencies]\nfalchion = \"{version}\"\n[patch.crates-io]\n");
    for file in fs::read_dir(packed.join("package")).unwrap().map(|it| it.unwrap().path()) {
        let Some(stem) = file.file_name().unwrap().to_str().unwrap().strip_suffix(".crate") else {
            continue;
        };
        let bytes = fs::metadata(&file).unwrap().len();
        assert!(bytes < MOST_PACKAGE_BYTES, "{stem} has {bytes} bytes");
        succeed(Command::new("tar").arg("-xf").arg(&file).current_dir(&unpacked));
        let (name, folder) = (stem.rsplit_once('-').unwrap().0, unpacked.join(stem));
        for needed in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            assert!(folder.join(needed).is_file(), "{name} lacks {needed}");
        }
        manifest += &format!("{name} = {{ path = {folder:?} }}\n");
    }
    let ptx = unpacked.join(format!("falchion-kernels-{version}/ptx"));
    let count = |folder| fs::read_dir(folder).unwrap().count();
    assert_eq!(count(ptx), count(root().join("kernels/ptx")));
    succeed(&mut project("from_packages", &manifest).command("run"));
}

#[test]
#[ignore = "for a release: takes minutes"]
fn for_a_release_the_program_installs() {
    let (url, prefix) = (git_url().trim_matches('"'), scratch("prefix"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "--force", "--git", url, "falchion-cli", "--root"]);
    succeed(cargo.arg(&prefix).current_dir(std::env::temp_dir()));
    let mut program = Command::new(prefix.join("bin/falchion"));
    program.args("profile --m=8 --n=8 --k=8 --kernels=wgmma_bf16_64x64_deep".split(' '));
    assert!(succeed(&mut program).contains("passed"));
}

#[test]
#[ignore = "for a release: takes minutes, and needs Python"]
fn for_a_release_from_the_wheel() {
    let (wheels, environment) = (scratch("wheels"), scratch("python"));
    _ = fs::remove_dir_all(&wheels);
    succeed(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment));
    let python = |arguments: &str| {
        let mut python = Command::new(environment.join("bin/python"));
        python.args(arguments.split(' ')).current_dir(&environment);
        python.env("CARGO_TARGET_DIR", scratch("target"));
        python
    };
    succeed(python("-I -m pip wheel --wheel-dir").arg(&wheels).arg(root().join("crates/python")));
    let wheel = fs::read_dir(&wheels).unwrap().next().unwrap().unwrap().path();
    succeed(python("-I -m pip install numpy").arg(wheel));
    let program = "import falchion, numpy
x = numpy.ones((8, 64), 'float16')
with falchion.emulator():
    assert (falchion.matmul(x, x.T) == 64).all()";
    succeed(python("-I -c").arg(program));
}
