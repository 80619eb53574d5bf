//! SwiGLU as a pass of its own, which is what fusing it saves.

use falchion::{Activation, Float, bf16};
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, entry, thread};

/// What one thread reads and writes, each in one instruction.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Buffers {
    pub(crate) pairs: GlobalPtr<[[bf16; 2]; 4]>,
    pub(crate) outputs: GlobalPtr<[bf16; 4]>,
}

pub(crate) struct Gate;

impl Kernel for Gate {
    type Params = Buffers;
    type Shared = ();
    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = 512;

    unsafe fn run(buffers: Param<'_, Buffers>, _: SharedPtr<()>) {
        let me = thread::index_1d().into();
        let swiglu = |[gate, up]: [bf16; 2]| {
            bf16::round_from(Activation::Silu.apply(gate.as_f32()) * up.as_f32())
        };
        // SAFETY: the caller has an item of each buffer for each thread.
        unsafe { buffers.outputs.add(me).write(buffers.pairs.add(me).read().map(swiglu)) };
    }
}

entry! { pub(crate) swiglu_pass: Gate; }
