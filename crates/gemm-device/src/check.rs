//! From what the caller asked for to a problem that kernels can trust.

use crate::{
    argument::Argument,
    block_scaled::{self, ScaleBlock},
    error::{Error, Operand, Result},
    gemm::{Scale, StockEpilogue},
    groups,
    multiplicand::Multiplicand,
    product::{Product, kind_of},
    quantised,
    request::Request,
    zero_points,
};
use falchion_arch::trace;
use falchion_array::{Shape, Strides};
use falchion_epilogue::{Activation, Fusion};
use falchion_gemm_kernel::{
    BitOp, Gate,
    host::{Groups, MAX_EXTENT, View, stored_types},
    ragged::Ragged,
};
use falchion_numeric::ElementType;

/// Arguments that agree with each other. Every input has D's rows and columns.
pub(crate) struct Checked {
    pub(crate) a: View,
    pub(crate) bt: View,
    pub(crate) gate: Option<Gate>,
    pub(crate) block_scales: Option<[View; 2]>,
    pub(crate) zero_points: [Option<View>; 2],
    pub(crate) groups: Option<Groups>,
    pub(crate) shape: Shape,
    pub(crate) output_scales: Option<View>,
    pub(crate) c: Option<View>,
    pub(crate) d: View,
    pub(crate) alpha: Scale<View>,
    pub(crate) beta: Scale<View>,
    pub(crate) scales: [Option<View>; 2],
    pub(crate) bias: Option<View>,
    pub(crate) fusion: Fusion,
    pub(crate) bit_op: Option<BitOp>,
    /// Whether B is A's own conjugate transpose.
    pub(crate) is_hermitian: bool,
}

impl Checked {
    /// In the order of the stock epilogues.
    pub(crate) fn inputs(&self) -> [Option<View>; 6] {
        let [rows, columns] = self.scales;
        [self.alpha.in_memory(), rows, columns, self.beta.in_memory(), self.c, self.bias]
    }
}

pub(crate) fn check(
    request: &Request,
    gemm: &StockEpilogue,
    product: Product,
    outputs: &[Argument],
) -> Result<Checked> {
    let d = outputs[0];
    if product.scales_output && product.scaling.is_none() {
        return Err(Error::NotBlockScaled { operand: Operand::A });
    }
    let (rules, bit_op) = (Rules::new(request, product, 1, d)?.for_stock(), product.bit_op);
    let c = match (gemm.c, gemm.accumulates) {
        (Some(_), true) => return Err(Error::TwoAddends),
        (None, true) => Some(d),
        (c, false) => c,
    };
    let (element, options) = (
        product.types[0],
        [gemm.activation.map(|_| "an activation"), gemm.limits.map(|_| "a clamp")],
    );
    if let Some(what) = options.into_iter().flatten().find(|_| element.is_complex()) {
        return Err(Error::NotForComplex { what });
    }
    for (operand, scale) in [(Operand::Alpha, gemm.alpha), (Operand::Beta, gemm.beta)] {
        if matches!(scale, Some(Scale::Complex(_))) && !element.is_complex() {
            return Err(Error::ComplexFactor { operand, found: element });
        }
    }
    let beta = gemm.beta.unwrap_or(Scale::Value(if c.is_some() { 1.0 } else { 0.0 }));
    if c.is_none() && !matches!(beta, Scale::Value(0.0)) {
        return Err(Error::MissingC);
    }
    let (has_no_terms, product) =
        (request.a.argument().view.layout.shape().columns == 0, rules.output);
    let [a, bt] = rules.admit_operands(request)?;
    let gate = rules.admit_gate(request)?;
    // Without a gated kernel, the gate's activation is the alpha of a second launch, and comes through D.
    let given = [(gemm.alpha.is_some(), "alpha"), (gemm.accumulates, "accumulate")];
    if let Some((_, option)) = given.into_iter().find(|it| it.0 && gate.is_some()) {
        return Err(Error::NotWithGate { option });
    }
    let block_scales = rules.admit_block_scales(request)?;
    let zero_points = rules.admit_zero_points(request, [&a, &bt])?;
    let output_scales = rules.admit_output_scales(request, outputs)?;
    let d = if output_scales.is_some() { d.view } else { rules.admit_like_d(Operand::D, d)? };
    let c = c.map(|c| rules.admit_like_d(Operand::C, c)).transpose()?;
    let alpha = rules.admit_scale(Operand::Alpha, gemm.alpha.unwrap_or(Scale::Value(1.0)))?;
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
    let bias = gemm.bias.map(|bias| rules.admit_bias(bias)).transpose()?;
    let fusion = Fusion {
        has_scales: scales.map(|scales| scales.is_some()),
        has_bias: bias.is_some(),
        // A slope of zero would make a NaN of -∞.
        activation: gemm.activation.map(|it| match it {
            Activation::LeakyRelu(0.0) => Activation::Relu,
            other => other,
        }),
        limits: gemm.limits,
    };
    check_numbers(&fusion)?;
    trace!(
        "checked: A is {} {}, B is {}, D is {} {}",
        a.element,
        a.layout,
        bt.layout.transposed(),
        d.element,
        d.layout
    );
    Ok(Checked {
        a,
        bt,
        gate,
        block_scales,
        zero_points,
        groups: rules.groups,
        shape: rules.output,
        output_scales,
        c,
        d,
        alpha,
        beta,
        scales,
        bias,
        fusion,
        bit_op,
        is_hermitian: request.a.is_conjugated() != request.b.is_conjugated()
            && (a.address, a.essential_layout()) == (bt.address, bt.essential_layout()),
    })
}

