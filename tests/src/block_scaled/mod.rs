//! Block-scaled 8-bit floats, as operands.

mod operand;
mod written;

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    kernels::row_epilogues::{Apart, SCALED},
    mirrored::Mirrored,
    subject::{crossed, split_k},
};
use falchion::{
    Activation, Backend, BlockScaledMatrix, BlockScaledRef, Device, Float, Gating, Gemm,
    KernelInfo, Layout, OpClass,
    ScaleBlock::{self, Row, Square},
    Schedule, Tiling, bf16, e4m3,
};
use falchion_epilogue::{Epilogue, Position, WithNeighbour};
use falchion_reference::normal;
use fastrand::Rng;
use operand::Scaled;
use std::num::NonZeroU32;

pub(crate) fn add(suite: &mut Suite) {
    for kernel in kernels() {
        type Test = fn(&Subject) -> Outcome;
        let tests: [(&str, Test); 5] = [
            ("every_block_and_order", |it| it.every_block_and_order()),
            ("the_scales_in_either_order", |it| it.the_scales_in_either_order()),
            ("batches_and_the_epilogue", |it| it.batches_and_the_epilogue()),
            ("every_schedule", |it| it.every_schedule()),
            ("random_problems", |it| it.random_problems()),
        ];
        for (name, test) in tests {
            let (name, test) =
                (format!("block_scaled::{name}::{}", kernel.name()), move |it: &Device| {
                    test(&Subject(it, kernel))
                });
            suite.on_emulator(&name, test);
            suite.on_gpu_for(kernel.target(), &name, test);
        }
    }
    written::add(suite);
    add_tests!(suite.on_hopper: a_custom_epilogue_sees_neighbours, a_gate_and_a_plan_take_other_scales, rows_may_be_batch_invariant);
    add_tests!(suite.on_emulator: each_argument_is_checked);
}

fn kernels() -> impl Iterator<Item = &'static KernelInfo> {
    falchion::kernels().filter(|it| it.is_block_scaled())
}

pub(crate) fn run_once(device: &Device) -> Outcome {
    kernels()
        .try_for_each(|it| Subject(device, it).product([Row, Square], [5, 20, 200], 1, |it| it))?;
    written::run_once(device)
}

struct Subject<'a>(&'a Device, &'static KernelInfo);

