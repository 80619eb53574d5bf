//! Summaries of timings. Each needs at least one sample.
#![cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "a GPU gives the samples"))]

use serde::Serialize;

/// The median of some samples, and the range of their middle half.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Quartiles {
    pub(crate) lower: f64,
    pub(crate) median: f64,
    pub(crate) upper: f64,
}

impl Quartiles {
    pub(crate) fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let [lower, median, upper] = [0.25, 0.5, 0.75].map(|fraction| {
            let rank = fraction * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        });
        Self { lower, median, upper }
    }

    /// Half the distance between the quartiles.
    pub(crate) fn spread(self) -> f64 {
        (self.upper - self.lower) / 2.0
    }
}

pub(crate) fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    Quartiles::of(samples).median
}

pub(crate) fn geometric_mean(samples: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = samples.len() as f64;
    (samples.map(f64::ln).sum::<f64>() / count).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quartiles_interpolate_and_ignore_an_outlier() {
        let quartiles = Quartiles::of([5.0, 1.0, 1e9, 3.0, 2.0, 4.0]);
        assert_eq!(quartiles, Quartiles { lower: 2.25, median: 3.5, upper: 4.75 });
        assert_eq!(quartiles.spread(), 1.25);
        assert_eq!(median([7.0]), 7.0);
    }

    #[test]
    fn a_gain_and_an_equal_loss_cancel() {
        assert!((geometric_mean([4.0, 0.25, 8.0].into_iter()) - 2.0).abs() < 1e-12);
    }
}