fn check_numbers(fusion: &Fusion) -> Result<()> {
    match (fusion.limits, fusion.activation) {
        (Some([least, most]), _) if !(..=most).contains(&least) => {
            Err(Error::EmptyClamp { least, most })
        }
        (_, Some(Activation::LeakyRelu(slope)))
            if !(slope as f32).is_finite() || slope as f32 == 0.0 =>
        {
            Err(Error::WrongSlope { slope })
        }
        _ => Ok(()),
    }
}

/// What each argument must agree with.
pub(crate) struct Rules<'a> {
    d: Argument<'a>,
    pub(crate) groups: Option<Groups>,
    /// The shape that an output needs, but that with ragged rows it is one matrix for all the groups.
    pub(crate) output: Shape,
    stored: &'static [ElementType],
}

impl<'a> Rules<'a> {
    /// For a first output `d`, each of whose elements is made from this many `sums`.
    pub(crate) fn new(
        request: &Request,
        product: Product,
        sums: usize,
        d: Argument<'a>,
    ) -> Result<Self> {
        let [a, b] = [request.a, request.b].map(|it| it.shape());
        if a.columns != b.rows {
            return Err(Error::InnerExtents { a, b });
        }
        if !b.columns.is_multiple_of(sums) {
            return Err(Error::UnevenColumns { found: b.columns, sums });
        }
        let groups = groups::admit(request, d)?;
        let batch = groups.map_or(d.view.layout.shape().batch, |it| it.ends.layout.shape().columns);
        let output = Shape { batch, rows: a.rows, columns: b.columns / sums };
        if request.triangle.is_some() && output.rows != output.columns {
            return Err(Error::TriangleNotSquare { found: output });
        }
        if product.types[0].is_complex() && !d.view.element.is_complex() {
            return Err(Error::ComplexIntoReal { found: d.view.element, needed: product.types[0] });
        }
        Ok(Self { d, groups, output, stored: stored_types(product.types[0]) })
    }

    /// The same, with `i64` too if D has that type. Only then is every sum finished in 64 bits.
    fn for_stock(self) -> Self {
        use ElementType::{Bf16, F16, F32, S8, S32, S64, U8};
        // A D of any other type is refused, and told of them all.
        let is_wide = !self.stored.contains(&self.d.view.element) && self.stored.contains(&S32);
        if is_wide { Self { stored: &[S64, S32, S8, U8, F16, Bf16, F32], ..self } } else { self }
    }

    /// The same, with only the integer types.
    pub(crate) fn exact(self) -> Self {
        Self { stored: &[ElementType::S32, ElementType::S8, ElementType::U8], ..self }
    }

