//! The emulator as a device.

use crate::{
    Backend, Device, DeviceError, DeviceInfo, DriverVersion,
    device::Shared,
    driver::{Call, Driver, Handle, Loaded},
    error::Result,
};
use falchion_arch::{
    Capability, Launch,
    emulator::{BadAccess, GlobalMemory, Options},
    tma::{TensorMap, TensorMapSpec},
};
use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

const MEMORY_BYTES: usize = 4 << 30;

/// Which GPU the emulator poses as, and how it orders its threads.
#[derive(Clone, Debug)]
#[must_use]
pub struct EmulatorOptions {
    capability: Capability,
    driver: DriverVersion,
    multiprocessors: u32,
    schedule: Options,
}

impl Default for EmulatorOptions {
    /// A Hopper GPU with 4 multiprocessors.
    fn default() -> Self {
        let schedule = Options::default();
        Self {
            capability: Capability { major: 9, minor: 0 },
            driver: DriverVersion::OLDEST,
            multiprocessors: schedule.resident_blocks,
            schedule,
        }
    }
}

impl EmulatorOptions {
    /// Poses as a GPU of this generation, with its shared memory.
    pub fn capability(self, major: u32, minor: u32) -> Self {
        Self { capability: Capability { major, minor }, ..self }
    }

    /// Poses as a driver for this CUDA release.
    pub fn driver(self, major: u32, minor: u32) -> Self {
        Self { driver: DriverVersion { major, minor }, ..self }
    }

    /// Has this many multiprocessors, from 1 to 1024, each of which holds one block.
    pub fn multiprocessors(self, count: u32) -> Self {
        let count = count.clamp(1, 1024);
        Self { multiprocessors: count, ..self }.resident_blocks(count)
    }

    /// Runs only this many blocks at once, as if other work held the rest of the multiprocessors.
    pub fn resident_blocks(mut self, count: u32) -> Self {
        self.schedule.resident_blocks = count;
        self
    }

    /// Chooses the order of blocks, threads and asynchronous work.
    pub fn seed(mut self, seed: u64) -> Self {
        self.schedule.seed = seed;
        self
    }

    /// Makes the barriers, waits and fences on this line do nothing, to see whether a kernel needs
    /// them. The file is matched by the end of its path.
    pub fn omit(mut self, file: &str, line: u32) -> Self {
        self.schedule.omit = Some((file.to_owned(), line));
        self
    }
}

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
            multiprocessors: options.multiprocessors,
            shared_bytes_per_block: shared_kib << 10,
            l2_bytes: 0,
            memory_bytes: MEMORY_BYTES,
            driver: options.driver,
        };
        let driver = Box::new(Emulated { options, memory: Mutex::default() });
        Self(Arc::new(Shared { info, driver }))
    }
}

/// Work is done before the call that queues it returns, so all streams are the same.
struct Emulated {
    options: EmulatorOptions,
    memory: Mutex<GlobalMemory>,
}

impl Emulated {
    fn memory(&self) -> MutexGuard<'_, GlobalMemory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn transfer_failed(access: BadAccess) -> DeviceError {
    DeviceError::Driver { action: "a transfer", message: access.to_string() }
}

impl Driver for Emulated {
    fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut memory = self.memory();
        if bytes > MEMORY_BYTES - memory.allocated_bytes() {
            return Err(DeviceError::OutOfMemory { bytes });
        }
        memory.try_allocate(bytes).ok_or(DeviceError::OutOfMemory { bytes })
    }

    unsafe fn free(&self, address: u64, _: usize) {
        self.memory().free(address);
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.memory().write(address, bytes).map_err(transfer_failed)
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        self.memory().fill(address, bytes, 0).map_err(transfer_failed)
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.memory().read(address, bytes).map_err(transfer_failed)
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(Handle::NULL)
    }

    unsafe fn destroy_stream(&self, _: Handle) {}

    unsafe fn order(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    unsafe fn synchronize(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    unsafe fn time(&self, _: Handle, queue: &mut dyn FnMut()) -> Result<Option<Duration>> {
        queue();
        Ok(None)
    }

    fn enter(&self, work: &mut dyn FnMut()) -> Result<()> {
        work();
        Ok(())
    }

    fn encode(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        Ok(spec.encode_for_emulator())
    }

    fn readdress(&self, map: &TensorMap, address: u64) -> Result<TensorMap> {
        let spec = TensorMapSpec::decode(map).expect("the emulator encoded it");
        self.encode(&TensorMapSpec { address, ..spec })
    }

    fn load(&self, launch: &Launch) -> Result<Loaded> {
        let resident_clusters = (self.options.multiprocessors / launch.cluster).max(1);
        Ok(Loaded { function: Handle::NULL, resident_clusters })
    }

    unsafe fn launch(&self, call: Call) -> Result<()> {
        (call.emulate)(&self.options.schedule, &mut self.memory())
            .map_err(|fault| DeviceError::Fault { kernel: call.launch.name, fault: fault.into() })
    }
}
