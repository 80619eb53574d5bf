//! Tensor maps in the driver's form.

use super::api::{AlignedMap, Api};
use crate::{error::Result, info::DeviceInfo, version::DriverVersion};
use falchion_arch::tma::{TensorMap, TensorMapSpec};
use falchion_array::Swizzle;

pub(super) fn encode(api: &Api, device: &DeviceInfo, spec: &TensorMapSpec) -> Result<TensorMap> {
    // With 256, L2 moves up to half as much again, and rows that straddle its lines suffer most.
    const PROMOTE_TO_128_BYTES: u32 = 2;
    const TF32: u32 = 11;
    // Otherwise TMA only moves the bytes, so an unsigned type of the right width will do.
    let element = match spec.element_bytes {
        _ if spec.rounds_to_tf32 => TF32,
        1 => 0,
        2 => 1,
        4 => 2,
        _ => 4,
    };
    // The driver counts 0 for none, and 1 to 3 for rows of 32 to 128 bytes.
    let swizzle = match spec.swizzle {
        Swizzle::None => 0,
        swizzle => (swizzle.row_bytes() / 16).ilog2(),
    };
    let mut map = AlignedMap(bytemuck::Zeroable::zeroed());
    let (extents, tile) = (spec.extents.map(u64::from), [spec.tile[0], spec.tile[1], 1]);
    // SAFETY: the arrays have the lengths that rank 3 asks for, and the address is not used.
    unsafe {
        api.cuTensorMapEncodeTiled(
            &mut map,
            element,
            3,
            spec.address,
            extents.as_ptr(),
            spec.strides.as_ptr(),
            tile.as_ptr(),
            [1; 3].as_ptr(),
            0,
            swizzle,
            PROMOTE_TO_128_BYTES,
            0,
        )
    }?;
    if is_wrongly_marked_large(device, spec) {
        let words: &mut [u64] = bytemuck::cast_slice_mut(bytemuck::bytes_of_mut(&mut map.0));
        words[1] &= !(1 << 21);
    }
    Ok(map.0)
}

/// Drivers up to 13.1 may mark a tensor with gaps as one of 128 KiB or more when it spans less.
/// From Blackwell on, TMA then fetches past its end, and faults.
fn is_wrongly_marked_large(device: &DeviceInfo, spec: &TensorMapSpec) -> bool {
    let [columns, rows, matrices] = spec.extents.map(u128::from);
    let [row, matrix] = spec.strides.map(u128::from);
    let span =
        columns * u128::from(spec.element_bytes) + (rows - 1) * row + (matrices - 1) * matrix;
    device.capability.major >= 10
        && device.driver <= DriverVersion { major: 13, minor: 1 }
        && span < 128 << 10
}

pub(super) fn readdress(api: &Api, map: &mut TensorMap, address: u64) -> Result<()> {
    let mut aligned = AlignedMap(*map);
    api.cuTensorMapReplaceAddress(&mut aligned, address)?;
    *map = aligned.0;
    Ok(())
}
