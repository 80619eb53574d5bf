//! WMMA on the CPU. The seed chooses which lane holds which element, and which lane touches which
//! bytes, so a kernel that relies on either fails under some seed.

use super::{Order, sealed::Address};
use crate::tensor_core::{
    Packed,
    model::{Narrow, Step, check_whole, get, multiply_add},
};
use bytemuck::{cast_slice, cast_slice_mut};
use falchion_emulator::{Context, Fault, FaultKind, Gathering, Group, rendezvous};

const WHAT: &str = "its warp";
const MOST_REGISTERS: usize = 8;

/// A whole matrix, packed with no gap between its rows or columns.
type Image = [u8; 32 * 4 * MOST_REGISTERS];

/// The assignment of a matrix's elements to lanes.
#[derive(Clone, Copy)]
struct Layout<const ROWS: usize, const COLUMNS: usize> {
    multiplier: usize,
    offset: usize,
}

impl<const ROWS: usize, const COLUMNS: usize> Layout<ROWS, COLUMNS> {
    const PER_LANE: usize = ROWS * COLUMNS / 32;

    fn new(warp: &mut Gathering) -> Self {
        let mixed = warp.member(0).seed().wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        // An odd multiplier permutes the residues of a power of two.
        Self { multiplier: (mixed >> 54) as usize | 1, offset: (mixed >> 40) as usize % 1024 }
    }

    /// Each element that `lane` holds, with its row and column.
    #[inline(always)]
    fn elements(self, lane: usize) -> impl Iterator<Item = (usize, usize, usize)> {
        (0..Self::PER_LANE).map(move |element| {
            let slot = lane * Self::PER_LANE + element;
            let index = (slot * self.multiplier + self.offset) % (ROWS * COLUMNS);
            (element, index / COLUMNS, index % COLUMNS)
        })
    }

    /// Where an element lies in an [`Image`].
    fn index<L: Order>(row: usize, column: usize) -> usize {
        if L::IS_ROW_MAJOR { row * COLUMNS + column } else { column * ROWS + row }
    }

