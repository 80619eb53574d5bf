//! From a weight's own groups of columns to those of its bands, which are runs of a power of two.

use super::QuantisedLayout;
use crate::error::{Error, Result};
use falchion_array::Shape;
use falchion_gemm_kernel::quantised::{Codes, Format, MAX_QUANTISED_COLUMNS, NO_COLUMN, Shift};

/// The columns of one instruction, which must share their scale.
const SHORTEST: usize = 16;

pub(super) struct Grouping {
    /// The columns of each of the weight's groups, unless it has an order.
    pub(super) group: usize,
    /// The column at each place, and the weight's group for each run of places. Both are empty if the columns stay
    /// where they are.
    pub(super) order: Vec<u32>,
    pub(super) groups: Vec<u32>,
    run: usize,
}

impl Grouping {
    /// For so many `columns`, in groups of this size, of which the last may be short.
    pub(super) fn regular(columns: usize, group: usize) -> Result<Self> {
        let in_order = |group, run| Ok(Self { group, order: Vec::new(), groups: Vec::new(), run });
        match group {
            _ if group >= columns => in_order(columns.max(1), MAX_QUANTISED_COLUMNS),
            ..SHORTEST => Err(Error::GroupTooSmall { found: group }),
            _ if group.is_multiple_of(SHORTEST) => in_order(group, group),
            _ => {
                Ok(Self::sorted(&Vec::from_iter((0..columns).map(|it| (it / group) as u32)), group))
            }
        }
    }

    /// For an `index` that gives each column its group, as GPTQ's `g_idx` does.
    pub(super) fn of_index(index: &[u32]) -> Result<Self> {
        let group = index.iter().take_while(|&&it| it == 0).count().max(1);
        match index.iter().enumerate().all(|(column, &it)| it as usize == column / group) {
            true => Self::regular(index.len(), group),
            false => Ok(Self::sorted(index, group)),
        }
    }

    /// Sorts the columns by group, and pads each group to whole runs, of the length that takes the least memory.
    fn sorted(index: &[u32], group: usize) -> Self {
        let mut columns = Vec::from_iter(0..index.len() as u32);
        columns.sort_by_key(|&column| index[column as usize]);
        let all = || columns.chunk_by(|&one, &other| index[one as usize] == index[other as usize]);
        // A run's scale and shift are as large as eight codes.
        let size = |run: &usize| all().map(|it| it.len().div_ceil(*run) * (run + 8)).sum::<usize>();
        let run = [128, 64, 32, SHORTEST].into_iter().min_by_key(size).unwrap_or(SHORTEST);
        let (mut order, mut groups) = (Vec::new(), Vec::new());
        for part in all().flat_map(|it| it.chunks(run)) {
            order.resize(groups.len() * run, NO_COLUMN);
            order.extend(part);
            groups.push(index[part[0] as usize]);
        }
        order.resize(order.len().next_multiple_of(SHORTEST), NO_COLUMN);
        Self { group, order, groups, run }
    }

    /// That of matrices of this `shape` whose columns it groups.
    pub(super) fn layout(
        &self,
        shape: Shape,
        codes: Codes,
        shift: Shift,
    ) -> Result<QuantisedLayout> {
        let mut format =
            Format::new(codes, shift, self.run as u32).expect("a run is a multiple of 16");
        format.is_reordered = !self.order.is_empty();
        let places = if format.is_reordered { self.order.len() } else { shape.columns };
        QuantisedLayout::check(Shape { columns: places, ..shape })?;
        Ok(QuantisedLayout { shape, format, places })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_that_is_in_order_needs_no_gather() {
        let grouping = Grouping::of_index(&Vec::from_iter((0..200).map(|it| it / 96))).unwrap();
        let format = grouping.layout((1, 200).into(), Codes::Int4, Shift::None).unwrap().format;
        assert_eq!((format.group(), format.is_reordered, grouping.group), (32, false, 96));
    }

    #[test]
    fn act_order_with_a_short_last_group_is_not_padded() {
        let grouping =
            Grouping::of_index(&Vec::from_iter((0..1088).map(|it| it * 5 % 1088 / 128))).unwrap();
        assert_eq!((grouping.order.len(), grouping.run), (1088, 128));
    }

    #[test]
    fn odd_groups_are_padded_to_whole_runs() {
        let Grouping { order, groups, .. } = Grouping::regular(45, 20).unwrap();
        assert_eq!((order.len(), groups), (80, vec![0, 1, 2]));
        assert_eq!(order[19..=20], [19, NO_COLUMN]);
    }
}
