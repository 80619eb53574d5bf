//! The one form of every method: a value is scale·(code − zero point), for the group that it is in.

use super::{
    part::{Axis, Code, Loaded, Packing, Part, Stored},
    stream::Stream,
};
use crate::{
    Dtype, Order, Result, Scale, WeightError,
    weight::{as_matrices, has_kernel},
};
use falchion_gemm_device::{BlockScaledMatrix, QuantisedMatrix, StoredWeight};
use falchion_runtime::Device;
use std::{fmt, io::Read};

/// Matrices of n by k, cut into blocks that share a scale. Those at the edges may be partial.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    batch: Vec<usize>,
    extents: [usize; 2],
    /// Each from 1 to the matrix's own extent.
    block: [usize; 2],
}

impl Grid {
    /// A `block` has all of an axis for which it gives no extent.
    pub(super) fn new(batch: &[usize], extents: [usize; 2], block: [Option<usize>; 2]) -> Self {
        let block = [0, 1].map(|axis| block[axis].unwrap_or(usize::MAX).min(extents[axis]).max(1));
        Self { batch: batch.into(), extents, block }
    }

    /// The shape of the codes.
    pub(super) fn of_codes(&self) -> (&[usize], [usize; 2]) {
        (&self.batch, self.extents)
    }

    /// The shape of what there is one of for each block.
    pub(super) fn of_scales(&self) -> (&[usize], [usize; 2]) {
        (&self.batch, [0, 1].map(|axis| self.extents[axis].div_ceil(self.block[axis])))
    }

    /// Takes a tensor of floats, or of bytes that are exponents, as the scales.
    pub(super) fn scales(&self, stored: Stored, order: Order) -> Result<Part> {
        let packing = match stored.header.dtype {
            Dtype::F16 | Dtype::Bf16 | Dtype::F32 | Dtype::F64 => None,
            Dtype::U8 => Some(Packing::new(Dtype::U8, 8, Code::E8m0, Axis::K)),
            other => return Err(stored.bad(format!("holds {other}, which is no type of scale"))),
        };
        Part::new(stored, self.of_scales(), order, packing)
    }

    /// Reads a `g_idx`, which gives each k its group.
    pub(super) fn group_index(&self, stored: Stored) -> Result<GroupIndex> {
        let (k, count) = (self.extents[1], self.of_scales().1[1]);
        let part = Part::new(stored, (&[], [1, k]), Order::RowMajor, None)?;
        let groups = part.stored.entries()?.into_iter().enumerate().map(|(at, entry)| {
            let group = entry.convert::<u32>();
            let bad =
                || part.stored.bad(format!("holds {entry} at {at}, and there are {count} groups"));
            group.filter(|&group| (group as usize) < count).ok_or_else(bad)
        });
        Ok(GroupIndex { groups: Some(groups.collect::<Result<_>>()?), name: part.stored.name })
    }
}

/// The group of each k. It is not in order if the weight was quantised in the order of its activations.
#[derive(Clone, Debug)]
pub(super) struct GroupIndex {
    name: String,
    groups: Option<Vec<u32>>,
}

impl GroupIndex {
    /// For a tensor that only says that there is no other order.
    pub(super) fn in_order(stored: Stored) -> Self {
        Self { name: stored.name, groups: None }
    }
}

/// A weight's tensors, whose shapes agree.
#[derive(Clone, Debug)]
pub(super) struct Groups {
    pub(super) method: &'static str,
    pub(super) grid: Grid,
    pub(super) codes: Part,
    pub(super) scales: Part,
    pub(super) zero_points: Option<Part>,
    pub(super) index: Option<GroupIndex>,
}

impl Groups {
    /// Of its tensors, the codes' first.
    pub(super) fn names(&self) -> Vec<&str> {
        let parts = [&self.codes, &self.scales].into_iter().chain(&self.zero_points);
        parts
            .map(|part| &*part.stored.name)
            .chain(self.index.as_ref().map(|it| &*it.name))
            .collect()
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        [&self.grid.batch[..], &self.grid.extents].concat()
    }

    /// That of [`values`](Self::values), which follow the codes through memory. Only a lone matrix is column-major.
    pub(super) fn order(&self) -> Order {
        if self.grid.batch.is_empty() { self.codes.order } else { Order::RowMajor }
    }

    /// Whether `other`, which has the same tensors, gives the same values.
    pub(super) fn decodes_as(&self, other: &Self) -> bool {
        self.codes.packing == other.codes.packing
            && (self.group_of_k().is_some() || self.grid == other.grid)
    }

    /// Whether the codes are numbers, with a float for the tensor or for each row and nothing else.
    pub(super) fn needs_only_a_scale(&self) -> bool {
        let is_plain = self.codes.packing.is_none() && self.scales.packing.is_none();
        let scale = Scale::shape_for(&self.scales.stored.header.shape, &self.shape());
        is_plain && scale.is_some() && self.names().len() == 2
    }