    /// The matrix that the warp holds, given each lane's `registers`.
    fn gather<'a, T: Packed>(
        self,
        registers: impl Fn(usize) -> &'a [u32],
    ) -> [[T::Wide; COLUMNS]; ROWS] {
        let mut matrix = [[T::Wide::default(); COLUMNS]; ROWS];
        for lane in 0..32 {
            for (element, row, column) in self.elements(lane) {
                matrix[row][column] = T::widen(get::<T>(cast_slice(registers(lane)), element));
            }
        }
        matrix
    }

    /// Checks the rules of a load or store, then has some lane `access` each piece of the `image`.
    /// Memory holds elements `T`, and the layout is of units `U`.
    fn transfer<T: Packed, U: Packed, L: Order, R>(
        self,
        warp: &mut Gathering,
        lanes: &[&mut Transfer<R>],
        image: &mut Image,
        access: impl Fn(&mut Context, Address, &mut [u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        check_whole(warp, lanes.len())?;
        let (address, stride) = lanes[0].place;
        if let Some(odd) = lanes.iter().position(|lane| lane.place != (address, stride)) {
            let detail = "its WMMA address or stride differs from that of its warp's first lane";
            return Err(warp.member(odd).fault(FaultKind::Divergence, detail));
        }
        let (lines, line) = if L::IS_ROW_MAJOR { (ROWS, COLUMNS) } else { (COLUMNS, ROWS) };
        let line = line * (U::BITS / T::BITS) as usize;
        check_place::<T>(&warp.member(0), address, stride, line, size_of::<R>())?;
        let bytes = |elements: usize| elements * T::BITS as usize / 8;
        let mut lane = self.offset;
        for (index, line) in image.chunks_exact_mut(bytes(line)).take(lines).enumerate() {
            for (start, piece) in
                (index * bytes(stride as usize)..).step_by(16).zip(line.chunks_mut(16))
            {
                let address = match address {
                    Address::Shared(base) => Address::Shared(base.wrapping_add(start as u32)),
                    Address::Global(base) => Address::Global(base.wrapping_add(start as u64)),
                };
                access(&mut warp.member(lane % 32), address, piece)?;
                lane += self.multiplier;
            }
        }
        Ok(())
    }
}

/// One lane's operands of a load or a store.
struct Transfer<R> {
    place: (Address, u32),
    registers: R,
}

fn check_place<T: Packed>(
    cx: &Context,
    address: Address,
    stride: u32,
    line: usize,
    fragment_bytes: usize,
) -> Result<(), Fault> {
    let address = match address {
        Address::Shared(address) => address.into(),
        Address::Global(address) => address,
    };
    cx.check_alignment(address, if T::BITS > 8 { 32 } else { 16 })?;
    // Each line starts at a multiple of a lane's share, unless the stride is PTX's default.
    let unit = if stride as usize == line { 16 } else { fragment_bytes.max(16) as u32 };
    if !stride.is_multiple_of(8 * unit / T::BITS) {
        let detail =
            format!("a WMMA stride of {stride} elements is not a multiple of {unit} bytes");
        return Err(cx.fault(FaultKind::Misaligned, detail));
    }
    if (stride as usize) < line {
        let detail = format!("a WMMA stride of {stride} overlaps lines of {line} elements");
        return Err(cx.fault(FaultKind::Illegal, detail));
    }
    Ok(())
}

/// Gives these `bits` to element `index` of packed `bytes`, where it was zero.
#[inline(always)]
fn put<T: Packed>(bytes: &mut [u8], index: usize, bits: u64) {
    let (first_bit, len) = (index * T::BITS as usize, T::BITS.div_ceil(8) as usize);
    let word = (bits << (first_bit % 8)).to_le_bytes();
    bytes[first_bit / 8..][..len].iter_mut().zip(word).for_each(|(byte, new)| *byte |= new);
}

#[track_caller]
pub(super) fn load<
    T: Packed,
    U: Packed,
    L: Order,
    const ROWS: usize,
    const COLUMNS: usize,
    const R: usize,
>(
    address: Address,
    stride: u32,
) -> [u32; R] {
    let mut mine = Transfer { place: (address, stride), registers: [0u32; R] };
    rendezvous(Group::Warp, WHAT, &mut mine, |warp, lanes| {
        let (layout, mut image) = (Layout::<ROWS, COLUMNS>::new(warp), [0; size_of::<Image>()]);
        layout.transfer::<T, U, L, _>(
            warp,
            lanes,
            &mut image,
            |cx, address, bytes| match address {
                Address::Shared(address) => cx.read_shared(None, address, bytes),
                Address::Global(address) => cx.read_global(address, bytes),
            },
        )?;
        for (lane, operands) in lanes.iter_mut().enumerate() {
            for (element, row, column) in layout.elements(lane) {
                let bits = get::<U>(&image, Layout::<ROWS, COLUMNS>::index::<L>(row, column));
                put::<U>(cast_slice_mut(&mut operands.registers), element, bits);
            }
        }
        Ok(())
    });
    mine.registers
}

#[track_caller]
pub(super) fn store<
    T: Packed,
    L: Order,
    const ROWS: usize,
    const COLUMNS: usize,
    const R: usize,
>(
    registers: &[u32; R],
    address: Address,
    stride: u32,
) {
    let mut mine = Transfer { place: (address, stride), registers: *registers };
    rendezvous(Group::Warp, WHAT, &mut mine, |warp, lanes| {
        let (layout, mut image) = (Layout::<ROWS, COLUMNS>::new(warp), [0; size_of::<Image>()]);
        for (lane, operands) in lanes.iter().enumerate() {
            for (element, row, column) in layout.elements(lane) {
                let bits = get::<T>(cast_slice(&operands.registers), element);
                put::<T>(&mut image, Layout::<ROWS, COLUMNS>::index::<L>(row, column), bits);
            }
        }
        layout.transfer::<T, T, L, _>(warp, lanes, &mut image, |cx, address, bytes| match address {
            Address::Shared(address) => cx.write_shared(None, address, bytes),
            Address::Global(address) => cx.write_global(address, bytes),
        })
    });
}

#[track_caller]
pub(super) fn multiply<T, S, O, const M: usize, const N: usize, const K: usize>(
    a: &[u32],
    b: &[u32],
    sums: &mut [u32],
) where
    T: Packed,
    S: Narrow<Wide = T::Wide>,
    O: Step<T::Wide>,
{
    let mut mine = [[0; MOST_REGISTERS]; 3];
    for (copy, registers) in mine.iter_mut().zip([a, b, sums]) {
        copy[..registers.len()].copy_from_slice(registers);
    }
    rendezvous(Group::Warp, WHAT, &mut mine, |warp, lanes| {
        check_whole(warp, lanes.len())?;
        let a = Layout::<M, K>::new(warp).gather::<T>(|lane| &lanes[lane][0]);
        let b = Layout::<K, N>::new(warp).gather::<T>(|lane| &lanes[lane][1]);
        let layout = Layout::<M, N>::new(warp);
        let mut sums = layout.gather::<S>(|lane| &lanes[lane][2]);
        multiply_add::<O, _, M, N, K>(&a, &b, &mut sums);
        for (lane, operands) in lanes.iter_mut().enumerate() {
            let elements: &mut [S] = cast_slice_mut(&mut operands[2]);
            for (element, row, column) in layout.elements(lane) {
                elements[element] = S::narrow(sums[row][column]);
            }
        }
        Ok(())
    });
    sums.copy_from_slice(&mine[2][..sums.len()]);
}
