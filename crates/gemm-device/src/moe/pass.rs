//! The launches of a layer, or of one half of it in either direction.

use super::{Moe, check, routing::Routing};
use crate::{
    argument::Argument,
    error::{Error, Result},
    multiplicand::Multiplicand,
    steps::Steps,
    uses::{Encode, Uses},
};
use falchion_gemm_kernel::moe::SwigluGradients;
use falchion_numeric::ElementType::F32;
use falchion_runtime::{Region, Stream, Workspace};

/// One half of a layer: [`Moe::gate_up`], [`Moe::down`], or the backward pass of either. Its workspace is about n + d activations for each slot.
#[derive(Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct MoePass<'a> {
    pub(super) moe: Moe<'a>,
    pub(super) stage: Stage<'a>,
}

/// What a pass computes, with the matrices that it has beside the layer's.
#[derive(Clone, Copy, Debug)]
#[allow(clippy::large_enum_variant, reason = "a call has one, on its stack")]
pub(super) enum Stage<'a> {
    Whole {
        y: Argument<'a>,
    },
    GateUp {
        products: Argument<'a>,
    },
    Down {
        products: Argument<'a>,
        y: Argument<'a>,
    },
    DownBackward {
        products: Argument<'a>,
        of_y: Argument<'a>,
        of_products: Argument<'a>,
        of_down: Option<Argument<'a>>,
        of_weights: Option<Argument<'a>>,
    },
    GateUpBackward {
        of_products: Argument<'a>,
        of_x: Option<Argument<'a>>,
        of_gate_up: Option<Argument<'a>>,
    },
}

/// What a pass uses.
type Memory<'a> = Uses<'a, std::vec::IntoIter<Region<'a>>>;

impl MoePass<'_> {
    /// Queues it on `stream`, with a workspace that the device lends.
    pub fn launch(self, stream: &Stream) -> Result<()> {
        self.submit(|uses, bytes, encode| uses.launch(stream, bytes, encode))?
    }

    /// As [`launch`](Self::launch), with a workspace from a framework's allocator.
    pub fn launch_with<'w, E: From<Error>>(
        self,
        stream: &Stream,
        allocate: impl FnOnce(usize) -> std::result::Result<Workspace<'w>, E>,
    ) -> std::result::Result<(), E> {
        self.submit(|uses, bytes, encode| uses.launch_with(stream, bytes, encode, allocate))?
    }

    /// As [`launch`](Self::launch), and waits for it.
    pub fn run(self) -> Result<()> {
        self.submit(|uses, bytes, encode| uses.run(bytes, encode))?
    }

    /// Goes through its steps once to check and size them, and gives `submit` what goes through them again to launch.
    fn submit<R>(&self, submit: impl FnOnce(Memory, usize, Encode) -> R) -> Result<R> {
        let Self { moe, stage } = self;
        let (layer, others) = check::pass(moe, *stage)?;
        let mut sizing = Steps::sizing(moe.x.region);
        stage.go_through(&layer, &mut sizing)?;
        let dense = [moe.x, moe.chosen, moe.weights].into_iter().chain(others.reads);
        let weights = moe.gate_up.regions().chain(moe.down.regions());
        let reads = Vec::from_iter(dense.map(|it| it.region).chain(weights)).into_iter();
        let uses = Uses { device: moe.x.device(), reads, writes: &others.writes };
        Ok(submit(uses, sizing.bytes(), &|encoder, workspace| {
            // SAFETY: the workspace has that size, and the submission names it and all that the pass was given.
            let mut steps = unsafe { Steps::launching(moe.x.region, encoder, workspace) };
            stage.go_through(&layer, &mut steps)
        }))
    }
}

impl Stage<'_> {
    fn go_through(self, layer: &check::Layer, steps: &mut Steps) -> Result<()> {
        let (routing, &check::Layer { moe, slots, per_token, d, n, .. }) =
            (Routing::new(layer, steps)?, layer);
        let rows_of = |columns, steps: &mut Steps<'_>| {
            Argument::of(moe.x.region, steps.matrix(moe.x.view.element, [slots, columns]).view)
        };
        let reversed = |weight: Multiplicand<'_>| {
            Multiplicand::dense(Argument::of(moe.x.region, weight.argument().view.transposed()))
        };
        let finish = |activations, y, steps: &mut Steps<'_>| {
            let outputs = rows_of(d, steps);
            routing.project(activations, moe.down, outputs, steps)?;
            routing.combine(outputs, Some(&moe.weights.view), y, steps)
        };
        match self {
            Self::Whole { y } => {
                let activations = rows_of(n, steps);
                steps.scope(|steps| routing.activate(activations, steps))?;
                finish(activations, y, steps)
            }
            Self::GateUp { products } => {
                routing.project(routing.gather(moe.x, steps)?, moe.gate_up, products, steps)
            }
            Self::Down { products, y } => {
                let activations = rows_of(n, steps);
                routing.swiglu(products, activations, None, steps)?;
                finish(activations, y, steps)
            }
            Self::DownBackward { products, of_y, of_products, of_down, of_weights } => {
                let (of_outputs, activations) = (routing.gather(of_y, steps)?, rows_of(n, steps));
                routing.project(of_outputs, reversed(moe.down), activations, steps)?;
                let unwanted = || steps.matrix(F32, [slots / per_token, per_token]).view;
                let gradients = SwigluGradients {
                    weights: moe.weights.view,
                    of_weights: of_weights.map_or_else(unwanted, |it| it.view),
                    of_gate_up: of_products.view,
                };
                routing.swiglu(products, activations, Some(gradients), steps)?;
                of_down.map_or(Ok(()), |it| routing.sum_rows([activations, of_outputs], it, steps))
            }
            Self::GateUpBackward { of_products, of_x, of_gate_up } => {
                if let Some(of_gate_up) = of_gate_up {
                    steps.scope(|steps| {
                        let x = routing.gather(moe.x, steps)?;
                        routing.sum_rows([x, of_products], of_gate_up, steps)
                    })?;
                }
                let Some(of_x) = of_x else { return Ok(()) };
                let of_rows = rows_of(d, steps);
                routing.project(of_products, reversed(moe.gate_up), of_rows, steps)?;
                routing.combine(of_rows, None, of_x, steps)
            }
        }
    }
}
