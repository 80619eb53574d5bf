//! Encoding tensor maps.

use crate::{
    device::Device,
    driver::Driver,
    error::{DeviceError, Result},
};
use falchion_arch::tma::{TensorMap, TensorMapSpec};
use parking_lot::Mutex;
use std::sync::Arc;

impl Device {
    /// The form of `spec` that this device's kernels read.
    pub fn encode_tensor_map(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        encode(&**self.driver(), spec)
    }
}

fn encode(driver: &dyn Driver, spec: &TensorMapSpec) -> Result<TensorMap> {
    if let Some(rule) = spec.broken_rule() {
        let message = format!("the rule is that {rule}, and it is {spec:?}");
        return Err(DeviceError::Driver { action: "encoding a tensor map", message });
    }
    driver.encode(spec)
}

/// The first few tensor maps that it is asked for. Giving one a new address is several times quicker
/// than encoding it again.
pub struct TensorMaps {
    driver: Arc<dyn Driver>,
    encoded: Mutex<Vec<(TensorMapSpec, TensorMap)>>,
}

impl TensorMaps {
    /// As many as any GEMM has.
    const CAPACITY: usize = 7;

    /// None yet. It never allocates again.
    pub fn new(device: &Device) -> Self {
        Self { driver: device.driver().clone(), encoded: Vec::with_capacity(Self::CAPACITY).into() }
    }

    /// The map for `spec`, made from a kept one if that differs only in its address.
    pub fn get(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        let (address, mut encoded) = (spec.address, self.encoded.lock());
        match encoded.iter().find(|(kept, _)| TensorMapSpec { address, ..*kept } == *spec) {
            Some((kept, map)) if kept.address == address => Ok(*map),
            Some(&(_, mut map)) if TensorMapSpec::is_aligned(address) => {
                self.driver.readdress(&mut map, address).map(|()| map)
            }
            _ => {
                let map = encode(&*self.driver, spec)?;
                if encoded.len() < Self::CAPACITY {
                    encoded.push((*spec, map));
                }
                Ok(map)
            }
        }
    }
}
