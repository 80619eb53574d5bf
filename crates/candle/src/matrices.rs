//! Work on whole tensors of two to four axes, whose shapes and types the library itself checks.

use crate::{
    error::{Error, Name},
    work::{Allocate, Few, Input, Work, length},
};
use candle_core::{DType, Shape, Storage, Tensor, op::BackpropOp};
use falchion::{AnyMatrixMut, AnyMatrixRef, ElementType, Stream, tensor::Strided};
use std::iter::zip;

/// Queues launches that read the first matrices, and write those of the second that are wanted. After three results, those
/// are the tensors that it updates.
pub(crate) type Queue<'q, const WRITTEN: usize = 3> = &'q dyn for<'s> Fn(
    &[AnyMatrixRef],
    [Option<AnyMatrixMut>; WRITTEN],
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

struct Matrices<'q, const WRITTEN: usize> {
    inputs: Vec<Input>,
    wanted: &'q [Wanted; 3],
    queue: Queue<'q, WRITTEN>,
}

/// The `wanted` results of `queue` on these `tensors`. No gradient reaches them.
pub(crate) fn compute(
    tensors: &[(Name, &Tensor)],
    wanted: [Wanted; 3],
    queue: Queue,
) -> Result<[Option<Tensor>; 3], Error> {
    let mut storages = storages(tensors, &[], &wanted, queue)?.into_iter();
    Ok(wanted.map(|it| {
        Some(Tensor::from_storage(
            it.as_ref().and_then(|_| storages.next())?,
            it?.1,
            BackpropOp::none(),
            false,
        ))
    }))
}

/// The same as storages, of only those that are wanted. The `updated` are written where they lie.
pub(crate) fn storages<const WRITTEN: usize>(
    read: &[(Name, &Tensor)],
    updated: &[(Name, &Tensor)],
    wanted: &[Wanted; 3],
    queue: Queue<WRITTEN>,
) -> Result<Few<Storage>, Error> {
    let tensors = &[read, updated].concat();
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
    let mut inputs: Vec<_> =
        tensors.iter().map(|&(name, it)| Input::of(name, it)).collect::<Result<_, _>>()?;
    let locks = Vec::from_iter(tensors.iter().map(|it| it.1.storage_and_layout().0));
    for index in read.len()..inputs.len() {
        let sharers =
            zip(&inputs[..index], &locks).filter(|it| std::ptr::eq(&**it.1, &*locks[index]));
        check_updated(&inputs[index], sharers.map(|it| it.0))?;
        inputs[index].is_updated = true;
    }
    let work = Matrices { inputs, wanted, queue };
    match &*locks[0] {
        #[cfg(feature = "emulator")]
        Storage::Cpu(_) => {
            let all = locks
                .iter()
                .filter_map(|it| if let Storage::Cpu(it) = &**it { Some(it) } else { None });
            let mut results = crate::emulator::run(&work, &Vec::from_iter(all))?;
            drop(locks);
            for (copy, (_, tensor)) in zip(results.drain(work.results().count()..), updated) {
                crate::emulator::write_back(tensor, &copy)?;
            }
            Ok(results.into_iter().map(Storage::Cpu).collect())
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

/// Checks that writing `input` changes none of the `others` in its storage.
fn check_updated<'a>(
    input: &Input,
    mut others: impl Iterator<Item = &'a Input>,
) -> Result<(), Error> {
    if !input.strided.is_disjoint() {
        return Err(Error::Repeats(input.name));
    }
    let is_apart = |it: &Input| {
        input.strided.is_apart_from(&it.strided, [input.elements.start, it.elements.start])
    };
    others.find(|it| !is_apart(it)).map_or(Ok(()), |it| Err(Error::Overlaps(input.name, it.name)))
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

impl<const WRITTEN: usize> Work for Matrices<'_, WRITTEN> {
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
        let read = zip(&self.inputs, inputs).filter(|it| !it.0.is_updated).map(
            |(input, &address)| unsafe {
                AnyMatrixRef::from_raw_parts_of(
                    device,
                    address,
                    input.strided.whole(),
                    element(input.dtype),
                )
            },
        );
        let mut written = [const { None }; WRITTEN];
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
        let updated = zip(&self.inputs, inputs).filter(|it| it.0.is_updated);
        for (view, (input, &address)) in zip(&mut written[self.wanted.len()..], updated) {
            // SAFETY: as for those that are read, and `check_updated` has seen that it overlaps none.
            *view = Some(unsafe {
                AnyMatrixMut::from_raw_parts_of(
                    device,
                    address,
                    input.strided.whole(),
                    element(input.dtype),
                )
            }?);
        }
        (self.queue)(&read.collect::<Result<Vec<_>, _>>()?, written, stream, allocate)
    }
}
