//! Steps that first write their tokens to a cache.

use super::exact::{firsts, rows};
use crate::harness::{Outcome, Suite, add_tests};
use falchion::{Attention, Device, RotaryPairs, bf16, half_t};
use falchion_reference::normal;

pub(super) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both: new_tokens_go_to_their_places, rotary_embedding_turns_the_queries_and_the_new_keys);
}

/// The second sequence has a token more than its length, and the third a page that is none.
pub(super) fn new_tokens_go_to_their_places(device: &Device) -> Outcome {
    let (q, mut o) = (device.zeros::<bf16>((6, 8))?, device.zeros::<bf16>((6, 8))?);
    let (k, v) = (
        rows(device, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 1)?,
        rows(device, &[10.0, 16.0, 30.0, 40.0, 50.0, 60.0], 1)?,
    );
    let (offsets, lengths) =
        (device.upload(&[0, 2, 4, 5], (1, 4))?, device.upload(&[3, 1, 1], (1, 3))?);
    let table = device.upload(&[2, 0, 1, 9, 3, 9], (3, 2))?;
    let (mut keys, mut values) = (rows(device, &[-1.0; 6], 3)?, rows(device, &[-2.0; 6], 3)?);
    let attention = Attention::appending(&q, [&k, &v], [&mut keys, &mut values]).causal(true);
    let attention = attention.query_offsets(&offsets).page_table(&table).key_lengths(&lengths);
    attention.kernel("attention_bf16_64_mma").run(&mut o)?;
    assert_eq!(firsts(&keys)?, [2.0, -1.0, 4.0, -1.0, -1.0, 1.0]);
    assert_eq!(firsts(&values)?, [16.0, -2.0, 40.0, -2.0, -2.0, 10.0]);
    assert_eq!(firsts(&o)?, [4.0, 8.0, 0.0, 40.0, 0.0, 0.0]);

    // Two heads of two sequences, without pages, and with the kernel that it chooses.
    let (q, mut o, new) = (
        device.zeros::<bf16>((4, 1, 8))?,
        device.zeros::<bf16>((4, 1, 8))?,
        rows(device, &[2.0, 4.0, 6.0, 8.0], 4)?,
    );
    let (mut keys, mut values, lengths) =
        (rows(device, &[0.0; 8], 4)?, rows(device, &[0.0; 8], 4)?, device.upload(&[2, 1], (1, 2))?);
    Attention::appending(&q, [&new, &new], [&mut keys, &mut values])
        .heads(2, 2)
        .key_lengths(&lengths)
        .run(&mut o)?;
    assert_eq!(
        (firsts(&keys)?, firsts(&o)?),
        (vec![0.0, 2.0, 0.0, 4.0, 6.0, 0.0, 8.0, 0.0], vec![1.0, 2.0, 6.0, 8.0])
    );
    Ok(())
}

/// Two tokens at the end of a long cache. The reference gives attention what has been turned on the host.
fn rotary_embedding_turns_the_queries_and_the_new_keys(device: &Device) -> Outcome {
    let (width, keys) = (32, 3000);
    let frequencies = Vec::from_iter((0..width / 2).map(|it| 0.7f32.powi(it as i32)));
    let (on_device, length) =
        (device.upload(&frequencies, (1, width / 2))?, device.upload(&[keys as i32], (1, 1))?);
    let tokens = normal::<half_t>(3 * 2 * width, 1);
    for pairs in [RotaryPairs::Halves, RotaryPairs::Adjacent] {
        let turned = Vec::from_iter((0..tokens.len()).map(|at| {
            let (column, apart) =
                (at % width, if pairs == RotaryPairs::Halves { width / 2 } else { 1 });
            let pair = if apart == 1 { column / 2 } else { column % apart };
            let (sine, cosine) =
                f64::from((keys - 2 + at / width % 2) as f32 * frequencies[pair]).sin_cos();
            let other = tokens[at ^ apart].to_f64() * if column & apart == 0 { -1.0 } else { 1.0 };
            half_t::from_f64(tokens[at].to_f64() * cosine + other * sine)
        }));
        let mut results = Vec::new();
        for (tokens, turns) in [(&tokens, true), (&turned, false)] {
            let (tokens, mut o) =
                (device.upload(tokens, (3, 2, width))?, device.zeros::<half_t>((2, 2, width))?);
            let (mut k, mut v) =
                (device.zeros::<half_t>((keys, width))?, device.zeros::<half_t>((keys, width))?);
            let (values, q) =
                (device.upload(&turned[..2 * width], (2, width))?, tokens.view().slice_batch(..2)?);
            let step = Attention::appending(
                q,
                [tokens.view().slice_batch(2..)?, values.view()],
                [&mut k, &mut v],
            );
            let step = step.heads(2, 1).key_lengths(&length).window(3);
            if turns { step.rotary(&on_device, pairs) } else { step }.run(&mut o)?;
            results.push([o.download()?, k.download()?, v.download()?].concat());
        }
        let error =
            results[0].iter().zip(&results[1]).map(|(a, b)| (a.to_f32() - b.to_f32()).abs());
        assert!(error.clone().all(|it| it < 4e-3), "{pairs:?}: {}", error.fold(0.0, f32::max));
    }
    Ok(())
}
