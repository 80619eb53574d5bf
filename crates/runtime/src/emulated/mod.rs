//! The emulator as a device.

mod machine;
mod options;

pub use options::EmulatorOptions;

use crate::{
    device::Device,
    driver::{
        Call, CaptureId, Clock, Driver, Event, Executable, Guard, Handle, Loaded, RawStream, Reach,
        StreamHandle, StreamKind, Transfer,
    },
    error::{DeviceError, Result},
    info::{Backend, DeviceInfo},
};
use falchion_arch::{
    Launch,
    tma::{TensorMap, TensorMapSpec},
};
use machine::{Kernel, Machine, Step, StepId};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

const MEMORY_BYTES: usize = 4 << 30;

impl Device {
    /// A device that runs kernels on the CPU and checks all that they do. It is a test bench.
    pub fn emulator() -> Self {
        Self::emulator_with(EmulatorOptions::default())
    }

    /// As [`emulator`](Self::emulator), with other options.
    pub fn emulator_with(options: EmulatorOptions) -> Self {
        let shared_kib = match (options.capability.major, options.capability.minor) {
            (..=7, _) => 64,
            (8, 0 | 7) => 163,
            (9..=11, _) => 227,
            _ => 99,
        };
        let info = DeviceInfo {
            name: "Falchion emulator".to_owned(),
            backend: Backend::Emulator,
            capability: options.capability,
            multiprocessors: options.cluster_groups.iter().sum(),
            shared_bytes_per_block: shared_kib << 10,
            l2_bytes: 0,
            memory_bytes: MEMORY_BYTES,
            driver: options.driver,
        };
        let machine = Arc::new(Mutex::new(Machine::new(options.schedule)));
        Self::new(info, Arc::new(Emulated { machine, cluster_groups: options.cluster_groups }))
    }
}

struct Emulated {
    machine: Arc<Mutex<Machine>>,
    cluster_groups: Vec<u32>,
}

struct Marker(Arc<Mutex<Machine>>, StepId);

struct Captured(Arc<Mutex<Machine>>, Vec<Kernel>);

impl Emulated {
    /// It runs a whole cluster however few its multiprocessors are.
    fn clusters_of(&self, blocks: u32) -> u32 {
        self.cluster_groups.iter().map(|group| group / blocks).sum::<u32>().max(1)
    }
}

impl Driver for Emulated {
    fn enter(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        work()
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let memory = &mut self.machine.lock().memory;
        if bytes > MEMORY_BYTES - memory.allocated_bytes() {
            return Err(DeviceError::OutOfMemory { bytes });
        }
        memory.try_allocate(bytes).ok_or(DeviceError::OutOfMemory { bytes })
    }

    unsafe fn free(&self, address: u64) {
        self.machine.lock().memory.free(address);
    }

    /// A kernel's access to any other is a fault, which says more.
    fn reach_of(&self, _: u64) -> Result<Reach> {
        Ok(Reach::Own)
    }

    unsafe fn transfer(&self, stream: RawStream, address: u64, transfer: Transfer) -> Result<()> {
        let mut machine = self.machine.lock();
        machine.synchronize(stream.handle())?;
        let done = match transfer {
            Transfer::Write(bytes) => machine.memory.write(address, bytes),
            Transfer::Zero(bytes) => machine.memory.fill(address, bytes, 0),
            Transfer::Read(bytes) => machine.memory.read(address, bytes),
        };
        done.map_err(|access| DeviceError::Driver {
            action: "a transfer",
            message: access.to_string(),
        })
    }

    fn create_stream(&self, kind: StreamKind) -> Result<StreamHandle> {
        // SAFETY: a stream here is only a number, which is never used again.
        Ok(unsafe { StreamHandle::new(self.machine.lock().new_stream(kind), Some(Box::new(()))) })
    }

    fn synchronize(&self, stream: RawStream) -> Result<()> {
        self.machine.lock().synchronize(stream.handle())
    }

    fn record(&self, stream: RawStream, _: Clock) -> Result<Arc<dyn Event>> {
        let id = self.machine.lock().push(stream.handle(), Step::Mark);
        Ok(Arc::new(Marker(self.machine.clone(), id)))
    }

    unsafe fn record_foreign(&self, _: Handle, _: RawStream) -> Result<()> {
        Err(DeviceError::Foreign { what: "event" })
    }

    /// Nothing runs until it is waited for.
    fn hold(&self, _: RawStream) -> Result<Guard> {
        Ok(Box::new(()))
    }

    fn capture_of(&self, stream: RawStream) -> Result<Option<CaptureId>> {
        let is_captured = self.machine.lock().captures.contains_key(&stream.handle());
        Ok(is_captured.then_some(CaptureId(stream.handle().0 as u64)))
    }

    /// No other library can begin a capture here.
    fn keep_in_graph(&self, _: RawStream, _: Guard) -> Result<()> {
        Err(DeviceError::Foreign { what: "capture" })
    }

    fn begin_capture(&self, stream: RawStream) -> Result<()> {
        self.machine.lock().captures.insert(stream.handle(), Vec::new());
        Ok(())
    }

    fn end_capture(&self, stream: RawStream) -> Result<Box<dyn Executable>> {
        let kernels = self.machine.lock().captures.remove(&stream.handle());
        Ok(Box::new(Captured(self.machine.clone(), kernels.expect("its capture was begun"))))
    }

    fn encode(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        Ok(spec.encode_for_emulator())
    }

    fn readdress(&self, map: &mut TensorMap, address: u64) -> Result<()> {
        let spec = TensorMapSpec::decode(map).ok_or(DeviceError::Foreign { what: "tensor map" })?;
        *map = TensorMapSpec { address, ..spec }.encode_for_emulator();
        Ok(())
    }

    fn load(&self, launch: &'static Launch) -> Result<Loaded> {
        let resident_clusters = self.clusters_of(launch.cluster);
        Ok(Loaded { function: Handle::default(), resident_clusters })
    }

    fn resident_clusters(&self, _: &Launch, _: Loaded, blocks: u32) -> Result<u32> {
        Ok(self.clusters_of(blocks))
    }

    unsafe fn launch(&self, stream: RawStream, call: Call) -> Result<()> {
        let kernel = Kernel { name: call.launch.name, emulation: (call.emulation)() };
        let mut machine = self.machine.lock();
        match machine.captures.get_mut(&stream.handle()) {
            Some(captured) => captured.push(kernel),
            None => _ = machine.push(stream.handle(), Step::Run(kernel)),
        }
        Ok(())
    }
}

impl Event for Marker {
    fn delay(&self, stream: RawStream) -> Result<()> {
        self.0.lock().push(stream.handle(), Step::Await(self.1));
        Ok(())
    }

    fn is_over(&self) -> bool {
        !self.0.lock().is_pending(self.1)
    }

    fn wait(&self) -> Result<()> {
        self.0.lock().finish(self.1);
        Ok(())
    }

    fn since(&self, _: &dyn Event) -> Result<Option<Duration>> {
        Ok(None)
    }
}

impl Executable for Captured {
    unsafe fn launch(&mut self, stream: RawStream) -> Result<()> {
        let mut machine = self.0.lock();
        self.1.iter().for_each(|it| _ = machine.push(stream.handle(), Step::Run(it.clone())));
        Ok(())
    }
}
