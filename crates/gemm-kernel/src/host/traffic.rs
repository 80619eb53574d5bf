//! What a kernel moves through memory, for a cost model.

use super::{
    problem::{Arrangement, Problem},
    repacking::Repacking,
};
use crate::{view::View, writer::mode_by_tma};
use falchion_arch::{CACHE_LINE_BYTES, wgmma::Major};
use falchion_epilogue::Epilogue;

/// How a kernel reads one operand.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// Its m or n.
    pub rows: usize,
    /// Its size, with a matrix that serves the whole batch counted once.
    pub bytes: f64,
    /// The largest power of two, up to 128, that each of its lines starts at a multiple of.
    pub alignment: u64,
    /// Whether those lines run along k.
    pub is_along_k: bool,
    /// Whether it is first copied. All the rest is then of the copy.
    pub is_copied: bool,
}

/// How a kernel writes its first output.
#[derive(Clone, Copy, Debug)]
pub struct Writing {
    /// The size of that.
    pub bytes: f64,
    /// The size of one element.
    pub element_bytes: u64,
    /// As for a [`Reading`].
    pub alignment: u64,
    /// The size of the inputs that have its shape.
    pub input_bytes: f64,
    /// The way that whole tiles go.
    pub path: WritePath,
}

/// The code that finishes a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WritePath {
    /// By TMA, in one of the epilogue's modes.
    Mode,
    /// The same, in a [long](falchion_epilogue::Mode::is_long) one.
    LongMode,
    /// By TMA, in the loop that serves any other launch.
    Rolled,
    /// By the lanes' own stores.
    Staged,
}

impl<E: Epilogue> Problem<E> {
    /// Of the kernel's first operand, and of its second.
    pub fn readings(&self, arrangement: &Arrangement) -> [Reading; 2] {
        let (views, kernel) = (arrangement.in_order([self.a, self.bt]), &arrangement.kernel);
        [0, 1].map(|index| {
            let copy = Repacking::of(&views[index], kernel, index == 1);
            let view = copy.map_or(views[index], |it| it.copy(0));
            let is_along_k = view.major(kernel.loading[index]) != Some(Major::Mn);
            let lines = if is_along_k { view.stored() } else { view.transposed() };
            let (rows, tile) = (view.layout.shape().rows, kernel.tile[index]);
            // Lines that run across k start where a tile does.
            let pitch = if is_along_k || rows <= tile as usize { 0 } else { tile.into() };
            Reading {
                rows,
                bytes: bytes(lines),
                alignment: alignment(lines, pitch),
                is_along_k,
                is_copied: copy.is_some(),
            }
        })
    }

    /// Of tiles that are not cut.
    pub fn writing(&self, arrangement: &Arrangement) -> Writing {
        let destination = self.destination(arrangement, 0, 0);
        let path = match mode_by_tma(&destination, &arrangement.kernel) {
            Some(Some(mode)) if E::MODES[mode].is_long => WritePath::LongMode,
            Some(Some(_)) => WritePath::Mode,
            Some(None) => WritePath::Rolled,
            None => WritePath::Staged,
        };
        let input_bytes = destination
            .inputs_read()
            .filter(|it| it.varying_axes() == 2)
            .map(|&it| bytes(it))
            .sum();
        let Some(&d) = self.outputs.as_ref().first() else {
            return Writing {
                bytes: 0.0,
                element_bytes: 0,
                alignment: CACHE_LINE_BYTES.into(),
                input_bytes,
                path,
            };
        };
        Writing {
            bytes: bytes(d),
            element_bytes: d.element_bytes(),
            alignment: alignment(if d.runs_down_columns() { d.transposed() } else { d }, 0),
            input_bytes,
            path,
        }
    }
}

fn bytes(view: View) -> f64 {
    let shape = view.layout.shape();
    let matrices = if view.strides().batch == 0 { 1 } else { shape.batch };
    [matrices, shape.rows, shape.columns].map(|it| it as f64).iter().product::<f64>()
        * view.element_bytes() as f64
}

/// Of lines that are cut at each multiple of `pitch` elements. The address is left out, since a plan also
/// serves matrices that lie elsewhere.
fn alignment(view: View, pitch: u64) -> u64 {
    let stride = (view.strides().row as u64 | pitch).wrapping_mul(view.element_bytes());
    1 << (stride | u64::from(CACHE_LINE_BYTES)).trailing_zeros()
}
