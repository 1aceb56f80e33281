//! Reads a range of the topic, and merges the last record of each key into the mirror.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use super::columns::JsonSample;
use super::context::{Context, ProgressCounter, Stage};
use super::contract::{NEW_TOPIC, other_source};
use super::keys::KeyScheme;
use super::stored_value;
use crate::encode;
use crate::model::{
    Error, Fingerprint, KeyFormat, KeyId, MirrorEntry, Op, Record, Result, Topic, TopicContract, ValueFormat,
    partition_of,
};
use crate::state::{Edit, ExternalSorter, Mirror, Payload};

/// The segment for records that no tombstone of ours could remove. They stop the run, and never reach the mirror.
const UNREACHABLE_SEGMENT: i32 = i32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
enum RecordKind {
    Tombstone,
    /// An upsert that viewtide wrote from this view's source.
    Own,
    /// It lacks viewtide's headers.
    Foreign,
    OtherSource,
    OtherKey,
    OtherPartition,
    OtherValueFormat,
}

impl RecordKind {
    const ALL: [Self; 7] = [
        Self::Tombstone,
        Self::Own,
        Self::Foreign,
        Self::OtherSource,
        Self::OtherKey,
        Self::OtherPartition,
        Self::OtherValueFormat,
    ];
}

/// What the merge needs to know about a record.
#[derive(Clone, Copy)]
struct RecordSummary {
    kind: RecordKind,
    fingerprint: Option<Fingerprint>,
    schema_id: Option<u32>,
}

impl Payload for RecordSummary {
    fn write(&self, out: &mut Vec<u8>) {
        (self.kind as u8).write(out);
        self.fingerprint.write(out);
        self.schema_id.write(out);
    }

    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        let kind = RecordKind::ALL.get(usize::from(u8::read(bytes)?)).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self { kind: *kind, fingerprint: Payload::read(bytes)?, schema_id: Payload::read(bytes)? })
    }
}

/// Records that have been read and not yet merged.
pub(super) struct Replay<'a> {
    cx: &'a Context<'a>,
    keys: &'a KeyScheme,
    contract: &'a TopicContract,
    records: ExternalSorter<RecordSummary>,
    /// The last record's value, as the mirror stores it.
    stored_value: Vec<u8>,
    /// The last source header that was not this view's.
    other_source: String,
    /// A `c` or a `u` of ours was among the records. Those are sent only after a first load has finished.
    pub proves_first_load_done: bool,
    /// viewtide wrote some of the records, from this source or from another.
    pub has_viewtide_records: bool,
}

impl<'a> Replay<'a> {
    /// Reads these offsets of each partition.
    pub(super) fn read(
        cx: &'a Context<'a>,
        topic: &dyn Topic,
        keys: &'a KeyScheme,
        contract: &'a TopicContract,
        offsets: &[Range<i64>],
        mut json_sample: Option<&mut JsonSample>,
    ) -> Result<Self> {
        let mut replay = Self {
            cx,
            keys,
            contract,
            records: ExternalSorter::new(cx.store.dir()),
            stored_value: Vec::new(),
            other_source: String::new(),
            proves_first_load_done: false,
            has_viewtide_records: false,
        };
        let total = offsets.iter().map(|range| range.start.abs_diff(range.end)).sum();
        let mut progress = ProgressCounter::new(cx.host, Stage::Recover, total);
        topic.read(offsets, &mut |record| {
            progress.tick()?;
            if record.source.is_some()
                && let (Some(sample), Some(value)) = (&mut json_sample, record.value)
            {
                sample.add(value);
            }
            replay.add(record)
        })?;
        Ok(replay)
    }

    pub(super) fn records(&self) -> u64 {
        self.records.len()
    }

    pub(super) fn touches(&self, segment: i32) -> bool {
        self.records.len_by_segment().contains_key(&segment)
    }

    fn add(&mut self, record: &Record<'_>) -> Result<()> {
        // Compaction drops a record that has no key, so it is no part of the fold.
        let Some(key) = record.key else { return Ok(()) };
        let own_id = self.id_if_own_key(record, key);
        let is_in_own_partition = partition_of(key, self.contract.partitions) == record.partition;
        let schema_id = record.value.and_then(encode::schema_id);
        let expects_avro = self.contract.value_format == ValueFormat::Avro;

        let kind = if record.value.is_none() {
            RecordKind::Tombstone
        } else if own_id.is_none() {
            RecordKind::OtherKey
        } else if !is_in_own_partition {
            RecordKind::OtherPartition
        } else if record.source.is_none() {
            RecordKind::Foreign
        } else if record.source != Some(self.contract.source.as_bytes()) {
            self.other_source = String::from_utf8_lossy(record.source.unwrap_or_default()).into_owned();
            RecordKind::OtherSource
        } else if schema_id.is_some() != expects_avro {
            RecordKind::OtherValueFormat
        } else {
            RecordKind::Own
        };
        self.has_viewtide_records |= record.source.is_some();
        let is_change = matches!(record.op.and_then(Op::parse), Some(Op::Create | Op::Update));
        if kind == RecordKind::Own && is_change {
            self.proves_first_load_done = true;
        }

        let id = match own_id {
            Some(id) if is_in_own_partition => id,
            _ => unreachable_id(key, record.partition),
        };
        let fingerprint = record.fingerprint.and_then(Fingerprint::parse);
        self.stored_value.clear();
        if self.cx.view.changes.is_some()
            && matches!(kind, RecordKind::Own | RecordKind::OtherSource)
            && let Some(value) = record.value
        {
            stored_value::write(value, record.hashed, &mut self.stored_value);
        }
        self.records.push_with_value(id, RecordSummary { kind, fingerprint, schema_id }, key, &self.stored_value)
    }

