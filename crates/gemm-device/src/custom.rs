//! Plans and launches with an epilogue of the caller's own.

use crate::{
    Choice, Error, Gemm, MatrixMuts, MatrixRefs, Operand, Plan, arguments::Argument, check::Rules,
    error::Result, planner::Planner, product::Product, select::check_among,
};
use falchion_arch::trace;
use falchion_epilogue::{Epilogue, Values};
use falchion_gemm_kernel::{BitOp, Kernels, host::Problem};
use falchion_runtime::Workspace;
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
        let (inputs, stock_option) = (inputs.arguments(), self.finish.first_given());
        let inputs = E::Inputs::each(|index| inputs.as_ref()[index]);
        Gemm {
            request: self.request,
            finish: CustomEpilogue { kernels, epilogue, inputs, stock_option },
        }
    }
}

impl<E: Epilogue> Gemm<'_, CustomEpilogue<'_, E>> {
    /// Computes `outputs`, and waits for them. They are one matrix or a tuple of them, as many as the
    /// epilogue gives, with one shape and any types and layouts.
    pub fn run<'d>(&self, outputs: impl MatrixMuts<'d, Count<E::Outputs>>) -> Result<()> {
        let outputs = outputs.arguments();
        let plan = self.with_planner(outputs.as_ref(), |planner| planner.plan())?;
        // SAFETY: the outputs are borrowed mutably.
        plan.once(|workspace| unsafe { plan.launch_erased(self, outputs.as_ref(), workspace) })
    }

    /// Checks the arguments, and chooses and loads the kernel. The plan borrows nothing.
    pub fn plan<'d>(&self, outputs: impl MatrixRefs<'d, Count<E::Outputs>>) -> Result<Plan<E>> {
        self.with_planner(outputs.arguments().as_ref(), |planner| planner.plan())
    }

    /// As [`plan`](Self::plan), but it times the likeliest [`choices`](Self::choices) and keeps the
    /// fastest, as a GEMM with the stock epilogue does. The outputs are not written.
    pub fn tune<'d>(&self, outputs: impl MatrixRefs<'d, Count<E::Outputs>>) -> Result<Plan<E>> {
        let homes = self.finish.inputs.as_ref().iter().map(|input| input.home);
        self.with_planner(outputs.arguments().as_ref(), |planner| planner.tune(homes))
    }

    /// Every way to compute `outputs` that a plan weighs, from the least estimate to the greatest.
    pub fn choices<'d>(
        &self,
        outputs: impl MatrixRefs<'d, Count<E::Outputs>>,
    ) -> Result<Vec<Choice>> {
        self.with_planner(outputs.arguments().as_ref(), |planner| planner.choices())
    }

    fn with_planner<R>(
        &self,
        outputs: &[Argument],
        action: impl FnOnce(&Planner<E>) -> Result<R>,
    ) -> Result<R> {
        let (kernels, request, device) = (self.finish.kernels, &self.request, outputs[0].device);
        let result = Product::of(request).and_then(|product| {
            check_among(kernels.list(), product)?;
            let problem = self.check(product, outputs)?;
            action(&Planner { kernels, wide_reducer: None, request, product, problem, device })
        });
        result.inspect_err(|error| trace!("no plan: {error}"))
    }

    fn check(&self, product: Product, outputs: &[Argument]) -> Result<Problem<E>> {
        let (request, CustomEpilogue { epilogue, inputs, stock_option, .. }) =
            (&self.request, self.finish);
        let sign_dot = (product.bit_op == Some(BitOp::SignDot)).then_some("bit_op(SignDot)");
        if let Some(option) = stock_option.or(sign_dot) {
            return Err(Error::StockOnly { option });
        }
        let rules = Rules::new(request, product, E::Sums::LEN, outputs[0])?;
        let is_exact = product.types[0].is_integer() && epilogue.is_exact();
        let rules = if is_exact { rules.exact() } else { rules };
        let a = rules.admit(Operand::A, request.a.argument())?;
        let b = rules.admit(Operand::B, request.b.argument())?;
        if b.is_sparse && E::Sums::LEN > 1 {
            return Err(Error::SparseBWithSeveralSums);
        }
        let mut refusal = None;
        let mut keep =
            |admitted: Result<_>| admitted.map_err(|it| _ = refusal.get_or_insert(it)).ok();
        let outputs = E::Outputs::each(|index| {
            keep(rules.admit_output(Operand::output(index), outputs[index]));
            outputs[index].view
        });
        let inputs = E::Inputs::each(|index| {
            keep(rules.admit_spread(Operand::Input(index), inputs.as_ref()[index]))
        });
        let problem =
            Problem { a, bt: b.transposed(), inputs, outputs, epilogue, bit_counts: None };
        refusal.map_or(Ok(problem), Err)
    }
}

impl<E: Epilogue> Plan<E> {
    /// Queues `gemm` on the stream of `workspace`. A CUDA graph can capture this.
    pub fn launch<'d>(
        &self,
        gemm: &Gemm<CustomEpilogue<E>>,
        outputs: impl MatrixMuts<'d, Count<E::Outputs>>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        // SAFETY: the outputs are borrowed mutably.
        unsafe { self.launch_erased(gemm, outputs.arguments().as_ref(), workspace) }
            .inspect_err(|error| trace!("no launch: {error}"))
    }

    /// # Safety
    /// Nothing else reaches the elements of each output.
    unsafe fn launch_erased(
        &self,
        gemm: &Gemm<CustomEpilogue<E>>,
        outputs: &[Argument],
        workspace: &mut Workspace,
    ) -> Result<()> {
        let product = self.check_agrees(&gemm.request, outputs, workspace)?;
        let problem = gemm.check(product, outputs)?;
        let (inputs, home) = (gemm.finish.inputs.as_ref().iter(), |it: &Argument| it.home);
        let homes = inputs.map(home).chain(outputs.iter().map(home));
        // SAFETY: the caller's promise; and the views are live and are as planned.
        unsafe { self.queue(&gemm.request, &problem, homes, workspace) }
    }
}
