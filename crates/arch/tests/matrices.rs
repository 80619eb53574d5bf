//! What the conformance tests cannot show about the warp-wide matrix instructions.

use falchion_arch::{
    GlobalPtr,
    emulator::{GlobalMemory, Grid, Options, run},
    mma::{Atom, Mma},
    warp,
    wmma::{Accumulator, Fragment, RowMajor},
};
use falchion_numeric::{bin1, half_t, s4, tf32};
use std::{cell::RefCell, collections::BTreeSet};

/// A product stays the same if A and B agree on some other order of k, so these come from the
/// manual. Lane 6 is the third of the second group of four.
#[test]
fn lane_maps_are_those_of_the_ptx_manual() {
    fn of_lane_6<I: Atom>(elements: [u32; 2]) -> [[(u32, u32); 2]; 2] {
        [
            [0, 1].map(|i| I::a_position(6, elements[i])),
            [0, 1].map(|i| I::b_position(6, elements[i] / 2)),
        ]
    }
    type F16 = Mma<half_t, half_t, f32, 16, 8, 16>;
    assert_eq!(of_lane_6::<F16>([3, 4]), [[(9, 5), (1, 12)], [(5, 1), (12, 1)]]);
    type Tf32 = Mma<tf32, tf32, f32, 16, 8, 8>;
    assert_eq!(of_lane_6::<Tf32>([1, 2]), [[(9, 2), (1, 6)], [(2, 1), (6, 1)]]);
    type F64 = Mma<f64, f64, f64, 16, 8, 16>;
    assert_eq!(of_lane_6::<F64>([4, 7]), [[(1, 10), (9, 14)], [(10, 1), (14, 1)]]);
    type I8 = Mma<i8, u8, i32, 16, 8, 32>;
    assert_eq!(of_lane_6::<I8>([5, 10]), [[(9, 9), (1, 26)], [(10, 1), (25, 1)]]);
    type S4 = Mma<s4, s4, i32, 16, 8, 64>;
    assert_eq!(of_lane_6::<S4>([9, 31]), [[(9, 17), (9, 55)], [(20, 1), (55, 1)]]);
    type Bits = Mma<bin1, bin1, i32, 16, 8, 256>;
    assert_eq!(of_lane_6::<Bits>([33, 64]), [[(9, 65), (1, 192)], [(80, 1), (192, 1)]]);
    assert_eq!([1, 2].map(|element| F16::sum_position(6, element)), [(1, 5), (9, 4)]);
}

#[test]
fn each_seed_deals_a_wmma_fragment_out_differently() {
    let held_by_lane_0 = |seed| {
        let (mut options, mut memory) = (Options::default(), GlobalMemory::default());
        options.seed = seed;
        let matrix = GlobalPtr::<i32>::new(memory.allocate(1024));
        memory.write(matrix.address(), bytemuck::cast_slice(&Vec::from_iter(0..256))).unwrap();
        let held = RefCell::new(Vec::new());
        let kernel = || {
            // SAFETY: the matrix is whole and aligned.
            let mut sums =
                unsafe { Fragment::<Accumulator, i32, 16, 16, 16>::load::<RowMajor>(matrix, 16) };
            if warp::lane_id() == 0 {
                held.replace(sums.elements_mut().to_vec());
            }
        };
        run(&options, Grid::linear(1, 32), &mut memory, &kernel).unwrap();
        held.into_inner()
    };
    assert_eq!((0..8).map(held_by_lane_0).collect::<BTreeSet<_>>().len(), 8);
}
