//! A call's arguments, and the checks that make a job of them.

use crate::{
    error::{Error, Name},
    job::{Job, Second},
    work::{Input, length},
};
use candle_core::{DType, DeviceLocation, Shape, Tensor};
use falchion::{
    Activation, ElementType, QuantisedMatrix,
    tensor::{Extents, Strided, fold_rows},
};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// a·b.
    Matmul,
    /// a·bᵀ, where b is one matrix of weights.
    Linear,
}

impl Kind {
    /// What the caller knows `a` and `b` as.
    fn names(self) -> [Name; 2] {
        match self {
            Self::Matmul => ["a", "b"],
            Self::Linear => ["x", "weight"],
        }
    }
}

/// `b`, or a weight.
#[derive(Clone, Copy)]
pub(crate) enum Factor<'a> {
    Dense(&'a Tensor),
    /// With the place that it is in.
    Quantised(&'a Arc<QuantisedMatrix>, DeviceLocation),
}

impl<'a> Factor<'a> {
    pub(crate) fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Dense(tensor) = self { Some(tensor) } else { None }
    }

    fn shape(self) -> Shape {
        match self {
            Self::Dense(tensor) => tensor.shape().clone(),
            Self::Quantised(matrix, _) => (matrix.shape().rows, matrix.shape().columns).into(),
        }
    }
}

/// activation(product + bias + residual).
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) kind: Kind,
    pub(crate) a: &'a Tensor,
    pub(crate) b: Factor<'a>,
    pub(crate) bias: Option<&'a Tensor>,
    pub(crate) residual: Option<&'a Tensor>,
    pub(crate) activation: Option<Activation>,
}

impl Call<'_> {
    /// Whether a gradient may be asked of it.
    pub(crate) fn is_tracked(&self) -> bool {
        self.tensors().any(|(_, tensor)| tensor.track_op())
    }

    pub(crate) fn check(&self) -> Result<Job, Error> {
        let element = self.common_element()?;
        let (mut a, mut b) = self.operands()?;
        let of_b = match &mut b {
            Second::Dense(input) => &mut input.strided,
            Second::Quantised(weight) => {
                &mut Strided::dense(&[weight.shape().columns, weight.shape().rows])
            }
        };
        let mut shape = self.batch(&a.strided, of_b)?;

        let ([rows, depth], [_, columns]) = (a.strided.matrix(), of_b.matrix());
        shape.extend([rows.extent, depth.extent]);
        a.strided = a.strided.broadcast(&shape).expect("the batch is the common one");
        shape.pop();
        shape.push(columns.extent);

        let (mut d, len) = (Strided::dense(&shape), length(&shape, a.dtype)?);

        let mut residual = self.residual.map(|it| addend("residual", it, &shape)).transpose()?;
        let bias = self.bias.map(|it| addend("bias", it, &[1, columns.extent])).transpose()?;
        let (x, y) = (&mut a.strided, &mut d);
        match &mut residual {
            Some(residual) => fold_rows(of_b, &mut [x, y, &mut residual.strided]),
            None => fold_rows(of_b, &mut [x, y]),
        }

        // Without CUDA, candle's switch is always on.
        let tf32 = element == ElementType::F32
            && self.a.device().is_cuda()
            && candle_core::cuda::gemm_reduced_precision_f32();
        Ok(Job { a, b, residual, bias, d, shape, len, element, activation: self.activation, tf32 })
    }

    fn tensors(&self) -> impl Iterator<Item = (Name, &Tensor)> {
        let [of_a, of_b] = self.kind.names();
        let all = [
            (of_a, Some(self.a)),
            (of_b, self.b.tensor()),
            ("residual", self.residual),
            ("bias", self.bias),
        ];
        all.into_iter().filter_map(|(name, tensor)| Some((name, tensor?)))
    }

    /// The one type of its tensors, which must also share a device.
    fn common_element(&self) -> Result<ElementType, Error> {
        let [first, second] = self.kind.names();
        let (dtype, device) = (self.a.dtype(), self.a.device().location());
        for (name, tensor) in self.tensors().skip(1) {
            if tensor.device().location() != device {
                return Err(Error::MixedDevices(first, device, name, tensor.device().location()));
            }
            if tensor.dtype() != dtype {
                return Err(Error::MixedTypes(first, dtype, name, tensor.dtype()));
            }
        }
        if let Factor::Quantised(_, place) = self.b
            && place != device
        {
            return Err(Error::MixedDevices(first, device, second, place));
        }
        match dtype {
            DType::F16 => Ok(ElementType::F16),
            DType::BF16 => Ok(ElementType::Bf16),
            DType::F32 => Ok(ElementType::F32),
            DType::F64 => Ok(ElementType::F64),
            other => Err(Error::UnsupportedType(first, other)),
        }
    }

    /// A and B, each a batch of matrices.
    fn operands(&self) -> Result<(Input, Second), Error> {
        let [of_a, of_b] = self.kind.names();
        let operand = |name, tensor: &Tensor| match tensor.rank() {
            2.. => Input::of(name, tensor),
            _ => Err(Error::WrongRank(name, tensor.shape().clone(), "at least two")),
        };
        let b = match self.b {
            Factor::Quantised(weight, _) => {
                return Ok((operand(of_a, self.a)?, Second::Quantised(weight.clone())));
            }
            Factor::Dense(b) => b,
        };
        if self.kind == Kind::Linear && b.rank() != 2 {
            return Err(Error::WrongRank(of_b, b.shape().clone(), "two"));
        }
        let (a, mut b) = (operand(of_a, self.a)?, operand(of_b, b)?);
        if self.kind == Kind::Linear {
            b.strided.transpose();
        }
        Ok((a, Second::Dense(b)))
    }

    /// The batch of the product of its operands, `a` and `b`, if they have one.
    fn batch(&self, a: &Strided, b: &Strided) -> Result<Extents, Error> {
        let [of_a, of_b] = self.kind.names();
        let mismatch =
            |why| Error::MismatchedShapes(of_a, self.a.shape().clone(), of_b, self.b.shape(), why);
        if a.matrix()[1].extent != b.matrix()[0].extent {
            return Err(mismatch("the axes that are summed differ"));
        }
        a.common_batch(b).ok_or_else(|| mismatch("their batches do not broadcast"))
    }
}

/// An input that is repeated to this `shape`.
fn addend(name: Name, tensor: &Tensor, shape: &[usize]) -> Result<Input, Error> {
    let input = Input::of(name, tensor)?;
    let strided = input.strided.broadcast(shape).filter(|_| tensor.rank() <= shape.len());
    let refusal = || Error::NoBroadcast(name, tensor.shape().clone(), shape.into());
    Ok(Input { strided: strided.ok_or_else(refusal)?, ..input })
}