impl Subject<'_> {
    /// The blocks of A and of B that it takes.
    fn blocks(&self) -> impl Iterator<Item = [ScaleBlock; 2]> {
        let takes_any = self.1.is_dynamic() || self.1.op_class() == OpClass::Mma;
        crossed([Row, Square], [Square, Row])
            .filter(move |it| takes_any || it.1 == Square)
            .map(Into::into)
    }

    fn product(
        &self,
        blocks: [ScaleBlock; 2],
        [m, n, k]: [usize; 3],
        seed: u64,
        steer: impl Fn(Gemm) -> Gemm,
    ) -> Outcome {
        let (a, b) = (
            Scaled::new(self.0, (m, k), blocks[0], seed)?,
            Scaled::new(self.0, (n, k), blocks[1], seed / 2 + 6)?,
        );
        let mut d = Mirrored::<f32>::new(self.0, Layout::row_major((m, n)), 3)?;
        steer(Gemm::new(a.view()?, b.view()?.t()).kernel(self.1.name())).run(d.view_mut()?)?;
        d.check(a.by(&b))
    }

    /// Each edge has a partial block.
    fn every_block_and_order(&self) -> Outcome {
        self.blocks()
            .zip(2..)
            .try_for_each(|(blocks, seed)| self.product(blocks, [131, 140, 200], seed, |it| it))
    }

    fn the_scales_in_either_order(&self) -> Outcome {
        let (ones, one) = (
            self.0.upload(&[e4m3::round_from(1.0); 512], (2, 256))?,
            self.0.upload(&[1f32], (1, 1))?,
        );
        let [by_rows, by_columns] =
            [[1f32, 2.0, 4.0, 8.0], [1.0, 4.0, 2.0, 8.0]].map(|it| self.0.upload(&it, (2, 2)));
        for scales in [by_rows?.view(), by_columns?.t()] {
            let mut d = self.0.zeros::<f32>((2, 2))?;
            Gemm::new(BlockScaledRef::new(&ones, scales), BlockScaledRef::new(ones.t(), &one))
                .kernel(self.1.name())
                .run(&mut d)?;
            assert_eq!(d.download()?, [384.0, 384.0, 1536.0, 1536.0]);
        }
        Ok(())
    }

    fn batches_and_the_epilogue(&self) -> Outcome {
        let (batch, m, n) = (2, 20, 136);
        for (weights, k, order) in [
            (batch, 144, Layout::row_major as fn(_) -> _),
            (1, 256, Layout::column_major),
            (1, 0, Layout::row_major),
        ] {
            let (a, b) = (
                Scaled::new(self.0, (batch, m, k), Row, 1)?,
                Scaled::new(self.0, (weights, n, k), Square, 2)?,
            );
            let floats = |layout| Mirrored::<bf16>::new(self.0, layout, 3);
            let (c, bias, mut d) = (
                floats(order((batch, m, n)))?,
                floats(order((1, 1, n)))?,
                floats(order((batch, m, n)))?,
            );
            let gemm = Gemm::new(a.view()?, b.view()?.t())
                .kernel(self.1.name())
                .c(c.view()?)
                .bias(bias.view()?);
            gemm.alpha(0.5).activation(Activation::Relu).run(d.view_mut()?)?;
            let sum = a.by(&b);
            d.check(|at| (0.5 * sum(at) + c.get(at) + bias.get(at)).max(0.0))?;
        }
        Ok(())
    }

    fn every_schedule(&self) -> Outcome {
        let pieces = NonZeroU32::new(3).ok_or("zero")?;
        if !self.1.is_dynamic() {
            let cut = |schedule| {
                self.product([Row, Square], [17, 130, 900], 1, |it| it.schedule(schedule))
            };
            return [split_k(3), Schedule::StreamK].into_iter().try_for_each(cut);
        }
        for (eighths, cluster) in (1..=8).zip([[1, 1], [2, 1], [1, 2]].into_iter().cycle()) {
            let (columns, tiling) =
                (16 * eighths as usize + 3, Tiling::new(16 * eighths, cluster).stages(2));
            self.product([Row; 2], [columns, columns, 300], 1, |it| it.tiling(tiling))?;
        }
        self.product([Row, Square], [17, 130, 900], 1, |it| {
            it.schedule(Schedule::ClusterSplitK(pieces))
        })
    }

    /// On a GPU, blocks have several tiles.
    fn random_problems(&self) -> Outcome {
        let (count, most) = match self.0.info().backend {
            Backend::Emulator => (3, [40, 300, 600]),
            _ => (30, [5000, 20_000, 3000]),
        };
        let (mut random, blocks) = (Rng::with_seed(1), Vec::from_iter(self.blocks()));
        (0..count).try_for_each(|seed| {
            let [m, n, k] = most.map(|most| f64::from(most).powf(random.f64().sqrt()) as usize);
            let n = n.min(1 + 400_000_000 / (m * k.max(64)));
            self.product(blocks[random.usize(..blocks.len())], [m, n, k], seed, |it| it)
        })
    }
}

fn a_custom_epilogue_sees_neighbours(device: &Device) -> Outcome {
    let (m, n, k) = (20, 256, 200);
    for block in [Square, Row] {
        let (a, b) = (Scaled::new(device, (m, k), Row, 1)?, Scaled::new(device, (n, k), block, 2)?);
        let floats = |columns| Mirrored::<f32>::new(device, Layout::row_major((m, columns)), 3);
        let (c, mut d, mut totals, sum) = (floats(n)?, floats(n)?, floats(1)?, a.by(&b));
        let gemm = Gemm::new(a.view()?, b.view()?.t()).epilogue(&SCALED, Apart, c.view()?);
        gemm.run((d.view_mut()?, totals.view_mut()?))?;
        d.check(|at| {
            let [own, neighbour] = [0, 64].map(|it| sum(Position::new(0, at.row, at.column ^ it)));
            Apart::<64>.apply(WithNeighbour { own, neighbour }, c.get(at), at).0
        })?;
    }
    Ok(())
}

