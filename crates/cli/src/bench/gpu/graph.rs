//! CUDA graphs timed by events, so that the host is not what is measured.

use anyhow::{Context, Result};
use cudarc::driver::{result, sys};
use falchion::Stream;
use itertools::Itertools;

/// A run of launches that can be replayed on the stream it was captured from.
pub(super) struct Graph<'a> {
    executable: sys::CUgraphExec,
    stream: &'a Stream<'a>,
    launches: usize,
}

impl<'a> Graph<'a> {
    /// Records what `launch(0)` to `launch(launches - 1)` enqueue on `stream`.
    ///
    /// # Safety
    ///
    /// All that those launches use must outlive the graph.
    pub(super) unsafe fn capture(
        stream: &'a Stream<'a>,
        launches: usize,
        launch: impl FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let raw = stream.as_raw().cast();
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is alive.
        unsafe { result::stream::begin_capture(raw, mode) }.context("cannot start a capture")?;
        let launched = (0..launches).try_for_each(launch);
        // SAFETY: the stream is capturing. The template is destroyed once, after its last use.
        let executable = unsafe {
            // Even after a failed launch, or the stream would be lost to later cases.
            result::stream::end_capture(raw).and_then(|template| {
                let flags = sys::CUgraphInstantiate_flags_enum(0);
                let executable = result::graph::instantiate(template, flags);
                result::graph::destroy(template).and(executable)
            })
        };
        let graph = executable.map(|executable| Self { executable, stream, launches });
        launched?;
        graph.context("cannot capture a graph")
    }

    pub(super) fn launches(&self) -> usize {
        self.launches
    }

    /// Replays it once, and waits.
    pub(super) fn run(&self) -> Result<()> {
        self.replay()?;
        Ok(self.stream.synchronize()?)
    }

    /// Its seconds per launch in each round of a [`race`] with no other.
    pub(super) fn time(&self, rounds: usize) -> Result<Vec<f64>> {
        Ok(race(&[self], rounds)?.concat())
    }

    /// Enqueues the launches.
    fn replay(&self) -> Result<()> {
        // SAFETY: the graph and its stream are alive, and `capture`'s caller vouches for the rest.
        unsafe { result::graph::launch(self.executable, self.stream.as_raw().cast()) }
            .context("cannot replay a graph")
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        // An early return can leave a replay in flight, whose buffers are freed next.
        _ = self.stream.synchronize();
        // SAFETY: the graph is ours, and is not used again.
        _ = unsafe { result::graph::exec_destroy(self.executable) };
    }
}

/// Replays graphs of one stream in turn, and gives each one's seconds per launch in each round.
///
/// Every other round runs backwards, so that a drifting clock favours none.
pub(super) fn race(graphs: &[&Graph<'_>], rounds: usize) -> Result<Vec<Vec<f64>>> {
    let Some(stream) = graphs.first().map(|graph| graph.stream) else { return Ok(Vec::new()) };
    let last = graphs.len() - 1;
    let turn =
        |round: usize| (0..=last).map(move |i| if round.is_multiple_of(2) { i } else { last - i });
    let order = (0..rounds).flat_map(turn).collect_vec();
    let marks: Vec<_> = (0..=order.len()).map(|_| Event::new()).try_collect()?;

    // These untimed replays upload the graphs, and put the host ahead of the GPU. It waits for
    // nothing until the end, so no interval holds the latency of a launch.
    graphs.iter().chain(graphs.iter().rev()).try_for_each(|graph| graph.replay())?;
    marks[0].record(stream)?;
    for (&index, mark) in order.iter().zip(&marks[1..]) {
        graphs[index].replay()?;
        mark.record(stream)?;
    }
    stream.synchronize()?;

    let mut times = vec![Vec::new(); graphs.len()];
    for (&index, [start, end]) in order.iter().zip(marks.array_windows()) {
        times[index].push(end.seconds_since(start)? / graphs[index].launches as f64);
    }
    Ok(times)
}

/// As [`Graph::time`], but each replay starts on a GPU that has been idle for a second, and so runs
/// before the power limit lowers its clocks.
pub(super) fn bursts(graph: &Graph<'_>, rounds: usize) -> Result<Vec<f64>> {
    let (start, end) = (Event::new()?, Event::new()?);
    graph.run()?;
    let burst = |_| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        start.record(graph.stream)?;
        graph.replay()?;
        end.record(graph.stream)?;
        graph.stream.synchronize()?;
        Ok(end.seconds_since(&start)? / graph.launches as f64)
    };
    (0..rounds).map(burst).collect()
}

struct Event(sys::CUevent);

impl Event {
    fn new() -> Result<Self> {
        Ok(Self(result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT)?))
    }

    fn record(&self, stream: &Stream<'_>) -> Result<()> {
        // SAFETY: the event and the stream are alive.
        Ok(unsafe { result::event::record(self.0, stream.as_raw().cast()) }?)
    }

    fn seconds_since(&self, start: &Self) -> Result<f64> {
        // SAFETY: both events are alive.
        let milliseconds = unsafe { result::event::elapsed(start.0, self.0) }?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is not used again.
        _ = unsafe { result::event::destroy(self.0) };
    }
}
