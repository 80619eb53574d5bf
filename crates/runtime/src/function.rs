//! Loading and launching kernels.

use crate::{
    Device, DeviceError, Stream,
    driver::{Call, Loaded},
    error::Result,
};
use falchion_arch::{Entry, trace};

/// A kernel that one device is ready to run.
#[derive(Debug)]
pub struct Function<P: 'static> {
    device: Device,
    entry: &'static Entry<P>,
    loaded: Loaded,
}

impl Device {
    /// Makes a kernel ready. On a GPU the first call compiles its PTX, and later calls are quick.
    pub fn load<P>(&self, entry: &'static Entry<P>) -> Result<Function<P>> {
        self.info().check_runs(&entry.launch)?;
        Ok(Function { device: self.clone(), entry, loaded: self.driver().load(&entry.launch)? })
    }
}

impl<P> Function<P> {
    /// How many of its clusters, or blocks if it has none, the device holds at once.
    pub fn resident_clusters(&self) -> u32 {
        self.loaded.resident_clusters
    }

    /// Queues the kernel on `stream`, with this many `blocks` along x, y and z. The emulator runs
    /// it at once, and returns its fault if it makes one.
    ///
    /// # Safety
    /// `params` and `blocks` are what the kernel asks for, and the memory that they name stays so
    /// until it has run. The kernel holds no pinned value across an instruction.
    pub unsafe fn launch(&self, stream: &Stream, blocks: [u32; 3], params: &P) -> Result<()> {
        if *stream.device() != self.device {
            return Err(DeviceError::Foreign { what: "stream" });
        }
        trace!("launching {} in {blocks:?} blocks", self.entry.launch.name);
        let emulate = |options: &_, memory: &mut _| {
            let emulate = self.entry.emulate.expect("the emulator's feature compiles host copies");
            // SAFETY: Falchion's kernels pin nothing, and suspend only in their own instructions. For any
            // other, it is the caller's promise.
            unsafe { emulate(options, blocks, memory, params) }
        };
        let call = Call {
            launch: &self.entry.launch,
            loaded: self.loaded,
            blocks,
            params: std::ptr::from_ref(params).cast(),
            emulate: &emulate,
            stream: stream.handle,
        };
        // SAFETY: the caller's promise; and the function and stream are this device's.
        unsafe { self.device.driver().launch(call) }
    }
}