fn a_gate_and_a_plan_take_other_scales(device: &Device) -> Outcome {
    let (weight, stream) = (|seed| Scaled::new(device, (130, 200), Square, seed), device.stream()?);
    let (up, output) =
        (weight(2)?, || Mirrored::<f32>::new(device, Layout::row_major((3, 130)), 3));
    let mut plan = None;
    for seed in [4, 6, 8] {
        let (x, gate) = (Scaled::new(device, (3, 200), Row, seed)?, weight(seed + 20)?);
        let gemm = Gemm::new(x.view()?, up.view()?.t()).gate(gate.view()?.t(), Gating::Silu);
        let (mut planned, mut kept, sums) = (output()?, output()?, [x.by(&up), x.by(&gate)]);
        let plan = match &plan {
            Some(plan) => plan,
            None => plan.insert(gemm.plan(planned.view()?)?),
        };
        plan.launch(&gemm, planned.view_mut()?, &mut plan.workspace(&stream)?)?;
        gemm.run(kept.view_mut()?)?;
        let expected = |at| {
            let [up, gate] = sums.each_ref().map(|it| it(at));
            (
                (Activation::Silu.apply(f64::from(gate)) * f64::from(up)) as f32,
                6.0 * f32::EPSILON * (gate * up).abs(),
            )
        };
        [planned, kept].into_iter().try_for_each(|d| d.check_within(expected))?;
    }
    Ok(())
}

fn rows_may_be_batch_invariant(device: &Device) -> Outcome {
    let (n, k) = (140, 512);
    let weight =
        BlockScaledMatrix::quantise(&device.upload(&normal::<f32>(n * k, 1), (n, k))?, Square)?;
    let floats = device.upload(&normal::<bf16>(150 * k, 2), (150, k))?;
    let mut rows = Vec::new();
    for (m, kernel) in crossed(
        [1, 150],
        kernels().filter(|it| it.op_class() == OpClass::Wgmma).collect::<Vec<_>>(),
    ) {
        let (x, mut d) = (
            BlockScaledMatrix::quantise(floats.view().slice(150 - m.., ..)?, Row)?,
            device.zeros::<f32>((m, n))?,
        );
        Gemm::new(&x, weight.t()).batch_invariant().kernel(kernel.name()).run(&mut d)?;
        rows.push(d.download()?.split_off((m - 1) * n));
    }
    assert!(rows.iter().all(|it| *it == rows[0]));
    Ok(())
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let (x, d) = (BlockScaledMatrix::zeros(device, (8, 300), Row)?, device.zeros::<f32>((8, 8))?);
    let alone = "needs to be block-scaled, since another matrix of the product is";
    assert_refused(Gemm::new(&x, x.codes().t()).plan(&d), &format!("B {alone}"));
    let scaled = BlockScaledMatrix::zeros(device, (8, 8), Row)?;
    assert_refused(Gemm::new(x.codes(), x.codes().t()).plan(&scaled), &format!("A {alone}"));
    assert_refused(
        Gemm::new(&x, BlockScaledRef::new(x.codes().t(), x.scales())).plan(&d),
        "the scales of B are 8x3, and need to be 3x8 or 3x1",
    );
    let gemm = Gemm::new(&x, x.t());
    assert_refused(
        gemm.plan(&BlockScaledMatrix::zeros(device, (8, 8), Square)?),
        "the scales of D are 1x1, and need to be 8x1",
    );
    assert!(
        gemm.gate(x.t(), Gating::Silu)
            .plan(&scaled)
            .is_err_and(|it| it.to_string().contains("`alpha_from`"))
    );
    assert_refused(
        BlockScaledMatrix::zeros(device, (8, 9), Row)?
            .view_mut()
            .quantise(&d, &device.default_stream()),
        "D is 8x9, and the result is 8x8",
    );
    Ok(())
}
