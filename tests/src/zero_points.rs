//! Integers with zero points, whose sums are exact.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    subject::{crossed, split_k},
};
use falchion::{
    Backend, Device, Element, Gemm, Layout, Matrix, MatrixRef, Number, Schedule, Shape, bf16,
};
use falchion_reference::uniform;
use std::num::NonZeroU32;

const KERNELS: [&str; 3] = [
    "wgmma_zero_points_int8_128x256_c2",
    "wgmma_zero_points_int8_64xn",
    "mma_zero_points_int8_128x128",
];

pub(crate) fn add(suite: &mut Suite) {
    for kernel in KERNELS {
        suite.on_hopper(&format!("zero_points::every_form::{kernel}"), move |it| {
            every_form(it, kernel)
        });
        suite.on_hopper(&format!("zero_points::every_schedule::{kernel}"), move |it| {
            every_schedule(it, kernel)
        });
    }
    add_tests!(suite.on_both: the_matrices_of_onnx_match, a_long_sum_is_exact, a_kept_plan_takes_other_zero_points);
    add_tests!(suite.on_emulator: each_argument_is_checked);
}

pub(crate) fn run_once(device: &Device) -> Outcome {
    KERNELS.into_iter().try_for_each(|kernel| {
        Problem::by_lines([5, 7, 40]).run::<u8, i8>(device, |it| it.kernel(kernel))
    })
}

/// Random bytes, in a layout each of whose axes of one repeats.
struct Bytes<T>(Vec<T>, Matrix<T>, Layout);

impl<T: Element + Number> Bytes<T> {
    fn new(device: &Device, layout: Layout, seed: u64) -> Outcome<Self> {
        let host = uniform(layout.span().ok_or("too large")?, seed);
        let matrix = device.upload(&host, (1, host.len()))?;
        Ok(Self(host, matrix, layout))
    }

    fn view(&self) -> Outcome<MatrixRef<'_, T>> {
        Ok(self.1.view_as(0, self.2)?)
    }

    fn get(&self, matrix: usize, row: usize, column: usize) -> i64 {
        let Shape { batch, rows, columns } = self.2.shape();
        self.0[self.2.offset(matrix % batch, row % rows, column % columns)].convert()
    }
}

/// The layouts of A, B and D, and the shapes of the zero points.
#[derive(Clone, Copy, Debug)]
struct Problem([Layout; 3], [Option<Shape>; 2]);

impl Problem {
    fn by_lines([m, n, k]: [usize; 3]) -> Self {
        let layouts =
            [Layout::row_major((m, k)), Layout::column_major((k, n)), Layout::row_major((m, n))];
        Self(layouts, [(m, 1), (1, n)].map(|it| Some(it.into())))
    }

    fn run<A: Element + Number, B: Element + Number>(
        self,
        device: &Device,
        steer: impl for<'a> Fn(Gemm<'a>) -> Gemm<'a>,
    ) -> Outcome {
        let Self([a, b, layout], [of_a, of_b]) = self;
        let (a, b) = (Bytes::<A>::new(device, a, 1)?, Bytes::<B>::new(device, b, 2)?);
        let of_a = of_a.map(|it| Bytes::<A>::new(device, Layout::row_major(it), 3)).transpose()?;
        let of_b = of_b.map(|it| Bytes::<B>::new(device, Layout::row_major(it), 4)).transpose()?;
        let (mut gemm, mut d) =
            (Gemm::new(a.view()?, b.view()?), device.zeros::<i32>(layout.shape())?);
        if let Some(zero_points) = &of_a {
            gemm = gemm.a_zero_points(zero_points.view()?);
        }
        if let Some(zero_points) = &of_b {
            gemm = gemm.b_zero_points(zero_points.view()?);
        }
        steer(gemm).run(d.view_mut_as(0, layout)?)?;
        let (found, Shape { batch, rows, columns }) = (d.download()?, layout.shape());
        // A large D is sampled.
        for index in (0..batch * rows * columns).step_by(1 + rows * columns / 100_003) {
            let (matrix, row, column) =
                (index / columns / rows, index / columns % rows, index % columns);
            let x = of_a.as_ref().map_or(0, |it| it.get(matrix, row, 0));
            let y = of_b.as_ref().map_or(0, |it| it.get(matrix, 0, column));
            let terms = (0..a.2.shape().columns)
                .map(|k| (a.get(matrix, row, k) - x) * (b.get(matrix, k, column) - y));
            assert_eq!(
                i64::from(found[layout.offset(matrix, row, column)]),
                terms.sum(),
                "at {index} of {self:?}"
            );
        }
        Ok(())
    }
}

