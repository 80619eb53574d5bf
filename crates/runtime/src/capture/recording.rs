//! The memory that a graph's launches use.

use crate::{
    driver::Handle,
    error::Result,
    memory::{Allocation, scratch_size},
    order::Mode,
};
use std::{collections::HashMap, sync::Arc};

/// An allocation, and what a launch does to it.
pub(crate) type Use<'a> = (&'a Arc<Allocation>, Mode);

/// Keeps that memory alive.
#[derive(Default)]
pub(crate) struct Recording {
    /// By device address.
    held: HashMap<u64, (Arc<Allocation>, Mode)>,
    /// By stream. The pool's would be lent to other launches while the graph runs.
    scratch: HashMap<Handle, Arc<Allocation>>,
}

impl Recording {
    pub(crate) fn hold(&mut self, (allocation, mode): Use) {
        let held = self.held.entry(allocation.address).or_insert((allocation.clone(), mode));
        held.1 = held.1.max(mode);
    }

    /// The address of this many `bytes`, for the launches that are captured from `stream`.
    pub(crate) fn scratch(
        &mut self,
        stream: Handle,
        bytes: usize,
        allocate: impl FnOnce(usize) -> Result<Arc<Allocation>>,
    ) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        if self.scratch.get(&stream).is_none_or(|it| it.bytes < bytes) {
            let larger = allocate(scratch_size(bytes))?;
            self.hold((&larger, Mode::Write));
            self.scratch.insert(stream, larger);
        }
        Ok(self.scratch[&stream].address)
    }

    pub(crate) fn uses(&self) -> impl Iterator<Item = Use<'_>> {
        self.held.values().map(|(allocation, mode)| (allocation, *mode))
    }
}
