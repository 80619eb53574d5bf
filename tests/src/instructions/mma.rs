//! `mma.sync`, dense and sparse, and `ldmatrix`.

use super::{
    Subject,
    numbers::{Number, Problem, Signature, Values},
    report, sparse,
};
use crate::{
    harness::{Outcome, Suite},
    kernels::mma::{self as kernels, Slot, every_mma},
};
use falchion::Device;
use falchion_arch::{
    mma::{And, Atom, Mma, Product, SparseProduct, Xor},
    sparse::pair_position,
};
use falchion_numeric::{bf16, bin1, e4m3, e5m2, half_t, s4, tf32, u4};

pub(super) fn add(suite: &mut Suite) {
    macro_rules! tests {
        ($($entry:ident: $kernel:ident for $target:ident {
            $($a:ident * $b:ident => $sum:ident, $operation:ident: $([$m:tt $n:tt $k:tt])+;)*
        })*) => {$(
            let mut subjects = (0..).map(|number| Subject { kernel: &kernels::$entry, number });
            $($(add_atom::<Mma<$a, $b, $sum, $m, $n, $k, $operation>>(
                suite,
                subjects.next().expect("the numbers never end"),
                stringify!($a $b $sum $operation),
            );)+)*
        )*};
    }
    every_mma!(tests);

    for count in [1, 2, 4] {
        for (odd, suffix) in [(0, ""), (1, "_transposed")] {
            let subject = Subject { kernel: &kernels::load_matrices, number: 2 * count + odd };
            subject.add(suite, &format!("ldmatrix::x{count}{suffix}"), load_matrices);
        }
    }
}

type LaneMap = fn(u32, u32) -> (u32, u32);

/// An instruction as plain values, so that its tests are compiled only once.
#[derive(Clone, Copy)]
struct Instruction {
    signature: Signature,
    /// The lane maps of A, B and the sums.
    positions: [LaneMap; 3],
    /// The bytes of a lane's fragment of each.
    sizes: [usize; 3],
    is_sparse: bool,
}

fn add_atom<I>(suite: &mut Suite, subject: Subject, words: &str)
where
    I: Atom<A: Number, B: Number, Sum: Number>,
{
    let instruction = Instruction {
        signature: Signature {
            formats: [I::A::FORMAT, I::B::FORMAT, I::Sum::FORMAT],
            shape: [I::M, I::N, I::K].map(|extent| extent as usize),
            is_xor: words.ends_with("Xor"),
        },
        positions: [I::a_position, I::b_position, I::sum_position],
        sizes: [size_of::<I::FragmentA>(), size_of::<I::FragmentB>(), size_of::<I::Sums>()],
        is_sparse: words.ends_with("SparseProduct"),
    };
    // The build holds each kernel to its target, so this shows that `TARGET` is enough.
    assert_eq!(I::TARGET, subject.kernel.launch.target, "{words}");
    instruction.add(suite, subject, &words.replace(' ', "_").to_lowercase());
}

impl Instruction {
    fn add(self, suite: &mut Suite, subject: Subject, types: &str) {
        let [m, n, k] = self.signature.shape;
        let name = format!("mma::m{m}n{n}k{k}_{types}");
        suite.on_host(&format!("instructions::{name}::lane_maps"), move || self.is_one_to_one());
        subject.add(suite, &name, move |device, subject| self.multiplies(device, subject));
    }

    /// Each lane and element of an operand's fragments, with its row and column.
    fn elements(self, operand: usize) -> impl Iterator<Item = (usize, usize, (usize, usize))> {
        let count = 8 * self.sizes[operand] / self.signature.formats[operand].bits;
        (0..32 * count).map(move |index| {
            let (lane, element) = (index / count, index % count);
            let (row, column) = self.positions[operand](lane as u32, element as u32);
            (lane, element, (row as usize, column as usize))
        })
    }

    /// The operands whose fragments hold every element: A, B and the sums, or only the last two.
    fn dense_operands(self) -> std::ops::Range<usize> {
        self.is_sparse.into()..3
    }

    fn is_one_to_one(self) -> Outcome {
        if self.is_sparse {
            // `sparse` tests its own map, so the atom's need only agree with it.
            let bytes = self.signature.formats[0].bits as u32 / 8;
            for (lane, element) in (0..32 * 16 / bytes).map(|index| (index % 32, index / 32)) {
                let (row, group) = pair_position(bytes, lane, element / 2);
                assert_eq!(self.positions[0](lane, element), (row, 2 * group + element % 2));
            }
        }
        for operand in self.dense_operands() {
            let (rows, columns) = self.signature.extents()[operand];
            let mut held: Vec<_> = self.elements(operand).map(|(.., position)| position).collect();
            held.sort_unstable();
            let all: Vec<_> = (0..rows * columns).map(|i| (i / columns, i % columns)).collect();
            assert_eq!(held, all, "of {}", ["A", "B", "the sums"][operand]);
        }
        Ok(())
    }

    fn multiplies(self, device: &Device, subject: Subject) -> Outcome {
        let (formats, mut random) = (self.signature.formats, fastrand::Rng::with_seed(1));
        let mut problems =
            [Values::Tame, Values::Wild].map(|it| Problem::new(self.signature, it, &mut random));
        let mut input = [[[[0; size_of::<Slot>()]; 3]; 32]; 2];
        for (problem, lanes) in problems.iter_mut().zip(&mut input) {
            if self.is_sparse {
                let fragments = sparse::thin(formats[0], &mut problem.operands[0], 0, &mut random);
                for (slots, fragment) in lanes.iter_mut().zip(fragments) {
                    slots[0][..self.sizes[0]].copy_from_slice(bytemuck::bytes_of(&fragment));
                }
            }
            for operand in self.dense_operands() {
                let matrix = &problem.operands[operand];
                for (lane, element, (row, column)) in self.elements(operand) {
                    formats[operand].set(&mut lanes[lane][operand], element, matrix[row][column]);
                }
            }
        }
        let output = [[[0xFF; size_of::<Slot>()]; 32]; 2];
        let found: Vec<[Slot; 32]> = subject.run(device, [2, 1, 1], &input, &output)?;
        report(problems.iter().zip(&found).flat_map(|(problem, lanes)| {
            self.elements(2).filter_map(move |(lane, element, position)| {
                let difference = problem.check(position, formats[2].get(&lanes[lane], element))?;
                Some(format!("lane {lane}, element {element}: {difference}"))
            })
        }))
    }
}

fn load_matrices(device: &Device, subject: Subject) -> Outcome {
    let (count, is_transposed) = (subject.number / 2, subject.number % 2 == 1);
    let input: Vec<u16> = (0..256).collect();
    let found: Vec<[u16; 8]> = subject.run(device, [1; 3], &input, &[[0xFFFF; 8]; 32])?;
    report((0..32 * 2 * count).filter_map(|index| {
        let (lane, matrix, half) = (index % 32, index / 64, index / 32 % 2);
        let (row, column) = (lane / 4, lane % 4 * 2 + half);
        let (row, column) = if is_transposed { (column, row) } else { (row, column) };
        let expected = 8 * kernels::scattered(8 * matrix + row) + column;
        let found = u32::from(found[lane as usize][(2 * matrix + half) as usize]);
        (found != expected)
            .then(|| format!("lane {lane}, matrix {matrix}, half {half}: {found}, not {expected}"))
    }))
}
