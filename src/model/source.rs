//! What a run needs of the system that it reads.

use std::ops::RangeInclusive;
use std::time::Duration;

use arrow_array::{Array, ArrayRef, RecordBatch};

use super::{Column, ColumnType, Cursor, Description, Job, ResolvedView, Result, View};

/// One view's access to its source, for one run. Calls block.
pub(crate) trait Source {
    /// The columns that a query would return now. A view's stored schema can be out of date.
    fn describe(&self, view: &View) -> Result<Description>;

    /// Starts a query and returns without waiting for it.
    fn start(&self, resolved: &ResolvedView, query: &Query) -> Result<Box<dyn QueryResult>>;

    /// The queries that were started so far, including those that failed.
    fn jobs(&self) -> Vec<Job>;
}

/// The queries of a run. All of them read the same relation: the view after `snapshot`, `latest_by` and `filter`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Query {
    /// The key's columns in order, and then the cursor, even if it is one of them.
    Census(Selection),
    /// The published columns.
    Pull(Selection),
    /// Each value of the cursor, and its number of rows that are not marked as deleted.
    DateCounts,
}

impl Query {
    /// With `delete_when`, the census and the pull end with this column, which says whether a row is marked as deleted.
    pub(crate) const DELETED: &str = "_vt_deleted";

    /// The query's name in the ledger, in `plan` and in its job's labels.
    pub(crate) fn purpose(&self) -> &'static str {
        match self {
            Self::Census(_) => "census",
            Self::Pull(_) => "pull",
            Self::DateCounts => "counts",
        }
    }

    /// The columns of the result, in order. Batches are read by position, so names may repeat.
    pub(crate) fn columns(&self, resolved: &ResolvedView) -> Vec<Column> {
        let cursor = resolved.cursor_column().cloned();
        let deleted = resolved.view.delete_when.as_ref().map(|_| Column::new(Self::DELETED, ColumnType::Bool));
        match self {
            Self::Census(_) => resolved.key_columns().into_iter().chain(cursor).chain(deleted).collect(),
            Self::Pull(_) => resolved.columns.iter().cloned().chain(deleted).collect(),
            Self::DateCounts => cursor.into_iter().chain([Column::new("rows", ColumnType::Int64)]).collect(),
        }
    }

    /// Where the columns of [`QueryResult::keys`] stand among [`Self::columns`]. A position may repeat.
    pub(crate) fn key_positions(&self, resolved: &ResolvedView) -> Vec<usize> {
        if !matches!(self, Self::Pull(_)) {
            return (0..self.columns(resolved).len()).collect();
        }
        let mut positions = resolved.key.clone();
        positions.extend(resolved.cursor);
        if resolved.view.delete_when.is_some() {
            positions.push(resolved.columns.len());
        }
        positions
    }
}

/// Which rows a query returns. Rows with a NULL cursor are among them, unless `expects_no_null_cursor` is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selection {
    /// Rows with this cursor or a larger one; `None` is every row.
    pub from: Option<Cursor>,
    /// Rows with a cursor in one of these ranges are selected too. The ranges ascend, and lie below `from`.
    pub ranges: Vec<RangeInclusive<Cursor>>,
    /// If given, this narrows `ranges` to the rows whose first key column (STRING, INT64 or DATE) has one of these values.
    pub first_keys: Option<Vec<String>>,
    /// This run's census saw no row with a NULL cursor. A source may then leave out any that has appeared since, if that
    /// makes the query cheaper. The next census finds it.
    pub expects_no_null_cursor: bool,
}

impl Selection {
    /// Whether rows with this cursor are selected, leaving `first_keys` aside.
    pub(crate) fn covers(&self, cursor: Option<Cursor>) -> bool {
        let (Some(cursor), Some(from)) = (cursor, self.from) else { return true };
        cursor >= from || self.ranges.iter().any(|range| range.contains(&cursor))
    }
}

/// The result of a query that is billed once, and can be read any number of times. Every read gives the same rows, though
/// not in the same order, and proves by itself that it is complete.
///
/// Dropping it cancels the query, and deletes its scratch table.
pub(crate) trait QueryResult {
    /// A new read of all columns.
    fn rows(&self) -> Box<dyn Rows + '_>;

    /// A new read of a pull, with only the columns that [`Query::Census`] would have, in that order. Of any other query,
    /// it has all columns.
    fn keys(&self) -> Box<dyn Rows + '_>;
}

/// One read of a query's result, in no particular order. Several threads may read from it at once.
pub(crate) trait Rows: Send + Sync {
    /// After `Complete`, every call gives `Complete`. After an error, no call does.
    fn next(&self, wait: Duration) -> Result<Next>;

    /// The size of the result, once the query has finished.
    fn total(&self) -> Option<u64>;
}

pub(crate) enum Next {
    Batch(Batch),
    /// Nothing arrived in the time given.
    Waiting,
    /// The query finished, and the rows handed out equal its reported total. No tombstone is sent without this proof.
    Complete,
}

pub(crate) struct Batch {
    /// The columns that the read asked for, each in its [`ColumnType::arrow`] type.
    pub rows: RecordBatch,
    /// The batch's share of the memory that reads may use. Dropping the batch gives it back.
    pub _lease: Box<dyn Send>,
}

impl Batch {
    /// The memory that a batch's values take. Arrow's own measure counts a shared message once for each buffer.
    pub(crate) fn bytes_of(rows: &RecordBatch) -> usize {
        let bytes = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(array.get_array_memory_size());
        rows.columns().iter().map(bytes).sum()
    }
}
