//! The groups of a ragged problem.

use super::Problem;
use anyhow::{Context, Result};
use falchion::{Device, Matrix};
use fastrand::Rng;
use itertools::Itertools;

/// Where each ends, on the host and on the device. Each row has drawn its group at random.
pub(super) struct Groups {
    ends: Vec<i32>,
    pub(super) on_device: Matrix<i32>,
}

impl Groups {
    pub(super) fn new(device: &Device, &Problem { m, batch, .. }: &Problem) -> Result<Self> {
        let rows = i32::try_from(m * batch).context("the groups have 2^31 rows or more")?;
        let (mut ends, mut random) = (vec![0; batch], Rng::with_seed(1));
        (0..rows).for_each(|_| ends[random.usize(..batch)] += 1);
        (1..batch).for_each(|group| ends[group] += ends[group - 1]);
        Ok(Self { on_device: device.upload(&ends, (1, batch))?, ends })
    }

    /// Those `rows` of a matrix that starts at row `first`, group by group.
    pub(super) fn split(&self, first: usize, rows: &[usize]) -> Vec<(usize, Vec<usize>)> {
        let group = |row: &usize| self.ends.partition_point(|&end| end as usize <= first + row);
        rows.iter()
            .copied()
            .chunk_by(group)
            .into_iter()
            .map(|(group, rows)| (group, rows.collect()))
            .collect()
    }
}
