//! The softmax of rows whose scores come a step at a time.

use crate::{
    params::Params,
    schedule::Tile,
    score::{ScoreMod, ScorePosition},
};
use core::{array::from_fn, ops::Add};
use falchion_arch::warp;
use falchion_numeric::math::{
    abs,
    fast::{exp2, reciprocal},
    fma,
};
use falchion_tile::{WarpRows, across_quad};

/// A row keeps its reference until a weight would be above 2 to this power. Most steps then rescale nothing.
const HEADROOM: f32 = 8.0;
/// Beyond this exponent, the rounding of a reference's product would show in the weights.
const LARGE: f32 = 1024.0;

/// What a row's sums are relative to.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Normaliser {
    /// The score whose weight is one. It is near the greatest, or negative infinity if there has been none.
    pub(crate) reference: f32,
    /// The sum of the weights.
    pub(crate) total: f32,
}

impl Normaliser {
    pub(crate) const EMPTY: Self = Self { reference: f32::NEG_INFINITY, total: 0.0 };

    /// Moves to a `reference` that is no less, and gives the factor for the row's sums. A score's exponent is `slope` times it.
    #[inline(always)]
    pub(crate) fn raise(&mut self, reference: f32, slope: f32) -> f32 {
        let factor = exp2((self.reference - finite(reference)) * slope);
        *self = Self { reference, total: self.total * factor };
        factor
    }

    /// What turns a sum into a result. A row that has seen no key is zeros, even beside values that are not finite.
    #[inline(always)]
    pub(crate) fn divider(self) -> impl Fn(f32) -> f32 {
        let factor = reciprocal(self.total);
        move |sum| if self.total == 0.0 { 0.0 } else { sum * factor }
    }

    /// Takes in `other` keys of the same row, and gives the factors for its own sums and for theirs.
    #[inline(always)]
    pub(crate) fn merge(&mut self, mut other: Self, slope: f32) -> [f32; 2] {
        let reference = self.reference.max(other.reference);
        let factors = [self.raise(reference, slope), other.raise(reference, slope)];
        self.total += other.total;
        factors
    }
}

/// Infinity less itself would be a NaN, where a row that has seen no key needs weights of zero.
#[inline(always)]
fn finite(reference: f32) -> f32 {
    if reference == f32::NEG_INFINITY { 0.0 } else { reference }
}

/// The state of a warp's 16 rows of a tile.
pub(crate) struct Softmax<'a, S> {
    params: &'a Params<S>,
    sequence: u32,
    keys: u32,
    /// The keys that all 16 see.
    common: [i32; 2],
    /// Of the lane's two.
    heads: [u32; 2],
    places: [i32; 2],
    /// Each total has only the lane's own keys.
    rows: [Normaliser; 2],
}

impl<'a, S: ScoreMod> Softmax<'a, S> {
    /// For the rows of `tile` from the `first` on.
    #[inline(always)]
    pub(crate) fn new(params: &'a Params<S>, tile: &Tile, first: u32) -> Self {
        let [top, bottom] =
            [0, 15].map(|it| params.mask.visible(tile.row(first + it).place, tile.keys.len));
        let own = WarpRows::own().map(|it| tile.row(first + it));
        Self {
            params,
            sequence: tile.sequence,
            keys: tile.keys.len,
            common: [bottom.start, top.end],
            heads: own.map(|it| it.at[1]),
            places: own.map(|it| it.place),
            rows: [Normaliser::EMPTY; 2],
        }
    }

    /// Turns the `products` with the keys from the `first` on into their weights. The sums of earlier steps must then be
    /// multiplied by the factors that it gives, if it says so. The whole warp calls it.
    #[inline(always)]
    pub(crate) fn weigh(&mut self, mut products: WarpRows, first: u32) -> (bool, [f32; 2]) {
        self.score(&mut products, first as i32);
        let (slope, most) = (self.params.output.slope, products.fold(f32::max));
        let mut offsets = self.rows.map(|it| it.reference * slope);
        let are_far = |most: [f32; 2]| -> [bool; 2] {
            from_fn(|row| {
                (fma(most[row], slope, -offsets[row]) > HEADROOM) | (abs(offsets[row]) > LARGE)
            })
        };
        let [upper, lower] = are_far(most);
        let (rescales, mut factors) = (warp::any(upper | lower), [1.0; 2]);
        if rescales {
            // Other rows are left as they are, so that no row's bits depend on its neighbours.
            let most = across_quad(most, f32::max);
            let (moves, mut shifts) = (are_far(most), [0.0; 2]);
            for row in 0..2 {
                let own = &mut self.rows[row];
                let reference =
                    if moves[row] { most[row].max(own.reference) } else { own.reference };
                factors[row] = own.raise(reference, slope);
                (shifts[row], offsets[row]) =
                    if moves[row] { (finite(reference), 0.0) } else { (0.0, offsets[row]) };
            }
            products.update(|score, row, _| score - shifts[row]);
        }
        products.update(|score, row, _| exp2(fma(score, slope, -offsets[row])));
        let totals = products.fold(Add::add);
        (0..2).for_each(|row| self.rows[row].total += totals[row]);
        (rescales, factors)
    }

    #[inline(always)]
    fn score(&self, products: &mut WarpRows, first: i32) {
        let (Params { mask, scale, score_mod, .. }, own) =
            (self.params, first + WarpRows::first_column() as i32);
        if !S::IS_IDENTITY {
            products.update(|product, row, column| {
                let (head, query, key) = (self.heads[row], self.places[row], own + column as i32);
                score_mod.apply(
                    product * scale,
                    ScorePosition { sequence: self.sequence, head, query, key },
                )
            });
        }
        let visible = self.places.map(|it| mask.visible(it, self.keys));
        let hide = |is_hidden, score| if is_hidden { f32::NEG_INFINITY } else { score };
        if first < self.common[0] {
            products
                .update(|score, row, column| hide(visible[row].start - own > column as i32, score));
        }
        if first + 2 * products.0.len() as i32 > self.common[1] {
            products
                .update(|score, row, column| hide(visible[row].end - own <= column as i32, score));
        }
    }

    /// What the sums of the lane's two rows are relative to. The whole warp calls it.
    #[inline(always)]
    pub(crate) fn finish(self) -> [Normaliser; 2] {
        let totals = across_quad(self.rows.map(|it| it.total), Add::add);
        from_fn(|row| Normaliser { total: totals[row], ..self.rows[row] })
    }
}
