//! wgmma on the CPU. A group reads shared memory only when it is waited for, the latest that the
//! rules allow.

use super::{
    Descriptor, InputType, Left, Major, ROWS, a_position, accumulator_position, column_step,
};
use crate::{
    sparse,
    tensor_core::{
        Packed, Product,
        model::{CommonBits, Short, Step, get},
    },
};
use bytemuck::Pod;
use falchion_array::Swizzle;
use falchion_emulator::{
    AsyncAccess, Clock, Context, Fault, FaultKind, Gathering, Group, Stamp, execute, rendezvous,
};
use std::{cell::RefCell, collections::VecDeque, panic::Location, rc::Rc};

/// The bytes of k in one slice.
const DEPTH_BYTES: usize = 32;
const WHAT: &str = "its warpgroup";

/// For each row of A, the k and the value of each element.
type Rows<S> = sparse::model::Rows<S>;

/// How the elements of one type make sums of type `S`.
#[allow(unreachable_pub, reason = "the trait that seals `InputType` holds it")]
pub struct Arithmetic<S> {
    /// The bytes that it takes as one element.
    bytes: usize,
    widen: fn(&[u8]) -> S,
    /// Adds a row of A times B, which is as wide as the sums.
    add_row: AddRow<S>,
    gather_sparse: Option<GatherSparse<S>>,
}

type AddRow<S> = fn(&[(usize, S)], &[S], &mut [S]);
type GatherSparse<S> = fn(&mut Gathering, usize, &[sparse::Fragment]) -> Result<Rows<S>, Fault>;

impl<S: Copy> Arithmetic<S> {
    pub(super) const fn products<T: Packed<Wide = S>>() -> Self
    where
        Product: Step<S>,
    {
        Self::of::<T, Product>()
    }

    const fn of<T: Packed<Wide = S>, O: Step<S>>() -> Self {
        Self {
            bytes: size_of::<T>(),
            widen: |bytes| T::widen(get::<T>(bytes, 0)),
            add_row: |a, b, sums| {
                let columns = sums.len();
                O::add_row(a.iter().map(|&(k, a)| (a, &b[k * columns..][..columns])), sums);
            },
            gather_sparse: if size_of::<T>() <= 2 {
                Some(|group, first, all| sparse::model::gather::<T>(group, first, |it| &all[it]))
            } else {
                None
            },
        }
    }
}

impl Arithmetic<f32> {
    pub(super) const fn short_products<T: Packed<Wide = f32>>() -> Self {
        Self::of::<T, Short<32>>()
    }
}

impl Arithmetic<i32> {
    /// Takes bits a word at a time.
    #[allow(clippy::extra_unused_type_parameters, reason = "it is called like the others")]
    pub(super) const fn common_bits<T>() -> Self {
        Self::of::<i32, CommonBits>()
    }
}

/// A warpgroup's accumulator while it is in flight.
pub(super) struct Sums<S> {
    row_major: Vec<S>,
    columns: usize,
    unfinished_groups: usize,
}

/// `None` once the sums are back in the thread's registers.
pub(super) type Handle<S> = Option<Rc<RefCell<Sums<S>>>>;

/// The A of an instruction that has been issued.
enum IssuedA<S> {
    Shared(Descriptor),
    /// What the registers held, and how many slices of B that meets.
    Held(Rows<S>, u32),
}

type Run = dyn FnOnce(&mut Context, AsyncAccess) -> Result<(), Fault>;

struct PendingGroup {
    run: Box<Run>,
    after: Clock,
    site: &'static Location<'static>,
}

/// The groups of a warpgroup, kept by its first thread.
#[derive(Default)]
struct Queue {
    pending: VecDeque<PendingGroup>,
    last_done: Option<Stamp>,
}

fn index_of(thread: usize, register: usize, columns: usize) -> usize {
    let (row, column) = accumulator_position(thread as u32, register as u32);
    row as usize * columns + column as usize
}

#[track_caller]
pub(super) fn begin<S: Pod>(registers: &[S]) -> Handle<S> {
    let columns = 2 * registers.len();
    let mut mine = (registers.to_vec(), None);
    rendezvous(Group::Warpgroup, WHAT, &mut mine, |group, threads| {
        if threads.len() != 128 {
            return Err(group.member(0).fault(FaultKind::Illegal, "wgmma needs 128 threads"));
        }
        let mut row_major = vec![S::zeroed(); ROWS as usize * columns];
        for (thread, (registers, _)) in threads.iter().map(|it| &**it).enumerate() {
            for (register, &sum) in registers.iter().enumerate() {
                row_major[index_of(thread, register, columns)] = sum;
            }
        }
        let sums = Rc::new(RefCell::new(Sums { row_major, columns, unfinished_groups: 0 }));
        threads.iter_mut().for_each(|thread| thread.1 = Some(Rc::clone(&sums)));
        Ok(())
    });
    mine.1
}

