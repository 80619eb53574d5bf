//! Block-scaled 8-bit floats, as operands and as D.

use crate::{
    argument::Argument,
    error::{Error, Operand, Result},
    multiplicand::Multiplicand,
};
use falchion_arch::Target;
use falchion_array::Shape;
use falchion_gemm_kernel::{
    block_scaled::{BLOCK, QuantiseParams},
    host::{MAX_EXTENT, View},
};
use falchion_kernels::{quantise_blocks, quantise_blocks_sm90};
use falchion_numeric::{ElementType, e4m3};
use falchion_runtime::{Device, Encoder, Matrix, MatrixMut, MatrixRef, Stream, Submission};

const FLOATS: &[ElementType] = &[ElementType::F16, ElementType::Bf16, ElementType::F32];

/// The elements that share a scale. Those at a matrix's edges may be fewer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScaleBlock {
    /// 1 by 128, as activations have.
    Row,
    /// 128 by 128, as most weights have.
    Square,
}

impl ScaleBlock {
    /// The shape of the scales of `codes` that have k along their rows.
    pub fn scales(self, codes: impl Into<Shape>) -> Shape {
        let Shape { batch, rows, columns } = codes.into();
        let rows = if self == Self::Square { rows.div_ceil(BLOCK as usize) } else { rows };
        Shape { batch, rows, columns: columns.div_ceil(BLOCK as usize) }
    }
}

/// A matrix on a device, or a batch of them, as `e4m3` codes with an `f32` scale for each [block](ScaleBlock).
///
/// It is A, or its [transpose](Self::t) is B, and the other operand is block-scaled too. One in rows can also be their
/// D, so that one GEMM feeds the next.
///
/// ```
/// use falchion_gemm_device::{BlockScaledMatrix, Gemm, ScaleBlock::{Row, Square}};
///
/// let device = falchion_runtime::Device::emulator();
/// let x = BlockScaledMatrix::quantise(&device.upload(&[3.5f32; 200], (1, 200))?, Row)?;
/// let w = BlockScaledMatrix::quantise(&device.upload(&[7.0f32; 400], (2, 200))?, Square)?;
/// let mut y = BlockScaledMatrix::zeros(&device, (1, 2), Row)?;
/// Gemm::new(&x, w.t()).run(&mut y)?;
/// assert_eq!(y.scales().download()?, [200.0 * 3.5 * 7.0 / 448.0]);
/// # Ok::<(), falchion_gemm_device::Error>(())
/// ```
#[derive(Debug)]
pub struct BlockScaledMatrix {
    codes: Matrix<e4m3>,
    scales: Matrix<f32>,
}

/// Codes and their scales, each in any layout.
#[derive(Clone, Copy, Debug)]
pub struct BlockScaledRef<'a> {
    codes: MatrixRef<'a, e4m3>,
    scales: MatrixRef<'a, f32>,
}

/// The same, to be written.
#[derive(Debug)]
pub struct BlockScaledMut<'a> {
    codes: MatrixMut<'a, e4m3>,
    scales: MatrixMut<'a, f32>,
}

impl BlockScaledMatrix {
    /// Of these parts, which each use checks as for [`BlockScaledRef::new`].
    pub fn new(codes: Matrix<e4m3>, scales: Matrix<f32>) -> Self {
        Self { codes, scales }
    }

    /// One of zeros.
    pub fn zeros(device: &Device, shape: impl Into<Shape>, block: ScaleBlock) -> Result<Self> {
        let shape = shape.into();
        Ok(Self { codes: device.zeros(shape)?, scales: device.zeros(block.scales(shape))? })
    }

    /// A new one, as [`BlockScaledMut::quantise`] makes it. It waits for that.
    pub fn quantise<'a, T>(floats: impl Into<MatrixRef<'a, T>>, block: ScaleBlock) -> Result<Self> {
        let floats = floats.into();
        let mut matrix = Self::zeros(floats.device(), floats.shape(), block)?;
        let parts = matrix.view_mut().arguments();
        quantise(Argument::new(floats), parts, |submission, work| submission.run(work))?;
        Ok(matrix)
    }

    /// The extents of its codes.
    pub fn shape(&self) -> Shape {
        self.codes.shape()
    }

    /// Its codes.
    pub fn codes(&self) -> &Matrix<e4m3> {
        &self.codes
    }

    /// Its scales.
    pub fn scales(&self) -> &Matrix<f32> {
        &self.scales
    }

    /// All of it, as an A.
    pub fn view(&self) -> BlockScaledRef<'_> {
        BlockScaledRef::new(&self.codes, &self.scales)
    }

    /// All of it, to be written.
    pub fn view_mut(&mut self) -> BlockScaledMut<'_> {
        BlockScaledMut::new(&mut self.codes, &mut self.scales)
    }

    /// Its transpose, as a B.
    pub fn t(&self) -> BlockScaledRef<'_> {
        self.view().t()
    }
}

impl<'a> BlockScaledRef<'a> {
    /// Along k there is a scale for each 128 codes. Along the other axis there is one for each, or for each 128.
    /// Along either, a single scale serves them all.
    pub fn new(
        codes: impl Into<MatrixRef<'a, e4m3>>,
        scales: impl Into<MatrixRef<'a, f32>>,
    ) -> Self {
        Self { codes: codes.into(), scales: scales.into() }
    }

