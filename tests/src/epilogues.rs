//! The writers serve all that the `Epilogue` trait allows, in either layout of the output.

use crate::{
    harness::{Outcome, Suite, add_tests},
    kernels::epilogues::{CAUSAL, Causal, GATED, Gated},
};
use falchion::{Device, Float, Layout, Matrix, Shape, Strides, bf16};
use falchion_epilogue::{Epilogue, Position};
use falchion_gemm_kernel::host::{GemmEntry, Problem, View};
use falchion_reference::small_integers;

const BATCH: usize = 2;
const M: usize = 152;
const K: usize = 72;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper: several_sums_inputs_and_outputs, positions_are_the_callers);
}

/// A random matrix on the host and on the device.
struct Mirrored<T>(Vec<T>, Matrix<T>, Layout);

impl<T: Float> Mirrored<T> {
    fn new(device: &Device, layout: Layout, seed: u64) -> Outcome<Self> {
        let host = small_integers(layout.span().ok_or("too large")?, seed);
        let matrix = device.upload(&host, (1, host.len()))?;
        Ok(Self(host, matrix, layout))
    }

    fn view(&self) -> View {
        View::dense(self.1.view().address(), self.2, T::TYPE)
    }

    fn get(&self, batch: u32, row: u32, column: u32) -> f32 {
        self.0[self.2.offset(batch as usize, row as usize, column as usize)].as_f32()
    }

    fn refresh(&mut self) -> Outcome {
        self.0 = self.1.download()?;
        Ok(())
    }
}

struct Operands(Mirrored<bf16>, Mirrored<bf16>);

impl Operands {
    fn new(device: &Device, n: usize) -> Outcome<Self> {
        let a = Mirrored::new(device, Layout::row_major((BATCH, M, K)), 1)?;
        Ok(Self(a, Mirrored::new(device, Layout::column_major((BATCH, K, n)), 2)?))
    }

    fn sum(&self, batch: u32, row: u32, column: u32) -> f32 {
        (0..K as u32).map(|k| self.0.get(batch, row, k) * self.1.get(batch, k, column)).sum()
    }
}

fn launch<E: Epilogue>(device: &Device, kernel: &GemmEntry<E>, problem: &Problem<E>) -> Outcome {
    let (function, stream) = (device.load(kernel.entry)?, device.default_stream());
    let encode = |spec: &_| device.encode_tensor_map(spec);
    let (params, blocks) =
        problem.prepare(&kernel.description, function.resident_clusters(), encode)?;
    // SAFETY: the problem's matrices are live, agree in shape, and do not overlap.
    unsafe { function.launch(&stream, [blocks, 1, 1], &params) }?;
    Ok(stream.synchronize()?)
}

fn positions(shape: Shape) -> impl Iterator<Item = Position> {
    let (rows, columns) = (shape.rows as u32, shape.columns as u32);
    (0..shape.batch as u32 * rows * columns).map(move |index| {
        Position::new(index / columns / rows, index / columns % rows, index % columns)
    })
}

fn several_sums_inputs_and_outputs(device: &Device) -> Outcome {
    let layouts = [Layout::row_major((BATCH, M, 108)), Layout::column_major((BATCH, M, 104))];
    for (kernel, layout) in GATED.iter().flat_map(|kernel| layouts.map(|layout| (kernel, layout))) {
        let (shape, epilogue) = (layout.shape(), Gated { scale: 0.5 });
        let operands = Operands::new(device, 2 * shape.columns)?;
        let one_row = Layout::strided(shape, Strides { batch: 0, row: 0, column: 1 });
        let (bias, c) =
            (Mirrored::<f32>::new(device, one_row, 3)?, Mirrored::<bf16>::new(device, layout, 4)?);
        let (mut first, mut second) =
            (Mirrored::<f32>::new(device, layout, 5)?, Mirrored::<bf16>::new(device, layout, 6)?);
        let (a, bt) = (operands.0.view(), operands.1.view().transposed());
        let (inputs, outputs) =
            ([Some(bias.view()), Some(c.view())], [first.view(), second.view()]);
        launch(device, kernel, &Problem { a, bt, inputs, outputs, epilogue, bit_counts: None })?;
        first.refresh().and(second.refresh())?;
        for at @ Position { batch, row, column, .. } in positions(shape) {
            let sums = [0, 1].map(|which| operands.sum(batch, row, 2 * column + which));
            let inputs = [bias.get(batch, row, column), c.get(batch, row, column)];
            let [wide, narrow] = epilogue.apply(sums, inputs, at);
            let found = [first.get(batch, row, column), second.get(batch, row, column)];
            assert_eq!(found, [wide, bf16::round_from(narrow).as_f32()], "{at:?} of {layout}");
        }
    }
    Ok(())
}

fn positions_are_the_callers(device: &Device) -> Outcome {
    let shapes = [(BATCH, M, 136), (BATCH, M, 131)].into_iter();
    for layout in shapes.flat_map(|shape| [Layout::row_major(shape), Layout::column_major(shape)]) {
        let (operands, epilogue) =
            (Operands::new(device, layout.shape().columns)?, Causal { masked: -0.5 });
        let mut d = Mirrored::<bf16>::new(device, layout, 3)?;
        let (a, bt) = (operands.0.view(), operands.1.view().transposed());
        launch(
            device,
            &CAUSAL[0],
            &Problem { a, bt, inputs: [], outputs: [d.view()], epilogue, bit_counts: None },
        )?;
        d.refresh()?;
        for at @ Position { batch, row, column, .. } in positions(layout.shape()) {
            let expected =
                bf16::round_from(epilogue.apply(operands.sum(batch, row, column), [], at));
            assert_eq!(d.get(batch, row, column), expected.as_f32(), "{at:?} of {layout}");
        }
    }
    Ok(())
}
