//! Gated products: by the kernels that load both weights, and in two launches where those cannot.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    mirrored::Mirrored,
    subject::crossed,
};
use falchion::{Activation, Device, Element, Float, Gating, Gemm, Layout, Tiling, bf16, half_t};
use falchion_epilogue::Position;
use falchion_reference::small_integers;

const GATINGS: [Gating; 3] = [Gating::Silu, Gating::Gelu, Gating::GeluTanh];

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper: every_width, every_cluster, a_gate_is_copied_if_it_must_be, one_token);
    add_tests!(suite.on_both: any_weights_and_the_rest_of_the_epilogue, a_plan_takes_other_gates, no_terms);
    add_tests!(suite.on_emulator: each_argument_is_checked, a_refusal_of_the_second_launch_leaves_d, preloading_serves_either_layout);
}

/// The tokens, B and the gate.
struct Layer<T>([Mirrored<T>; 3]);

impl<T: Float + Element> Layer<T> {
    fn new(device: &Device, m: usize, weights: Layout, seed: u64) -> Outcome<Self> {
        let tokens = Layout::row_major((weights.shape().batch, m, weights.shape().rows));
        let mirrored = |layout, index| Mirrored::new(device, layout, seed + index);
        Ok(Self([mirrored(tokens, 0)?, mirrored(weights, 1)?, mirrored(weights, 2)?]))
    }

    fn gemm(&self, gating: Gating) -> Outcome<Gemm<'_>> {
        let [x, up, gate] = &self.0;
        Ok(Gemm::new(x.view()?, up.view()?).gate(gate.view()?, gating))
    }

    /// An f32 D, in this order.
    fn output(&self, device: &Device, is_row_major: bool) -> Outcome<Mirrored<f32>> {
        let [x, up] = [0, 1].map(|it| self.0[it].2.shape());
        let shape = (x.batch, x.rows, up.columns);
        Mirrored::new(
            device,
            if is_row_major { Layout::row_major(shape) } else { Layout::column_major(shape) },
            9,
        )
    }

    /// One gated sum, and the error that the activation's bound allows. The sums themselves are exact.
    fn expected(&self, gating: Gating, at: Position) -> (f32, f32) {
        let [x, up, gate] = &self.0;
        let term = |weights: &Mirrored<T>, k| {
            x.get(Position::new(at.batch, at.row, k))
                * weights.get(Position::new(at.batch, k, at.column))
        };
        let [up, gate] =
            [up, gate].map(|it| (0..x.2.shape().columns as u32).map(|k| term(it, k)).sum::<f32>());
        let exact = Activation::from(gating).apply(f64::from(gate)) * f64::from(up);
        (exact as f32, 6.0 * f32::EPSILON * (gate * up).abs())
    }
}

/// Runs `kernel` with this `tiling`, on more rows and columns than a cluster has. D has the operands' type, and so takes
/// the fast path, unless the `variant` is the third.
fn run<T: Float + Element>(
    device: &Device,
    rows: usize,
    tiling: Tiling,
    variant: usize,
) -> Outcome {
    let [down, across] = tiling.cluster.map(|it| it as usize);
    let (m, n) = (tiling.columns as usize * across + 3, rows * down + 8);
    let (layer, gating) =
        (Layer::<T>::new(device, m, Layout::column_major((200, n)), 1)?, GATINGS[variant % 3]);
    let name = format!("wgmma_gated_{}_{rows}xn", T::TYPE.name());
    let gemm = layer.gemm(gating)?.kernel(&name).tiling(tiling);
    if variant % 4 == 2 {
        let mut d = layer.output(device, variant % 8 == 2)?;
        gemm.run(d.view_mut()?)?;
        return d.check_within(|at| layer.expected(gating, at));
    }
    let mut d = Mirrored::<T>::new(device, Layout::row_major((m, n)), 9)?;
    gemm.run(d.view_mut()?)?;
    d.check_within(|at| layer.expected(gating, at))
}

