//! The checkpoint: what sled keeps about a topic between runs. Its JSON field names are part of the stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::mirror::Generation;
use crate::model::{
    Column, ConfigHashes, Identity, LastCensus, LastPull, Peak, RecordLayout, RunRecord, SinceCensus, TopicContract,
    Watermark,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The cluster and the topic that this checkpoint describes.
    pub identity: Identity,
    #[serde(rename = "binding")]
    pub contract: TopicContract,
    /// In a windowed view, the position in the key of the date that divides the mirror into segments.
    pub window_part: Option<usize>,
    pub mirror: Generation,
    /// How far the mirror reflects each partition.
    pub positions: Vec<Position>,
    /// Every record after `positions` was written after this time, so none of its tombstones can have expired earlier
    /// than this time plus the retention.
    pub read_at: Timestamp,
    pub tombstone_retention_ms: u64,

    #[serde(rename = "mark")]
    pub watermark: Option<Watermark>,
    /// Hashes of the last run's settings. A mismatch forces a full pull.
    #[serde(rename = "rules")]
    pub config_hashes: Option<ConfigHashes>,
    /// Every column that was ever published, including those that have been dropped since.
    pub columns: Vec<Column>,
    /// The value schema ids that live records may carry. Once a run has looked an id up, it has the hash of its columns.
    pub value_schemas: BTreeMap<u32, Option<u64>>,

    /// Whether any run has finished on this topic. Until then every row is sent as `r`.
    #[serde(rename = "loaded")]
    pub first_load_done: bool,
    /// The number of live keys after the last finished run, which the guards measure against.
    pub keys: Option<u64>,
    pub deletes_held: u64,
    /// Deletes were held, or may have been, and the mirror has been rebuilt since, so it does not know of which keys.
    pub holds_unknown: bool,
    pub finished_at: Option<Timestamp>,
    pub full_pull_at: Option<Timestamp>,

    /// The first release wrote none of the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<RecordLayout>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peaks: Vec<Peak>,
    /// `None` makes the next run take a census.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_census: Option<LastCensus>,
    /// `None` if the last finished run took a census.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since_census: Option<SinceCensus>,
    /// The mirror has the value of each record, for the `before` of change records.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_values: bool,
}

impl Checkpoint {
    /// The checkpoint of a topic about which nothing is known yet.
    pub(crate) fn new(identity: Identity, contract: TopicContract) -> Self {
        Self {
            identity,
            contract,
            window_part: None,
            mirror: Generation::default(),
            positions: Vec::new(),
            read_at: Timestamp::UNIX_EPOCH,
            tombstone_retention_ms: 0,
            watermark: None,
            config_hashes: None,
            columns: Vec::new(),
            value_schemas: BTreeMap::new(),
            first_load_done: false,
            keys: None,
            deletes_held: 0,
            holds_unknown: false,
            finished_at: None,
            full_pull_at: None,
            layout: None,
            peaks: Vec::new(),
            last_census: None,
            since_census: None,
            has_values: false,
        }
    }

    pub(crate) fn last_pull(&self) -> LastPull {
        LastPull {
            watermark: self.watermark.clone(),
            config_hashes: self.config_hashes,
            full_pull_at: self.full_pull_at,
            last_census: self.last_census,
            since_census: self.since_census,
        }
    }

    /// Whether the run that wrote this record is the one that saved this checkpoint. The time serves as the run's
    /// identity here. It is never used to order runs, because their hosts' clocks may differ.
    pub(crate) fn was_saved_by(&self, record: &RunRecord) -> bool {
        self.finished_at == Some(record.finished_at)
    }

    pub(crate) fn watermark_text(&self) -> Option<String> {
        self.watermark.as_ref().map(Watermark::text)
    }
}

/// How far the mirror reflects one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// The partition's log start offset. Compaction never moves it, so a change means that records were purged.
    pub log_start: i64,
    /// The mirror reflects every record before this offset.
    pub next: i64,
    /// The commit marker of our last transaction lies at `next` or later, so one more offset is expected.
    pub marker_due: bool,
}
