//! wgmma on the CPU. A group reads its operands only when it is waited for, the latest that the
//! rules allow.

use super::{Descriptor, Major, Operand, ROWS, accumulator_position};
use falchion_array::Swizzle;
use falchion_emulator::{
    AsyncAccess, Clock, Context, Fault, FaultKind, Group, Stamp, execute, rendezvous,
};
use std::{cell::RefCell, collections::VecDeque, panic::Location, rc::Rc};

/// The bytes of k that one instruction covers.
const DEPTH_BYTES: usize = 32;
const WHAT: &str = "its warpgroup";

/// A warpgroup's accumulator while it is in flight.
pub(super) struct Sums {
    row_major: Vec<f32>,
    columns: usize,
    unfinished_groups: usize,
}

/// `None` once the sums are back in the thread's registers.
pub(super) type Handle = Option<Rc<RefCell<Sums>>>;

struct PendingGroup {
    sums: Rc<RefCell<Sums>>,
    operands: Vec<[Descriptor; 2]>,
    accumulate: bool,
    element_bytes: usize,
    widen: fn(&[u8]) -> f32,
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
pub(super) fn begin(registers: &[f32]) -> Handle {
    let columns = 2 * registers.len();
    let mut mine = (registers.to_vec(), None);
    rendezvous(Group::Warpgroup, WHAT, &mut mine, |group, threads| {
        if threads.len() != 128 {
            return Err(group.member(0).fault(FaultKind::Illegal, "wgmma needs 128 threads"));
        }
        let mut row_major = vec![0.0; ROWS as usize * columns];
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
pub(super) fn multiply<T: Operand>(
    sums: &Handle,
    a: Descriptor,
    b: Descriptor,
    slices: u32,
    accumulate: bool,
) {
    let Some(sums) = sums else { return };
    let site = Location::caller();
    rendezvous(Group::Warpgroup, WHAT, &mut (a.bits, b.bits, accumulate), |group, threads| {
        if let Some(odd) = threads.iter().position(|thread| *thread != threads[0]) {
            let detail = "its wgmma operands differ from those of its warpgroup's first thread";
            return Err(group.member(odd).fault(FaultKind::Divergence, detail));
        }
        if size_of::<T>() != 2 && [a.major, b.major].contains(&Major::Mn) {
            return Err(group
                .member(0)
                .fault(FaultKind::Illegal, "only 16-bit operands may be MN-major"));
        }
        sums.borrow_mut().unfinished_groups += 1;
        let pending = PendingGroup {
            sums: Rc::clone(sums),
            operands: (0..slices).map(|slice| [a.slice(slice), b.slice(slice)]).collect(),
            accumulate,
            element_bytes: size_of::<T>(),
            widen: |bytes| bytemuck::pod_read_unaligned::<T>(bytes).as_f32(),
            after: group.common_past(),
            site,
        };
        group.member(0).thread_state::<Queue>().borrow_mut().pending.push_back(pending);
        Ok(())
    });
}

#[track_caller]
pub(super) fn wait(pending: usize) {
    rendezvous(Group::Warpgroup, WHAT, &mut (), |group, threads| {
        let queue = group.member(0).thread_state::<Queue>();
        let queue = &mut *queue.borrow_mut();
        for due in queue.pending.drain(..queue.pending.len().saturating_sub(pending)) {
            let mut cx = group.member(0).at(due.site);
            let done = queue.last_done.unwrap_or_else(|| cx.new_timeline()).after(1);
            due.run(&mut cx, done)?;
            queue.last_done = Some(done);
        }
        if let Some(done) = queue.last_done {
            (0..threads.len()).for_each(|thread| group.member(thread).acquire_stamp(done));
        }
        Ok(())
    });
}

#[track_caller]
pub(super) fn collect(sums: &mut Handle, registers: &mut [f32]) {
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

impl PendingGroup {
    fn run(&self, cx: &mut Context, done: Stamp) -> Result<(), Fault> {
        let sums = &mut *self.sums.borrow_mut();
        let via = AsyncAccess { after: &self.after, done };
        if !self.accumulate && !self.operands.is_empty() {
            sums.row_major.fill(0.0);
        }
        for &[a, b] in &self.operands {
            let a = self.gather(cx, via, a, ROWS as usize)?;
            let b = self.gather(cx, via, b, sums.columns)?;
            for (row, sums) in sums.row_major.chunks_exact_mut(sums.columns).enumerate() {
                for (k, b) in b.chunks_exact(sums.len()).enumerate() {
                    let a = a[k * ROWS as usize + row];
                    sums.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
                }
            }
        }
        sums.unfinished_groups -= 1;
        Ok(())
    }

    /// An operand's values, `extent` for each k, found from the descriptor's bits as the hardware
    /// finds them.
    fn gather(
        &self,
        cx: &mut Context,
        via: AsyncAccess,
        descriptor: Descriptor,
        extent: usize,
    ) -> Result<Vec<f32>, Fault> {
        let field = |at: u32| (descriptor.bits >> at & 0x3FFF) as usize * 16;
        let (start, between_slabs, between_eight_rows) = (field(0), field(16), field(32));
        let row_at = |row: usize| start + row / 8 * between_eight_rows + row % 8 * 128;
        let depth = DEPTH_BYTES / self.element_bytes;
        let mut values = vec![0.0; depth * extent];
        for unit in 0..2 * extent {
            let (address, first, step) = match descriptor.major {
                Major::K => {
                    let (index, k) = (unit / 2, unit % 2 * depth / 2);
                    (row_at(index) + k * self.element_bytes, k * extent + index, extent)
                }
                Major::Mn => {
                    let (index, k) = (unit / depth * 8, unit % depth);
                    (row_at(k) + index / 64 * between_slabs + index % 64 * 2, k * extent + index, 1)
                }
            };
            let address = cx.map_shared(Swizzle::Bytes128.apply(address as u32), cx.rank());
            let mut bytes = [0; 16];
            cx.read_shared(Some(via), address, &mut bytes)?;
            for (i, element) in bytes.chunks_exact(self.element_bytes).enumerate() {
                values[first + i * step] = (self.widen)(element);
            }
        }
        Ok(values)
    }
}
