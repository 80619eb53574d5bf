//! A mixture-of-experts layer.

mod check;
mod pass;
mod routing;

use crate::{
    argument::Argument,
    error::{Error, Result},
    multiplicand::Multiplicand,
};
use falchion_runtime::{AnyMatrixMut, MatrixMut, MatrixRef, Stream, Workspace};
pub use pass::MoePass;
use pass::Stage;

/// For each token, the weighted sum of its experts' outputs: down(silu(gate(x)) · up(x)).
///
/// It sorts the tokens on the device and multiplies them in [groups](crate::Gemm::ragged_rows), so the host never waits and a
/// [graph](Stream::capture) replays with other choices. The same arguments always give the same bits.
///
/// ```
/// use falchion_gemm_device::Moe;
/// use falchion_numeric::bf16;
///
/// let device = falchion_runtime::Device::emulator();
/// let (experts, d, n) = (3, 8, 4);
/// let x = device.upload(&[bf16::from_f32(4.0); 8], (1, d))?;
/// let gate_up = device.upload(&[bf16::ONE; 3 * 8 * 8], (experts, 2 * n, d))?;
/// let down = device.upload(&[bf16::ONE; 3 * 8 * 4], (experts, d, n))?;
/// let (chosen, weights) = (device.upload(&[2, -1], (1, 2))?, device.upload(&[0.5f32; 2], (1, 2))?);
/// let mut y = device.zeros::<f32>((1, d))?;
/// Moe::new(&x, gate_up.t(), down.t(), &chosen, &weights).run(&mut y)?;
/// assert_eq!(y.download()?, [0.5 * 4.0 * 32.0 * 32.0; 8]);
/// # Ok::<(), falchion_gemm_device::Error>(())
/// ```
///
/// A token has d values, an expert n activations, and a slot is one choice of an expert by one token.
///
/// # Training
/// That takes it in two halves, and keeps the `products` between them. Those are all the slots by 2n, in the type of `x`. Each
/// gradient has the shape of its argument and is overwritten. That of the products has their type, and the others are
/// `half_t`, `bf16` or `f32`. Only dense experts have gradients.
///
/// ```
/// # use falchion_gemm_device::Moe;
/// # use falchion_numeric::bf16;
/// # let device = falchion_runtime::Device::emulator();
/// # let ones = |shape: (usize, usize, usize)| device.upload(&vec![bf16::ONE; shape.0 * shape.1 * shape.2], shape);
/// # let (x, gate_up, down, of_y) = (ones((1, 1, 32))?, ones((2, 16, 32))?, ones((2, 32, 8))?, ones((1, 1, 32))?);
/// # let (chosen, weights) = (device.upload(&[1], (1, 1))?, ones((1, 1, 1))?);
/// let (mut products, mut of_products) = (device.zeros::<bf16>((1, 16))?, device.zeros::<bf16>((1, 16))?);
/// let (mut y, mut of_x) = (device.zeros::<f32>((1, 32))?, device.zeros::<f32>((1, 32))?);
/// let moe = Moe::new(&x, gate_up.t(), down.t(), &chosen, &weights);
/// moe.gate_up(&mut products).run()?;
/// moe.down(&products, &mut y).run()?;
/// moe.down_backward(&products, &of_y, &mut of_products, None, None).run()?;
/// moe.gate_up_backward(&of_products, Some(of_x.view_mut().erase()), None).run()?;
/// assert_eq!(of_x.download()?, [16.0 * 32.0 * 32.0; 32]);
/// # Ok::<(), falchion_gemm_device::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct Moe<'a> {
    x: Argument<'a>,
    gate_up: Multiplicand<'a>,
    down: Multiplicand<'a>,
    chosen: Argument<'a>,
    weights: Argument<'a>,
}

