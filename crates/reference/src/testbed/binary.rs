//! The test of a 1-bit kernel, in one call.

use super::{Case, Failure, Fill, Placement};
use falchion_gemm_device::{BitOp, KernelInfo};
use falchion_numeric::bin1;
use falchion_runtime::Device;

/// A kernel to test, and the device to run it on.
#[derive(Clone, Copy, Debug)]
pub struct Testbed<'a> {
    device: &'a Device,
    kernel: &'a KernelInfo,
}

impl<'a> Testbed<'a> {
    /// For any of [`kernels`](falchion_gemm_device::kernels).
    pub fn new(device: &'a Device, kernel: &'a KernelInfo) -> Self {
        Self { device, kernel }
    }

    /// Computes D = alpha·A·B + beta·C in `i32`, from `k` random bits in each row of A and column of
    /// B and a C without zeros, and requires every bit of D to be the host's. It does so under each
    /// way of combining bits that the kernel has. A kernel for another type is refused.
    ///
    /// ```
    /// use falchion_reference::Testbed;
    ///
    /// let device = falchion_runtime::Device::emulator();
    /// for kernel in falchion_gemm_device::kernels() {
    ///     let outcome = Testbed::new(&device, kernel).run_binary_gemm(32, 32, 250, 1, 2);
    ///     assert_eq!(outcome.is_ok(), !kernel.bit_ops().is_empty(), "{outcome:?}");
    /// }
    /// ```
    pub fn run_binary_gemm(
        &self,
        m: usize,
        n: usize,
        k: usize,
        alpha: i32,
        beta: i32,
    ) -> Result<(), Failure> {
        let odd = |[_, row, column]: [usize; 3]| ((row * n + column) % 1009) as f64 * 2.0 - 1009.0;
        let case = Case::new(m, n, k).kernel(self.kernel.name()).alpha(alpha);
        let case = case.c(beta, Fill::With(&odd), Placement::ROWS);
        let bit_ops = match self.kernel.bit_ops() {
            [] => &[BitOp::Xor],
            bit_ops => bit_ops,
        };
        bit_ops.iter().try_for_each(|&op| case.bit_op(op).run::<bin1, i32>(self.device).map(drop))
    }
}
