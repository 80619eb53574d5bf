//! `cargo xtask test`

use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Run;
use crate::python::Python;
use crate::toolchain::Toolchain;
use crate::workspace::cargo;
use crate::{catalogue, driver, workspace};

pub(crate) fn run() -> Result<()> {
    let has_gpu = driver::gpu_is_present();
    let mut skipped = Vec::new();
    let mut failed = Vec::new();

    let toolchain = match Toolchain::prepare() {
        Ok(toolchain) => Some(toolchain),
        Err(error) if has_gpu => return Err(error),
        Err(error) => {
            skipped.push(format!("Tests that compile kernels were skipped: {error:#}."));
            None
        }
    };

    // Cargo unifies the features of the packages that it builds together, so each gets its own run.
    // But each set of features compiles the kernels' host copies again, which takes a minute, so the
    // packages that hold those are only checked alone.
    let packages = workspace::packages()?;
    let (upper, lower): (Vec<_>, Vec<_>) =
        packages.iter().partition(|package| package.reaches("falchion-kernels", &packages));
    for package in lower {
        let mut test = cargo("test --no-fail-fast --package");
        test.arg(&package.name);
        if let ("falchion-build", Some(toolchain)) = (&*package.name, &toolchain) {
            // The tests that it ignores by default are those that need these tools.
            test.envs(toolchain.environment()).args(["--", "--include-ignored"]);
            if toolchain.ptxas.is_none() {
                test.args(["--skip", "with_ptxas"]);
                skipped.push("Tests of the ptxas checks were skipped: there is no ptxas.".into());
            }
        }
        if test.run().is_err() {
            failed.push(package.name.clone());
        }
    }

    let mut together = cargo("test --no-fail-fast");
    for package in &upper {
        together.args(["--package", &package.name]);
        if cargo("check --all-targets --package").arg(&package.name).run().is_err() {
            failed.push(format!("{} (alone)", package.name));
        }
    }
    if together.run().is_err() {
        failed.push("the packages from falchion-kernels up".to_owned());
    }

    // With `--tests` the features are the same as before, so only the extension is compiled.
    let mut extension = cargo("build --lib --tests");
    upper.iter().for_each(|package| _ = extension.args(["--package", &package.name]));
    match Python::prepare() {
        Ok(python) if extension.run().and_then(|()| python.test()).is_ok() => (),
        Ok(_) => failed.push("the Python package".to_owned()),
        Err(error) => skipped.push(format!("The Python package's tests were skipped: {error:#}.")),
    }

    if cargo("test --package falchion-arch --features trace --test trace").run().is_err() {
        failed.push("falchion-arch (trace)".to_owned());
    }

    // The same packages as before, so that nothing is compiled again.
    let mut outside = cargo("test --test outside");
    upper.iter().for_each(|package| _ = outside.args(["--package", &package.name]));
    outside.args(["--", "--ignored", "--skip", "for_a_release"]);
    match &toolchain {
        Some(toolchain) => outside.envs(toolchain.environment()),
        None => outside.args(["--skip", "swiglu"]),
    };
    if outside.run().is_err() {
        failed.push("the crates outside the workspace".to_owned());
    }

    match toolchain {
        Some(toolchain) if has_gpu => {
            let gpu = [driver::link_variable()?, catalogue::from_working_tree(&toolchain)?];
            for package in packages.iter().filter(|package| package.has_cuda_feature()) {
                if package.name == "falchion-candle" && !has_nvcc() {
                    skipped.push("The candle binding's GPU tests were skipped: no nvcc.".into());
                    continue;
                }
                let mut test = cargo("test --no-fail-fast --features cuda --package");
                test.arg(&package.name).envs(toolchain.environment()).envs(gpu.clone());
                test.env("FALCHION_TEST_BACKEND", "cuda");
                if test.run().is_err() {
                    failed.push(format!("{} (cuda)", package.name));
                }
            }
        }
        _ => skipped.push("GPU tests were skipped: no NVIDIA GPU was found.".into()),
    }

    if failed.is_empty() {
        println!("The tests of all {} packages passed.", packages.len());
    }
    for line in skipped {
        println!("{line}");
    }
    ensure!(failed.is_empty(), "tests failed in {}", failed.join(", "));
    Ok(())
}

/// candle compiles its own kernels with it.
fn has_nvcc() -> bool {
    Command::new("nvcc").arg("--version").output().is_ok_and(|it| it.status.success())
}
