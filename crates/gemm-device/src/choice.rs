//! One way to compute a GEMM, and what the cost model expects of it.

use crate::{
    catalogue::KernelInfo,
    cost::{Constants, Estimate, Factors, Model},
};
use falchion_gemm_kernel::{Schedule, Tiling, host::Sharing};
use std::{fmt, time::Duration};

/// One way to compute a GEMM: a kernel, and how the work is dealt out to it.
///
/// Its [`Display`](fmt::Display) explains the estimate, on one line.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub(crate) kernel: KernelInfo,
    pub(crate) is_transposed: bool,
    pub(crate) schedule: Schedule,
    pub(crate) estimate: Estimate,
    /// What that was made from.
    pub(crate) basis: (Model, Sharing),
    pub(crate) measured: Option<Duration>,
}

impl Choice {
    /// The kernel that sums the products.
    pub fn kernel(&self) -> &KernelInfo {
        &self.kernel
    }

    /// The width, cluster and stages that it gives a [dynamic](KernelInfo::is_dynamic) kernel.
    pub fn tiling(&self) -> Option<Tiling> {
        self.basis.0.arrangement().kernel.tiling()
    }

    /// How the tiles are shared out. It may cut them less than was asked for.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// Whether the kernel computes Bᵀ·Aᵀ, so that its tile's m lies along D's n.
    pub fn is_transposed(&self) -> bool {
        self.is_transposed
    }

    /// The time of one launch among many, with operands that are not in L2. The model has an H100's
    /// rates, so on another GPU this only ranks the choices.
    pub fn estimate(&self) -> Duration {
        Duration::from_secs_f64(self.estimate.total() * 1e-6)
    }

    /// Its time in a short burst, in microseconds, had the model these `constants`. It is for fitting them.
    #[doc(hidden)]
    pub fn estimate_with(&self, constants: &Constants) -> f64 {
        let (model, sharing) = &self.basis;
        model.estimate(sharing, constants, &Factors::BURST).total()
    }

    /// The time of one launch, if it was [tuned](crate::Gemm::tune) on a GPU.
    pub fn measured(&self) -> Option<Duration> {
        self.measured
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transposed = if self.is_transposed { " transposed" } else { "" };
        write!(f, "{}{transposed}", self.kernel.name())?;
        self.tiling().iter().try_for_each(|tiling| write!(f, ", {tiling}"))?;
        write!(f, ", {}: {}", self.schedule, self.estimate)?;
        match self.measured {
            Some(time) => write!(f, "; measured {:.1} µs", time.as_secs_f64() * 1e6),
            None => Ok(()),
        }
    }
}