    /// The transpose of each matrix.
    #[must_use]
    pub fn t(self) -> Self {
        Self { codes: self.codes.t(), scales: self.scales.t() }
    }

    pub(crate) fn arguments(self) -> [Argument<'a>; 2] {
        [Argument::new(self.codes), Argument { is_scales: true, ..Argument::new(self.scales) }]
    }
}

impl<'a> BlockScaledMut<'a> {
    /// The shape of the `scales` is that of a [`ScaleBlock`].
    pub fn new(
        codes: impl Into<MatrixMut<'a, e4m3>>,
        scales: impl Into<MatrixMut<'a, f32>>,
    ) -> Self {
        Self { codes: codes.into(), scales: scales.into() }
    }

    /// Queues the rounding of these `half_t`, `bf16` or `f32` values, which may have any layout. A block's scale is its
    /// largest magnitude, or 10⁻⁴ if that is more, over 448. A NaN stays one, and an infinity spoils its block.
    pub fn quantise<'f, T>(
        self,
        floats: impl Into<MatrixRef<'f, T>>,
        stream: &Stream,
    ) -> Result<()> {
        let floats = Argument::new(floats.into());
        quantise(floats, self.arguments(), |submission, work| submission.launch(stream, work))
    }

    pub(crate) fn arguments(self) -> [Argument<'a>; 2] {
        BlockScaledRef::new(self.codes, self.scales).arguments()
    }
}

impl<'a> From<BlockScaledRef<'a>> for Multiplicand<'a> {
    fn from(BlockScaledRef { codes, scales }: BlockScaledRef<'a>) -> Self {
        Self::from(codes).with_scales(Argument::new(scales))
    }
}

impl<'a> From<&'a BlockScaledMatrix> for Multiplicand<'a> {
    fn from(matrix: &'a BlockScaledMatrix) -> Self {
        matrix.view().into()
    }
}

fn quantise(
    floats: Argument,
    [codes, scales]: [Argument; 2],
    submit: impl FnOnce(&Submission, &dyn Fn(&Encoder) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let (device, [needed, found]) =
        (codes.device(), [floats, codes].map(|it| it.view.layout.shape()));
    if !FLOATS.contains(&floats.view.element) {
        return Err(Error::NoQuantisedForm { found: floats.view.element, needed: FLOATS });
    }
    if found != needed {
        return Err(Error::WrongShape { operand: Operand::D, found, needed });
    }
    check_written(&codes.view, &scales.view, &[ScaleBlock::Row, ScaleBlock::Square])?;
    if found.is_empty() {
        return Ok(());
    }
    let is_small = found.batch.max(found.rows).max(found.columns) <= MAX_EXTENT;
    let launch = is_small.then(|| QuantiseParams::new(&floats.view, &codes.view, &scales.view));
    let too_large = Error::ExtentTooLarge { operand: Operand::D, found, limit: MAX_EXTENT };
    let (params, blocks) = launch.flatten().ok_or(too_large)?;
    let function = device.load(quantiser(device))?;
    let mut submission = Submission::new(device);
    submission.read(floats.region).write(codes.region).write(scales.region);
    submit(&submission, &|encoder| {
        // SAFETY: the shapes agree, the submission names all three, and the two that are written are borrowed mutably.
        Ok(unsafe { function.encode(encoder, [blocks, 1, 1], &params) }?)
    })
}

pub(crate) fn quantiser(device: &Device) -> &'static falchion_arch::Entry<QuantiseParams> {
    let starts_early = Target::Sm90.runs_on(device.info().capability);
    if starts_early { &quantise_blocks_sm90 } else { &quantise_blocks }
}

/// Checks that `scales` are those of one of these `blocks`, for a D of `codes`.
pub(crate) fn check_written(codes: &View, scales: &View, blocks: &[ScaleBlock]) -> Result<()> {
    let (found, needed) =
        (scales.layout.shape(), blocks.iter().map(|it| it.scales(codes.layout.shape())));
    match needed.clone().any(|it| it == found) {
        true => Ok(()),
        false => {
            Err(Error::WrongBlockScales { operand: Operand::D, found, needed: needed.collect() })
        }
    }
}

/// Checks that `scales` suit the `codes` of an `operand`. Both have k along their rows.
pub(crate) fn check_read(operand: Operand, codes: &View, scales: &View) -> Result<()> {
    let (found, blocks) = (scales.layout.shape(), [ScaleBlock::Row, ScaleBlock::Square]);
    let needed = blocks.map(|it| Shape { batch: found.batch, ..it.scales(codes.layout.shape()) });
    let fits =
        |it: &Shape| [1, it.rows].contains(&found.rows) && [1, it.columns].contains(&found.columns);
    if needed.iter().any(fits) {
        return Ok(());
    }
    let as_given = |it: Shape| if operand == Operand::A { it } else { it.transposed() };
    Err(Error::WrongBlockScales {
        operand,
        found: as_given(found),
        needed: needed.map(as_given).into(),
    })
}
