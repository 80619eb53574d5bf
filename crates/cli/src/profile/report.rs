//! The results: a table that grows as they come, the CSV file, and word of progress.

use super::record::{Disposition, Record};
use crate::{
    failure::{Failure, OrFailure, remark, say},
    report_file::ReportFile,
    workload::Job,
};
use anyhow::anyhow;
use std::time::{Duration, Instant};

/// How often the file is brought up to date, and progress is told.
const PERIOD: Duration = Duration::from_secs(5);

pub(super) struct Report {
    file: Option<ReportFile>,
    csv: csv::Writer<Vec<u8>>,
    /// The job of the last row.
    job: Option<Job>,
    total: usize,
    done: usize,
    bad: usize,
    start: Instant,
    saved: Instant,
}

impl Report {
    /// For this `total` of runs.
    pub(super) fn new(file: Option<ReportFile>, total: usize) -> Self {
        let (csv, now) = (csv::Writer::from_writer(Vec::new()), Instant::now());
        Self { file, csv, job: None, total, done: 0, bad: 0, start: now, saved: now }
    }

    pub(super) fn add(
        &mut self,
        job: &Job,
        record: &Record,
        error: Option<&anyhow::Error>,
    ) -> Result<(), Failure> {
        self.csv.serialize(record).or_fail()?;
        self.done += 1;
        self.bad +=
            usize::from(matches!(record.disposition, Disposition::Incorrect | Disposition::Failed));
        self.print(job, record, error)?;
        if self.saved.elapsed() < PERIOD || self.done == self.total {
            return Ok(());
        }
        let Self { done, total, .. } = *self;
        let left = self.start.elapsed().as_secs_f64() * (total - done) as f64 / done as f64;
        remark!("progress: {done} of {total} runs, and at this pace {left:.0} s are left");
        self.save()
    }

    /// Writes the file, and fails if any run did.
    pub(super) fn finish(mut self) -> Result<(), Failure> {
        self.save()?;
        match self.bad {
            0 => Ok(()),
            bad => Err(Failure::Failed(anyhow!(
                "{bad} of {} runs were incorrect or failed",
                self.total
            ))),
        }
    }

    fn print(
        &mut self,
        job: &Job,
        record: &Record,
        error: Option<&anyhow::Error>,
    ) -> Result<(), Failure> {
        let Record { operation, a, b, c, schedule, .. } = record;
        let counter = format!("{}/{}", self.done, self.total);
        let width = 2 * self.total.to_string().len() + 1;
        let name_width = falchion::kernels().map(|kernel| kernel.name().len()).max().unwrap_or(0);
        if self.job.replace(job.clone()).as_ref() != Some(job) {
            let Job { problem, alpha, beta, .. } = job;
            say!("\n{problem}, A={a} B={b} C={c} alpha={alpha} beta={beta}")?;
            say!(
                "{:width$}  {:name_width$}  {:12}  {:>10}  {:>7}  {:>9}  schedule",
                "",
                "kernel",
                "disposition",
                "runtime ms",
                "GB/s",
                "GFLOPs"
            )?;
        }
        let figure =
            |value: Option<f64>, digits| value.map_or("-".into(), |it| format!("{it:.digits$}"));
        say!(
            "{counter:>width$}  {operation:name_width$}  {:12}  {:>10}  {:>7}  {:>9}  {}{}",
            record.disposition.name(),
            figure(record.runtime, 5),
            figure(record.bandwidth, 1),
            figure(record.gflops, 0),
            schedule.as_deref().unwrap_or("-"),
            error.map(|error| format!("  ({error:#})")).unwrap_or_default(),
        )
    }

    /// So a sweep that is stopped leaves all but its last few seconds.
    fn save(&mut self) -> Result<(), Failure> {
        self.saved = Instant::now();
        self.csv.flush().or_fail()?;
        self.file.iter().try_for_each(|file| file.write(self.csv.get_ref())).or_fail()
    }
}
