//! Random ragged problems, on each kernel. The gaps in D and its guards must stay as they were.

use super::CLASSES;
use crate::{
    harness::{Outcome, Suite, add_tests},
    kernels::epilogues::{PLACED, Placed},
    mirrored::Mirrored,
    subject::crossed,
};
use falchion::{
    Activation, Backend, BlockScaledRef, Codes, Device, Element, Float, Gating, Gemm, Layout,
    Multiplicand, OpClass, QuantisedMatrix, Scheme, Shape, Strides, Tiling, bf16, e4m3, half_t,
};
use falchion_epilogue::Position;
use fastrand::Rng;

const GUARD: usize = 512;
const FILL: f32 = 77.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Dense,
    Gated,
    Quantised,
    BlockScaled,
    AlongK,
}

const KINDS: [Kind; 5] =
    [Kind::Dense, Kind::Gated, Kind::Quantised, Kind::BlockScaled, Kind::AlongK];

/// On Hopper, a gate has only wgmma.
fn kernels() -> impl Iterator<Item = (Kind, OpClass)> {
    crossed(KINDS, CLASSES).filter(|&it| it != (Kind::Gated, OpClass::Mma))
}

pub(super) fn add(suite: &mut Suite) {
    for (kind, class) in kernels() {
        suite.on_hopper(
            &format!("grouped::ragged::random_problems::{kind:?}::{class}"),
            move |device| {
                let count = if device.info().backend == Backend::Cuda { 60 } else { 8 };
                (0..count)
                    .try_for_each(|seed| Problem::random(device, kind, class, seed).run(device))
            },
        );
    }
    add_tests!(suite.on_both: a_custom_epilogue_sees_the_group, a_group_may_have_many_bands, accumulating_leaves_the_other_rows);
}

pub(super) fn run_once(device: &Device) -> Outcome {
    kernels().try_for_each(|(kind, class)| {
        let problem =
            |seed| Problem { kind, class, seed, ends: vec![3, 40], rows: 41, extents: [16, 72] };
        (0..2).try_for_each(|seed| problem(seed).run(device))
    })
}

#[derive(Debug)]
struct Problem {
    kind: Kind,
    class: OpClass,
    seed: u64,
    ends: Vec<i32>,
    /// Of the ragged axis, and of the other two.
    rows: usize,
    extents: [usize; 2],
}

