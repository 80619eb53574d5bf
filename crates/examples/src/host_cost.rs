//! Times what each way of launching costs the host, beside the driver's launch of an empty kernel,
//! and what a kernel's first call waits for.

use crate::{Outcome, cust_module::module_of, kernels::empty::empty};
use cust::stream::StreamFlags;
use falchion::{Device, DeviceError, Gemm, Launch, bf16, half_t};
use falchion_kernels::{F32_GEMMS, F64_GEMMS, INTEGER_GEMMS};
use std::{
    error::Error,
    thread,
    time::{Duration, Instant},
};

/// Few enough that the driver's queue never fills and makes the host wait.
const BURST: usize = 100;
const BURSTS: usize = 20;
/// The bursts before those, which are not timed.
const WARM_UP: usize = 3;
/// A small model's projection.
const N: usize = 576;
const K: usize = 576;

/// A name, and a call that is given the number of its turn.
type Variant<'a> = (&'a str, &'a mut dyn FnMut(usize) -> Outcome);

pub(crate) fn run(device: &Device) -> Outcome {
    let _context = cust::quick_init()?;
    let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None)?;
    let (module, stream) = (module_of(&empty.launch)?, device.stream()?);
    let function = module.get_function(empty.launch.name)?;

    // A kernel loads only once, so this comes first, and leaves one for another thread to load.
    let halves = device.zeros::<half_t>((4096, 4096))?;
    let large = Gemm::new(&halves, &halves).choices(&halves)?[0].kernel().name();
    let last = shipped(device).find(|it| it.name == large).ok_or("a chosen kernel is shipped")?;
    let others = shipped(device).filter(|it| it.name != large);
    let mut loads = others.map(|it| load(device, it)).collect::<Result<Vec<_>, _>>()?;

    let most = BURST * (WARM_UP + BURSTS);
    let (x, w) = (device.zeros::<bf16>((most, K))?, device.zeros::<bf16>((N, K))?);
    let mut y = device.zeros::<bf16>((most, N))?;
    let layer = |tokens: usize| x.view().slice(..tokens, ..).map(|x| Gemm::new(x, w.t()));
    let (gemm, row) = (layer(1)?.split_k(1), || device.zeros::<bf16>((1, N)));
    let [mut d, mut planned, mut cached, mut awaited] = [row()?, row()?, row()?, row()?];
    device.preload(gemm.kernels(&d)?)?;
    let plan = gemm.plan(&d)?;
    let (mut workspace, mut other) = (plan.workspace(&stream)?, plan.workspace(&stream)?);
    report(
        device,
        &mut [
            ("empty kernel, by the driver", &mut |_| {
                // SAFETY: it does nothing.
                Ok(unsafe { cust::launch!(function<<<1, 32, 0, theirs>>>(0u32)) }?)
            }),
            ("`Plan::launch`", &mut |_| Ok(plan.launch(&gemm, &mut planned, &mut workspace)?)),
            ("`launch`, shape seen before", &mut |_| Ok(gemm.launch(&mut cached, &stream)?)),
            ("`launch`, new shape", &mut |turn| {
                Ok(layer(turn + 1)?.launch(y.view_mut().slice(..=turn, ..)?, &stream)?)
            }),
            ("`Plan::launch` and a wait", &mut |_| {
                plan.launch(&gemm, &mut awaited, &mut other)?;
                Ok(stream.synchronize()?)
            }),
            ("`run`", &mut |_| Ok(gemm.run(&mut d)?)),
        ],
    )?;

    let mut slowest = [0f64; 2];
    let (time, name) = thread::scope(|scope| -> Result<_, Box<dyn Error>> {
        let loader = scope.spawn(|| load(device, last));
        while !loader.is_finished() {
            let plan = microseconds(|| Ok(gemm.plan(&d).map(drop)?))?;
            let run = microseconds(|| Ok(gemm.run(&mut d)?))?;
            slowest = [slowest[0].max(plan), slowest[1].max(run)];
        }
        Ok(loader.join().map_err(|_| "the loader panicked")??)
    })?;
    let [plan, run] = slowest;
    println!(
        "While another thread loads a kernel for {time:.0?}, the slowest `plan` takes {plan:.0} µs, and the slowest `run` {run:.0} µs."
    );

    loads.push((time, name));
    loads.sort();
    let (count, (median, _), (longest, name)) =
        (loads.len(), loads[loads.len() / 2], loads[loads.len() - 1]);
    println!(
        "Of {count} kernels, the median loads in {median:.1?}, and the slowest, {name}, in {longest:.1?}."
    );
    Ok(())
}

/// Prints each variant's median time, its ratio to the first's, and its 99th percentile. Their
/// bursts take turns, so that a noisy spell of the host falls on all alike.
fn report(device: &Device, variants: &mut [Variant]) -> Outcome {
    let mut times = vec![Vec::new(); variants.len()];
    for burst in 0..WARM_UP + BURSTS {
        for ((_, call), times) in variants.iter_mut().zip(&mut times) {
            device.default_stream().synchronize()?;
            for turn in burst * BURST..(burst + 1) * BURST {
                let time = microseconds(|| call(turn))?;
                times.extend((burst >= WARM_UP).then_some(time));
            }
        }
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    let percentiles = |times: &[f64]| [50, 99].map(|percent| times[times.len() * percent / 100]);
    let [first, _] = percentiles(&times[0]);
    for ((name, _), times) in variants.iter().zip(&times) {
        let [median, tail] = percentiles(times);
        let ratio = median / first;
        println!(
            "{name:30} {median:6.2} µs, {ratio:5.2} times the first; 99 in 100 within {tail:6.2}"
        );
    }
    Ok(())
}

/// The shipped GEMM kernels that `device` runs.
fn shipped(device: &Device) -> impl Iterator<Item = &'static Launch> {
    let all = (F32_GEMMS.list().iter().map(|it| &it.entry().launch))
        .chain(F64_GEMMS.list().iter().map(|it| &it.entry().launch))
        .chain(INTEGER_GEMMS.list().iter().map(|it| &it.entry().launch));
    all.filter(|kernel| device.info().check_runs(kernel).is_ok())
}

/// How long a kernel's first call waits for it, and its name. With `CUDA_CACHE_DISABLE=1`, that is
/// the wait on a new machine.
fn load(device: &Device, kernel: &'static Launch) -> Result<(Duration, &'static str), DeviceError> {
    let start = Instant::now();
    device.preload([kernel]).map(|()| (start.elapsed(), kernel.name))
}

fn microseconds(call: impl FnOnce() -> Outcome) -> Result<f64, Box<dyn Error>> {
    let start = Instant::now();
    call().map(|()| start.elapsed().as_secs_f64() * 1e6)
}
