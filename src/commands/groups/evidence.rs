//! All that a group's next record depends on.

use jiff::Timestamp;
use serde::Deserialize;

use super::record::GroupRecord;
use crate::kafka::{LogEnd, TopicTail};
use crate::model::Status;

#[derive(Clone, Debug)]
pub(super) struct Evidence {
    pub group: String,
    /// The group's last committed record.
    pub last: Option<GroupRecord>,
    /// Where the runs topic ended when the members' run records were read.
    pub runs_end: LogEnd,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub name: String,
    pub topic: String,
    pub newest_run: Option<AnnouncedRun>,
    /// Its attempt in the round that writes the record, if that did not end `ok`.
    pub failure: Option<Failure>,
    /// Each run's id and status in this host's ledger, newest first. It is empty if the state is lost.
    pub ledger: Vec<(String, Status)>,
    pub data: TopicTail,
    pub changes: TopicTail,
}

/// A run record, and its place in the runs topic.
#[derive(Clone, Debug)]
pub(super) struct AnnouncedRun {
    pub partition: usize,
    pub offset: i64,
    pub summary: RunSummary,
}

/// The fields of a run record that a group needs.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct RunSummary {
    pub run: String,
    pub status: Status,
    pub watermark: Option<String>,
    pub finished_at: Timestamp,
    pub topic_id: Option<String>,
    pub recovery: RunRecovery,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct RunRecovery {
    /// For each partition of the data topic, an offset that is past every record of an earlier run.
    pub reached: Vec<i64>,
}

#[derive(Clone, Debug)]
pub(super) struct Failure {
    /// Where the runs topic ended when the attempt began. `None` if Kafka did not say.
    pub began: Option<LogEnd>,
}
