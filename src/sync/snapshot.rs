//! The topic as a run finds it, and whether a checkpoint or a run record describes that very log.

use std::ops::Range;
use std::sync::OnceLock;

use jiff::Timestamp;

use super::context::Host;
use crate::model::{Result, RunRecord, Topic, TopicInfo};
use crate::state::{Checkpoint, Loaded, Position};

/// The topic's settings and offsets right after the fence.
pub(crate) struct TopicSnapshot {
    pub info: TopicInfo,
    /// Each partition's log start and end offsets.
    pub bounds: Vec<Range<i64>>,
    /// The clock is read before `bounds`, so every later record is younger than this.
    pub read_at: Timestamp,
    /// Read when it is first needed, which an ordinary run with no deletes never does.
    run_record: OnceLock<Option<RunRecord>>,
}

impl TopicSnapshot {
    pub(crate) fn take(topic: &dyn Topic, info: TopicInfo, host: &dyn Host) -> Result<Self> {
        let read_at = host.now();
        let bounds = topic.bounds()?;
        Ok(Self { info, bounds, read_at, run_record: OnceLock::new() })
    }

    /// Returns the checkpoint if it describes this log, and otherwise the reason why it cannot be used.
    pub(crate) fn validate(&self, loaded: Loaded) -> Result<Checkpoint, &'static str> {
        let checkpoint = match loaded {
            Loaded::Missing => return Err("there is no local state"),
            Loaded::Unreadable => return Err("the local state is damaged or from a later version"),
            Loaded::Found(checkpoint) => *checkpoint,
        };
        let is_other_topic = checkpoint.identity != self.info.identity;
        if is_other_topic || checkpoint.positions.len() > self.bounds.len() {
            return Err("the topic was recreated");
        }
        let partitions = || checkpoint.positions.iter().zip(&self.bounds);
        if partitions().any(|(position, log)| position.log_start != log.start) {
            return Err("the topic was purged");
        }
        if partitions().any(|(position, log)| position.next > log.end) {
            return Err("the state is ahead of the topic");
        }
        Ok(checkpoint)
    }

    /// The newest run record, unless it describes an earlier topic of this name or records that are gone.
    pub(crate) fn run_record(&self, topic: &dyn Topic) -> Result<Option<&RunRecord>> {
        if let Some(record) = self.run_record.get() {
            return Ok(record.as_ref());
        }
        let record = self.read_run_record(topic)?;
        Ok(self.run_record.get_or_init(|| record).as_ref())
    }

    /// After a healthy run, nothing follows the checkpoint's offsets but that run's last commit markers.
    pub(super) fn ends_at(&self, checkpoint: &Checkpoint) -> bool {
        let mut partitions = checkpoint.positions.iter().zip(&self.bounds);
        partitions.all(|(position, log)| log.end - position.next <= i64::from(position.marker_due))
    }

    fn read_run_record(&self, topic: &dyn Topic) -> Result<Option<RunRecord>> {
        let Some(json) = topic.last_run_record()? else { return Ok(None) };
        let Ok(record) = serde_json::from_slice::<RunRecord>(&json) else { return Ok(None) };

        let partitions = || record.recovery.reached.iter().zip(&self.bounds);
        let is_other_topic = record.topic_id != self.info.identity.topic_id;
        let is_ahead = partitions().any(|(&reached, log)| reached > log.end);
        // Where another producer has written too, `reached` stops short of the run's own records.
        let has_records_left = self.bounds.iter().enumerate().any(|(partition, log)| {
            record.offsets.get(&partition.to_string()).is_some_and(|last_offset| log.contains(last_offset))
        });
        let is_purged = record.keys > 0
            && !has_records_left
            && self.bounds.iter().any(|log| log.start > 0)
            && partitions().all(|(&reached, log)| reached <= log.start);
        if is_other_topic || is_ahead || is_purged {
            return Ok(None);
        }
        Ok(Some(record))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bounds.iter().all(Range::is_empty)
    }

    /// The positions of a mirror that reflects the whole log.
    pub(super) fn end_positions(&self) -> Vec<Position> {
        self.bounds.iter().map(|log| Position { log_start: log.start, next: log.end, marker_due: false }).collect()
    }

    pub(super) fn tombstone_retention_ms(&self) -> u64 {
        self.info.tombstone_retention.as_millis().try_into().unwrap_or(u64::MAX)
    }
}
