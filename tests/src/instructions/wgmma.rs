//! wgmma, with each pair of types and each place that A can come from.

use super::{
    Subject,
    numbers::{Number, Problem, Signature, Values},
    report, sparse,
};
use crate::{
    harness::{Outcome, Suite},
    kernels::wgmma::{self as kernels, Input, REPLACING_BLOCK, Source, Sums, every_wgmma},
};
use bytemuck::{Zeroable, bytes_of_mut};
use falchion::{Device, Target};
use falchion_arch::wgmma::{InputType, Major, a_position, accumulator_position};
use falchion_array::Swizzle;
use falchion_numeric::{bf16, bin1, e4m3, e5m2, half_t, tf32};
use fastrand::Rng;

pub(super) fn add(suite: &mut Suite) {
    macro_rules! tests {
        ($($entry:ident: $kernel:ident {
            $($a:ident * $b:ident: $([$n:tt $source:ident $major:ident])+;)*
        })*) => {$(
            let mut subjects = (0..).map(|number| Subject { kernel: &kernels::$entry, number });
            $($(Instruction::of::<$a, $b>($n, Source::$source, Major::$major).add(
                suite,
                subjects.next().expect("the numbers never end"),
                stringify!($a $b $source $major),
            );)+)*
        )*};
    }
    every_wgmma!(tests);
}

/// The instructions that cross 128 bytes of k, as plain values.
#[derive(Clone, Copy)]
struct Instruction {
    signature: Signature,
    source: Source,
    major: Major,
}

impl Instruction {
    fn of<A, B>(n: usize, source: Source, major: Major) -> Self
    where
        A: Number + InputType<Sum: Number>,
        B: Number,
    {
        let (formats, k) = ([A::FORMAT, B::FORMAT, A::Sum::FORMAT], 128 * 8 / A::FORMAT.bits);
        Self { signature: Signature { formats, shape: [64, n, k], is_xor: false }, source, major }
    }

    fn add(self, suite: &mut Suite, subject: Subject, words: &str) {
        let words = words.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase();
        let name = format!("wgmma::n{}_{words}", self.signature.shape[1]);
        subject.add(suite, &name, move |device, subject| self.multiplies(device, subject));
        if self.signature.formats[0].is_float8() && self.source != Source::Registers {
            let name = format!("instructions::{name}::agrees_with_the_model");
            let test = move |gpu: &Device| self.agrees_with_the_model(gpu, subject);
            suite.on_gpu_for(Target::Sm90a, &name, test);
        }
    }

    fn multiplies(self, device: &Device, subject: Subject) -> Outcome {
        let (problems, inputs) = self.problems([Values::Tame, Values::Tame, Values::Wild]);
        let found = subject.run(device, [3, 1, 1], &inputs, &[[[u32::MAX; 128]; 128]; 3])?;
        report(problems.iter().zip(&found).flat_map(|(problem, sums)| {
            self.sums(sums).filter_map(|(position, bits)| problem.check(position, bits.into()))
        }))
    }

    /// The model cuts short sums just where the hardware does, so the two agree in every bit.
    fn agrees_with_the_model(self, gpu: &Device, subject: Subject) -> Outcome {
        let values = [Values::Wide, Values::Wide, Values::Wild];
        let (_, inputs) = self.problems(values);
        let run = |device| subject.run(device, [3, 1, 1], &inputs, &[[[u32::MAX; 128]; 128]; 3]);
        let (found, modelled) = (run(gpu)?, run(&Device::emulator())?);
        let mut differing = Vec::new();
        for (block, (found, modelled)) in found.iter().zip(&modelled).enumerate() {
            for ((at, found), (_, model)) in self.sums(found).zip(self.sums(modelled)) {
                if found != model {
                    let [found, model] = [found, model].map(f32::from_bits);
                    differing.push(format!("block {block}, sum {at:?}: {found}, modelled {model}"));
                }
            }
        }
        report(differing)
    }