impl Problem {
    fn random(device: &Device, kind: Kind, class: OpClass, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed + 100 * kind as u64);
        let most =
            if device.info().backend == Backend::Cuda { [9, 700, 400] } else { [4, 150, 140] };
        let mut end = 0;
        let ends = Vec::from_iter((0..random.usize(1..=most[0])).map(|_| {
            let longest = [0, 3, 40, most[1]][random.usize(..4)];
            end += random.usize(..=longest) as i32;
            end
        }));
        let multiple = if seed % 4 == 3 { 1 } else { 8 };
        let extents = [(); 2].map(|()| random.usize(1..=most[2]).next_multiple_of(multiple));
        Self { kind, class, seed, ends, rows: (end as usize + random.usize(..3)).max(1), extents }
    }

    fn run(&self, device: &Device) -> Outcome {
        let outcome = match self.seed % 4 {
            1 => self.run_as::<half_t, half_t>(device),
            2 => self.run_as::<half_t, f32>(device),
            _ => self.run_as::<bf16, bf16>(device),
        };
        outcome.map_err(|error| format!("{error} in {self:?}").into())
    }

    fn run_as<T: Float + Element, D: Float + Element>(&self, device: &Device) -> Outcome {
        let (mut random, groups, [n, other]) =
            (Rng::with_seed(self.seed), self.ends.len(), self.extents);
        let is_along_k = self.kind == Kind::AlongK;
        // The first seeds have the usual layouts, which take the fast paths.
        let mut order = |is_row_major: bool, shape: (usize, usize, usize)| match is_row_major
            ^ (self.seed > 2 && random.u8(..3) == 0)
        {
            true => Layout::row_major(shape),
            false => Layout::column_major(shape),
        };
        let [a, b, d] = match is_along_k {
            true => [
                order(false, (1, other, self.rows)),
                order(true, (1, self.rows, n)),
                order(true, (groups, other, n)),
            ],
            false => [
                order(true, (1, self.rows, other)),
                order(false, (groups, other, n)),
                order(true, (1, self.rows, n)),
            ],
        };
        let [a, b, gate] =
            [(a, 1), (b, 2), (b, 3)].map(|(layout, seed)| Mirrored::<T>::new(device, layout, seed));
        let (a, mut b, gate) = (a?, b?, gate?);
        let codes =
            [(a.2, 1), (b.2, 2)].map(|(layout, seed)| Mirrored::<e4m3>::new(device, layout, seed));
        let [of_a, of_b] =
            [(1, self.rows, other.div_ceil(128)), (groups, other.div_ceil(128), n.div_ceil(128))];
        let scales =
            [of_a, of_b].map(|shape| Mirrored::<f32>::new(device, Layout::row_major(shape), 4));
        let ([codes_a, codes_b], [of_a, of_b]) = (codes, scales);
        let (codes_a, codes_b, of_a, of_b) = (codes_a?, codes_b?, of_a?, of_b?);
        let quantised =
            QuantisedMatrix::quantise(b.view()?.t(), Scheme::new(Codes::E2m1).group(32))?;

        let [first, second]: [Multiplicand; 2] = match self.kind {
            Kind::Quantised => {
                let values = quantised.view().expand::<T>()?;
                b = Mirrored(values.download()?, values, Layout::column_major(b.2.shape()));
                [a.view()?.into(), quantised.t().into()]
            }
            Kind::BlockScaled => [
                BlockScaledRef::new(codes_a.view()?, of_a.view()?).into(),
                BlockScaledRef::new(codes_b.view()?, of_b.view()?).into(),
            ],
            _ => [a.view()?.into(), b.view()?.into()],
        };
        let term = |at: Position, weights: &Mirrored<T>, k: u32| {
            let [in_a, in_b] = [Position::new(0, at.row, k), Position::new(at.batch, k, at.column)];
            if self.kind != Kind::BlockScaled {
                return a.get(in_a) * weights.get(in_b);
            }
            let scale = of_a.get(Position::new(0, at.row, k / 128))
                * of_b.get(Position::new(at.batch, k / 128, at.column / 128));
            codes_a.get(in_a) * codes_b.get(in_b) * scale
        };

        let bias = Mirrored::<D>::new(device, Layout::row_major((groups, 1, n)), 5)?;
        let (c, ends) =
            (Mirrored::<D>::new(device, d, 6)?, device.upload(&self.ends, (1, groups))?);
        let (has_bias, has_c) = (random.bool(), random.u8(..3) == 0);
        let mut gemm = Gemm::new(first, second).op_class(self.class);
        gemm = if is_along_k { gemm.ragged_k(&ends) } else { gemm.ragged_rows(&ends) };
        gemm = if has_bias { gemm.bias(bias.view()?) } else { gemm };
        gemm = if has_c { gemm.c(c.view()?) } else { gemm };
        if self.kind == Kind::Gated {
            gemm = gemm.gate(gate.view()?, Gating::Silu);
        }
        if random.bool() {
            gemm = gemm.tiling(Tiling::new(
                random.u32(1..=256),
                [1 << random.u32(..3), 1 << random.u32(..2)],
            ));
        }
        let start = |group: u32| group.checked_sub(1).map_or(0, |it| self.ends[it as usize] as u32);
        check_amid_guards::<D>(device, gemm, d, |mut at| {
            let mut along = 0..other as u32;
            match self.ends.iter().position(|&end| at.row < end as u32) {
                _ if is_along_k => along = start(at.batch)..start(at.batch + 1),
                Some(group) => at.batch = group as u32,
                None => return (0.0, 0.0),
            }
            let sum = |weights| along.clone().map(|k| term(at, weights, k)).sum::<f32>();
            let added = [(has_bias, &bias), (has_c, &c)]
                .map(|(has, it)| if has { it.get(at) } else { 0.0 });
            if self.kind != Kind::Gated {
                return (sum(&b) + added[0] + added[1], 0.0);
            }
            // In two launches, the gate's activation is rounded to D.
            let gated = Activation::Silu.apply(f64::from(sum(&gate))) as f32 * sum(&b);
            (gated + added[0] + added[1], gated.abs() / 256.0 + 1e-4)
        })
    }
}

