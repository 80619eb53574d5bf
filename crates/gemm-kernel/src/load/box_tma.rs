//! The load of operands that warps take from shared memory to their registers.

use super::{
    Load,
    l2_prefetch::{Lines, first_steps},
};
use crate::{
    batch::BatchStrides,
    config::{Step, TileShape},
    description::Loading,
    operand_type::OperandType,
    preparation::Preparation,
    stage::BoxStage,
    tile::Tile,
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, field,
    tma::{self, TensorMap},
    warp,
    wgmma::Major,
};
use falchion_array::Swizzle;
use falchion_numeric::{ElementType, rolled};
use falchion_tile::{Producer, lines_first};

/// TMA loads a [`Step`] of a [`TileShape`] of A and of B, of type `T` and each in either major, as
/// [boxes](falchion_tile::Banking::Boxes). Its math is [`ByWarps`](crate::ByWarps).
#[derive(Debug)]
pub struct BoxTma<T, Shape, K>(PhantomData<(T, Shape, K)>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct BoxTmaParams {
    a: Boxes,
    b: Boxes,
    prefetched: [Lines; 2],
    has_steps: bool,
}

/// One operand in global memory.
#[derive(Clone, Copy)]
#[repr(C)]
struct Boxes {
    map: TensorMap,
    planes: BatchStrides,
    major: Major,
}

const LINE_BYTES: u32 = Swizzle::Bytes128.row_bytes();

impl Boxes {
    fn prepare(launch: &Preparation, index: usize) -> Self {
        let (major, tile) = (launch.major(index), launch.kernel.tile);
        let Some(view) = launch.operands.map(|all| all[index]) else {
            return Self { map: Zeroable::zeroed(), planes: BatchStrides::even(0), major };
        };
        let stored = if major == Major::K { view } else { view.transposed() };
        let [lines, _] = lines_first(major, [tile[index], tile[2]]);
        let map = launch.encode(&stored.tensor_map(Swizzle::Bytes128, lines));
        Self { map, planes: view.plane_indices(), major }
    }

    /// Loads each step of `tile` to a `part` of a stage. That has these `extents`, from the `first` index of m or n on.
    ///
    /// # Safety
    /// The whole warp calls it. The operand is live, and nothing else fills that part.
    #[inline(always)]
    unsafe fn load<T, Stage>(
        operand: Param<'_, Self>,
        (tile, first): (&Tile, u32),
        extents @ [extent, depth]: [u32; 2],
        stages: &mut Producer<Stage>,
        part: impl Fn(SharedPtr<Stage>) -> SharedPtr<u8>,
    ) {
        let (major, plane) = (operand.major, operand.planes.offset(tile.origin.batch) as u32);
        let ([lines, length], bytes) = (lines_first(major, extents), size_of::<T>() as u32);
        for step in tile.interleaved(0..tile.steps) {
            let [line, element] = lines_first(major, [first, step * depth]);
            stages.fill(extent * depth * bytes, |stage, full| {
                for index in 0..rolled(length * bytes / LINE_BYTES) {
                    let to = part(stage).byte_add(index * lines * LINE_BYTES);
                    // A map's elements have at most 8 bytes.
                    let along = (element + index * (LINE_BYTES / bytes)) * bytes.div_ceil(8);
                    // SAFETY: the stage is free, and the copies bring those bytes.
                    unsafe {
                        tma::load(to, field!(operand, Self, map), [along, line, plane], full)
                    };
                }
            });
        }
    }
}

// SAFETY: the stage and the tile have the same extents, and a stage expects A's and B's bytes.
unsafe impl<T: OperandType, const M: usize, const N: usize, const K: usize> Load
    for BoxTma<T, TileShape<M, N>, Step<K>>
{
    type Stage = BoxStage<T, M, N, K>;
    type Params = BoxTmaParams;

    const WARPS: u32 = 2;
    const ELEMENT: ElementType = T::TYPE;
    const TILE: [u32; 3] = {
        assert!(size_of::<T>() >= 4, "`BoxTma` is for types of 32 bits or more");
        assert!(
            K.is_power_of_two() && K * size_of::<T>() >= 128,
            "a step is a power of two, from 128 bytes"
        );
        [M as u32, N as u32, K as u32]
    };
    const CLUSTER: Option<u32> = Some(1);
    const LOADING: [Loading; 2] = [Loading::Tma; 2];

    fn prepare(launch: &Preparation) -> BoxTmaParams {
        BoxTmaParams {
            a: Boxes::prepare(launch, 0),
            b: Boxes::prepare(launch, 1),
            prefetched: launch.operands.map_or([Lines::NONE; 2], |it| first_steps(it, launch)),
            has_steps: launch.operands.is_some(),
        }
    }

    #[inline(always)]
    unsafe fn prefetch(params: Param<'_, BoxTmaParams>, warp: u32, warps: u32) {
        if warp == 0 && params.has_steps && warp::elect() {
            for operand in [field!(params, BoxTmaParams, a), field!(params, BoxTmaParams, b)] {
                tma::prefetch_map(field!(operand, Boxes, map));
            }
        }
        params.prefetched.iter().for_each(|lines| lines.prefetch(warp, warps));
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, BoxTmaParams>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        let (a, b) = (field!(params, BoxTmaParams, a), field!(params, BoxTmaParams, b));
        let ([m, n, k], at) = (Self::TILE, tile.origin);
        // SAFETY: the operands are live, and each has its own part of the stages.
        unsafe {
            match warp {
                0 => Boxes::load::<T, _>(a, (tile, at.row), [m, k], stages, |it| {
                    field!(it, Self::Stage, a).cast()
                }),
                _ => Boxes::load::<T, _>(b, (tile, at.column), [n, k], stages, |it| {
                    field!(it, Self::Stage, b).cast()
                }),
            }
        }
    }
}
