//! A call as an operation in candle's graph.

use crate::{
    call::{Call, Kind},
    error::Error,
    gradient,
    job::Job,
    work::Few,
};
use candle_core::{
    CpuStorage, CudaStorage, CustomOp1, CustomOp2, CustomOp3, Layout, Result, Shape, Storage,
    Tensor,
};

pub(crate) fn apply(call: Call) -> Result<Tensor> {
    // First, so that an error speaks of the caller's own arguments.
    let job = call.check()?;
    let Some(b) = call.b.tensor() else {
        let op = Frozen(Op { kind: call.kind, job, fourth: None });
        return match (call.residual, call.bias) {
            (Some(residual), Some(bias)) => call.a.apply_op3(residual, bias, op),
            (Some(addend), None) | (None, Some(addend)) => call.a.apply_op2(addend, op),
            (None, None) => call.a.apply_op1(op),
        };
    };
    if call.is_tracked() {
        // The activation's gradient needs its input, which a fused one would not store.
        if let Some(activation) = call.activation {
            return gradient::activate(&apply(Call { activation: None, ..call })?, activation);
        }
        // candle follows at most three inputs of an operation.
        if let (Some(residual), Some(bias)) = (call.residual, call.bias.filter(|it| it.track_op()))
        {
            let sum = residual.broadcast_add(bias)?;
            return apply(Call { bias: None, residual: Some(&sum), ..call });
        }
    }
    let op = Op { kind: call.kind, job, fourth: call.residual.and(call.bias).cloned() };
    match call.residual.or(call.bias) {
        Some(third) => call.a.apply_op3(b, third, op),
        None => call.a.apply_op2(b, op),
    }
}

/// Its job already has the layouts that candle passes with the storages.
struct Op {
    kind: Kind,
    job: Job,
    /// The bias, if the residual is the third input. It needs no gradient.
    fourth: Option<Tensor>,
}

impl Op {
    const NAME: &str = "falchion-gemm";

    /// Has a `backend` run the job on the `given` storages, and on any fourth.
    fn forward<S>(
        &self,
        given: &[&S],
        downcast: fn(&Storage) -> Option<&S>,
        backend: fn(&Job, &[&S]) -> std::result::Result<Few<S>, Error>,
    ) -> Result<(S, Shape)> {
        let fourth = self.fourth.as_ref().map(|it| it.storage_and_layout().0);
        let fourth = fourth.as_deref().map(|it| downcast(it).expect("the inputs share a device"));
        let storages = Few::from_iter(given.iter().copied().chain(fourth));
        Ok((backend(&self.job, &storages)?.remove(0), self.job.shape[..].into()))
    }

    fn on_cpu(&self, given: &[&CpuStorage]) -> Result<(CpuStorage, Shape)> {
        let backend = cfg_select! {
            feature = "emulator" => { crate::emulator::run }
            _ => { |job: &Job, _: &[&_]| Err(Error::OnCpu(job.a.name)) }
        };
        self.forward(given, |it| if let Storage::Cpu(it) = it { Some(it) } else { None }, backend)
    }

    fn on_gpu(&self, given: &[&CudaStorage]) -> Result<(CudaStorage, Shape)> {
        let backend = cfg_select! {
            feature = "cuda" => { crate::cuda::launch }
            _ => { |job: &Job, _: &[&_]| Err(Error::CudaNotBuilt(job.a.name)) }
        };
        self.forward(given, |it| if let Storage::Cuda(it) = it { Some(it) } else { None }, backend)
    }
}

impl CustomOp2 for Op {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn cpu_fwd(
        &self,
        a: &CpuStorage,
        _: &Layout,
        b: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        self.on_cpu(&[a, b])
    }

    fn cuda_fwd(
        &self,
        a: &CudaStorage,
        _: &Layout,
        b: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        self.on_gpu(&[a, b])
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        _: &Tensor,
        grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        gradient::of_operands(self.kind, a, b, grad)
    }
}

impl CustomOp3 for Op {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn cpu_fwd(
        &self,
        a: &CpuStorage,
        _: &Layout,
        b: &CpuStorage,
        _: &Layout,
        addend: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        self.on_cpu(&[a, b, addend])
    }

    fn cuda_fwd(
        &self,
        a: &CudaStorage,
        _: &Layout,
        b: &CudaStorage,
        _: &Layout,
        addend: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        self.on_gpu(&[a, b, addend])
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        addend: &Tensor,
        _: &Tensor,
        grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let (of_a, of_b) = gradient::of_operands(self.kind, a, b, grad)?;
        Ok((of_a, of_b, gradient::of_addend(addend, grad)?))
    }
}

/// The operation of a quantised weight, whose inputs are the other tensors. To ask for its gradient is an error.
struct Frozen(Op);

macro_rules! frozen {
    ($($trait:ident: $($storage:ident),+;)*) => {$(
        impl $trait for Frozen {
            fn name(&self) -> &'static str {
                "falchion-quantised-linear"
            }

            fn cpu_fwd(&self, $($storage: &CpuStorage, _: &Layout),+) -> Result<(CpuStorage, Shape)> {
                self.0.on_cpu(&[$($storage),+])
            }

            fn cuda_fwd(&self, $($storage: &CudaStorage, _: &Layout),+) -> Result<(CudaStorage, Shape)> {
                self.0.on_gpu(&[$($storage),+])
            }
        }
    )*};
}

frozen! {
    CustomOp1: x;
    CustomOp2: x, addend;
    CustomOp3: x, residual, bias;
}