#[track_caller]
pub(super) fn multiply<A: InputType, B: InputType<Sum = A::Sum>>(
    sums: &Handle<A::Sum>,
    operands: Vec<(Left, Descriptor)>,
    columns: Option<u32>,
    accumulate: bool,
) {
    let Some(sums) = sums else { return };
    let (all, step) = (sums.borrow().columns, column_step::<A>() as usize);
    let columns = columns.map_or(all, |it| it as usize);
    if !(step..=all).contains(&columns) || !columns.is_multiple_of(step) {
        let detail = format!("wgmma sums a multiple of {step} of {all} columns, not {columns}");
        execute::<()>(|cx| Err(cx.fault(FaultKind::Illegal, detail)));
    }
    issue(sums, [A::MODEL, B::MODEL], (operands, (columns, accumulate)));
}

/// The operands of each instruction; and the group's columns, and whether it adds to them.
type Call = (Vec<(Left, Descriptor)>, (usize, bool));

#[track_caller]
fn issue<S: Pod>(sums: &Rc<RefCell<Sums<S>>>, [of_a, of_b]: [Arithmetic<S>; 2], mut call: Call) {
    let site = Location::caller();
    rendezvous(Group::Warpgroup, WHAT, &mut call, |group, threads| {
        check(group, threads, of_a.bytes)?;
        let (operands, (columns, accumulate)) = threads[0].clone();
        let issued = |(index, (_, b))| {
            let all: Vec<_> = threads.iter().map(|call| call.0[index]).map(|(a, _)| a).collect();
            Ok((of_a.take(group, &all)?, b))
        };
        let issued: Vec<_> =
            operands.into_iter().enumerate().map(issued).collect::<Result<_, Fault>>()?;
        sums.borrow_mut().unfinished_groups += 1;
        let sums = Rc::clone(sums);
        let run = Box::new(move |cx: &mut Context, via: AsyncAccess| {
            let sums = &mut *sums.borrow_mut();
            if !accumulate && !issued.is_empty() {
                let rows = sums.row_major.chunks_exact_mut(sums.columns);
                rows.for_each(|row| row[..columns].fill(S::zeroed()));
            }
            for (a, b) in issued {
                let (a, slices) = match a {
                    IssuedA::Shared(a) => (rows_of(&of_a.read(cx, via, a, ROWS as usize)?), 1),
                    IssuedA::Held(rows, slices) => (rows, slices),
                };
                let b = (0..slices).map(|slice| of_b.read(cx, via, b.slice(slice), columns));
                let b = b.collect::<Result<Vec<_>, _>>()?.concat();
                for (a, sums) in a.iter().zip(sums.row_major.chunks_exact_mut(sums.columns)) {
                    (of_a.add_row)(a, &b, &mut sums[..columns]);
                }
            }
            sums.unfinished_groups -= 1;
            Ok(())
        });
        let pending = PendingGroup { run, after: group.common_past(), site };
        group.member(0).thread_state::<Queue>().borrow_mut().pending.push_back(pending);
        Ok(())
    });
}

fn check(group: &mut Gathering, threads: &[&mut Call], element_bytes: usize) -> Result<(), Fault> {
    let uniform = |&(a, b): &(Left, Descriptor)| {
        let bits = if let Left::Shared(a) = a { a.bits() } else { 0 };
        (std::mem::discriminant(&a), bits, b.bits())
    };
    let (first, form) = &*threads[0];
    let differs = |call: &&mut Call| {
        call.1 != *form || !call.0.iter().map(uniform).eq(first.iter().map(uniform))
    };
    if let Some(odd) = threads.iter().position(differs) {
        let detail = "its wgmma operands differ from those of its warpgroup's first thread";
        return Err(group.member(odd).fault(FaultKind::Divergence, detail));
    }
    let is_mn = |&(a, b): &(Left, Descriptor)| {
        b.major == Major::Mn || matches!(a, Left::Shared(Descriptor { major: Major::Mn, .. }))
    };
    if element_bytes != 2 && first.iter().any(is_mn) {
        let detail = "only 16-bit operands may be MN-major";
        return Err(group.member(0).fault(FaultKind::Illegal, detail));
    }
    Ok(())
}

/// The rows of an A that has all of them for one k after another.
fn rows_of<S: Copy>(a: &[S]) -> Rows<S> {
    let row = |row| a[row..].iter().copied().step_by(ROWS as usize).enumerate().collect();
    (0..ROWS as usize).map(row).collect()
}

