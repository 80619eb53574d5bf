//! Walks a tensor in the order of its file.

/// Which index of a tensor varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last, as in C.
    RowMajor,
    /// The first, as in Fortran.
    ColumnMajor,
}

impl Order {
    /// The distance in entries along each axis of a tensor of this `shape`, without gaps.
    pub fn strides(self, shape: &[usize]) -> Vec<usize> {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1usize);
        for axis in self.axes(shape.len()) {
            strides[axis] = stride;
            stride = stride.saturating_mul(shape[axis]);
        }
        strides
    }

    /// The index of the entry at this `position`.
    ///
    /// # Panics
    /// If the shape is empty.
    pub fn index(self, shape: &[usize], position: usize) -> Vec<usize> {
        let axes = self.strides(shape).into_iter().zip(shape);
        axes.map(|(stride, extent)| position / stride % extent).collect()
    }

    /// From the fastest to the slowest.
    fn axes(self, rank: usize) -> impl Iterator<Item = usize> {
        (0..rank).map(move |step| if self == Self::RowMajor { rank - 1 - step } else { step })
    }
}

/// Row-major strides, which repeat the one entry of an axis that has no more.
pub(crate) fn broadcast_strides(shape: &[usize]) -> Vec<usize> {
    let axes = Order::RowMajor.strides(shape).into_iter().zip(shape);
    axes.map(|(stride, &extent)| if extent == 1 { 0 } else { stride }).collect()
}

/// Where each entry of a tensor, taken in the file's order, lies under other strides.
pub(crate) struct Offsets {
    /// From the fastest to the slowest.
    axes: Vec<Axis>,
    offset: usize,
}

struct Axis {
    index: usize,
    extent: usize,
    stride: usize,
}

impl Offsets {
    pub(crate) fn new(shape: &[usize], order: Order, strides: &[usize]) -> Self {
        let axis = |axis: usize| Axis { index: 0, extent: shape[axis], stride: strides[axis] };
        Self { axes: order.axes(shape.len()).map(axis).collect(), offset: 0 }
    }

    /// That of the next entry.
    #[inline]
    pub(crate) fn advance(&mut self) -> usize {
        let current = self.offset;
        for axis in &mut self.axes {
            if axis.index + 1 < axis.extent {
                axis.index += 1;
                self.offset += axis.stride;
                break;
            }
            self.offset -= axis.index * axis.stride;
            axis.index = 0;
        }
        current
    }
}
