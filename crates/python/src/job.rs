//! One call, and its launches.

use crate::{array::Array, errors::Failure, operand::Operand, options::Options, place::Place};
use falchion::{
    AnyMatrixMut, Device, DeviceError, Error, Gemm, Layout, Stream, Strides, Submission, Workspace,
    tensor::{self, Part, Strided},
};
use pyo3::PyResult;
use smallvec::SmallVec;

/// What an array does in the epilogue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    C,
    Bias,
    Alpha,
    Beta,
    RowScales,
    ColumnScales,
    AZeroPoints,
    BZeroPoints,
}

/// Gives the address of a workspace of so many bytes, which is freed in the order of the stream.
pub(crate) type Allocator<'a> = &'a mut dyn FnMut(usize) -> Result<u64, Failure>;

pub(crate) struct Job {
    pub(crate) a: Operand,
    pub(crate) b: Operand,
    /// Its axes are kept the same as those of B.
    pub(crate) gate: Option<Operand>,
    pub(crate) out: Array,
    pub(crate) inputs: SmallVec<[(Role, Array); 2]>,
    pub(crate) options: Options,
    /// Whether C is `out`, and so not among the inputs.
    accumulates: bool,
}

impl Job {
    pub(crate) fn new(a: Operand, b: Operand, out: Array, options: Options) -> Self {
        Self { a, b, gate: None, out, inputs: SmallVec::new(), options, accumulates: false }
    }

    fn reads(&self) -> impl Iterator<Item = &Array> {
        let operands = [&self.a, &self.b].into_iter().chain(&self.gate);
        operands.flat_map(Operand::arrays).chain(self.inputs.iter().map(|it| &it.1))
    }

    /// Of each argument.
    pub(crate) fn places(&self) -> impl Iterator<Item = (&'static str, Place)> {
        self.reads().chain([&self.out]).map(|it| (it.name, it.place))
    }

    /// Checks that writing `out` changes nothing that is still to be read. It may be C itself.
    pub(crate) fn check_overlaps(&mut self) -> PyResult<()> {
        let out = &self.out;
        let is_out = |it: &Array| {
            (&it.bytes, it.element, &it.strided) == (&out.bytes, out.element, &out.strided)
        };
        if let Some(c) = self.inputs.iter().position(|(role, it)| *role == Role::C && is_out(it)) {
            self.inputs.remove(c);
            self.accumulates = true;
        }
        out.check_written(self.reads())
    }

    /// Gives the library's verdict on its types and options.
    pub(crate) fn check(mut self) -> Result<(), Failure> {
        // A stand-in may repeat one element, and would then count as a single matrix.
        self.out.strided = Strided::dense(&self.out.strided.shape());
        // Only a sparse operand has a place of its own.
        let place = self.places().map(|it| it.1).find(|&it| it != Place::Host);
        let device = place.unwrap_or(Place::Host).device()?;
        // SAFETY: nothing is launched.
        self.parts().take(1).try_for_each(|part| unsafe {
            let d = self.out.view(&device, self.out.strided.window(&part))?;
            Ok(self.gemm(&device, &part)?.kernels(d).map(drop)?)
        })
    }

    /// Queues it on `stream`. Without an `allocator`, the device lends any workspace.
    ///
    /// # Safety
    /// Its overlaps are checked. Its arrays are on the stream's device, and others use and free them only
    /// in the order of that stream.
    pub(crate) unsafe fn launch(
        &self,
        stream: &Stream,
        mut allocator: Option<Allocator>,
    ) -> Result<(), Failure> {
        let device = stream.device();
        for part in self.parts() {
            let (offset, layout) = self.out.strided.window(&part);
            // SAFETY: the window lies within `out`, which overlaps no other array. Nothing else has the workspace.
            unsafe {
                let (gemm, address) = (self.gemm(device, &part)?, self.out.address_of(offset));
                let d = AnyMatrixMut::from_raw_parts_of(device, address, layout, self.out.element)?;
                match &mut allocator {
                    None => gemm.launch(d, stream)?,
                    Some(allocate) => gemm.launch_with(d, stream, |bytes| {
                        Ok::<_, Failure>(Workspace::from_raw_parts(
                            stream,
                            allocate(bytes)?,
                            bytes,
                        )?)
                    })?,
                }
            }
        }
        Ok(())
    }

    /// The name of an argument whose address the GPU of `stream` cannot reach, as when its framework has freed it.
    pub(crate) fn unreachable(&self, stream: &Stream) -> Option<&'static str> {
        let reach = |array: &Array| -> Result<(), DeviceError> {
            // SAFETY: the array has a first element, and nothing is launched.
            let first = unsafe { array.view(stream.device(), (0, Layout::row_major((1, 1)))) }?;
            Submission::new(stream.device()).read(first.region()).launch(stream, |_| Ok(()))
        };
        let mut arrays = self.reads().chain([&self.out]).filter(|it| !it.bytes.is_empty());
        arrays.find(|it| reach(it).is_err()).map(|it| it.name)
    }

    fn parts(&self) -> impl Iterator<Item = Part> + use<> {
        let arrays: SmallVec<[_; 6]> =
            self.reads().chain([&self.out]).map(|it| &it.strided).collect();
        tensor::launches(&self.out.strided.batch(), &arrays, None)
    }

    /// # Safety
    /// As for [`launch`](Self::launch), if the result is launched. The `part` is one of its own.
    unsafe fn gemm<'a>(&'a self, device: &'a Device, part: &Part) -> Result<Gemm<'a>, Error> {
        // SAFETY: the part was made for their axes.
        let views = unsafe { [self.a.view(device, part)?, self.b.view(device, part)?] };
        let [a, b] =
            [0, 1].map(|it| if self.options.conjugates[it] { views[it].conj() } else { views[it] });
        let mut gemm = Gemm::new(a, b);
        if let Some(gate) = &self.gate {
            // SAFETY: it has the axes of B.
            gemm = gemm.gate(unsafe { gate.view(device, part) }?, self.options.gating());
        }
        // A vector that is spread over an empty result has lost its own axes.
        let is_empty = self.out.bytes.is_empty();
        for (role, array) in self.inputs.iter().filter(|it| it.0 == Role::C || !is_empty) {
            // SAFETY: a window lies within its array.
            let view = unsafe { array.view(device, input_window(*role, array, part)) }?;
            gemm = match role {
                Role::C => gemm.c(view),
                Role::Bias => gemm.bias(view),
                Role::Alpha => gemm.alpha_from(view),
                Role::Beta => gemm.beta_from(view),
                Role::RowScales => gemm.row_scales(view),
                Role::ColumnScales => gemm.column_scales(view),
                Role::AZeroPoints => gemm.a_zero_points(view),
                Role::BZeroPoints => gemm.b_zero_points(view),
            };
        }
        Ok(self.options.apply(if self.accumulates { gemm.accumulate() } else { gemm }))
    }
}

/// All but C are vectors or scalars, so an axis that repeats them has one element.
fn input_window(role: Role, array: &Array, part: &Part) -> (usize, Layout) {
    let (offset, layout) = array.strided.window(part);
    let (shape, Strides { row, column, .. }) = (layout.shape(), layout.strides());
    let own =
        |extent: usize, stride| if stride == 0 && role != Role::C { extent.min(1) } else { extent };
    (
        offset,
        layout.with_matrices([own(shape.rows, row), own(shape.columns, column)], [row, column]),
    )
}
