//! The parallel half of the pull: fingerprints a batch of rows, and encodes those that may have to be sent.

use std::ops::Range;

use arrow_array::RecordBatch;

use super::batches::SLICE_BYTES;
use super::keyed_rows::KeyedRows;
use super::prepare::Prepared;
use crate::diff::{Observed, RowVersion};
use crate::encode::{BatchEncoder, Fingerprinter, ValueCodec};
use crate::model::{KeyId, Result};

/// A row's encoded value, or the reason why the row cannot be sent.
pub(super) type Value<'a> = Result<&'a [u8], &'a str>;

/// Any number of threads may share it.
pub(super) struct RowReader<'a> {
    prepared: &'a Prepared,
    codec: ValueCodec,
    fingerprinter: Fingerprinter,
    /// Under the last run's settings, if they were different.
    earlier_fingerprinter: Option<Fingerprinter>,
    /// The most bytes of key and value that the topic accepts in one record.
    max_payload_bytes: usize,
}

/// Each list has one item for each row.
pub(super) struct PulledBatch {
    pub keyed: KeyedRows,
    pub observed: Vec<Observed>,
    pub values: Values,
}

/// The values of those rows of a batch that were encoded.
pub(super) struct Values {
    bytes: Vec<u8>,
    of_row: Vec<Option<Result<Range<usize>, String>>>,
}

impl Values {
    #[inline]
    pub(super) fn get(&self, position: usize) -> Option<Value<'_>> {
        Some(match self.of_row.get(position)?.as_ref()? {
            Ok(range) => Ok(&self.bytes[range.clone()]),
            Err(reason) => Err(reason),
        })
    }
}

impl<'a> RowReader<'a> {
    pub(super) fn new(prepared: &'a Prepared, run: &str) -> Self {
        let Prepared { resolved, snapshot, checkpoint, .. } = prepared;
        let hashed = resolved.hashed_header();
        Self {
            prepared,
            codec: ValueCodec::new(resolved, prepared.value_schema_id),
            fingerprinter: Fingerprinter::new(resolved),
            earlier_fingerprinter: prepared.under_last_settings.as_ref().map(Fingerprinter::new),
            max_payload_bytes: snapshot.info.max_payload_bytes(run, &checkpoint.contract.source, hashed.as_deref()),
        }
    }

    /// Fingerprints every row, and encodes the wanted ones.
    pub(super) fn read(&self, batch: &RecordBatch, is_wanted: impl Fn(KeyId) -> bool) -> Result<PulledBatch> {
        let (keyed, batch) = KeyedRows::of_pull(self.prepared, batch)?;
        let observed = self.observe(&keyed, &batch)?;
        let values = self.encode(&keyed, &batch, is_wanted)?;
        Ok(PulledBatch { keyed, observed, values })
    }

    fn observe(&self, keyed: &KeyedRows, batch: &RecordBatch) -> Result<Vec<Observed>> {
        let fingerprints = self.fingerprinter.rows(batch)?;
        let earlier_fingerprints = match &self.earlier_fingerprinter {
            Some(fingerprinter) => fingerprinter.rows(batch)?,
            None => Vec::new(),
        };
        let mut observed = Vec::with_capacity(fingerprints.len());
        for (position, (keyed_row, fingerprint)) in keyed.rows.iter().zip(fingerprints).enumerate() {
            let row = RowVersion { cursor: keyed_row.cursor, fingerprint };
            observed.push(match earlier_fingerprints.get(position) {
                _ if keyed_row.is_deleted => Observed::Deleted,
                Some(&before) => Observed::Refingerprinted { row, before },
                None => Observed::Fetched(row),
            });
        }
        Ok(observed)
    }

    /// `batch` has the published columns of the rows in `keyed`.
    pub(super) fn encode(
        &self,
        keyed: &KeyedRows,
        batch: &RecordBatch,
        is_wanted: impl Fn(KeyId) -> bool,
    ) -> Result<Values> {
        let encoder = self.codec.bind(batch)?;
        let mut values = Values { bytes: Vec::new(), of_row: Vec::with_capacity(keyed.rows.len()) };
        for (position, row) in keyed.rows.iter().enumerate() {
            let mut value = None;
            if !row.is_deleted && row.id.is_some_and(&is_wanted) {
                value = Some(self.encode_row(&encoder, position, keyed.key(position), &mut values.bytes));
            }
            values.of_row.push(value);
        }
        Ok(values)
    }

    /// Appends the row's value to `bytes` and returns its place there, or says why the row cannot be sent.
    fn encode_row(
        &self,
        encoder: &BatchEncoder<'_>,
        position: usize,
        key: &[u8],
        bytes: &mut Vec<u8>,
    ) -> Result<Range<usize>, String> {
        let start = bytes.len();
        if start == 0 {
            // Growing the buffer step by step would copy the values several times.
            bytes.reserve(SLICE_BYTES);
        }
        encoder.write(position, bytes).map_err(|reason| format!("cannot be encoded: {reason}"))?;

        let size = key.len() + bytes.len() - start;
        let limit = self.max_payload_bytes;
        if size > limit {
            bytes.truncate(start);
            return Err(format!("is too large: {size} bytes, where the topic's max.message.bytes leaves {limit}"));
        }
        Ok(start..bytes.len())
    }
}
