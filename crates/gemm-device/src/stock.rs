//! Plans and launches with the shipped kernels, whose epilogues are made from checked arguments.

use crate::{
    Choice, Error, Gemm, Operand, Plan,
    arguments::Argument,
    check::{Checked, Scale, check},
    error::Result,
    planner::Planner,
    product::Product,
    select::check_supported,
};
use falchion_arch::{Entry, trace};
use falchion_epilogue::{
    Epilogue, Factor, FusedCombination, IntegerCombination, LinearCombination, Scalar, ScaleMode,
    Values,
};
use falchion_gemm_kernel::{
    BitOp, Kernels, Params,
    host::{Problem, View},
};
use falchion_numeric::{Element, ElementType, Real};
use falchion_runtime::{MatrixMut, Workspace};

/// The generic `function`, for the epilogue of this `product`.
macro_rules! for_product {
    ($function:ident, $product:expr) => {
        match $product.types[0] {
            ElementType::F64 => $function::<FusedCombination<f64>>,
            element if element.is_integer() => $function::<IntegerCombination>,
            _ => $function::<FusedCombination<f32>>,
        }
    };
}

/// Checks the arguments, and evaluates `$action` with a `$planner` for their epilogue.
macro_rules! with_planner {
    ($gemm:ident, $d:ident, |$planner:ident| -> $result:ty $action:block) => {{
        fn with<E: Shipped>($gemm: &Gemm, product: Product, $d: Argument) -> Result<$result> {
            let (kernels, request, device) = (E::kernels(), &$gemm.request, $d.device);
            let problem = E::problem(&check($gemm, product, $d)?)?;
            let $planner = Planner {
                kernels,
                wide_reducer: E::wide_reducer(),
                request,
                product,
                problem,
                device,
            };
            $action
        }
        let product = Product::of(&$gemm.request).and_then(check_supported);
        let result = product.and_then(|product| for_product!(with, product)($gemm, product, $d));
        result.inspect_err(|error| trace!("no plan: {error}"))
    }};
}

pub(crate) fn plan(gemm: &Gemm, d: Argument) -> Result<Plan> {
    with_planner!(gemm, d, |planner| -> Plan { planner.plan() })
}

pub(crate) fn tune(gemm: &Gemm, d: Argument) -> Result<Plan> {
    with_planner!(gemm, d, |planner| -> Plan {
        planner.tune(gemm.finish.homes().into_iter().chain([d.home]))
    })
}

pub(crate) fn choices(gemm: &Gemm, d: Argument) -> Result<Vec<Choice>> {
    with_planner!(gemm, d, |planner| -> Vec<Choice> { planner.choices() })
}

impl Plan {
    /// Queues `gemm` on the stream of `workspace`. A CUDA graph can capture this.
    pub fn launch<'d, D: Element>(
        &self,
        gemm: &Gemm,
        d: impl Into<MatrixMut<'d, D>>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        // SAFETY: D is borrowed mutably.
        unsafe { self.launch_erased(gemm, Argument::new(d.into().view()), workspace) }
            .inspect_err(|error| trace!("no launch: {error}"))
    }

    /// # Safety
    /// `d` overlaps nothing else.
    unsafe fn launch_erased(
        &self,
        gemm: &Gemm,
        d: Argument,
        workspace: &mut Workspace,
    ) -> Result<()> {
        unsafe fn with<E: Shipped>(
            plan: &Plan,
            gemm: &Gemm,
            d: Argument,
            workspace: &mut Workspace,
        ) -> Result<()> {
            let product = plan.check_agrees(&gemm.request, &[d], workspace)?;
            let problem = E::problem(&check(gemm, product, d)?)?;
            let homes = gemm.finish.homes().into_iter().chain([d.home]);
            // SAFETY: the views are live and are as planned; and the caller's promise.
            unsafe { plan.queue(&gemm.request, &problem, homes, workspace) }
        }
        // SAFETY: the caller's promise.
        unsafe { for_product!(with, self.product())(self, gemm, d, workspace) }
    }
}

/// An epilogue that kernels are shipped with. Its inputs are [`Checked::inputs`].
trait Shipped: Epilogue {
    fn kernels() -> &'static Kernels<Self>;

    fn wide_reducer() -> Option<&'static Entry<Params<Self>>> {
        None
    }

    fn new(checked: &Checked) -> Result<Self>;

    fn problem(checked: &Checked) -> Result<Problem<Self>> {
        let inputs = checked.inputs();
        Ok(Problem {
            a: checked.a,
            bt: checked.bt,
            inputs: Self::Inputs::each(|index| inputs[index]),
            outputs: Self::Outputs::each(|_| checked.d),
            epilogue: Self::new(checked)?,
            bit_counts: None,
        })
    }
}

fn fused<S: Scalar + Real>(checked: &Checked) -> Result<FusedCombination<S>> {
    let factor = |operand, scale| match scale {
        Scale::Value(value) => {
            let rounded = S::round_from_f64(value);
            let kind = |value: f64| (value.is_infinite(), value == 0.0);
            if kind(rounded.as_f64()) != kind(value) {
                return Err(Error::ScalarOutOfRange { operand, value, needed: S::TYPE });
            }
            Ok(Factor::Value(rounded))
        }
        Scale::Memory(_) => Ok(Factor::Memory),
    };
    let (alpha, beta) =
        (factor(Operand::Alpha, checked.alpha)?, factor(Operand::Beta, checked.beta)?);
    let linear = LinearCombination::with_mode(ScaleMode::Both(alpha, beta));
    Ok(FusedCombination::new(linear, &checked.fusion))
}

impl Shipped for FusedCombination<f32> {
    fn kernels() -> &'static Kernels<Self> {
        &falchion_kernels::F32_GEMMS
    }

    fn new(checked: &Checked) -> Result<Self> {
        fused(checked)
    }
}

impl Shipped for FusedCombination<f64> {
    fn kernels() -> &'static Kernels<Self> {
        &falchion_kernels::F64_GEMMS
    }

    fn new(checked: &Checked) -> Result<Self> {
        fused(checked)
    }
}

impl Shipped for IntegerCombination {
    fn kernels() -> &'static Kernels<Self> {
        &falchion_kernels::INTEGER_GEMMS
    }

    fn wide_reducer() -> Option<&'static Entry<Params<Self>>> {
        Some(&falchion_kernels::reduce_wide)
    }

    fn new(checked: &Checked) -> Result<Self> {
        let is_integer = |view: View| view.element.is_integer();
        let whole = |scale| match scale {
            Scale::Value(value) => {
                (f64::from(value as i32) == value).then_some(Factor::Value(value as i32))
            }
            Scale::Memory(view) => is_integer(view).then_some(Factor::Memory),
        };
        let only_integers = is_integer(checked.d)
            && checked.bias.is_none_or(is_integer)
            && (checked.c.is_none_or(is_integer) || matches!(checked.beta, Scale::Value(0.0)));
        let factors = whole(checked.alpha).zip(whole(checked.beta)).filter(|_| only_integers);
        let exact = factors.and_then(|(alpha, beta)| Self::exact(alpha, beta, &checked.fusion));
        let epilogue = exact.map_or_else(|| fused(checked).map(Self::rounded), Ok)?;
        let k = checked.a.layout.shape().columns as i32;
        Ok(if checked.bit_op == Some(BitOp::SignDot) { epilogue.of_signs(k) } else { epilogue })
    }
}
