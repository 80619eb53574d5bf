//! Making and reading quantised matrices. Their words are the framework's, and reach it by way of the host.

use crate::{
    Object,
    array::{Array, Loans},
    errors::{Failure, Names, type_error, value_error, without_panics},
    options::one_of,
    place,
};
use falchion::{
    AnyMatrixMut, BlockScaledMut, Codes, Device, DeviceError, ElementType, QuantisedLayout,
    QuantisedMatrix, QuantisedRef, Scheme, Stream,
    tensor::{self, Strided},
};
use pyo3::prelude::*;
use std::sync::atomic::{AtomicI64, Ordering};

const CODES: [(&str, Codes); 4] =
    [("int4", Codes::Int4), ("int8", Codes::Int8), ("e2m1", Codes::E2m1), ("e4m3", Codes::E4m3)];

/// What the words of a quantised matrix hold.
#[pyclass(frozen, module = "falchion._native")]
pub(crate) struct Layout {
    pub(crate) layout: QuantisedLayout,
    /// No other has it.
    pub(crate) id: i64,
    /// The extents of the values, of which there are two or three.
    #[pyo3(get)]
    pub(crate) shape: Vec<usize>,
}

/// A layout, and the bytes of its words.
pub(crate) type Downloaded = (Layout, Vec<u8>);

impl Layout {
    /// Takes `matrix` off its device. Its values have this `shape`.
    pub(crate) fn download(
        matrix: QuantisedMatrix,
        shape: &[usize],
    ) -> Result<Downloaded, DeviceError> {
        static NEXT_ID: AtomicI64 = AtomicI64::new(0);
        let (layout, id) = (matrix.layout(), NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let mut bytes = vec![0; layout.words() * size_of::<u64>()];
        matrix.into_words().read_bytes_at(0, &mut bytes)?;
        Ok((Self { layout, id, shape: shape.into() }, bytes))
    }

    /// Checks that `words` are all of its own, and makes them stand for the values.
    pub(crate) fn describe(&self, words: &mut Array) -> PyResult<()> {
        let needed = 2 * self.layout.words();
        if (words.element, &words.strided) != (ElementType::S32, &Strided::dense(&[needed])) {
            return Err(value_error!(
                "the words of `{}` need to be {needed} of int32, in a row",
                words.name
            ));
        }
        (words.element, words.strided) = (ElementType::U64, Strided::dense(&self.shape));
        Ok(())
    }

    /// # Safety
    /// As for [`Array::view`], and it has [described](Self::describe) the `words`.
    pub(crate) unsafe fn view<'a>(
        &self,
        device: &'a Device,
        words: &Array,
    ) -> Result<QuantisedRef<'a>, falchion::Error> {
        let row = falchion::Layout::row_major((1, self.layout.words()));
        // SAFETY: the array has so many.
        QuantisedRef::new(unsafe { words.view(device, (0, row)) }?.downcast()?, self.layout)
    }
}

#[pymethods]
impl Layout {
    /// The bytes of the values that these `words` hold, as f32.
    fn expand(&self, words: &Object, stream: Option<usize>, emulates: bool) -> PyResult<Vec<u8>> {
        let describe = |words: &mut Array| self.describe(words);
        when_ready((words, "weight"), (stream, emulates), describe, |device, words| {
            // SAFETY: they are described, and nothing is at work on them.
            let values = unsafe { self.view(device, words) }?.expand::<f32>()?;
            Ok(bytemuck::cast_slice(&values.download()?).into())
        })
    }

    fn __str__(&self) -> String {
        self.layout.to_string()
    }

    /// No layout that differs has the same.
    fn __repr__(&self) -> String {
        format!("{:?} {:?}", self.shape, self.layout)
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Object) -> Py<Self> {
        this
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(type_error!(
            "a quantised matrix cannot be stored, since its words may change with a release: store its `expand()`"
        ))
    }
}

