//! Rows that cannot be published as they are.

use super::journal::Journal;
use super::prepare::Prepared;
use crate::model::{Error, OnBadRow, ResolvedView, Result, Status};
use crate::state::Group;

/// A report names at most this many of the rows that were skipped.
const MAX_NAMED_SKIPS: u64 = 10;

/// Reports a row that cannot be sent, or fails with its error, as `on_bad_row` says.
pub(super) fn skip(resolved: &ResolvedView, error: Error, journal: &mut Journal<'_>) -> Result<()> {
    if resolved.view.on_bad_row == OnBadRow::Fail {
        return Err(error);
    }
    let report = &mut journal.entry.report;
    report.status = Status::Attention;
    report.skipped += 1;
    if report.skipped <= MAX_NAMED_SKIPS {
        journal.warn(format!("skipped, and tried again on every run: {}", error.fact()));
    }
    Ok(())
}

/// The keys that occur more than once, with the first of them as an example.
#[derive(Default)]
pub(super) struct Duplicates {
    keys: u64,
    example: Vec<u8>,
    example_rows: u64,
}

impl Duplicates {
    #[inline]
    pub(super) fn add<P>(&mut self, rows: &Group<'_, P>) {
        if rows.count == 1 {
            return;
        }
        if self.keys == 0 {
            self.example = rows.key.to_vec();
            self.example_rows = rows.count;
        }
        self.keys += 1;
    }

    /// Fails if there are any.
    pub(super) fn refuse(&self, prepared: &Prepared) -> Result<()> {
        let keys_occur = match self.keys {
            0 => return Ok(()),
            1 => "1 key occurs".to_owned(),
            keys => format!("{keys} keys occur"),
        };
        let example = prepared.keys.codec.describe(&self.example);
        let detail = format!("{keys_occur} more than once, for example {example} ({} rows)", self.example_rows);
        Err(not_unique(&prepared.resolved, detail, "nothing was sent"))
    }
}

/// `outcome` says what the command has left undone because of it.
pub(crate) fn not_unique(resolved: &ResolvedView, detail: String, outcome: &str) -> Error {
    let names: Vec<_> = resolved.key_columns().into_iter().map(|column| column.name).collect();
    Error::refused(format!("key ({}) is not unique", names.join(", "))).detail(detail).remedy(format!(
        "{outcome}; run `viewtide check {}` for a key that is unique, or set `latest_by` if these are versions of one row",
        resolved.view.name
    ))
}

pub(super) fn null_key(resolved: &ResolvedView) -> Error {
    let column = resolved.key.first().map_or("", |&index| &resolved.columns[index].name);
    Error::refused(format!("a row has a NULL key ({column} = NULL)"))
        .remedy("mend the row or leave it out with `filter`; or set on_bad_row = \"skip\" to go on without such rows")
}

pub(super) fn unsendable(key: &str, reason: &str) -> Error {
    Error::refused(format!("the row {key} {reason}")).summarized_as("a row is too large or cannot be encoded").remedy(
        "mend the row, raise the topic's limit or use `exclude_columns`; \
         or set on_bad_row = \"skip\" to go on without such rows",
    )
}
