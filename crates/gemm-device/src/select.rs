//! Narrows a catalogue to the kernels that are worth weighing.

use crate::{
    catalogue::kernels,
    error::{Error, Result},
    product::Product,
    request::Request,
};
use falchion_arch::trace;
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{Description, Loading, OpClass, host::GemmEntry, ragged::Ragged};
use falchion_kernels::{C32_GEMMS, C64_GEMMS, F32_GEMMS, F64_GEMMS};
use falchion_numeric::ElementType;
use falchion_runtime::DeviceInfo;
use std::sync::LazyLock;

/// Checks that some kernel multiplies this type. Until one does, no other complaint would help.
pub(crate) fn check_supported(product: Product) -> Result<Product> {
    static TYPES: LazyLock<Vec<ElementType>> =
        LazyLock::new(|| distinct(kernels().flat_map(|kernel| kernel.operand_types()).copied()));
    let (element, plain) =
        (product.types[0], Product { is_gated: false, gathers: false, ..product });
    fn has<E: Epilogue>(kernels: &[GemmEntry<E>], product: Product) -> bool {
        kernels.iter().any(|it| product.suits(it.description()))
    }
    let suits = |it| {
        has(F32_GEMMS.list(), it)
            || has(F64_GEMMS.list(), it)
            || has(C32_GEMMS.list(), it)
            || has(C64_GEMMS.list(), it)
    };
    if product.triangle.is_some() && !suits(product) {
        return Err(Error::NoTriangleKernel { product: product.to_string() });
    }
    if product.is_in_list && !suits(product) {
        return Err(Error::NoListKernel { product: product.to_string() });
    }
    let is_gated_along_k = product.is_gated && product.ragged == Some(Ragged::K);
    if product.ragged.is_some() && (is_gated_along_k || !suits(plain)) {
        return Err(Error::NoGroupedKernel { product: product.to_string() });
    }
    if TYPES.contains(&element) {
        return Ok(product);
    }
    Err(Error::UnsupportedType { element, available: TYPES.clone() })
}

/// The same for the kernels of a custom epilogue.
pub(crate) fn check_among<E: Epilogue>(kernels: &[GemmEntry<E>], product: Product) -> Result<()> {
    let descriptions = || kernels.iter().map(GemmEntry::description);
    if descriptions().any(|kernel| product.suits(kernel)) {
        return Ok(());
    }
    let available = distinct(descriptions().map(Product::describe));
    Err(Error::NotAmongKernels { product: product.to_string(), available })
}

/// The kernels that the request allows, and that have the best instructions that the device runs.
pub(crate) fn shortlist<E: Epilogue>(
    catalogue: &'static [GemmEntry<E>],
    request: &Request,
    product: Product,
    device: &DeviceInfo,
) -> Result<Vec<&'static GemmEntry<E>>> {
    let of_type = || catalogue.iter().filter(|kernel| product.suits(kernel.description()));
    let of_class = || {
        of_type()
            .filter(|it| request.op_class.is_none_or(|class| class == it.description().op_class))
    };
    if let Some(op_class) = request.op_class.filter(|_| of_class().next().is_none()) {
        let available = distinct(of_type().map(|kernel| kernel.description().op_class));
        return Err(Error::UnsupportedOpClass {
            op_class,
            product: product.to_string(),
            available,
        });
    }
    if let Some(name) = request.kernel {
        let named = of_class().find(|kernel| kernel.entry().launch.name == name);
        let mut named = vec![named.ok_or_else(|| {
            let available = of_class().map(|kernel| kernel.entry().launch.name).collect();
            Error::UnknownKernel { name: name.to_owned(), product: product.to_string(), available }
        })?];
        if request.is_batch_invariant {
            keep_alike(&mut named)?;
        }
        return Ok(named);
    }
    let fits = |kernel: &&GemmEntry<E>| {
        let launch = &kernel.entry().launch;
        let (name, target, bytes) = (launch.name, launch.target, launch.shared_bytes as usize);
        let fits = target.runs_on(device.capability) && bytes <= device.shared_bytes_per_block;
        if !fits {
            trace!("{name} does not fit: it needs {target} and {bytes} bytes of shared memory");
        }
        fits
    };
    // Better instructions are faster by more than any tile makes up for. From Hopper on, those for 4
    // bits are only imitated, at a thirtieth of the speed.
    let has_4_bit_cores = device.capability.major < 9;
    let instructions = |kernel: &&GemmEntry<E>| {
        let Description { op_class, operand, .. } = *kernel.description();
        let suits_cores = (operand.bits() == 4) == has_4_bit_cores;
        (op_class, suits_cores, kernel.entry().launch.target.capability())
    };
    let mut fitting = Vec::with_capacity(catalogue.len());
    fitting.extend(of_class().filter(fits));
    if fitting.is_empty() {
        let needed = distinct(of_class().map(|kernel| kernel.entry().launch.target));
        let (product, found) = (product.to_string(), device.capability);
        return Err(Error::UnsupportedArchitecture { product, found, needed });
    }
    let mut best = [None; Family::COUNT];
    let family = |kernel: &&GemmEntry<E>| Family::of(kernel.description()) as usize;
    fitting.iter().for_each(|it| best[family(it)] = best[family(it)].max(Some(instructions(it))));
    fitting.retain(|it| it.description().is_tiny || Some(instructions(it)) == best[family(it)]);
    if request.is_batch_invariant {
        keep_alike(&mut fitting)?;
    }
    Ok(fitting)
}

/// Kernels that serve the same sizes. Small products wait for memory, so their kernels' instructions need not be the best of all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Large,
    FastF32,
    Small,
    Skinny,
    Gemv,
    Tiny,
}

impl Family {
    const COUNT: usize = Self::Tiny as usize + 1;

    pub(crate) fn of(kernel: &Description) -> Self {
        match kernel.loading[0] {
            _ if kernel.is_tiny => Self::Tiny,
            _ if kernel.is_gemv() || kernel.is_matvec() => Self::Gemv,
            _ if kernel.is_skinny() => Self::Skinny,
            Loading::Elements => Self::Small,
            // On the CUDA cores only small tiles gain from TMA, so those must not rule out the large.
            _ if kernel.loads_boxes() && kernel.op_class == OpClass::Simt => Self::Small,
            Loading::Split => Self::FastF32,
            _ => Self::Large,
        }
    }
}

/// Keeps those `kernels` that give the same bits as each other, whatever their tiles. Slices take turns
/// along k. Boxes are read in another order of it, which on the CUDA cores depends on the column. Split products, fast
/// accumulation and each class of instructions round in their own ways.
fn keep_alike<E: Epilogue>(kernels: &mut Vec<&'static GemmEntry<E>>) -> Result<()> {
    let first = kernels[0].entry().launch.name;
    let rounding = |it: &GemmEntry<E>| -> (bool, OpClass, bool) {
        let kernel = it.description();
        (kernel.has_fast_accumulation, kernel.op_class, kernel.loads_boxes())
    };
    kernels.retain(|it| {
        let kernel = it.description();
        let varies = kernel.loads_boxes() && kernel.op_class == OpClass::Simt;
        kernel.k_slices == 1 && !(kernel.is_tiny || kernel.splits_f32() || varies)
    });
    let fastest = kernels.iter().map(|it| rounding(it)).max();
    kernels.retain(|it| Some(rounding(it)) == fastest);
    match kernels.is_empty() {
        true => Err(Error::NotBatchInvariant { cause: format!("kernel `{first}`") }),
        false => Ok(()),
    }
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}
