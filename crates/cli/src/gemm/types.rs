//! Which element types a request means. No default loses range or precision.

use super::{
    Arguments,
    bounds::{self, F32_WHOLE, F64_WHOLE},
    input::{Input, Inputs},
    operands::scale_varies_along_k,
    shapes::{Orientation, Shapes, Side},
};
use crate::{
    element,
    operation::{Activation, Operation, Options},
};
use anyhow::{Result, bail, ensure};
use falchion::ElementType::{self, *};
use falchion_formats::{Dtype, Output, Tensor};

/// The types of one product.
#[derive(Clone, Copy, Debug)]
pub(super) struct Types {
    pub(super) operation: Operation,
    /// Of D in its file. A default one is widened if D turns out not to fit.
    pub(super) output: ElementType,
    /// The operand that stays in codes, which the kernel decodes.
    pub(super) quantised: Option<Side>,
    /// Whether the kernel's epilogue works in integers.
    is_exact: bool,
}

impl Types {
    /// A weight stays in its codes only if a kernel `may_decode` them.
    pub(super) fn choose(
        arguments: &Arguments,
        inputs: &Inputs,
        shapes: &Shapes,
        (file, may_decode): (&Output, bool),
    ) -> Result<Self> {
        let Arguments {
            operand_type,
            bit_op,
            fast_accumulation,
            fast_f32,
            triangle,
            activation,
            ..
        } = *arguments;
        let sparse = arguments.sparse || arguments.prune;
        let options = Options {
            sparse,
            weights: None,
            bit_op,
            fast_accumulation,
            fast_f32,
            triangle,
            activation,
        };
        // A scale that the epilogue cannot apply is part of the values.
        let dtypes = [0, 1].map(|side| match &inputs.operands[side].tensor {
            tensor if scale_varies_along_k(tensor, shapes.orientations[side]) => Dtype::F32,
            tensor => tensor.dtype(),
        });
        let quantised = quantised(arguments, inputs, shapes)
            .filter(|_| may_decode && !sparse && triangle.is_none());
        if let Some(element) = complex_type(arguments, inputs)? {
            return Self::complex(arguments, options, element, file);
        }
        let operands = match (operand_type.or(quantised.map(|it| it.1)), dtypes) {
            (Some(named), _) => [named; 2],
            (None, [Dtype::Bool, Dtype::Bool]) if bit_op.is_some() => [B1; 2],
            (None, _) => holders(dtypes),
        };
        options.check(&operands)?;
        let is_block_scaled =
            operand_type == Some(E4m3) && !sparse && is_block_scaled(inputs, shapes);
        ensure!(
            !inputs.has_zero_points() || !sparse && operands.iter().all(|it| matches!(it, S8 | U8)),
            "a zero point needs dense operands of s8 or u8, and these are {}",
            options.operation(operands)
        );
        for ((input, dtype), element) in inputs.operands.iter().zip(dtypes).zip(operands) {
            let is_quantised =
                input.tensor.quantisation().is_some() || input.tensor.scale().is_some();
            ensure!(
                !is_quantised
                    || is_block_scaled
                    || element.bits() >= 16
                    || dtype.element_type() == Some(element),
                "{} is quantised, and --type {element} would quantise it a second time; leave that out{}",
                input.label,
                if element == E4m3 {
                    ". It takes only e4m3 with a scale for each 1x128 or 128x128 along k"
                } else {
                    ""
                }
            );
        }
        let mut operation = Operation {
            is_quantised: quantised.is_some(),
            is_block_scaled,
            ..options.operation(operands)
        };

        let are_integers = operand_type
            .map_or(dtypes.iter().all(|dtype| dtype.is_integer()), ElementType::is_integer);
        let bound =
            if are_integers { whole_bound(arguments, inputs, shapes, operation)? } else { None };
        let holds = |element| Dtype::of(element).is_some_and(|dtype| file.holds(dtype));
        let output = match arguments.out_type {
            Some(named) => check_named(named, operation, are_integers)?,
            None => Some(default_output(operation, bound)?).filter(|&it| holds(it)).unwrap_or(F32),
        };
        ensure!(
            holds(output),
            "the output's format has no {output}; write a .safetensors file, or use --out-type f32"
        );

        let is_exact = output.is_integer() && bound.is_some();
        let is_scaled = inputs.operands.iter().any(|operand| operand.tensor.scale().is_some());
        let has_whole_sums = are_integers && !is_scaled;
        if has_whole_sums && operation.a == F64 {
            let bound =
                bound.filter(|_| is_exact).map_or_else(|| sums_bound(inputs, shapes), Ok)?;
            ensure!(
                bound <= F64_WHOLE,
                "integers of over 8 bits are multiplied in f64, which is exact only up to 2^53, and \
                 these sums could reach {:.1e}; --type f64 gives a rounded result",
                bound as f64
            );
        }
        // All but the kernels for f64 would round C, the bias and the sums to f32 before adding them.
        if !is_exact && operation.a != F64 && !arguments.pins_kernel() && !inputs.has_zero_points()
        {
            let has_long_sums = || -> Result<_> {
                let may_have = has_whole_sums && bounds::of_types(operation, shapes.k) > F32_WHOLE;
                Ok(may_have && sums_bound(inputs, shapes)? > F32_WHOLE)
            };
            let mut needs_f64 = false;
            for addend in inputs.c.iter().chain(&inputs.bias) {
                needs_f64 = needs_f64 || !bounds::fits_f32(addend)? || has_long_sums()?;
            }
            if needs_f64 {
                operation = options.operation([F64; 2]);
            }
        }
        let quantised = quantised.filter(|_| operation.is_quantised).map(|it| it.0);
        Ok(Self { operation, output, quantised, is_exact: is_exact && operation.a != F64 })
    }

