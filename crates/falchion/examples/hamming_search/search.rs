//! The distance from every query to every embedding is one 1-bit GEMM.

use crate::embeddings::Embeddings;
use anyhow::{Result, ensure};
use falchion::{Device, Gemm, Matrix, bin1};

/// The most distances to hold at once, which is 256 MiB of them.
const DISTANCES: usize = 1 << 26;

/// The nearer sorts first, and of two as near the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Neighbour {
    pub(crate) distance: i32,
    pub(crate) row: usize,
}

/// Embeddings on a device.
pub(crate) struct Index {
    words: Matrix<u32>,
    bits: usize,
}

impl Index {
    pub(crate) fn new(device: &Device, embeddings: &Embeddings) -> Result<Self> {
        let words = device.upload(&embeddings.words, (embeddings.rows, embeddings.row_words()))?;
        Ok(Self { words, bits: embeddings.bits })
    }

    /// For each query, its `count` nearest embeddings in order.
    pub(crate) fn nearest(
        &self,
        queries: &Embeddings,
        count: usize,
    ) -> Result<Vec<Vec<Neighbour>>> {
        let (bits, rows, row_words) = (self.bits, self.words.shape().rows, queries.row_words());
        ensure!(queries.bits == bits, "queries have {} dimensions, not {bits}", queries.bits);
        let (device, embeddings) =
            (self.words.view().device(), self.words.view().packed::<bin1>(bits)?);

        let mut neighbours = Vec::with_capacity(queries.rows);
        for words in queries.words.chunks((DISTANCES / rows).max(1) * row_words) {
            let queries = device.upload(words, (words.len() / row_words, row_words))?;
            let mut distances = device.zeros::<i32>((queries.shape().rows, rows))?;
            Gemm::new(queries.view().packed::<bin1>(bits)?, embeddings.t()).run(&mut distances)?;
            neighbours.extend(distances.download()?.chunks(rows).map(|row| least(row, count)));
        }
        Ok(neighbours)
    }
}

fn least(distances: &[i32], count: usize) -> Vec<Neighbour> {
    let mut all: Vec<_> =
        distances.iter().enumerate().map(|(row, &distance)| Neighbour { distance, row }).collect();
    let nearest = if count < all.len() { all.select_nth_unstable(count).0 } else { &mut all[..] };
    nearest.sort_unstable();
    nearest.to_vec()
}
