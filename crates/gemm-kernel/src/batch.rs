//! From the index of a matrix in a batch to where it lies.

use falchion_array::Layout;
use falchion_tile::Divisor;

/// The strides of a batch of up to three axes.
///
/// A matrix lies as far on as if the innermost axis never ended, and further by a jump for each time
/// that it did, and by another for each time that the next did. That needs no remainders.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct BatchStrides {
    /// The innermost stride and the two jumps, which wrap if they go back.
    steps: [u64; 3],
    /// The matrices between two jumps of each kind.
    periods: [Divisor; 2],
}

impl BatchStrides {
    /// For matrices that are evenly spaced.
    pub const fn even(stride: u64) -> Self {
        Self { steps: [stride, 0, 0], periods: [Divisor::ONE; 2] }
    }

    /// Those of a `layout` of at most 2³¹ matrices, with each stride first `scaled`. One matrix
    /// serves any batch.
    #[inline]
    pub fn of(layout: Layout, scaled: impl Fn(usize) -> u64) -> Self {
        let [outer, middle, inner] = layout.batch_axes();
        if !layout.has_outer_axes() {
            return Self::even(if inner.extent > 1 { scaled(inner.stride) } else { 0 });
        }
        let jump = |to: usize, from: falchion_array::BatchAxis| {
            scaled(to).wrapping_sub(scaled(from.stride).wrapping_mul(from.extent as u64))
        };
        Self {
            steps: [scaled(inner.stride), jump(middle.stride, inner), jump(outer.stride, middle)],
            periods: [inner.extent, inner.extent * middle.extent].map(|it| Divisor::new(it as u32)),
        }
    }

    /// How far the matrix of this `index` lies from the first.
    #[inline(always)]
    pub fn offset(&self, index: u32) -> u64 {
        let [inner, middle] = self.periods.map(|period| period.divide(index).0);
        let term = |count: u32, step: u64| u64::from(count).wrapping_mul(step);
        term(index, self.steps[0])
            .wrapping_add(term(inner, self.steps[1]))
            .wrapping_add(term(middle, self.steps[2]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use falchion_array::BatchAxis;

    #[test]
    fn it_finds_each_matrix_where_the_layout_has_it() {
        for code in 0..27 * 64 {
            let axes = [0, 1, 2].map(|axis| BatchAxis {
                extent: [1, 2, 5][code / 3usize.pow(axis) % 3],
                stride: [0, 4, 20, 333][code / 27 / 4usize.pow(axis) % 4],
            });
            let layout = Layout::row_major((2, 2)).batched(&axes).unwrap();
            let strides = BatchStrides::of(layout, |stride| 2 * stride as u64);
            for index in 0..layout.shape().batch {
                assert_eq!(strides.offset(index as u32), 2 * layout.offset(index, 0, 0) as u64);
            }
        }
    }
}
