//! Each instruction and its model against one statement of what it does.
//!
//! The emulator could share a kernel's misunderstanding. These tests run the same kernel on both
//! backends, and hold both to values worked out here.

use crate::{
    harness::{Outcome, Suite, add_tests},
    kernels::{Io, basics, hopper},
};
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use falchion::{Device, DeviceError, Float, Matrix, bf16, half_t};
use falchion_arch::{Entry, GlobalPtr, matrix, tma::TensorMapSpec};
use falchion_array::Swizzle;
use falchion_numeric::tf32;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both: thread_indices, loads_and_stores, flags, discard, conversions);
    add_tests!(suite.on_gpu: the_ptx_of_another_kernel_is_refused);
    add_tests!(suite.on_hopper: cluster_indices, stmatrix, tma_loads, tma_rounds_to_tf32, tma_stores);
}

fn upload<T: Pod>(device: &Device, values: &[T]) -> Outcome<Matrix<f32>> {
    let words = pod_collect_to_vec(values);
    Ok(device.upload(&words, (1, words.len()))?)
}

fn pointer(words: &Matrix<f32>) -> GlobalPtr<u32> {
    GlobalPtr::new(words.view().address())
}

fn launch<P: Copy>(device: &Device, kernel: &'static Entry<P>, blocks: u32, params: &P) -> Outcome {
    let stream = device.default_stream();
    // SAFETY: each test sizes its buffers for its kernel, which the emulator confirms.
    unsafe { device.load(kernel)?.launch(&stream, [blocks, 1, 1], params) }?;
    Ok(stream.synchronize()?)
}

/// Runs a kernel on `input`, and gives the `len` values of its output, which starts as zeros.
fn run<I: Pod, O: Pod>(
    device: &Device,
    kernel: &'static Entry<Io>,
    blocks: u32,
    input: &[I],
    len: usize,
) -> Outcome<Vec<O>> {
    let (input, output) = (upload(device, input)?, upload(device, &vec![O::zeroed(); len])?);
    launch(device, kernel, blocks, &Io { input: pointer(&input), output: pointer(&output) })?;
    Ok(pod_collect_to_vec(&output.download()?))
}

/// PTX is found by name, and so a second kernel of that name gets the first one's.
fn the_ptx_of_another_kernel_is_refused(device: &Device) -> Outcome {
    falchion_arch::entry! { indices: basics::Widths; }
    device.load(&basics::indices)?;
    let refusal = device.load(&indices).err();
    assert!(matches!(refusal, Some(DeviceError::AnotherKernel { .. })), "{refusal:?}");
    Ok(())
}

fn thread_indices(device: &Device) -> Outcome {
    let found: Vec<[u32; 4]> = run(device, &basics::indices, 3, &[0u32], 3 * 96)?;
    let expected = (0..3 * 96).map(|i| [3, i % 32, i % 96 / 32, i % 96 / 32 * 32]);
    assert_eq!(found, expected.collect::<Vec<_>>());
    Ok(())
}

fn loads_and_stores(device: &Device) -> Outcome {
    let input: Vec<u8> = (0..1024).map(|i| (i % 251) as u8).collect();
    let found: Vec<u8> = run(device, &basics::widths, 1, &input, 7 * 1024)?;
    for (part, width) in found.chunks(1024).zip([1, 2, 4, 8, 16, 8, 16]) {
        assert!(part[..64 * width].chunks(width).eq(input[..64 * width].rchunks(width)), "{width}");
    }
    Ok(())
}

fn flags(device: &Device) -> Outcome {
    let found: Vec<u32> = run(device, &basics::relay, 4, &[0u32], 8)?;
    assert_eq!(found, [1, 1, 3, 1, 7, 1, 15, 1]);
    Ok(())
}

fn discard(device: &Device) -> Outcome {
    let found: Vec<u32> = run(device, &basics::discard, 1, &[0u32], 96)?;
    assert_eq!(found, Vec::from_iter((0..32).chain(1000..1032).chain(64..96)));
    Ok(())
}

