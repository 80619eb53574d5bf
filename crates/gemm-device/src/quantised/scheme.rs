//! Quantising floats, by rounding to nearest.

use super::{FLOATS, QuantisedLayout, QuantisedMatrix, grouping::Grouping, prepare::Preparation};
use crate::{
    argument::Argument,
    error::{Error, Result},
};
use falchion_arch::GlobalPtr;
use falchion_array::Shape;
use falchion_gemm_kernel::{
    BatchStrides,
    quantised::{Codes, Rounded, Shift},
};
use falchion_runtime::MatrixRef;

/// How to [quantise](QuantisedMatrix::quantise) a matrix of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Scheme {
    codes: Codes,
    group: usize,
    shift: Shift,
}

impl Scheme {
    /// With a scale for each row, at which its largest magnitude is the largest of these `codes`. That of
    /// [`Codes::E2m1`] is a power of two, as MXFP4 has it, so the largest values may saturate.
    pub const fn new(codes: Codes) -> Self {
        Self { codes, group: usize::MAX, shift: Shift::None }
    }

    /// The same with a scale for each so many `columns` of a row: 16 or more. The last group may be short.
    /// A multiple of 128 is the fastest, and one that is no multiple of 16 costs a copy of the activations.
    pub const fn group(self, columns: usize) -> Self {
        Self { group: columns, ..self }
    }

    /// The same with a zero point beside each scale, so that integer codes span from the least value to the greatest.
    pub const fn zero_points(self) -> Self {
        Self { shift: Shift::ZeroPoint, ..self }
    }

    /// The layout that it gives matrices of this `shape`, and so their size.
    pub fn layout(self, shape: impl Into<Shape>) -> Result<QuantisedLayout> {
        Ok(self.grouped(shape.into())?.0)
    }

    fn grouped(self, shape: Shape) -> Result<(QuantisedLayout, Grouping)> {
        let Self { codes, group, shift } = self;
        if shift != Shift::None && !codes.are_integers() {
            return Err(Error::ZeroPointsOfFloats { codes });
        }
        let grouping = Grouping::regular(QuantisedLayout::check(shape)?.columns, group)?;
        Ok((grouping.layout(shape, codes, shift)?, grouping))
    }
}

impl QuantisedMatrix {
    /// Rounds each of these `half_t`, `bf16` or `f32` values to the nearest code, on their device, and waits for that.
    /// They may have any layout. An infinity or a NaN makes its whole row NaN.
    pub fn quantise<'a, T>(floats: impl Into<MatrixRef<'a, T>>, scheme: Scheme) -> Result<Self> {
        let (Argument { region, view, .. }, Scheme { codes, shift, .. }) =
            (Argument::new(floats.into()), scheme);
        let (layout, element) = (view.essential_layout(), view.element);
        if !FLOATS.contains(&element) {
            return Err(Error::NoQuantisedForm { found: element, needed: FLOATS });
        }
        let (quantised, grouping) = scheme.grouped(layout.shape())?;
        let source = Rounded {
            start: GlobalPtr::new(view.address),
            batch_strides: BatchStrides::of(layout, |stride| stride as u64),
            strides: [layout.strides().row, layout.strides().column].map(|stride| stride as u64),
            columns: layout.shape().columns as u32,
            group: grouping.group as u32,
            element,
            codes,
            shift,
        };
        let preparation = Preparation { device: region.device(), layout: quantised, grouping };
        let kernel = &falchion_kernels::prepare_rounded;
        // SAFETY: the source has the view's own strides.
        unsafe { preparation.run(kernel, ([], Some(region)), |[]| source) }
    }
}
