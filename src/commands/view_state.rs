//! What a view's state directory says about it.
//!
//! Nothing here depends on a clock having been right. Runs are ordered by their numbers in the ledger, and a recorded
//! time that lies in the future is not believed.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::notes::{self, Blocked, Verified};
use crate::model::{Report, Status, Watermark};
use crate::state::{Loaded, Overview, RecordedRun, StateDir};

/// Hosts that share a state directory may disagree by this much.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(1);
/// How many runs the status page charts.
pub(super) const RECENT_RUNS: usize = 24;

/// A summary of a view's checkpoint, ledger and notes.
#[derive(Clone, Default, Serialize)]
pub(crate) struct ViewState {
    /// Describes the process and the run that are syncing the view now.
    pub running: Option<String>,
    /// The last run found `ready_when` not true.
    pub waiting_for_source: bool,
    pub watermark: Option<String>,
    pub watermark_moved_at: Option<Timestamp>,
    pub keys: Option<u64>,
    pub deletes_held: u64,
    /// What the update guard held in the newest run that did not fail.
    pub updates_held: u64,
    pub skipped: u64,
    pub last_success_at: Option<Timestamp>,
    /// The newest failure, even if a run has succeeded since.
    pub last_failure: Option<Failure>,
    pub last_verify: Option<Verified>,
    /// No run has succeeded since `last_failure`.
    #[serde(skip)]
    is_failing: bool,
    /// The time of the newest success, if that is in the future. `last_success_at` is then an older one, or none.
    #[serde(skip)]
    pub(super) success_in_future: Option<Timestamp>,
    /// The report of the newest run that did not fail, if it asked for attention.
    #[serde(skip)]
    pub(super) attention: Option<Report>,
    /// Why the state cannot be read, if it cannot.
    #[serde(skip)]
    pub(super) unreadable: Option<String>,
    #[serde(skip)]
    pub(super) newest_run_number: u64,
    /// Newest first.
    #[serde(skip)]
    pub(super) recent_runs: Vec<RecentRun>,
    #[serde(skip)]
    pub(super) last_day: DayTotals,
}

/// The sums over the ledger's runs that ended in the last 24 hours.
#[derive(Clone, Copy, Default)]
pub(super) struct DayTotals {
    pub changes: u64,
    pub bytes_billed: u64,
}

#[derive(Clone, Serialize)]
pub(crate) struct Failure {
    pub at: Timestamp,
    pub error: String,
    /// The error without anything that could quote a key or a value. Version 0.1 stored none.
    #[serde(skip)]
    pub summary: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct RecentRun {
    pub finished_at: Timestamp,
    pub duration: Duration,
    pub status: Status,
    pub created: u64,
    pub updated: u64,
    pub deleted: u64,
    pub bytes_billed: u64,
}

impl ViewState {
    pub(super) fn read(dir: &StateDir) -> Self {
        Self::read_with(dir, |_| ())
    }

    /// Also shows `inspect` all that was read. An error is kept in `unreadable`, so that one damaged view does not hide
    /// the others.
    pub(super) fn read_with(dir: &StateDir, inspect: impl FnOnce(&Overview)) -> Self {
        let mut state = match Overview::read(dir) {
            Ok(overview) => {
                inspect(&overview);
                Self::of(&overview, Timestamp::now())
            }
            Err(error) => Self { unreadable: Some(error.to_string()), ..Self::default() },
        };
        state.running = notes::current_runner(dir.path());
        state
    }

