//! The whole layer and its gradients, beside the same in `f64`.

use crate::harness::{Outcome, Suite, add_tests, assert_refused};
use falchion::{
    Backend, BlockScaledMatrix, Codes, Device, Element, EmulatorOptions, Float, Matrix, Moe,
    Multiplicand, QuantisedMatrix, ScaleBlock, Scheme, bf16, half_t,
};
use falchion_reference::normal;
use fastrand::Rng;

pub(super) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both: any_extents, other_weights, gradients, a_slot_may_have_no_expert, a_graph_replays_with_other_choices);
    add_tests!(suite.on_host: without_wgmma);
    add_tests!(suite.on_emulator: each_argument_is_checked);
}

pub(super) fn run_once(device: &Device) -> Outcome {
    Layer::<half_t>::new(device, [3, 2, 2, 8, 8])?.check_forward(device)?;
    let layer = Layer::<bf16>::new(device, [3, 2, 2, 8, 8])?;
    layer.check_forward(device).and_then(|()| layer.check_gradients(device))
}

/// Its x, gate and up, down, weights, and the gradient of its y.
struct Layer<T> {
    /// The tokens, the slots of each, the experts, d and n.
    extents: [usize; 5],
    host: [Vec<f64>; 5],
    matrices: [Matrix<T>; 5],
    choices: Vec<i64>,
    chosen: Matrix<i64>,
}

fn widened<T: Float>(values: &[T]) -> Vec<f64> {
    values.iter().map(|it| it.as_f64()).collect()
}

#[track_caller]
fn assert_close(found: &[f64], exact: &[f64], tolerance: f64) {
    let scale = (exact.iter().map(|it| it * it).sum::<f64>() / exact.len() as f64).sqrt();
    for (index, (found, exact)) in found.iter().zip(exact).enumerate() {
        let bound = tolerance * (scale + exact.abs());
        assert!((found - exact).abs() <= bound, "{found} for {exact} at {index}, beyond {bound}");
    }
}

impl<T: Float + Element> Layer<T> {
    fn new(device: &Device, extents @ [tokens, slots, experts, d, n]: [usize; 5]) -> Outcome<Self> {
        let shapes = [
            (1, tokens, d),
            (experts, 2 * n, d),
            (experts, d, n),
            (1, tokens, slots),
            (1, tokens, d),
        ];
        let values: [Vec<T>; 5] = std::array::from_fn(|index| {
            let (batch, rows, columns) = shapes[index];
            let scale = if matches!(index, 1 | 2) { (columns as f32).sqrt() } else { 1.0 };
            normal::<f32>(batch * rows * columns, index as u64)
                .iter()
                .map(|it| T::round_from(it / scale))
                .collect()
        });
        let matrices: Vec<_> = values
            .iter()
            .zip(shapes)
            .map(|(it, shape)| device.upload(it, shape))
            .collect::<Result<_, _>>()?;
        // Half go to the first expert, and a few to none.
        let mut random = Rng::with_seed(1);
        let mut choose = |_| if random.bool() { 0 } else { random.i64(-1..=experts as i64) };
        let choices = Vec::from_iter((0..tokens * slots).map(&mut choose));
        Ok(Self {
            extents,
            host: values.map(|it| widened(&it)),
            matrices: matrices.try_into().map_err(|_| "there are five")?,
            chosen: device.upload(&choices, (tokens, slots))?,
            choices,
        })
    }

