//! What a run is given: its view, its services, and the process around it.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Options, Registry, Result, Source, View};
use crate::state::Store;

pub(crate) struct Context<'a> {
    /// The run's id.
    pub run: &'a str,
    pub view: &'a View,
    pub options: &'a Options,
    pub tuning: Tuning,
    pub source: &'a dyn Source,
    /// `None` for a view with no Avro key or value.
    pub registry: Option<&'a dyn Registry>,
    pub store: &'a Store,
    pub host: &'a dyn Host,
}

impl Context<'_> {
    /// The callback for a merge of about so many changes into the mirror.
    pub(super) fn merge_progress(&self, stage: Stage, changes: u64) -> impl FnMut() -> Result<()> {
        let mut progress = ProgressCounter::new(self.host, stage, changes);
        move || {
            progress.tick()?;
            self.host.reached(Step::WritingMirror)
        }
    }
}

/// Settings that affect how a run works, and never what it sends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// The number of threads that hash and encode batches. With none, the thread that sends does that too.
    pub workers: usize,
    /// A transaction is committed once it is this old, or has `commit_after_records`.
    pub commit_after: Duration,
    pub commit_after_records: u64,
    /// Every row of a result up to this size is encoded as it is read, which saves a second read.
    pub small_result_bytes: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            workers: 0,
            commit_after: Duration::from_secs(60),
            commit_after_records: u64::MAX,
            small_result_bytes: 64 << 20,
        }
    }
}

/// The process that a run lives in. An error from any callback ends the run, which is how it is interrupted.
pub(crate) trait Host {
    fn now(&self) -> Timestamp;

    fn reached(&self, step: Step) -> Result<()>;

    /// Fails unless the source's `ready_when` is true now.
    fn require_ready(&self) -> Result<()> {
        Ok(())
    }

    /// This is called often, even while nothing advances.
    fn progress(&self, stage: Stage, done: u64, total: Option<u64>) -> Result<()>;
}

/// The points at which tests crash a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Fenced,
    Recovered,
    Censused,
    Sent,
    Committing,
    Committed,
    /// It is reached for each entry.
    WritingMirror,
    MirrorWritten,
    Saved,
    Announced,
}

/// The parts of a run that progress bars, spans and the ledger's timings show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Connect,
    Recover,
    Census,
    Pull,
    Tombstones,
    Save,
    /// `verify` reads the topic.
    Read,
    /// `verify` compares the topic with the view.
    Compare,
}

impl Stage {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Recover => "recover",
            Self::Census => "census",
            Self::Pull => "pull",
            Self::Tombstones => "tombstones",
            Self::Save => "save",
            Self::Read => "read topic",
            Self::Compare => "compare",
        }
    }
}

/// Counts the iterations of a long loop, and reports to the host now and then so that it can interrupt the loop.
pub(crate) struct ProgressCounter<'a> {
    host: &'a dyn Host,
    stage: Stage,
    total: u64,
    done: u64,
}

impl<'a> ProgressCounter<'a> {
    const REPORT_EVERY: u64 = 4096;

    pub(crate) fn new(host: &'a dyn Host, stage: Stage, total: u64) -> Self {
        Self { host, stage, total, done: 0 }
    }

    #[inline]
    pub(crate) fn tick(&mut self) -> Result<()> {
        self.done += 1;
        if !self.done.is_multiple_of(Self::REPORT_EVERY) {
            return Ok(());
        }
        self.host.progress(self.stage, self.done, Some(self.total.max(self.done)))
    }
}
