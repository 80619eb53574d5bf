//! Conformance of the matrix instructions, of `cp.async`, and of `thread` and `warp`.
//!
//! Each instruction is a test of its own, which holds both backends to values worked out here.

mod async_copy;
mod mma;
mod numbers;
mod sparse;
mod threads;
mod wgmma;
mod wmma;

use crate::{
    harness::{Outcome, Suite},
    kernels::{Choice, Io},
};
use bytemuck::{Pod, pod_collect_to_vec};
use falchion::{Device, EmulatorOptions, Matrix};
use falchion_arch::{Entry, GlobalPtr};

pub(crate) fn add(suite: &mut Suite) {
    async_copy::add(suite);
    mma::add(suite);
    threads::add(suite);
    wgmma::add(suite);
    wmma::add(suite);
}

/// One of the things that a kernel can do.
#[derive(Clone, Copy)]
struct Subject {
    kernel: &'static Entry<Choice>,
    number: u32,
}

impl Subject {
    /// Adds a test that runs under several seeds, and on a GPU that has the kernel's target.
    fn add(
        self,
        suite: &mut Suite,
        name: &str,
        test: impl Fn(&Device, Self) -> Outcome + Copy + Send + 'static,
    ) {
        let name = format!("instructions::{name}");
        suite.on_host(&format!("{name}::emulator"), move || {
            let device = |seed| Device::emulator_with(EmulatorOptions::default().seed(seed));
            (0..3).try_for_each(|seed| test(&device(seed), self))
        });
        suite.on_gpu_for(self.kernel.launch.target, &name, move |gpu| test(gpu, self));
    }

    /// What the kernel makes of `output`.
    fn run<I: Pod, O: Pod>(
        self,
        device: &Device,
        blocks: [u32; 3],
        input: &[I],
        output: &[O],
    ) -> Outcome<Vec<O>> {
        let upload = |words: Vec<f32>| device.upload(&words, (1, words.len()));
        let input = upload(pod_collect_to_vec(input))?;
        let output = upload(pod_collect_to_vec(output))?;
        let pointer = |words: &Matrix<f32>| GlobalPtr::new(words.view().address());
        let io = Io { input: pointer(&input), output: pointer(&output) };
        let (choice, stream) = (Choice { io, number: self.number }, device.default_stream());
        // SAFETY: each test sizes its buffers for its kernel, which the emulator confirms.
        unsafe { device.load(self.kernel)?.launch(&stream, blocks, &choice) }?;
        stream.synchronize()?;
        Ok(pod_collect_to_vec(&output.download()?))
    }
}

/// Fails with the first few of the `differences`, if there are any.
fn report(differences: impl IntoIterator<Item = String>) -> Outcome {
    let differences: Vec<_> = differences.into_iter().collect();
    if differences.is_empty() {
        return Ok(());
    }
    let shown = &differences[..differences.len().min(12)];
    Err(format!("{} differences, such as:\n{}", differences.len(), shown.join("\n")).into())
}
