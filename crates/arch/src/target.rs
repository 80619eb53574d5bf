//! GPU generations, and which code runs on which.

use core::fmt;

/// The compute capability of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Capability {
    /// 8 for Ampere and Ada, 9 for Hopper, and so on.
    pub major: u32,
    /// The revision within the generation.
    pub minor: u32,
}

/// The instruction set that a kernel is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Turing and every later GPU.
    Sm75,
    /// Ampere and every later GPU.
    Sm80,
    /// Ada and every later GPU.
    Sm89,
    /// Hopper and every later GPU.
    Sm90,
    /// Hopper alone, with wgmma.
    Sm90a,
}

impl Target {
    /// The oldest GPU that runs it.
    pub const fn capability(self) -> Capability {
        let (major, minor) = match self {
            Self::Sm75 => (7, 5),
            Self::Sm80 => (8, 0),
            Self::Sm89 => (8, 9),
            Self::Sm90 | Self::Sm90a => (9, 0),
        };
        Capability { major, minor }
    }

    /// Whether later GPUs lack some of its instructions.
    pub const fn is_specific(self) -> bool {
        matches!(self, Self::Sm90a)
    }

    /// Whether a GPU of this capability can load it.
    pub fn runs_on(self, gpu: Capability) -> bool {
        gpu == self.capability() || gpu > self.capability() && !self.is_specific()
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Capability { major, minor } = self.capability();
        write!(f, "sm_{major}{minor}{}", if self.is_specific() { "a" } else { "" })
    }
}
