//! What the end of a topic looks like.

use serde::{Deserialize, Serialize};

/// Where a topic ended at some moment. Unlike a time, this means the same on every host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogEnd {
    pub topic_id: Option<String>,
    /// Each partition's next offset. Empty if the topic was missing.
    pub offsets: Vec<i64>,
}

impl LogEnd {
    pub(crate) fn offset(&self, partition: usize) -> i64 {
        self.offsets.get(partition).copied().unwrap_or_default()
    }

    /// Whether every partition has got at least as far as these offsets.
    pub(crate) fn has_reached(&self, offsets: &[i64]) -> bool {
        offsets.iter().enumerate().all(|(partition, &offset)| self.offset(partition) >= offset)
    }

    /// Whether this is the same log as `earlier`, at the same moment or a later one. A recreated topic is not.
    pub(crate) fn continues(&self, earlier: &Self) -> bool {
        self.topic_id == earlier.topic_id && self.has_reached(&earlier.offsets)
    }
}

/// The committed end of a data topic or a changes topic.
#[derive(Clone, Debug, Default)]
pub(crate) struct TopicTail {
    /// The last stable offsets.
    pub end: LogEnd,
    /// The last committed record of each partition that has one.
    pub records: Vec<LastRecord>,
}

/// The record that a backward search has found.
#[derive(Clone, Debug, Default)]
pub(crate) struct LastRecord {
    pub partition: usize,
    pub offset: i64,
    /// The `viewtide.run` header.
    pub run: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}
