//! Attention: each kernel on chosen and on random problems.

mod appending;
mod arguments;
mod case;
mod exact;

use crate::harness::{Outcome, Suite, add_tests};
use case::{Case, Order, Storage};
use falchion::{Backend, Device, EmulatorOptions, bf16, half_t};
use fastrand::Rng;
use std::env;

/// How the names of a set's kernels end.
const KERNELS: [&str; 4] = ["_wgmma", "_mma", "_decode", "_decode_sm90"];

pub(crate) fn add(suite: &mut Suite) {
    for kernel in KERNELS {
        suite.on_hopper(&format!("attention::agrees_with_the_oracle{kernel}"), move |it| {
            random_problems(it, kernel)
        });
    }
    add_tests!(suite.on_hopper: a_block_takes_tile_after_tile, scores_may_be_huge_or_all_zero);
    add_tests!(suite.on_both: the_bits_repeat, the_default_choice_serves_any_lengths);
    add_tests!(suite.on_host: without_wgmma);
    add_tests!(suite.on_gpu: there_may_be_131072_keys);
    appending::add(suite);
    arguments::add(suite);
    exact::add(suite);
}

pub(crate) fn run_once(device: &Device) -> Outcome {
    for (kernel, width) in KERNELS.into_iter().flat_map(|it| [(it, 64), (it, 128), (it, 256)]) {
        let case = Case {
            kernel: Some(kernel),
            storage: [Storage::Packed; 2],
            splits: Some(2),
            ..Case::new(&[[2, 3]], [1, 1], width)
        };
        case.run::<bf16>(device).and_then(|_| case.run::<half_t>(device))?;
    }
    appending::new_tokens_go_to_their_places(device)
}

fn random_problems(device: &Device, kernel: &'static str) -> Outcome {
    let is_emulated = device.info().backend == Backend::Emulator;
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>()).transpose();
    let first = number("FALCHION_TEST_SEED")?.unwrap_or(0);
    for seed in
        first..first + number("FALCHION_TEST_CASES")?.unwrap_or(if is_emulated { 24 } else { 150 })
    {
        let mut random = Rng::with_seed(seed << 8 | kernel.len() as u64);
        let case = Case {
            kernel: Some(kernel),
            seed,
            ..draw(&mut random, if is_emulated { 300 } else { 700 })
        };
        let outcome = match case.cap.is_some() || random.bool() {
            true => case.run::<bf16>(device).map(drop),
            false => case.run::<half_t>(device).map(drop),
        };
        outcome.map_err(|error| format!("with FALCHION_TEST_SEED={seed}: {error}"))?;
    }
    Ok(())
}

/// With at `most` so many keys in a sequence.
fn draw(random: &mut Rng, most: usize) -> Case {
    let length = |random: &mut Rng, most: usize| match random.u8(..8) {
        0 => random.usize(..2),
        1 => random.usize(..=most / 64) * 64,
        2..5 => random.usize(..=most / 16),
        _ => random.usize(..=most),
    };
    let lengths = Vec::from_iter(
        (0..random.usize(1..4)).map(|_| [length(random, most / 2), length(random, most)]),
    );
    let (key_heads, group) = (random.usize(1..3), [1, 1, 2, 3][random.usize(..4)]);
    let cap = (random.u8(..6) == 0).then_some(3.0);
    let width = [64, 64, 128, 256][random.usize(..4)];
    let page = [1, 5, 16, 48, 64, 256][random.usize(..6)];
    let orders = [
        Order::HeadsOutside,
        Order::HeadsOutside,
        Order::HeadsInside,
        Order::HeadsInside,
        Order::Transposed,
    ];
    Case {
        storage: [
            [Storage::Whole, Storage::Packed][random.usize(..2)],
            [Storage::Whole, Storage::Padded, Storage::Packed, Storage::Paged(page)]
                [random.usize(..4)],
        ],
        orders: [(); 4].map(|()| orders[random.usize(..5)]),
        is_causal: random.bool(),
        window: (random.u8(..3) == 0).then(|| 1 + length(random, most)),
        scale: (random.u8(..3) == 0).then(|| random.f32()),
        splits: (random.u8(..3) == 0).then(|| random.usize(1..5)),
        cap,
        ..Case::new(
            &lengths,
            [key_heads * group, key_heads],
            if random.bool() { width } else { 8 * random.usize(1..=width / 8) },
        )
    }
}

/// Some tiles see no key, and those of a causal mask come in pairs.
fn a_block_takes_tile_after_tile(device: &Device) -> Outcome {
    let is_emulated = device.info().backend == Backend::Emulator;
    let small = Device::emulator_with(EmulatorOptions::default().multiprocessors(2));
    let (device, heads) = if is_emulated { (&small, [2, 1]) } else { (device, [64, 4]) };
    for (width, is_causal) in [(8, true), (72, true), (136, true), (72, false)] {
        Case {
            is_causal,
            kernel: Some("_wgmma"),
            splits: Some(1),
            ..Case::new(&[[530, 300]], heads, width)
        }
        .run::<bf16>(device)?;
    }
    Ok(())
}

fn scores_may_be_huge_or_all_zero(device: &Device) -> Outcome {
    for (kernel, scale) in
        KERNELS.into_iter().flat_map(|it| [0.0, 40.0, 3e9].map(|scale| (it, scale)))
    {
        let case = Case {
            kernel: Some(kernel),
            scale: Some(scale),
            is_causal: true,
            ..Case::new(&[[9, 400]], [1, 1], 8)
        };
        case.run::<half_t>(device)
            .and_then(|_| Case { splits: Some(3), ..case }.run::<half_t>(device))?;
    }
    Ok(())
}

fn the_bits_repeat(device: &Device) -> Outcome {
    let case = Case { splits: Some(37), ..Case::new(&[[1, 5000]], [2, 1], 16) };
    let bits = || case.run::<bf16>(device).map(bytemuck::cast_vec::<_, u16>);
    assert_eq!(bits()?, bits()?);
    Ok(())
}

fn the_default_choice_serves_any_lengths(device: &Device) -> Outcome {
    for lengths in [[1, 1], [0, 5], [5, 0], [1, 2000], [20, 70], [140, 140]] {
        Case { is_causal: true, ..Case::new(&[lengths], [4, 1], 24) }.run::<bf16>(device)?;
    }
    Ok(())
}

fn without_wgmma() -> Outcome {
    let device =
        |major, minor| Device::emulator_with(EmulatorOptions::default().capability(major, minor));
    for (major, minor) in [(8, 6), (12, 0)] {
        the_default_choice_serves_any_lengths(&device(major, minor))?;
    }
    let refusal = Case::new(&[[1, 1]], [1, 1], 8)
        .run::<half_t>(&device(7, 5))
        .map(drop)
        .unwrap_err()
        .to_string();
    assert!(refusal.starts_with("no attention kernel runs on compute capability 7.5"), "{refusal}");
    Ok(())
}

fn there_may_be_131072_keys(device: &Device) -> Outcome {
    for queries in [1, 130] {
        Case { is_causal: true, ..Case::new(&[[queries, 1 << 17]], [1, 1], 16) }
            .run::<bf16>(device)?;
    }
    Ok(())
}
