//! Every module of the shipped PTX is launched, the passes and reducers too.

use crate::{
    harness::{Outcome, Suite, add_tests},
    subject::{ROWS, Subject, Usage, split_k},
};
use falchion::{Device, ElementType::S4, SparseMatrix, bf16};
use falchion_reference::Case;
use std::{cell::RefCell, collections::BTreeSet, fmt::Debug};
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

thread_local! {
    /// The kernels that this thread has launched.
    static LAUNCHED: RefCell<BTreeSet<String>> = RefCell::default();
}

struct Recorder;

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, value: &dyn Debug| {
            if let ["launching", name, ..] = Vec::from_iter(format!("{value:?}").split(' '))[..] {
                LAUNCHED.with_borrow_mut(|names| names.insert(name.to_owned()));
            }
        });
    }
}

pub(crate) fn add(suite: &mut Suite) {
    let launches = Targets::new().with_target("falchion_runtime::function", Level::DEBUG);
    tracing_subscriber::registry().with(launches).with(Recorder).init();
    add_tests!(suite.on_hopper: every_shipped_kernel_is_run);
}

fn every_shipped_kernel_is_run(device: &Device) -> Outcome {
    LAUNCHED.take();
    for kernel in falchion::kernels() {
        let usual = Usage::of(kernel);
        let widened =
            kernel.operand_types().contains(&S4).then_some(Usage { operands: [S4; 2], ..usual });
        for usage in [usual].into_iter().chain(widened) {
            // Its operands need copies, and its sums a reduction.
            let case = Case::new(5, 7, usage.step() + 3).place(ROWS, ROWS.offset(1), ROWS);
            Subject { device, usage }.scheduled(split_k(2)).run(case, usage.wide())?;
        }
    }
    Case::new(5, 7, 16).run::<i8, i64>(device)?;
    let ones = device.upload(&[bf16::ONE; 2], (1, 2))?;
    assert_eq!(SparseMatrix::compress(&ones)?.expand()?.download()?, [bf16::ONE; 2]);
    let bytes = device.upload(&[3i8; 2], (1, 2))?;
    assert_eq!(SparseMatrix::compress(&bytes)?.expand()?.download()?, [3; 2]);

    let shipped = env!("FALCHION_SHIPPED_KERNELS").split(' ').map(str::to_owned);
    assert_eq!(LAUNCHED.take(), shipped.collect());
    Ok(())
}
