//! Encoding tensor maps.

use crate::{
    device::Device,
    driver::Driver,
    error::{DeviceError, Result},
};
use falchion_arch::tma::{TensorMap, TensorMapSpec};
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

/// Tensor maps that were encoded ahead of time. Giving one a new address is several times quicker
/// than encoding it again.
pub struct TensorMaps {
    driver: Arc<dyn Driver>,
    encoded: Vec<(TensorMapSpec, TensorMap)>,
}

impl TensorMaps {
    /// None yet.
    pub fn new(device: &Device) -> Self {
        Self { driver: device.driver().clone(), encoded: Vec::new() }
    }

    /// Encodes `spec`, and keeps it.
    pub fn insert(&mut self, spec: &TensorMapSpec) -> Result<TensorMap> {
        let map = encode(&*self.driver, spec)?;
        self.encoded.push((*spec, map));
        Ok(map)
    }

    /// The map for `spec`, made from a kept one if that differs only in its address.
    pub fn get(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        let address = spec.address;
        match self.encoded.iter().find(|(kept, _)| TensorMapSpec { address, ..*kept } == *spec) {
            Some((kept, map)) if kept.address == address => Ok(*map),
            Some(&(_, mut map)) if TensorMapSpec::is_aligned(address) => {
                self.driver.readdress(&mut map, address).map(|()| map)
            }
            _ => encode(&*self.driver, spec),
        }
    }
}
