//! A result that is computed before it takes its place in candle's graph, where an operation has at most three inputs.

use crate::{
    error::Name,
    matrices::{self, Queue},
};
use candle_core::{
    CpuStorage, CudaStorage, CustomOp3, DType, Layout, Result, Shape, Storage, Tensor,
};
use std::sync::Mutex;

pub(crate) struct Computed(pub(crate) Storage, pub(crate) Shape);

struct Op<Backward> {
    result: Mutex<Option<Computed>>,
    backward: Backward,
}

impl Computed {
    /// The one result of `queue` on these `tensors`.
    pub(crate) fn new(
        tensors: &[(Name, &Tensor)],
        (dtype, shape): (DType, Shape),
        queue: Queue,
    ) -> Result<Self> {
        let wanted = [Some((dtype, shape.clone())), None, None];
        Ok(Self(matrices::storages(tensors, &[], &wanted, queue)?.remove(0), shape))
    }

    /// As a function of these `inputs`, to which `backward` takes its gradient.
    pub(crate) fn of<B>(self, [first, second, third]: [&Tensor; 3], backward: B) -> Result<Tensor>
    where
        B: Fn([&Tensor; 3], &Tensor) -> Result<[Option<Tensor>; 3]> + Send + Sync + 'static,
    {
        first.apply_op3(second, third, Op { result: Mutex::new(Some(self)), backward })
    }
}

macro_rules! forward {
    ($($name:ident: $variant:ident($storage:ident);)*) => {$(
        fn $name(
            &self, _: &$storage, _: &Layout, _: &$storage, _: &Layout, _: &$storage, _: &Layout,
        ) -> Result<($storage, Shape)> {
            match self.result.lock().ok().and_then(|mut it| it.take()) {
                Some(Computed(Storage::$variant(storage), shape)) => Ok((storage, shape)),
                _ => unreachable!("it is applied once, on the device of its inputs"),
            }
        }
    )*};
}

impl<B: Fn([&Tensor; 3], &Tensor) -> Result<[Option<Tensor>; 3]>> CustomOp3 for Op<B> {
    fn name(&self) -> &'static str {
        "falchion"
    }

    forward! {
        cpu_fwd: Cpu(CpuStorage);
        cuda_fwd: Cuda(CudaStorage);
    }

    fn bwd(
        &self,
        first: &Tensor,
        second: &Tensor,
        third: &Tensor,
        _: &Tensor,
        grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        Ok((self.backward)([first, second, third], grad)?.into())
    }
}
