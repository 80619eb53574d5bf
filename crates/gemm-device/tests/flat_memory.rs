//! A server that meets ever new token counts does not grow.

use falchion_gemm_device::{Error, Gemm};
use falchion_numeric::bf16;
use falchion_runtime::Device;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<std::alloc::System> = &INSTRUMENTED_SYSTEM;

#[test]
fn the_plans_that_are_kept_are_bounded() -> Result<(), Error> {
    const SHAPES: usize = 2500;
    let device = Device::emulator();
    let (x, w) = (device.zeros::<bf16>((3 * SHAPES, 8))?, device.zeros::<bf16>((8, 8))?);
    let (mut y, stream) = (device.zeros::<bf16>((3 * SHAPES, 8))?, device.stream()?);
    let mut bytes_after = |first: usize| -> Result<usize, Error> {
        // A capture plans each launch, and runs none.
        stream.capture(|stream| {
            (first..first + SHAPES).try_for_each(|last| {
                let gemm = Gemm::new(x.view().slice(..=last, ..)?, w.t());
                gemm.launch(y.view_mut().slice(..=last, ..)?, stream)
            })
        })?;
        Ok(HEAP.stats().bytes_allocated - HEAP.stats().bytes_deallocated)
    };
    let [full, _, later] = [bytes_after(0)?, bytes_after(SHAPES)?, bytes_after(2 * SHAPES)?];
    assert!(later < full + full / 10 && later < 16 << 20, "{full} bytes, and then {later}");
    Ok(())
}
