//! The shipped kernels' epilogues, which are made from checked arguments.

use crate::{
    argument::Argument,
    check::{Checked, check},
    error::{Error, Operand, Result},
    gemm::{Scale, StockEpilogue},
    in_turn::InTurn,
    job::{Check, EpilogueArguments, Job},
    planner::Planner,
    product::Product,
    request::Request,
    select::check_supported,
};
use falchion_arch::Entry;
use falchion_epilogue::{
    ComplexCombination, Epilogue, Factor, FusedCombination, IntegerCombination, LinearCombination,
    Scalar, ScaleMode, Stored, Values,
};
use falchion_gemm_kernel::{
    BitOp, Kernels,
    host::{Problem, View},
    reduce::ReduceParams,
};
use falchion_numeric::{Complex, ElementType, Real};
use falchion_runtime::{Device, Region};

impl EpilogueArguments for StockEpilogue<'_> {
    type Outputs = [(); 1];
    type Epilogue = StockEpilogue<'static>;
}

impl Check for StockEpilogue<'_> {
    fn check<R>(
        &self,
        request: &Request,
        outputs: &[Argument],
        then: impl FnOnce(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        let (mut then, mut result) = (Some(then), None);
        self.with_job(request, outputs, &mut |job| result = then.take().map(|then| then(job)))?;
        result.expect("it was given the job")
    }

    fn inputs(&self) -> impl Iterator<Item = Region<'_>> {
        let [alpha, beta] = [self.alpha, self.beta].map(|it| it?.in_memory());
        let [rows, columns] = self.scales;
        [self.c, alpha, beta, rows, columns, self.bias]
            .map(|it| Some(it?.region))
            .into_iter()
            .flatten()
    }
}

impl StockEpilogue<'_> {
    /// Not generic, so that the planners are compiled here, and not again in each crate that calls.
    fn with_job(
        &self,
        request: &Request,
        outputs: &[Argument],
        then: &mut dyn FnMut(&dyn Job),
    ) -> Result<()> {
        let product = Product::of(request, outputs).and_then(check_supported)?;
        let (checked, device) = (check(request, self, product, outputs)?, outputs[0].device());
        let mut go_on = |whole: &dyn Job| match checked.gate {
            Some(gate)
                if product.is_quantised || !has_gated_kernel(product, &gate.view, device) =>
            {
                self.with_two_jobs(request, outputs, &mut |parts| then(&InTurn { whole, parts }))
            }
            _ => {
                then(whole);
                Ok(())
            }
        };
        match product.types[0] {
            ElementType::F64 => {
                go_on(&planner::<FusedCombination<f64>>(request, product, &checked, device)?)
            }
            ElementType::C32 => {
                go_on(&planner::<ComplexCombination<f32>>(request, product, &checked, device)?)
            }
            ElementType::C64 => {
                go_on(&planner::<ComplexCombination<f64>>(request, product, &checked, device)?)
            }
            element if element.is_integer() => {
                go_on(&planner::<IntegerCombination>(request, product, &checked, device)?)
            }
            _ => go_on(&planner::<FusedCombination<f32>>(request, product, &checked, device)?),
        }
    }

    /// A first launch leaves the activation of the gate of `request` in D, by which a second scales its sums.
    fn with_two_jobs(
        &self,
        request: &Request,
        outputs: &[Argument],
        then: &mut dyn FnMut([&dyn Job; 2]),
    ) -> Result<()> {
        let (gate, gating) = request.gate.expect("the product is gated");
        let request = Request { gate: None, ..*request };
        let first = StockEpilogue { activation: Some(gating.into()), ..StockEpilogue::default() };
        let second = StockEpilogue { alpha: Some(Scale::Memory(outputs[0])), ..*self };
        first.check(&Request { b: gate, ..request }, outputs, |first| {
            second.with_job(&request, outputs, &mut |second| then([first, second]))
        })
    }
}

/// Whether `device` has one that reads such `weights` in place. It depends only on what a plan fixes.
fn has_gated_kernel(product: Product, weights: &View, device: &Device) -> bool {
    let aligned = View { address: 0, ..*weights };
    falchion_kernels::F32_GEMMS.list().iter().any(|it| {
        let kernel = it.description();
        product.suits(kernel)
            && aligned.major(kernel.loading[0]).is_some()
            && device.info().check_runs(&it.entry().launch).is_ok()
    })
}

fn planner<'a, E: Shipped>(
    request: &'a Request,
    product: Product,
    checked: &Checked,
    device: &'a Device,
) -> Result<Planner<'a, E>> {
    let inputs = checked.inputs();
    let problem = Problem {
        a: checked.a,
        bt: checked.bt,
        conjugates: product.conjugates,
        triangle: product.triangle,
        gate: checked.gate,
        block_scales: checked.block_scales,
        zero_points: checked.zero_points,
        output_scales: checked.output_scales,
        inputs: E::Inputs::each(|index| inputs[index]),
        outputs: Stored::<E>::each(|_| checked.d),
        groups: checked.groups,
        shape: checked.shape,
        reduced: None,
        epilogue: E::new(checked)?,
        bit_counts: None,
        line_sums: None,
    };
    Ok(Planner {
        kernels: E::kernels(),
        wide_reducer: E::wide_reducer(),
        request,
        product,
        problem,
        device,
    })
}

