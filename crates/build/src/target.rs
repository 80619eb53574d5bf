//! GPU architectures.

use std::fmt;

/// A GPU architecture, displayed as PTX names it: `sm_80`, `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) capability: u32,
    /// Whether it includes the instructions that later architectures do not inherit.
    pub(crate) specific: bool,
}

impl Target {
    pub(crate) const SM_80: Self = Self { capability: 80, specific: false };
    pub(crate) const SM_89: Self = Self { capability: 89, specific: false };
    pub(crate) const SM_90: Self = Self { capability: 90, specific: false };
    pub(crate) const SM_90A: Self = Self { capability: 90, specific: true };

    /// The GPUs of this `capability`, such as 86, if they are newer than this target and run it.
    pub(crate) fn successor(self, capability: u32) -> Option<Self> {
        (!self.specific && capability > self.capability)
            .then_some(Self { capability, specific: false })
    }

    /// Whether this target has all the instructions of `other`.
    pub(crate) fn includes(self, other: Self) -> bool {
        if other.specific { self == other } else { self.capability >= other.capability }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}{}", self.capability, if self.specific { "a" } else { "" }))
    }
}
