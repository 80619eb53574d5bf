//! What attention refuses, and the layouts that only its arguments can have.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    kernels::scores::{TELLING, Telling},
};
use falchion::{Attention, BatchAxis, Device, Layout, RotaryPairs, Strides, bf16, half_t};

pub(super) fn add(suite: &mut Suite) {
    add_tests!(suite.on_emulator: each_argument_is_checked, columns_split_into_heads);
    add_tests!(suite.on_both: inputs_may_repeat_their_elements);
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let (q, k, mut o) = (
        device.zeros::<bf16>((4, 3, 8))?,
        device.zeros::<bf16>((2, 5, 8))?,
        device.zeros::<bf16>((4, 3, 8))?,
    );
    let (halves, mut floats) =
        (device.zeros::<half_t>((2, 5, 8))?, device.zeros::<f32>((2, 5, 8))?);
    let (wide, list, foreign) = (
        device.zeros::<bf16>((4, 3, 264))?,
        device.zeros::<i32>((1, 2))?,
        Device::emulator().zeros::<i32>((1, 2))?,
    );
    let usual = || Attention::new(&q, &k, &k).heads(2, 1);
    for (attention, message) in [
        (Attention::new(&floats, &k, &k), "`q` is f32, and needs to be f16 or bf16"),
        (
            Attention::new(&wide, &k, &k),
            "`q` is 264 wide, and needs to be 8 to 256 wide, in steps of 8",
        ),
        (
            Attention::new(q.t(), &k, &k),
            "`q` is 3 wide, and needs to be 8 to 256 wide, in steps of 8",
        ),
        (Attention::new(&q, &k, &halves), "`v` is f16, and needs to be bf16"),
        (Attention::new(&q, &k, &q), "`v` is 4x3x8, and needs to be 2x5x8"),
        (Attention::new(&q, &k, &k), "`k` is 2x5x8, and needs to be 4x5x8"),
        (
            usual().heads(3, 1),
            "`q` is 4x3x8, and needs to be a batch of 3 heads for each sequence or page",
        ),
        (
            usual().heads(4, 3),
            "`heads` is 4 of queries on 3 of keys, and needs to be at least one of keys, and a multiple of that of queries",
        ),
        (
            usual().rotary(&list, RotaryPairs::Adjacent),
            "`rotary` is given, and needs to be with `appending`, and for halves with a width in steps of 16",
        ),
        (usual().window(0), "`window` is 0, and needs to be at least 1"),
        (usual().scale(f32::NAN), "`scale` is NaN, and needs to be from 0 to 1e38"),
        (usual().split_keys(0), "`split_keys` is 0, and needs to be from 1 to 128"),
        (
            usual().key_lengths(&k),
            "`key_lengths` is 2x5x8, and needs to be one row or one column of 2",
        ),
        (usual().key_lengths(&foreign), "the matrix belongs to another device or context"),
        (
            usual().page_table(list.t()),
            "`key_lengths` is not given, and needs to be given with a `page_table`",
        ),
        (usual().page_table(&list).key_lengths(&list), "`page_table` is 1x2, and needs to be 2x2"),
        (
            usual().key_offsets(&list).key_lengths(&list),
            "`key_offsets` cannot go with `key_lengths`",
        ),
        (usual().query_offsets(&list), "`q` is 4x3x8, and needs to be 2x3x8"),
    ] {
        assert_refused(attention.run(&mut o), message);
    }
    assert_refused(usual().run(&mut floats), "`o` is f32, and needs to be bf16");
    assert_refused(
        usual().log_sum_exp(&mut floats).run(&mut o),
        "`log_sum_exp` is 2x5x8, and needs to be 2x2x3",
    );
    let capped = Attention::new(&halves, &k, &k).score_mod(&TELLING, Telling { cap: 1.0 });
    assert_refused(capped.run(&mut o), "`q` is f16, and needs to be bf16");
    Ok(())
}

fn columns_split_into_heads(device: &Device) -> Outcome {
    let tokens = device.zeros::<bf16>((2, 5, 24))?;
    let heads = tokens.view().slice(.., 8..)?.split_columns(2)?.layout();
    assert_eq!((heads.shape(), heads.offset(3, 1, 2)), ((4, 5, 8).into(), 120 + 8 + 24 + 2));
    for parts in [0, 5] {
        let refusal = tokens.view().split_columns(parts).unwrap_err().to_string();
        assert!(refusal.contains(&format!("cannot be {parts} matrices")), "{refusal}");
    }
    Ok(())
}

/// One cache for two sequences, each of its two heads twice, and one row for all its keys.
fn inputs_may_repeat_their_elements(device: &Device) -> Outcome {
    let v = device.upload([1.0, 2.0].map(|it| [bf16::from_f32(it); 8]).as_flattened(), (2, 8))?;
    let (q, mut o) = (device.zeros::<bf16>((8, 70, 8))?, device.zeros::<bf16>((8, 70, 8))?);
    let axes = [0, 8, 0].map(|stride| BatchAxis { extent: 2, stride });
    for (axes, keys) in [(&axes[..], 1), (&axes[..2], 1), (&axes[..2], 3)] {
        let layout = Layout::strided((keys, 8), Strides { batch: 0, row: 0, column: 1 })
            .batched(axes)
            .ok_or("too many axes")?;
        let v = v.view_as(0, layout)?;
        Attention::new(&q, v, v).heads(4, layout.shape().batch / 2).run(&mut o)?;
        let expected = [1.0, 2.0, 1.0, 2.0].map(|it| vec![bf16::from_f32(it); 2 * 70 * 8]).concat();
        assert_eq!(o.download()?, expected);
    }
    Ok(())
}
