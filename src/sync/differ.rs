//! The parallel half of the pull: fingerprints a batch of rows, decides about each, and encodes those to be sent.

use std::ops::Range;

use arrow_array::RecordBatch;

use super::batches::SLICE_BYTES;
use super::index::{Index, Slot};
use super::prepare::Prepared;
use crate::diff::{Action, Observed, RowVersion, decide};
use crate::encode::{BatchEncoder, Fingerprinter, Keys, ValueCodec};
use crate::model::{KeyId, Op, Result, partition_of};

/// Any number of threads may share it.
pub(super) struct Differ<'a> {
    prepared: &'a Prepared,
    index: &'a Index,
    values: ValueCodec,
    fingerprinter: Fingerprinter,
    /// Under the last run's settings, if they were different.
    earlier_fingerprinter: Option<Fingerprinter>,
    /// The most bytes of key and value that the topic accepts in one record.
    max_payload_bytes: usize,
}

pub(super) struct DiffedBatch {
    pub keys: Keys,
    /// The encoded values of the rows that are to be sent, one after another.
    pub values: Vec<u8>,
    pub rows: Vec<DiffedRow>,
    /// The order in which to handle the rows. It groups them by partition, because the producer batches by partition and
    /// is much faster on records that it allocated one after another.
    pub order: Vec<usize>,
}

pub(super) struct DiffedRow {
    /// `None` for a NULL key.
    pub id: Option<KeyId>,
    /// `None` for a key that appeared in the view after the census.
    pub slot: Option<Slot>,
    /// Whether the key is live on the topic.
    pub is_published: bool,
    pub version: RowVersion,
    pub outcome: Outcome,
}

pub(super) enum Outcome {
    Unchanged,
    Send {
        op: Op,
        value: Range<usize>,
    },
    Unsendable {
        reason: String,
    },
    /// The row meets `delete_when`. It gets a tombstone if its key is live on the topic.
    Deleted {
        needs_tombstone: bool,
    },
}

impl<'a> Differ<'a> {
    pub(super) fn new(prepared: &'a Prepared, index: &'a Index, run: &str) -> Self {
        let Prepared { resolved, snapshot, checkpoint, .. } = prepared;
        Self {
            prepared,
            index,
            values: ValueCodec::new(resolved, prepared.value_schema_id),
            fingerprinter: Fingerprinter::new(resolved),
            earlier_fingerprinter: prepared.under_last_settings.as_ref().map(Fingerprinter::new),
            max_payload_bytes: snapshot.info.max_payload_bytes(
                run,
                &checkpoint.contract.source,
                resolved.hashed_header().as_deref(),
            ),
        }
    }

    pub(super) fn diff(&self, batch: &RecordBatch) -> Result<DiffedBatch> {
        let (batch, deleted) = self.prepared.resolved.split_deleted(batch)?;
        let batch = &batch;
        let keys = self.prepared.keys.codec.encode(&self.prepared.resolved.key_arrays(batch))?;
        let mut rows = self.identify(batch, &keys)?;

        let earlier_fingerprints = match &self.earlier_fingerprinter {
            Some(fingerprinter) => fingerprinter.rows(batch)?,
            None => Vec::new(),
        };

        let encoder = self.values.bind(batch)?;
        let mut values = Vec::new();
        for (position, row) in rows.iter_mut().enumerate() {
            let published = row.slot.and_then(|slot| self.index.published(slot, row.version.cursor));
            row.is_published = published.is_some();
            if deleted[position] {
                let action = decide(published.as_ref(), Observed::Deleted, &self.prepared.policy);
                row.outcome = Outcome::Deleted { needs_tombstone: action == Action::Delete };
                continue;
            }
            let Some(key) = keys.get(position) else { continue };
            let observed = match earlier_fingerprints.get(position) {
                Some(&before) => Observed::Refingerprinted { row: row.version, before },
                None => Observed::Fetched(row.version),
            };
            let action = decide(published.as_ref(), observed, &self.prepared.policy);
            if let Action::Upsert(op, _) = action {
                row.outcome = match self.encode(&encoder, position, key, &mut values) {
                    Ok(value) => Outcome::Send { op, value },
                    Err(reason) => Outcome::Unsendable { reason },
                };
            }
        }

        let mut order = Vec::from_iter(0..rows.len());
        order.sort_by_cached_key(|&position| match (&rows[position].outcome, keys.get(position)) {
            (Outcome::Send { .. }, Some(key)) => Some(partition_of(key, self.prepared.snapshot.info.partitions)),
            _ => None,
        });
        Ok(DiffedBatch { keys, values, rows, order })
    }

    /// Gives each row its id, version and slot. Its outcome is still to be decided.
    fn identify(&self, batch: &RecordBatch, keys: &Keys) -> Result<Vec<DiffedRow>> {
        let cursors = self.prepared.resolved.cursors(batch)?;
        let fingerprints = self.fingerprinter.rows(batch)?;
        let mut rows = Vec::with_capacity(batch.num_rows());
        for (position, (cursor, fingerprint)) in cursors.into_iter().zip(fingerprints).enumerate() {
            rows.push(DiffedRow {
                id: keys.get(position).map(|key| self.prepared.keys.id_of_row(key, cursor)),
                slot: None,
                is_published: false,
                version: RowVersion { cursor, fingerprint },
                outcome: Outcome::Unchanged,
            });
        }
        // The probes get a loop of their own, so that their cache misses overlap.
        for row in &mut rows {
            row.slot = row.id.and_then(|id| self.index.find(id));
        }
        Ok(rows)
    }

    /// Appends the row's value to `values` and returns its place there, or says why the row cannot be sent.
    fn encode(
        &self,
        encoder: &BatchEncoder<'_>,
        position: usize,
        key: &[u8],
        values: &mut Vec<u8>,
    ) -> Result<Range<usize>, String> {
        let start = values.len();
        if start == 0 {
            // Growing the buffer step by step would copy the values several times.
            values.reserve(SLICE_BYTES);
        }
        encoder.write(position, values).map_err(|reason| format!("cannot be encoded: {reason}"))?;

        let size = key.len() + values.len() - start;
        let limit = self.max_payload_bytes;
        if size > limit {
            values.truncate(start);
            return Err(format!("is too large: {size} bytes, where the topic's max.message.bytes leaves {limit}"));
        }
        Ok(start..values.len())
    }
}
