//! One run of `falchion gemm`: check, upload, launch, write and report.

use super::{
    Arguments,
    input::Inputs,
    operands::{Operand, Sparsity},
    result,
    shapes::{self, Factor, Shapes, Side},
    terms::{Role, Term},
    types::Types,
};
use crate::{
    catalogue::{self, Preference},
    element::{self, with_real_output},
    failure::{Failure, OrFailure, remark, say},
    limits,
    report_file::cannot_write,
};
use anyhow::{Context, Result, ensure};
use falchion::{
    Choice, Complex, Device, Element, ElementType, Gemm, Matrix, Number, Shape, half_t,
    tensor::{self, Strided},
};
use falchion_formats::Output;
use itertools::{Itertools, chain};

/// How many choices `--explain` prints.
const EXPLAINED: usize = 5;

/// A request that has passed every check that can be made without the device's memory.
pub(super) struct Job<'a> {
    arguments: &'a Arguments,
    inputs: Inputs,
    file: Output,
    shapes: Shapes,
    /// Where C, the bias and the zero points of A and of B lie, as batches of matrices.
    addends: [Option<Strided>; 4],
    types: Types,
    preference: Preference,
    device: Device,
    why_no_gpu: Option<anyhow::Error>,
}

/// All that the kernels read.
struct Arrays {
    operands: [Operand; 2],
    terms: Vec<Term>,
}

/// D as one row, and how its first launch went about it.
struct Computed<D> {
    d: Matrix<D>,
    choice: Option<Choice>,
    weighed: Vec<Choice>,
}

impl<'a> Job<'a> {
    pub(super) fn check(arguments: &'a Arguments) -> Result<Self> {
        let mut inputs = Inputs::open(arguments)?;
        let file =
            Output::new(&arguments.output).with_context(|| cannot_write(&arguments.output))?;
        let [a, b] = &inputs.operands;
        let shapes = Shapes::of(
            Factor { shape: a.tensor.shape(), transpose: arguments.transpose_a },
            Factor { shape: b.tensor.shape(), transpose: arguments.transpose_b },
        )?;
        ensure!(
            arguments.triangle.is_none() || shapes.d.rows == shapes.d.columns,
            "D is {}x{}, and only a square one has a triangle",
            shapes.d.rows,
            shapes.d.columns
        );
        let zero_points = |side: Side| {
            let input = inputs.zero_points[side as usize].as_ref();
            input.map(|it| shapes.spread_zero_points(side, it.strided())).transpose()
        };
        let addends = [
            inputs.c.as_ref().map(|c| shapes.spread_c(&c.strided())).transpose()?,
            inputs.bias.as_ref().map(|it| shapes.spread_bias(it.tensor.shape())).transpose()?,
            zero_points(Side::A)?,
            zero_points(Side::B)?,
        ];
        // As in BLAS, such a C is not read.
        inputs.c.take_if(|_| arguments.beta == Some(Complex::ZERO));
        let kernel = arguments.kernel.as_deref().map(catalogue::find).transpose()?;
        let preference = Preference {
            op_class: arguments.op_class,
            kernel,
            is_batch_invariant: arguments.batch_invariant,
        };
        let choose = |device: Option<&Device>| {
            let may_decode = falchion::kernels().any(|it| {
                it.is_quantised()
                    && preference.allows(it)
                    && device.is_none_or(|own| it.runs_on(own.info()))
            });
            let types = Types::choose(arguments, &inputs, &shapes, (&file, may_decode))?;
            preference.check(types.operation).map(|class| (types, class))
        };
        let (mut types, mut class) = choose(None)?;

        let (device, why_no_gpu) = arguments.backend.open()?;
        if types.quantised.is_some() {
            (types, class) = choose(Some(&device))?;
        }
        let mut operands = [types.operation.a, types.operation.b].map(element::stored);
        types.quantised.into_iter().for_each(|side| operands[side as usize] = ElementType::U4);
        let elements = chain(operands, inputs.iter().skip(2).map(|addend| types.addend(addend)));
        let rows = inputs.iter().map(|input| Shape::from((1, input.tensor.len())));
        let arrays = rows.zip(elements).chain([(shapes.d, types.computed())]);
        limits::check_duration(device.info(), types.operation.a, class, shapes.d, shapes.k)?;
        limits::check_memory(device.info(), arrays.map(|(shape, it)| (shape, it.bits())))?;
        Ok(Self { arguments, inputs, file, shapes, addends, types, preference, device, why_no_gpu })
    }

