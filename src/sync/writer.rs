//! Sends records, and commits as it goes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tracing::{debug, info_span};

use super::context::{Context, Step};
use super::offsets::{PartitionWrites, read_gaps};
use super::snapshot::TopicSnapshot;
use crate::model::{Error, Fingerprint, LedgerEntry, Op, Outgoing, OutgoingChange, Result, Topic, partition_of};
use crate::state::Position;

/// Records by their effect on the topic, whatever their `op` says.
#[derive(Clone, Copy, Default)]
struct RecordCounts {
    created: u64,
    updated: u64,
    deleted: u64,
}

impl RecordCounts {
    fn total(&self) -> u64 {
        self.created + self.updated + self.deleted
    }
}

/// All that a run sends for one key.
pub(super) struct Records<'a> {
    pub key: &'a [u8],
    pub op: Op,
    /// `None` for a tombstone.
    pub upsert: Option<(&'a [u8], Fingerprint)>,
    /// The value of the change record, if there is one.
    pub envelope: Option<&'a [u8]>,
    /// Whether the key is already live on the topic.
    pub is_published: bool,
}

pub(super) struct Writer<'a> {
    cx: &'a Context<'a>,
    topic: &'a mut dyn Topic,
    snapshot: &'a TopicSnapshot,
    /// The value of the source header.
    source: String,
    hashed: Option<String>,
    partitions: Vec<PartitionWrites>,
    /// The last committed change record of each partition.
    changes_offsets: BTreeMap<String, i64>,
    uncommitted: RecordCounts,
    committed: RecordCounts,
    /// `None` while no transaction is open.
    transaction_began: Option<Timestamp>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        cx: &'a Context<'a>,
        topic: &'a mut dyn Topic,
        snapshot: &'a TopicSnapshot,
        hashed: Option<String>,
    ) -> Self {
        Self {
            cx,
            topic,
            snapshot,
            source: cx.view.source.to_string(),
            hashed,
            partitions: snapshot.bounds.iter().cloned().map(PartitionWrites::new).collect(),
            changes_offsets: BTreeMap::new(),
            uncommitted: RecordCounts::default(),
            committed: RecordCounts::default(),
            transaction_began: None,
        }
    }

    /// The inner error says why the change record is too large. Neither record has been sent then.
    #[inline]
    pub(super) fn send(&mut self, records: &Records<'_>) -> Result<Result<(), String>> {
        let &Records { key, op, upsert, envelope, is_published } = records;
        let partition = partition_of(key, self.partitions.len());
        let run = self.cx.run;
        let source = &self.source;
        if let Some(envelope) = envelope {
            let change = OutgoingChange { partition, key, envelope, op, run, source };
            let limit = self.snapshot.info.max_change_bytes.unwrap_or_default();
            if change.size() > limit {
                return Ok(Err(format!(
                    "has a change record that is too large: {} bytes, where the changes topic's max.message.bytes leaves {limit}",
                    change.size()
                )));
            }
            self.topic.send_change(&change)?;
        }
        self.topic.send(&Outgoing { partition, key, upsert, op, run, source, hashed: self.hashed.as_deref() })?;

        if upsert.is_none() {
            self.uncommitted.deleted += 1;
        } else if is_published {
            self.uncommitted.updated += 1;
        } else {
            self.uncommitted.created += 1;
        }
        if self.transaction_began.is_none() {
            self.transaction_began = Some(self.cx.host.now());
        }
        self.cx.host.reached(Step::Sent)?;
        // A commit comes only between keys, so a change record and its data record are in one transaction.
        if self.uncommitted.total() >= self.cx.tuning.commit_after_records {
            self.commit()?;
        }
        Ok(Ok(()))
    }

    /// Commits a transaction that has been open for a while, well before the broker would time it out.
    pub(super) fn commit_if_due(&mut self) -> Result<()> {
        let Some(began) = self.transaction_began else { return Ok(()) };
        let age = self.cx.host.now().duration_since(began).unsigned_abs();
        if age >= self.cx.tuning.commit_after {
            self.commit()?;
        }
        Ok(())
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        let _span = info_span!("commit", records = self.uncommitted.total()).entered();
        self.cx.host.reached(Step::Committing)?;
        let acks = self.topic.commit()?;
        // Kafka reports success even if the topic was replaced meanwhile, and the records are then gone.
        if self.topic.identity()? != self.snapshot.info.identity {
            return Err(Error::unavailable("the topic was deleted and recreated during the run")
                .remedy("the next run refills it"));
        }
        debug!("committed");

        for (partition, acked) in self.partitions.iter_mut().zip(acks.data) {
            partition.add_transaction(acked);
        }
        for (partition, acked) in acks.changes.iter().enumerate().filter(|(_, acked)| acked.records > 0) {
            self.changes_offsets.insert(partition.to_string(), acked.last_offset);
        }
        let transaction = std::mem::take(&mut self.uncommitted);
        self.committed.created += transaction.created;
        self.committed.updated += transaction.updated;
        self.committed.deleted += transaction.deleted;
        self.transaction_began = None;
        self.cx.host.reached(Step::Committed)
    }

    /// Copies the counts and the last offsets of the committed records into the run's entry.
    pub(super) fn report_committed(&self, entry: &mut LedgerEntry) {
        entry.report.created = self.committed.created;
        entry.report.updated = self.committed.updated;
        entry.report.deleted = self.committed.deleted;
        entry.changes_offsets.clone_from(&self.changes_offsets);
        for (number, partition) in self.partitions.iter().enumerate() {
            if let Some(offset) = partition.last_offset {
                entry.offsets.insert(number.to_string(), offset);
            }
        }
    }

    /// The offsets for the next checkpoint.
    pub(super) fn positions(&mut self) -> Vec<Position> {
        let mut partitions = self.partitions.clone();
        read_gaps(self.topic, &mut partitions);
        // After so long, a gap may look empty because another producer's tombstone in it has expired.
        let age = self.cx.host.now().duration_since(self.snapshot.read_at).unsigned_abs();
        if age < self.snapshot.info.tombstone_retention {
            self.partitions = partitions;
        }
        self.partitions.iter().map(PartitionWrites::position).collect()
    }
}
