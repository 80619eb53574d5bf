//! From floats or codes to a quantised matrix, and back.

use super::weight::{Form, Zero};
use crate::harness::{Outcome, Suite, add_tests, assert_refused};
use falchion::{Codes, Device, Gemm, Layout, QuantisedMatrix, Scheme, bf16, half_t};
use falchion_gemm_device::BlockType;
use falchion_reference::normal;

pub(super) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both:
        rounding_is_to_the_nearest_code,
        stored_codes_keep_their_values,
        weights_may_pass_the_range_of_the_activations,
        zeros_stay_zeros_and_a_nan_stays_in_its_row,
    );
    add_tests!(suite.on_emulator: four_bits_take_little_more_than_their_file, each_scheme_is_checked);
}

/// Runs the kernel of each source.
pub(crate) fn run_once(device: &Device) -> Outcome {
    let block = [&half_t::from_f32(0.5).to_le_bytes()[..], &[3; 32]].concat();
    let blocks = QuantisedMatrix::from_blocks(device, &block, BlockType::Q8_0, (1, 32).into())?;
    let floats = blocks.view().expand::<f32>()?;
    let rounded = QuantisedMatrix::quantise(&floats, Scheme::new(Codes::E2m1))?;
    assert_eq!(rounded.view().expand::<f32>()?.download()?, [1.5; 32]);
    Ok(())
}

fn rounding_is_to_the_nearest_code(device: &Device) -> Outcome {
    let (shape, of) = ((2, 19, 200), Scheme::new);
    let values = normal::<f32>(2 * 19 * 200, 1);
    let floats = device.upload(&values, shape)?;
    // Each with its group, and the most that a value is missed by, in the largest magnitude of that.
    for (scheme, group, error) in [
        (of(Codes::Int4), 200, 1.0 / 14.0),
        (of(Codes::Int4).group(128).zero_points(), 128, 1.0 / 15.0),
        (of(Codes::Int8).group(20), 20, 1.0 / 254.0),
        (of(Codes::Int8).group(48).zero_points(), 48, 1.0 / 255.0),
        (of(Codes::E2m1).group(32), 32, 1.0 / 4.0),
        (of(Codes::E4m3).group(16), 16, 1.0 / 28.0),
    ] {
        for layout in [Layout::row_major(shape), Layout::column_major(shape)] {
            let matrix = QuantisedMatrix::quantise(floats.view_as(0, layout)?, scheme)?;
            assert_eq!(matrix.layout(), scheme.layout(shape)?);
            let (found, mut worst) = (matrix.view().expand::<f32>()?.download()?, 0f32);
            for (row, found) in found.chunks(200).enumerate() {
                let given =
                    Vec::from_iter((0..200).map(|k| values[layout.offset(row / 19, row % 19, k)]));
                for (found, given) in found.chunks(group).zip(given.chunks(group)) {
                    let largest = given.iter().fold(0f32, |most, it| most.max(it.abs()));
                    worst = found
                        .iter()
                        .zip(given)
                        .fold(worst, |it, (a, b)| it.max((a - b).abs() / largest));
                }
            }
            // A scale has 11 bits, so the last code may fall short of the largest value.
            assert!(0.8 * error < worst && worst < error + 1e-3, "{worst} for {scheme:?}");
        }
    }
    Ok(())
}

fn stored_codes_keep_their_values(device: &Device) -> Outcome {
    for codes in [Codes::Int4, Codes::Int8] {
        let form = Form { has_act_order: true, ..Form::new(codes, Zero::Whole, 40) };
        let weight = form.random(device, (2, 17, 100), 1)?;
        assert_eq!(weight.matrix.view().expand::<f32>()?.download()?, weight.values);
    }
    Ok(())
}

fn weights_may_pass_the_range_of_the_activations(device: &Device) -> Outcome {
    let sizes = [2f32.powi(60), 8192.0, 2f32.powi(-60)];
    let values = sizes.map(|size| [[7.0 * size; 32], [-7.0 * size / 1024.0; 32]]);
    let floats = device.upload(values.as_flattened().as_flattened(), (3, 64))?;
    let weight = QuantisedMatrix::quantise(&floats, Scheme::new(Codes::Int4).group(32))?;
    let (x, mut d) = (device.upload(&[half_t::ONE; 64], (1, 64))?, device.zeros::<f32>((1, 3))?);
    Gemm::new(&x, weight.t()).run(&mut d)?;
    assert_eq!(d.download()?, sizes.map(|size| 224.0 * size * (1023.0 / 1024.0)));
    Ok(())
}

fn zeros_stay_zeros_and_a_nan_stays_in_its_row(device: &Device) -> Outcome {
    let mut rows = [[0f32; 32]; 4];
    (rows[1][20], rows[2][3], rows[3][30]) = (f32::NAN, f32::INFINITY, 105.0);
    let (floats, x) =
        (device.upload(rows.as_flattened(), (4, 32))?, device.upload(&[bf16::ONE; 32], (1, 32))?);
    for scheme in [Scheme::new(Codes::Int4), Scheme::new(Codes::Int4).group(16).zero_points()] {
        let mut d = device.zeros::<f32>((1, 4))?;
        Gemm::new(&x, QuantisedMatrix::quantise(&floats, scheme)?.t()).run(&mut d)?;
        assert_eq!(format!("{:?}", d.download()?), "[0.0, NaN, NaN, 105.0]", "{scheme:?}");
    }
    Ok(())
}

fn four_bits_take_little_more_than_their_file(_: &Device) -> Outcome {
    let int4 = Scheme::new(Codes::Int4);
    // The bits for each value of GPTQ, Q4_0, Q4_K and MXFP4.
    for (scheme, bits) in [
        (int4.group(128).zero_points(), 4.0 + 20.0 / 128.0),
        (int4.group(32), 4.5),
        (int4.group(32).zero_points(), 4.5),
        (Scheme::new(Codes::E2m1).group(32), 4.25),
    ] {
        for (n, k) in [(4096, 4096), (576, 1536)] {
            let ratio = 64.0 * scheme.layout((n, k))?.words() as f64 / (bits * (n * k) as f64);
            assert!((1.0..1.15).contains(&ratio), "{ratio} for {scheme:?}");
        }
    }
    Ok(())
}

fn each_scheme_is_checked(device: &Device) -> Outcome {
    let (floats, int4) = (device.zeros::<f32>((2, 64))?, Scheme::new(Codes::Int4));
    assert_refused(
        QuantisedMatrix::quantise(&floats, int4.group(0)),
        "a group has 0 columns, and needs at least 16, or the whole row",
    );
    assert_refused(
        QuantisedMatrix::quantise(&floats, Scheme::new(Codes::E4m3).zero_points()),
        "only integers have zero points, and the codes are e4m3",
    );
    assert_refused(
        QuantisedMatrix::quantise(&device.zeros::<i8>((2, 64))?, int4),
        "a quantised matrix is made from, and expands to, f16 or bf16 or f32: not s8",
    );
    assert_refused(
        QuantisedMatrix::from_blocks(device, &[0; 35], BlockType::Q4_0, (2, 32).into()),
        "the weight's blocks do not make up its shape",
    );
    assert!(
        int4.layout((1, 1 << 28)).is_err_and(|it| it.to_string().contains("at most 2^27 columns"))
    );
    Ok(())
}
