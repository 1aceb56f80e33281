//! A view's config, matched to the columns that the view really has.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};

use super::column_finder::ColumnFinder;
use super::hashed_header::HashedHeader;
use super::privacy::Privacy;
use super::{
    Column, ColumnType, Cursor, CursorKind, Error, FieldPath, Result, UnmatchedName, ValueHasher, View, without_fields,
};

/// What a source says about a view.
#[derive(Clone, Debug)]
pub(crate) struct Description {
    /// The source's columns. A computed one stands in the place of the one that it replaces, or else at the end.
    pub columns: Vec<Column>,
    /// The column that the table is partitioned on, if BigQuery requires every query to bound it with a constant.
    pub partition: Option<Column>,
}

/// A view's config with its real columns. Every `usize` in it is an index into `columns`.
#[derive(Clone, Debug)]
pub(crate) struct ResolvedView {
    pub view: View,
    /// The published columns, in the source's order and without their excluded fields.
    pub columns: Vec<Column>,
    /// Every column with all its fields, whether it is published or not.
    pub source_columns: Vec<Column>,
    /// The dotted paths that the source has now, and that `exclude_columns` or `hash_columns` hides. In ascending order.
    pub hidden: Vec<String>,
    /// The inherited names of those two lists that the source lacks.
    pub unmatched: Vec<UnmatchedName>,
    /// `None` if no published value is hashed.
    pub hasher: Option<ValueHasher>,
    pub key: Vec<usize>,
    /// With no cursor, every row counts as one whose cursor is NULL, and so is in every window.
    pub cursor: Option<usize>,
    pub cursor_kind: CursorKind,
    /// `lookback` in the cursor's unit.
    pub lookback: Cursor,
    /// The columns that are published but not fingerprinted: the cursor and `ignore_changes`. In ascending order.
    pub ignored: Vec<usize>,
    /// The same for fields of structs.
    pub ignored_fields: Vec<FieldPath>,
    /// The columns whose arrays, at any depth, have no meaningful order. In ascending order.
    pub unordered: Vec<usize>,
    /// The columns of `latest_by`, which need not be published.
    pub latest_by: Vec<Column>,
    pub partition: Option<Column>,
}

impl ResolvedView {
    pub(crate) fn new(view: &View, description: Description) -> Result<Self> {
        let Description { columns: all, partition } = description;
        let finder = ColumnFinder { view, all: &all };

        // Until `published` is known, every index is into `all`.
        let mut key = finder.all_of("key", &view.key)?;
        let mut cursor = view.cursor.as_ref().map(|name| finder.one("cursor", name)).transpose()?;
        let mut ignored_fields = finder.paths("ignore_changes", &view.ignore_changes)?;
        let is_ignored = |index: &usize| FieldPath::of_column(&all[*index].name).is_within(&ignored_fields);
        let mut ignored: Vec<_> = (0..all.len()).filter(is_ignored).collect();
        ignored.extend(cursor);
        let is_history_view = !view.history_dates.is_empty();
        if is_history_view
            && let Some(named) = cursor
            && !key.contains(&named)
        {
            let date = finder.history_date(partition.as_ref())?;
            if !key.contains(&date) {
                key.push(date);
            }
            // In a history view `_changed_at` is only an alias. A filter prunes partitions only on the native column.
            if all[named].is_named(View::DEFAULT_CURSOR) {
                cursor = Some(date);
                ignored.push(date);
            }
        }
        let (cursor_kind, lookback) = match cursor {
            Some(cursor) => cursor_kind_and_lookback(view, &all[cursor])?,
            None => (CursorKind::Int64, 0),
        };
        let privacy = Privacy::new(&finder)?;
        for &index in &key {
            all[index].require_key_type()?;
            privacy.refuse_hiding("key", &all[index])?;
        }
        if let Some(cursor) = cursor {
            privacy.refuse_hiding("cursor", &all[cursor])?;
        }

        let listed = match &view.columns {
            Some(names) => finder.all_of("columns", names)?,
            None => (0..all.len()).collect(),
        };
        let mut published = Vec::new();
        let mut columns = Vec::new();
        for (index, column) in all.iter().enumerate() {
            let is_wanted = listed.contains(&index) || key.contains(&index) || Some(index) == cursor;
            if is_wanted && let Some(column) = without_fields(column, &privacy.excluded) {
                published.push(index);
                columns.push(column);
            }
        }
        ignored_fields.retain(|path| !path.is_column() && FieldPath::find(&path.to_string(), &columns).is_some());
        ignored_fields.sort_by_key(FieldPath::to_string);

        let unordered = finder.all_but_optional("unordered", &view.unordered)?;
        let latest_by = finder.all_of("latest_by", &view.latest_by)?;
        let new_index = |index: usize| published.partition_point(|&other| other < index);
        let new_indexes =
            |indexes: &[usize]| (0..published.len()).filter(|&new| indexes.contains(&published[new])).collect();
        let resolved = Self {
            view: view.clone(),
            hidden: privacy.hidden(),
            unmatched: privacy.unmatched_names(&columns)?,
            hasher: hasher(view, privacy.hashed_among(&columns)?)?,
            columns,
            key: key.iter().map(|&index| new_index(index)).collect(),
            cursor: cursor.map(new_index),
            cursor_kind,
            lookback,
            ignored: new_indexes(&ignored),
            ignored_fields,
            unordered: new_indexes(&unordered),
            latest_by: latest_by.iter().map(|&index| all[index].clone()).collect(),
            partition,
            source_columns: all,
        };
        if view.retain.is_some() && resolved.window_part().is_none() {
            return Err(Error::refused("`retain` is only for views whose cursor is a DATE and part of the key")
                .remedy(format!("add such a cursor to `key`, or set retain = \"\" under [views.{}]", view.name)));
        }
        Ok(resolved)
    }

