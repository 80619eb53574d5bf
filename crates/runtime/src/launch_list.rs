//! Launches that are kept with their parameters, to be made again.

use crate::{
    device::Device,
    driver::{Handle, RawStream},
    error::Result,
    submission::Encoder,
};
use std::{cell::RefCell, ffi::c_void, fmt, sync::Arc};

/// Encodes one kernel, with its blocks and its parameters.
pub(crate) type Kept = Arc<dyn Fn(&Encoder) -> Result<()> + Send + Sync>;

/// Kernels with their parameters, for a caller that meets the same addresses again and again.
///
/// Unlike a [`Graph`](crate::Graph), it is quick to make, and a graph can capture it. But it keeps no memory alive,
/// and puts none in order.
#[derive(Clone)]
pub struct LaunchList(Arc<[Kept]>);

thread_local! {
    /// The lists that are being made, the innermost last.
    static OPEN: RefCell<Vec<Vec<Kept>>> = const { RefCell::new(Vec::new()) };
}

/// Adds a launch to each list that this thread is making.
pub(crate) fn keep(launch: impl Fn() -> Kept) {
    // A thread that is ending makes none.
    _ = OPEN.try_with(|open| {
        let (mut open, mut kept) = (open.borrow_mut(), None);
        open.iter_mut().for_each(|list| list.push(kept.get_or_insert_with(&launch).clone()));
    });
}

impl LaunchList {
    /// Runs `work`, and lists the kernels that it launches from this thread, on any stream. Copies to and from
    /// the host are not listed.
    pub fn of<E>(
        work: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<Self, E> {
        OPEN.with_borrow_mut(|open| open.push(Vec::new()));
        let _open = scopeguard::guard((), |()| drop(OPEN.with_borrow_mut(Vec::pop)));
        work()?;
        Ok(OPEN.with_borrow(|open| Self(open[open.len() - 1].as_slice().into())))
    }

    /// Adds its kernels to a [`Submission`](crate::Submission).
    ///
    /// # Safety
    /// Each address that they were given is again of such a matrix or workspace. The submission names it, or else
    /// the caller keeps its uses in order. Only the device knows where the scratch memory that it lends is, so list
    /// `Gemm::launch_with` or `Plan::launch`, and not `Gemm::launch`.
    pub unsafe fn encode(&self, encoder: &Encoder) -> Result<()> {
        self.0.iter().try_for_each(|launch| launch(encoder))
    }

    /// Queues its kernels on a `CUstream`, as another library would, for little more than the driver's own time.
    ///
    /// # Safety
    /// As for [`encode`](Self::encode), with no submission. The stream is live and is of `device`, which outlives
    /// the kernels' work and any graph that captures it.
    pub unsafe fn launch_raw(&self, device: &Device, stream: *mut c_void) -> Result<()> {
        // SAFETY: the stream outlives the encoder, and keeps the uses of the memory in order.
        unsafe { self.encode(&Encoder::bare(device, RawStream::new(Handle::of(stream)))) }
    }
}

impl fmt::Debug for LaunchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaunchList").field("kernels", &self.0.len()).finish()
    }
}
