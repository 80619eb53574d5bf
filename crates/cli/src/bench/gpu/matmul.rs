//! What the timing needs of a peer.

use anyhow::Result;
use falchion::ElementType;
use std::{ffi::c_void, ptr};

/// One case as a peer computes it, ready to launch on any of its operand sets.
pub(super) trait Matmul {
    /// The algorithms that are worth timing, by the peer's own numbers. There is at least one.
    fn algorithms(&self) -> Vec<usize>;

    /// Enqueues the product of one operand set with one of those.
    fn launch(&self, algorithm: usize, set: usize) -> Result<()>;
}

/// The algorithms of two libraries, whose numbers differ.
pub(super) struct Both<'a>(pub(super) [Box<dyn Matmul + 'a>; 2]);

impl Matmul for Both<'_> {
    fn algorithms(&self) -> Vec<usize> {
        self.0.iter().flat_map(|it| it.algorithms()).collect()
    }

    fn launch(&self, algorithm: usize, set: usize) -> Result<()> {
        self.0[usize::from(self.0[1].algorithms().contains(&algorithm))].launch(algorithm, set)
    }
}

/// An alpha of 1, and a beta of 1 if it `has_c` or else 0, in the type that NVIDIA's libraries take for this `operand`.
pub(super) fn factors(operand: ElementType, has_c: bool) -> [*const c_void; 2] {
    let one = match operand {
        ElementType::F64 | ElementType::C64 => ptr::from_ref(&[1f64, 0.0]).cast(),
        ElementType::S8 => ptr::from_ref(&1i32).cast(),
        // A complex one is aligned to its size.
        _ => ptr::from_ref(const { &(1f32.to_bits() as u64) }).cast(),
    };
    [one, if has_c { one } else { ptr::from_ref(&[0f64; 2]).cast() }]
}
