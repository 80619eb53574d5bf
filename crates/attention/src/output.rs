//! Where a tile's results go.

use crate::{heads::Heads, schedule::Tile, softmax::Normaliser};
use core::f32::consts::LN_2;
use falchion_arch::{GlobalPtr, warp};
use falchion_numeric::{Float16, math};
use falchion_tile::WarpRows;

/// O and the log-sum-exp, and the workspace in which the splits of each row wait for [`Merge`](crate::Merge).
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Output {
    pub(crate) o: Heads,
    pub(crate) log_sum_exp: Heads,
    /// Of a head, which is a multiple of 8.
    pub(crate) width: u32,
    /// From scores to exponents of two.
    pub(crate) slope: f32,
    /// The heads, the rows of each, and the splits of each row.
    pub(crate) extents: [u32; 3],
    /// For each split, a row of sums and what they are relative to. If there are none, the rows of O are vectors.
    pub(crate) partial_sums: GlobalPtr<f32>,
    pub(crate) normalisers: GlobalPtr<Normaliser>,
}

impl Output {
    /// Writes the `sums` of a warp's 16 rows of `tile`, from the `first` on.
    ///
    /// # Safety
    /// The whole warp calls it, and no other has those rows of this split.
    #[inline(always)]
    pub(crate) unsafe fn write<T: Float16>(
        &self,
        (tile, first): (&Tile, u32),
        mut sums: WarpRows,
        normalisers: [Normaliser; 2],
    ) {
        let (rows, place) = (WarpRows::own().map(|it| tile.row(first + it)), warp::lane_id() % 4);
        // SAFETY: each lane has its own columns of the rows that are inside.
        unsafe {
            if self.partial_sums.address() != 0 {
                for own in 0..2 {
                    let ([matrix, head, row], [heads, length, splits]) =
                        (rows[own].at, self.extents);
                    let flat = (matrix * heads + head) * length + row;
                    let index = u64::from(flat) * u64::from(splits) + u64::from(tile.split);
                    let to = self
                        .partial_sums
                        .add(index * u64::from(self.width))
                        .cast()
                        .add(place.into());
                    for (group, pairs) in (0..).zip(sums.0.as_chunks::<2>().0.as_chunks::<2>().0) {
                        if rows[own].is_inside && 8 * group < self.width {
                            to.add((4 * group).into()).write(pairs[own]);
                        }
                    }
                    if rows[own].is_inside && place == 0 {
                        self.normalisers.add(index).write(normalisers[own]);
                    }
                }
                return warp::sync();
            }
            let dividers = normalisers.map(Normaliser::divider);
            sums.update(|sum, row, _| dividers[row](sum));
            for (own, row) in rows.iter().enumerate() {
                let to = self.o.row::<[u32; 4]>(row.at).add(place.into());
                for index in 0..sums.0.len() as u32 / 16 {
                    let vector = sums.vector::<T>(own, index as usize);
                    if row.is_inside && 32 * index + 8 * place < self.width {
                        to.add((4 * index).into()).write(vector);
                    }
                }
                if row.is_inside && place == 0 {
                    self.write_log_sum_exp(row.at, normalisers[own]);
                }
            }
        }
        warp::sync();
    }

    /// # Safety
    /// The row `at` these steps is inside, and is this thread's alone.
    #[inline(always)]
    pub(crate) unsafe fn write_log_sum_exp(
        &self,
        at: [u32; 3],
        Normaliser { reference, total }: Normaliser,
    ) {
        if self.log_sum_exp.address != 0 {
            // SAFETY: it has an element for each row.
            unsafe {
                self.log_sum_exp.row(at).write(reference * (self.slope * LN_2) + math::log(total))
            };
        }
    }
}
