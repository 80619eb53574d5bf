//! Writes out the values of a quantised matrix.

use super::{
    decode::{Activations, Decode, in_codes},
    format::BAND_ROWS,
    prepare::{Affine, BandTarget},
};
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, thread};
use falchion_numeric::{ElementType, Float, bf16, half_t, math};

const THREADS: u32 = 256;

/// Each block decodes one band, and rounds each value once.
#[derive(Debug)]
pub struct Expand;

/// The parameters of [`Expand`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ExpandParams {
    /// What is read.
    pub quantised: BandTarget,
    /// Row-major matrices, one after another.
    pub dense: GlobalPtr<u8>,
    /// Their columns.
    pub columns: u32,
    /// f16, bf16 or f32.
    pub element: ElementType,
}

#[inline(always)]
fn lowest_number<D: Decode, T: Activations>(bits: u32) -> f32 {
    T::widen_pair(D::numbers::<T>(bits, 0, 0))[0]
}

impl Kernel for Expand {
    type Params = ExpandParams;
    type Shared = ();

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(params: Param<'_, ExpandParams>, _: SharedPtr<()>) {
        let ExpandParams { quantised, dense, columns, element } = params.get();
        let (band, bands) = (quantised.band_of_block(), quantised.bands);
        let first =
            u64::from(band.matrix) * u64::from(quantised.rows.get()) + u64::from(band.first_row);
        for place in (thread::thread_idx_x()..quantised.places).step_by(THREADS as usize) {
            // SAFETY: the bands are live, and only elements inside the dense matrices are written.
            unsafe {
                let column = quantised.column(place);
                for row in (0..BAND_ROWS).take_while(|&row| band.has(row) && column < *columns) {
                    let (word, bit) = bands.code(row, place);
                    let bits = band.at::<u32>(word).read() >> bit;
                    let number = in_codes!(bands.format.codes, lowest_number::<half_t>(bits));
                    let Affine { scale, zero, offset } = band.affine(row, place);
                    let value = math::fma(scale, number - zero, offset);
                    let at = (first + u64::from(row)) * u64::from(*columns) + u64::from(column);
                    match element {
                        ElementType::F16 => dense.cast().add(at).write(half_t::round_from(value)),
                        ElementType::Bf16 => dense.cast().add(at).write(bf16::round_from(value)),
                        _ => dense.cast().add(at).write(value),
                    }
                }
            }
        }
    }
}
