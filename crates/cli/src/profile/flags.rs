//! The values of cutlass_profiler's flags, in its spelling.

use crate::{operation::Operation, workload::Order};
use falchion::{ElementType, OpClass};
use std::iter::StepBy;
use std::ops::RangeInclusive;

/// `N`, `FIRST:LAST` or `FIRST:LAST:STEP`, where both ends are included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Sweep {
    range: RangeInclusive<u32>,
    step: u32,
}

impl Sweep {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let number = |part: &str| {
            let number = part.trim().parse().ok().filter(|&it| it > 0);
            number.ok_or_else(|| format!("{part:?} is not a whole number from 1 to {}", u32::MAX))
        };
        let (first, last, step) =
            match text.split(':').map(number).collect::<Result<Vec<_>, _>>()?[..] {
                [only] => (only, only, 1),
                [first, last] => (first, last, 1),
                [first, last, step] => (first, last, step),
                _ => return Err("a range is FIRST:LAST or FIRST:LAST:STEP".into()),
            };
        if first > last {
            return Err(format!("the range is empty: {first} comes after {last}"));
        }
        Ok(Self { range: first..=last, step })
    }

    pub(super) fn values(&self) -> StepBy<RangeInclusive<u32>> {
        self.range.clone().step_by(self.step as usize)
    }

    pub(super) fn count(&self) -> u32 {
        (self.range.end() - self.range.start()) / self.step + 1
    }
}

/// `TYPE`, or `TYPE:LAYOUT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Tensor {
    /// `None` for `*`.
    pub(super) element: Option<ElementType>,
    /// None if the layout is left out.
    pub(super) orders: &'static [Order],
}

impl Tensor {
    pub(super) const ANY: Self = Self { element: None, orders: &[] };

    pub(super) fn parse(text: &str, types: &[ElementType]) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let (name, layout) =
            text.split_once(':').map_or((&*text, None), |(name, it)| (name, Some(it)));
        let element = match name.replacen("fe", "e", 1).replacen("cf", "c", 1) {
            any if any == "*" => None,
            name => Some(*types.iter().find(|it| it.name() == name).ok_or_else(|| {
                let names: Vec<_> = types.iter().map(|it| it.name()).collect();
                format!("the type is one of {}, or *", names.join(", "))
            })?),
        };
        let orders: &[_] = match layout {
            None => &[],
            Some("row" | "t") => &[Order::RowMajor],
            Some("column" | "col" | "n") => &[Order::ColumnMajor],
            Some("*") => &[Order::RowMajor, Order::ColumnMajor],
            Some(_) => return Err("the layout is row or t, column, col or n, or *".into()),
        };
        Ok(Self { element, orders })
    }
}

/// The value of `--operation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Kind {
    /// Dense operands
    Gemm,
    /// A is 2:4 sparse, and is compressed before the timing
    #[value(alias = "sparsegemm")]
    Spgemm,
    /// One triangle of A by its own conjugate transpose, which is n by n
    #[value(name = "rank_k", alias = "rank-k")]
    RankK,
}

impl Kind {
    pub(super) fn of(operation: Operation) -> Self {
        match operation.triangle {
            Some(_) => Self::RankK,
            None if operation.sparse => Self::Spgemm,
            None => Self::Gemm,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gemm => "gemm",
            Self::Spgemm => "spgemm",
            Self::RankK => "rank_k",
        }
    }
}

/// The value of `--op_class`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Class {
    /// CUDA cores
    Simt,
    /// Tensor cores, through mma.sync or wgmma
    #[value(alias = "sparsetensorop")]
    Tensorop,
    /// Tensor cores, through WMMA
    #[value(alias = "wmma")]
    Wmmatensorop,
    /// Only mma.sync
    Mma,
    /// Only wgmma
    Wgmma,
}

impl Class {
    pub(super) fn has(self, class: OpClass) -> bool {
        match self {
            Self::Simt => class == OpClass::Simt,
            Self::Tensorop => matches!(class, OpClass::Mma | OpClass::Wgmma),
            Self::Wmmatensorop => class == OpClass::Wmma,
            Self::Mma => class == OpClass::Mma,
            Self::Wgmma => class == OpClass::Wgmma,
        }
    }
}

/// Whether `name` holds the pieces of `pattern` that lie between its stars, in their order.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    pattern.split('*').try_fold(name, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use ElementType::{E4m3, F16};

    #[test]
    fn a_range_includes_its_end_if_a_step_lands_there() {
        for (text, values) in [
            ("7", vec![7]),
            ("2:4", vec![2, 3, 4]),
            ("128:384:128", vec![128, 256, 384]),
            ("1:6:4", vec![1, 5]),
        ] {
            let sweep = Sweep::parse(text).unwrap();
            assert_eq!(
                (sweep.count() as usize, sweep.values().collect::<Vec<_>>()),
                (values.len(), values)
            );
        }
        for text in ["", "0", "-1", "4:2", "1:2:0", "1:2:3:4", "1.5", "4294967296"] {
            assert!(Sweep::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_tensor_has_a_type_and_perhaps_layouts() {
        let parse =
            |text| Tensor::parse(text, &[F16, E4m3]).map(|it| (it.element, it.orders.to_vec()));
        assert_eq!(parse("F16:T"), Ok((Some(F16), vec![Order::RowMajor])));
        assert_eq!(parse("fe4m3"), Ok((Some(E4m3), vec![])));
        assert_eq!(parse("*:*"), Ok((None, vec![Order::RowMajor, Order::ColumnMajor])));
        assert!(parse("f32:row").is_err() && parse("f16:diagonal").is_err());
    }

    #[test]
    fn a_pattern_matches_anywhere_but_only_in_order() {
        let name = "wgmma_bf16_128x256_c2";
        assert!(["*", "bf16", "wgmma*256", "*128*c2*"].iter().all(|it| matches(it, name)));
        assert!(!["256*128", "f32", "c2*c2"].iter().any(|it| matches(it, name)));
    }
}
