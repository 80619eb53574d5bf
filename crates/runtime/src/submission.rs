//! Queuing work in order with all other work on the same memory.

use crate::{
    capture::{Use, own},
    device::Device,
    driver::{Clock, Driver, RawStream},
    error::{DeviceError, Result},
    memory::{Allocation, scratch_size},
    order::{Mode, Queue, drain_at_exit, event_after},
    region::{Owner, Region},
    stream::{self, Stream},
};
use smallvec::SmallVec;
use std::{fmt, sync::Arc, time::Duration};

/// Enough for any GEMM, without allocating.
type Few<T> = SmallVec<[T; 12]>;

/// The memory that some launches use. It is what a safe launcher of kernels is built on.
///
/// Their stream waits for what other streams are doing to that memory, and later work waits for
/// them. The memory is not freed before they are over, nor while a graph has them.
///
/// ```
/// # use falchion_runtime::{Device, DeviceError, Submission};
/// # let device = Device::emulator();
/// # let (x, mut y) = (device.zeros::<f32>((1, 8))?, device.zeros::<f32>((1, 8))?);
/// let (x, y) = (x.view().region(), y.view_mut().region());
/// Submission::new(&device).read(x).write(y).scratch(1024).launch(&device.stream()?, |encoder| {
///     let params = [x.address(), y.address(), encoder.scratch()];
///     // unsafe { function.encode(encoder, blocks, &params) }
///     Ok::<(), DeviceError>(())
/// })?;
/// # Ok::<(), DeviceError>(())
/// ```
#[derive(Debug)]
pub struct Submission<'a> {
    device: &'a Device,
    accesses: Few<(Owner<'a>, Mode)>,
    scratch_bytes: usize,
    has_foreign_region: bool,
}

/// Takes the launches of a [`Submission`], by [`Function::encode`](crate::Function::encode).
pub struct Encoder<'a> {
    pub(crate) driver: &'a Arc<dyn Driver>,
    pub(crate) stream: RawStream<'a>,
    scratch: u64,
}

impl<'a> Submission<'a> {
    /// One that uses nothing yet.
    pub fn new(device: &'a Device) -> Self {
        Self { device, accesses: Few::new(), scratch_bytes: 0, has_foreign_region: false }
    }

    /// Its launches read this.
    pub fn read(&mut self, region: Region<'a>) -> &mut Self {
        self.has_foreign_region |= region.device != self.device;
        self.access(region.owner, Mode::Read)
    }

    /// Its launches write this, and may read it.
    pub fn write(&mut self, region: Region<'a>) -> &mut Self {
        self.has_foreign_region |= region.device != self.device;
        self.access(region.owner, Mode::Write)
    }

    /// They need this many `bytes` of [scratch memory](Encoder::scratch), which the device lends.
    pub fn scratch(&mut self, bytes: usize) -> &mut Self {
        self.scratch_bytes = bytes;
        self
    }

    pub(crate) fn access(&mut self, owner: Owner<'a>, mode: Mode) -> &mut Self {
        self.accesses.push((owner, mode));
        self
    }

    /// Queues the launches of `work` on `stream`, and returns at once. `work` must not use the same
    /// matrices in any other way, since it would wait for itself.
    pub fn launch<E: From<DeviceError>>(
        &self,
        stream: &Stream,
        work: impl FnOnce(&Encoder) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        erased(work, |work| self.launch_erased(stream, work))
    }

    /// As [`launch`](Self::launch), on a stream of the device's own; and waits for them.
    pub fn run<E: From<DeviceError>>(
        &self,
        work: impl FnOnce(&Encoder) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        erased(work, |work| self.run_erased(work))
    }