    /// For the outputs of an epilogue that [can store them](falchion_epilogue::Epilogue::STORES_FP8)
    /// as 8-bit floats.
    pub(crate) fn with_fp8(&self) -> Self {
        use ElementType::{Bf16, E4m3, E5m2, F16, F32, S8, S32, U8};
        let stored: &[_] = match (self.stored.contains(&F32), self.stored.contains(&S32)) {
            (true, true) => &[S32, S8, U8, E4m3, E5m2, F16, Bf16, F32],
            (true, false) => &[E4m3, E5m2, F16, Bf16, F32],
            (false, _) => self.stored,
        };
        Self { stored, ..*self }
    }

    /// Checks the matrix that takes a reduction's results, which are of the type that is `needed`.
    pub(crate) fn admit_reduced(
        &self,
        operand: Operand,
        argument: Argument,
        needed: ElementType,
    ) -> Result<View> {
        if self.groups.is_some_and(|it| it.axis == Ragged::Rows) {
            return Err(Error::ReductionOfRaggedRows);
        }
        let (view, Shape { batch, rows, columns }) = (self.admit(operand, argument)?, self.output);
        let found = view.layout.shape();
        if found.batch != batch || found.columns != 1 || found.rows != rows && found.rows != 1 {
            return Err(Error::WrongReduction {
                operand,
                found,
                needed: Shape { batch, rows, columns: 1 },
            });
        }
        if view.element != needed {
            return Err(Error::WrongResultType { operand, found: view.element, needed });
        }
        if self.output.is_empty() && !found.is_empty() {
            return Err(Error::NothingToReduce { found: self.output });
        }
        // Terms are counted in 32 bits, in blocks of 16 columns or more.
        if batch.saturating_mul(rows).saturating_mul(columns.div_ceil(16)) > MAX_EXTENT {
            return Err(Error::TooLargeToReduce { found: self.output });
        }
        Ok(view)
    }

    /// As [`admit_like_d`](Self::admit_like_d), where one matrix cannot serve a batch.
    pub(crate) fn admit_output(&self, operand: Operand, argument: Argument) -> Result<View> {
        let (found, batch) = (argument.view.layout.shape(), self.d.view.layout.shape().batch);
        let needed = Shape { batch, ..self.output };
        if found != needed {
            return Err(Error::WrongShape { operand, found, needed });
        }
        self.admit_like_d(operand, argument)
    }