/// On the emulator the four kernels share out the `tilings`, and on a GPU each takes all.
fn run_all(device: &Device, tilings: impl Iterator<Item = Tiling>) -> Outcome {
    let is_emulated = device.info().backend == falchion::Backend::Emulator;
    for ((index, tiling), kernel) in crossed(Vec::from_iter(tilings.enumerate()), 0..4) {
        let (rows, variant) = ([64, 128][kernel % 2], index + index / 4 + kernel / 2);
        match kernel {
            _ if is_emulated && index % 4 != kernel => (),
            0 | 1 => run::<bf16>(device, rows, tiling, variant)?,
            _ => run::<half_t>(device, rows, tiling, variant)?,
        }
    }
    Ok(())
}

fn every_width(device: &Device) -> Outcome {
    run_all(device, (1..=16).map(|eights| Tiling::new(8 * eights, [1, 1])))
}

fn every_cluster(device: &Device) -> Outcome {
    let planes = [[2, 1], [1, 2], [2, 2], [4, 1], [1, 4], [4, 2], [2, 4]];
    run_all(device, planes.into_iter().map(|plane| Tiling::new(24, plane).stages(2)))
}

/// With rows that end within a tile, and a k within the first loads, at their end and past it.
fn one_token(device: &Device) -> Outcome {
    fn run<T: Float + Element>(
        device: &Device,
        shape: (usize, usize, usize),
        gating: Gating,
    ) -> Outcome {
        let layer = Layer::<T>::new(device, 1, Layout::column_major(shape), 1)?;
        let (c, mut d) = (layer.output(device, true)?, layer.output(device, true)?);
        let gemm = layer.gemm(gating)?.c(c.view()?);
        let name = format!("mma_gated_matvec_{}", T::TYPE.name());
        assert_eq!(gemm.choices(d.view()?)?[0].kernel().name(), name);
        gemm.run(d.view_mut()?)?;
        d.check_within(|at| {
            let (value, error) = layer.expected(gating, at);
            (value + c.get(at), error + 2.0 * f32::EPSILON * c.get(at).abs())
        })
    }
    for (k, gating) in [8, 1536, 1800].into_iter().zip(GATINGS) {
        run::<bf16>(device, (1, k, 37), gating)?;
        run::<half_t>(device, (2, k, 6), gating)?;
    }
    Ok(())
}

fn a_gate_is_copied_if_it_must_be(device: &Device) -> Outcome {
    let layer = Layer::<bf16>::new(device, 5, Layout::column_major((72, 40)), 1)?;
    let [x, up, gate] = &layer.0;
    let shifted = device.upload(&[&[bf16::NAN], &gate.0[..]].concat(), (1, 1 + gate.0.len()))?;
    let gemm = Gemm::new(x.view()?, up.view()?).gate(shifted.view_as(1, gate.2)?, Gating::Silu);
    let mut d = layer.output(device, true)?;
    let (aligned, stream) = (layer.gemm(Gating::Silu)?.plan(d.view()?)?, device.stream()?);
    assert_eq!(
        (aligned.workspace_size(), gemm.plan(d.view()?)?.workspace_size()),
        (0, 2 * 72 * 40)
    );
    let launched = aligned.launch(&gemm, d.view_mut()?, &mut aligned.workspace(&stream)?);
    assert_refused(
        launched,
        "the gate is off a multiple of 16 bytes, and was planned as on one: make a new plan",
    );
    gemm.run(d.view_mut()?)?;
    d.check_within(|at| layer.expected(Gating::Silu, at))
}

fn with_a_residual<T: Float + Element>(
    device: &Device,
    weights: Layout,
    gating: Gating,
) -> Outcome {
    let layer = Layer::<T>::new(device, 21, weights, 1)?;
    let (c, mut d) = (layer.output(device, true)?, layer.output(device, true)?);
    layer.gemm(gating)?.c(c.view()?).run(d.view_mut()?)?;
    d.check_within(|at| {
        let (value, error) = layer.expected(gating, at);
        (value + c.get(at), error + 2.0 * f32::EPSILON * c.get(at).abs())
    })
}

fn any_weights_and_the_rest_of_the_epilogue(device: &Device) -> Outcome {
    with_a_residual::<bf16>(device, Layout::column_major((2, 72, 40)), Gating::Silu)?;
    with_a_residual::<bf16>(device, Layout::row_major((2, 72, 40)), Gating::Gelu)?;
    with_a_residual::<half_t>(device, Layout::column_major((67, 33)), Gating::GeluTanh)?;
    with_a_residual::<f32>(device, Layout::column_major((72, 40)), Gating::Silu)
}

