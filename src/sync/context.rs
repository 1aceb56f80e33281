//! What a run is given: its options, and the process around it.

use std::time::Duration;

use jiff::Timestamp;

use super::Drifted;
use crate::model::{Registry, Result, Source, View};
use crate::state::Store;

pub(crate) struct Context<'a> {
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

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub full: bool,
    /// Send every row, changed or not.
    pub resend: bool,
    /// A cursor, as typed, to move the mark back to.
    pub from: Option<String>,
    /// Releases the deletes that the guard would hold, if there are at most this many.
    pub allow_deletes: Option<u64>,
    pub adopt: bool,
    /// What `verify` found, if this run is its repair.
    pub repair: Option<Vec<Drifted>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// Threads that hash and encode batches beside the one that sends them. With none, that one does it all.
    pub workers: usize,
    pub commit_after: Duration,
    pub commit_after_records: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { workers: 0, commit_after: Duration::from_secs(60), commit_after_records: u64::MAX }
    }
}

/// An error from either callback ends the run, which is how it is interrupted.
pub(crate) trait Host {
    fn now(&self) -> Timestamp;

    fn reached(&self, step: Step) -> Result<()>;

    /// Called often, also while nothing advances.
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
    MirrorWritten,
    Saved,
    Announced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Connect,
    Recover,
    Census,
    Pull,
    Tombstones,
    Save,
    /// The last two are `verify`'s.
    Read,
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

/// Counts the steps of a long local loop, and lets the host in now and then.
pub(super) struct Meter<'a> {
    host: &'a dyn Host,
    stage: Stage,
    total: u64,
    done: u64,
}

impl<'a> Meter<'a> {
    pub(super) fn new(host: &'a dyn Host, stage: Stage, total: u64) -> Self {
        Self { host, stage, total, done: 0 }
    }

    pub(super) fn tick(&mut self) -> Result<()> {
        self.done += 1;
        if !self.done.is_multiple_of(4096) {
            return Ok(());
        }
        self.host.progress(self.stage, self.done, Some(self.total.max(self.done)))
    }
}
