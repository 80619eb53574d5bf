//! What a caller can do about each error.

use crate::error::Error;
use falchion_runtime::ErrorKind;

impl Error {
    /// What can be done about it.
    ///
    /// ```
    /// use falchion_gemm_device::Gemm;
    /// use falchion_runtime::{Device, ErrorKind};
    ///
    /// let device = Device::emulator();
    /// let (a, mut d) = (device.zeros::<i32>((2, 2))?, device.zeros::<i32>((2, 2))?);
    /// assert_eq!(Gemm::new(&a, &a).run(&mut d).unwrap_err().kind(), ErrorKind::Unsupported);
    /// # Ok::<(), falchion_gemm_device::Error>(())
    /// ```
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::InnerExtents { .. }
            | Self::WrongShape { .. }
            | Self::WrongBatch { .. }
            | Self::WrongDevice { .. }
            | Self::NoSplits
            | Self::NotBatchInvariant { .. }
            | Self::NeedsWideSums { .. }
            | Self::NotWithGate { .. }
            | Self::WrongEnds { .. }
            | Self::WrongGroups { .. }
            | Self::TriangleNotSquare { .. }
            | Self::Tf32WithFastF32
            | Self::WrongShapeOf { .. }
            | Self::WrongValueOf { .. }
            | Self::Exclusive { .. }
            | Self::MissingC
            | Self::TwoAddends
            | Self::ScalarOutOfRange { .. }
            | Self::FactorTooWide { .. }
            | Self::NotPackedAlongK { .. }
            | Self::NotSparseAlongK { .. }
            | Self::NotQuantisedAlongK { .. }
            | Self::GroupTooSmall { .. }
            | Self::ZeroPointsOfFloats { .. }
            | Self::BadStoredWeight { .. }
            | Self::WrongWords { .. }
            | Self::WrongBlockScales { .. }
            | Self::WrongScales { .. }
            | Self::WrongBias { .. }
            | Self::EmptyClamp { .. }
            | Self::WrongSlope { .. }
            | Self::StockOnly { .. }
            | Self::UnevenColumns { .. }
            | Self::UnevenNeighbours { .. }
            | Self::WrongReduction { .. }
            | Self::NothingToReduce { .. }
            | Self::AnotherProduct { .. }
            | Self::NotSparse { .. }
            | Self::UnknownKernel { .. }
            | Self::UnsupportedOpClass { .. }
            | Self::NotAmongKernels { .. }
            | Self::NotAsPlanned { .. }
            | Self::WorkspaceTooSmall { .. } => ErrorKind::WrongArgument,
            Self::WrongType { .. }
            | Self::WrongTypeOf { .. }
            | Self::GateUnlikeB { .. }
            | Self::ComplexIntoReal { .. }
            | Self::NotForComplex { .. }
            | Self::ComplexFactor { .. }
            | Self::MixedTypes { .. }
            | Self::Tf32NeedsF32 { .. }
            | Self::NotForType { .. }
            | Self::WrongActivations { .. }
            | Self::NotBlockScaled { .. }
            | Self::ZeroPointsNeedBytes { .. }
            | Self::WrongZeroPointType { .. }
            | Self::WrongResultType { .. } => ErrorKind::WrongType,
            Self::UnsupportedType { .. }
            | Self::UnsupportedWidth { .. }
            | Self::SparseWithGate
            | Self::ReductionOfRaggedRows
            | Self::BothSparse
            | Self::SparseByPacked
            | Self::BlockScaledDWithGate
            | Self::NoGroupedKernel { .. }
            | Self::NoListKernel { .. }
            | Self::NoTriangleKernel { .. }
            | Self::NoSparseForm { .. }
            | Self::NoQuantisedForm { .. } => ErrorKind::Unsupported,
            Self::UnsupportedArchitecture { .. } => ErrorKind::Unavailable,
            Self::ExtentTooLarge { .. }
            | Self::TooManyTiles { .. }
            | Self::TooLargeOf { .. }
            | Self::TooLargeToCopy { .. }
            | Self::TooLargeToQuantise { .. }
            | Self::TooLargeToReduce { .. }
            | Self::TooLargeToCompress { .. }
            | Self::TooLargeToCount { .. } => ErrorKind::TooLarge,
            Self::InList { cause, .. } => cause.kind(),
            Self::Device(error) => error.kind(),
        }
    }
}

#[cfg(all(test, feature = "emulator"))]
mod tests {
    use crate::{Attention, Error, Gemm, GemmList};
    use falchion_array::{Layout, Strides};
    use falchion_numeric::bf16;
    use falchion_runtime::{Device, EmulatorOptions, ErrorKind::*};

    #[test]
    fn each_refusal_says_what_can_be_done() -> Result<(), Error> {
        let device = Device::emulator();
        let turing = Device::emulator_with(EmulatorOptions::default().capability(7, 5));
        let (a, on_turing) = (device.zeros::<bf16>((1, 1))?, turing.zeros::<bf16>((1, 1))?);
        let (d, integers) = (device.zeros::<f32>((1, 1))?, device.zeros::<i32>((1, 1))?);
        let long =
            a.view_as(0, Layout::strided((1, 1 << 40), Strides { batch: 0, row: 0, column: 0 }))?;
        let mut o = device.zeros::<f32>((1, 1))?;
        let (wide, mut as_wide) =
            (device.zeros::<bf16>((1, 512))?, device.zeros::<bf16>((1, 512))?);
        for (refusal, kind) in [
            (Attention::new(&wide, &wide, &wide).run(&mut as_wide).err(), Unsupported),
            (device.zeros::<f32>((1 << 31, 1 << 31)).err().map(Error::from), TooLarge),
            (Gemm::new(&a, &a).beta(2).plan(&d).err(), WrongArgument),
            (Gemm::new(&a, &on_turing).plan(&d).err(), WrongArgument),
            (Gemm::new(&a, &d).plan(&d).err(), WrongType),
            (Attention::new(&d, &d, &d).run(&mut o).err(), WrongType),
            (GemmList::new(&device, [(Gemm::new(&a, &d), &mut o)]).err(), WrongType),
            (Gemm::new(&integers, &integers).plan(&integers).err(), Unsupported),
            (Gemm::new(&on_turing, &on_turing).plan(&on_turing).err(), Unavailable),
            (Device::cuda(1 << 20).err().map(Error::from), Unavailable),
            (Gemm::new(long, long.t()).plan(&d).err(), TooLarge),
            (device.zeros::<f32>((1 << 20, 1 << 20)).err().map(Error::from), OutOfMemory),
        ] {
            assert_eq!(refusal.as_ref().map(Error::kind), Some(kind), "{refusal:?}");
        }
        Ok(())
    }
}
