//! Codes and scales that are made: by the quantising kernel, and by a GEMM's writer.

use super::operand::Scaled;
use crate::{
    harness::{Outcome, Suite, add_tests},
    mirrored::Mirrored,
    subject::crossed,
};
use falchion::{
    Activation, Backend, BlockScaledMatrix, BlockScaledMut, BlockScaledRef, Device, Float, Gemm,
    Layout, Matrix,
    ScaleBlock::{self, Row, Square},
    Shape, Strides, bf16, e4m3, half_t,
};
use falchion_epilogue::Position;
use falchion_gemm_kernel::{View, block_scaled::QuantiseParams};
use falchion_reference::normal;

const KERNELS: [&str; 3] = [
    "wgmma_block_fp8_to_fp8_128x256_c2",
    "wgmma_block_fp8_to_fp8_64x128",
    "mma_block_fp8_to_fp8_128x128",
];
/// No code is this, and no scale.
const UNWRITTEN: (u8, f32) = (0xFF, -1.0);

pub(super) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper: floats_are_rounded_in_any_layout, a_block_of_zeros_has_a_scale, a_nan_spoils_only_its_own_code);
    for kernel in KERNELS {
        suite.on_hopper(&format!("block_scaled::written::by_a_gemm::{kernel}"), move |it| {
            by_a_gemm(it, kernel)
        });
    }
}

pub(super) fn run_once(device: &Device) -> Outcome {
    KERNELS
        .into_iter()
        .try_for_each(|it| product(device, it, Layout::row_major((5, 144)), 144, true))?;
    // Hopper has a form of its own.
    let floats = device.upload(&[3.5f32; 4], (1, 4))?;
    let matrix = BlockScaledMatrix::quantise(&floats, Row)?;
    let [floats, codes, scales] =
        [floats.view().erase(), matrix.codes().view().erase(), matrix.scales().view().erase()]
            .map(|it| View::dense(it.address(), it.layout(), it.element()));
    let (params, blocks) = QuantiseParams::new(&floats, &codes, &scales).ok_or("it is empty")?;
    // SAFETY: the three matrices are live, and the download waits for the kernel.
    unsafe {
        device.load(&falchion_kernels::quantise_blocks)?.launch(
            &device.default_stream(),
            [blocks, 1, 1],
            &params,
        )
    }?;
    assert_eq!(matrix.scales().download()?, [3.5 / 448.0]);
    Ok(())
}

/// Codes and scales, with marks between and around them.
struct Written(Matrix<e4m3>, Matrix<f32>, Layout, ScaleBlock);

impl Written {
    fn new(device: &Device, layout: Layout, block: ScaleBlock) -> Outcome<Self> {
        let [codes, scales] =
            [layout, Self::of_scales(layout, block)].map(|it| it.span().unwrap_or(0) + 64);
        let codes = device.upload(&vec![e4m3::from_bits(UNWRITTEN.0); codes], (1, codes))?;
        Ok(Self(codes, device.upload(&vec![UNWRITTEN.1; scales], (1, scales))?, layout, block))
    }

    fn of_scales(codes: Layout, block: ScaleBlock) -> Layout {
        Layout::column_major(block.scales(codes.shape()))
    }

    fn view_mut(&mut self) -> Outcome<BlockScaledMut<'_>> {
        let scales = self.1.view_mut_as(0, Self::of_scales(self.2, self.3))?;
        Ok(BlockScaledMut::new(self.0.view_mut_as(0, self.2)?, scales))
    }

    /// They must be just the roundings of these `values`, and nothing else may be written.
    fn check(self, value: impl Fn(Position) -> f32) -> Outcome {
        let Self(codes, scales, layout, block) = self;
        let (Shape { batch, rows, columns }, of_scales) =
            (layout.shape(), Self::of_scales(layout, block));
        let places = (0..batch * rows * columns)
            .map(|it| [it / columns / rows, it / columns % rows, it % columns]);
        let values = Vec::from_iter(places.map(|at @ [matrix, row, column]| {
            let scale = of_scales.offset(
                matrix,
                if block == Square { row / 128 } else { row },
                column / 128,
            );
            let [matrix, row, column] = at.map(|it| it as u32);
            (layout.offset(at[0], at[1], at[2]), scale, value(Position::new(matrix, row, column)))
        }));
        let (found_codes, found_scales) = (codes.download()?, scales.download()?);
        let (mut codes, mut scales) =
            (vec![UNWRITTEN.0; found_codes.len()], vec![UNWRITTEN.1; found_scales.len()]);
        values
            .iter()
            .for_each(|&(_, at, value)| scales[at] = scales[at].max(value.abs().max(1e-4) / 448.0));
        values.iter().for_each(|&(at, scale, value)| {
            codes[at] = e4m3::round_from(value * (1.0 / scales[scale])).to_bits()
        });
        assert_eq!(found_scales, scales, "of {layout}");
        let differs = |(found, &code): (&e4m3, &u8)| {
            found.to_bits() != code && (found.to_bits() | code) & 0x7F != 0
        };
        assert_eq!(found_codes.iter().zip(&codes).position(differs), None, "of {layout}");
        Ok(())
    }
}

