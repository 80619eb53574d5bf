//! What the cost model says of a launch.

use std::fmt;

/// The parts of one launch among many, in microseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub(super) copies: usize,
    pub(super) copying: f64,
    pub(super) starting: f64,
    pub(super) summing: f64,
    /// Of the last tiles. The others' is a part of `summing`.
    pub(super) writing: f64,
    pub(super) reducing: f64,
    pub(super) limit: Limit,
    pub(super) blocks: u32,
    pub(super) steps: u64,
}

/// What holds up the summing most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Arithmetic,
    L2,
    Latency,
    Memory,
}

impl Estimate {
    pub(crate) fn total(&self) -> f64 {
        self.copying + self.starting + self.summing + self.writing + self.reducing
    }

    /// How many operands are copied first, if that is to be avoided at any cost.
    pub(crate) fn copies(&self) -> usize {
        self.copies
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { blocks, steps, .. } = self;
        let limit = match self.limit {
            Limit::Arithmetic => "arithmetic",
            Limit::L2 => "L2",
            Limit::Latency => "latency",
            Limit::Memory => "memory",
        };
        write!(
            f,
            "{:.1} µs, limited by {limit} (blocks: {blocks}, steps: {steps}; ",
            self.total()
        )?;
        let parts = [
            (self.copying, "copy"),
            (self.starting, "start"),
            (self.summing, "sum"),
            (self.writing, "write"),
            (self.reducing, "add up"),
        ];
        let parts = parts.iter().filter(|(time, _)| *time >= 0.05);
        let parts: Vec<_> = parts.map(|(time, what)| format!("{time:.1} to {what}")).collect();
        write!(f, "{})", parts.join(", "))
    }
}