    fn of(overview: &Overview, now: Timestamp) -> Self {
        let runs = &overview.runs;
        let mut state = Self {
            last_verify: overview.note(Verified::NOTE),
            newest_run_number: overview.newest_run_number(),
            recent_runs: runs.iter().take(RECENT_RUNS).map(RecentRun::of).collect(),
            last_day: DayTotals::of(runs, now),
            is_failing: runs.first().is_some_and(|run| run.entry.report.status == Status::Failed),
            last_failure: newest_failure(runs),
            ..Self::default()
        };
        if matches!(overview.checkpoint, Loaded::Unreadable) {
            let reason = "the local state is damaged or from a later version; the next sync rebuilds it from the topic";
            state.unreadable = Some(reason.to_owned());
        }

        // The checkpoint knows of the newest success, even if another host made it.
        let mut success_times = Vec::new();
        if let Some(checkpoint) = overview.checkpoint.checkpoint() {
            state.keys = checkpoint.keys;
            state.deletes_held = checkpoint.deletes_held;
            success_times.extend(checkpoint.finished_at);
            if let Some(watermark) = &checkpoint.watermark {
                state.watermark = Some(watermark.text());
                state.watermark_moved_at = moved_at(watermark, runs, now);
            }
        }
        success_times.extend(successes(runs).map(|run| run.entry.finished_at));
        state.last_success_at = success_times.iter().copied().find(|time| !is_in_future(*time, now));
        state.success_in_future = success_times.first().copied().filter(|time| is_in_future(*time, now));

        if let Some(success) = successes(runs).next() {
            state.skipped = success.entry.report.skipped;
        }
        if let Some(report) = runs.iter().map(|run| &run.entry.report).find(|report| report.status != Status::Failed) {
            state.updates_held = report.updates_held;
            state.attention = (report.status == Status::Attention).then(|| report.clone());
        }
        if let Some(blocked) = overview.note(Blocked::NOTE) {
            state.add_blocked_run(blocked, runs, now);
        }
        state
    }

    /// A run that could not start counts only as far as the ledger has nothing newer to put in its place.
    fn add_blocked_run(&mut self, blocked: Blocked, runs: &[RecordedRun], now: Timestamp) {
        let came_later = |run: &&RecordedRun| match blocked.after_run {
            Some(number) => run.number > number,
            None => run.entry.finished_at > blocked.at || is_in_future(blocked.at, now),
        };
        let later_runs: Vec<_> = runs.iter().take_while(came_later).collect();
        if blocked.not_ready {
            self.waiting_for_source = later_runs.is_empty();
        } else if later_runs.iter().all(|run| run.entry.report.status != Status::Failed) {
            self.last_failure = Some(Failure { at: blocked.at, error: blocked.error, summary: blocked.summary });
            self.is_failing = later_runs.is_empty();
        }
    }

    /// Adds a failure that is newer than all that the state directory holds.
    pub(super) fn add_failure(&mut self, failure: Failure) {
        self.last_failure = Some(failure);
        self.is_failing = true;
    }

    /// The last failure, unless a run has succeeded since.
    pub(crate) fn current_failure(&self) -> Option<&Failure> {
        if self.is_failing { self.last_failure.as_ref() } else { None }
    }
}

impl DayTotals {
    fn of(runs: &[RecordedRun], now: Timestamp) -> Self {
        let mut totals = Self::default();
        for run in runs.iter().map(RecentRun::of) {
            if now.duration_since(run.finished_at) < SignedDuration::from_hours(24)
                && !is_in_future(run.finished_at, now)
            {
                totals.changes += run.changes();
                totals.bytes_billed += run.bytes_billed;
            }
        }
        totals
    }
}

impl RecentRun {
    pub(super) fn changes(&self) -> u64 {
        self.created + self.updated + self.deleted
    }

    fn of(run: &RecordedRun) -> Self {
        let entry = &run.entry;
        let Report { status, created, updated, deleted, bytes_billed, .. } = entry.report;
        let duration = entry.finished_at.duration_since(entry.started_at).try_into().unwrap_or_default();
        Self { finished_at: entry.finished_at, duration, status, created, updated, deleted, bytes_billed }
    }
}

pub(super) fn is_in_future(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > CLOCK_TOLERANCE
}

/// A run that finished but asked for attention counts as a success. One that the update guard held has not finished.
fn successes(runs: &[RecordedRun]) -> impl Iterator<Item = &RecordedRun> {
    runs.iter().filter(|run| run.entry.report.status != Status::Failed && run.entry.report.updates_held == 0)
}

fn newest_failure(runs: &[RecordedRun]) -> Option<Failure> {
    for run in runs {
        if let Some(error) = &run.entry.report.error {
            let summary = run.error_summary.clone();
            return Some(Failure { at: run.entry.finished_at, error: error.clone(), summary });
        }
    }
    None
}

/// If the run that moved the watermark had a wrong clock, the first run to find it there stands in for that run.
fn moved_at(watermark: &Watermark, runs: &[RecordedRun], now: Timestamp) -> Option<Timestamp> {
    if !is_in_future(watermark.moved_at, now) {
        return Some(watermark.moved_at);
    }
    let text = Some(watermark.text());
    let since_the_move = successes(runs).take_while(|run| run.entry.report.watermark == text);
    since_the_move.map(|run| run.entry.finished_at).filter(|time| !is_in_future(*time, now)).min()
}