    /// For each block, a problem and what the kernel reads of it.
    fn problems(self, values: [Values; 3]) -> (Vec<Problem>, Vec<Input>) {
        let mut random = Rng::with_seed(1);
        let for_block = |(block, values)| {
            let mut problem = Problem::new(self.signature, values, &mut random);
            let input = self.input(&mut problem, &mut random);
            if block == REPLACING_BLOCK {
                problem.operands[2].iter_mut().for_each(|row| row.fill(0));
            }
            (problem, input)
        };
        (0..).zip(values).map(for_block).unzip()
    }

    /// A sparse `problem` loses half of its A here.
    fn input(self, problem: &mut Problem, random: &mut Rng) -> Input {
        let ([format_a, _, _], [a, b, sums]) = (self.signature.formats, &mut problem.operands);
        let mut input = Input::zeroed();
        let (tile_a, tile_b) = bytes_of_mut(&mut input.tiles).split_at_mut(64 * 128);
        self.lay_out(tile_b, 1, self.major, |column, k| b[k][column]);
        match self.source {
            Source::K => self.lay_out(tile_a, 0, Major::K, |row, k| a[row][k]),
            Source::Mn => self.lay_out(tile_a, 0, Major::Mn, |row, k| a[row][k]),
            Source::Registers => {
                let per_word = 32 / format_a.bits;
                for (thread, fragments) in (0..).zip(&mut input.fragments) {
                    for (slice, register) in (0..16).map(|index| (index / 4, index % 4)) {
                        let (row, byte) = a_position(thread, register as u32);
                        let first = (8 * slice + byte as usize / 4) * per_word;
                        let word = bytes_of_mut(&mut fragments[slice][register]);
                        for (index, &bits) in
                            a[row as usize][first..][..per_word].iter().enumerate()
                        {
                            format_a.set(word, index, bits);
                        }
                    }
                }
            }
            Source::Sparse => {
                for (rows, warp) in a.chunks_mut(16).zip(input.fragments.chunks_mut(32)) {
                    for slice in 0..2 {
                        let fragments = sparse::thin(format_a, rows, slice, random);
                        warp.iter_mut().zip(fragments).for_each(|(lane, it)| lane[slice] = it);
                    }
                }
            }
        }
        for (thread, register, (row, column)) in self.registers() {
            input.sums[thread][register] = sums[row][column] as u32;
        }
        input
    }

    /// Writes A or B, which `element` gives by its row or column and its k, as TMA would load it.
    fn lay_out(
        self,
        tile: &mut [u8],
        operand: usize,
        major: Major,
        element: impl Fn(usize, usize) -> u64,
    ) {
        let (format, shape) = (self.signature.formats[operand], self.signature.shape);
        for (line, k) in (0..shape[operand] * shape[2]).map(|i| (i / shape[2], i % shape[2])) {
            let index = match major {
                Major::K => line * shape[2] + k,
                Major::Mn => (line / 64 * 64 + k) * 64 + line % 64,
            };
            let (byte, bit) = (index * format.bits / 8, index * format.bits % 8);
            let byte = Swizzle::Bytes128.apply(byte as u32) as usize;
            format.set(tile, (8 * byte + bit) / format.bits, element(line, k));
        }
    }

    /// Each thread and register of the accumulator, with its row and column.
    fn registers(self) -> impl Iterator<Item = (usize, usize, (usize, usize))> {
        (0..64 * self.signature.shape[1]).map(|index| {
            let (thread, register) = (index % 128, index / 128);
            let (row, column) = accumulator_position(thread as u32, register as u32);
            (thread, register, (row as usize, column as usize))
        })
    }

    fn sums(self, sums: &Sums) -> impl Iterator<Item = ((usize, usize), u32)> {
        self.registers().map(|(thread, register, position)| (position, sums[thread][register]))
    }
}
