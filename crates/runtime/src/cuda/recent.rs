//! The driver's functions that are newer than `cust`'s bindings.
//!
//! They are looked up, not linked, so that a program still starts on an old driver and can say
//! what it needs.

use super::check;
use crate::{driver::Handle, error::Result};
use falchion_arch::{
    Launch,
    tma::{TensorMap, TensorMapSpec},
};
use falchion_array::Swizzle;
use std::{
    ffi::{CStr, c_void},
    mem,
    ptr::{self, null_mut},
};

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

static PROGRAMMATIC_STREAM_SERIALIZATION: Attribute =
    Attribute { id: 6, padding: 0, value: [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0] };

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    stream: *mut c_void,
    attributes: *const Attribute,
    attribute_count: u32,
}

impl Config {
    fn new(launch: &Launch, blocks: [u32; 3], stream: Handle) -> Self {
        Self {
            blocks,
            threads: [launch.threads, 1, 1],
            shared_bytes: launch.shared_bytes,
            stream: stream.0,
            attributes: &PROGRAMMATIC_STREAM_SERIALIZATION,
            attribute_count: launch.starts_early.into(),
        }
    }
}

#[repr(C, align(64))]
struct AlignedMap(TensorMap);

pub(super) struct Recent {
    launch_kernel:
        unsafe extern "C" fn(&Config, *mut c_void, *const *const c_void, *mut c_void) -> u32,
    max_active_clusters: unsafe extern "C" fn(&mut i32, *mut c_void, &Config) -> u32,
    encode_tiled: EncodeTiled,
    replace_address: unsafe extern "C" fn(&mut AlignedMap, u64) -> u32,
}

type EncodeTiled = unsafe extern "C" fn(
    map: &mut AlignedMap,
    element: u32,
    rank: u32,
    address: u64,
    extents: &[u64; 3],
    strides: &[u64; 2],
    tile: &[u32; 3],
    steps: &[u32; 3],
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
) -> u32;

impl Recent {
    pub(super) fn find() -> Result<Self> {
        // SAFETY: each field has the signature that its function has in CUDA 12.0.
        unsafe {
            Ok(Self {
                launch_kernel: find(c"cuLaunchKernelEx")?,
                max_active_clusters: find(c"cuOccupancyMaxActiveClusters")?,
                encode_tiled: find(c"cuTensorMapEncodeTiled")?,
                replace_address: find(c"cuTensorMapReplaceAddress")?,
            })
        }
    }

    /// # Safety
    /// `function` is `launch`'s, its context is current, and `params` are its parameters.
    pub(super) unsafe fn launch(
        &self,
        function: Handle,
        launch: &Launch,
        blocks: [u32; 3],
        params: *const c_void,
        stream: Handle,
    ) -> Result<()> {
        let config = Config::new(launch, blocks, stream);
        // SAFETY: the caller's promise.
        let status = unsafe { (self.launch_kernel)(&config, function.0, &params, null_mut()) };
        check("launching a kernel", status)
    }

    /// # Safety
    /// `function` is `launch`'s, and its context is current.
    pub(super) unsafe fn resident_clusters(
        &self,
        function: Handle,
        launch: &Launch,
    ) -> Result<u32> {
        let one_cluster = Config::new(launch, [launch.cluster, 1, 1], Handle::NULL);
        let config = Config { attributes: ptr::null(), attribute_count: 0, ..one_cluster };
        let mut count = 0;
        // SAFETY: the caller's promise.
        let status = unsafe { (self.max_active_clusters)(&mut count, function.0, &config) };
        check("counting resident clusters", status).map(|()| count as u32)
    }

    pub(super) fn readdress(&self, map: &TensorMap, address: u64) -> Result<TensorMap> {
        let mut map = AlignedMap(*map);
        // SAFETY: this changes only the map, and does not use the address.
        let status = unsafe { (self.replace_address)(&mut map, address) };
        check("moving a tensor map", status).map(|()| map.0)
    }

    pub(super) fn encode(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        // With 256, L2 moves up to half as much again, and rows that straddle its lines suffer most.
        const PROMOTE_TO_128_BYTES: u32 = 2;
        const TF32: u32 = 11;
        // Otherwise TMA only moves the bytes, so an unsigned type of the right width will do.
        let element = match spec.element_bytes {
            _ if spec.rounds_to_tf32 => TF32,
            1 => 0,
            2 => 1,
            4 => 2,
            _ => 4,
        };
        // The driver counts 0 for none, and 1 to 3 for rows of 32 to 128 bytes.
        let swizzle = match spec.swizzle {
            Swizzle::None => 0,
            swizzle => (swizzle.row_bytes() / 16).ilog2(),
        };
        let mut map = AlignedMap(bytemuck::Zeroable::zeroed());
        let (extents, tile) = (spec.extents.map(u64::from), [spec.tile[0], spec.tile[1], 1]);
        // SAFETY: the arrays have the lengths that rank 3 asks for, and the address is not used.
        let status = unsafe {
            (self.encode_tiled)(
                &mut map,
                element,
                3,
                spec.address,
                &extents,
                &spec.strides,
                &tile,
                &[1; 3],
                0,
                swizzle,
                PROMOTE_TO_128_BYTES,
                0,
            )
        };
        check("encoding a tensor map", status).map(|()| map.0)
    }
}

/// # Safety
/// `F` is the type of the function `name` in CUDA 12.0.
unsafe fn find<F>(name: &CStr) -> Result<F> {
    let mut address = null_mut();
    // SAFETY: the caller's promise; and the driver gives an address whenever it reports success.
    unsafe {
        let status = cust::sys::cuGetProcAddress(name.as_ptr(), &raw mut address, 12000, 0);
        check("finding a driver function", status as u32)?;
        Ok(mem::transmute_copy(&address))
    }
}
