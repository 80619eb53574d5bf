//! What is multiplied and how, which decides the kernels that will do.

use crate::{
    argument::Argument,
    error::{Error, Operand, Result},
    request::Request,
};
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    BitOp, Coverage, Description, Triangle,
    block_scaled::{Scaling, has_squares},
    host::{Problem, Storage, View},
    longest_i32_k,
    ragged::Ragged,
};
use falchion_numeric::ElementType;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The types that A and B are multiplied as.
    pub(crate) types: [ElementType; 2],
    pub(crate) is_sparse: bool,
    pub(crate) is_quantised: bool,
    pub(crate) is_gated: bool,
    /// What a kernel must take at least, if the operands are block-scaled.
    pub(crate) scaling: Option<Scaling>,
    pub(crate) scales_output: bool,
    /// Of A, and of B.
    pub(crate) has_zero_points: [bool; 2],
    pub(crate) ragged: Option<Ragged>,
    pub(crate) gathers: bool,
    pub(crate) is_in_list: bool,
    pub(crate) allows_fast_accumulation: bool,
    pub(crate) allows_fast_f32: bool,
    /// Of A, and of B.
    pub(crate) conjugates: [bool; 2],
    pub(crate) triangle: Option<Triangle>,
    /// Present for bits, and for nothing else.
    pub(crate) bit_op: Option<BitOp>,
}

// The types that can be multiplied by each other.
const INTEGERS: &[ElementType] =
    &[ElementType::S8, ElementType::U8, ElementType::S4, ElementType::U4];
const FLOAT8S: &[ElementType] = &[ElementType::E4m3, ElementType::E5m2];

impl Product {
    pub(crate) fn of(request: &Request, outputs: &[Argument]) -> Result<Self> {
        let [mut a, mut b] = [request.a, request.b].map(|it| it.argument().view);
        let is_quantised = a.is_quantised() || b.is_quantised();
        if is_quantised {
            let other = if a.is_quantised() { b } else { a };
            if other.has_bands() || !matches!(other.element, ElementType::F16 | ElementType::Bf16) {
                return Err(Error::WrongActivations { found: kind_of(&other) });
            }
            (a.element, b.element) = (other.element, other.element);
        }
        let scaling = match (request.a.scales(), request.b.scales()) {
            (None, None) => None,
            (Some(_), Some(scales))
                if request.groups.is_none()
                    && has_squares(&b.transposed(), &scales.view.transposed()) =>
            {
                Some(Scaling::SquareSecond)
            }
            (Some(_), Some(_)) => Some(Scaling::Any),
            (of_a, _) => {
                return Err(Error::NotBlockScaled {
                    operand: if of_a.is_some() { Operand::B } else { Operand::A },
                });
            }
        };
        let has_zero_points = request.zero_points.map(|it| it.is_some());
        let is_bytes =
            |it: &&View| matches!(it.element, ElementType::S8 | ElementType::U8) && !it.has_bands();
        if let Some(view) =
            [&a, &b].into_iter().find(|it| has_zero_points.contains(&true) && !is_bytes(it))
        {
            return Err(Error::ZeroPointsNeedBytes { found: kind_of(view) });
        }
        let both_in = |types: &[_]| types.contains(&a.element) && types.contains(&b.element);
        if a.element != b.element && !both_in(INTEGERS) && !both_in(FLOAT8S) {
            return Err(Error::MixedTypes { a: a.element, b: b.element });
        }
        let types = match (a.element, request.rounds_to_tf32) {
            (ElementType::F32, true) => [ElementType::Tf32; 2],
            (found @ ElementType::Tf32, _) | (found, true) => {
                return Err(Error::Tf32NeedsF32 { found });
            }
            _ => [a.element, b.element],
        };
        let (found, has_bits) = (a.element, a.element == ElementType::B1);
        let is_fast = request.allows_fast_accumulation;
        let may_be_gated =
            found.bits() >= 16 && !found.is_integer() && !found.is_complex() || scaling.is_some();
        if request.rounds_to_tf32 && request.allows_fast_f32 {
            return Err(Error::Tf32WithFastF32);
        }
        for (is_wrong, option, needed) in [
            (request.bit_op.is_some() && !has_bits, "bit_op", "b1"),
            (is_fast && !both_in(FLOAT8S), "fast_accumulation", "e4m3 or e5m2"),
            (request.allows_fast_f32 && found != ElementType::F32, "fast_f32", "f32"),
            (request.gate.is_some() && !may_be_gated, "gate", "f16, bf16, f32 or f64"),
        ] {
            if is_wrong {
                return Err(Error::NotForType { option, found, needed });
            }
        }
        if request.gate.is_some() && (a.is_sparse() || b.is_sparse()) {
            return Err(Error::SparseWithGate);
        }
        if a.is_sparse() && b.is_sparse() {
            return Err(Error::BothSparse);
        }
        if (a.is_sparse() || b.is_sparse()) && a.element.bits() != b.element.bits() {
            return Err(Error::SparseByPacked);
        }
        // Only the kernel's second operand can be ragged.
        if request.groups.is_some() && a.has_bands() {
            return Err(Error::NoGroupedKernel {
                product: format!("an A of {} in groups", kind_of(&a)),
            });
        }
        request.a.check_as(Operand::A)?;
        request.b.check_as(Operand::B)?;
        Ok(Self {
            types,
            is_sparse: a.is_sparse() || b.is_sparse(),
            is_quantised,
            is_gated: request.gate.is_some(),
            scaling,
            scales_output: Argument::scales_among(outputs).is_some(),
            has_zero_points,
            ragged: request.groups.map(|it| it.0),
            gathers: request.gather_index.is_some(),
            is_in_list: request.is_in_list,
            allows_fast_accumulation: request.allows_fast_accumulation,
            allows_fast_f32: request.allows_fast_f32,
            conjugates: [request.a, request.b].map(|it| it.is_conjugated()),
            triangle: request.triangle,
            bit_op: has_bits.then(|| request.bit_op.unwrap_or_default()),
        })
    }