/// Every 16-bit pattern is widened. Each value of either type is rounded from just below, on, and
/// just above the midpoint to its neighbour.
fn conversions(device: &Device) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    let input: Vec<[u32; 4]> = (0..6 << 16)
        .map(|i: u32| {
            let half = |bits: u32| half_t::from_bits(bits as u16).to_f32();
            let midpoint = if i >> 16 < 3 {
                i << 16 | 0x8000
            } else {
                half(i).midpoint(half(i + 1)).to_bits()
            };
            [
                midpoint.wrapping_add((i >> 16) % 3).wrapping_sub(1),
                random.u32(..),
                random.u32(..),
                i,
            ]
        })
        .collect();
    let found: Vec<[[u32; 4]; 2]> = run(device, &basics::conversions, 6 << 8, &input, input.len())?;
    // The payload of a NaN is the one thing that the two need not agree on.
    let numbers = |[[singles, halves, brains, _], wide]: [[u32; 4]; 2]| {
        let [half, brain]: [u16; 2] = bytemuck::cast(singles);
        let halves =
            [half, halves as u16, (halves >> 16) as u16].map(|it| half_t::from_bits(it).to_f32());
        let brains =
            [brain, brains as u16, (brains >> 16) as u16].map(|it| bf16::from_bits(it).to_f32());
        let all = halves.into_iter().chain(brains).chain(wide.map(f32::from_bits));
        all.map(|value| (!value.is_nan()).then_some(value.to_bits())).collect::<Vec<_>>()
    };
    for (input, found) in input.into_iter().zip(found) {
        assert_eq!(numbers(found), numbers(basics::conversions_of(input)), "of {input:x?}");
    }
    Ok(())
}

fn cluster_indices(device: &Device) -> Outcome {
    let found: Vec<[u32; 4]> = run(device, &hopper::cluster_indices, 6, &[0u32], 6 * 32)?;
    for (block, lanes) in (0..).zip(found.chunks(32)) {
        assert!(lanes.iter().all(|lane| lane[..3] == [block % 2, block / 2, 3]), "{lanes:?}");
        assert_eq!(lanes.iter().map(|lane| lane[3]).sum::<u32>(), 1);
    }
    Ok(())
}

fn stmatrix(device: &Device) -> Outcome {
    let input: Vec<u16> = (0..256).collect();
    let found: Vec<[[u16; 8]; 32]> = run(device, &hopper::store_matrices, 2, &input, 2)?;
    for value in input {
        let (lane, which, half) = (value / 8, value as usize % 8 / 2, value as usize % 2);
        let (row, column) = matrix::fragment_position(lane.into());
        let (row, column) = (row as usize, column as usize + half);
        assert_eq!(found[0][31 - (8 * which + row)][column], value);
        assert_eq!(found[1][31 - (8 * which + column)][row], value, "transposed");
    }
    Ok(())
}

/// Tiles of 16 rows in each swizzle: inside a 2x21x75 tensor of 16-bit elements whose rows are
/// padded to 80, over its edges, and outside it.
fn tiles(address: u64) -> impl Iterator<Item = (TensorMapSpec, [u32; 3])> {
    let swizzles = [Swizzle::None, Swizzle::Bytes32, Swizzle::Bytes64, Swizzle::Bytes128];
    swizzles.into_iter().flat_map(move |swizzle| {
        let (extents, strides, tile) =
            ([75, 21, 2], [160, 21 * 160], [swizzle.row_bytes() / 2, 16]);
        let spec = TensorMapSpec {
            address,
            element_bytes: 2,
            rounds_to_tf32: false,
            extents,
            strides,
            tile,
            swizzle,
        };
        [[8, 3, 0], [72, 12, 1], [0, 32, 1]].map(|at| (spec, at))
    })
}

const TENSOR_LEN: usize = 2 * 21 * 80;

/// For each element of a tile in shared memory, its index in the tensor, if it has one when rows
/// are this long.
fn sources(
    spec: &TensorMapSpec,
    [x, y, z]: [u32; 3],
    row: u32,
) -> impl Iterator<Item = Option<usize>> {
    (0..spec.tile_bytes() as u32 / 2).map(move |index| {
        let index = spec.swizzle.apply(2 * index) / 2;
        let (x, y) = (x + index % spec.tile[0], y + index / spec.tile[0]);
        (x < row && y < 21).then_some(((z * 21 + y) * 80 + x) as usize)
    })
}