impl<'a> Moe<'a> {
    /// | Argument | Shape | Type |
    /// |---|---|---|
    /// | `x` | Tokens by d | `half_t` or `bf16` |
    /// | `gate_up` | For each expert, d by 2n: the gate's columns, and then the up's | That of `x`, quantised, or block-scaled |
    /// | `down` | For each expert, n by d | The same choice |
    /// | `chosen` | A row for each token. A number that is no expert's means none | `i32` or `i64` |
    /// | `weights` | The same | `half_t`, `bf16` or `f32` |
    ///
    /// `gate_up` and `down` are each a B, and so the transposes of what a checkpoint has. The activations are rounded to the type of `x`
    /// after each product, and for a block-scaled weight quantised before it.
    pub fn new<X, I, W>(
        x: impl Into<MatrixRef<'a, X>>,
        gate_up: impl Into<Multiplicand<'a>>,
        down: impl Into<Multiplicand<'a>>,
        chosen: impl Into<MatrixRef<'a, I>>,
        weights: impl Into<MatrixRef<'a, W>>,
    ) -> Self {
        Self {
            x: Argument::new(x.into()),
            gate_up: gate_up.into(),
            down: down.into(),
            chosen: Argument::new(chosen.into()),
            weights: Argument::new(weights.into()),
        }
    }

    /// Queues the layer on `stream`. `y` has the shape of `x`, and is `half_t`, `bf16` or `f32`.
    ///
    /// The device lends it a workspace of n + d activations for each slot. Off Hopper, or for a `gate_up` that is not dense, that
    /// has about 2n + d more. So it does if rows of `x` or of the experts are off 16 bytes, and those experts are copied at each call.
    pub fn launch<'y, Y>(&self, y: impl Into<MatrixMut<'y, Y>>, stream: &Stream) -> Result<()> {
        self.pass(Stage::Whole { y: written(y) }).launch(stream)
    }

    /// As [`launch`](Self::launch), with that memory from a framework's allocator.
    pub fn launch_with<'y, 'w, Y, E: From<Error>>(
        &self,
        y: impl Into<MatrixMut<'y, Y>>,
        stream: &Stream,
        allocate: impl FnOnce(usize) -> std::result::Result<Workspace<'w>, E>,
    ) -> std::result::Result<(), E> {
        self.pass(Stage::Whole { y: written(y) }).launch_with(stream, allocate)
    }

    /// As [`launch`](Self::launch), and waits for `y`.
    pub fn run<'y, Y>(&self, y: impl Into<MatrixMut<'y, Y>>) -> Result<()> {
        self.pass(Stage::Whole { y: written(y) }).run()
    }

    /// The first half: from `x` to the `products`.
    pub fn gate_up<P>(self, products: impl Into<MatrixMut<'a, P>>) -> MoePass<'a> {
        self.pass(Stage::GateUp { products: written(products) })
    }

    /// The second half: from those to `y`.
    pub fn down<P, Y>(
        self,
        products: impl Into<MatrixRef<'a, P>>,
        y: impl Into<MatrixMut<'a, Y>>,
    ) -> MoePass<'a> {
        self.pass(Stage::Down { products: Argument::new(products.into()), y: written(y) })
    }

    /// Takes y's gradient back through [`down`](Self::down). It always gives that of the products, and the others if they are wanted.
    pub fn down_backward<P, Y, G>(
        self,
        products: impl Into<MatrixRef<'a, P>>,
        of_y: impl Into<MatrixRef<'a, Y>>,
        of_products: impl Into<MatrixMut<'a, G>>,
        of_down: Option<AnyMatrixMut<'a>>,
        of_weights: Option<AnyMatrixMut<'a>>,
    ) -> MoePass<'a> {
        self.pass(Stage::DownBackward {
            products: Argument::new(products.into()),
            of_y: Argument::new(of_y.into()),
            of_products: written(of_products),
            of_down: of_down.map(written),
            of_weights: of_weights.map(written),
        })
    }

    /// Takes the products' gradient back through [`gate_up`](Self::gate_up), to those that are wanted.
    pub fn gate_up_backward<G>(
        self,
        of_products: impl Into<MatrixRef<'a, G>>,
        of_x: Option<AnyMatrixMut<'a>>,
        of_gate_up: Option<AnyMatrixMut<'a>>,
    ) -> MoePass<'a> {
        self.pass(Stage::GateUpBackward {
            of_products: Argument::new(of_products.into()),
            of_x: of_x.map(written),
            of_gate_up: of_gate_up.map(written),
        })
    }

    fn pass(self, stage: Stage<'a>) -> MoePass<'a> {
        MoePass { moe: self, stage }
    }
}

fn written<'a, T>(matrix: impl Into<MatrixMut<'a, T>>) -> Argument<'a> {
    Argument::new(MatrixRef::from(matrix.into()))
}
