//! All that is compiled for the GPU.

pub(crate) mod distance;
#[allow(dead_code, reason = "only the timing launches it, which needs a GPU")]
pub(crate) mod empty;
#[allow(dead_code, reason = "only the timing launches it, which needs a GPU")]
pub(crate) mod gate;
pub(crate) mod pre_activation;
pub(crate) mod softmax;
#[path = "../swiglu/src/kernels.rs"]
pub(crate) mod swiglu;