fn tile_copy(
    device: &Device,
    spec: &TensorMapSpec,
    at: [u32; 3],
    raw: &Matrix<f32>,
) -> Outcome<hopper::TileCopy> {
    let (map, words) = (device.encode_tensor_map(spec)?, spec.tile_bytes() as u32 / 4);
    Ok(hopper::TileCopy { map, raw: pointer(raw), at, words })
}

fn tma_loads(device: &Device) -> Outcome {
    let values: Vec<u16> = (1..=TENSOR_LEN as u16).collect();
    let tensor = upload(device, &values)?;
    for (spec, at) in tiles(tensor.view().address()) {
        let raw = upload(device, &vec![0xFFu8; 4 * spec.tile_bytes()])?;
        launch(device, &hopper::load_tile, 2, &tile_copy(device, &spec, at, &raw)?)?;
        let tile: Vec<_> =
            sources(&spec, at, 75).map(|source| source.map_or(0, |i| values[i])).collect();
        assert_eq!(cast_slice::<_, u16>(&raw.download()?), tile.repeat(4), "{spec:?} at {at:?}");
    }
    Ok(())
}

fn tma_rounds_to_tf32(device: &Device) -> Outcome {
    let starts =
        [1.0, -3.0, f32::MIN_POSITIVE / 4.0, 0.0].map(f32::to_bits).map(|bits| bits + 0x1000 - 1);
    let starts = starts.into_iter().chain([f32::MAX.to_bits() - 0x3000]);
    // Below, on and above a tie, with an even and an odd bit before it.
    let around = |start: u32| {
        [0, 1, 2, 0x1000, 0x2000, 0x2001, 0x2002, 0x3000].map(|step| f32::from_bits(start + step))
    };
    let values: Vec<_> =
        starts.flat_map(around).chain([f32::INFINITY, f32::NEG_INFINITY, -0.0, 0.0]).collect();
    let (tensor, raw, len) =
        (upload(device, &values)?, upload(device, &values.repeat(4))?, values.len() as u32);
    let spec = TensorMapSpec {
        address: tensor.view().address(),
        element_bytes: 4,
        rounds_to_tf32: true,
        extents: [len, 1, 1],
        strides: [16; 2],
        tile: [len, 1],
        swizzle: Swizzle::None,
    };
    launch(device, &hopper::load_tile, 2, &tile_copy(device, &spec, [0; 3], &raw)?)?;
    let wrong = values
        .iter()
        .zip(raw.download()?)
        .map(|(&value, found)| [value, found, tf32::round_from(value).as_f32()].map(f32::to_bits));
    let wrong: Vec<_> = wrong.filter(|[_, found, expected]| found != expected).collect();
    assert!(wrong.is_empty(), "given, found and expected: {wrong:08x?}");
    Ok(())
}

fn tma_stores(device: &Device) -> Outcome {
    let values: Vec<u16> = (1..=2 * hopper::TILE_WORDS as u16).collect();
    let (raw, mut tensor) = (upload(device, &values)?, upload(device, &[0u16; TENSOR_LEN])?);
    for (spec, at) in tiles(tensor.view().address()) {
        tensor.write(&[0.0; TENSOR_LEN / 2])?;
        launch(device, &hopper::store_tile, 1, &tile_copy(device, &spec, at, &raw)?)?;
        let mut expected = [0; TENSOR_LEN];
        // The padding shares a 16-byte unit with the end of the row, and so is written too.
        for (source, &value) in sources(&spec, at, 80).zip(&values) {
            source.into_iter().for_each(|index| expected[index] = value);
        }
        let found = tensor.download()?;
        let wrong = cast_slice::<_, u16>(&found).iter().zip(expected).position(|(&a, b)| a != b);
        assert_eq!(wrong.map(|index| (index / 80, index % 80)), None, "{spec:?} at {at:?}");
    }
    Ok(())
}