    pub(super) fn run(&self) -> Result<(), Failure> {
        let arrays = self.upload()?;
        let mut element = self.types.computed();
        if element == ElementType::F16 && self.arguments.out_type.is_none() {
            let computed = self.compute::<half_t>(&arrays)?;
            if !result::has_infinity(&computed.d).or_fail()? {
                return self.finish(&computed);
            }
            // Only wider sums can tell an overflow from an infinity among the inputs.
            element = ElementType::F32;
        }
        match element {
            ElementType::C32 => self.finish_complex(&self.compute::<Complex<f32>>(&arrays)?),
            ElementType::C64 => self.finish_complex(&self.compute::<Complex<f64>>(&arrays)?),
            _ => with_real_output!(element, |D| self.finish(&self.compute::<D>(&arrays)?)),
        }
    }

    fn upload(&self) -> Result<Arrays, Failure> {
        let Self { arguments, inputs, shapes, types, device, .. } = self;
        let sparsity = match arguments {
            Arguments { prune: true, .. } => Sparsity::Prune,
            Arguments { sparse: true, .. } => Sparsity::Compress,
            _ => Sparsity::Dense,
        };
        let source = |side: usize| (&inputs.operands[side], shapes.orientations[side]);
        let upload = |side: Side, element, sparsity, other| match side as usize {
            index if types.quantised == Some(side) => {
                Operand::upload_quantised(device, source(index), element)
            }
            index if types.operation.is_block_scaled => {
                Operand::upload_block_scaled(device, source(index))
            }
            index => Operand::upload(device, source(index), element, sparsity, other),
        };
        let a = upload(Side::A, types.operation.a, sparsity, None)?;
        let b = upload(Side::B, types.operation.b, Sparsity::Dense, Some(&a))?;
        let operands = [a, b];
        let mut terms = Vec::new();
        for (operand, orientation) in operands.iter().zip(shapes.orientations) {
            if let Some(scale) = &operand.scale {
                terms.push(Term::scale(device, (scale, orientation), types.scales())?);
            }
        }
        let [of_a, of_b] = &inputs.zero_points;
        let addends = [
            (Role::C, &inputs.c, None),
            (Role::Bias, &inputs.bias, None),
            (Role::ZeroPoints(Side::A), of_a, Some(types.operation.a)),
            (Role::ZeroPoints(Side::B), of_b, Some(types.operation.b)),
        ];
        for ((role, input, element), strided) in addends.into_iter().zip(self.addends.clone()) {
            if let Some((input, strided)) = input.as_ref().zip(strided) {
                let element = element.unwrap_or_else(|| types.addend(input));
                terms.push(Term::addend(device, role, (input, strided), element)?);
            }
        }
        for (role, factor) in [(Role::Alpha, arguments.alpha.re), (Role::Beta, self.beta().re)] {
            if types.needs_wide_factor(factor) {
                terms.push(Term::factor(device, role, factor as i64)?);
            }
        }
        Ok(Arrays { operands, terms })
    }

    fn beta(&self) -> Complex<f64> {
        self.inputs
            .c
            .as_ref()
            .map_or(Complex::ZERO, |_| self.arguments.beta.unwrap_or(Complex::ONE))
    }

