//! Seeded test data.

use falchion_numeric::Float;
use fastrand::Rng;
use rayon::prelude::*;

/// Values with a standard normal distribution.
pub fn normal<T: Float>(len: usize, seed: u64) -> Vec<T> {
    generate(len, seed, |random| {
        let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
        radius * (std::f64::consts::TAU * random.f64()).cos()
    })
}

/// Integers from -4 to 4, whose products every type sums exactly.
pub fn small_integers<T: Float>(len: usize, seed: u64) -> Vec<T> {
    generate(len, seed, |random| random.i8(-4..=4).into())
}

fn generate<T: Float>(len: usize, seed: u64, draw: impl Fn(&mut Rng) -> f64 + Sync) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    let mut seeds = Rng::with_seed(seed);
    let chunks: Vec<_> = values.chunks_mut(1 << 16).map(|chunk| (chunk, seeds.fork())).collect();
    chunks.into_par_iter().for_each(|(chunk, mut random)| {
        chunk.fill_with(|| T::round_from_f64(draw(&mut random)));
    });
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normal_values_have_the_moments_of_the_standard_normal() {
        let values = normal::<f32>(200_000, 1);
        let moment = |n| values.iter().map(|&x| f64::from(x).powi(n)).sum::<f64>() / 2e5;
        assert!(moment(1).abs() < 0.01 && (moment(2) - 1.0).abs() < 0.02);
        assert!((moment(4) - 3.0).abs() < 0.1);
    }

    #[test]
    fn the_seed_alone_decides() {
        assert_eq!(small_integers::<f32>(70_000, 5), small_integers::<f32>(70_000, 5));
        assert_ne!(small_integers::<f32>(100, 5), small_integers::<f32>(100, 6));
    }
}
