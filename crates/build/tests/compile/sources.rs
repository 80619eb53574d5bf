//! Where the source comes from, and what happens when it is not there.

use std::process::Command;

use falchion_build::{Build, Error};

use crate::project::Project;

const STORE: &str = r#"kernel!(store, "target=80 specific=0", |p| *p.data = 1);"#;

#[test]
#[ignore = "needs rust-src"]
fn submodules_are_found_where_the_host_finds_them() {
    let project = Project::new("submodules", "mod inner; const VALUE: u32 = 4242;");
    let inner = STORE.replace("= 1", "= crate::kernels::VALUE");
    project.write("host/src/kernels/inner.rs", &format!("falchion_arch::{inner}"));
    project.build().unwrap();
    assert!(project.module("store").contains("4242"));
}

#[test]
#[ignore = "needs rust-src and git"]
fn a_layer_from_git_is_used_at_the_locked_commit() {
    let project = Project::new("from_git", STORE);
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]);
        let output = git.args(arguments.split(' ')).current_dir(project.dir.join("arch")).output();
        assert!(output.unwrap().status.success(), "git {arguments}");
    };
    git("init");
    git("add .");
    git("commit --message=Good");
    project.depend_on_arch(&format!("git = 'file://{}/arch'", project.dir.display()));
    project.build().unwrap();

    project.write("arch/src/lib.rs", "not Rust");
    git("commit --all --message=Broken");
    project.write_kernels(&STORE.replace("= 1", "= 4242"));
    project.build().unwrap();
    assert!(project.module("store").contains("4242"));
}

#[test]
#[ignore = "needs rust-src"]
fn a_compile_error_is_shown_with_its_place() {
    let error = Project::new("typo", &STORE.replace("p.data", "p.date")).build().unwrap_err();
    assert!(error.to_string().contains("src/kernels.rs:4:"), "{error}");
}

#[test]
#[ignore = "needs rust-src"]
fn a_feature_of_the_host_cannot_silently_change_a_kernel() {
    let kernel = STORE.replace("= 1", r#"= if cfg!(feature = "two") { 2 } else { 1 }"#);
    let error = Project::new("feature", &kernel).build().unwrap_err();
    assert!(error.to_string().contains("none of the host's features"), "{error}");
}

#[test]
#[ignore = "needs rust-src"]
fn a_file_without_kernels_is_refused() {
    assert!(matches!(Project::new("empty", "").build(), Err(Error::NoKernels { .. })));
}

#[test]
#[ignore = "needs rust-src and clippy"]
fn clippy_sees_the_layers_as_the_gpu_does() {
    let project = Project::new("linted", "");
    project.write("host/src/kernels.rs", "pub use falchion_arch::Params;");
    let arch = "#![no_std] pub struct Params;";
    project.write("arch/src/lib.rs", arch);
    project.builder().clippy().unwrap();

    let untidy = r#"#[cfg(target_arch = "nvptx64")] pub fn one() -> u32 { return 1; }"#;
    project.write("arch/src/lib.rs", &[arch, untidy].concat());
    let error = project.builder().clippy().unwrap_err();
    assert!(error.to_string().contains("needless_return"), "{error}");
}

#[test]
fn missing_rust_src_names_the_command_that_installs_it() {
    let project = Project::new("no_rust_src", STORE);
    let build = project.builder().target_dir(project.dir.join("target")).rust_src(&project.dir);
    let error = build.write_to(project.dir.join("ptx")).unwrap_err();
    assert!(error.to_string().contains("rustup component add rust-src"), "{error}");
}

#[test]
fn a_missing_source_file_is_named() {
    let project = Project::new("no_source", STORE);
    let build = Build::new("src/absent.rs").package_dir(project.dir.join("host"));
    let error = build.write_to(project.dir.join("ptx")).unwrap_err();
    assert!(matches!(error, Error::Io { path, .. } if path.ends_with("host/src/absent.rs")));
}
