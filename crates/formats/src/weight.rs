//! From a file to an operand on a device.

use crate::{
    Checkpoint, Dtype, Error, Order, Tensor,
    quantised::{BYTES, byte_table},
};
use falchion_array::Shape;
use falchion_gemm_device::{
    BlockScaledMatrix, Encoding, Multiplicand, QuantisedMatrix, StoredTensor, StoredWeight,
};
use falchion_numeric::{Element, ElementType, Number, bf16, e4m3, half_t};
use falchion_runtime::{AnyMatrix, Device, DeviceError, Matrix};

/// A layer's weight on a device, n by k. Any axes before those are its batch.
#[derive(Debug)]
#[non_exhaustive]
pub enum Weight {
    /// Of `half_t`, `bf16` or `f32`.
    Floats(AnyMatrix),
    /// For activations of `half_t` or `bf16`.
    Quantised(QuantisedMatrix),
}

/// Why a tensor did not reach a device.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WeightError {
    /// Its file is at fault.
    #[error(transparent)]
    File(#[from] Error),
    /// It is no form of weight that a kernel takes.
    #[error(
        "it is {0}, and a kernel takes f16, bf16, f32, or codes with a scale for each 16 columns or more"
    )]
    NoKernel(String),
    /// Its codes cannot be multiplied by block-scaled activations.
    #[error("it is {0}, and not e4m3 with a scale for each 1x128 or 128x128")]
    NotBlockScaled(String),
    /// The device has refused it, or failed.
    #[error(transparent)]
    Device(#[from] falchion_gemm_device::Error),
}

impl From<DeviceError> for WeightError {
    fn from(error: DeviceError) -> Self {
        Self::Device(error.into())
    }
}

impl Weight {
    /// Its extents.
    pub fn shape(&self) -> Shape {
        match self {
            Self::Floats(matrix) => matrix.shape(),
            Self::Quantised(matrix) => matrix.shape(),
        }
    }

    /// Its transpose, which is the B of a linear layer.
    pub fn t(&self) -> Multiplicand<'_> {
        match self {
            Self::Floats(matrix) => matrix.t().into(),
            Self::Quantised(matrix) => matrix.t().into(),
        }
    }
}

impl Checkpoint {
    /// The weight of the layer or [tensor](Self::tensor) of this `name`, on `device`, as it is stored.
    pub fn weight(&self, device: &Device, name: &str) -> Result<Weight, WeightError> {
        let tensor = self.tensor(name)?;
        Ok(Weight::Floats(match tensor.dtype() {
            _ if tensor.quantisation().is_some() || tensor.scale().is_some() => {
                return tensor.upload_quantised(device).map(Weight::Quantised);
            }
            Dtype::F16 => tensor.upload::<half_t>(device)?.erase(),
            Dtype::Bf16 => tensor.upload::<bf16>(device)?.erase(),
            Dtype::F32 => tensor.upload::<f32>(device)?.erase(),
            other => return Err(WeightError::NoKernel(other.to_string())),
        }))
    }
}

impl Tensor {
    /// Its values on `device`, as row-major matrices of `T`. A vector is one row.
    pub fn upload<T: Element + Number>(&self, device: &Device) -> Result<Matrix<T>, WeightError> {
        let shape = as_matrices(self.shape());
        if self.order() == Order::ColumnMajor {
            return Ok(device.upload(&self.read()?, shape)?);
        }
        let mut matrix = device.zeros(shape)?;
        self.read_parts(|first, part| Ok::<_, WeightError>(matrix.write_at(first, part)?))?;
        Ok(matrix)
    }

    /// Its codes and scales on `device` as they are, for activations that are block-scaled too.
    pub fn upload_block_scaled(&self, device: &Device) -> Result<BlockScaledMatrix, WeightError> {
        let uploaded = self.quantisation().and_then(|it| it.upload(device));
        uploaded.unwrap_or_else(|| Err(WeightError::NotBlockScaled(self.form())))
    }

    fn form(&self) -> String {
        self.quantisation().map_or(self.dtype().to_string(), ToString::to_string)
    }

    /// Whether it has codes and scales that [`upload_quantised`](Self::upload_quantised) takes.
    pub fn has_quantised_kernel(&self) -> bool {
        match (self.quantisation(), self.scale()) {
            (Some(quantisation), _) => quantisation.has_kernel(),
            (None, scale) => scale.is_some() && has_kernel(self.dtype()),
        }
    }

    /// Its codes and scales on `device`, which rearranges them for its kernels. No code changes its number.
    pub fn upload_quantised(&self, device: &Device) -> Result<QuantisedMatrix, WeightError> {
        let (mut codes, shape) = (self.clone(), as_matrices(self.shape()));
        let scale = match (self.quantisation().filter(|it| it.has_kernel()), codes.take_scale()) {
            (Some(quantisation), _) => return quantisation.prepare(device, self.shape()),
            (None, Some(scale)) if has_kernel(self.dtype()) => scale,
            _ => {
                return Err(WeightError::NoKernel(self.form()));
            }
        };
        let bytes: Vec<u8> = match self.dtype() {
            Dtype::E4m3 => bytemuck::cast_vec(codes.read::<e4m3>()?),
            Dtype::I8 => bytemuck::cast_vec(codes.read::<i8>()?),
            _ => codes.read()?,
        };
        let scales = Vec::from_iter(scale.values().iter().map(|&it| it as f32));
        let ([rows, columns], step) =
            ([shape.rows, shape.columns].map(|it| it as u64), u64::from(scales.len() > 1));
        let weight = StoredWeight {
            shape,
            block: [1, shape.columns],
            group_index: None,
            codes: StoredTensor {
                bytes: &bytes,
                encoding: BYTES,
                table: &byte_table(self.dtype())?,
                strides: [rows * columns, columns, 1],
            },
            scales: StoredTensor {
                bytes: bytemuck::cast_slice(&scales),
                encoding: Encoding::Floats(ElementType::F32),
                table: &[],
                strides: [step * rows, step, 0],
            },
            zero_points: None,
        };
        Ok(QuantisedMatrix::from_stored(device, &weight)?)
    }
}

/// Whether a kernel decodes codes that are entries of this `dtype`.
pub(crate) fn has_kernel(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::I8 | Dtype::U8 | Dtype::E4m3)
}

/// The last two `extents`, and all before them as a batch.
pub(crate) fn as_matrices(extents: &[usize]) -> Shape {
    let mut back = extents.iter().rev().copied();
    let [columns, rows] = [(); 2].map(|()| back.next().unwrap_or(1));
    Shape { batch: back.fold(1, usize::saturating_mul), rows, columns }
}