/// Does some `work` that waits, on an array that passes a `check`, once its framework's stream has ended.
pub(crate) fn when_ready<T: Send>(
    (array, name): (&Object, &'static str),
    (stream, emulates): (Option<usize>, bool),
    check: impl FnOnce(&mut Array) -> PyResult<()>,
    work: impl FnOnce(&Device, &Array) -> Result<T, Failure> + Send,
) -> PyResult<T> {
    without_panics(|| {
        let (py, mut loans) = (array.py(), Loans::new(stream));
        let mut array = loans.borrow(array, name)?;
        check(&mut array)?;
        let place = place::common([(name, array.place)], emulates)?;
        let stream = loans.stream(place)?;
        let run = || {
            let device = place.device()?;
            // SAFETY: the array is live throughout, and the stream is its framework's.
            let _copy = unsafe {
                Stream::from_raw(&device, place::handle(stream)).synchronize()?;
                place::upload(&device, &mut array)?
            };
            work(&device, &array)
        };
        py.detach(run).map_err(|it| it.explained(Names { a: name, ..Names::LINEAR }))
    })
}

/// Checks that `array` is a matrix, or has one axis more.
pub(crate) fn check_matrices(array: &mut Array) -> PyResult<()> {
    match array.strided.len() {
        2 | 3 => Ok(()),
        axes => Err(value_error!("`{}` has {axes} axes, and needs 2 or 3", array.name)),
    }
}

/// Where all of an `array` of two or three axes lies.
pub(crate) fn whole(array: &Array) -> (usize, falchion::Layout) {
    let ([rows, columns], batch) =
        (array.strided.matrix(), &array.strided[..array.strided.len() - 2]);
    let (matrices, stride) = batch.first().map_or((1, 0), |it| (it.extent, it.stride));
    let strides = falchion::Strides { batch: stride, row: rows.stride, column: columns.stride };
    (0, falchion::Layout::strided((matrices, rows.extent, columns.extent), strides))
}

/// Rounds a `weight`, and waits for that.
#[pyfunction]
pub(crate) fn quantise(
    weight: &Object,
    scheme: (Object, Option<usize>, bool),
    stream: Option<usize>,
    emulates: bool,
) -> PyResult<Downloaded> {
    let (codes, group, has_zero_points) = scheme;
    let scheme = Scheme::new(one_of(&CODES, "codes", &codes)?).group(group.unwrap_or(usize::MAX));
    let scheme = if has_zero_points { scheme.zero_points() } else { scheme };
    when_ready((weight, "weight"), (stream, emulates), check_matrices, |device, weight| {
        // SAFETY: nothing is at work on the array.
        let matrix =
            QuantisedMatrix::quantise(unsafe { weight.view(device, whole(weight)) }?, scheme)?;
        Ok(Layout::download(matrix, &weight.strided.shape())?)
    })
}

/// Queues the rounding of `floats` to `codes` of their shape and their `scales`, which are both new.
#[pyfunction]
pub(crate) fn quantise_blocks(
    floats: &Object,
    codes: &Object,
    scales: &Object,
    stream: Option<usize>,
    emulates: bool,
) -> PyResult<()> {
    without_panics(|| {
        let (py, mut loans) = (floats.py(), Loans::new(stream));
        let mut arrays = [
            loans.borrow(floats, "x")?,
            loans.borrow(codes, "codes")?,
            loans.borrow(scales, "scales")?,
        ];
        let place = place::common(arrays.iter().map(|it| (it.name, it.place)), emulates)?;
        let is_written = |it: &Array| it.is_writable && it.strided.is_disjoint();
        let is_alike =
            |it: &Array| it.strided.len() > 1 && it.strided.batch() == arrays[1].strided.batch();
        if arrays[1].strided.len() < 2
            || !arrays.iter().all(is_alike)
            || !arrays[1..].iter().all(is_written)
        {
            return Err(value_error!("`x` needs at least two axes"));
        }
        let stream = loans.stream(place)?;
        // SAFETY: the stream is the arrays' framework's, and the two that are written are new.
        let launch = || unsafe {
            let device = place.device()?;
            let stream = Stream::from_raw(&device, place::handle(stream));
            let [floats, codes, scales] = &mut arrays;
            let _copy = place::upload(&device, floats)?;
            let results =
                [place::Mirror::new(&device, codes)?, place::Mirror::new(&device, scales)?];
            let all = [&floats.strided, &codes.strided, &scales.strided];
            for part in tensor::launches(&codes.strided.batch(), &all, None) {
                let [codes, scales] = [&*codes, &*scales].map(|it| {
                    let (offset, layout) = it.strided.window(&part);
                    AnyMatrixMut::from_raw_parts_of(
                        &device,
                        it.address_of(offset),
                        layout,
                        it.element,
                    )
                });
                let floats = floats.view(&device, floats.strided.window(&part))?;
                BlockScaledMut::new(codes?.downcast()?, scales?.downcast()?)
                    .quantise(floats, &stream)?;
            }
            Ok::<_, Failure>(
                results
                    .iter()
                    .zip([codes, scales])
                    .try_for_each(|(it, array)| it.write_back(array))?,
            )
        };
        py.detach(launch).map_err(|it| it.explained(Names::LINEAR))
    })
}
