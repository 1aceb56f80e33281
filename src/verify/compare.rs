//! Joins the topic, the view and the mirror, and classifies each key.

use std::collections::BTreeMap;

use super::context::{Decode, LocalState, VerifyContext};
use super::digest::Digester;
use super::findings::{Findings, Repairs};
use super::pending::PendingChanges;
use super::summaries::{RecordSummary, RowSummary, misplaced_partition};
use super::topic_side::read_topic;
use super::view_side::read_view;
use crate::diff::VanishedKeys;
use crate::encode::KeyCodec;
use crate::model::{Cursor, KeyId, MirrorEntry, OnBadRow, Result};
use crate::state::{ExternalSorter, Group, MergeJoin, SortedByKey};
use crate::sync::{DateCounts, KeyScheme, ProgressCounter, Stage, TopicSnapshot, is_expired, not_unique};

pub(crate) struct Comparison {
    pub findings: Findings,
    pub repairs: Repairs,
    pub warnings: Vec<String>,
}

/// `state` must have been loaded before this call.
pub(crate) fn compare(cx: &VerifyContext<'_>, state: LocalState, decode: &mut Decode<'_>) -> Result<Comparison> {
    let key_scheme = KeyScheme::new(cx.resolved, cx.key_schema_id)?;
    let keys = &key_scheme.codec;
    let snapshot = TopicSnapshot::take(cx.topic, cx.topic_info.clone(), cx.host)?;
    let mut warnings = Vec::new();
    let mut mirror_entries = ExternalSorter::new(cx.scratch);
    let pending = PendingChanges::new(cx, state, &snapshot)?;
    match &pending {
        Ok(pending) => pending.copy_entries_into(&mut mirror_entries)?,
        Err(reason) => warnings.push(format!("{reason}, so a change since the last sync counts as drift too")),
    }
    let pending = pending.as_ref().ok();

    let mut digester = Digester::new(cx.resolved);
    let records = read_topic(cx, &snapshot.bounds, decode, &mut digester, pending)?;
    let mut retained_from = None;
    if cx.resolved.view.retain.is_some() {
        let dates = DateCounts::read(cx.source, cx.resolved, cx.host)?;
        retained_from = dates.retained_from(cx.resolved, pending.and_then(PendingChanges::watermark), snapshot.read_at);
    }
    let is_expired = |key: &[u8]| key_scheme.id_of_record(key).is_some_and(|id| is_expired(id.segment, retained_from));
    let view = read_view(cx, keys, &digester, retained_from)?;

    let mut classifier = Classifier {
        keys,
        digester: &digester,
        pending,
        deletes: cx.resolved.view.deletes,
        rows_by_date: view.rows_by_date,
        vanished: VanishedKeys::default(),
        unsendable_example: None,
        findings: Findings {
            rows: view.rows.len() - view.deleted_rows + view.null_keys,
            skipped: view.null_keys,
            ..Findings::default()
        },
        repairs: Repairs::new(cx.max_repair_bytes),
    };
    let is_view_empty = view.rows.len() == 0;
    let mut progress = ProgressCounter::new(cx.host, Stage::Compare, records.len().max(view.rows.len()));
    let both_sides = MergeJoin::new(records.sorted()?, view.rows.sorted()?);
    let mut join = MergeJoin::new(both_sides, mirror_entries.sorted()?);
    while let Some((id, (sides, mirrored))) = join.next()? {
        progress.tick()?;
        let (record, row) = sides.unwrap_or_default();
        let published = mirrored.as_ref().map(|entry| &entry.payload);
        let live_record = record.filter(|record| !record.payload.is_tombstone);
        if live_record.is_some_and(|record| record.payload.is_foreign) {
            classifier.findings.foreign += 1;
        }
        let times = row.map_or(0, |row| row.count);

        match (live_record, row) {
            (_, Some(row)) if times > 1 => {
                let detail = format!("{} occurs {times} times", keys.describe(row.key));
                return Err(not_unique(cx.resolved, detail, "nothing was verified"));
            }
            (Some(record), Some(row)) if row.payload.is_deleted => classifier.marked_as_deleted(record, row, published),
            (None, Some(row)) if row.payload.is_deleted => {}
            (Some(record), Some(row)) => classifier.on_both_sides(record, row, published),
            (None, Some(row)) => classifier.only_in_view(row, published),
            (Some(record), None) => match misplaced_partition(id) {
                Some(partition) => classifier.misplaced(record, partition),
                None if is_expired(record.key) => classifier.expired(record, published),
                None => classifier.only_on_topic(id, record, published),
            },
            (None, None) => {}
        }
    }

    let Classifier { mut findings, repairs, vanished, unsendable_example, .. } = classifier;
    if let Some(pending) = pending {
        let guard = pending.delete_guard(cx, &snapshot, &vanished, is_view_empty)?;
        findings.pending.deleted += guard.deleted;
        findings.deletes_held = guard.held;
        if guard.held > 0 {
            warnings.push(format!("{} keys have left the view, and the delete guard holds their tombstones; `viewtide sync {}` tells how to release them", guard.held, cx.resolved.view.name));
        }
    }
    let mut obstacle = cx.refusal.as_ref().map(|refusal| refusal.fact().to_owned());
    if findings.skipped > 0 {
        let example = unsendable_example.as_deref().unwrap_or("one with a NULL key");
        let fact = format!("{} row(s) cannot be sent, such as {example}", findings.skipped);
        match cx.resolved.view.on_bad_row {
            OnBadRow::Skip => warnings.push(fact),
            OnBadRow::Fail => obstacle = obstacle.or(Some(fact)),
        }
    }
    if let Some(obstacle) = obstacle {
        findings.block_pending_changes();
        warnings.push(format!("the next sync will fail: {obstacle}"));
    }
    if findings.foreign > 0 {
        let warning = "another producer or source wrote some live records; a sync refuses those that it reads";
        warnings.push(warning.to_owned());
    }
    Ok(Comparison { findings, repairs, warnings })
}

