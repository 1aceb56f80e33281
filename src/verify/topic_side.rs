//! Reads the topic, and reduces each record to hashes.

use std::ops::Range;

use serde_json::{Map, Value};

use super::context::{Decode, VerifyContext};
use super::digest::{Digest, Digester};
use super::pending::PendingChanges;
use super::summaries::{RecordSummary, id_of, misplaced_id};
use crate::encode::schema_id;
use crate::model::{Result, ValueFormat, partition_of};
use crate::state::ExternalSorter;
use crate::sync::{ProgressCounter, Stage};

pub(super) fn read_topic(
    cx: &VerifyContext<'_>,
    bounds: &[Range<i64>],
    decode: &mut Decode<'_>,
    digester: &mut Digester,
    pending: Option<&PendingChanges>,
) -> Result<ExternalSorter<RecordSummary>> {
    let source = cx.resolved.view.source.to_string();
    let total = bounds.iter().map(|log| log.start.abs_diff(log.end)).sum();
    cx.host.progress(Stage::Read, 0, Some(total))?;
    let mut progress = ProgressCounter::new(cx.host, Stage::Read, total);
    let mut records = ExternalSorter::new(cx.scratch);
    cx.topic.read(bounds, &mut |record| {
        progress.tick()?;
        // Compaction drops a record that has no key, so it is no part of the fold.
        let Some(key) = record.key else { return Ok(()) };
        let mut summary = RecordSummary {
            row_hash: 0,
            is_tombstone: record.value.is_none(),
            is_undecodable: false,
            is_foreign: record.source != Some(source.as_bytes()),
            is_mirrored: pending.is_some_and(|pending| pending.mirror_reflects(record)),
        };
        let mut details = Vec::new();
        if let Some(value) = record.value {
            match decode_row(value, cx.resolved.view.value_format, decode)? {
                Ok(row) => {
                    digester.add_unknown_columns(&row);
                    let Digest { row_hash, column_hashes } = digester.digest(&row);
                    summary.row_hash = row_hash;
                    details = column_hashes;
                }
                Err(reason) => {
                    summary.is_undecodable = true;
                    details = reason.into_bytes();
                }
            }
        }
        let is_in_own_partition = partition_of(key, bounds.len()) == record.partition;
        let id = if is_in_own_partition { id_of(key) } else { misplaced_id(key, record.partition) };
        records.push_with_value(id, summary, key, &details)
    })?;
    Ok(records)
}

/// The inner error says why a consumer could not read this value.
fn decode_row(
    value: &[u8],
    format: ValueFormat,
    decode: &mut Decode<'_>,
) -> Result<Result<Map<String, Value>, String>> {
    let is_avro = schema_id(value).is_some();
    if is_avro != (format == ValueFormat::Avro) {
        return Ok(Err("it is not in the view's `value_format`".to_owned()));
    }
    Ok(match decode(value)? {
        Ok(Value::Object(row)) => Ok(row),
        Ok(_) => Err("it is not a row".to_owned()),
        Err(reason) => Err(reason),
    })
}