    fn with<'a>(
        &'a self,
        gate_up: impl Into<Multiplicand<'a>>,
        down: impl Into<Multiplicand<'a>>,
    ) -> Moe<'a> {
        Moe::new(&self.matrices[0], gate_up, down, &self.chosen, &self.matrices[3])
    }

    fn moe(&self) -> Moe<'_> {
        self.with(self.matrices[1].t(), self.matrices[2].t())
    }

    /// The gradients of the first four matrices, and y.
    fn exact(&self) -> [Vec<f64>; 5] {
        let ([_, slots, experts, d, n], [x, gate_up, down, weights, of_y]) =
            (self.extents, &self.host);
        let mut results = self.host.each_ref().map(|it| vec![0.0; it.len()]);
        let [of_x, of_gate_up, of_down, of_weights, y] = &mut results;
        let chosen =
            self.choices.iter().enumerate().filter(|it| (0..experts as i64).contains(it.1));
        for ((slot, &expert), unit) in chosen.flat_map(|it| (0..n).map(move |unit| (it, unit))) {
            let (token, expert, weight) = (slot / slots * d, expert as usize, weights[slot]);
            let rows = [unit, n + unit].map(|row| (expert * 2 * n + row) * d);
            let [gate, up] =
                rows.map(|row| (0..d).map(|i| x[token + i] * gate_up[row + i]).sum::<f64>());
            let (sigmoid, in_down) = (1.0 / (1.0 + (-gate).exp()), |i| (expert * d + i) * n + unit);
            let (activation, given) = (
                gate * sigmoid * up,
                (0..d).map(|i| of_y[token + i] * down[in_down(i)]).sum::<f64>(),
            );
            let slopes = [up * sigmoid * (1.0 + gate * (1.0 - sigmoid)), gate * sigmoid];
            of_weights[slot] += given * activation;
            for i in 0..d {
                y[token + i] += weight * activation * down[in_down(i)];
                of_down[in_down(i)] += weight * activation * of_y[token + i];
                for (row, slope) in rows.into_iter().zip(slopes) {
                    of_gate_up[row + i] += weight * given * slope * x[token + i];
                    of_x[token + i] += weight * given * slope * gate_up[row + i];
                }
            }
        }
        results
    }

    /// What a few roundings to `T` may lose.
    fn tolerance() -> f64 {
        if T::TYPE == falchion::ElementType::F16 { 0.005 } else { 0.04 }
    }

    fn y(&self, device: &Device, moe: Moe) -> Outcome<Vec<f64>> {
        let mut y = device.upload(&vec![f32::NAN; self.host[0].len()], self.matrices[0].shape())?;
        moe.run(&mut y)?;
        Ok(widened(&y.download()?))
    }

    fn check_forward(&self, device: &Device) -> Outcome {
        let found = self.y(device, self.moe())?;
        assert_close(&found, &self.exact()[4], Self::tolerance());
        Ok(())
    }

    fn check_gradients(&self, device: &Device) -> Outcome {
        let nans = |it: usize| {
            device.upload(&vec![f32::NAN; self.host[it].len()], self.matrices[it].shape())
        };
        let mut found = [nans(0)?, nans(1)?, nans(2)?, nans(3)?, nans(4)?];
        let [x, gate_up, down, weights, y] = found.each_mut().map(|it| it.view_mut().erase());
        let ([tokens, slots, _, _, n], moe) = (self.extents, self.moe());
        let rows = || {
            device.upload(
                &vec![T::round_from(f32::NAN); tokens * slots * 2 * n],
                (tokens * slots, 2 * n),
            )
        };
        let (mut products, mut of_products) = (rows()?, rows()?);
        moe.gate_up(&mut products).run()?;
        moe.down(&products, y).run()?;
        moe.down_backward(
            &products,
            &self.matrices[4],
            &mut of_products,
            Some(down.t()),
            Some(weights),
        )
        .run()?;
        moe.gate_up_backward(&of_products, Some(x), Some(gate_up.t()))
            .launch(&device.default_stream())?;
        for rows in [products, of_products] {
            assert!(
                widened(&rows.download()?).iter().all(|it| it.is_finite()),
                "some were not written"
            );
        }
        for (found, exact) in found.iter().zip(self.exact()) {
            assert_close(&widened(&found.download()?), &exact, 2.0 * Self::tolerance());
        }
        Ok(())
    }
}

fn any_extents(device: &Device) -> Outcome {
    let large = (device.info().backend == Backend::Cuda).then_some([700, 8, 40, 328, 136]);
    for extents in [
        [1, 1, 1, 8, 8],
        [1, 3, 2, 16, 8],
        [5, 2, 3, 13, 7],
        [120, 3, 3, 136, 24],
        [300, 1, 1, 72, 8],
    ]
    .into_iter()
    .chain(large)
    {
        Layer::<bf16>::new(device, extents)?.check_forward(device)?;
    }
    let layer = Layer::<half_t>::new(device, [9, 2, 3, 72, 136])?;
    layer.check_forward(device)?;
    assert_eq!(layer.y(device, layer.moe())?, layer.y(device, layer.moe())?);
    Layer::<bf16>::new(device, [0, 2, 3, 8, 8])?.check_gradients(device)
}

fn gradients(device: &Device) -> Outcome {
    let large = (device.info().backend == Backend::Cuda).then_some([300, 4, 9, 264, 328]);
    let mut all = [[5, 2, 3, 13, 7], [50, 3, 3, 72, 24]].into_iter().chain(large);
    all.try_for_each(|extents| Layer::<half_t>::new(device, extents)?.check_gradients(device))
}

fn without_wgmma() -> Outcome {
    let device = Device::emulator_with(EmulatorOptions::default().capability(8, 6));
    let layer = Layer::<half_t>::new(&device, [9, 2, 2, 24, 16])?;
    layer.check_forward(&device).and_then(|()| layer.check_gradients(&device))
}

