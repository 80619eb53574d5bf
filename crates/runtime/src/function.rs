//! Loading and launching kernels.

use crate::{
    device::Device,
    driver::{Call, Driver, Emulation, Loaded, RawStream},
    error::{DeviceError, Result},
    info::Backend,
    launch_list,
    order::Mode,
    region::Owner,
    stream::Stream,
    submission::{Encoder, Submission},
};
use falchion_arch::{Blocks, Entry, Launch, trace};
use parking_lot::Mutex;
use std::{fmt, iter, num::NonZero, panic::resume_unwind, ptr, sync::Arc, thread};

/// A kernel that one device is ready to run.
pub struct Function<P: 'static> {
    driver: Arc<dyn Driver>,
    entry: &'static Entry<P>,
    loaded: Loaded,
}

/// A kernel's parameters, on their way to whichever thread emulates it or launches it again.
#[derive(Clone, Copy)]
struct Bytes<P>(P);

impl<P> Bytes<P> {
    /// A closure that named the field would capture only that.
    fn get(&self) -> &P {
        &self.0
    }
}

// SAFETY: only the kernel sees them, and it runs as it would on a GPU, where they are plain bytes.
unsafe impl<P: Copy> Send for Bytes<P> {}
// SAFETY: nothing writes them.
unsafe impl<P: Copy> Sync for Bytes<P> {}

impl Device {
    /// Makes a kernel ready. On a GPU the first call may compile its PTX, which holds up only those
    /// who need the same kernel. Later calls are quick.
    pub fn load<P>(&self, entry: &'static Entry<P>) -> Result<Function<P>> {
        self.info().check_runs(&entry.launch)?;
        let loaded = self.driver().load(&entry.launch)?;
        Ok(Function { driver: self.driver().clone(), entry, loaded })
    }

    /// Loads these `kernels` now, on all cores, so that no later launch stalls for one.
    /// `Gemm::kernels` names those that a GEMM needs at any size, and an [`Entry`] has its own.
    pub fn preload(&self, kernels: impl IntoIterator<Item = &'static Launch>) -> Result<()> {
        let queue = Mutex::new(Vec::from_iter(kernels));
        let load =
            |kernel| self.info().check_runs(kernel).and_then(|()| self.driver().load(kernel));
        let work = || iter::from_fn(|| queue.lock().pop()).try_for_each(|it| load(it).map(drop));
        let threads =
            thread::available_parallelism().map_or(1, NonZero::get).min(queue.lock().len());
        thread::scope(|scope| {
            let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
            workers.into_iter().try_for_each(|it| it.join().unwrap_or_else(|it| resume_unwind(it)))
        })
    }
}

impl<P: Copy> Function<P> {
    /// How many of its clusters, or blocks if it has none, the device holds at once.
    pub fn resident_clusters(&self) -> u32 {
        self.loaded.resident_clusters
    }

    /// The same for a kernel that leaves the size of its clusters to each launch, if that is so many
    /// `blocks`, of up to 8. Fewer multiprocessors can join large clusters than small ones.
    pub fn resident_clusters_of(&self, blocks: u32) -> Result<u32> {
        self.driver.resident_clusters(&self.entry.launch, self.loaded, blocks)
    }

    /// Queues the kernel on `stream`, with this many `blocks` along x, y and z. The emulator runs
    /// it at once, and returns its fault if it makes one.
    ///
    /// Downloads, `run` and drops wait for it. Launches on other streams do not: for that, name its
    /// memory in a [`Submission`].
    ///
    /// # Safety
    /// `params` and `blocks` are what the kernel asks for. The memory that they name stays so until
    /// it has run, and for as long as a graph that has captured it may be launched.
    pub unsafe fn launch(&self, stream: &Stream, blocks: [u32; 3], params: &P) -> Result<()> {
        let mut submission = Submission::new(stream.device());
        submission.access(Owner::Unknown, Mode::Write);
        // SAFETY: the parameters suit the kernel, and their memory stays live until it has run.
        // The submission counts it as a write to memory of any owner.
        submission.launch(stream, |encoder| unsafe { self.encode(encoder, blocks, params) })?;
        match stream.device().info().backend {
            Backend::Emulator => self.driver.synchronize(RawStream::NULL),
            Backend::Cuda => Ok(()),
        }
    }

    /// Adds the kernel to a [`Submission`]. On the emulator, whatever waits for it gets its fault.
    ///
    /// # Safety
    /// `params` and `blocks` are what the kernel asks for. It touches only the submission's scratch
    /// memory and the elements of the views that were named to that, in the ways named.
    pub unsafe fn encode(&self, encoder: &Encoder, blocks: [u32; 3], params: &P) -> Result<()> {
        // SAFETY: the parameters suit the kernel, and so the blocks that it declares.
        unsafe { self.encode_blocks(encoder, self.entry.launch.blocks(blocks), params) }
    }

    /// As [`encode`](Self::encode), for a launch that chooses its clusters and its shared memory.
    ///
    /// # Safety
    /// As for `encode`, with `params` that were prepared for these `blocks`.
    pub unsafe fn encode_blocks(
        &self,
        encoder: &Encoder,
        blocks: Blocks,
        params: &P,
    ) -> Result<()> {
        if !Arc::ptr_eq(encoder.driver, &self.driver) {
            return Err(DeviceError::Foreign { what: "stream" });
        }
        let Entry { launch, emulate, .. } = self.entry;
        trace!("launching {} in {:?} blocks", launch.name, blocks.counts);
        let emulation = || -> Emulation {
            let emulate = emulate.expect("the emulator's feature compiles host copies");
            let params = Bytes(*params);
            // SAFETY: this is a copy of parameters that suit the kernel, with the same `blocks`.
            Arc::new(move |options, memory| unsafe {
                emulate(options, blocks, memory, params.get())
            })
        };
        let (loaded, raw) = (self.loaded, ptr::from_ref(params).cast());
        let call = Call { launch, loaded, blocks, params: raw, emulation: &emulation };
        // SAFETY: this driver loaded the kernel, and the parameters lead only to the submission's memory.
        unsafe { self.driver.launch(encoder.stream, call) }?;
        launch_list::keep(|| {
            let (function, params) =
                (Self { driver: self.driver.clone(), ..*self }, Bytes(*params));
            // SAFETY: whoever encodes the list vouches for the memory, as our caller has.
            Arc::new(move |encoder| unsafe {
                function.encode_blocks(encoder, blocks, params.get())
            })
        });
        Ok(())
    }
}

impl<P> fmt::Debug for Function<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.entry.launch.name).finish()
    }
}