/// The kept plan and its parameters must tell apart gates and activations, with one launch or two.
fn a_plan_takes_other_gates(device: &Device) -> Outcome {
    for weights in [Layout::column_major((16, 24)), Layout::row_major((16, 24))] {
        let mut layer = Layer::<bf16>::new(device, 3, weights, 1)?;
        let (mut other, mut d) = (Mirrored::new(device, weights, 7)?, layer.output(device, true)?);
        for gating in [Gating::Silu, Gating::Silu, Gating::Silu, Gating::Gelu] {
            std::mem::swap(&mut layer.0[2], &mut other);
            layer.gemm(gating)?.run(d.view_mut()?)?;
            let copy = device.upload(&d.1.download()?, d.1.shape())?;
            Mirrored(Vec::new(), copy, d.2).check_within(|at| layer.expected(gating, at))?;
        }
    }
    Ok(())
}

fn no_terms(device: &Device) -> Outcome {
    let [x, w] = [(3, 0), (8, 0)].map(|shape| device.zeros::<bf16>(shape));
    let (x, w, mut d) = (x?, w?, device.upload(&[f32::NAN; 24], (3, 8))?);
    Gemm::new(&x, w.t()).gate(w.t(), Gating::Silu).run(&mut d)?;
    assert_eq!(d.download()?, [0.0; 24]);
    Ok(())
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let (w, values) = (device.zeros::<bf16>((8, 8))?, small_integers::<f32>(64, 1));
    let (bytes, mut d) = (device.zeros::<i8>((8, 8))?, device.upload(&values, (8, 8))?);
    let (plain, wider) = (Gemm::new(&w, w.t()), device.zeros::<f32>((8, 8))?);
    let gated = plain.gate(w.t(), Gating::Silu);
    for (gemm, message) in [
        (plain.gate(&w, Gating::Silu), "they need the same type, shape and strides"),
        (plain.gate(wider.t(), Gating::Silu), "the gate is f32"),
        (gated.alpha(2), "`Gemm::alpha` cannot go with a gate"),
        (gated.accumulate(), "`Gemm::accumulate` cannot go with a gate"),
        (
            Gemm::new(&bytes, bytes.t()).gate(bytes.t(), Gating::Silu),
            "`Gemm::gate` is for operands of f16",
        ),
    ] {
        let error = gemm.run(&mut d).err().ok_or(message)?.to_string();
        assert!(error.contains(message), "{error}");
    }
    let (plan, stream) = (plain.plan(&d)?, device.stream()?);
    let launched = plan.launch(&gated, &mut d, &mut plan.workspace(&stream)?);
    assert_refused(launched, "the product is gated bf16, and was planned as bf16: make a new plan");
    assert_eq!(d.download()?, values);
    Ok(())
}

fn a_refusal_of_the_second_launch_leaves_d(device: &Device) -> Outcome {
    let (ones, stream) = (device.upload(&[bf16::ONE; 65], (1, 65))?, device.stream()?);
    let [aligned, shifted] = [0, 1].map(|offset| ones.view_as(offset, Layout::row_major((8, 8))));
    let (aligned, shifted, mut d) = (aligned?, shifted?, device.zeros::<f32>((8, 8))?);
    let gemm = |b, gate| Gemm::new(aligned, b).gate(gate, Gating::Silu);
    let plan = gemm(aligned, aligned).plan(&d)?;
    for (gemm, name) in [(gemm(shifted, aligned), "B"), (gemm(aligned, shifted), "the gate")] {
        let launched = plan.launch(&gemm, &mut d, &mut plan.workspace(&stream)?);
        assert_refused(
            launched,
            &format!(
                "{name} is off a multiple of 16 bytes, and was planned as on one: make a new plan"
            ),
        );
    }
    assert_eq!(d.download()?, [0.0; 64]);
    Ok(())
}

fn preloading_serves_either_layout(device: &Device) -> Outcome {
    let w = device.zeros::<bf16>((8, 8))?;
    let gemms = [w.view(), w.t()].map(|it| Gemm::new(&w, it).gate(it, Gating::Silu));
    for (named, used) in crossed(gemms, gemms) {
        let name = used.plan(&w)?.kernel().ok_or("D is not empty")?.name();
        assert!(named.kernels(&w)?.iter().any(|it| it.name == name), "{name}");
    }
    Ok(())
}
