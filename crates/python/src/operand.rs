//! A or B: dense, packed or sparse.

use crate::{
    Object,
    array::{Array, Loans, element_named},
    errors::value_error,
    sparse::Sparse,
};
use falchion::{
    Device, DeviceError, ElementType, Multiplicand,
    tensor::{Axis, Part, Strided},
};
use pyo3::{prelude::*, types::PyTuple};

pub(crate) struct Operand {
    /// Its axes are those of the matrix, whatever its storage. Nothing of a sparse one is in its bytes.
    pub(crate) array: Array,
    storage: Storage,
    /// Whether it is packed or sparse along its columns, and not its rows.
    is_transposed: bool,
}

enum Storage {
    Dense,
    /// With the words of each row.
    Packed(ElementType, Axis),
    Sparse(Py<Sparse>),
}

impl Operand {
    /// `object` is what [`Loans::borrow`] takes; or a `Sparse` or some words, whether that is transposed, and
    /// for words their packed type and its columns.
    pub(crate) fn of<'py>(
        object: &Object<'py>,
        name: &'static str,
        loans: &mut Loans<'py>,
    ) -> PyResult<Self> {
        let Some(tuple) = object.cast::<PyTuple>().ok().filter(|it| it.len() > 2) else {
            let array = loans.borrow(object, name)?;
            return Ok(Self { array, storage: Storage::Dense, is_transposed: false });
        };
        let (stored, is_transposed, packing): (Object, bool, Option<(String, usize)>) =
            tuple.extract()?;
        let (array, storage) = match packing {
            None => {
                let sparse = stored.cast_into::<Sparse>()?;
                (sparse.get().described(name), Storage::Sparse(sparse.unbind()))
            }
            Some((element, extent)) => {
                let mut words = loans.borrow(&stored, name)?;
                let Some((&row, rest @ [_, ..])) = words.strided.split_last() else {
                    return Err(value_error!("the words of `{name}` need at least two axes"));
                };
                words.strided = rest.iter().copied().chain([Axis { extent, stride: 1 }]).collect();
                (words, Storage::Packed(element_named(&element)?, row))
            }
        };
        let mut operand = Self { array, storage, is_transposed: false };
        if is_transposed {
            operand.transpose();
        }
        Ok(operand)
    }

    pub(crate) fn transpose(&mut self) {
        self.array.strided.transpose();
        self.is_transposed ^= true;
    }

    /// Checks that it is packed or sparse along k, which is along its columns if it `is_b`.
    pub(crate) fn check_along_k(&self, is_b: bool) -> PyResult<()> {
        if matches!(self.storage, Storage::Dense) || self.is_transposed == is_b {
            return Ok(());
        }
        let name = self.array.name;
        Err(value_error!("`{name}` must be packed or sparse along the axis that is summed"))
    }

    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.storage, Storage::Sparse(_))
    }

    /// The axes of its memory.
    fn stored(&self) -> Strided {
        let mut strided = self.array.strided.clone();
        let Storage::Packed(_, words) = self.storage else { return strided };
        if self.is_transposed {
            strided.transpose();
        }
        strided[..strided.len() - 1].iter().copied().chain([words]).collect()
    }

    /// What a `part` of the product uses of it.
    ///
    /// # Safety
    /// As for [`Array::view`], and the part was made for its axes.
    pub(crate) unsafe fn view<'a>(
        &'a self,
        device: &'a Device,
        part: &Part,
    ) -> Result<Multiplicand<'a>, DeviceError> {
        // SAFETY: a window lies within its array.
        let view = |strided: &Strided| unsafe { self.array.view(device, strided.window(part)) };
        Ok(match &self.storage {
            Storage::Dense => view(&self.array.strided)?.into(),
            Storage::Packed(element, _) => {
                let columns = self.array.strided.matrix()[usize::from(!self.is_transposed)].extent;
                let packed = view(&self.stored())?.packed_as(*element, columns)?;
                if self.is_transposed { packed.t() } else { packed }.into()
            }
            Storage::Sparse(sparse) => {
                let sparse = sparse.get().matrix.view();
                if self.is_transposed { sparse.t() } else { sparse }.into()
            }
        })
    }
}
