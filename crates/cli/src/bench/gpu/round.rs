//! Rounds of launches, replayed as graphs and timed by the GPU, so that the host is not what is measured.

use anyhow::{Context, Result};
use falchion::{Graph, Stream, Timestamp};
use itertools::Itertools;

/// A run of launches that can be replayed on the stream it was captured from.
pub(super) struct Round<'a> {
    graph: Graph,
    stream: &'a Stream<'a>,
    launches: usize,
    untimed: f64,
}

impl<'a> Round<'a> {
    /// Records what `launch(0)` to `launch(launches - 1)` enqueue on `stream`. So many seconds of
    /// each are `untimed`, and are taken off.
    pub(super) fn capture(
        stream: &'a Stream<'a>,
        launches: usize,
        untimed: f64,
        launch: impl FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let graph = stream.capture(|_| (0..launches).try_for_each(launch))?;
        Ok(Self { graph, stream, launches, untimed })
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

    /// As [`time`](Self::time), but each replay starts on a GPU that has been idle for a second, and
    /// so runs before the power limit lowers its clocks.
    pub(super) fn bursts(&self, rounds: usize) -> Result<Vec<f64>> {
        self.run()?;
        let burst = |_| {
            std::thread::sleep(std::time::Duration::from_secs(1));
            let start = self.stream.timestamp()?;
            self.replay()?;
            self.seconds_per_launch(&start, &self.stream.timestamp()?)
        };
        (0..rounds).map(burst).collect()
    }

    fn replay(&self) -> Result<()> {
        self.graph.launch(self.stream).context("cannot replay a graph")
    }

    fn seconds_per_launch(&self, start: &Timestamp, end: &Timestamp) -> Result<f64> {
        let time = end.since(start)?.context("a GPU has a clock")?;
        Ok(time.as_secs_f64() / self.launches as f64 - self.untimed)
    }
}

impl Drop for Round<'_> {
    fn drop(&mut self) {
        // An early return can leave a peer's replay in flight, whose plan is destroyed next.
        _ = self.stream.synchronize();
    }
}

/// Replays the `sides`, which are of one stream, in turn, and gives each one's seconds per launch in
/// each round.
///
/// Every other round runs backwards, so that a drifting clock favours none.
pub(super) fn race(sides: &[&Round<'_>], rounds: usize) -> Result<Vec<Vec<f64>>> {
    let Some(stream) = sides.first().map(|side| side.stream) else { return Ok(Vec::new()) };
    let last = sides.len() - 1;
    let turn =
        |round: usize| (0..=last).map(move |i| if round.is_multiple_of(2) { i } else { last - i });
    let order = (0..rounds).flat_map(turn).collect_vec();

    // These untimed replays upload the graphs, and put the host ahead of the GPU. It waits for
    // nothing until the end, so no interval holds the latency of a launch.
    sides.iter().chain(sides.iter().rev()).try_for_each(|side| side.replay())?;
    let mut marks = vec![stream.timestamp()?];
    for &index in &order {
        sides[index].replay()?;
        marks.push(stream.timestamp()?);
    }
    stream.synchronize()?;

    let mut times = vec![Vec::new(); sides.len()];
    for (&index, [start, end]) in order.iter().zip(marks.array_windows()) {
        times[index].push(sides[index].seconds_per_launch(start, end)?);
    }
    Ok(times)
}
