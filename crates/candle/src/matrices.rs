//! Work on whole tensors of two to four axes, whose shapes and types the library itself checks.

use crate::{
    error::{Error, Name},
    work::{Allocate, Few, Input, Work, length},
};
use candle_core::{DType, Shape, Storage, Tensor, op::BackpropOp};
use falchion::{AnyMatrixMut, AnyMatrixRef, ElementType, Stream, tensor::Strided};
use std::iter::zip;

/// Queues launches that read the first matrices, and write those of the second that are wanted.
pub(crate) type Queue<'q> = &'q dyn for<'s> Fn(
    &[AnyMatrixRef],
    [Option<AnyMatrixMut>; 3],
    &'s Stream,
    Allocate<'_, 's>,
) -> Result<(), Error>;

/// The type and shape of a result, if that is wanted.
pub(crate) type Wanted = Option<(DType, Shape)>;

/// One that is like `tensor`.
pub(crate) fn like(tensor: &Tensor) -> Wanted {
    Some((tensor.dtype(), tensor.shape().clone()))
}

/// Those of `tensor`, if they are as `needed`.
pub(crate) fn extents<const RANK: usize>(
    name: Name,
    tensor: &Tensor,
    needed: [Option<usize>; RANK],
) -> candle_core::Result<[usize; RANK]> {
    let suits = |found: &[usize; RANK]| {
        found.iter().zip(needed).all(|(&it, needed)| needed.is_none_or(|own| own == it))
    };
    tensor.dims().try_into().ok().filter(suits).ok_or_else(|| {
        let needed = needed.map(|it| it.map_or("any".into(), |it| it.to_string()));
        Error::WrongShape(name, tensor.shape().clone(), needed.join(", ")).into()
    })
}

struct Matrices<'q> {
    inputs: Vec<Input>,
    wanted: &'q [Wanted; 3],
    queue: Queue<'q>,
}

/// The `wanted` results of `queue` on these `tensors`. No gradient reaches them.
pub(crate) fn compute(
    tensors: &[(Name, &Tensor)],
    wanted: [Wanted; 3],
    queue: Queue,
) -> Result<[Option<Tensor>; 3], Error> {
    let mut storages = storages(tensors, &wanted, queue)?.into_iter();
    Ok(wanted.map(|it| {
        Some(Tensor::from_storage(
            it.as_ref().and_then(|_| storages.next())?,
            it?.1,
            BackpropOp::none(),
            false,
        ))
    }))
}

/// The same as storages, of only those that are wanted.
pub(crate) fn storages(
    tensors: &[(Name, &Tensor)],
    wanted: &[Wanted; 3],
    queue: Queue,
) -> Result<Few<Storage>, Error> {
    let (first, place) = (tensors[0].0, tensors[0].1.device().location());
    for &(name, tensor) in tensors {
        if tensor.device().location() != place {
            return Err(Error::MixedDevices(first, place, name, tensor.device().location()));
        }
        element(tensor.dtype()).ok_or(Error::UnsupportedType(name, tensor.dtype()))?;
    }
    wanted
        .iter()
        .flatten()
        .try_for_each(|(dtype, shape)| length(shape.dims(), *dtype).map(drop))?;
    let inputs = tensors.iter().map(|&(name, it)| Input::of(name, it)).collect::<Result<_, _>>()?;
    let work = Matrices { inputs, wanted, queue };
    let locks = Vec::from_iter(tensors.iter().map(|it| it.1.storage_and_layout().0));
    match &*locks[0] {
        #[cfg(feature = "emulator")]
        Storage::Cpu(_) => {
            let all = locks
                .iter()
                .filter_map(|it| if let Storage::Cpu(it) = &**it { Some(it) } else { None });
            Ok(crate::emulator::run(&work, &Vec::from_iter(all))?
                .into_iter()
                .map(Storage::Cpu)
                .collect())
        }
        #[cfg(feature = "cuda")]
        Storage::Cuda(_) => {
            let all = locks
                .iter()
                .filter_map(|it| if let Storage::Cuda(it) = &**it { Some(it) } else { None });
            Ok(crate::cuda::launch(&work, &Vec::from_iter(all))?
                .into_iter()
                .map(Storage::Cuda)
                .collect())
        }
        #[cfg(not(feature = "cuda"))]
        Storage::Cuda(_) => Err(Error::CudaNotBuilt(first)),
        _ => Err(Error::OnCpu(first)),
    }
}

/// candle's indices have no sign. Read with one, those that are in range stay so.
fn element(dtype: DType) -> Option<ElementType> {
    Some(match dtype {
        DType::F16 => ElementType::F16,
        DType::BF16 => ElementType::Bf16,
        DType::F32 => ElementType::F32,
        DType::F64 => ElementType::F64,
        DType::U32 | DType::I32 => ElementType::S32,
        DType::I64 => ElementType::S64,
        _ => return None,
    })
}

impl Work for Matrices<'_> {
    fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter()
    }

    fn results(&self) -> impl Iterator<Item = (DType, usize)> {
        self.wanted.iter().flatten().map(|(dtype, shape)| (*dtype, shape.elem_count()))
    }

    unsafe fn launch<'s>(
        &self,
        stream: &'s Stream,
        [inputs, results]: [&[u64]; 2],
        allocate: Allocate<'_, 's>,
    ) -> Result<(), Error> {
        let (device, mut results) = (stream.device(), results.iter());
        let element = |dtype| element(dtype).expect("each is that of an input");
        // SAFETY: its layout spans the input's elements, which the caller keeps for the stream.
        let read = zip(&self.inputs, inputs).map(|(input, &address)| unsafe {
            AnyMatrixRef::from_raw_parts_of(
                device,
                address,
                input.strided.whole(),
                element(input.dtype),
            )
        });
        let mut written = [const { None }; 3];
        for (view, (dtype, shape)) in
            zip(&mut written, self.wanted).filter_map(|(view, it)| Some((view, it.as_ref()?)))
        {
            let (address, layout) =
                (*results.next().expect("it has one"), Strided::dense(shape.dims()).whole());
            // SAFETY: that is all of a result, which overlaps nothing.
            *view = Some(unsafe {
                AnyMatrixMut::from_raw_parts_of(device, address, layout, element(*dtype))
            }?);
        }
        (self.queue)(&read.collect::<Result<Vec<_>, _>>()?, written, stream, allocate)
    }
}
