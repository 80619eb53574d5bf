//! The layer for a quantised weight.

use crate::{
    call::{Call, Factor, Kind},
    error::Error,
    op,
};
use candle_core::{DType, Device, DeviceLocation, Module, Result, Tensor};
use falchion::{Activation, QuantisedMatrix, Scheme};
use falchion_formats::{Checkpoint, WeightError};
use std::sync::Arc;

/// As [`Linear`](crate::Linear), with a weight of 4 or 8 bits, for tensors of f16 or bf16. It has no gradient.
///
/// The weight is in memory of Falchion's own, which clones of the layer share.
#[derive(Clone, Debug)]
pub struct QuantisedLinear {
    weight: Arc<QuantisedMatrix>,
    place: DeviceLocation,
    bias: Option<Tensor>,
    activation: Option<Activation>,
}

impl QuantisedLinear {
    /// Rounds the weight of a `layer` to the nearest codes, on its device. The weight goes by way of the host.
    pub fn quantise(layer: &candle_nn::Linear, scheme: Scheme) -> Result<Self> {
        let (weight, place) = (layer.weight(), layer.weight().device().location());
        let &[rows, columns] = weight.dims() else {
            return Err(Error::WrongRank("weight", weight.shape().clone(), "two").into());
        };
        let values = weight.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>()?;
        let floats = open(place)?.upload(&values, (rows, columns)).map_err(Error::from)?;
        let weight = QuantisedMatrix::quantise(&floats, scheme).map_err(Error::from)?.into();
        Ok(Self { weight, place, bias: layer.bias().cloned(), activation: None })
    }

    /// The layer of this `name` in a `checkpoint`, with its codes as they are. Any bias gets this `dtype`.
    pub fn load(
        checkpoint: &Checkpoint,
        name: &str,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let (place, layer) = (device.location(), name.strip_suffix(".weight").unwrap_or(name));
        let unreadable =
            |name: &str, error: WeightError| Error::Unreadable(name.into(), error.into());
        let tensor = checkpoint.tensor(name).map_err(|it| unreadable(name, it.into()))?;
        if tensor.shape().len() != 2 {
            return Err(Error::WrongRank("weight", tensor.shape().into(), "two").into());
        }
        let weight =
            tensor.upload_quantised(&open(place)?).map_err(|it| unreadable(name, it))?.into();
        let bias =
            checkpoint.names().iter().find(|it| it.strip_suffix(".bias") == Some(layer)).map(
                |name| {
                    let values = checkpoint.tensor(name).and_then(|it| it.read::<f32>());
                    Tensor::new(values.map_err(|it| unreadable(name, it.into()))?, device)?
                        .to_dtype(dtype)
                },
            );
        Ok(Self { weight, place, bias: bias.transpose()?, activation: None })
    }

    /// The same layer, which ends with this `activation`.
    #[must_use]
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Its weight.
    pub fn weight(&self) -> &QuantisedMatrix {
        &self.weight
    }

    /// Its bias.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// As [`forward`](Module::forward), with a `residual` that is added before the activation.
    pub fn forward_with_residual(&self, x: &Tensor, residual: &Tensor) -> Result<Tensor> {
        op::apply(Call { residual: Some(residual), ..self.call(x) })
    }

    fn call<'a>(&'a self, x: &'a Tensor) -> Call<'a> {
        let (b, bias) = (Factor::Quantised(&self.weight, self.place), self.bias());
        Call { kind: Kind::Linear, a: x, b, bias, residual: None, activation: self.activation }
    }
}

impl Module for QuantisedLinear {
    /// From `x`, of shape (…, rows, inputs), to shape (…, rows, outputs).
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        op::apply(self.call(x))
    }
}

/// The device that runs calls on tensors in this `place`.
fn open(place: DeviceLocation) -> std::result::Result<falchion::Device, Error> {
    match place {
        #[cfg(feature = "cuda")]
        DeviceLocation::Cuda { gpu_id } => Ok(falchion::Device::cuda(gpu_id)?),
        #[cfg(not(feature = "cuda"))]
        DeviceLocation::Cuda { .. } => Err(Error::CudaNotBuilt("weight")),
        #[cfg(feature = "emulator")]
        DeviceLocation::Cpu => crate::emulator::device("weight").cloned(),
        _ => Err(Error::OnCpu("weight")),
    }
}
