//! A or B: dense, packed, sparse, quantised or block-scaled.

use crate::{
    Object,
    array::{Array, Loans, element_named},
    errors::{type_error, value_error},
    quantised::Layout,
    sparse::Sparse,
};
use falchion::{
    BlockScaledRef, Device, ElementType, Error, Multiplicand,
    tensor::{Axis, Part, Strided},
};
use pyo3::{prelude::*, types::PyTuple};

pub(crate) struct Operand {
    /// Its axes are those of the matrix, whatever its storage. Nothing of a sparse one is in its bytes.
    pub(crate) array: Array,
    storage: Storage,
    /// Whether it is packed, sparse or quantised along its columns, and not its rows.
    is_transposed: bool,
}

enum Storage {
    Dense,
    /// With the words of each row.
    Packed(ElementType, Axis),
    Sparse(Py<Sparse>),
    Quantised(Py<Layout>),
    /// With the scales, which have the same batch.
    BlockScaled(Box<Array>),
}

impl Operand {
    /// `object` is what [`Loans::borrow`] takes; or how it is stored, whether that is transposed, and its form. That is
    /// None for a `Sparse`; for words, their `Layout`, or their packed type and its columns; and for codes, their scales.
    pub(crate) fn of<'py>(
        object: &Object<'py>,
        name: &'static str,
        loans: &mut Loans<'py>,
    ) -> PyResult<Self> {
        let Some(tuple) = object.cast::<PyTuple>().ok().filter(|it| it.len() > 2) else {
            let array = loans.borrow(object, name)?;
            return Ok(Self { array, storage: Storage::Dense, is_transposed: false });
        };
        let (stored, is_transposed, form): (Object, bool, Object) = tuple.extract()?;
        let (array, storage) = match form.extract::<(String, usize)>() {
            _ if form.is_none() => {
                let sparse = stored.cast_into::<Sparse>()?;
                (sparse.get().described(name), Storage::Sparse(sparse.unbind()))
            }
            _ if let Ok(layout) = form.cast::<Layout>() => {
                let mut words = loans.borrow(&stored, name)?;
                layout.get().describe(&mut words)?;
                (words, Storage::Quantised(layout.clone().unbind()))
            }
            Err(_) => {
                let (codes, scales) = (loans.borrow(&stored, name)?, loans.borrow(&form, name)?);
                let axes = [&codes, &scales].map(|it| it.strided.len());
                if axes[0] < 2
                    || axes[0] != axes[1]
                    || codes.strided.batch() != scales.strided.batch()
                {
                    return Err(value_error!(
                        "the codes and the scales of `{name}` need two axes, after the same batch"
                    ));
                }
                if [codes.element, scales.element] != [ElementType::E4m3, ElementType::F32] {
                    return Err(type_error!(
                        "`{name}` needs codes of float8_e4m3fn, and scales of float32"
                    ));
                }
                (codes, Storage::BlockScaled(scales.into()))
            }
            Ok((element, extent)) => {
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
        self.scales_mut().into_iter().for_each(|it| it.strided.transpose());
        self.is_transposed ^= true;
    }

    /// Checks that it is packed, sparse or quantised along k, which is along its columns if it `is_b`.
    pub(crate) fn check_along_k(&self, is_b: bool) -> PyResult<()> {
        if matches!(self.storage, Storage::Dense | Storage::BlockScaled(_))
            || self.is_transposed == is_b
        {
            return Ok(());
        }
        let name = self.array.name;
        Err(value_error!(
            "`{name}` must be packed, sparse or quantised along the axis that is summed"
        ))
    }

    /// Whether a launch takes all of it, or none.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.storage, Storage::Sparse(_) | Storage::Quantised(_))
    }

    pub(crate) fn scales(&self) -> Option<&Array> {
        if let Storage::BlockScaled(scales) = &self.storage { Some(scales) } else { None }
    }

    pub(crate) fn scales_mut(&mut self) -> Option<&mut Array> {
        self.arrays_mut().nth(1)
    }

    pub(crate) fn arrays(&self) -> impl Iterator<Item = &Array> {
        [&self.array].into_iter().chain(self.scales())
    }

    pub(crate) fn arrays_mut(&mut self) -> impl Iterator<Item = &mut Array> {
        let scales =
            if let Storage::BlockScaled(it) = &mut self.storage { Some(&mut **it) } else { None };
        [&mut self.array].into_iter().chain(scales)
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
    ) -> Result<Multiplicand<'a>, Error> {
        // SAFETY: a window lies within its array.
        unsafe { self.view_by(device, |strided| strided.window(part)) }
    }

    /// # Safety
    /// As for [`Array::view`], and it has two or three axes.
    pub(crate) unsafe fn whole<'a>(
        &'a self,
        device: &'a Device,
    ) -> Result<Multiplicand<'a>, Error> {
        // SAFETY: that is the array's own layout.
        unsafe { self.view_by(device, |strided| (0, strided.whole())) }
    }

    /// # Safety
    /// As for [`Array::view`] of each `window`.
    unsafe fn view_by<'a>(
        &'a self,
        device: &'a Device,
        window: impl Fn(&Strided) -> (usize, falchion::Layout),
    ) -> Result<Multiplicand<'a>, Error> {
        // SAFETY: a window lies within its array.
        let view = |strided: &Strided| unsafe { self.array.view(device, window(strided)) };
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
            Storage::Quantised(layout) => {
                // SAFETY: it has described the words.
                let matrix = unsafe { layout.get().view(device, &self.array) }?;
                if self.is_transposed { matrix.t() } else { matrix }.into()
            }
            Storage::BlockScaled(scales) => {
                // SAFETY: a window lies within its array.
                let scales = unsafe { scales.view(device, window(&scales.strided)) }?;
                BlockScaledRef::new(view(&self.array.strided)?.downcast()?, scales.downcast()?)
                    .into()
            }
        })
    }
}
