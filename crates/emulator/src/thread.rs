//! The running thread's side of the emulator: acting, blocking and failing.

use crate::{
    Context, Fault, Place, Signal,
    fault::Site,
    machine::{MACHINE, with_machine},
};
use corosensei::Yielder;
use std::{cell::Cell, panic::Location, ptr};

/// A thread suspends with `Ok` when it blocks, and with `Err` when it has faulted.
pub(crate) type Suspension = Result<(), Box<Fault>>;

thread_local! {
    static YIELDER: Cell<*const Yielder<(), Suspension>> = const { Cell::new(ptr::null()) };
}

/// The body of a thread's coroutine.
pub(crate) fn enter(yielder: &Yielder<(), Suspension>, kernel: &dyn Fn()) {
    YIELDER.set(yielder);
    kernel();
}

#[inline]
pub(crate) fn suspend(reason: Suspension) {
    /// Restores it on unwinding too, since a destructor may execute an instruction.
    struct Own(*const Yielder<(), Suspension>);

    impl Drop for Own {
        #[inline]
        fn drop(&mut self) {
            YIELDER.set(self.0);
        }
    }

    let yielder = Own(YIELDER.get());
    // SAFETY: callers have just used the machine, so they run inside a thread's coroutine, which
    // set this to its own yielder when it was last entered or resumed.
    unsafe { (*yielder.0).suspend(reason) };
}

/// Not inlined, so that each instruction is compiled once, and not again in every kernel.
#[inline(never)]
pub(crate) fn execute_at<R>(site: Site, model: impl FnOnce(&mut Context) -> Result<R, Fault>) -> R {
    let (mut model, mut result) = (Some(model), None);
    run_model(site, &mut |cx| {
        result = model.take().map(|model| model(cx)).transpose()?;
        Ok(())
    });
    result.expect("a thread that faulted is never resumed")
}

/// Not generic, or each model would be optimised again in every closure round the machine.
fn run_model(site: Site, model: &mut dyn FnMut(&mut Context) -> Result<(), Fault>) {
    let result = with_machine(|machine| {
        let id = machine.running;
        machine.thread(id).site = site;
        model(&mut Context { machine, id, site })
    });
    if let Err(fault) = result {
        suspend(Err(Box::new(fault)));
    }
}

/// Whether a blocking instruction does nothing: because the options omit it, or because it is
/// reached by the destructors of a thread that has already failed.
#[inline]
pub(crate) fn skips(site: Site) -> bool {
    std::thread::panicking() || with_machine(|machine| machine.options.omits(site))
}

/// The calling thread of an emulated kernel. There is none outside a kernel, or inside a model.
#[track_caller]
pub fn running() -> Option<Place> {
    let site = Location::caller();
    MACHINE.with(|machine| machine.try_borrow().ok()?.as_ref().map(|it| it.place(it.running, site)))
}

/// Runs one instruction's `model` as the calling thread. A fault ends the launch.
///
/// # Panics
/// Outside an emulated kernel.
#[track_caller]
pub fn execute<R>(model: impl FnOnce(&mut Context) -> Result<R, Fault>) -> R {
    execute_at(Location::caller(), model)
}

/// Blocks the calling thread until `ready` holds, testing it again whenever `signal` is raised.
/// A deadlock is reported as waiting for `what`.
///
/// # Panics
/// Outside an emulated kernel.
#[track_caller]
#[inline(never)]
pub fn wait(
    what: &'static str,
    signal: Signal,
    mut ready: impl FnMut(&mut Context) -> Result<bool, Fault>,
) {
    let site = Location::caller();
    let mut ready_or_enlist = |cx: &mut Context| {
        let is_ready = ready(cx)?;
        if !is_ready {
            let key = cx.waiting_key(signal);
            cx.machine.waiting.entry(key).or_default().push(cx.id);
            cx.machine.thread(cx.id).waits_for = Some(what);
        }
        Ok(is_ready)
    };
    while !skips(site) && !execute_at(site, &mut ready_or_enlist) {
        suspend(Ok(()));
    }
}