    fn compute<D: Element>(&self, arrays: &Arrays) -> Result<Computed<D>, Failure> {
        let (Self { arguments, shapes, device, .. }, Arrays { operands, terms }) = (self, arrays);
        let d = device.zeros::<D>((1, shapes.d.elements().unwrap_or(usize::MAX)))?;
        let mut computed = Computed { d, choice: None, weighed: Vec::new() };
        if shapes.d.is_empty() {
            return Ok(computed);
        }
        let strided = shapes.strided_d();
        let of_terms = terms.iter().map(|it| &it.strided);
        let all = chain!(operands.iter().map(|it| &it.strided), of_terms, [&strided]).collect_vec();
        let compressed = (arguments.sparse || arguments.prune).then_some(&operands[0].strided);
        for launch in tensor::launches(&shapes.batch, &all, compressed) {
            let (a, b) = (operands[0].part(&launch)?, operands[1].part(&launch)?);
            let [a, b] = [(&a, arguments.conjugate_a), (&b, arguments.conjugate_b)].map(
                |(it, is_conjugated)| {
                    if is_conjugated { it.multiplicand().conj() } else { it.multiplicand() }
                },
            );
            let gemm = self.steer(Gemm::new(a, b));
            let gemm = terms.iter().try_fold(gemm, |gemm, term| term.attach(gemm, &launch))?;
            let (offset, layout) = strided.window(&launch);
            let d = computed.d.view_mut_as(offset, layout)?;
            if computed.choice.is_none() {
                computed.choice = gemm.plan(&d)?.choice().cloned();
                computed.weighed = if arguments.explain { gemm.choices(&d)? } else { Vec::new() };
            }
            gemm.run(d)?;
        }
        Ok(computed)
    }

    /// Tells `gemm` what the flags say.
    fn steer<'g>(&self, gemm: Gemm<'g>) -> Gemm<'g> {
        let gemm = self.preference.apply(self.types.operation.apply(gemm));
        let gemm = gemm.alpha(self.arguments.alpha).beta(self.beta());
        self.arguments.split_k.map_or(gemm, |parts| gemm.split_k(parts))
    }

    /// Writes D, and reports.
    fn finish<D: Element + Number>(&self, computed: &Computed<D>) -> Result<(), Failure> {
        let Self { arguments, shapes, types, .. } = self;
        let element = match arguments.out_type {
            Some(named) => named,
            None => result::widened(&computed.d, types.output).or_fail()?,
        };
        let written = result::write(&computed.d, &self.file, element, &shapes.result);
        written.with_context(|| cannot_write(&arguments.output)).or_fail()?;
        self.report(computed.choice.as_ref(), &computed.weighed, element)
    }

    fn finish_complex<D: Element>(&self, computed: &Computed<D>) -> Result<(), Failure> {
        let written = result::write_verbatim(&computed.d, &self.file, &self.shapes.result);
        written.with_context(|| cannot_write(&self.arguments.output)).or_fail()?;
        self.report(computed.choice.as_ref(), &computed.weighed, D::TYPE)
    }

    fn report(
        &self,
        choice: Option<&Choice>,
        weighed: &[Choice],
        element: ElementType,
    ) -> Result<(), Failure> {
        if let Some(reason) = &self.why_no_gpu {
            remark!("note: emulating a GPU on the CPU: {reason:#}");
        }
        if element != self.types.output {
            remark!("note: D is {element}, because it would overflow {}", self.types.output);
        }
        let info = self.device.info();
        say!("backend  {} ({})", info.backend, info.name)?;
        say!("operands {}", self.types.operation)?;
        for (index, input) in self.inputs.iter().enumerate() {
            if let Some((scale, name)) = input.tensor.scale().and_then(|it| Some((it, it.name()?)))
            {
                let reach = if scale.values().len() == 1 { "the tensor" } else { "each row" };
                say!("scaled   {} by {name}, for {reach}", input.label)?;
            }
            if let Some(quantisation) = input.tensor.quantisation() {
                let is_kept = self.types.quantised.is_some_and(|side| side as usize == index);
                let place = if is_kept || self.types.operation.is_block_scaled {
                    ", in the kernel"
                } else {
                    ""
                };
                say!("decoded  {} from {quantisation}{place}", input.label)?;
            }
        }
        say!("kernel   {}", choice.map_or("none: D is empty", |it| it.kernel().name()))?;
        if let Some(choice) = choice {
            say!("schedule {}", catalogue::describe_choice(choice))?;
        }
        weighed.iter().take(EXPLAINED).try_for_each(|choice| say!("weighed  {choice}"))?;
        let extents = shapes::describe(&self.shapes.result);
        say!("wrote    {}: {extents}, {element}", self.arguments.output.display())
    }
}
