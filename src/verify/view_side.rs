//! Reads the view, and reduces each row to hashes.
//!
//! The hashes are made from the row's JSON, so they never depend on the Avro encoder that wrote the topic.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;

use super::context::VerifyContext;
use super::digest::Digester;
use super::summaries::{RowSummary, id_of};
use crate::diff::RowVersion;
use crate::encode::{Fingerprinter, KeyCodec, ValueCodec};
use crate::model::{Cursor, Query, ResolvedView, Result, Selection, ValueFormat};
use crate::state::ExternalSorter;
use crate::sync::{Stage, for_each_batch};

pub(super) struct ViewSide {
    pub rows: ExternalSorter<RowSummary>,
    pub null_keys: u64,
    /// How many of `rows` meet `delete_when`.
    pub deleted_rows: u64,
    /// The number of rows of each date. It is filled only for a windowed view.
    pub rows_by_date: BTreeMap<Option<Cursor>, u64>,
}

pub(super) fn read_view(
    cx: &VerifyContext<'_>,
    keys: &KeyCodec,
    digester: &Digester,
    retained_from: Option<Cursor>,
) -> Result<ViewSide> {
    let resolved = cx.resolved;
    // Only the size of a record matters here, and that is the same under any schema id.
    let any_schema_id = (resolved.view.value_format == ValueFormat::Avro).then_some(0);
    let summarizer = Summarizer {
        resolved,
        keys,
        digester,
        json: ValueCodec::new(resolved, None),
        wire: ValueCodec::new(resolved, any_schema_id),
        fingerprinter: Fingerprinter::new(resolved),
        max_payload_bytes: cx.topic_info.max_payload_bytes(
            cx.run,
            &resolved.view.source.to_string(),
            resolved.hashed_header().as_deref(),
        ),
    };
    let is_windowed = resolved.window_part().is_some();
    let mut side = ViewSide {
        rows: ExternalSorter::new(cx.scratch),
        null_keys: 0,
        deleted_rows: 0,
        rows_by_date: BTreeMap::new(),
    };

    let result = cx.source.start(resolved, &Query::Pull(Selection { from: retained_from, ..Selection::default() }))?;
    let rows = result.rows();
    let summarize = |batch: &RecordBatch| summarizer.summarize(batch);
    for_each_batch(&*rows, cx.workers, summarize, |summaries| {
        cx.host.progress(Stage::Pull, side.rows.len(), rows.total())?;
        for summary in summaries.unwrap_or_default() {
            let Some(Summarized { row, key, column_hashes }) = summary else {
                side.null_keys += 1;
                continue;
            };
            if row.is_deleted {
                side.deleted_rows += 1;
            } else if is_windowed {
                *side.rows_by_date.entry(row.version.cursor).or_default() += 1;
            }
            side.rows.push_with_value(id_of(&key), row, &key, &column_hashes)?;
        }
        Ok(())
    })?;
    Ok(side)
}

struct Summarized {
    row: RowSummary,
    key: Vec<u8>,
    column_hashes: Vec<u8>,
}

struct Summarizer<'a> {
    resolved: &'a ResolvedView,
    keys: &'a KeyCodec,
    digester: &'a Digester,
    json: ValueCodec,
    /// The view's own format, to find the rows that a run could not send.
    wire: ValueCodec,
    fingerprinter: Fingerprinter,
    max_payload_bytes: usize,
}

impl Summarizer<'_> {
    /// A row with a NULL key gives `None`.
    fn summarize(&self, batch: &RecordBatch) -> Result<Vec<Option<Summarized>>> {
        let (batch, deleted) = self.resolved.split_deleted(batch)?;
        let batch = &batch;
        let keys = self.keys.encode(&self.resolved.key_arrays(batch))?;
        let cursors = self.resolved.cursors(batch)?;
        let fingerprints = self.fingerprinter.rows(batch)?;
        let json = self.json.bind(batch)?;
        let wire = self.wire.bind(batch)?;

        let mut summaries = Vec::with_capacity(batch.num_rows());
        let mut buffer = Vec::new();
        for (position, (cursor, fingerprint)) in cursors.into_iter().zip(fingerprints).enumerate() {
            let Some(key) = keys.get(position) else {
                if !deleted[position] {
                    summaries.push(None);
                }
                continue;
            };
            buffer.clear();
            let row = match json.write(position, &mut buffer) {
                Ok(()) => serde_json::from_slice(&buffer).ok(),
                Err(_) => None,
            };
            buffer.clear();
            let is_encoded = wire.write(position, &mut buffer).is_ok();
            let is_unsendable = row.is_none() || !is_encoded || key.len() + buffer.len() > self.max_payload_bytes;
            let digest = row.map(|row| self.digester.digest(&row)).unwrap_or_default();
            let summary = RowSummary {
                row_hash: digest.row_hash,
                version: RowVersion { cursor, fingerprint },
                is_unsendable,
                is_deleted: deleted[position],
            };
            summaries.push(Some(Summarized { row: summary, key: key.to_vec(), column_hashes: digest.column_hashes }));
        }
        Ok(summaries)
    }
}
