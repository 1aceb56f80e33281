//! The census: reads the key and cursor of every row, and compares them with the mirror.
//!
//! It finds what no window can: rows that arrived late, keys that have vanished, and duplicate keys.

use std::io;

use jiff::Timestamp;

use super::batches::for_each_batch;
use super::context::{Context, ProgressCounter, Stage};
use super::keyed_rows::KeyedRows;
use super::prepare::Prepared;
use super::row_errors::{Duplicates, null_key};
use crate::diff::{Action, Observed, Stragglers, TopCursors, decide};
use crate::model::{Cursor, OnBadRow, Result, Rows, Selection};
use crate::state::{ExternalSorter, MergeJoin, Payload, SortedByKey};

pub(super) struct Census {
    /// What was observed of each key that the pull must return, and of each that the view lacks, whose bytes a
    /// tombstone needs. Nothing is to be done about any other key, unless the pull returns it.
    pub findings: ExternalSorter<Observed>,
    /// The number of keys that the census returned.
    pub keys: u64,
    pub stragglers: u64,
    pub top_cursors: TopCursors,
    /// The rows that the pull must fetch.
    pub to_pull: Selection,
}

/// The keys of a view, not yet compared with anything.
pub(super) struct Listing<'a> {
    cx: &'a Context<'a>,
    prepared: &'a Prepared,
    rows: ExternalSorter<ListedRow>,
    stragglers: Stragglers,
    top_cursors: TopCursors,
    has_null_cursor: bool,
}

#[derive(Clone, Copy)]
struct ListedRow {
    cursor: Option<Cursor>,
    /// It meets `delete_when`.
    is_deleted: bool,
}

impl Payload for ListedRow {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.cursor.write(out);
        self.is_deleted.write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self { cursor: Payload::read(bytes)?, is_deleted: Payload::read(bytes)? })
    }
}

impl<'a> Listing<'a> {
    /// `keys` has the columns of a census.
    pub(super) fn read(cx: &'a Context<'a>, prepared: &'a Prepared, keys: &dyn Rows, now: Timestamp) -> Result<Self> {
        let resolved = &prepared.resolved;
        let mut listing = Self {
            cx,
            prepared,
            rows: ExternalSorter::new(cx.store.dir()),
            stragglers: Stragglers::new(resolved),
            top_cursors: TopCursors::new(resolved.cursor_kind, now),
            has_null_cursor: false,
        };
        let identify = |batch: &_| KeyedRows::of_census(prepared, batch);
        for_each_batch(keys, cx.tuning.workers, identify, |batch| {
            cx.host.progress(Stage::Census, listing.rows.len(), keys.total())?;
            batch.map_or(Ok(()), |batch| listing.add(&batch))
        })?;
        Ok(listing)
    }

    fn add(&mut self, batch: &KeyedRows) -> Result<()> {
        let resolved = &self.prepared.resolved;
        for (position, row) in batch.rows.iter().enumerate() {
            self.top_cursors.add(row.cursor);
            self.has_null_cursor |= row.cursor.is_none();
            let listed = ListedRow { cursor: row.cursor, is_deleted: row.is_deleted };
            match row.id {
                Some(id) => self.rows.push(id, listed, batch.key(position))?,
                None if row.is_deleted => {}
                None if resolved.view.on_bad_row == OnBadRow::Fail => return Err(null_key(resolved)),
                // The row is skipped, but the pull must return it so that it is reported.
                None => require_in_pull(self.prepared, &mut self.stragglers, row.cursor, || None),
            }
        }
        Ok(())
    }

    /// Fails if a key occurs twice, and otherwise returns the number of keys.
    pub(super) fn count_unique(self) -> Result<u64> {
        let keys = self.rows.len();
        let mut progress = ProgressCounter::new(self.cx.host, Stage::Census, keys);
        let mut duplicates = Duplicates::default();
        let mut rows = self.rows.sorted()?;
        while let Some((_, row)) = rows.next()? {
            progress.tick()?;
            duplicates.add(&row);
        }
        duplicates.refuse(self.prepared)?;
        Ok(keys)
    }

    pub(super) fn compare_with_mirror(self) -> Result<Census> {
        let Self { cx, prepared, rows, mut stragglers, top_cursors, has_null_cursor } = self;
        let Prepared { keys, mirror, policy, .. } = prepared;
        let listed_keys = rows.len();
        let mut progress = ProgressCounter::new(cx.host, Stage::Census, listed_keys.max(mirror.keys()));

        let mut findings = ExternalSorter::new(cx.store.dir());
        let mut duplicates = Duplicates::default();
        let mut join = MergeJoin::new(mirror.scan(|_| true)?, rows.sorted()?);
        while let Some((id, (mirrored, row))) = join.next()? {
            progress.tick()?;
            let Some(row) = row else {
                // The pull may still return this key, so it is judged afterwards.
                findings.push(id, Observed::Absent, mirrored.map_or(&[], |entry| entry.key))?;
                continue;
            };
            duplicates.add(&row);

            let ListedRow { cursor, is_deleted } = row.payload;
            let observed = if is_deleted { Observed::ListedAsDeleted } else { Observed::Listed { cursor } };
            if decide(mirrored.as_ref().map(|entry| &entry.payload), observed, policy) != Action::Keep {
                require_in_pull(prepared, &mut stragglers, cursor, || keys.first_part(row.key));
                findings.push(id, observed, &[])?;
            }
        }
        duplicates.refuse(prepared)?;

        let straggler_count = stragglers.count;
        let selection = stragglers.into_selection(policy.window.from);
        let to_pull = Selection { expects_no_null_cursor: !has_null_cursor, ..selection };
        Ok(Census { findings, keys: listed_keys, stragglers: straggler_count, top_cursors, to_pull })
    }
}

/// A row that the window does not cover becomes a straggler.
fn require_in_pull(
    prepared: &Prepared,
    stragglers: &mut Stragglers,
    cursor: Option<Cursor>,
    first_key: impl FnOnce() -> Option<String>,
) {
    if !prepared.policy.window.contains(cursor)
        && let Some(cursor) = cursor
    {
        stragglers.add(cursor, first_key);
    }
}