    /// `None` if no row of this view could have this key.
    fn id_if_own_key(&self, record: &Record<'_>, key: &[u8]) -> Option<KeyId> {
        // Another producer's Avro key starts with zero bytes. It can be valid UTF-8, but it is not our text.
        let is_foreign_upsert = record.source.is_none() && record.value.is_some();
        if self.contract.key_format == KeyFormat::String && is_foreign_upsert && key.starts_with(&[0, 0]) {
            return None;
        }
        self.keys.id_of_record(key)
    }

    /// Returns the mirror with each key's last record applied, and the value schema ids of our live records.
    pub(super) fn merge_into(self, mirror: &Mirror, mirror_has_every_own_key: bool) -> Result<(Mirror, BTreeSet<u32>)> {
        let options = self.cx.options;
        let progress = self.cx.merge_progress(Stage::Recover, self.records());
        let mut schema_ids = BTreeSet::new();
        let touched = self.records.len_by_segment().clone();
        let is_confirmed = |segment| touched.contains_key(&segment).then_some(false);
        let apply_last_record = |key: &[u8], old: Option<MirrorEntry>, last: RecordSummary| {
            match last.kind {
                RecordKind::Tombstone => Ok(Edit::Remove),
                RecordKind::Own => {
                    schema_ids.extend(last.schema_id);
                    // The cursor stays unknown, because the run that wrote the record may have had another config.
                    let own_record = MirrorEntry { fingerprint: last.fingerprint, ..MirrorEntry::default() };
                    Ok(Edit::Replace(own_record))
                }
                // Even an unchanged row must be written again, so that its record names the new source.
                RecordKind::OtherSource if options.adopt => {
                    let other_sources_record =
                        MirrorEntry { fingerprint: last.fingerprint, resend_due: true, ..MirrorEntry::default() };
                    Ok(Edit::Replace(other_sources_record))
                }
                RecordKind::Foreign if options.adopt || options.repair.is_some() => {
                    // Only a key that viewtide has never published escapes the delete guard.
                    let adopted = old.map_or(options.adopt && mirror_has_every_own_key, |old| old.adopted);
                    let held = old.is_some_and(|old| old.held);
                    Ok(Edit::Replace(MirrorEntry { adopted, held, ..MirrorEntry::default() }))
                }
                RecordKind::Foreign => Err(foreign_record(&self.keys.codec.describe(key))),
                RecordKind::OtherSource => Err(other_source(&self.other_source, &self.contract.source)),
                kind => Err(incompatible_record(kind, &self.keys.codec.describe(key))),
            }
        };
        let mirror = mirror.merge(self.records, apply_last_record, is_confirmed, progress)?;
        Ok((mirror, schema_ids))
    }
}

/// Compaction works within a partition, so only a tombstone in the same partition removes such a record.
fn unreachable_id(key: &[u8], partition: usize) -> KeyId {
    let mut id = KeyId::new(UNREACHABLE_SEGMENT, key);
    id.hash = id.hash.wrapping_add(partition as u128);
    id
}

fn foreign_record(key: &str) -> Error {
    Error::refused(format!("the topic holds foreign records, which viewtide did not write, such as {key}"))
        .summarized_as("the topic holds foreign records, which viewtide did not write")
        .detail("viewtide must be its topic's only producer, and --adopt rewrites or tombstones every such key")
        .remedy(format!("nothing was sent; stop the other producer and run once with --adopt, or {NEW_TOPIC}"))
}

fn incompatible_record(kind: RecordKind, key: &str) -> Error {
    let (fact, detail) = match kind {
        RecordKind::OtherPartition => (
            "the topic holds records in other partitions than their keys hash to",
            "partitions were added, or their producer did not use murmur2; a tombstone would miss them",
        ),
        RecordKind::OtherValueFormat => {
            ("the topic holds records in another `value_format`", "consumers could not read both")
        }
        _ => (
            "the topic holds records with another kind of key",
            "their key columns, `key_format` or key schema id differ; a tombstone would miss them",
        ),
    };
    Error::refused(format!("{fact}, such as {key}"))
        .summarized_as(fact)
        .detail(detail)
        .remedy(format!("nothing was sent; {NEW_TOPIC}"))
}
