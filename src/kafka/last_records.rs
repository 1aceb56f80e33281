//! Finding the last record of a partition, or of a key, by reading backwards in growing steps.
//!
//! A partition's end does not tell where its last record is, because transaction markers, aborted records and the gaps
//! of compaction all take offsets.

use std::ops::Range;

use super::cluster::Cluster;
use super::connection::Kafka;
use super::log_end::{LastRecord, LogEnd, TopicTail};
use super::reader::RangeRead;
use crate::model::{Record, Result, TopicSpec, partition_of};

/// How many offsets the first step reads. That is nearly always enough.
const FIRST_STEP: i64 = 128;
const STEP_GROWTH: i64 = 8;

pub(super) struct BackwardSearch<'a> {
    pub topic: &'a TopicSpec,
    pub read_committed: bool,
    /// The offsets to search, for each partition.
    pub bounds: Vec<Range<i64>>,
}

impl BackwardSearch<'_> {
    /// The last record with this key. Only the key's partition is read.
    pub(super) fn last_of_key(mut self, cluster: &Cluster, key: &str) -> Result<Option<LastRecord>> {
        let own_partition = partition_of(key.as_bytes(), self.bounds.len());
        for (partition, range) in self.bounds.iter_mut().enumerate() {
            if partition != own_partition {
                range.end = range.start;
            }
        }
        Ok(self.last_of_each_partition(cluster, |record| record.key == Some(key.as_bytes()))?.pop())
    }

    fn last_of_each_partition(
        self,
        cluster: &Cluster,
        is_wanted: impl Fn(&Record<'_>) -> bool,
    ) -> Result<Vec<LastRecord>> {
        let group_id = self.topic.transactional_id();
        let mut unread = self.bounds;
        let mut found = vec![None; unread.len()];
        let mut step = FIRST_STEP;
        while !unread.iter().all(Range::is_empty) {
            let ranges: Vec<_> = unread.iter().map(|range| range.start.max(range.end - step)..range.end).collect();
            let topic = &self.topic.name;
            let read = RangeRead { topic, group_id: &group_id, read_committed: self.read_committed, ranges: &ranges };
            read.run(cluster, &mut |record| {
                if is_wanted(record) {
                    found[record.partition] = Some(copy(record));
                }
                Ok(())
            })?;
            for (partition, range) in unread.iter_mut().enumerate() {
                range.end = if found[partition].is_some() { range.start } else { ranges[partition].start };
            }
            step = step.saturating_mul(STEP_GROWTH);
        }
        Ok(found.into_iter().flatten().collect())
    }
}

fn copy(record: &Record<'_>) -> LastRecord {
    LastRecord {
        partition: record.partition,
        offset: record.offset,
        run: record.run.map(<[u8]>::to_vec),
        value: record.value.map(<[u8]>::to_vec),
    }
}

impl Kafka {
    /// Where the runs topic ends now, counting uncommitted records.
    pub(crate) fn end_of_runs(&self) -> Result<LogEnd> {
        let topic = &self.cluster.settings().runs_topic;
        let Some(bounds) = self.cluster.bounds_if_exists(topic)? else { return Ok(LogEnd::default()) };
        self.log_end(topic, &bounds)
    }

    /// The newest run record of a data topic before `end`. It may be uncommitted: this does not wait for another view's
    /// open transaction, and a run writes its record only once its data is committed.
    pub(crate) fn newest_run_record(&self, data_topic: &str, end: &LogEnd) -> Result<Option<LastRecord>> {
        let topic = &self.runs_topic();
        let Some(mut bounds) = self.cluster.bounds_if_exists(&topic.name)? else { return Ok(None) };
        for (partition, range) in bounds.iter_mut().enumerate() {
            range.end = range.end.min(end.offset(partition));
        }
        BackwardSearch { topic, read_committed: false, bounds }.last_of_key(&self.cluster, data_topic)
    }

    /// This does not wait for an open transaction, and ends in front of it. A missing topic has an empty tail.
    pub(crate) fn tail_of(&self, topic: &TopicSpec) -> Result<TopicTail> {
        if self.cluster.bounds_if_exists(&topic.name)?.is_none() {
            return Ok(TopicTail::default());
        }
        let bounds = self.stable_bounds(topic)?;
        let end = self.log_end(&topic.name, &bounds)?;
        let search = BackwardSearch { topic, read_committed: true, bounds };
        Ok(TopicTail { end, records: search.last_of_each_partition(&self.cluster, |_| true)? })
    }

    fn log_end(&self, topic: &str, bounds: &[Range<i64>]) -> Result<LogEnd> {
        let topic_id = self.cluster.identity(topic)?.topic_id;
        Ok(LogEnd { topic_id, offsets: bounds.iter().map(|range| range.end).collect() })
    }
}
