//! Decoded values, as the bytes that a file of `f32` would hold.

use falchion_gemm_device::BlockType;
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

/// The blocks that are read from the file at once.
const BLOCKS_AT_ONCE: usize = 256;

/// It calls a function for each run of values. Its reader must know how many there are.
pub(super) struct Stream<F> {
    decode_run: F,
    run: Vec<f32>,
    bytes_taken: usize,
}

impl<F: FnMut(&mut Vec<f32>) -> io::Result<()>> Stream<F> {
    pub(super) fn new(decode_run: F) -> Self {
        Self { decode_run, run: Vec::new(), bytes_taken: 0 }
    }
}

impl<F: FnMut(&mut Vec<f32>) -> io::Result<()>> Read for Stream<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.bytes_taken == size_of_val(&*self.run) {
            self.run.clear();
            self.bytes_taken = 0;
            (self.decode_run)(&mut self.run)?;
        }
        let count = (&bytemuck::cast_slice(&self.run)[self.bytes_taken..]).read(bytes)?;
        self.bytes_taken += count;
        Ok(count)
    }
}

/// The `len` values whose blocks start at this `offset` of a file.
pub(super) fn of_blocks(
    path: &Path,
    offset: u64,
    blocks: BlockType,
    len: usize,
) -> io::Result<impl Read + use<>> {
    let (each, size) = (blocks.values(), blocks.bytes() as usize);
    let (mut file, mut bytes, mut left) = (File::open(path)?, Vec::new(), len / each as usize);
    file.seek(SeekFrom::Start(offset))?;
    Ok(Stream::new(move |values| {
        let count = left.min(BLOCKS_AT_ONCE);
        left -= count;
        bytes.resize(count * size, 0);
        file.read_exact(&mut bytes)?;
        for block in bytes.chunks(size) {
            values.extend((0..each).map(|index| blocks.value(|at| block[at as usize], index)));
        }
        Ok(())
    }))
}