    /// For operands of this complex `element` type, which D has too.
    fn complex(
        arguments: &Arguments,
        options: Options,
        element: ElementType,
        file: &Output,
    ) -> Result<Self> {
        options.check(&[element])?;
        let operation = options.operation([element; 2]);
        operation.check_output(arguments.out_type.unwrap_or(element))?;
        ensure!(
            Dtype::of(element).is_some_and(|dtype| file.holds(dtype)),
            "the output's format has no {element}; write a .npy file, or use --type c32"
        );
        Ok(Self { operation, output: element, quantised: None, is_exact: false })
    }

    /// The type of D on the device.
    pub(super) fn computed(self) -> ElementType {
        if self.operation.a == F64 { F64 } else { self.output }
    }

    /// The type of the scales on the device.
    pub(super) fn scales(self) -> ElementType {
        if self.operation.a == F64 { F64 } else { F32 }
    }

    /// The type of C or the bias on the device: its own, or else that of the epilogue's arithmetic.
    pub(super) fn addend(self, addend: &Input) -> ElementType {
        let own = addend.tensor.dtype().element_type().filter(|_| addend.tensor.scale().is_none());
        match (own, self.computed()) {
            (_, wide @ (F64 | C32 | C64)) => wide,
            (Some(own @ (S8 | U8 | S32)), _) if self.is_exact => own,
            (_, S64) if self.is_exact => S64,
            _ if self.is_exact => S32,
            (Some(own @ (F16 | Bf16)), _) => own,
            _ => F32,
        }
    }

    /// Whether a factor must reach the kernel in memory, since by value only an `i32` is exact.
    pub(super) fn needs_wide_factor(self, factor: f64) -> bool {
        let is_wide = f64::from(factor as i32) != factor && factor.abs() < -(i64::MIN as f64);
        self.is_exact && self.output == S64 && is_wide
    }
}

