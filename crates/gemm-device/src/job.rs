//! What can be done with a GEMM once it is checked, whatever its epilogue.

use crate::{
    argument::Argument,
    choice::Choice,
    error::Result,
    product::Product,
    request::{Request, Sharing},
};
use falchion_arch::{Entry, Launch};
use falchion_array::Layout;
use falchion_gemm_kernel::{
    OpClass, Tiling,
    host::{RawParams, Storage},
};
use falchion_numeric::ElementType;
use falchion_runtime::{Encoder, Region};
use smallvec::SmallVec;
use std::{
    any::Any,
    hash::{Hash, Hasher},
};

/// The arguments of a [`Gemm`](crate::Gemm)'s epilogue: a [`StockEpilogue`](crate::StockEpilogue)
/// or a [`CustomEpilogue`](crate::CustomEpilogue). With this bound, one function takes either GEMM.
///
/// ```
/// use falchion_gemm_device::{EpilogueArguments, Error, Gemm};
/// use falchion_runtime::{Matrix, Stream};
///
/// fn twice<F>(gemm: &Gemm<F>, d: &mut Matrix<f32>, stream: &Stream) -> Result<(), Error>
/// where
///     F: EpilogueArguments<Outputs = [(); 1]>,
/// {
///     (0..2).try_for_each(|_| gemm.launch(&mut *d, stream))
/// }
/// ```
pub trait EpilogueArguments: Check {
    /// `[(); N]`, for `N` outputs.
    type Outputs;
    /// The parameter of its GEMM's [`Plan`](crate::Plan).
    type Epilogue;
}

/// No other crate can name it.
pub trait Check {
    /// Checks a GEMM with this epilogue, and `then` does something with it.
    fn check<R>(
        &self,
        request: &Request,
        outputs: &[Argument],
        then: impl FnOnce(&dyn Job) -> Result<R>,
    ) -> Result<R>;

    /// The matrices that it reads, other than the outputs.
    fn inputs(&self) -> impl Iterator<Item = Region<'_>>;
}

/// A GEMM whose arguments agree, with the type of its kernels' epilogue hidden.
pub trait Job {
    fn product(&self) -> Product;

    /// What decides the result of [`prepare`](Self::prepare).
    fn key(&self) -> Key;

    /// The best first. There are none if D is empty.
    fn choices(&self) -> Result<Vec<Choice>>;

    /// All that it may launch, whatever its extents and layouts.
    fn kernels(&self) -> Result<Vec<&'static Launch>>;

    /// The best choice, unless D is empty.
    fn prepare(&self) -> Result<Option<Prepared>>;

    /// The fastest choice. `reads` are all its matrices, since an output may be an input too.
    fn tune(&self, reads: &[Region]) -> Result<Option<Prepared>>;

    /// Checks that the operands are as aligned as `prepared` needs, which `encode` does too.
    fn check_alignment(&self, prepared: &Prepared) -> Result<()>;

    /// # Safety
    /// `prepared` is for a job of the same kernels, types and layouts, and `workspace` has its size.
    /// The encoder's submission names that and the job's matrices, and no output overlaps another.
    unsafe fn encode(&self, prepared: &Prepared, encoder: &Encoder, workspace: u64) -> Result<()>;

    /// As `encode`, with parameters that the device keeps.
    ///
    /// # Safety
    /// As for `encode`, and `prepared` is for a job with the same key.
    unsafe fn encode_kept(
        &self,
        prepared: &Prepared,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()>;

    /// Encodes the tensor maps of `prepared` now, so that no launch is slowed or refused by that.
    fn encode_maps(&self, prepared: &Prepared) -> Result<()>;

    /// Its part in a list, unless it takes several launches.
    fn as_listed(&self) -> Option<&dyn ListedJob> {
        None
    }
}

/// A job that was prepared with a kernel which takes a list.
pub trait ListedJob {
    fn entry(&self, prepared: &Prepared, workspace: u64) -> Result<ListEntry>;

    /// # Safety
    /// As for [`Job::encode`].
    unsafe fn encode_prepasses(
        &self,
        prepared: &Prepared,
        encoder: &Encoder,
        workspace: u64,
    ) -> Result<()>;
}

/// One problem's part of a launch.
pub struct ListEntry {
    pub(crate) kernel: &'static Entry<RawParams>,
    pub(crate) blocks: u32,
    pub(crate) params: Vec<u8>,
}

/// A choice whose kernels are loaded and whose parameters are worked out.
pub struct Prepared {
    pub(crate) choice: Choice,
    pub(crate) workspace_size: usize,
    /// A `Launcher` for the kernels' epilogue.
    pub(crate) launcher: Box<dyn Any + Send + Sync>,
}

/// Two jobs of a device with the same key are planned alike, so a cache changes no result.
#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    /// The address of their static.
    pub(crate) kernels: usize,
    pub(crate) product: Product,
    pub(crate) op_class: Option<OpClass>,
    pub(crate) kernel: Option<Box<str>>,
    pub(crate) sharing: Option<Sharing>,
    pub(crate) tiling: Option<Tiling>,
    pub(crate) is_batch_invariant: bool,
    pub(crate) is_transposed: Option<bool>,
    /// The set of modes that the epilogue's values fit, which is all that a plan sees of those.
    pub(crate) modes: u16,
    pub(crate) matrices: SmallVec<[MatrixKey; 5]>,
}

/// A matrix that is read or written.
#[derive(PartialEq, Eq)]
pub(crate) struct MatrixKey {
    /// Its place among A, B, the outputs and the inputs.
    pub(crate) index: u8,
    pub(crate) layout: Layout,
    pub(crate) element: ElementType,
    pub(crate) storage: Storage,
    /// The remainder of its address by 16.
    pub(crate) offset: u8,
}

impl Hash for MatrixKey {
    /// Of what mostly differs, since every launch pays for it.
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.layout.shape(), self.layout.strides().row).hash(state);
    }
}
