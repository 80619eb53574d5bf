//! Seeded test data.

use crate::format::{Format, from_bits};
use falchion_numeric::{Number, TypeTraits};
use fastrand::Rng;
use rayon::prelude::*;

/// Values with a standard normal distribution, or complex numbers whose parts have that.
pub fn normal<T: TypeTraits>(len: usize, seed: u64) -> Vec<T> {
    let Format { parts, encode, .. } = Format::named(T::TYPE);
    generate(len, seed, |random| {
        let mut value = T::zeroed();
        for part in bytemuck::bytes_of_mut(&mut value).chunks_exact_mut(size_of::<T>() / parts) {
            part.copy_from_slice(&encode(draw_normal(random)).to_le_bytes()[..part.len()]);
        }
        value
    })
}

/// Integers from -4 to 4, whose products every type sums exactly. A type that lacks some of them
/// gets the others.
pub fn small_integers<T: Number>(len: usize, seed: u64) -> Vec<T> {
    let draw = small_integer_source(Format::of::<T>());
    generate(len, seed, |random| draw(random).convert())
}

/// Uniform bits for an integer type, and for a float type values spread evenly from -1 to 1.
pub fn uniform<T: Number>(len: usize, seed: u64) -> Vec<T> {
    if Format::of::<T>().is_integer {
        generate(len, seed, |random| from_bits(random.u64(..) >> (64 - T::TYPE.bits())))
    } else {
        generate(len, seed, |random| (2.0 * random.f64() - 1.0).convert())
    }
}

pub(crate) fn draw_normal(random: &mut Rng) -> f64 {
    let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
    radius * (std::f64::consts::TAU * random.f64()).cos()
}

pub(crate) fn small_integer_source(format: Format) -> impl Fn(&mut Rng) -> f64 {
    let [least, most] = [-4.0, 4.0].map(|end| (format.round)(end) as i8);
    move |random| random.i8(least..=most).into()
}

fn generate<T: TypeTraits>(len: usize, seed: u64, draw: impl Fn(&mut Rng) -> T + Sync) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    let mut seeds = Rng::with_seed(seed);
    let chunks: Vec<_> = values.chunks_mut(1 << 16).map(|chunk| (chunk, seeds.fork())).collect();
    chunks.into_par_iter().for_each(|(chunk, mut random)| chunk.fill_with(|| draw(&mut random)));
    values
}

#[cfg(test)]
mod tests {
    use super::*;
    use falchion_numeric::{bin1, s4};
    use std::collections::BTreeSet;

    #[test]
    fn normal_values_have_the_moments_of_the_standard_normal() {
        let values = normal::<f32>(200_000, 1);
        let moment = |n| values.iter().map(|&x| f64::from(x).powi(n)).sum::<f64>() / 2e5;
        assert!(moment(1).abs() < 0.01 && (moment(2) - 1.0).abs() < 0.02);
        assert!((moment(4) - 3.0).abs() < 0.1);
    }

    #[test]
    fn integers_take_every_value_that_they_may() {
        fn distinct<T: Number>(values: Vec<T>) -> Vec<i32> {
            Vec::from_iter(values.into_iter().map(T::convert).collect::<BTreeSet<_>>())
        }
        assert_eq!(distinct(uniform::<i8>(9999, 1)), Vec::from_iter(-128..128));
        assert_eq!(distinct(uniform::<s4>(999, 1)), Vec::from_iter(-8..8));
        assert_eq!(distinct(small_integers::<u8>(999, 1)), Vec::from_iter(0..=4));
        assert_eq!(distinct(small_integers::<bin1>(99, 1)), [0, 1]);
    }

    #[test]
    fn the_seed_alone_decides() {
        assert_eq!(small_integers::<f32>(70_000, 5), small_integers::<f32>(70_000, 5));
        assert_ne!(small_integers::<f32>(100, 5), small_integers::<f32>(100, 6));
    }
}