    fn group_of_k(&self) -> Option<&[u32]> {
        self.index.as_ref()?.groups.as_deref()
    }

    /// Loads the tensors, and has `device` prepare them.
    pub(super) fn prepare(&self, device: &Device) -> Result<QuantisedMatrix, WeightError> {
        let (codes, scales) = (self.codes.load()?, self.scales.load()?);
        let zero_points = self.zero_points.as_ref().map(Part::load).transpose()?;
        let weight = StoredWeight {
            shape: as_matrices(&self.shape()),
            block: self.grid.block,
            group_index: self.group_of_k(),
            codes: codes.as_stored(),
            scales: scales.as_stored(),
            zero_points: zero_points.as_ref().map(Loaded::as_stored),
        };
        Ok(QuantisedMatrix::from_stored(device, &weight)?)
    }

    /// Whether a kernel decodes it. It needs a scale for every 16 columns at most.
    pub(super) fn has_kernel(&self) -> bool {
        let codes = self.codes.packing.is_some() || has_kernel(self.codes.stored.header.dtype);
        codes && self.grid.block[1] >= self.grid.extents[1].min(16)
    }

    /// Whether a block-scaled kernel takes its codes and scales as they are.
    pub(super) fn is_block_scaled(&self) -> bool {
        let (Grid { extents, block, .. }, codes) = (&self.grid, &self.codes);
        let fits = |axis: usize| [128, extents[axis]].contains(&block[axis]);
        (codes.stored.header.dtype, codes.packing, codes.order)
            == (Dtype::E4m3, None, Order::RowMajor)
            && (block[0] == 1 || fits(0))
            && fits(1)
            && self.zero_points.is_none()
            && self.group_of_k().is_none()
    }

    /// Uploads one that [is such](Self::is_block_scaled).
    pub(super) fn upload(&self, device: &Device) -> Result<BlockScaledMatrix, WeightError> {
        let (codes, scales, shape) =
            (self.codes.load()?, self.scales.load()?, as_matrices(&self.shape()));
        let [rows, columns] = self.grid.of_scales().1;
        let scale =
            |at: usize| scales.get(at / columns / rows, [at / columns % rows, at % columns]);
        let scales = Vec::from_iter((0..self.scales.stored.len()).map(scale));
        Ok(BlockScaledMatrix::new(
            device.upload(bytemuck::cast_slice(codes.as_stored().bytes), shape)?,
            device.upload(&scales, (shape.batch, rows, columns))?,
        ))
    }

    /// Loads the tensors, and decodes a line at a time.
    pub(super) fn values(&self) -> Result<impl Read> {
        let (codes, scales) = (self.codes.load()?, self.scales.load()?);
        let zero_points = self.zero_points.as_ref().map(Part::load).transpose()?;
        // With no values, an extent can be far larger than the file.
        let extents = if self.shape().contains(&0) { [0; 2] } else { self.grid.extents };
        let [block_of_row, block_of_column] = [0, 1].map(|axis| match self.group_of_k() {
            Some(groups) if axis == 1 => groups.iter().map(|&group| group as usize).collect(),
            _ => Vec::from_iter((0..extents[axis]).map(|at| at / self.grid.block[axis])),
        });
        let value = move |matrix, [n, k]: [usize; 2]| {
            let block = [block_of_row[n], block_of_column[k]];
            let zero_point = zero_points.as_ref().map_or(0.0, |it| it.get(matrix, block));
            scales.get(matrix, block) * (codes.get(matrix, [n, k]) - zero_point)
        };
        let ([n, k], order, mut line) = (extents, self.order(), 0);
        Ok(Stream::new(move |values| {
            match order {
                Order::RowMajor => values.extend((0..k).map(|at| value(line / n, [line % n, at]))),
                Order::ColumnMajor => values.extend((0..n).map(|at| value(0, [at, line]))),
            }
            line += 1;
            Ok(())
        }))
    }
}

impl fmt::Display for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, ", self.method)?;
        match self.codes.packing {
            Some(packing) if packing.code == Code::E2m1 => write!(f, "e2m1")?,
            Some(packing) => write!(f, "{} bits", packing.bits)?,
            None => write!(f, "{}", self.codes.stored.header.dtype)?,
        }
        match self.grid.block {
            [1, columns] => write!(f, ", in groups of {columns}")?,
            [rows, columns] => write!(f, ", in blocks of {rows}x{columns}")?,
        }
        let is_reordered = self.group_of_k().is_some_and(|groups| !groups.is_sorted());
        write!(f, "{}", if is_reordered { ", with act-order" } else { "" })
    }
}
