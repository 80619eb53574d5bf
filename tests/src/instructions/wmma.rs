//! WMMA.

use super::{
    Subject,
    numbers::{Format, Number, Problem, Signature, Values},
    report,
};
use crate::{
    harness::{Outcome, Suite},
    kernels::wmma::{self as kernels, Places, REGION, every_variant, every_wmma},
};
use falchion::Device;
use falchion_arch::wmma::{ColumnMajor, Order, RowMajor};
use falchion_numeric::{bf16, bin1, half_t, s4, u4};

pub(super) fn add(suite: &mut Suite) {
    macro_rules! variant {
        (() $number:literal $memory:ident $($order:ident)*) => {
            Variant {
                name: stringify!($memory $($order)*),
                is_row_major: [$($order::IS_ROW_MAJOR),*],
            }
        };
    }
    macro_rules! tests {
        ($($entry:ident: $kernel:ident for $target:ident, $orders:ident {
            $($type:ident => $sum:ident, $method:ident: $([$m:tt $n:tt $k:tt])+;)*
        })*) => {$(
            let mut subjects = (0..).map(|number| Subject { kernel: &kernels::$entry, number });
            let variants = every_variant!($orders, variant!());
            $($(add_multiplication(
                suite,
                subjects.next().expect("the numbers never end"),
                stringify!($type $sum $method),
                Signature {
                    formats: [$type::FORMAT, $type::FORMAT, $sum::FORMAT],
                    shape: [$m, $n, $k],
                    is_xor: stringify!($method) == "xor_add",
                },
                variants,
            );)+)*
        )*};
    }
    every_wmma!(tests);

    let arrays = |number| Subject { kernel: &kernels::fragment_arrays, number };
    let sums = [("f16", half_t::FORMAT), ("f32", f32::FORMAT), ("i32", i32::FORMAT)];
    for (number, (name, format)) in (0..).zip(sums) {
        let test = move |device: &Device, subject| adds_and_clears(device, subject, format);
        arrays(number).add(suite, &format!("wmma::array_of_{name}_sums"), test);
    }
    arrays(3).add(suite, "wmma::array_of_f16_factors", adds_factors);
}

fn add_multiplication(
    suite: &mut Suite,
    subject: Subject,
    words: &str,
    signature: Signature,
    variants: [Variant; 4],
) {
    let [m, n, k] = signature.shape;
    let name = format!("wmma::m{m}n{n}k{k}_{}", words.replace(' ', "_"));
    subject.add(suite, &name, move |device, it| multiplies(device, it, signature, variants));
}

#[derive(Clone, Copy)]
struct Variant {
    name: &'static str,
    /// Of A, B, C and D.
    is_row_major: [bool; 4],
}

/// A matrix in its region, padded, and aligned no better than WMMA asks.
struct Placed {
    format: Format,
    extents: (usize, usize),
    is_row_major: bool,
    offset: usize,
    stride: usize,
}

impl Placed {
    fn new(signature: Signature, variant: Variant, matrix: usize) -> Self {
        let (format, extents) =
            (signature.formats[matrix.min(2)], signature.extents()[matrix.min(2)]);
        // A lane holds at most 32 bytes of a 16-bit operand, and otherwise its 32nd part.
        let is_16_bit_operand = matrix < 2 && format.bits == 16;
        let share = if is_16_bit_operand { 16 } else { extents.0 * extents.1 / 32 };
        let (is_row_major, unit) = (variant.is_row_major[matrix], share.max(128 / format.bits));
        let line = if is_row_major { extents.1 } else { extents.0 };
        let offset = matrix * REGION as usize + if format.bits > 8 { 32 } else { 16 };
        Self { format, extents, is_row_major, offset, stride: line.next_multiple_of(unit) + unit }
    }

    /// Each element's row and column, with its index in the block's regions.
    fn elements(&self) -> impl Iterator<Item = ((usize, usize), usize)> {
        let (rows, columns) = self.extents;
        (0..rows * columns).map(move |index| {
            let (row, column) = (index / columns, index % columns);
            let (line, within) = if self.is_row_major { (row, column) } else { (column, row) };
            ((row, column), 8 * self.offset / self.format.bits + line * self.stride + within)
        })
    }
}

fn multiplies(
    device: &Device,
    subject: Subject,
    signature: Signature,
    variants: [Variant; 4],
) -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut blocks, mut places, mut before) = (Vec::new(), Vec::new(), Vec::new());
    for values in [Values::Tame, Values::Wild] {
        for variant in variants {
            let problem = Problem::new(signature, values, &mut random);
            let matrices = [0, 1, 2, 3].map(|matrix| Placed::new(signature, variant, matrix));
            // As a float, the padding is NaN.
            let mut regions = [0xFF; 4 * REGION as usize];
            for (matrix, bits) in matrices.iter().zip(&problem.operands) {
                for ((row, column), index) in matrix.elements() {
                    matrix.format.set(&mut regions, index, bits[row][column]);
                }
            }
            places.push(Places {
                offsets: matrices.each_ref().map(|it| it.offset as u32),
                strides: matrices.each_ref().map(|it| it.stride as u32),
            });
            before.push(regions);
            let [.., d] = matrices;
            blocks.push((variant.name, problem, d));
        }
    }
    let after = subject.run(device, [8, 1, 1], &places, &before)?;

    let mut differences = Vec::new();
    for (((variant, problem, d), mut untouched), found) in blocks.iter().zip(before).zip(after) {
        let mut wrong = Vec::new();
        for (position, index) in d.elements() {
            let bits = d.format.get(&found, index);
            wrong.extend(problem.check(position, bits));
            d.format.set(&mut untouched, index, bits);
        }
        let stray = found.iter().zip(untouched).position(|(&found, byte)| found != byte);
        wrong.extend(stray.map(|byte| format!("byte {byte}, outside D, was written")));
        // One line for each block, so that a wrong variant cannot crowd out the others.
        differences.extend(wrong.first().map(|first| {
            format!("memory and orders `{variant}`: {first}, and {} more", wrong.len() - 1)
        }));
    }
    report(differences)
}

/// Element `index` of the two 16x16 matrices that the array tests start from.
fn start(index: usize) -> i32 {
    (index * 7 % 23) as i32 - 11
}

/// Holds the kernel's `count` matrices to what is `expected` of each matrix and element.
fn check_arrays(
    device: &Device,
    subject: Subject,
    format: Format,
    count: usize,
    expected: fn(usize, usize) -> i32,
) -> Outcome {
    let mut input = [0; 2 * 1024];
    (0..512).for_each(|index| format.set(&mut input, index, format.encode(start(index))));
    let found = subject.run(device, [1; 3], &input, &[0xFF; 4 * 1024])?;
    report((0..count * 256).filter_map(|index| {
        let (matrix, element) = (index / 256, index % 256);
        let (found, expected) =
            ((format.decode)(format.get(&found, index)), expected(matrix, element));
        (found != f64::from(expected))
            .then(|| format!("matrix {matrix}, element {element}: {found}, not {expected}"))
    }))
}

fn adds_and_clears(device: &Device, subject: Subject, format: Format) -> Outcome {
    check_arrays(device, subject, format, 4, |matrix, element| {
        let (x, y) = (start(element), start(256 + element));
        [x + y, y + 3, 0, 3][matrix]
    })
}

fn adds_factors(device: &Device, subject: Subject) -> Outcome {
    check_arrays(device, subject, half_t::FORMAT, 1, |_, element| {
        (element / 16 * 16..).take(16).map(|index| 3 * (start(index) + start(256 + index))).sum()
    })
}
