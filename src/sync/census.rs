//! The census: reads the key and cursor of every row, and compares them with the mirror.
//!
//! It finds what no window can: rows that arrived late, keys that have vanished, and duplicate keys.

use std::io;

use arrow_array::RecordBatch;
use jiff::Timestamp;

use super::batches::for_each_batch;
use super::context::{Context, ProgressCounter, Stage};
use super::index::{Index, IndexBuilder, Listing};
use super::prepare::Prepared;
use super::row_errors::{not_unique, null_key};
use crate::diff::{Action, Observed, Stragglers, TopCursors, decide};
use crate::model::{Cursor, Error, MirrorEntry, OnBadRow, Query, Result, Selection};
use crate::state::{ExternalSorter, MergeJoin, Payload, Sorted, SortedByKey};

pub(super) struct Census {
    /// Every key in scope, whether it is in the mirror, in the view or in both.
    pub index: Index,
    /// The mirror's keys that the census did not return.
    pub absent: Sorted<MirrorEntry>,
    /// The number of keys that the census returned.
    pub keys: u64,
    pub stragglers: u64,
    pub top_cursors: TopCursors,
    /// The rows that the pull must fetch.
    pub to_pull: Selection,
}

pub(super) fn take_census(cx: &Context<'_>, prepared: &Prepared, started_at: Timestamp) -> Result<Census> {
    let top_cursors = TopCursors::new(prepared.resolved.cursor_kind, started_at);
    let stragglers = Stragglers::new(&prepared.resolved);
    let mut scanner = KeyScanner { cx, prepared, stragglers, top_cursors, has_null_cursor: false };
    let listed = scanner.read_keys()?;
    scanner.compare_with_mirror(listed)
}

struct KeyScanner<'a> {
    cx: &'a Context<'a>,
    prepared: &'a Prepared,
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
    const SIZE: usize = <Option<Cursor>>::SIZE + bool::SIZE;

    fn write(&self, out: &mut Vec<u8>) {
        self.cursor.write(out);
        self.is_deleted.write(out);
    }

    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self { cursor: Payload::read(bytes)?, is_deleted: Payload::read(bytes)? })
    }
}

/// The keys that occur more than once, with the first of them as an example.
struct Duplicates {
    keys: u64,
    example: Vec<u8>,
    example_rows: u64,
}

impl KeyScanner<'_> {
    /// Runs the census query, and collects each key with its cursor.
    fn read_keys(&mut self) -> Result<ExternalSorter<ListedRow>> {
        let cx = self.cx;
        let Prepared { resolved, keys, scope, .. } = self.prepared;
        let result = cx.source.start(resolved, &Query::Census(scope.selection()))?;
        let rows = result.rows();
        let encode = |batch: &RecordBatch| {
            let (batch, deleted) = resolved.split_deleted(batch)?;
            let encoded_keys = keys.codec.encode(&batch.columns()[..resolved.key.len()])?;
            Ok((encoded_keys, resolved.census_cursors(&batch)?, deleted))
        };
        let mut listed = ExternalSorter::new(cx.store.dir());
        for_each_batch(&*rows, cx.tuning.workers, encode, |encoded| {
            cx.host.progress(Stage::Census, listed.len(), rows.total())?;
            let Some((encoded_keys, cursors, deleted)) = encoded else { return Ok(()) };
            for (row, cursor) in cursors.into_iter().enumerate() {
                self.top_cursors.add(cursor);
                self.has_null_cursor |= cursor.is_none();
                match encoded_keys.get(row) {
                    Some(key) => {
                        listed.push(keys.id_of_row(key, cursor), ListedRow { cursor, is_deleted: deleted[row] }, key)?
                    }
                    None if deleted[row] => {}
                    None if resolved.view.on_bad_row == OnBadRow::Fail => return Err(null_key(resolved)),
                    // The row is skipped, but the pull must return it so that it is reported.
                    None => self.require_in_pull(cursor, || None),
                }
            }
            Ok(())
        })?;
        Ok(listed)
    }

    fn compare_with_mirror(mut self, listed: ExternalSorter<ListedRow>) -> Result<Census> {
        let Prepared { resolved, keys, mirror, policy, scope, .. } = self.prepared;
        let in_scope = |segment| scope.contains(segment);
        let listed_keys = listed.len();
        let mirrored_keys = mirror.keys_in(in_scope);
        let mut progress = ProgressCounter::new(self.cx.host, Stage::Census, listed_keys.max(mirrored_keys));

        let mut index = IndexBuilder::with_capacity((listed_keys + mirrored_keys) as usize);
        let mut absent = ExternalSorter::new(self.cx.store.dir());
        let mut duplicates: Option<Duplicates> = None;
        let mut join = MergeJoin::new(mirror.read(in_scope)?, listed.sorted()?);
        while let Some((id, (mirrored, row))) = join.next()? {
            progress.tick()?;
            let published = mirrored.as_ref().map(|entry| &entry.payload);
            let Some(row) = row else {
                // The pull may still return this key, so it is judged afterwards.
                if let Some(entry) = mirrored {
                    absent.push(id, entry.payload, entry.bytes)?;
                }
                index.push(id, published, Listing::Absent);
                continue;
            };
            if row.count > 1 {
                let first = || Duplicates { keys: 0, example: row.bytes.to_vec(), example_rows: row.count };
                duplicates.get_or_insert_with(first).keys += 1;
            }

            let ListedRow { cursor, is_deleted } = row.payload;
            let observed = if is_deleted { Observed::ListedAsDeleted } else { Observed::Listed { cursor } };
            if decide(published, observed, policy) == Action::Keep {
                index.push(id, published, Listing::Kept);
                continue;
            }
            self.require_in_pull(cursor, || keys.first_part(row.bytes));
            let is_same_cursor = published.is_some_and(|entry| entry.was_pulled_at(cursor));
            index.push(id, published, if is_same_cursor { Listing::DueAtSameCursor } else { Listing::DueAtNewCursor });
        }
        if let Some(duplicates) = duplicates {
            return Err(self.duplicates_error(&duplicates));
        }

        let stragglers = self.stragglers.count;
        let to_pull = if resolved.window_part().is_some() {
            // A windowed run pulls whole dates, and must stay within the segments that it has read.
            scope.selection()
        } else {
            let selection = self.stragglers.into_selection(policy.window.from);
            Selection { expects_no_null_cursor: !self.has_null_cursor, ..selection }
        };
        Ok(Census {
            index: index.finish(),
            absent: absent.sorted()?,
            keys: listed_keys,
            stragglers,
            top_cursors: self.top_cursors,
            to_pull,
        })
    }

    /// A row that the window does not cover becomes a straggler.
    fn require_in_pull(&mut self, cursor: Option<Cursor>, first_key: impl FnOnce() -> Option<String>) {
        if !self.prepared.policy.window.contains(cursor)
            && let Some(cursor) = cursor
        {
            self.stragglers.add(cursor, first_key);
        }
    }

    fn duplicates_error(&self, duplicates: &Duplicates) -> Error {
        let example = self.prepared.keys.codec.describe(&duplicates.example);
        let keys_occur = match duplicates.keys {
            1 => "1 key occurs".to_owned(),
            keys => format!("{keys} keys occur"),
        };
        let detail = format!("{keys_occur} more than once, for example {example} ({} rows)", duplicates.example_rows);
        not_unique(&self.prepared.resolved, detail, "nothing was sent")
    }
}
