//! A mixture-of-experts layer.

mod check;
mod passes;
mod steps;

use crate::{
    argument::Argument,
    error::{Error, Result},
    multiplicand::Multiplicand,
    uses::{Encode, Uses},
};
use falchion_runtime::{AnyMatrixMut, MatrixMut, MatrixRef, Region, Stream, Workspace};
use steps::Steps;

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
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct Moe<'a> {
    x: Argument<'a>,
    gate_up: Multiplicand<'a>,
    down: Multiplicand<'a>,
    chosen: Argument<'a>,
    weights: Argument<'a>,
}

/// Where [`Moe::backward`] puts the gradients that are wanted. Each has the shape of its argument, and is `half_t`, `bf16` or `f32`.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct MoeGradients<'a> {
    pub x: Option<AnyMatrixMut<'a>>,
    pub gate_up: Option<AnyMatrixMut<'a>>,
    pub down: Option<AnyMatrixMut<'a>>,
    pub weights: Option<AnyMatrixMut<'a>>,
}

/// What a pass uses.
type Memory<'a> = Uses<'a, std::vec::IntoIter<Region<'a>>>;

impl<'a> Moe<'a> {
    /// | Argument | Shape | Type |
    /// |---|---|---|
    /// | `x` | Tokens by d | `half_t` or `bf16` |
    /// | `gate_up` | For each expert, d by 2n: the gate's columns, and then the up's | That of `x`, quantised, or block-scaled |
    /// | `down` | For each expert, n by d | The same choice |
    /// | `chosen` | Tokens by slots. A number that is no expert's means none | `i32` or `i64` |
    /// | `weights` | The same | `half_t`, `bf16` or `f32` |
    ///
    /// The weights are each a B, and so the transposes of what a checkpoint has. The activations are rounded to the type of `x`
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
    /// The device lends it n + d activations for each slot. Off Hopper, or unless `gate_up` is dense and the rows of it and of `x` start
    /// on 16 bytes, it needs up to 2n + d more.
    pub fn launch<'y, Y>(&self, y: impl Into<MatrixMut<'y, Y>>, stream: &Stream) -> Result<()> {
        self.forward(y.into().erase(), |uses, bytes, encode| uses.launch(stream, bytes, encode))?
    }

    /// As [`launch`](Self::launch), with that memory from a framework's allocator.
    pub fn launch_with<'y, 'w, Y, E: From<Error>>(
        &self,
        y: impl Into<MatrixMut<'y, Y>>,
        stream: &Stream,
        allocate: impl FnOnce(usize) -> std::result::Result<Workspace<'w>, E>,
    ) -> std::result::Result<(), E> {
        self.forward(y.into().erase(), |uses, bytes, encode| {
            uses.launch_with(stream, bytes, encode, allocate)
        })?
    }

    /// As [`launch`](Self::launch), and waits for `y`.
    pub fn run<'y, Y>(&self, y: impl Into<MatrixMut<'y, Y>>) -> Result<()> {
        self.forward(y.into().erase(), |uses, bytes, encode| uses.run(bytes, encode))?
    }

    /// Queues the `gradients` for a gradient `of_y`, if both weights are dense. It keeps nothing of the forward pass, and computes the first
    /// product again. The device lends it 3n + 2d activations for each slot.
    pub fn backward<'y, Y>(
        &self,
        of_y: impl Into<MatrixRef<'y, Y>>,
        gradients: MoeGradients,
        stream: &Stream,
    ) -> Result<()> {
        self.backwards(Argument::new(of_y.into()), gradients, |uses, bytes, encode| {
            uses.launch(stream, bytes, encode)
        })?
    }

    /// As [`backward`](Self::backward), with that memory from a framework's allocator.
    pub fn backward_with<'y, 'w, Y, E: From<Error>>(
        &self,
        of_y: impl Into<MatrixRef<'y, Y>>,
        gradients: MoeGradients,
        stream: &Stream,
        allocate: impl FnOnce(usize) -> std::result::Result<Workspace<'w>, E>,
    ) -> std::result::Result<(), E> {
        self.backwards(Argument::new(of_y.into()), gradients, |uses, bytes, encode| {
            uses.launch_with(stream, bytes, encode, allocate)
        })?
    }

    fn forward<R>(
        &self,
        y: AnyMatrixMut,
        submit: impl FnOnce(Memory, usize, Encode) -> R,
    ) -> Result<R> {
        let y = Argument::new(MatrixRef::from(y));
        let layer = check::forward(self, y)?;
        self.submit(None, &[Some(y)], &|steps| passes::forward(&layer, y, steps), submit)
    }

    fn backwards<R>(
        &self,
        of_y: Argument,
        MoeGradients { x, gate_up, down, weights }: MoeGradients,
        submit: impl FnOnce(Memory, usize, Encode) -> R,
    ) -> Result<R> {
        let [x, gate_up, down, weights] = [
            x.map(MatrixRef::from),
            gate_up.map(MatrixRef::from),
            down.map(MatrixRef::from),
            weights.map(MatrixRef::from),
        ];
        let gradients = [x, gate_up, down, weights].map(|it| it.map(Argument::new));
        let layer = check::backward(self, of_y, gradients)?;
        self.submit(
            Some(of_y),
            &gradients,
            &|steps| passes::backward(&layer, of_y, gradients, steps),
            submit,
        )
    }

    /// Goes through a `pass` once to check and size it, and gives `submit` what goes through it again to launch.
    fn submit<'s, R>(
        &'s self,
        read: Option<Argument<'s>>,
        written: &[Option<Argument<'s>>],
        pass: &dyn Fn(&mut Steps) -> Result<()>,
        submit: impl FnOnce(Memory, usize, Encode) -> R,
    ) -> Result<R> {
        let mut sizing = Steps::sizing(self.x.region);
        pass(&mut sizing)?;
        let dense = [self.x, self.chosen, self.weights].into_iter().chain(read).map(|it| it.region);
        let reads = Vec::from_iter(dense.chain(self.gate_up.regions()).chain(self.down.regions()));
        let writes = Vec::from_iter(written.iter().flatten().copied());
        let uses = Uses { device: self.x.device(), reads: reads.into_iter(), writes: &writes };
        Ok(submit(uses, sizing.bytes(), &|encoder, workspace| {
            // SAFETY: the workspace has that size, and the submission names it and all that the pass was given.
            pass(&mut unsafe { Steps::launching(self.x.region, encoder, workspace) })
        }))
    }
}
