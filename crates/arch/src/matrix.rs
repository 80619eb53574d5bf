//! Moving 8x8 matrices of 16-bit values between a warp's registers and shared memory.

use crate::SharedPtr;
use falchion_numeric::by_target;
#[cfg(not(target_arch = "nvptx64"))]
use {
    crate::tensor_core::model::check_whole,
    falchion_emulator::{Group, rendezvous},
};

/// The row, and the first of the two columns, that `lane` holds of an 8x8 matrix.
#[inline(always)]
pub const fn fragment_position(lane: u32) -> (u32, u32) {
    (lane / 4, lane % 4 * 2)
}

#[cfg(target_arch = "nvptx64")]
macro_rules! ldmatrix {
    ($modifier:literal, $row:ident) => {{
        let mut pairs = [0; N];
        match N {
            1 => ldmatrix!(1, $modifier, $row, pairs),
            2 => ldmatrix!(2, $modifier, $row, pairs),
            _ => ldmatrix!(4, $modifier, $row, pairs),
        }
        pairs
    }};
    ($count:tt, $modifier:literal, $row:ident, $pairs:ident) => {
        vector_ptx!(
            concat!(
                "ldmatrix.sync.aligned.m8n8.x", $count, $modifier, ".shared.b16 ",
                vector!($count), ", [{}];"
            ),
            out(reg32) $pairs[..$count], in(reg32) $row.address(),
        )
    };
}

#[cfg(target_arch = "nvptx64")]
macro_rules! stmatrix {
    ($modifier:literal, $row:ident, $pairs:ident) => {
        vector_ptx!(
            concat!("stmatrix.sync.aligned.m8n8.x4", $modifier, ".shared.b16 [{}], ", vector!(4), ";"),
            in(reg32) $row.address(), in(reg32) $pairs[..4],
        )
    };
}

/// Loads `N` matrices: 1, 2 or 4. Lane `8 * m + r` says where `row` `r` of matrix `m` is, and
/// element `m` of the result is what each lane holds of it, at its [`fragment_position`].
///
/// # Safety
/// The whole warp makes this call, and no write races with it. Each row is in bounds and aligned to
/// 16 bytes. Turing asks that of the lanes beyond `8 * N` too, though it loads nothing for them.
#[inline(always)]
#[track_caller]
pub unsafe fn load<const N: usize>(row: SharedPtr<[u16; 8]>) -> [u32; N] {
    const { check_count(N) };
    by_target! {
        gpu: ldmatrix!("", row),
        cpu: load_model(row, |matrix, row, column| matrix[row][column]),
    }
}

/// As [`load`], with each matrix transposed: a lane's pair comes from one column of two rows.
///
/// # Safety
/// As for [`load`].
#[inline(always)]
#[track_caller]
pub unsafe fn load_transposed<const N: usize>(row: SharedPtr<[u16; 8]>) -> [u32; N] {
    const { check_count(N) };
    by_target! {
        gpu: ldmatrix!(".trans", row),
        cpu: load_model(row, |matrix, row, column| matrix[column][row]),
    }
}

const fn check_count(matrices: usize) {
    assert!(matches!(matrices, 1 | 2 | 4), "one instruction loads 1, 2 or 4 matrices");
}

#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
fn load_model<const N: usize>(
    row: SharedPtr<[u16; 8]>,
    element: impl Fn(&[[u16; 8]; 8], usize, usize) -> u16,
) -> [u32; N] {
    let mut mine = (row.address(), [0; N]);
    rendezvous(Group::Warp, "its warp", &mut mine, |warp, lanes| {
        check_whole(warp, lanes.len())?;
        for (lane, operands) in lanes.iter().enumerate() {
            warp.member(lane).check_alignment(operands.0.into(), 16)?;
        }
        for index in 0..N {
            let mut matrix = [[0; 8]; 8];
            for (row, elements) in matrix.iter_mut().enumerate() {
                // Several lanes receive parts of a row. One reads for them all, and it is never
                // the lane that named the row, which would hide a missing barrier.
                let mut reader = warp.member((8 * index + row + 13) % 32);
                let bytes = bytemuck::bytes_of_mut(elements);
                reader.read_shared(None, lanes[8 * index + row].0, bytes)?;
            }
            for (lane, operands) in (0..).zip(&mut *lanes) {
                let (row, column) = fragment_position(lane);
                let pair = [0, 1].map(|i| element(&matrix, row as usize, column as usize + i));
                operands.1[index] = bytemuck::cast(pair);
            }
        }
        Ok(())
    });
    mine.1
}

/// Stores four matrices. Lane `8 * m + r` says where `row` `r` of matrix `m` goes, and `pairs[m]`
/// is what each lane holds of it, at its [`fragment_position`]. Needs sm_90.
///
/// # Safety
/// The whole warp makes this call. Each row is in bounds and aligned to 16 bytes, and no access
/// races with the store; another lane may read it only after a [`warp::sync`](crate::warp::sync).
#[inline(always)]
#[track_caller]
pub unsafe fn store_x4(row: SharedPtr<[u16; 8]>, pairs: [u32; 4]) {
    by_target! {
        gpu: stmatrix!("", row, pairs),
        cpu: store_model(row, pairs, |row, column| (row, column)),
    }
}

/// As [`store_x4`], with each matrix transposed: a lane's pair goes to one column of two rows.
///
/// # Safety
/// As for [`store_x4`].
#[inline(always)]
#[track_caller]
pub unsafe fn store_x4_transposed(row: SharedPtr<[u16; 8]>, pairs: [u32; 4]) {
    by_target! {
        gpu: stmatrix!(".trans", row, pairs),
        cpu: store_model(row, pairs, |row, column| (column, row)),
    }
}

#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
fn store_model(row: SharedPtr<[u16; 8]>, pairs: [u32; 4], place: impl Fn(u32, u32) -> (u32, u32)) {
    rendezvous(Group::Warp, "its warp", &mut (row.address(), pairs), |warp, lanes| {
        check_whole(warp, lanes.len())?;
        for (lane, matrix) in (0..32).flat_map(|lane| (0..4).map(move |matrix| (lane, matrix))) {
            let (row, column) = fragment_position(lane);
            let pair = [column, column + 1].map(|column| {
                let (row, column) = place(row, column);
                (lanes[(4 * row + column / 2) as usize].1[matrix] >> (column % 2 * 16)) as u16
            });
            let (mut cx, address) =
                (warp.member(lane as usize), lanes[8 * matrix + row as usize].0);
            cx.check_alignment(address.into(), 16)?;
            cx.write_shared(None, address + 2 * column, bytemuck::bytes_of(&pair))?;
        }
        Ok(())
    });
}
