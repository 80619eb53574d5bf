//! Files that each format's own package wrote and decoded, by `tests/packages/write.py`.

use crate::folder::Folder;
use falchion_formats::{Checkpoint, Dtype, Result, Weight, WeightError};
use falchion_runtime::Device;
use std::{
    fs,
    path::{Path, PathBuf},
};

fn written(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/packages").join(name)
}

#[test]
fn every_format_gives_the_very_values_of_its_package() {
    let ggml = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "MXFP4"];
    let ggml = ggml.map(|name| (format!("{name}.gguf"), format!("GGUF, {name}")));
    let others = [
        ("gptq-2", "GPTQ, 2 bits, in groups of 32"),
        ("gptq-4-act-order", "GPTQ, 4 bits, in groups of 32, with act-order"),
        ("gptq-8", "GPTQ, 8 bits, in groups of 32"),
        ("awq", "AWQ, 4 bits, in groups of 32"),
        ("compressed-4", "compressed-tensors, 4 bits, in groups of 32"),
        ("compressed-4-zero-points", "compressed-tensors, 4 bits, in groups of 32"),
        ("compressed-8-channel", "compressed-tensors, 8 bits, in groups of 61"),
        ("compressed-fp8-block", "compressed-tensors, e4m3, in blocks of 24x40"),
        ("compressed-mxfp4", "MXFP4, e2m1, in groups of 32"),
        ("fp8", "fp8, e4m3, in blocks of 16x32"),
        ("fp8-exponents", "fp8, e4m3, in blocks of 16x32"),
        ("gpt-oss", "MXFP4, e2m1, in groups of 32"),
    ];
    for (file, form) in ggml.into_iter().chain(others.map(|(a, b)| (a.into(), b.into()))) {
        let checkpoint = Checkpoint::open(written(&file)).unwrap();
        let [weight, decoded] = ["l", "decoded"].map(|name| checkpoint.tensor(name).unwrap());
        assert_eq!(weight.quantisation().unwrap().to_string(), form);
        assert_eq!((weight.dtype(), weight.shape()), (Dtype::F32, decoded.shape()), "{file}");
        assert!(weight.read::<f32>().unwrap() == decoded.read::<f32>().unwrap(), "{file}");

        // A prepared scale or offset has the 11 bits of f16.
        let Weight::Quantised(prepared) = checkpoint.weight(&Device::emulator(), "l").unwrap()
        else {
            panic!("{file} is decoded");
        };
        let (found, expected) =
            (prepared.view().expand::<f32>().unwrap(), decoded.read::<f32>().unwrap());
        let (found, k) = (found.download().unwrap(), prepared.shape().columns);
        for (found, expected) in found.chunks(k).zip(expected.chunks(k)) {
            let largest = expected.iter().fold(0f32, |most, it| most.max(it.abs()));
            let has_offsets = ["_1", "4_K", "5_K"].iter().any(|it| file.contains(it));
            for (found, expected) in found.iter().zip(expected) {
                let size = if has_offsets { 2.0 * largest } else { expected.abs() };
                assert!(
                    (found - expected).abs() <= size / 2048.0,
                    "{found} for {expected} in {file}"
                );
            }
        }
    }
}

#[test]
fn a_plain_tensor_of_a_gguf_file_keeps_its_type() {
    let checkpoint = Checkpoint::open(written("BF16.gguf")).unwrap();
    let [weight, decoded] = ["l.weight", "decoded"].map(|name| checkpoint.tensor(name).unwrap());
    assert_eq!((weight.dtype(), weight.shape()), (Dtype::Bf16, &[2, 512][..]));
    assert_eq!(weight.read::<f32>().unwrap(), decoded.read::<f32>().unwrap());
}

fn read_layer(path: &Path) -> Result<Vec<f32>> {
    Checkpoint::open(path)?.tensor("l")?.read()
}

/// Whatever can be read can be prepared, or is refused without a fault.
fn prepare_layer(path: &Path) {
    let outcome = Checkpoint::open(path).unwrap().weight(&Device::emulator(), "l");
    assert!(!matches!(outcome, Err(WeightError::Device(_))), "{outcome:?}");
}

#[test]
fn a_gguf_file_that_is_cut_anywhere_before_its_weight_ends_is_refused() {
    let (folder, whole) = (Folder::new(), fs::read(written("Q4_K.gguf")).unwrap());
    for length in 4..whole.len() - 2 * 512 * size_of::<f32>() {
        folder.write("m", &whole[..length]);
        let error = read_layer(&folder.path("m")).unwrap_err().to_string();
        assert!(error.contains("truncated"), "{length}: {error}");
    }
}

/// A panic, a hang or an allocation by a false count would end the test.
#[test]
fn damaged_gguf_headers_are_refused_or_read_within_the_file() {
    let (folder, whole) = (Folder::new(), fs::read(written("Q6_K.gguf")).unwrap());
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    let numbers = [0, 1, 2, 8, 9, 12, 39, 255, 1 << 31, 1 << 32, 1 << 61, 1 << 63, u64::MAX];
    for _ in 0..20_000 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..4) {
            let (at, width) = (random.usize(4..300), random.choice([1, 4, 8]).unwrap());
            let number = random.choice(numbers).unwrap().to_le_bytes();
            bytes[at..at + width].copy_from_slice(&number[..width]);
        }
        folder.write("m", bytes);
        match read_layer(&folder.path("m")) {
            Ok(values) => assert!(values.len() <= 2 * whole.len()),
            Err(_) => refused += 1,
        }
    }
    assert!((1_000..19_900).contains(&refused), "{refused}");
}

/// The same for the numbers of a configuration, and for a `weight_shape` or a `g_idx`.
#[test]
fn damaged_settings_are_refused_or_read_within_the_file() {
    let (folder, mut random, mut refused) = (Folder::new(), fastrand::Rng::with_seed(2), 0);
    let numbers = [-1, 0, 1, 2, 3, 4, 8, 31, 33, 64, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
    for name in
        ["gptq-4-act-order", "awq", "compressed-4-zero-points", "compressed-fp8-block", "fp8"]
    {
        let config = fs::read_to_string(written(name).join("config.json")).unwrap();
        let whole = fs::read(written(name).join("model.safetensors")).unwrap();
        let digits: Vec<_> = config.match_indices(char::is_numeric).map(|(at, _)| at).collect();
        let tensors = safetensors::SafeTensors::deserialize(&whole).unwrap().tensors();
        let mut starts: Vec<_> =
            tensors.iter().map(|it| it.1.data().as_ptr().addr() - whole.as_ptr().addr()).collect();
        starts.sort();
        for _ in 0..500 {
            let (mut config, mut bytes) = (config.clone(), whole.clone());
            let number = random.choice(numbers).unwrap();
            if random.bool() {
                let at = *random.choice(&digits).unwrap();
                config.replace_range(at..=at, &number.to_string());
            } else {
                let at = random.choice(&starts).unwrap() + 8 * random.usize(..2);
                bytes[at..at + 8].copy_from_slice(&number.to_le_bytes());
            }
            folder.write("config.json", config);
            folder.write("m", bytes);
            match read_layer(&folder.path("m")) {
                Ok(values) => {
                    assert!(values.len() <= 32 * 64);
                    prepare_layer(&folder.path("m"));
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!((500..2_400).contains(&refused), "{refused}");
}
