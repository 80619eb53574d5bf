//! What every quantised kernel must get right.

use super::weight::{Form, Weight, Zero};
use crate::{
    harness::{Outcome, Suite},
    mirrored::Mirrored,
    subject::{crossed, split_k},
};
use falchion::{
    Activation, Backend, Codes, Device, ElementType, Float, Gemm, KernelInfo, Layout, Schedule,
    Tiling, bf16, half_t,
};
use falchion_epilogue::Position;
use fastrand::Rng;
use std::{marker::PhantomData, num::NonZeroU32};

const FORMS: [Form; 12] = [
    Form::USUAL,
    Form::new(Codes::Int4, Zero::None, 64),
    Form::new(Codes::Int4, Zero::Half, 32),
    Form::new(Codes::Int4, Zero::None, 16),
    Form::new(Codes::Int4, Zero::None, usize::MAX),
    Form::new(Codes::Int4, Zero::Whole, 24),
    Form { has_act_order: true, ..Form::USUAL },
    Form::new(Codes::E2m1, Zero::None, 32),
    Form::new(Codes::Int8, Zero::Whole, 96),
    Form::new(Codes::Int8, Zero::Half, 16),
    Form::new(Codes::Int8, Zero::None, usize::MAX),
    Form::new(Codes::E4m3, Zero::None, 128),
];

pub(super) fn add(suite: &mut Suite) {
    for kernel in falchion::kernels().filter(|it| it.is_quantised()) {
        match kernel.operand_types() {
            [ElementType::F16] => Subject::<half_t>::add(suite, kernel),
            _ => Subject::<bf16>::add(suite, kernel),
        }
    }
}

/// Runs `kernel` once, on activations that it must copy.
pub(crate) fn run_once(device: &Device, kernel: &'static KernelInfo) -> Outcome {
    let form = Form { has_act_order: true, ..Form::new(Codes::Int4, Zero::Whole, 32) };
    match kernel.operand_types() {
        [ElementType::F16] => {
            Subject::<half_t>(device, kernel, PhantomData).product(form, [3, 20, 200], |it| it)
        }
        _ => Subject::<bf16>(device, kernel, PhantomData).product(form, [3, 20, 200], |it| it),
    }
}

/// A kernel for activations of type `T`.
struct Subject<'a, T>(&'a Device, &'static KernelInfo, PhantomData<T>);

impl<T: Float + 'static> Subject<'_, T> {
    fn add(suite: &mut Suite, kernel: &'static KernelInfo) {
        type Test<T> = fn(&Subject<T>) -> Outcome;
        let tests: [(&str, Test<T>, bool); 7] = [
            ("every_form", |it| it.every_form(), true),
            ("every_code", |it| it.every_code(), true),
            ("either_side_and_the_epilogue", |it| it.either_side_and_the_epilogue(), true),
            ("no_terms", |it| it.no_terms(), true),
            ("random_problems", |it| it.random_problems(), true),
            ("every_tiling", |it| it.every_tiling(), kernel.is_dynamic()),
            ("cut_tiles", |it| it.cut_tiles(), kernel.cuts_tiles()),
        ];
        for (name, test, _) in tests.into_iter().filter(|it| it.2) {
            let name = format!("quantised::{name}::{}", kernel.name());
            let test = move |device: &Device| test(&Subject(device, kernel, PhantomData));
            suite.on_emulator(&name, test);
            suite.on_gpu_for(kernel.target(), &name, test);
        }
    }

    fn tokens(&self, layout: Layout) -> Outcome<Mirrored<T>> {
        Mirrored::new(self.0, layout, 1)
    }

    fn gemm<'a>(&self, tokens: &'a Mirrored<T>, weight: &'a Weight) -> Outcome<Gemm<'a>> {
        Ok(Gemm::new(tokens.view()?, weight.matrix.t()).kernel(self.1.name()))
    }

    fn product(&self, form: Form, [m, n, k]: [usize; 3], steer: impl Fn(Gemm) -> Gemm) -> Outcome {
        let (x, weight) =
            (self.tokens(Layout::row_major((m, k)))?, form.random(self.0, (n, k), 2)?);
        let mut d = Mirrored::<f32>::new(self.0, Layout::row_major((m, n)), 3)?;
        steer(self.gemm(&x, &weight)?).run(d.view_mut()?)?;
        d.check(|at| weight.sum(&x, at))
    }

    /// The last group is short, and so is the last step, of which there is an odd number.
    fn every_form(&self) -> Outcome {
        FORMS.into_iter().try_for_each(|form| self.product(form, [9, 43, 296], |it| it))
    }