fn other_weights(device: &Device) -> Outcome {
    let mut layer = Layer::<half_t>::new(device, [7, 2, 3, 160, 32])?;
    let [gate_up, down] =
        [1, 2].map(|it| BlockScaledMatrix::quantise(&layer.matrices[it], ScaleBlock::Square));
    let (gate_up, down) = (gate_up?, down?);
    // Four roundings to 3 fraction bits.
    assert_close(&layer.y(device, layer.with(gate_up.t(), down.t()))?, &layer.exact()[4], 0.3);
    for scheme in
        [Scheme::new(Codes::E2m1).group(32), Scheme::new(Codes::Int4).group(16).zero_points()]
    {
        let [gate_up, down] =
            [1, 2].map(|it| QuantisedMatrix::quantise(&layer.matrices[it], scheme));
        let (gate_up, down) = (gate_up?, down?);
        layer.host[1] = widened(&gate_up.view().expand::<half_t>()?.download()?);
        layer.host[2] = widened(&down.view().expand::<half_t>()?.download()?);
        assert_close(
            &layer.y(device, layer.with(gate_up.t(), down.t()))?,
            &layer.exact()[4],
            0.005,
        );
    }
    Ok(())
}

fn a_slot_may_have_no_expert(device: &Device) -> Outcome {
    let layer = Layer::<bf16>::new(device, [1, 2, 2, 16, 8])?;
    let [x, gate_up, down, ..] = &layer.matrices;
    let y = |chosen: [i32; 2], weights: [f32; 2]| -> Outcome<_> {
        let (chosen, weights) = (device.upload(&chosen, (1, 2))?, device.upload(&weights, (1, 2))?);
        layer.y(device, Moe::new(x, gate_up.t(), down.t(), &chosen, &weights))
    };
    let half = Vec::from_iter(y([1, 1], [0.5, 0.5])?.iter().map(|it| it / 2.0));
    assert!(half.iter().all(|&it| it != 0.0));
    for none in [-1, 2, i32::MAX, i32::MIN] {
        assert_eq!(y([1, none], [0.5, f32::NAN])?, half);
    }
    assert_eq!(y([-1, 2], [0.5, 0.5])?, [0.0; 16]);
    Ok(())
}

fn a_graph_replays_with_other_choices(device: &Device) -> Outcome {
    let (mut layer, stream) = (Layer::<half_t>::new(device, [4, 1, 2, 8, 8])?, device.stream()?);
    let mut y = device.zeros::<f32>((4, 8))?;
    let graph = stream.capture(|stream| layer.moe().launch(&mut y, stream))?;
    for choices in [[1, 1, 1, 0], [0, 1 << 32, 0, 1]] {
        layer.choices = choices.into();
        layer.chosen.write(&choices)?;
        graph.launch(&stream)?;
        assert_close(&widened(&y.download()?), &layer.exact()[4], 0.005);
    }
    Ok(())
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let layer = Layer::<bf16>::new(device, [3, 2, 1, 32, 16])?;
    let ([x, gate_up, down, weights, of_y], chosen) = (&layer.matrices, &layer.chosen);
    let (mut y, halves) = (device.zeros::<f32>((3, 32))?, device.zeros::<half_t>((16, 32))?);
    for (moe, message) in [
        (layer.with(gate_up.t(), down), "`down` is 32x16, and needs to be 32x32"),
        (layer.with(down.t(), down.t()), "`gate_up` is 16x32, and needs to be 32x32"),
        (layer.with(gate_up.t(), &halves), "`down` is f16, and needs to be bf16"),
        (
            Moe::new(x, gate_up.t(), down.t(), weights, weights),
            "`chosen` is bf16, and needs to be s32 or s64",
        ),
        (
            Moe::new(x, gate_up.t(), down.t(), chosen, weights.t()),
            "`weights` is 2x3, and needs to be 3x2",
        ),
    ] {
        assert_refused(moe.run(&mut y), message);
    }
    assert_refused(layer.moe().run(y.view_mut().t()), "`y` is 32x3, and needs to be 3x32");
    let quantised = QuantisedMatrix::quantise(down, Scheme::new(Codes::Int4))?;
    let (products, mut others) = (device.zeros::<bf16>((6, 32))?, device.zeros::<bf16>((6, 32))?);
    assert_refused(layer.moe().gate_up(&mut y).run(), "`products` is 3x32, and needs to be 6x32");
    let refused = layer
        .with(gate_up.t(), quantised.t())
        .down_backward(&products, of_y, &mut others, None, None)
        .run();
    assert!(refused.is_err_and(|it| it.to_string().ends_with("needs to be dense for a gradient")));
    Ok(())
}
