//! `cargo xtask demo`

use std::fs;

use anyhow::Result;

use crate::process::Run;
use crate::workspace::{cargo, scratch};
use crate::{catalogue, driver};

const DEMO: &str = "run --package falchion-demo --profile";
const SHAPES: &str = "class,m,n,k,batch\nlarge,4096,4096,4096,1\n";

pub(crate) fn run() -> Result<()> {
    if !driver::gpu_is_present() {
        println!("No NVIDIA GPU was found, so the kernel runs on the emulator.");
        return cargo(DEMO).arg("demo").run();
    }
    if !catalogue::hash_is_current()? {
        eprintln!("warning: the kernels' sources have changed since `cargo xtask build-ptx` ran");
    }

    cargo(DEMO).arg("release").run()?;

    let shapes = scratch("demo-shapes.csv");
    fs::create_dir_all(scratch(""))?;
    fs::write(&shapes, SHAPES)?;
    cargo("run --release --package falchion-cli -- bench --shapes").arg(shapes).run()
}