struct Classifier<'a> {
    keys: &'a KeyCodec,
    digester: &'a Digester,
    /// Without it, every difference is drift.
    pending: Option<&'a PendingChanges>,
    deletes: bool,
    rows_by_date: BTreeMap<Option<Cursor>, u64>,
    vanished: VanishedKeys,
    unsendable_example: Option<String>,
    findings: Findings,
    repairs: Repairs,
}

impl Classifier<'_> {
    fn on_both_sides(
        &mut self,
        record: Group<'_, RecordSummary>,
        row: Group<'_, RowSummary>,
        published: Option<&MirrorEntry>,
    ) {
        if record.payload.is_undecodable {
            return self.undecodable(record);
        }
        if record.payload.row_hash == row.payload.row_hash {
            self.findings.matching += 1;
            return;
        }
        let is_pending = is_accounted_for(&record.payload) && self.will_send(&row.payload, published);
        if !is_pending {
            self.different(record, row);
        } else if row.payload.is_unsendable {
            self.unsendable(row);
        } else {
            self.findings.pending.updated += 1;
        }
    }

    fn only_in_view(&mut self, row: Group<'_, RowSummary>, published: Option<&MirrorEntry>) {
        // If the mirror has the key, then it was published, and something else has removed it from the topic.
        let is_pending = published.is_none() && self.will_send(&row.payload, published);
        if !is_pending {
            self.findings.missing.add(|| self.keys.describe(row.key));
            self.repairs.add(row.key, false);
        } else if row.payload.is_unsendable {
            self.unsendable(row);
        } else {
            self.findings.pending.created += 1;
        }
    }

    fn only_on_topic(&mut self, id: KeyId, record: Group<'_, RecordSummary>, published: Option<&MirrorEntry>) {
        let describe = || self.keys.describe(record.key);
        if self.keys.parts(record.key).is_none() {
            return self.findings.undecodable.add(|| format!("{} (it is not a key of this view)", describe()));
        }
        if record.payload.is_undecodable {
            return self.undecodable(record);
        }
        if !self.deletes && !record.payload.is_foreign {
            self.findings.retained += 1;
            return;
        }
        let has_vanished = self.pending.is_some_and(|pending| pending.will_find_vanished(published));
        match published {
            Some(entry) if has_vanished && is_accounted_for(&record.payload) => self.vanished.insert(id, entry),
            _ => self.extra(record),
        }
    }

    fn marked_as_deleted(
        &mut self,
        record: Group<'_, RecordSummary>,
        row: Group<'_, RowSummary>,
        published: Option<&MirrorEntry>,
    ) {
        let cursor = row.payload.version.cursor;
        let will_delete =
            self.pending.is_some_and(|pending| pending.will_delete_marked(published, cursor, &self.rows_by_date));
        self.pending_delete_or_extra(record, will_delete);
    }

    fn expired(&mut self, record: Group<'_, RecordSummary>, published: Option<&MirrorEntry>) {
        let will_delete = self.pending.is_some_and(|pending| pending.will_delete_expired(published));
        self.pending_delete_or_extra(record, will_delete);
    }

    fn pending_delete_or_extra(&mut self, record: Group<'_, RecordSummary>, will_delete: bool) {
        if will_delete && is_accounted_for(&record.payload) {
            self.findings.pending.deleted += 1;
        } else {
            self.extra(record);
        }
    }

    fn extra(&mut self, record: Group<'_, RecordSummary>) {
        self.findings.extra.add(|| self.keys.describe(record.key));
        self.repairs.add(record.key, true);
    }

    fn unsendable(&mut self, row: Group<'_, RowSummary>) {
        self.findings.skipped += 1;
        self.unsendable_example
            .get_or_insert_with(|| format!("{}, which is too large or cannot be encoded", self.keys.describe(row.key)));
    }

    fn will_send(&self, row: &RowSummary, published: Option<&MirrorEntry>) -> bool {
        self.pending.is_some_and(|pending| pending.will_send(published, row.version, &self.rows_by_date))
    }

    fn different(&mut self, record: Group<'_, RecordSummary>, row: Group<'_, RowSummary>) {
        let columns = self.digester.differing_columns(record.value, row.value);
        for &column in &columns {
            *self.findings.columns.entry(column.to_owned()).or_default() += 1;
        }
        self.findings.different.add(|| format!("{} ({})", self.keys.describe(row.key), columns.join(", ")));
        self.repairs.add(row.key, true);
    }

    fn undecodable(&mut self, record: Group<'_, RecordSummary>) {
        let reason = String::from_utf8_lossy(record.value);
        self.findings.undecodable.add(|| format!("{} ({reason})", self.keys.describe(record.key)));
        self.repairs.add(record.key, true);
    }

    fn misplaced(&mut self, record: Group<'_, RecordSummary>, partition: i32) {
        self.findings.misplaced.add(|| format!("{} (partition {partition})", self.keys.describe(record.key)));
    }
}

/// The mirror can predict the next sync only for a record that viewtide wrote and that the mirror reflects.
fn is_accounted_for(record: &RecordSummary) -> bool {
    record.is_mirrored && !record.is_foreign
}