    /// The product that `kernel` is made for, in words.
    pub(crate) fn describe(kernel: &Description) -> String {
        let product = Self {
            types: [kernel.operand; 2],
            is_sparse: kernel.is_sparse,
            is_quantised: kernel.is_quantised,
            is_gated: kernel.is_gated,
            scaling: kernel.scaling,
            scales_output: kernel.scales_output,
            has_zero_points: [kernel.has_zero_points; 2],
            ragged: kernel.ragged,
            gathers: kernel.gathers,
            is_in_list: kernel.takes_list,
            allows_fast_accumulation: kernel.has_fast_accumulation,
            allows_fast_f32: kernel.splits_f32(),
            conjugates: [false; 2],
            triangle: (kernel.coverage == Coverage::Triangle).then_some(Triangle::Lower),
            bit_op: kernel.bit_ops.first().copied(),
        };
        product.to_string()
    }

    /// The most of k that may be summed in one piece, if `problem` needs its sums in 64 bits.
    pub(crate) fn longest_piece<E: Epilogue>(&self, problem: &Problem<E>) -> Option<usize> {
        // A byte less its zero point may be as large as any u8.
        let types =
            if self.has_zero_points.contains(&true) { [ElementType::U8; 2] } else { self.types };
        let longest = longest_i32_k(types, self.is_sparse);
        let has_wide_output =
            problem.outputs.as_ref().iter().any(|it| it.element == ElementType::S64);
        (problem.a.layout.shape().columns > longest || has_wide_output).then_some(longest)
    }

    /// Whether `kernel` makes its sums from the operands' bit counts.
    pub(crate) fn needs_bit_counts(&self, kernel: &Description) -> bool {
        self.bit_op.is_some_and(|op| kernel.needs_bit_counts(op))
    }

    /// Whether `kernel` computes it.
    pub(crate) fn suits(&self, kernel: &Description) -> bool {
        kernel.is_sparse == self.is_sparse
            && kernel.is_quantised == self.is_quantised
            && kernel.is_gated == self.is_gated
            && kernel.scaling.is_some() == self.scaling.is_some()
            && kernel.scaling >= self.scaling
            && kernel.scales_output == self.scales_output
            && kernel.has_zero_points == self.has_zero_points.contains(&true)
            && (kernel.ragged, kernel.gathers) == (self.ragged, self.gathers)
            && kernel.takes_list == self.is_in_list
            && self.types.iter().all(|&it| kernel.multiplies(it) || kernel.widens(it))
            && (self.allows_fast_accumulation || !kernel.has_fast_accumulation)
            && (self.allows_fast_f32 || !kernel.splits_f32())
            && kernel.coverage
                != if self.triangle.is_some() { Coverage::Whole } else { Coverage::Triangle }
            && self.bit_op.is_none_or(|op| kernel.bit_ops.contains(&op))
    }
}

/// The type of `view`, and how it is kept if it is not dense, in words.
pub(crate) fn kind_of(view: &View) -> String {
    match view.storage {
        Storage::Quantised(format) => format.to_string(),
        Storage::Sparse => format!("sparse {}", view.element),
        _ => view.element.to_string(),
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b] = self.types;
        let kinds = [
            (self.is_sparse, "sparse "),
            (self.is_gated, "gated "),
            (self.scaling.is_some(), "block-scaled "),
            (self.is_quantised, "quantised by "),
        ];
        kinds.iter().filter(|it| it.0).try_for_each(|it| f.write_str(it.1))?;
        write!(f, "{a}")?;
        if a != b {
            write!(f, " by {b}")?;
        }
        if let Some(op) = self.bit_op {
            write!(f, " {op}")?;
        }
        if let Some(axis) = self.ragged {
            write!(f, " with {axis}")?;
        }
        let notes = [
            (self.scaling == Some(Scaling::SquareSecond), " (B in squares)"),
            (self.has_zero_points == [true; 2], " with zero points"),
            (self.has_zero_points == [true, false], " with zero points of A"),
            (self.has_zero_points == [false, true], " with zero points of B"),
            (self.scales_output, " to a block-scaled D"),
            (self.conjugates == [true; 2], " conjugated"),
            (self.conjugates == [true, false], " with A conjugated"),
            (self.conjugates == [false, true], " with B conjugated"),
            (self.triangle == Some(Triangle::Lower), " to a lower triangle"),
            (self.triangle == Some(Triangle::Upper), " to an upper triangle"),
            (self.is_in_list, " in a list"),
            (self.allows_fast_f32, " (fast f32)"),
            (self.allows_fast_accumulation, " (fast accumulation)"),
        ];
        notes.iter().filter(|it| it.0).try_for_each(|it| f.write_str(it.1))
    }
}

/// Checks that the argument of this `name` is dense, and has one of these `types`.
pub(crate) fn check_type(name: &'static str, view: &View, types: &[ElementType]) -> Result<()> {
    if view.storage == Storage::Dense && types.contains(&view.element) {
        return Ok(());
    }
    let needed = Vec::from_iter(types.iter().map(|it| it.name())).join(" or ");
    Err(Error::WrongTypeOf { name, found: kind_of(view), needed })
}
