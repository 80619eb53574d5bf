//! A place in device memory, with what is known of its owner.

use crate::{
    device::Device,
    driver::{Handle, RawStream, Reach},
    error::{DeviceError, Result},
    memory::Allocation,
};
use std::sync::Arc;

/// Where a view or a workspace starts, for a [`Submission`](crate::Submission) that uses it.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    pub(crate) device: &'a Device,
    pub(crate) address: u64,
    pub(crate) owner: Owner<'a>,
}

/// Decides how work on some memory is put in order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Owner<'a> {
    Own(&'a Arc<Allocation>),
    /// Another library, which uses and frees it in the order of its `home` stream. It may have an
    /// `event` by which its other streams wait for the last use. Both are live for `'a`.
    #[cfg_attr(not(any(feature = "cust", feature = "cudarc")), expect(dead_code))]
    Foreign {
        home: RawStream<'a>,
        event: Option<Handle>,
    },
    /// Whoever gave us the address has promised to see to it.
    Unknown,
    /// The same, where only a graph may use it, since it has no memory yet.
    Unmapped,
}

impl Owner<'_> {
    /// For an `address` that is lent to `device`, unless that is another device's.
    pub(crate) fn of_pointer(device: &Device, address: u64) -> Result<Self> {
        match device.driver().reach_of(address)? {
            Reach::Own => Ok(Self::Unknown),
            Reach::Unmapped => Ok(Self::Unmapped),
            Reach::Foreign => Err(DeviceError::Foreign { what: "pointer" }),
        }
    }
}

impl<'a> Region<'a> {
    pub(crate) fn of(device: &'a Device, allocation: &'a Arc<Allocation>) -> Self {
        Self { device, address: allocation.address, owner: Owner::Own(allocation) }
    }

    /// The device that holds it.
    pub fn device(&self) -> &'a Device {
        self.device
    }

    /// Its device address, for the work of a submission that names it. Nothing waits for any other
    /// work that is given this address.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its device address, for any work.
    pub(crate) fn exposed_address(&self) -> u64 {
        if let Owner::Own(allocation) = self.owner {
            allocation.expose();
        }
        self.address
    }
}
