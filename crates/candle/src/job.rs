//! A checked call, and its launches.

use crate::{
    error::Error,
    work::{Allocate, Input, Work},
};
use candle_core::DType;
use falchion::{
    Activation, AnyMatrixMut, AnyMatrixRef, ElementType, Gemm, QuantisedMatrix, Stream,
    tensor::{self, Extents, Strided},
};
use smallvec::SmallVec;
use std::sync::Arc;

/// B, as a job has it.
pub(crate) enum Second {
    Dense(Input),
    /// Its transpose.
    Quantised(Arc<QuantisedMatrix>),
}

/// A batch of GEMMs whose types and shapes agree.
pub(crate) struct Job {
    pub(crate) a: Input,
    pub(crate) b: Second,
    pub(crate) residual: Option<Input>,
    pub(crate) bias: Option<Input>,
    /// The result, with some of its batch perhaps folded into rows.
    pub(crate) d: Strided,
    /// The result's shape, as the caller sees it.
    pub(crate) shape: Extents,
    /// How many elements the result has.
    pub(crate) len: usize,
    pub(crate) element: ElementType,
    pub(crate) activation: Option<Activation>,
    pub(crate) tf32: bool,
}

impl Work for Job {
    fn inputs(&self) -> impl Iterator<Item = &Input> {
        let b = if let Second::Dense(b) = &self.b { Some(b) } else { None };
        [&self.a].into_iter().chain(b).chain(&self.residual).chain(&self.bias)
    }

    fn results(&self) -> impl Iterator<Item = (DType, usize)> {
        [(self.a.dtype, self.len)].into_iter()
    }

    unsafe fn launch<'s>(
        &self,
        stream: &'s Stream,
        [inputs, results]: [&[u64]; 2],
        allocate: Allocate<'_, 's>,
    ) -> Result<(), Error> {
        if self.len == 0 {
            return Ok(());
        }
        let (device, element) = (stream.device(), self.element);
        let arrays = self.inputs().map(|input| &input.strided).chain([&self.d]);
        let arrays = SmallVec::<[_; 5]>::from_iter(arrays);
        for part in tensor::launches(&self.d.batch(), &arrays, None) {
            let window = |array: &Strided, start: u64| {
                let (offset, layout) = array.window(&part);
                (start + (offset * (element.bits() / 8)) as u64, layout)
            };
            let mut views = self.inputs().zip(inputs).map(|(input, &start)| {
                let (address, layout) = window(&input.strided, start);
                // SAFETY: a window lies within its input's elements, which the caller keeps for the stream.
                unsafe { AnyMatrixRef::from_raw_parts_of(device, address, layout, element) }
            });
            let mut next = || views.next().expect("each input has an address");

            let mut gemm = match &self.b {
                Second::Dense(_) => Gemm::new(next()?, next()?),
                Second::Quantised(weight) => Gemm::new(next()?, weight.t()),
            };
            if self.residual.is_some() {
                gemm = gemm.c(next()?);
            }
            if self.bias.is_some() {
                gemm = gemm.bias(next()?);
            }
            if let Some(activation) = self.activation {
                gemm = gemm.activation(activation);
            }
            if self.tf32 {
                gemm = gemm.tf32();
            }

            let (address, layout) = window(&self.d, results[0]);
            // SAFETY: the window lies within the result, which overlaps no input.
            let d = unsafe { AnyMatrixMut::from_raw_parts_of(device, address, layout, element) }?;
            gemm.launch_with(d, stream, &mut *allocate)?;
        }
        Ok(())
    }
}
