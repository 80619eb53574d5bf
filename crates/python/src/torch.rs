//! A linear layer on PyTorch's tensors, in as little of the host's time as can be.
//!
//! A model makes the same calls at every token, and its allocator mostly gives the same addresses. Such a call is
//! checked and prepared once, and from then on only launched.

use crate::{
    Call, Object,
    dlpack::{self, Exchange, Tensor},
    errors::{Failure, Names, type_error, without_panics},
    place::{self, Workspace},
    quantised::Layout,
};
use falchion::{Device, LaunchList};
use lru::LruCache;
use parking_lot::Mutex;
use pyo3::{
    intern,
    prelude::*,
    types::{IntoPyDict, PyTuple, PyType},
};
use smallvec::SmallVec;
use std::num::NonZeroUsize;

/// The linear layers of a large model a few times over, in about 10 MB of host memory.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

/// All that decides a call's launches.
type Key = SmallVec<[i64; 64]>;
type LaunchCache = LruCache<Box<[i64]>, (Device, LaunchList)>;
type Shape = SmallVec<[i64; 6]>;

#[pyclass(frozen)]
pub(crate) struct TorchLinear {
    /// The types of tensor that are taken, and their table.
    kinds: [Py<PyType>; 2],
    exchange: &'static Exchange,
    /// Each is a function, and what it gives unless PyTorch would record or change a call.
    modes: Vec<(Py<PyAny>, Py<PyAny>)>,
    /// Takes extents, strides and a type, and allocates on the current GPU in half the time of `new_empty`.
    empty: Py<PyAny>,
    current_gpu: Py<PyAny>,
    is_grad_enabled: Py<PyAny>,
    /// As for [`gemm`](crate::gemm).
    allocate: Py<PyAny>,
    kept: Mutex<LaunchCache>,
}

#[pymethods]
impl TorchLinear {
    #[new]
    fn new(
        kinds: [Bound<PyType>; 2],
        modes: Vec<(Py<PyAny>, Py<PyAny>)>,
        empty: Py<PyAny>,
        current_gpu: Py<PyAny>,
        is_grad_enabled: Py<PyAny>,
        allocate: Py<PyAny>,
    ) -> PyResult<Self> {
        let exchange =
            Exchange::of(&kinds[0])?.filter(|_| kinds[1].is_subclass(&kinds[0]).is_ok_and(|it| it));
        let exchange = exchange.ok_or_else(|| type_error!("PyTorch needs to be 2.11 or later"))?;
        let (kinds, kept) = (kinds.map(Bound::unbind), Mutex::new(LruCache::new(CAPACITY)));
        Ok(Self { kinds, exchange, modes, empty, current_gpu, is_grad_enabled, allocate, kept })
    }

    /// The layer's result, or None for a call that needs more than a launch. A weight may be quantised, as for an `Operand`.
    #[pyo3(signature = (x, weight, bias, residual, activation, batch_invariant = false, gate = None, gating = None, /))]
    #[expect(clippy::too_many_arguments, reason = "keywords would add to the time of each call")]
    fn run<'py>(
        &self,
        x: &Object<'py>,
        weight: &Object<'py>,
        bias: Option<&Object<'py>>,
        residual: Option<&Object<'py>>,
        activation: Option<&Object<'py>>,
        batch_invariant: bool,
        gate: Option<&Object<'py>>,
        gating: Option<&Object<'py>>,
    ) -> PyResult<Option<Object<'py>>> {
        without_panics(|| {
            let (py, tensors) = (x.py(), [Some(x), Some(weight), bias, residual, gate]);
            for (mode, when_off) in &self.modes {
                if !mode.bind(py).call0()?.is(when_off) {
                    return Ok(None);
                }
            }
            let describe = |key: &mut Key| {
                key.push(batch_invariant.into());
                self.add_arguments(tensors, [activation, gating], key)
            };
            let mut key = Key::new();
            let Some((shape, gpu)) = describe(&mut key)? else { return Ok(None) };
            let out = self.empty_like(x, &shape, gpu)?;
            let Some(described) = self.describe(&out) else { return Ok(None) };
            // SAFETY: it has just been described.
            unsafe { add(&mut key, &described) };

            let kept = self.kept.lock().get(key.as_slice()).cloned();
            if let Some((device, launches)) = kept {
                let stream = self.exchange.current_stream(py, gpu)?;
                // SAFETY: they were made for tensors that were described as these are, which PyTorch uses and frees in
                // the order of that stream. The device is never closed.
                let launched =
                    py.detach(|| unsafe { launches.launch_raw(&device, place::handle(stream)) });
                launched.map_err(|error| Failure::from(error).explained(Names::LINEAR))?;
                return Ok(Some(out));
            }
            let options = [("gate", gate), ("gating", gating)].into_py_dict(py)?;
            options.set_item("batch_invariant", batch_invariant)?;
            let (a, b, c, options) = (x, weight, residual, Some(&options));
            let call = Call { out: &out, a, b, is_linear: true, c, bias, activation, options };
            let mut workspace = Workspace::Unused;
            let launches = LaunchList::of(|| {
                call.launch(Some(self.allocate.bind(py)), None, false).map(|it| workspace = it)
            })?;
            // The next call's workspace may be elsewhere. Another thread may have moved a weight meanwhile.
            let mut again = Key::new();
            if workspace == Workspace::Unused
                && describe(&mut again)?.is_some()
                && key.starts_with(&again)
                && let Ok(device) = Device::cuda(gpu)
            {
                self.kept.lock().put(key.as_slice().into(), (device, launches));
            }
            Ok(Some(out))
        })
    }
}

