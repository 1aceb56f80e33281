//! The pull: reads the window and the stragglers in full, and sends the rows that differ from the topic.

use std::collections::{BTreeSet, HashSet};
use std::io;

use super::batches::for_each_batch;
use super::census::Census;
use super::context::{Context, Stage};
use super::differ::{DiffedBatch, DiffedRow, Differ, Outcome};
use super::index::Index;
use super::journal::Journal;
use super::prepare::Prepared;
use super::row_errors::{not_unique, null_key, unsendable};
use super::writer::Writer;
use crate::diff::{Observed, RowVersion, TopCursors};
use crate::model::{Cursor, Error, Fingerprint, KeyId, OnBadRow, Query, Result, Status, printable};
use crate::state::{ExternalSorter, Payload};

/// A report names at most this many of the rows that were skipped.
const MAX_NAMED_SKIPS: u64 = 10;

/// What a complete pull leaves for the mirror and the watermark.
pub(super) struct Pulled {
    /// Every pulled key. To keep this small, a key's bytes are left out if the mirror has them.
    pub rows: ExternalSorter<PulledRow>,
    /// The segments in which a row was skipped.
    pub incomplete_segments: BTreeSet<i32>,
    pub top_cursors: TopCursors,
}

/// What the pull observed of a key.
#[derive(Clone, Copy)]
pub(super) enum PulledRow {
    Fetched(RowVersion),
    Skipped,
    Deleted,
}

impl PulledRow {
    pub(super) fn observed(self) -> Observed {
        match self {
            Self::Fetched(version) => Observed::Fetched(version),
            Self::Skipped => Observed::Unsendable,
            Self::Deleted => Observed::Deleted,
        }
    }
}

impl Payload for PulledRow {
    const SIZE: usize = <Option<Fingerprint>>::SIZE + <Option<Cursor>>::SIZE + bool::SIZE;

    fn write(&self, out: &mut Vec<u8>) {
        let version = if let Self::Fetched(version) = self { Some(version) } else { None };
        version.map(|version| version.fingerprint).write(out);
        version.and_then(|version| version.cursor).write(out);
        matches!(self, Self::Deleted).write(out);
    }

    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        let fingerprint: Option<Fingerprint> = Payload::read(bytes)?;
        let cursor = Payload::read(bytes)?;
        let is_deleted = bool::read(bytes)?;
        Ok(match fingerprint {
            Some(fingerprint) => Self::Fetched(RowVersion { cursor, fingerprint }),
            None if is_deleted => Self::Deleted,
            None => Self::Skipped,
        })
    }
}

pub(super) fn pull(
    cx: &Context<'_>,
    prepared: &Prepared,
    census: &Census,
    writer: &mut Writer<'_>,
    journal: &mut Journal<'_>,
) -> Result<Pulled> {
    let differ = Differ::new(prepared, &census.index, cx.run);
    let top_cursors = TopCursors::new(prepared.resolved.cursor_kind, journal.entry.started_at);
    let mut sender = RowSender {
        prepared,
        index: &census.index,
        writer,
        journal,
        pulled: Pulled { rows: ExternalSorter::new(cx.store.dir()), incomplete_segments: BTreeSet::new(), top_cursors },
        unlisted_keys: HashSet::new(),
    };

    let result = cx.source.start(&prepared.resolved, &Query::Pull(census.to_pull.clone()))?;
    let rows = result.rows();
    let diff = |batch: &_| differ.diff(batch);
    for_each_batch(&*rows, cx.tuning.workers, diff, |batch| {
        cx.host.progress(Stage::Pull, sender.journal.entry.report.pulled, rows.total())?;
        if let Some(batch) = batch {
            for &position in &batch.order {
                sender.handle(&batch, position)?;
            }
        }
        sender.writer.commit_if_due()
    })?;
    sender.warn_of_future_cursors();
    Ok(sender.pulled)
}

/// The serial half of the pull: sends what the [`Differ`] has encoded, and keeps the books.
struct RowSender<'a, 'w, 'j> {
    prepared: &'a Prepared,
    index: &'a Index,
    writer: &'a mut Writer<'w>,
    journal: &'a mut Journal<'j>,
    pulled: Pulled,
    /// Keys that appeared in the view after the census, and so are not in the index.
    unlisted_keys: HashSet<KeyId>,
}

impl RowSender<'_, '_, '_> {
    fn handle(&mut self, batch: &DiffedBatch, position: usize) -> Result<()> {
        let row = &batch.rows[position];
        self.journal.entry.report.pulled += 1;
        self.pulled.top_cursors.add(row.version.cursor);
        let (Some(id), Some(key)) = (row.id, batch.keys.get(position)) else {
            if matches!(row.outcome, Outcome::Deleted { .. }) {
                self.journal.entry.report.unchanged += 1;
                return Ok(());
            }
            return self.skip(null_key(&self.prepared.resolved));
        };
        self.refuse_duplicate(row, id, key)?;

        let mut pulled_row = PulledRow::Fetched(row.version);
        match &row.outcome {
            Outcome::Unchanged => self.journal.entry.report.unchanged += 1,
            Outcome::Send { op, value } => {
                let value = &batch.values[value.clone()];
                self.writer.upsert(key, value, row.version.fingerprint, *op, row.is_published)?;
            }
            Outcome::Unsendable { reason } => {
                self.skip(unsendable(&self.prepared.keys.codec.describe(key), reason))?;
                self.pulled.incomplete_segments.insert(id.segment);
                pulled_row = PulledRow::Skipped;
            }
            Outcome::Deleted { needs_tombstone } => {
                if *needs_tombstone {
                    self.writer.tombstone(key)?;
                } else {
                    self.journal.entry.report.unchanged += 1;
                }
                pulled_row = PulledRow::Deleted;
            }
        }
        self.pulled.rows.push(id, pulled_row, if row.is_published { &[] } else { key })
    }

    /// The census found no duplicates, but the view may have changed since.
    fn refuse_duplicate(&mut self, row: &DiffedRow, id: KeyId, key: &[u8]) -> Result<()> {
        let is_duplicate = match row.slot {
            Some(slot) => {
                let was_pulled = self.index.is_pulled(slot);
                self.index.mark_pulled(slot);
                was_pulled
            }
            None => !self.unlisted_keys.insert(id),
        };
        if !is_duplicate {
            return Ok(());
        }
        let key = self.prepared.keys.codec.describe(key);
        let detail = format!("{key} occurs more than once; the view changed after its keys were counted");
        Err(not_unique(&self.prepared.resolved, detail, "no key was deleted"))
    }

    fn skip(&mut self, error: Error) -> Result<()> {
        if self.prepared.resolved.view.on_bad_row == OnBadRow::Fail {
            return Err(error);
        }
        let report = &mut self.journal.entry.report;
        report.status = Status::Attention;
        report.skipped += 1;
        if report.skipped <= MAX_NAMED_SKIPS {
            self.journal.warn(format!("skipped, and tried again on every run: {}", error.fact()));
        }
        Ok(())
    }

    fn warn_of_future_cursors(&mut self) {
        let resolved = &self.prepared.resolved;
        if let Some(cursor) = self.pulled.top_cursors.far_in_future(resolved.cursor_kind)
            && let Some(column) = resolved.cursor_column()
        {
            let column = printable(&column.name);
            let value = resolved.cursor_kind.format(cursor);
            self.journal.warn(format!(
                "{column} reaches {value}, in the future; such rows are published but do not move the watermark"
            ));
        }
    }
}
