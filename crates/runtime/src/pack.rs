//! Packing elements of less than a byte on the host.

use falchion_numeric::{Number, SubByte, bin1};

/// Packs rows of this many `columns` for [`packed`](crate::MatrixRef::packed). Each row starts a new word, and
/// zeros fill its last one.
///
/// ```
/// use falchion_numeric::s4;
///
/// let values = [1, -1, 2, 3].map(|value: i8| s4::from_bits(value as u8));
/// assert_eq!(falchion_runtime::pack(&values, 2), [0xF1, 0x32]);
/// ```
pub fn pack<T: SubByte>(values: &[T], columns: usize) -> Vec<u32> {
    pack_as(values, columns, |&value| value)
}

/// [`pack`]s a bit for each of `values`, set where it is true.
pub fn pack_bools(values: &[bool], columns: usize) -> Vec<u32> {
    pack_as(values, columns, |&value| bin1::from(value))
}

/// [`pack`]s a bit for each of `values`, set where it is above zero.
///
/// ```
/// assert_eq!(falchion_runtime::pack_signs(&[0.5f32, -2.0, 0.0, 7.0], 4), [0b1001]);
/// ```
pub fn pack_signs<T: Number>(values: &[T], columns: usize) -> Vec<u32> {
    pack_as(values, columns, |&value| bin1::from(value > T::zeroed()))
}

fn pack_as<V, T: SubByte>(values: &[V], columns: usize, narrow: impl Fn(&V) -> T) -> Vec<u32> {
    if columns == 0 {
        return Vec::new();
    }
    let (bits, per_word) = (T::TYPE.bits(), 32 / T::TYPE.bits());
    let word = |values: &[V]| {
        values.iter().rfold(0, |word, value| word << bits | u32::from(narrow(value).to_bits()))
    };
    values.chunks(columns).flat_map(|row| row.chunks(per_word).map(word)).collect()
}

/// The dot product of the first `k` bits of two packed rows, with each bit standing for 1 or -1, or
/// `None` if either row has fewer.
///
/// ```
/// assert_eq!(falchion_runtime::sign_dot(&[0b1_1001], &[0b0_1011], 4), Some(2));
/// assert_eq!(falchion_runtime::sign_dot(&[0], &[0, 0], 33), None);
/// ```
pub fn sign_dot(a: &[u32], b: &[u32], k: usize) -> Option<i64> {
    let words = k.div_ceil(32);
    let differing =
        a.get(..words)?.iter().zip(b.get(..words)?).enumerate().map(|(word, (a, b))| {
            let unused = (32 * (word + 1)).saturating_sub(k);
            i64::from(((a ^ b) << unused).count_ones())
        });
    Some(k as i64 - 2 * differing.sum::<i64>())
}
