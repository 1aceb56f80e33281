//! The pull: reads the window and the stragglers in full, and sorts them by key so that they can be compared.
//!
//! Most rows of a large result turn out to be unchanged, so the first read only fingerprints them. A second read, which
//! BigQuery does not bill, then encodes those that have to be sent.

use arrow_array::RecordBatch;

use super::batches::for_each_batch;
use super::context::{Context, Stage};
use super::journal::Journal;
use super::keyed_rows::{KeyedRow, KeyedRows};
use super::payloads::PulledRow;
use super::prepare::Prepared;
use super::row_errors::{null_key, skip};
use super::row_reader::{RowReader, Value};
use crate::diff::TopCursors;
use crate::model::{Batch, KeyId, QueryResult, Result, printable};
use crate::state::{ExternalSorter, Group, Sorted};

/// The bits of a [`KeyFilter`] for each pulled row, and at most.
const FILTER_BITS_PER_ROW: u64 = 16;
const MAX_FILTER_BITS: u64 = 32 << 20;

pub(super) struct Pull {
    pub rows: ExternalSorter<PulledRow>,
    pub values: EncodedValues,
    pub top_cursors: TopCursors,
}

impl Pull {
    pub(super) fn read(
        cx: &Context<'_>,
        prepared: &Prepared,
        result: &dyn QueryResult,
        journal: &mut Journal<'_>,
    ) -> Result<Self> {
        let Prepared { policy, mirror, .. } = prepared;
        let reader = RowReader::new(prepared, cx.run);
        let rows = result.rows();
        let small_result_bytes = cx.tuning.small_result_bytes;
        let read = |batch: &RecordBatch| {
            let row_bytes = (Batch::bytes_of(batch) / batch.num_rows().max(1)) as u64;
            let is_small = rows.total().is_some_and(|total| total.saturating_mul(row_bytes) <= small_result_bytes);
            let encodes_all = is_small || policy.resend || policy.window.records_changed;
            // Every row of a windowed view's new date will be sent.
            reader.read(batch, |id| encodes_all || !mirror.has_segment(id.segment))
        };

        let mut tally = PullTally::new(prepared, journal);
        let mut sorted_rows = ExternalSorter::new(cx.store.dir());
        let mut values = EncodedValues::new(cx);
        for_each_batch(&*rows, cx.tuning.workers, read, |batch| {
            cx.host.progress(Stage::Pull, journal.entry.report.pulled, rows.total())?;
            let Some(batch) = batch else { return Ok(()) };
            for (position, row) in batch.keyed.rows.iter().enumerate() {
                let Some(id) = tally.count(row, journal)? else { continue };
                let value = batch.values.get(position);
                let pulled = PulledRow { observed: batch.observed[position], is_encoded: value.is_some() };
                sorted_rows.push(id, pulled, batch.keyed.key(position))?;
                values.push(id, value)?;
            }
            Ok(())
        })?;
        Ok(Self { rows: sorted_rows, values, top_cursors: tally.finish(journal) })
    }
}

/// Keeps the books of a pull's first read.
pub(super) struct PullTally<'a> {
    prepared: &'a Prepared,
    top_cursors: TopCursors,
}

impl<'a> PullTally<'a> {
    pub(super) fn new(prepared: &'a Prepared, journal: &Journal<'_>) -> Self {
        Self { prepared, top_cursors: TopCursors::new(prepared.resolved.cursor_kind, journal.entry.started_at) }
    }

    /// Returns the row's id. A row with a NULL key has none, and needs nothing more.
    #[inline]
    pub(super) fn count(&mut self, row: &KeyedRow, journal: &mut Journal<'_>) -> Result<Option<KeyId>> {
        journal.entry.report.pulled += 1;
        self.top_cursors.add(row.cursor);
        if row.id.is_none() {
            if row.is_deleted {
                journal.entry.report.unchanged += 1;
            } else {
                skip(&self.prepared.resolved, null_key(&self.prepared.resolved), journal)?;
            }
        }
        Ok(row.id)
    }

    pub(super) fn finish(self, journal: &mut Journal<'_>) -> TopCursors {
        let resolved = &self.prepared.resolved;
        if let Some(cursor) = self.top_cursors.far_in_future(resolved.cursor_kind)
            && let Some(column) = resolved.cursor_column()
        {
            let column = printable(&column.name);
            let value = resolved.cursor_kind.format(cursor);
            journal.warn(format!(
                "{column} reaches {value}, in the future; such rows are published but do not move the watermark"
            ));
        }
        self.top_cursors
    }
}

/// The values of the rows that may have to be sent. The payload tells whether a row can be; if not, its value says why.
pub(super) struct EncodedValues(ExternalSorter<bool>);

impl EncodedValues {
    pub(super) fn new(cx: &Context<'_>) -> Self {
        Self(ExternalSorter::new(cx.store.dir()))
    }

    pub(super) fn sorted(self) -> Result<Sorted<bool>> {
        self.0.sorted()
    }

    pub(super) fn value_of(entry: Group<'_, bool>) -> Value<'_> {
        if entry.payload { Ok(entry.value) } else { Err(str::from_utf8(entry.value).unwrap_or_default()) }
    }

    /// Reads the result again, for the rows that pass the filter.
    pub(super) fn add_from(
        &mut self,
        cx: &Context<'_>,
        prepared: &Prepared,
        result: &dyn QueryResult,
        wanted: &KeyFilter,
    ) -> Result<()> {
        let reader = RowReader::new(prepared, cx.run);
        let encode = |batch: &RecordBatch| {
            let (keyed, batch) = KeyedRows::of_pull(prepared, batch)?;
            let values = reader.encode(&keyed, &batch, |id| wanted.may_contain(id))?;
            Ok((keyed, values))
        };
        let rows = result.rows();
        let mut rows_read = 0;
        for_each_batch(&*rows, cx.tuning.workers, encode, |batch| {
            cx.host.progress(Stage::Pull, rows_read, rows.total())?;
            let Some((keyed, values)) = batch else { return Ok(()) };
            for (position, row) in keyed.rows.iter().enumerate() {
                rows_read += 1;
                if let Some(id) = row.id {
                    self.push(id, values.get(position))?;
                }
            }
            Ok(())
        })
    }

    #[inline]
    fn push(&mut self, id: KeyId, value: Option<Value<'_>>) -> Result<()> {
        match value {
            None => Ok(()),
            Some(Ok(value)) => self.0.push_with_value(id, true, &[], value),
            Some(Err(reason)) => self.0.push_with_value(id, false, &[], reason.as_bytes()),
        }
    }
}

/// A set of keys in a fixed amount of memory: one bit for each range of hashes. It also lets a few other keys pass,
/// whose rows are then encoded for nothing.
pub(super) struct KeyFilter(Vec<u64>);

impl KeyFilter {
    pub(super) fn for_rows(rows: u64) -> Self {
        let bits = (rows * FILTER_BITS_PER_ROW).clamp(1, MAX_FILTER_BITS);
        Self(vec![0; bits.div_ceil(u64::BITS.into()) as usize])
    }

    pub(super) fn insert(&mut self, id: KeyId) {
        let (word, bit) = self.place_of(id);
        self.0[word] |= bit;
    }

    #[inline]
    fn may_contain(&self, id: KeyId) -> bool {
        let (word, bit) = self.place_of(id);
        self.0[word] & bit != 0
    }

    #[inline]
    fn place_of(&self, id: KeyId) -> (usize, u64) {
        let word = ((id.hash >> 64) * self.0.len() as u128) >> 64;
        (word as usize, 1 << (id.hash as u32 % u64::BITS))
    }
}