    fn launch_erased(&self, stream: &Stream, work: &mut dyn FnMut(&Encoder)) -> Result<()> {
        let driver = self.checked_driver()?;
        if stream.device() != self.device {
            return Err(DeviceError::Foreign { what: "stream" });
        }
        let allocate = |bytes| self.device.allocate(bytes);
        if let Some(capture) = own::current(driver) {
            if capture.named.raw() != stream.queue.raw() {
                return Err(DeviceError::Capturing { forbidden: "a launch on another stream" });
            }
            self.refuse_unmapped()?;
            let (stream, mut recording) = (capture.private.raw(), capture.recording.borrow_mut());
            self.uses_to_capture()?.into_iter().for_each(|it| recording.hold(it));
            let scratch = recording.scratch(stream.handle(), self.scratch_bytes, allocate)?;
            drop(recording);
            work(&Encoder { driver, stream, scratch });
            return Ok(());
        }
        let mut submit = |queue: &Queue| {
            let stream = queue.raw();
            let Some(id) = driver.capture_of(stream)? else { return self.enqueue(queue, work) };
            let uses = self.uses_to_capture()?;
            let capture = self.device.0.captures.get(driver, queue, id)?;
            let mut capture = capture.lock();
            let scratch =
                capture.recording.scratch(stream.handle(), self.scratch_bytes, allocate)?;
            capture.add(queue, &uses, || work(&Encoder { driver, stream, scratch }))
        };
        driver.enter(&mut || stream.with_queue(&mut submit))
    }

    fn run_erased(&self, work: &mut dyn FnMut(&Encoder)) -> Result<()> {
        let driver = self.checked_driver()?;
        own::forbid(
            driver,
            "a call that waits: `run`, `tune`, `zeros`, or a copy to or from the host",
        )?;
        let may_be_in_use = |&(owner, _): &(Owner, _)| match owner {
            Owner::Own(allocation) => allocation.is_exposed(),
            Owner::Foreign { .. } => false,
            Owner::Unknown | Owner::Unmapped => true,
        };
        if self.accesses.iter().any(may_be_in_use) {
            self.device.0.heap.wait_for_untracked()?;
        }
        // Even a failure may have queued a part of the work.
        let mut run = |queue: &Queue| self.enqueue(queue, work).and(queue.synchronize());
        driver.enter(&mut || self.device.with_private_queue(&mut run))
    }