    /// The type that a published column has at the source, where it still has its excluded fields.
    pub(crate) fn source_type<'a>(&'a self, published: &'a Column) -> &'a ColumnType {
        let source = self.source_columns.iter().find(|column| column.name == published.name);
        &source.unwrap_or(published).ty
    }

    /// Text that stands for what is hidden within the ignored columns and fields, and for the key that hashes it.
    ///
    /// Those values are not fingerprinted, so hiding one would send nothing and leave it live on the topic. This text is
    /// fingerprinted in their place. It is empty if nothing is hidden there.
    pub(crate) fn hidden_in_ignored(&self) -> Vec<String> {
        let mut ignored = self.ignored_fields.clone();
        ignored.extend(self.ignored.iter().map(|&index| FieldPath::of_column(&self.columns[index].name)));
        let mut texts = Vec::new();
        for name in &self.hidden {
            let path = FieldPath::parse(name);
            if !path.is_within(&ignored) {
                continue;
            }
            match &self.hasher {
                Some(hasher) if path.is_within(&hasher.paths) => texts.push(format!("{name}#{}", hasher.key_id())),
                _ => texts.push(format!("-{name}")),
            }
        }
        texts
    }

    /// The text of the `viewtide.hashed` header of every upsert. `None` if no published value is hashed.
    pub(crate) fn hashed_header(&self) -> Option<String> {
        let hasher = self.hasher.as_ref()?;
        Some(HashedHeader { key_id: hasher.key_id(), paths: hasher.paths.clone() }.to_string())
    }

    pub(crate) fn key_columns(&self) -> Vec<Column> {
        self.key.iter().map(|&index| self.columns[index].clone()).collect()
    }

    pub(crate) fn cursor_column(&self) -> Option<&Column> {
        self.cursor.map(|index| &self.columns[index])
    }

    pub(crate) fn is_cursor_in_key(&self) -> bool {
        self.cursor.is_some_and(|cursor| self.key.contains(&cursor))
    }

    /// The key's arrays in a batch of the published columns.
    pub(crate) fn key_arrays(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        self.key.iter().map(|&index| batch.column(index).clone()).collect()
    }

    /// Each row's cursor in a batch of the published columns.
    pub(crate) fn cursors(&self, batch: &RecordBatch) -> Result<Vec<Option<Cursor>>> {
        self.cursors_in(batch, self.cursor)
    }

    /// Each row's cursor in a batch of the census.
    pub(crate) fn census_cursors(&self, batch: &RecordBatch) -> Result<Vec<Option<Cursor>>> {
        self.cursors_in(batch, self.cursor.map(|_| self.key.len()))
    }

    fn cursors_in(&self, batch: &RecordBatch, column: Option<usize>) -> Result<Vec<Option<Cursor>>> {
        match column {
            Some(column) => self.cursor_kind.values(batch.column(column)),
            None => Ok(vec![None; batch.num_rows()]),
        }
    }

    /// Takes the column that `delete_when` adds off a batch of the census or the pull. Returns the other columns, and
    /// whether each row is marked as deleted.
    pub(crate) fn split_deleted(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<bool>)> {
        let mut rest = batch.clone();
        if self.view.delete_when.is_none() {
            return Ok((rest, vec![false; batch.num_rows()]));
        }
        let marks = rest.remove_column(batch.num_columns() - 1);
        let marks = marks.as_boolean_opt().ok_or_else(|| Error::unavailable("`delete_when` did not arrive as BOOL"))?;
        Ok((rest, marks.iter().map(|mark| mark == Some(true)).collect()))
    }

    /// The cursor's position in the key, if the view is windowed: it is append-only, and its DATE cursor is part of the key.
    pub(crate) fn window_part(&self) -> Option<usize> {
        if self.view.deletes || self.cursor_kind != CursorKind::Date {
            return None;
        }
        self.key.iter().position(|&index| Some(index) == self.cursor)
    }
}

fn hasher(view: &View, paths: Vec<FieldPath>) -> Result<Option<ValueHasher>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let key = view.hash_key.as_ref().ok_or_else(|| Error::refused("`hash_columns` needs a `hash_key`"))?;
    Ok(Some(ValueHasher::new(key, paths)))
}

fn cursor_kind_and_lookback(view: &View, column: &Column) -> Result<(CursorKind, Cursor)> {
    let fact = format!("cursor {} has the type {}", column.name, column.ty);
    let kind = CursorKind::of(&column.ty)
        .ok_or_else(|| Error::refused(&fact).remedy("set `cursor` to a DATE, DATETIME, TIMESTAMP or INT64 column"))?;
    let lookback = kind.lookback_distance(view.lookback).ok_or_else(|| {
        Error::refused(format!("{fact}, which `lookback` does not fit"))
            .remedy("give a duration such as \"2h\" for a date or time, and a plain number for INT64")
    })?;
    Ok((kind, lookback))
}