/// Runs `gemm` into a D like `dense` with gaps, and checks each value against what is `expected`, give or take its second.
fn check_amid_guards<D: Float + Element>(
    device: &Device,
    gemm: Gemm,
    dense: Layout,
    expected: impl Fn(Position) -> (f32, f32),
) -> Outcome {
    let (Shape { batch, rows, columns }, is_row_major) =
        (dense.shape(), dense.strides().column == 1);
    let [row, column] = if is_row_major { [columns + 8, 1] } else { [1, rows + 8] };
    let strides = Strides { batch: (rows + 8) * (columns + 8), row, column };
    let (layout, length) =
        (Layout::strided(dense.shape(), strides), 2 * GUARD + batch * strides.batch);
    let mut d = device.upload(&vec![D::round_from(FILL); length], (1, length))?;
    gemm.run(d.view_mut_as(GUARD, layout)?)?;
    let mut found = d.download()?;
    let sampled = 1 + batch * rows * columns / 20_011;
    for index in 0..batch * rows * columns {
        let [matrix, row, column] =
            [index / columns / rows, index / columns % rows, index % columns];
        let place = &mut found[GUARD + layout.offset(matrix, row, column)];
        let (found, at) = (
            std::mem::replace(place, D::round_from(FILL)).as_f32(),
            Position::new(matrix as u32, row as u32, column as u32),
        );
        if index % sampled == 0 {
            let (value, error) = expected(at);
            let [least, most] = [value - error, value + error].map(|it| D::round_from(it).as_f32());
            if !(least..=most).contains(&found) {
                return Err(format!("{found} for {value} at {at:?}").into());
            }
        }
    }
    let stray = found.iter().position(|it| it.as_f32() != FILL);
    stray.map_or(Ok(()), |index| Err(format!("a stray write at {index}").into()))
}

/// Narrow tiles give the long group 19.
fn a_group_may_have_many_bands(device: &Device) -> Outcome {
    let ends = [1, 1, 1190, 1200, 1250];
    let x = super::filled(device, [1, 1250, 8], |_, row| (row % 31) as f32)?;
    let experts = super::filled(device, [5, 136, 8], |expert, _| expert as f32 + 1.0)?;
    let (on_device, mut d) = (device.upload(&ends, (1, 5))?, device.zeros::<f32>((1250, 136))?);
    Gemm::new(&x, experts.t())
        .ragged_rows(&on_device)
        .tiling(Tiling::new(64, [1, 1]))
        .run(&mut d)?;
    let expected =
        |row: i32| 8 * (row % 31) as usize * (1 + ends.partition_point(|&end| end <= row));
    assert_eq!(d.download()?, Vec::from_iter((0..1250 * 136).map(|it| expected(it / 136) as f32)));
    Ok(())
}

fn a_custom_epilogue_sees_the_group(device: &Device) -> Outcome {
    let (x, experts) = (
        device.upload(&[bf16::ONE; 5 * 8], (5, 8))?,
        device.upload(&[bf16::ONE; 2 * 8 * 8], (2, 8, 8))?,
    );
    let (gemm, ends) = (Gemm::new(&x, experts.t()), device.upload(&[1, 4], (1, 2))?);
    for gemm in [gemm, gemm.op_class(OpClass::Mma)] {
        let mut d = device.upload(&[FILL; 5 * 8], (5, 8))?;
        gemm.ragged_rows(&ends).epilogue(&PLACED, Placed, ()).run(&mut d)?;
        let expected = |it: u32| match (it / 8, it % 8) {
            (4, _) => 0.0,
            (row, column) => 8.0 + (1000 * row.min(1) + 100 * row + 10 * column) as f32,
        };
        assert_eq!(d.download()?, Vec::from_iter((0..5 * 8).map(expected)));
    }
    Ok(())
}

fn accumulating_leaves_the_other_rows(device: &Device) -> Outcome {
    let (x, experts) = (
        device.upload(&[bf16::ONE; 3 * 8], (3, 8))?,
        device.upload(&[bf16::ONE; 2 * 8 * 8], (2, 8, 8))?,
    );
    let (ends, mut d) = (device.upload(&[1, 2], (1, 2))?, device.upload(&[FILL; 3 * 8], (3, 8))?);
    Gemm::new(&x, experts.t()).ragged_rows(&ends).accumulate().run(&mut d)?;
    assert_eq!(d.download()?, [[FILL + 8.0; 8], [FILL + 8.0; 8], [FILL; 8]].concat());
    Ok(())
}