/// An epilogue that kernels are shipped with. Its inputs are [`Checked::inputs`].
trait Shipped: Epilogue {
    fn kernels() -> &'static Kernels<Self>;

    fn wide_reducer() -> Option<&'static Entry<ReduceParams<Self>>> {
        None
    }

    fn new(checked: &Checked) -> Result<Self>;
}

/// `value` as the nearest `S`, unless that would make it infinite or zero.
fn rounded<S: Real>(operand: Operand, value: f64) -> Result<S> {
    let rounded = S::round_from_f64(value);
    let kind = |value: f64| (value.is_infinite(), value == 0.0);
    if kind(rounded.as_f64()) != kind(value) {
        return Err(Error::ScalarOutOfRange { operand, value, needed: S::TYPE });
    }
    Ok(rounded)
}

fn complex<S: Real>(checked: &Checked) -> Result<ComplexCombination<S>>
where
    Complex<S>: Scalar,
{
    let factor = |operand, scale| {
        let Complex { re, im } = match scale {
            Scale::Value(value) => value.into(),
            Scale::Complex(value) => value,
            Scale::Memory(_) => return Ok(Factor::Memory),
        };
        // The lesser part may vanish beside the greater.
        rounded::<S>(operand, if re.abs() < im.abs() { im } else { re })?;
        Ok::<_, Error>(Factor::Value(Complex::new(S::round_from_f64(re), S::round_from_f64(im))))
    };
    let factors = [factor(Operand::Alpha, checked.alpha)?, factor(Operand::Beta, checked.beta)?];
    let epilogue = ComplexCombination::new(factors, &checked.fusion);
    Ok(if checked.is_hermitian { epilogue.hermitian() } else { epilogue })
}

fn fused<S: Scalar + Real>(checked: &Checked) -> Result<FusedCombination<S>> {
    let factor = |operand, scale| match scale {
        Scale::Value(value) => rounded(operand, value).map(Factor::Value),
        Scale::Complex(_) => unreachable!("the checks refuse it beside real operands"),
        Scale::Memory(_) => Ok(Factor::Memory),
    };
    let (alpha, beta) =
        (factor(Operand::Alpha, checked.alpha)?, factor(Operand::Beta, checked.beta)?);
    let linear = LinearCombination::with_mode(ScaleMode::Both(alpha, beta));
    Ok(FusedCombination::new(linear, &checked.fusion))
}

macro_rules! shipped {
    ($($epilogue:ty: $kernels:ident, $new:ident;)*) => {$(
        impl Shipped for $epilogue {
            fn kernels() -> &'static Kernels<Self> {
                &falchion_kernels::$kernels
            }

            fn new(checked: &Checked) -> Result<Self> {
                $new(checked)
            }
        }
    )*};
}

shipped! {
    FusedCombination<f32>: F32_GEMMS, fused;
    FusedCombination<f64>: F64_GEMMS, fused;
    ComplexCombination<f32>: C32_GEMMS, complex;
    ComplexCombination<f64>: C64_GEMMS, complex;
}

impl Shipped for IntegerCombination {
    fn kernels() -> &'static Kernels<Self> {
        &falchion_kernels::INTEGER_GEMMS
    }

    fn wide_reducer() -> Option<&'static Entry<ReduceParams<Self>>> {
        Some(&falchion_kernels::reduce_wide)
    }

    fn new(checked: &Checked) -> Result<Self> {
        let is_integer = |view: View| view.element.is_integer();
        let whole = |scale| match scale {
            Scale::Value(value) => {
                (f64::from(value as i32) == value).then_some(Factor::Value(value as i32))
            }
            Scale::Complex(_) => None,
            Scale::Memory(view) => is_integer(view).then_some(Factor::Memory),
        };
        let only_integers = is_integer(checked.d)
            && checked.bias.is_none_or(is_integer)
            && (checked.c.is_none_or(is_integer) || matches!(checked.beta, Scale::Value(0.0)));
        // Such a D is for sums that `f32` would round.
        for (operand, scale) in [(Operand::Alpha, checked.alpha), (Operand::Beta, checked.beta)] {
            if let (ElementType::S64, Scale::Value(value)) = (checked.d.element, scale)
                && value.abs() > f64::from(i32::MAX)
                && whole(scale).is_none()
            {
                return Err(Error::FactorTooWide { operand, value });
            }
        }
        let factors = whole(checked.alpha).zip(whole(checked.beta)).filter(|_| only_integers);
        let exact = factors.and_then(|(alpha, beta)| Self::exact(alpha, beta, &checked.fusion));
        let epilogue = exact.map_or_else(|| fused(checked).map(Self::rounded), Ok)?;
        let k = checked.a.layout.shape().columns as i32;
        Ok(if checked.bit_op == Some(BitOp::SignDot) { epilogue.of_signs(k) } else { epilogue })
    }
}