/// Aligned, with gaps and a ragged edge, and down columns.
fn layouts([batch, rows, columns]: [usize; 3]) -> [Layout; 3] {
    let strides = Strides { batch: rows * (columns + 16), row: columns + 16, column: 1 };
    [
        Layout::row_major((batch, rows, columns)),
        Layout::strided((batch, rows, columns - 5), strides),
        Layout::column_major((batch, rows, columns)),
    ]
}

fn floats_are_rounded_in_any_layout(device: &Device) -> Outcome {
    fn round<T: Float>(device: &Device, [from, to]: [Layout; 2], block: ScaleBlock) -> Outcome {
        let host = normal::<T>(from.span().ok_or("too large")?, 1);
        let floats = Mirrored(host.clone(), device.upload(&host, (1, host.len()))?, from);
        let mut written = Written::new(device, to, block)?;
        written.view_mut()?.quantise(floats.view()?, &device.default_stream())?;
        written.check(|at| floats.get(at))
    }
    let [aligned, ragged, down] = layouts([2, 131, 144]);
    [Row, Square].into_iter().try_for_each(|block| {
        round::<bf16>(device, [aligned; 2], block)?;
        round::<half_t>(device, [ragged; 2], block)?;
        round::<f32>(device, [aligned; 2], block)?;
        round::<f32>(device, [down, aligned], block)?;
        round::<bf16>(device, [aligned, down], block)
    })
}

fn a_block_of_zeros_has_a_scale(device: &Device) -> Outcome {
    let x = BlockScaledMatrix::quantise(
        &device.upload(&[[0f32; 128], [3.5; 128]].concat(), (1, 256))?,
        Row,
    )?;
    let (ones, one) =
        (device.upload(&[e4m3::round_from(1.0); 256], (256, 1))?, device.upload(&[1f32], (1, 1))?);
    let mut d = device.zeros::<f32>((1, 1))?;
    Gemm::new(&x, BlockScaledRef::new(&ones, &one)).run(&mut d)?;
    assert_eq!(
        (d.download()?, x.scales().download()?),
        (vec![448.0], vec![1e-4 / 448.0, 3.5 / 448.0])
    );
    Ok(())
}

fn a_nan_spoils_only_its_own_code(device: &Device) -> Outcome {
    let x = BlockScaledMatrix::quantise(&device.upload(&[f32::NAN, 7.0, -3.5], (1, 3))?, Row)?;
    let codes = Vec::from_iter(x.codes().download()?.into_iter().map(e4m3::as_f32));
    assert!(codes[0].is_nan() && codes[1..] == [448.0, -224.0], "{codes:?}");
    Ok(())
}

fn by_a_gemm(device: &Device, kernel: &str) -> Outcome {
    crossed(layouts([2, 21, 272]), [false, true])
        .try_for_each(|(d, is_fused)| product(device, kernel, d, 200, is_fused))?;
    // Each block has several tiles.
    let (rows, columns) =
        if device.info().backend == Backend::Emulator { (270, 144) } else { (4100, 2320) };
    [0, 144]
        .into_iter()
        .try_for_each(|k| product(device, kernel, Layout::row_major((rows, columns)), k, k == 0))
}

fn product(device: &Device, kernel: &str, layout: Layout, k: usize, is_fused: bool) -> Outcome {
    let Shape { batch, rows, columns } = layout.shape();
    let (a, b) = (
        Scaled::new(device, (batch, rows, k), Row, 1)?,
        Scaled::new(device, (columns, k), Square, 2)?,
    );
    let floats = |shape: Shape| Mirrored::<bf16>::new(device, Layout::row_major(shape), 3);
    let (c, bias, mut d) =
        (floats(layout.shape())?, floats((1, columns).into())?, Written::new(device, layout, Row)?);
    let (gemm, sum) = (Gemm::new(a.view()?, b.view()?.t()).kernel(kernel), a.by(&b));
    if !is_fused {
        gemm.run(d.view_mut()?)?;
        return d.check(sum);
    }
    gemm.alpha(0.5)
        .c(c.view()?)
        .bias(bias.view()?)
        .activation(Activation::Relu)
        .run(d.view_mut()?)?;
    d.check(|at| (0.5 * sum(at) + c.get(at) + bias.get(at)).max(0.0))
}