    /// Each token picks one column, so no sum hides a code's last bit.
    fn every_code(&self) -> Outcome {
        let identity = Vec::from_iter((0..256).map(|it| T::round_from(f32::from(it % 17 == 0))));
        let identity = self.0.upload(&identity, (16, 16))?;
        for codes in [Codes::Int4, Codes::E2m1, Codes::Int8, Codes::E4m3] {
            let form = Form::new(codes, Zero::None, 16);
            let all = Vec::from_iter((0..256).map(|it| (it % form.table().len()) as u8));
            let weight = form.with_codes(self.0, (16, 16).into(), &all, &mut Rng::with_seed(1))?;
            let mut d = self.0.zeros::<f32>((16, 16))?;
            Gemm::new(&weight.matrix, &identity).kernel(self.1.name()).run(&mut d)?;
            for (found, expected) in d.download()?.chunks(16).zip(weight.values.chunks(16)) {
                match expected.iter().any(|it| it.is_nan()) {
                    true => assert!(found.iter().all(|it| it.is_nan()), "{found:?}"),
                    false => assert_eq!(found, expected, "{codes}"),
                }
            }
        }
        Ok(())
    }

    fn either_side_and_the_epilogue(&self) -> Outcome {
        let (batch, m, n, k) = (2, 20, 136, 128);
        for (is_b, by_rows) in crossed([true, false], [true, false]) {
            let weight = Form::USUAL.random(self.0, (if by_rows { batch } else { 1 }, n, k), 2)?;
            let order = if by_rows { Layout::row_major } else { Layout::column_major };
            let (x, c) = (self.tokens(order((batch, m, k)))?, self.tokens(order((batch, m, n)))?);
            let (bias, mut d) =
                (self.tokens(Layout::row_major((1, n)))?, self.tokens(order((batch, m, n)))?);
            let (gemm, to) = match is_b {
                true => (self.gemm(&x, &weight)?.c(c.view()?).bias(bias.view()?), d.view_mut()?),
                false => {
                    let gemm = Gemm::new(&weight.matrix, x.view()?.t()).kernel(self.1.name());
                    (gemm.c(c.view()?.t()).bias(bias.view()?.t()), d.view_mut()?.t())
                }
            };
            gemm.alpha(0.5).activation(Activation::Relu).run(to)?;
            d.check(|at| (0.5 * weight.sum(&x, at) + c.get(at) + bias.get(at)).max(0.0))?;
        }
        Ok(())
    }

    fn no_terms(&self) -> Outcome {
        for (k, alpha) in [(0, 1.0), (64, 0.0)] {
            let (x, weight) = (self.0.zeros::<T>((3, k))?, Form::USUAL.random(self.0, (40, k), 2)?);
            let (bias, mut d) = (
                self.tokens(Layout::row_major((1, 40)))?,
                self.tokens(Layout::row_major((3, 40)))?,
            );
            let gemm = Gemm::new(&x, weight.matrix.t()).kernel(self.1.name());
            gemm.alpha(alpha).bias(bias.view()?).run(d.view_mut()?)?;
            d.check(|at: Position| bias.get(at))?;
        }
        Ok(())
    }

    /// On a GPU, blocks have several tiles, and warps several turns.
    fn random_problems(&self) -> Outcome {
        let (count, most) = match self.0.info().backend {
            Backend::Emulator => (3, [20, 140, 600]),
            _ => (40, [600, 40_000, 9000]),
        };
        let mut random = Rng::with_seed(1);
        for _ in 0..count {
            let [m, n, k] = most.map(|most| f64::from(most).powf(random.f64().sqrt()) as usize);
            let (n, form) = (
                n.min(1 + 30_000_000 / (m * k)),
                FORMS[random.usize(..2 * FORMS.len()).saturating_sub(FORMS.len())],
            );
            self.product(form, [m, n, k], |it| it)?;
        }
        self.product(Form::USUAL, [2, 33, 6000], |it| it)
    }

    fn every_tiling(&self) -> Outcome {
        let widest = self.1.tile()[1];
        for (columns, form) in crossed((1..=8).map(|it| it * widest / 8), [Form::USUAL, FORMS[2]]) {
            let tiling = Tiling::new(columns, [1, 1]).stages(2);
            self.product(form, [columns as usize - 3, 24, 192], |it| it.tiling(tiling))?;
        }
        for cluster @ [down, across] in [[2, 1], [1, 2], [2, 2]] {
            let (m, n) = (32 * across as usize + 1, 128 * down as usize - 5);
            self.product(Form::USUAL, [m, n, 192], |it| {
                it.tiling(Tiling::new(32, cluster).stages(2))
            })?;
        }
        for (pieces, form) in
            (2..=4).filter_map(NonZeroU32::new).zip([FORMS[8], Form::USUAL, FORMS[3]])
        {
            self.product(form, [17, 70, 600], |it| it.schedule(Schedule::ClusterSplitK(pieces)))?;
        }
        Ok(())
    }

    fn cut_tiles(&self) -> Outcome {
        crossed([split_k(3), Schedule::StreamK], [Form::USUAL, FORMS[9]]).try_for_each(
            |(schedule, form)| self.product(form, [17, 130, 600], |it| it.schedule(schedule)),
        )
    }
}