impl Arguments {
    /// Whether a flag says how to multiply, so that the operands' type is not ours to widen.
    fn pins_kernel(&self) -> bool {
        let named = [self.operand_type.is_some(), self.kernel.is_some(), self.op_class.is_some()];
        let forms =
            [self.sparse, self.prune, self.fast_accumulation, self.fast_f32, self.bit_op.is_some()];
        named.contains(&true) || forms.contains(&true)
    }
}

/// If anything in the request is complex, the narrowest such type that holds every array.
fn complex_type(arguments: &Arguments, inputs: &Inputs) -> Result<Option<ElementType>> {
    let factors = [("--alpha", Some(arguments.alpha)), ("--beta", arguments.beta)];
    let factor = factors.into_iter().find(|(_, it)| it.is_some_and(|it| it.im != 0.0));
    let array = inputs.iter().find(|it| it.tensor.dtype().part().is_some());
    let cause = array.map(|it| &*it.label).or(factor.map(|it| it.0));
    let named = arguments.operand_type.or(arguments.out_type.filter(|&it| it == C64));
    let is_narrow = |it: &Input| {
        matches!(it.tensor.dtype(), Dtype::F32 | Dtype::C32) || it.tensor.dtype().bytes() <= 2
    };
    let element = match (named, cause) {
        (Some(named @ (C32 | C64)), _) => named,
        (Some(named), Some(cause)) => {
            bail!("{cause} is complex, and --type {named} is real; use c32 or c64")
        }
        (None, None) if arguments.out_type == Some(C32) && inputs.iter().all(is_narrow) => C32,
        (_, None) if matches!(arguments.out_type, Some(C32 | C64)) => {
            bail!("D is complex only when the operands are; use --type c32 or c64")
        }
        (_, None) => return Ok(None),
        (None, Some(_)) if inputs.iter().all(is_narrow) => C32,
        (None, Some(_)) => C64,
    };
    ensure!(
        !inputs.has_zero_points(),
        "a zero point needs operands of s8 or u8, and these are {element}"
    );
    Ok(Some(element))
}

/// The narrowest types that have a kernel together, and hold the values of both files.
fn holders(dtypes: [Dtype; 2]) -> [ElementType; 2] {
    let as_byte = |dtype: Dtype| if dtype == Dtype::Bool { Some(U8) } else { dtype.element_type() };
    let holds = |element: ElementType, dtype: Dtype| {
        // A float has the integers, and the floats, of half its width.
        dtype.element_type() == Some(element) || 16 * dtype.bytes() <= element.bits()
    };
    match dtypes.map(as_byte) {
        [Some(a @ (S8 | U8)), Some(b @ (S8 | U8))] => [a, b],
        [Some(a @ (E4m3 | E5m2)), Some(b @ (E4m3 | E5m2))] => [a, b],
        _ if dtypes.iter().all(|dtype| dtype.is_integer()) => [F64; 2],
        _ => {
            let holds_both = |&element: &_| dtypes.iter().all(|&dtype| holds(element, dtype));
            [[Bf16, F16, F32].into_iter().find(holds_both).unwrap_or(F64); 2]
        }
    }
}

/// The operand whose codes a kernel can multiply as they are, and the 16-bit type of the other.
fn quantised(
    arguments: &Arguments,
    inputs: &Inputs,
    shapes: &Shapes,
) -> Option<(Side, ElementType)> {
    [1, 0].into_iter().find_map(|side| {
        let ([weight, other], orientation) =
            ([side, 1 - side].map(|it| &inputs.operands[it].tensor), shapes.orientations[side]);
        let own = other.dtype().element_type().filter(|_| other.scale().is_none());
        let element = arguments.operand_type.or(own).filter(|it| matches!(it, F16 | Bf16))?;
        (weight.has_quantised_kernel() && is_whole(weight, orientation, shapes))
            .then_some((orientation.side, element))
    })
}

