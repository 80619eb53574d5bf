//! An epilogue of the caller's own.

use crate::{
    argument::Argument,
    check::Rules,
    error::{Error, Operand, Result},
    gemm::Gemm,
    job::{Check, EpilogueArguments, Job},
    matrices::MatrixRefs,
    planner::Planner,
    product::Product,
    request::Request,
    select::check_among,
};
use falchion_epilogue::{Epilogue, Outputs, Reduction, Stored, Sums, Term, Values};
use falchion_gemm_kernel::{BitOp, Kernels, host::Problem};
use falchion_numeric::TypeTraits;
use falchion_runtime::Region;
use std::fmt;

/// `[(); N]` for `N` values, so that a wrong number of matrices does not compile.
type Count<V> = <V as Values>::Each<()>;

/// An epilogue of your own, with its kernels and its inputs.
#[derive(Clone, Copy)]
pub struct CustomEpilogue<'a, E: Epilogue> {
    kernels: &'static Kernels<E>,
    epilogue: E,
    inputs: <E::Inputs as Values>::Each<Argument<'a>>,
    /// A method of the stock epilogue that was called before, and so is an error.
    stock_option: Option<&'static str>,
}

impl<E: Epilogue> fmt::Debug for CustomEpilogue<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CustomEpilogue")
            .field("kernels", self.kernels)
            .field("inputs", &self.inputs.as_ref())
            .finish_non_exhaustive()
    }
}

impl<'a> Gemm<'a> {
    /// Finishes each sum with `epilogue`, in place of alpha, C, the bias and the rest. `kernels` is
    /// what `gemm_kernels!` made for its type.
    ///
    /// `inputs` is `()`, one matrix or a tuple of them, as many as the epilogue takes. Each has D's
    /// rows or one row, and D's columns or one column; and any layout, and any type that D may have.
    pub fn epilogue<E: Epilogue>(
        self,
        kernels: &'static Kernels<E>,
        epilogue: E,
        inputs: impl MatrixRefs<'a, Count<E::Inputs>>,
    ) -> Gemm<'a, CustomEpilogue<'a, E>> {
        let (inputs, stock_option) = (inputs.arguments(), self.epilogue.first_given());
        let inputs = E::Inputs::each(|index| inputs.as_ref()[index]);
        Gemm {
            request: self.request,
            epilogue: CustomEpilogue { kernels, epilogue, inputs, stock_option },
        }
    }
}

impl<E: Epilogue> EpilogueArguments for CustomEpilogue<'_, E> {
    type Outputs = <E::Outputs as Outputs>::Matrices;
    type Epilogue = E;
}

impl<E: Epilogue> Check for CustomEpilogue<'_, E> {
    fn check<R>(
        &self,
        request: &Request,
        outputs: &[Argument],
        then: impl FnOnce(&dyn Job) -> Result<R>,
    ) -> Result<R> {
        let (kernels, product, device) =
            (self.kernels, Product::of(request, outputs)?, outputs[0].device());
        check_among(kernels.list(), product)?;
        let problem = self.problem(request, product, outputs)?;
        then(&Planner { kernels, wide_reducer: None, request, product, problem, device })
    }

    fn inputs(&self) -> impl Iterator<Item = Region<'_>> {
        self.inputs.as_ref().iter().map(|input| input.region)
    }
}

impl<E: Epilogue> CustomEpilogue<'_, E> {
    fn problem(
        &self,
        request: &Request,
        product: Product,
        outputs: &[Argument],
    ) -> Result<Problem<E>> {
        let Self { epilogue, inputs, stock_option, .. } = *self;
        let sign_dot = (product.bit_op == Some(BitOp::SignDot)).then_some("bit_op(SignDot)");
        if let Some(option) = stock_option.or(sign_dot) {
            return Err(Error::StockOnly { option });
        }
        let rules = Rules::new(request, product, E::Sums::COLUMNS, outputs[0])?;
        let is_exact = product.types[0].is_integer() && epilogue.is_exact();
        let rules = if is_exact { rules.exact() } else { rules };
        let [a, bt] = rules.admit_operands(request)?;
        let (shape, group) = (rules.output, 2 * E::Sums::NEIGHBOUR as usize);
        if group > 0 && !shape.columns.is_multiple_of(group) {
            return Err(Error::UnevenNeighbours { found: shape.columns, group });
        }
        let (last, result_type) = (Stored::<E>::LEN, <Term<E> as Reduction>::Result::TYPE);
        let block_scales = rules.admit_block_scales(request)?;
        let zero_points = rules.admit_zero_points(request, [&a, &bt])?;
        let output_scales = rules.admit_output_scales(request, outputs)?;
        let reduced = outputs
            .get(last)
            .filter(|it| !it.is_scales)
            .map(|&it| rules.admit_reduced(Operand::Output(last), it, result_type));

        let mut refusal = None;
        let mut keep =
            |admitted: Result<_>| admitted.map_err(|it| _ = refusal.get_or_insert(it)).ok();
        let for_outputs =
            if E::STORES_FP8 || output_scales.is_some() { &rules.with_fp8() } else { &rules };
        let outputs = Stored::<E>::each(|index| {
            keep(for_outputs.admit_output(Operand::output(index), outputs[index]));
            outputs[index].view
        });
        let reduced = reduced.and_then(&mut keep);
        let inputs = E::Inputs::each(|index| {
            keep(rules.admit_spread(Operand::Input(index), inputs.as_ref()[index]))
        });
        let gate = rules.admit_gate(request)?;
        let problem = Problem {
            a,
            bt,
            conjugates: product.conjugates,
            triangle: product.triangle,
            gate,
            block_scales,
            zero_points,
            groups: rules.groups,
            shape,
            inputs,
            outputs,
            output_scales,
            reduced,
            epilogue,
            bit_counts: None,
            line_sums: None,
        };
        refusal.map_or(Ok(problem), Err)
    }
}