fn every_form(device: &Device, kernel: &'static str) -> Outcome {
    let (m, n, k) = (19, 70, 141);
    let [of_a, of_b] = [[(1, 1, 1), (2, m, 1)], [(2, 1, 1), (1, 1, n)]]
        .map(|[one, many]| [None, Some(one.into()), Some(many.into())]);
    for (index, zero_points) in crossed(of_a, of_b).skip(1).enumerate() {
        let order = if index % 2 == 0 { Layout::row_major } else { Layout::column_major };
        let problem = Problem(
            [order((1 + index % 3 / 2, m, k)), order((1, k, n)), order((2, m, n))],
            zero_points.into(),
        );
        match index / 2 {
            0 => problem.run::<u8, u8>(device, |it| it.kernel(kernel)),
            1 => problem.run::<u8, i8>(device, |it| it.kernel(kernel)),
            2 => problem.run::<i8, u8>(device, |it| it.kernel(kernel)),
            _ => problem.run::<i8, i8>(device, |it| it.kernel(kernel)),
        }?;
    }
    [0, 1, 16].into_iter().try_for_each(|k| {
        Problem::by_lines([3, 5, k]).run::<u8, i8>(device, |it| it.kernel(kernel))
    })
}

fn every_schedule(device: &Device, kernel: &'static str) -> Outcome {
    let in_cluster = Schedule::ClusterSplitK(NonZeroU32::new(3).ok_or("zero")?);
    for schedule in [split_k(3), Schedule::StreamK, in_cluster] {
        Problem::by_lines([17, 130, 656])
            .run::<u8, i8>(device, |it| it.kernel(kernel).schedule(schedule))?;
    }
    let large =
        if device.info().backend == Backend::Emulator { [270, 260, 32] } else { [4100, 2320, 528] };
    Problem::by_lines(large).run::<u8, i8>(device, |it| it.kernel(kernel))
}

/// The example that its specification gives of MatMulInteger.
fn the_matrices_of_onnx_match(device: &Device) -> Outcome {
    let a = device.upload(&[11u8, 7, 3, 10, 6, 2, 9, 5, 1, 8, 4, 0], (4, 3))?;
    let (b, zero) =
        (device.upload(&[1u8, 4, 2, 5, 3, 6], (3, 2))?, device.upload(&[12u8], (1, 1))?);
    let (gemm, mut d) = (Gemm::new(&a, &b).a_zero_points(&zero), device.zeros::<i32>((4, 2))?);
    gemm.run(&mut d)?;
    assert_eq!(d.download()?, [-38, -83, -44, -98, -50, -113, -56, -128]);
    // The scale comes after the zero points, as QLinearMatMul needs.
    let (bias, mut bytes) = (device.upload(&[100i32], (1, 1))?, device.zeros::<u8>((4, 2))?);
    gemm.alpha(0.9).bias(&bias).run(&mut bytes)?;
    assert_eq!(bytes.download()?, [66, 25, 60, 12, 55, 0, 50, 0]);
    Ok(())
}

/// No sum of the bytes themselves leaves `i32`.
fn a_long_sum_is_exact(device: &Device) -> Outcome {
    for k in [33_025, 33_026] {
        let (least, most) =
            (device.upload(&vec![i8::MIN; k], (1, k))?, device.upload(&[i8::MAX], (1, 1))?);
        let gemm = Gemm::new(&least, least.t()).a_zero_points(&most).b_zero_points(&most);
        let (mut narrow, mut wide) = (device.zeros::<i32>((1, 1))?, device.zeros::<i64>((1, 1))?);
        gemm.run(&mut narrow)?;
        gemm.run(&mut wide)?;
        let exact = 255 * 255 * k as i64;
        assert_eq!((narrow.download()?, wide.download()?), (vec![exact.convert()], vec![exact]));
    }
    Ok(())
}

fn a_kept_plan_takes_other_zero_points(device: &Device) -> Outcome {
    let (ones, mut d) = (device.upload(&[1u8; 16], (1, 16))?, device.zeros::<i32>((1, 1))?);
    let zero_points = device.upload(&[2u8, 3, 4, 5], (4, 1))?;
    for row in 0..4 {
        Gemm::new(&ones, ones.t())
            .b_zero_points(zero_points.view().slice(row..=row, ..)?)
            .run(&mut d)?;
        assert_eq!(d.download()?, [-16 * (row as i32 + 1)]);
    }
    Ok(())
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let (a, d, floats) =
        (device.zeros::<u8>((8, 16))?, device.zeros::<i32>((8, 8))?, device.zeros::<bf16>((8, 8))?);
    let (gemm, column) = (Gemm::new(&a, a.t()), device.zeros::<u8>((8, 1))?);
    assert_refused(
        gemm.b_zero_points(&column).plan(&d),
        "`b_zero_points` is 8x1, and needs to be 1x8 or 1x1",
    );
    assert_refused(
        gemm.a_zero_points(&device.zeros::<i8>((8, 1))?).plan(&d),
        "`a_zero_points` is s8, and needs the type of its operand, which is u8",
    );
    assert_refused(
        Gemm::new(&floats, &floats).a_zero_points(&column).plan(&floats),
        "zero points need dense operands of s8 or u8, and one is bf16",
    );
    let (plan, stream) = (gemm.plan(&d)?, device.default_stream());
    assert_refused(
        plan.launch(
            &gemm.a_zero_points(&column),
            &mut device.zeros::<i32>((8, 8))?,
            &mut plan.workspace(&stream)?,
        ),
        "the product is u8 with zero points of A, and was planned as u8: make a new plan",
    );
    Ok(())
}
