//! All that is compiled for the GPU.

pub(crate) mod arg_max;
pub(crate) mod distance;
#[allow(dead_code, reason = "only the timing launches it, which needs a GPU")]
pub(crate) mod empty;
pub(crate) mod fp8_output;
#[allow(dead_code, reason = "only the timing launches it, which needs a GPU")]
pub(crate) mod gate;
pub(crate) mod pre_activation;
pub(crate) mod residual_norm;
pub(crate) mod rotary;
pub(crate) mod soft_cap;
pub(crate) mod softmax;
#[path = "../swiglu/src/kernels.rs"]
pub(crate) mod swiglu;
pub(crate) mod triangle;
