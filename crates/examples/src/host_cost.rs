//! Times what each way of launching costs the host, beside the driver's launch of an empty kernel.

use crate::{Outcome, cust_module::module_of, kernels::empty::empty};
use cust::stream::StreamFlags;
use falchion::{Device, Error, Gemm, Stream, bf16, half_t};
use std::{thread, time::Instant};

/// Few enough that the driver's queue never fills and makes the host wait.
const BURST: usize = 100;
const BURSTS: usize = 20;
/// A small model's projection.
const N: usize = 576;
const K: usize = 576;

pub(crate) fn run(device: &Device) -> Outcome {
    let _context = cust::quick_init()?;
    let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None)?;
    let (module, stream) = (module_of(&empty.launch)?, device.stream()?);
    let function = module.get_function(empty.launch.name)?;
    report("empty kernel, by the driver", &stream, |_| {
        // SAFETY: it does nothing.
        Ok(unsafe { cust::launch!(function<<<1, 32, 0, theirs>>>(0u32)) }?)
    })?;

    let most = BURST * BURSTS + 1;
    let (x, w) = (device.zeros::<bf16>((most, K))?, device.zeros::<bf16>((N, K))?);
    let mut y = device.zeros::<bf16>((most, N))?;
    let layer = |tokens: usize| x.view().slice(..tokens, ..).map(|x| Gemm::new(x, w.t()));
    let (gemm, mut d) = (layer(1)?.split_k(1), device.zeros::<bf16>((1, N))?);
    let plan = gemm.plan(&d)?;
    let mut workspace = plan.workspace(&stream)?;
    report("`Plan::launch`", &stream, |_| Ok(plan.launch(&gemm, &mut d, &mut workspace)?))?;
    report("`launch`, shape seen before", &stream, |_| Ok(gemm.launch(&mut d, &stream)?))?;
    report("`Plan::launch` and a wait", &stream, |_| {
        plan.launch(&gemm, &mut d, &mut workspace)?;
        Ok(stream.synchronize()?)
    })?;
    report("`run`", &stream, |_| Ok(gemm.run(&mut d)?))?;

    // These plans load the kernels, and are not kept.
    (1..=most).try_for_each(|m| layer(m)?.plan(y.view().slice(..m, ..)?).map(drop))?;
    report("`launch`, new shape", &stream, |turn| {
        Ok(layer(turn + 1)?.launch(y.view_mut().slice(..=turn, ..)?, &stream)?)
    })?;

    let halves = device.zeros::<half_t>((4096, 4096))?;
    let (mut slowest, start) = ([0f64; 2], Instant::now());
    thread::scope(|scope| -> Outcome {
        let loader = scope.spawn(|| Gemm::new(&halves, &halves).plan(&halves).map(drop));
        while !loader.is_finished() {
            let plan = microseconds(|| Ok(gemm.plan(&d).map(drop)?))?;
            let run = microseconds(|| Ok(gemm.run(&mut d)?))?;
            slowest = [slowest[0].max(plan), slowest[1].max(run)];
        }
        let loaded: Result<(), Error> = loader.join().map_err(|_| "the loader panicked")?;
        Ok(loaded?)
    })?;
    let ([plan, run], load) = (slowest, start.elapsed());
    println!(
        "While another thread loads a kernel for {load:.0?}, the slowest `plan` takes {plan:.0} µs, and the slowest `run` {run:.0} µs."
    );
    Ok(())
}

/// Prints the median time of `call`, which is given the number of its turn, and its 99th percentile.
fn report(name: &str, stream: &Stream, mut call: impl FnMut(usize) -> Outcome) -> Outcome {
    call(BURST * BURSTS)?;
    let mut times = Vec::new();
    for turn in 0..BURST * BURSTS {
        if turn.is_multiple_of(BURST) {
            stream.device().default_stream().synchronize()?;
        }
        times.push(microseconds(|| call(turn))?);
    }
    times.sort_by(f64::total_cmp);
    let [median, tail] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!("{name:30} {median:6.2} µs; 99 in 100 within {tail:6.2}");
    Ok(())
}

fn microseconds(call: impl FnOnce() -> Outcome) -> Result<f64, Box<dyn std::error::Error>> {
    let start = Instant::now();
    call().map(|()| start.elapsed().as_secs_f64() * 1e6)
}