    fn checked_driver(&self) -> Result<&'a Arc<dyn Driver>> {
        if self.has_foreign_region {
            return Err(DeviceError::Foreign { what: "matrix" });
        }
        Ok(self.device.driver())
    }

    /// Only another library's graph can give memory to an address that has none.
    fn refuse_unmapped(&self) -> Result<()> {
        let has_any = self.accesses.iter().any(|it| matches!(it.0, Owner::Unmapped));
        if has_any { Err(DeviceError::Foreign { what: "pointer" }) } else { Ok(()) }
    }

    fn own_uses(&self) -> impl Iterator<Item = Use<'a>> {
        self.accesses.iter().filter_map(|&(owner, mode)| match owner {
            Owner::Own(allocation) if allocation.bytes > 0 => Some((allocation, mode)),
            _ => None,
        })
    }

    fn uses_to_capture(&self) -> Result<Few<Use<'a>>> {
        if self.accesses.iter().any(|it| matches!(it.0, Owner::Foreign { .. })) {
            return Err(DeviceError::BorrowedInCapture);
        }
        Ok(self.own_uses().collect())
    }

    /// For a stream that is not being captured.
    fn enqueue(&self, queue: &Queue, work: &mut dyn FnMut(&Encoder)) -> Result<()> {
        self.refuse_unmapped()?;
        let (pool, bytes) = (&self.device.0.scratch, self.scratch_bytes);
        if bytes == 0 {
            return self.enqueue_with(queue, None, work);
        }
        let allocate = || self.device.allocate(scratch_size(bytes));
        let scratch = pool.take(bytes, queue.timeline()).map_or_else(allocate, Ok)?;
        let queued = self.enqueue_with(queue, Some(&scratch), work);
        pool.put(scratch);
        queued
    }

    fn enqueue_with(
        &self,
        queue: &Queue,
        scratch: Option<&Arc<Allocation>>,
        work: &mut dyn FnMut(&Encoder),
    ) -> Result<()> {
        let (driver, stream) = (self.device.driver(), queue.raw());
        let mut uses = Few::<Use>::from_iter(scratch.map(|it| (it, Mode::Write)));
        self.own_uses().for_each(|it| uses.push(it));
        // Taking the locks in one order keeps two threads from each holding what the other needs.
        uses.sort_unstable_by_key(|&(allocation, mode)| (allocation.address, mode == Mode::Read));
        uses.dedup_by_key(|(allocation, _)| allocation.address);
        let (mut reading, mut writing, mut replayers) = (Few::new(), Few::new(), Vec::new());
        for &(allocation, mode) in &uses {
            match mode {
                Mode::Read => reading.push(allocation.submitting.read()),
                Mode::Write => writing.push(allocation.submitting.write()),
            }
            let history = allocation.history.lock();
            let mut others = history.conflicts(mode).filter(|it| !it.is_on(queue.timeline()));
            others.try_for_each(|earlier| earlier.delay(stream))?;
            replayers.extend(history.replayers(mode));
        }
        // Another library's streams tell us nothing, so they wait for us as we do for them.
        let mut homes = Vec::new();
        let foreign = self.accesses.iter().filter_map(|&(owner, _)| match owner {
            Owner::Foreign { home, event } => Some((home, event)),
            _ => None,
        });
        for home in foreign.clone().map(|it| it.0).chain(replayers.iter().map(|it| it.0.raw())) {
            if home != stream && !homes.contains(&home) {
                event_after(&**driver, home, Clock::Without)?.delay(stream)?;
                homes.push(home);
            }
        }

        work(&Encoder { driver, stream, scratch: scratch.map_or(0, |it| it.address) });

        // Whoever has only lent a stream orders its work on bare addresses.
        let is_untracked = !queue.stream().is_borrowed()
            && self.accesses.iter().any(|it| matches!(it.0, Owner::Unknown));
        if is_untracked || !uses.is_empty() {
            let ticket = queue.ticket()?;
            uses.iter()
                .for_each(|(allocation, mode)| allocation.history.lock().note(&ticket, *mode));
            if is_untracked {
                self.device.0.heap.untracked.lock().note(&ticket, Mode::Read);
            }
        }
        if !homes.is_empty() {
            let end = driver.record(stream, Clock::Without)?;
            homes.into_iter().try_for_each(|home| end.delay(home))?;
        }
        // SAFETY: an `Owner`'s event is live for as long as this submission borrows it.
        let record = |(event, home)| unsafe { driver.record_foreign(event, home) };
        foreign.filter_map(|(home, event)| Some((event?, home))).try_for_each(record)
    }
}

/// Lets a function that is compiled once call `work`. It fails if either of them does.
fn erased<E: From<DeviceError>>(
    work: impl FnOnce(&Encoder) -> std::result::Result<(), E>,
    submit: impl FnOnce(&mut dyn FnMut(&Encoder)) -> Result<()>,
) -> std::result::Result<(), E> {
    let (mut work, mut outcome) = (Some(work), Ok(()));
    let submitted = submit(&mut |encoder| outcome = work.take().map_or(Ok(()), |it| it(encoder)));
    outcome?;
    Ok(submitted?)
}

impl<'a> Encoder<'a> {
    /// For launches whose order is all the caller's.
    pub(crate) fn bare(device: &'a Device, stream: RawStream<'a>) -> Self {
        drain_at_exit(device.driver(), stream);
        Self { driver: device.driver(), stream, scratch: 0 }
    }

    /// The address of the scratch memory that was asked for, which is aligned as a workspace is.
    /// It starts with any contents.
    pub fn scratch(&self) -> u64 {
        self.scratch
    }

    /// As [`Stream::time`], for the launches that `work` gives this encoder.
    pub fn time<E: From<DeviceError>>(
        &self,
        work: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Duration>, E> {
        own::forbid(self.driver, "timing")?;
        stream::time(&**self.driver, self.stream, work)
    }
}

impl fmt::Debug for Encoder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").field("scratch", &self.scratch).finish_non_exhaustive()
    }
}