impl TorchLinear {
    /// Adds the `tensors`, which start with x and the weight, and the `names` to a `key`. If the call needs only a
    /// launch, it gives the result's shape and GPU.
    fn add_arguments(
        &self,
        tensors: [Option<&Object>; 5],
        names: [Option<&Object>; 2],
        key: &mut Key,
    ) -> PyResult<Option<(Shape, usize)>> {
        let py = tensors[0].expect("there is an x").py();
        for name in names {
            let Ok(name) = name.map(|it| it.extract::<&str>()).transpose() else { return Ok(None) };
            key.push(name.map_or(-1, |it| it.len() as i64));
            key.extend(name.unwrap_or_default().bytes().map(i64::from));
        }
        let has_gradients = self.is_grad_enabled.bind(py).call0()?.is_truthy()?;
        let (mut shape, mut gpu) = (Shape::new(), 0);
        for (index, tensor) in tensors.into_iter().enumerate() {
            let Some(tensor) = tensor else {
                key.push(-1);
                continue;
            };
            let quantised = tensor.is_exact_instance_of::<PyTuple>().then(|| tensor.extract().ok());
            let (tensor, layout) = match quantised.flatten() {
                Some::<(Object, bool, Bound<Layout>)>((words, false, layout)) => {
                    (words, Some(layout))
                }
                _ => (tensor.clone(), None),
            };
            let Some(tensor) = self.plain(&tensor, has_gradients)? else { return Ok(None) };
            let layout = layout.as_ref().map(Bound::get);
            key.push(layout.map_or(-1, |it| it.id));
            // SAFETY: no Python code runs between its description and these uses.
            match (index, unsafe { add(key, &tensor) }) {
                (1, _) if let Some(&[outputs, _]) = layout.map(|it| &it.shape[..]) => {
                    *shape.last_mut().expect("x has an axis") = outputs as i64
                }
                (0, extents @ [_, ..]) if layout.is_none() => {
                    (shape, gpu) = (Shape::from_slice(extents), tensor.device_id)
                }
                (1, &[outputs, _]) => *shape.last_mut().expect("x has an axis") = outputs,
                (0 | 1, _) => return Ok(None),
                _ => (),
            }
        }
        Ok(Some((shape, gpu as usize)))
    }

    /// The description of a dense `tensor` on a GPU that has 16 bits or more, and that DLPack tells all about.
    fn plain(&self, tensor: &Object, has_gradients: bool) -> PyResult<Option<Tensor>> {
        let py = tensor.py();
        let needs_more = !self.is_taken(tensor)
            || has_gradients && tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            || tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?;
        let described = if needs_more { None } else { self.describe(tensor) };
        // One that is only noted as zeros has no memory, and a complex one may be noted as conjugated.
        Ok(described.filter(|it| {
            let is_real = it.dtype.element().is_ok_and(|it| it.bits() > 8 && !it.is_complex());
            it.device_type == dlpack::CUDA && !it.data.is_null() && is_real
        }))
    }

    fn is_taken(&self, tensor: &Object) -> bool {
        self.kinds.iter().any(|kind| tensor.is_exact_instance(kind.bind(tensor.py())))
    }

    /// The general path says why a `tensor` cannot be described.
    fn describe(&self, tensor: &Object) -> Option<Tensor> {
        // SAFETY: the table is of those types.
        self.is_taken(tensor).then(|| unsafe { self.exchange.describe(tensor) }.ok()?)?
    }

    /// A row-major tensor of this `shape`, with the type of `x`, which is on this `gpu`.
    fn empty_like<'py>(&self, x: &Object<'py>, shape: &[i64], gpu: usize) -> PyResult<Object<'py>> {
        let py = x.py();
        let extents = PyTuple::new(py, shape)?;
        if shape.contains(&0) || self.current_gpu.bind(py).call0()?.extract::<usize>()? != gpu {
            return x.call_method1(intern!(py, "new_empty"), (extents,));
        }
        let stride =
            |axis: usize| shape[axis + 1..].iter().fold(1i64, |all, &it| all.saturating_mul(it));
        let strides = PyTuple::new(py, (0..shape.len()).map(stride))?;
        self.empty.bind(py).call1((extents, strides, x.getattr(intern!(py, "dtype"))?))
    }
}

/// Adds a `tensor` to a `key`, and gives its extents.
///
/// # Safety
/// The pointers of `tensor` are live.
unsafe fn add<'a>(key: &'a mut Key, tensor: &Tensor) -> &'a [i64] {
    let address = (tensor.data.addr() as u64).wrapping_add(tensor.byte_offset) as i64;
    let strides = if tensor.strides.is_null() { 0 } else { tensor.ndim };
    let numbers = |first: *const i64, count: i32| {
        // SAFETY: it has a number of each kind for each axis.
        (0..count as usize).map(move |axis| unsafe { first.add(axis).read() })
    };
    key.extend([
        tensor.ndim.into(),
        strides.into(),
        address,
        tensor.device_id.into(),
        tensor.dtype.id(),
    ]);
    key.extend(numbers(tensor.strides, strides));
    key.extend(numbers(tensor.shape, tensor.ndim));
    &key[key.len() - tensor.ndim as usize..]
}
