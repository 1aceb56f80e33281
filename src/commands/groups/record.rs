//! The value on the groups topic. `schemas/group-record.schema.json` describes it for consumers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::kafka::LogEnd;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct GroupRecord {
    pub group: String,
    pub batch: u64,
    pub status: GroupStatus,
    pub waiting_for: Vec<String>,
    /// The other members, by name.
    pub views: BTreeMap<String, FinishedView>,
    /// Meant for viewtide itself.
    pub recovery: Cutoffs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum GroupStatus {
    Complete,
    Waiting,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FinishedView {
    pub topic: String,
    pub run: String,
    pub watermark: Option<String>,
    pub finished_at: Timestamp,
    /// The last committed record of each partition that has one.
    pub offsets: BTreeMap<usize, i64>,
    /// The same for the changes topic. Empty if the view has none.
    pub changes_offsets: BTreeMap<usize, i64>,
}

/// Positions in the runs topic. The run records before them no longer count towards a batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Cutoffs {
    /// Where the last complete record was decided.
    pub completed: Option<LogEnd>,
    /// By data topic, where the latest attempt began that did not end `ok`. A failed attempt writes no run record, so
    /// this is all that Kafka knows of it.
    pub failed: BTreeMap<String, LogEnd>,
}