#[track_caller]
pub(super) fn wait(pending: usize) {
    rendezvous(Group::Warpgroup, WHAT, &mut (), |group, threads| {
        let queue = group.member(0).thread_state::<Queue>();
        let queue = &mut *queue.borrow_mut();
        for due in queue.pending.drain(..queue.pending.len().saturating_sub(pending)) {
            let mut cx = group.member(0).at(due.site);
            let done = queue.last_done.unwrap_or_else(|| cx.new_timeline()).after(1);
            (due.run)(&mut cx, AsyncAccess { after: &due.after, done })?;
            queue.last_done = Some(done);
        }
        if let Some(done) = queue.last_done {
            (0..threads.len()).for_each(|thread| group.member(thread).acquire_stamp(done));
        }
        Ok(())
    });
}

#[track_caller]
pub(super) fn collect<S: Pod>(sums: &mut Handle<S>, registers: &mut [S]) {
    let Some(sums) = sums.take() else { return };
    execute(|cx| {
        let sums = sums.borrow();
        if sums.unfinished_groups > 0 {
            return Err(cx.fault(FaultKind::Race, "wgmma may still be writing the accumulator"));
        }
        let thread = cx.thread_index() as usize % 128;
        for (register, sum) in registers.iter_mut().enumerate() {
            *sum = sums.row_major[index_of(thread, register, sums.columns)];
        }
        Ok(())
    });
}

impl<S: Pod> Arithmetic<S> {
    /// One instruction's A, given what `all` the threads passed for it.
    fn take(&self, group: &mut Gathering, all: &[Left]) -> Result<IssuedA<S>, Fault> {
        let registers = all.iter().map(|&a| match a {
            Left::Shared(_) => [0; 5],
            Left::Registers([first, second, third, fourth]) => [first, second, third, fourth, 0],
            Left::Sparse(fragment) => fragment,
        });
        match all[0] {
            Left::Shared(descriptor) => Ok(IssuedA::Shared(descriptor)),
            Left::Registers(_) => {
                let mut bytes = [[0; DEPTH_BYTES]; ROWS as usize];
                for (thread, registers) in (0..).zip(registers) {
                    for (register, word) in (0..4).zip(registers) {
                        let (row, byte) = a_position(thread, register);
                        bytes[row as usize][byte as usize..][..4]
                            .copy_from_slice(&word.to_le_bytes());
                    }
                }
                let row =
                    |row: &[u8; _]| row.chunks(self.bytes).map(self.widen).enumerate().collect();
                Ok(IssuedA::Held(bytes.iter().map(row).collect(), 1))
            }
            Left::Sparse(_) => {
                let Some(gather) = self.gather_sparse else {
                    let detail = "only elements of 8 and 16 bits can be sparse";
                    return Err(group.member(0).fault(FaultKind::Illegal, detail));
                };
                let fragments: Vec<_> = registers.collect();
                let warps =
                    (0..all.len()).step_by(32).map(|first| gather(group, first, &fragments));
                Ok(IssuedA::Held(warps.collect::<Result<Vec<_>, _>>()?.concat(), all[0].slices()))
            }
        }
    }

    /// One slice of an operand, `extent` values for each k, found from the descriptor's bits as the
    /// hardware finds them.
    fn read(
        &self,
        cx: &mut Context,
        via: AsyncAccess,
        descriptor: Descriptor,
        extent: usize,
    ) -> Result<Vec<S>, Fault> {
        let field = |at: u32| (descriptor.bits() >> at & 0x3FFF) as usize * 16;
        let (start, between_slabs, between_eight_rows) = (field(0), field(16), field(32));
        let row_at = |row: usize| start + row / 8 * between_eight_rows + row % 8 * 128;
        let depth = DEPTH_BYTES / self.bytes;
        let mut values = vec![S::zeroed(); depth * extent];
        for unit in 0..2 * extent {
            let (address, first, step) = match descriptor.major {
                Major::K => {
                    let (index, k) = (unit / 2, unit % 2 * depth / 2);
                    (row_at(index) + k * self.bytes, k * extent + index, extent)
                }
                Major::Mn => {
                    let (index, k) = (unit / depth * 8, unit % depth);
                    (row_at(k) + index / 64 * between_slabs + index % 64 * 2, k * extent + index, 1)
                }
            };
            let address = cx.map_shared(Swizzle::Bytes128.apply(address as u32), cx.rank());
            let mut bytes = [0; 16];
            cx.read_shared(Some(via), address, &mut bytes)?;
            for (i, element) in bytes.chunks_exact(self.bytes).enumerate() {
                values[first + i * step] = (self.widen)(element);
            }
        }
        Ok(values)
    }
}
