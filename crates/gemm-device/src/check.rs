//! From what the caller asked for to a problem that kernels can trust.

use crate::{Error, Gemm, Operand, arguments::Argument, error::Result, product::Product};
use falchion_arch::trace;
use falchion_array::{Layout, Shape};
use falchion_gemm_kernel::{
    BitOp,
    host::{MAX_EXTENT, View, stored_types},
};
use falchion_numeric::ElementType;

/// alpha or beta.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scale<M = View> {
    Value(f64),
    Memory(M),
}

/// Arguments that agree with each other. Every input has D's rows and columns.
pub(crate) struct Checked {
    pub(crate) a: View,
    pub(crate) bt: View,
    pub(crate) c: Option<View>,
    pub(crate) d: View,
    pub(crate) alpha: Scale,
    pub(crate) beta: Scale,
    pub(crate) scales: [Option<View>; 2],
    pub(crate) bit_op: Option<BitOp>,
}

impl Checked {
    /// In the order of the stock epilogues.
    pub(crate) fn inputs(&self) -> [Option<View>; 5] {
        let in_memory = |scale| if let Scale::Memory(view) = scale { Some(view) } else { None };
        [self.c, in_memory(self.alpha), in_memory(self.beta), self.scales[0], self.scales[1]]
    }
}

pub(crate) fn check(
    gemm: &Gemm,
    Product { types, bit_op, .. }: Product,
    d: Argument,
) -> Result<Checked> {
    let [a, b] = [gemm.a, gemm.b].map(|it| it.argument().view.layout.shape());
    if a.columns != b.rows {
        return Err(Error::InnerExtents { a, b });
    }
    let c = match (gemm.c, gemm.accumulates) {
        (Some(_), true) => return Err(Error::TwoAddends),
        (None, true) => Some(d),
        (c, false) => c,
    };
    let beta = gemm.beta.unwrap_or(Scale::Value(if c.is_some() { 1.0 } else { 0.0 }));
    if c.is_none() && !matches!(beta, Scale::Value(0.0)) {
        return Err(Error::MissingC);
    }
    let has_no_terms = a.columns == 0;

    let product = Shape { batch: d.view.layout.shape().batch, rows: a.rows, columns: b.columns };
    let rules = Rules { d, product, stored: stored_types(types[0]) };
    let a = rules.admit(Operand::A, gemm.a.argument())?;
    let b = rules.admit(Operand::B, gemm.b.argument())?;
    let d = rules.admit_like_d(Operand::D, d)?;
    let c = c.map(|c| rules.admit_like_d(Operand::C, c)).transpose()?;
    let alpha = rules.admit_scale(Operand::Alpha, gemm.alpha)?;
    // An empty sum adds nothing, even for an infinite alpha.
    let alpha = if has_no_terms { Scale::Value(0.0) } else { alpha };
    let beta = rules.admit_scale(Operand::Beta, beta)?;
    let scales = |operand, scales: Option<Argument>, needed: (usize, usize)| {
        let admit = |scales: Argument| match scales.view.layout.shape() {
            found if ![(1, 1), needed].contains(&(found.rows, found.columns)) => {
                Err(Error::WrongScales { operand, found, needed: needed.into() })
            }
            _ => rules.admit_spread(operand, scales),
        };
        scales.map(admit).transpose()
    };
    let scales = [
        scales(Operand::RowScales, gemm.scales[0], (product.rows, 1))?,
        scales(Operand::ColumnScales, gemm.scales[1], (1, product.columns))?,
    ];
    trace!(
        "checked: A is {} {}, B is {}, D is {} {}",
        a.element, a.layout, b.layout, d.element, d.layout
    );
    Ok(Checked { a, bt: b.transposed(), c, d, alpha, beta, scales, bit_op })
}

/// What each argument must agree with.
struct Rules<'a> {
    d: Argument<'a>,
    product: Shape,
    stored: &'static [ElementType],
}

impl Rules<'_> {
    fn admit(&self, operand: Operand, argument: Argument) -> Result<View> {
        let (found, needed) = (argument.view.layout.shape(), self.product);
        if argument.device != self.d.device {
            return Err(Error::WrongDevice { operand });
        }
        if found.batch != 1 && found.batch != needed.batch {
            return Err(Error::WrongBatch { operand, found: found.batch, needed: needed.batch });
        }
        if !needed.is_empty() && found.batch.max(found.rows).max(found.columns) > MAX_EXTENT {
            return Err(Error::ExtentTooLarge { operand, found, limit: MAX_EXTENT });
        }
        Ok(argument.view)
    }

    fn admit_like_d(&self, operand: Operand, argument: Argument) -> Result<View> {
        let view = self.admit(operand, argument)?;
        let (found, needed) = (view.layout.shape(), self.product);
        if (found.rows, found.columns) != (needed.rows, needed.columns) {
            return Err(Error::WrongShape { operand, found, needed });
        }
        if !self.stored.contains(&view.element) {
            return Err(Error::WrongType { operand, found: view.element, needed: self.stored });
        }
        Ok(view)
    }

    fn admit_scale(&self, operand: Operand, scale: Scale<Argument>) -> Result<Scale> {
        match scale {
            Scale::Value(value) => Ok(Scale::Value(value)),
            Scale::Memory(it) => self.admit_spread(operand, it).map(Scale::Memory),
        }
    }

    /// Repeats an input to D's shape. Each of its extents is 1, or D's.
    fn admit_spread(&self, operand: Operand, mut argument: Argument) -> Result<View> {
        let layout = argument.view.essential_layout();
        let (found, needed) = (layout.shape(), self.product);
        let spreads = |found, needed| found == 1 || found == needed;
        if !spreads(found.rows, needed.rows) || !spreads(found.columns, needed.columns) {
            return Err(Error::WrongShape { operand, found, needed });
        }
        let spread = Shape { batch: found.batch, ..needed };
        argument.view.layout = Layout::strided(spread, layout.strides());
        self.admit_like_d(operand, argument)
    }
}
