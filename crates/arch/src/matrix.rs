//! Moving 8x8 matrices of 16-bit values between a warp's registers and shared memory.

use crate::SharedPtr;

/// The row, and the first of the two columns, that `lane` holds of an 8x8 matrix.
#[inline(always)]
pub const fn fragment_position(lane: u32) -> (u32, u32) {
    (lane / 4, lane % 4 * 2)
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
    falchion_numeric::by_target! {
        gpu: ptx!(
            "stmatrix.sync.aligned.m8n8.x4.shared.b16 [{}], {{{}, {}, {}, {}}};",
            in(reg32) row.address(),
            in(reg32) pairs[0], in(reg32) pairs[1], in(reg32) pairs[2], in(reg32) pairs[3]
        ),
        cpu: {
            use falchion_emulator::{Group, rendezvous};
            rendezvous(Group::Warp, "its warp", &mut (row.address(), pairs), |warp, lanes| {
                for (lane, (_, pairs)) in lanes.iter().map(|lane| &**lane).enumerate() {
                    let (row, column) = fragment_position(lane as u32);
                    let mut cx = warp.member(lane);
                    for (matrix, pair) in pairs.iter().enumerate() {
                        let address = lanes[8 * matrix + row as usize].0;
                        cx.check_alignment(address.into(), 16)?;
                        cx.write_shared(None, address + 2 * column, &pair.to_le_bytes())?;
                    }
                }
                Ok(())
            })
        },
    }
}
