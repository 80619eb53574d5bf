//! Rotary embedding, in which each column turns with the one half a head away.

use bytemuck::{Pod, Zeroable};
use core::f32::consts::TAU;
use falchion::bf16;
use falchion::fuse::math::{fast, fma, round};
use falchion::fuse::{Epilogue, InputShape, Mode, Position, Rounding, WithNeighbour, gemm_kernels};

pub(crate) const HALF_HEAD: u32 = 64;

/// Its inputs are each token's position, and each column's turns for one position. Those of V are
/// zero, so one GEMM makes Q, K and V.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Rotary;

impl Epilogue for Rotary {
    type Sums = WithNeighbour<f32, HALF_HEAD>;
    type Inputs = [f32; 2];
    type Outputs = f32;

    const MODES: &[Mode] = &[Mode::new(&[InputShape::Column, InputShape::Row])];

    fn apply(&self, sums: Self::Sums, [position, frequency]: [f32; 2], at: Position) -> f32 {
        let whole_turns = round(position * frequency, Rounding::NearestEven);
        let angle = TAU * fma(position, frequency, -whole_turns);
        let other = if at.column & HALF_HEAD == 0 { -sums.neighbour } else { sums.neighbour };
        fma(sums.own, fast::cos(angle), other * fast::sin(angle))
    }
}

gemm_kernels!(pub(crate) ROTARY: Rotary, bf16);