    pub(crate) fn admit(&self, operand: Operand, argument: Argument) -> Result<View> {
        let (found, needed) = (argument.view.layout.shape(), self.output);
        if argument.device() != self.d.device() {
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

    /// A, and the transpose of B.
    pub(crate) fn admit_operands(&self, request: &Request) -> Result<[View; 2]> {
        let a = self.admit(Operand::A, request.a.argument())?;
        let bt = self.admit(Operand::B, request.b.argument())?.transposed();
        if bt.is_quantised() {
            let [bt, a] = quantised::pair(bt, a);
            return Ok([a, bt]);
        }
        Ok(if a.is_quantised() { quantised::pair(a, bt) } else { [a, bt] })
    }

    /// Those of A and of the transpose of B, if they are block-scaled.
    pub(crate) fn admit_block_scales(&self, request: &Request) -> Result<Option<[View; 2]>> {
        let Some((&of_a, &of_b)) = request.a.scales().zip(request.b.scales()) else {
            return Ok(None);
        };
        let scales = [self.admit(Operand::A, of_a)?, self.admit(Operand::B, of_b)?.transposed()];
        block_scaled::check_read(Operand::A, &request.a.argument().view, &scales[0])?;
        block_scaled::check_read(Operand::B, &request.b.argument().view.transposed(), &scales[1])?;
        Ok(Some(scales))
    }

    /// A column of them for each of these `operands` that has any.
    pub(crate) fn admit_zero_points(
        &self,
        request: &Request,
        operands: [&View; 2],
    ) -> Result<[Option<View>; 2]> {
        let admit = |index: usize| {
            let Some(argument) = request.zero_points[index] else { return Ok(None) };
            self.admit(zero_points::OPERANDS[index], argument)?;
            zero_points::as_column(zero_points::OPERANDS[index], argument, operands[index])
                .map(Some)
        };
        Ok([admit(0)?, admit(1)?])
    }

    /// If the `outputs` are a block-scaled D, checks its codes too.
    pub(crate) fn admit_output_scales(
        &self,
        request: &Request,
        outputs: &[Argument],
    ) -> Result<Option<View>> {
        let Some(scales) = Argument::scales_among(outputs) else { return Ok(None) };
        if request.gate.is_some() {
            return Err(Error::BlockScaledDWithGate);
        }
        let codes =
            Self { stored: &[ElementType::E4m3], ..*self }.admit_output(Operand::D, outputs[0])?;
        block_scaled::check_written(&codes, &scales.view, &[ScaleBlock::Row])?;
        self.admit(Operand::D, scales).map(Some)
    }

    /// Checks that any gate of `request` is like its B.
    pub(crate) fn admit_gate(&self, request: &Request) -> Result<Option<Gate>> {
        let Some((gate, gating)) = request.gate else { return Ok(None) };
        let (view, b) = (self.admit(Operand::Gate, gate.argument())?, request.b.argument().view);
        // Each quantised weight has a launch to itself, and so its own format.
        let is_alike = match b.is_quantised() {
            true => view.is_quantised() && gate.shape() == request.b.shape(),
            false => {
                (view.element, view.storage, view.essential_layout())
                    == (b.element, b.storage, b.essential_layout())
            }
        };
        let of_scales = |it: &Multiplicand| it.scales().map(|it| it.view.essential_layout());
        if !is_alike || of_scales(&gate) != of_scales(&request.b) {
            let [found, b] = [gate, request.b].map(|it| {
                let (view, scales) =
                    (it.argument().view, of_scales(&it).map(|it| format!(" with scales {it}")));
                format!("{} {}{}", kind_of(&view), view.layout, scales.unwrap_or_default())
            });
            return Err(Error::GateUnlikeB { found, b });
        }
        gate.check_as(Operand::B)?;
        let view = if b.is_quantised() { view } else { View { address: view.address, ..b } };
        Ok(Some(Gate { view: view.transposed(), gating }))
    }

    fn admit_like_d(&self, operand: Operand, argument: Argument) -> Result<View> {
        let view = self.admit(operand, argument)?;
        let (found, needed) = (view.layout.shape(), self.output);
        if (found.rows, found.columns) != (needed.rows, needed.columns) {
            return Err(Error::WrongShape { operand, found, needed });
        }
        if !self.stored.contains(&view.element) {
            return Err(Error::WrongType { operand, found: view.element, needed: self.stored });
        }
        Ok(view)
    }

    fn admit_scale(&self, operand: Operand, scale: Scale<Argument>) -> Result<Scale<View>> {
        match scale {
            Scale::Value(value) => Ok(Scale::Value(value)),
            Scale::Complex(value) => Ok(Scale::Complex(value)),
            Scale::Memory(it) => self.admit_spread(operand, it).map(Scale::Memory),
        }
    }

    fn admit_bias(&self, bias: Argument) -> Result<View> {
        let (found, Shape { rows, columns, .. }) = (bias.view.layout.shape(), self.output);
        if ![(1, columns), (rows, 1), (1, 1)].contains(&(found.rows, found.columns)) {
            return Err(Error::WrongBias { found, rows, columns });
        }
        self.admit_spread(Operand::Bias, bias)
    }

    /// Repeats an input to D's shape. Each of its extents is 1, or D's.
    pub(crate) fn admit_spread(&self, operand: Operand, mut argument: Argument) -> Result<View> {
        let layout = argument.view.essential_layout();
        let (found, needed) = (layout.shape(), self.output);
        let spreads = |found, needed| found == 1 || found == needed;
        if !spreads(found.rows, needed.rows) || !spreads(found.columns, needed.columns) {
            return Err(Error::WrongShape { operand, found, needed });
        }
        let Strides { row, column, .. } = layout.strides();
        argument.view.layout = layout.with_matrices([needed.rows, needed.columns], [row, column]);
        self.admit_like_d(operand, argument)
    }
}
