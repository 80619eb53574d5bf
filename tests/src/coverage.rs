//! Every module of the shipped PTX is launched, the passes and reducers too.

use crate::{
    attention, block_scaled, grouped,
    harness::{Outcome, Suite, add_tests},
    quantised,
    subject::{COLUMNS, ROWS, Subject, Usage, split_k},
    zero_points,
};
use falchion::{
    Device, Element, ElementType::*, Gating, Gemm, SparseMatrix, Triangle, bf16, half_t,
};
use falchion_reference::{Case, Placement};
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
    add_tests!(suite.on_hopper: every_shipped_kernel_is_run, preloading_leaves_no_kernel_to_load);
}

fn every_shipped_kernel_is_run(device: &Device) -> Outcome {
    LAUNCHED.take();
    for kernel in falchion::kernels().filter(|it| !it.is_block_scaled()) {
        if kernel.is_quantised() {
            quantised::kernels::run_once(device, kernel)?;
            continue;
        }
        let usual = Usage::of(kernel);
        let widened =
            kernel.operand_types().contains(&S4).then_some(Usage { operands: [S4; 2], ..usual });
        for usage in [usual].into_iter().chain(widened) {
            // Its operands need copies, and its sums a reduction.
            let case = Case::new(7, 7, usage.step() + 3).place(ROWS, ROWS.offset(1), ROWS);
            let case = if kernel.needs_triangle() { case.triangle(Triangle::Lower) } else { case };
            Subject { device, usage }.scheduled(split_k(2)).run(case, usage.wide())?;
        }
    }
    quantised::preparing::run_once(device)?;
    block_scaled::run_once(device)?;
    zero_points::run_once(device)?;
    grouped::run_once(device)?;
    attention::run_once(device)?;
    run_gated::<bf16>(device)?;
    run_gated::<half_t>(device)?;
    Case::new(5, 7, 16).run::<i8, i64>(device)?;
    // Its elements are whole units, so it is copied only if no axis is contiguous.
    let gaps = Case::new(7, 7, 9).place(Placement::strided(0, 20, 2), ROWS, ROWS);
    gaps.kernel("mma_tma_c64_64x64").run_as(device, [C64; 3])?;
    let ones = device.upload(&[bf16::ONE; 2], (1, 2))?;
    assert_eq!(SparseMatrix::compress(&ones)?.expand()?.download()?, [bf16::ONE; 2]);
    let bytes = device.upload(&[3i8; 2], (1, 2))?;
    assert_eq!(SparseMatrix::compress(&bytes)?.expand()?.download()?, [3; 2]);
    let (counts, increment) =
        (device.zeros::<f32>((2, 128))?, device.load(&falchion_kernels::increment)?);
    // SAFETY: it has an element for each thread, and the download waits for the kernel.
    unsafe { increment.launch(&device.default_stream(), [2, 1, 1], &counts.view().address()) }?;
    assert_eq!(counts.download()?, [1.0; 256]);

    let shipped = env!("FALCHION_SHIPPED_KERNELS").split(' ').map(str::to_owned);
    assert_eq!(LAUNCHED.take(), shipped.collect());
    Ok(())
}

fn run_gated<T: Element>(device: &Device) -> Outcome {
    let w = device.zeros::<T>((8, 72))?;
    for tokens in [1, 8] {
        let (x, mut d) = (device.zeros::<T>((tokens, 72))?, device.zeros::<T>((tokens, 8))?);
        let gemm = Gemm::new(&x, w.t()).gate(w.t(), Gating::Silu);
        gemm.choices(&d)?.iter().try_for_each(|it| gemm.choice(it).run(&mut d))?;
    }
    Ok(())
}

/// What one small product names is all that any other shape, layout or schedule launches.
fn preloading_leaves_no_kernel_to_load(device: &Device) -> Outcome {
    for types in [[Bf16; 3], [F32; 3], [C64; 3], [S8, S4, S32], [B1, B1, S32]] {
        let named = Case::new(64, 64, 256).stage(device, types)?.kernels()?;
        device.preload(named.iter().copied())?;
        LAUNCHED.take();
        for [m, n, k] in [[1, 40, 1027], [130, 9, 64], [72, 136, 13]] {
            let case = Case::new(m, n, k);
            for case in [case, case.schedule(split_k(2)).place(ROWS.offset(1), COLUMNS, COLUMNS)] {
                case.run_as(device, types)?;
            }
        }
        let (launched, named) =
            (LAUNCHED.take(), named.iter().map(|it| it.name.to_owned()).collect());
        assert!(launched.len() > 1 && launched.is_subset(&named), "{launched:?} of {named:?}");
        assert!(named.len() < 30, "{named:?}");
    }
    Ok(())
}