/// Whether the rows of a `weight` run along k, and one launch serves its whole batch.
fn is_whole(weight: &Tensor, orientation: Orientation, shapes: &Shapes) -> bool {
    let (rank, batch) =
        (weight.shape().len(), weight.shape().iter().rev().skip(2).product::<usize>());
    orientation.k_axis() + 1 == rank
        && (batch == 1 || weight.shape()[..rank - 2] == shapes.batch && rank <= 5)
}

/// Whether an operand is block-scaled, and the other is that too, or is floats that can be made so.
fn is_block_scaled(inputs: &Inputs, shapes: &Shapes) -> bool {
    let tensors = inputs.operands.each_ref().map(|it| &it.tensor);
    let suits = |(tensor, orientation): (&&Tensor, Orientation)| match tensor.quantisation() {
        Some(it) => it.is_block_scaled() && is_whole(tensor, orientation, shapes),
        None => tensor.dtype().bytes() > 1 && tensor.scale().is_none(),
    };
    tensors.iter().any(|it| it.quantisation().is_some())
        && tensors.iter().zip(shapes.orientations).all(suits)
}

/// For integer operands with no scale: a bound on the magnitude of their sums.
fn sums_bound(inputs: &Inputs, shapes: &Shapes) -> Result<u128> {
    bounds::of_values(
        [0, 1].map(|side| (&inputs.operands[side], shapes.orientations[side].k_axis())),
    )
}

/// For integer operands: a bound on the magnitude of D, if nothing brings in a fraction.
fn whole_bound(
    arguments: &Arguments,
    inputs: &Inputs,
    shapes: &Shapes,
    operation: Operation,
) -> Result<Option<u128>> {
    let is_scaled = inputs.operands.iter().any(|operand| operand.tensor.scale().is_some());
    let is_curved = arguments.activation.is_some_and(|it| it != Activation::Relu);
    let Some(alpha) = bounds::of_factor(arguments.alpha.re).filter(|_| !is_scaled && !is_curved)
    else {
        return Ok(None);
    };
    let mut added = 0u128;
    for (addend, factor) in
        [(&inputs.c, arguments.beta.map_or(1.0, |it| it.re)), (&inputs.bias, 1.0)]
    {
        let Some(addend) = addend else { continue };
        let Some((factor, largest)) = bounds::of_factor(factor).zip(bounds::of_addend(addend)?)
        else {
            return Ok(None);
        };
        added = added.saturating_add(factor.saturating_mul(largest));
    }
    let are_bools = inputs.operands.iter().all(|operand| operand.tensor.dtype() == Dtype::Bool);
    let sums = match operation.a {
        F64 => sums_bound(inputs, shapes)?,
        _ if inputs.has_zero_points() => {
            bounds::of_types(Operation { a: U8, b: U8, ..operation }, shapes.k)
        }
        _ if are_bools => shapes.k as u128,
        _ => bounds::of_types(operation, shapes.k),
    };
    Ok(Some(alpha.saturating_mul(sums).saturating_add(added)))
}

/// `bound` is that of a whole result.
fn default_output(operation: Operation, bound: Option<u128>) -> Result<ElementType> {
    Ok(match bound {
        Some(_) if operation.a == F64 => S64,
        Some(bound) if i32::try_from(bound).is_ok() => S32,
        Some(bound) => {
            ensure!(
                i64::try_from(bound).is_ok(),
                "D could reach {:.1e}, which s64 cannot hold; --out-type f32 gives a rounded result",
                bound as f64
            );
            S64
        }
        None if operation.a.is_integer() => F32,
        None => element::natural_output(operation.a),
    })
}

fn check_named(
    output: ElementType,
    operation: Operation,
    are_integers: bool,
) -> Result<ElementType> {
    ensure!(output != Tf32, "tf32 is a way to multiply, not a type of D; use --out-type f32");
    // Sums in f64 are rounded to any other type as they are written.
    let is_converted = operation.a == F64 && (are_integers || !output.is_integer());
    if !is_converted {
        operation.check_output(output)?;
    }
    Ok(output)
}
