//! The source: a table that changes in every way that a cursor can see, and answers queries as BigQuery would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Date32Array, Int64Array, RecordBatch, StringArray};
use fastrand::Rng;

use crate::model::{Column, ColumnType, Cursor, CursorKind, Query, ResolvedView, Selection, View};

const IDS: u8 = 30;
/// The `retain` of the history views that have one.
pub(super) const RETAINED_DAYS: Cursor = 3;
/// The value that stands for "no end" among integer dates.
const OUTLIER: Cursor = 99_991_231;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Entity,
    /// Keyed on `id` and a nullable `part`.
    Association,
    /// Keyed on `id` and the date, and append-only.
    History,
    /// Several versions of each key, for `latest_by` and `filter`.
    Staging,
}

/// The key's parts: `id`, then `part` or the date.
pub(super) type Key = (Option<String>, Option<i64>);

#[derive(Clone, Debug)]
struct Version {
    key: Key,
    date: Option<Cursor>,
    number: u8,
    is_deleted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Content {
    value: u8,
    noise: u8,
    pub is_large: bool,
}

/// A row of the view.
#[derive(Clone, Debug)]
pub(super) struct Row {
    pub key: Key,
    pub date: Option<Cursor>,
    pub content: Content,
    /// It meets `delete_when`.
    pub is_deleted: bool,
}

impl Row {
    pub(super) fn text(&self, column: &str) -> Option<String> {
        match column {
            "id" => self.key.0.clone(),
            _ => Some(self.content.value.to_string().repeat(if self.content.is_large { 600 } else { 1 })),
        }
    }

    pub(super) fn number(&self, column: &str) -> Option<i64> {
        match column {
            "part" => self.key.1,
            "noise" => Some(self.content.noise.into()).filter(|&noise| noise > 0),
            "extra" => Some(self.content.value.into()).filter(|value| value % 2 == 0),
            _ => self.date,
        }
    }
}

pub(super) struct Table {
    pub family: Family,
    pub has_extra_column: bool,
    /// DATE, or INT64 with the same numbers.
    pub cursor_kind: CursorKind,
    versions: Vec<Version>,
    /// By key and date. A past date's content never changes by itself, since no cursor could see that.
    contents: BTreeMap<(Key, Option<Cursor>), Content>,
    /// Rows that have left, and may return as they were.
    gone: Vec<Version>,
    /// A history view loses rows only below this date and gains them only from it on, because an old date that loses and
    /// gains equally many rows is a documented blind spot.
    horizon: Cursor,
    /// The dates that have gained a row late. For the same reason, they lose rows only all at once.
    backfilled: BTreeSet<Cursor>,
}

impl Table {
    pub(super) fn new(family: Family, rng: &mut Rng, today: Cursor) -> Self {
        let mut table = Self {
            family,
            has_extra_column: rng.bool(),
            cursor_kind: if family != Family::History && rng.u8(..3) == 0 {
                CursorKind::Int64
            } else {
                CursorKind::Date
            },
            versions: Vec::new(),
            contents: BTreeMap::new(),
            gone: Vec::new(),
            horizon: today - 6,
            backfilled: BTreeSet::new(),
        };
        for _ in 0..rng.u8(..50) {
            table.write(rng, today);
        }
        table.backfilled.clear();
        table
    }

    pub(super) fn columns(&self) -> Vec<Column> {
        let text = ["id", "text"].map(|name| Column::new(name, ColumnType::String));
        let extra = self.has_extra_column.then_some("extra");
        let numbers =
            ["part", "noise", "version"].into_iter().chain(extra).map(|name| Column::new(name, ColumnType::Int64));
        let cursor_type = if self.cursor_kind == CursorKind::Int64 { ColumnType::Int64 } else { ColumnType::Date };
        text.into_iter().chain(numbers).chain([Column::new(View::DEFAULT_CURSOR, cursor_type)]).collect()
    }

    /// Makes a random change, and says which.
    pub(super) fn change(&mut self, rng: &mut Rng, today: Cursor) -> &'static str {
        match rng.u8(..21) {
            0..10 => {
                for _ in 0..rng.u8(1..6) {
                    self.write(rng, today);
                }
                "writes"
            }
            10..14 => {
                self.remove(rng, 0.08);
                "a few rows leave"
            }
            14 => {
                self.remove(rng, 0.7);
                "most rows leave"
            }
            15 => {
                self.remove(rng, 1.0);
                "every row leaves"
            }
            16..19 => {
                self.restore(rng);
                "rows return"
            }
            19 => {
                self.restamp(today, 0);
                "restamp"
            }
            _ => {
                self.restamp(today, 1);
                "every row changes"
            }
        }
    }

    /// Changes some of the view's rows and leaves their dates as they are.
    pub(super) fn change_silently(&mut self, rng: &mut Rng, view: &View) {
        let shown: Vec<_> = self.rows(view).into_iter().map(|row| (row.key, row.date)).collect();
        let chosen = self.contents.iter_mut().filter(|(row, _)| rng.u8(..4) == 0 && shown.contains(row));
        for (_, content) in chosen {
            content.value += 1;
        }
    }

    fn write(&mut self, rng: &mut Rng, today: Cursor) {
        let is_history = self.family == Family::History;
        let date = match rng.u8(..20) {
            0 if !is_history => None,
            1 if self.cursor_kind == CursorKind::Int64 => Some(OUTLIER),
            1 => Some(today + rng.i64(1..400)),
            2..9 => Some((today - rng.i64(1..7)).max(self.horizon)),
            _ => Some(today),
        };
        let id = Some(format!("k{}", rng.u8(..IDS))).filter(|_| rng.u8(..120) > 0);
        let part = match self.family {
            Family::Association => rng.bool().then_some(1),
            Family::History => date,
            Family::Entity | Family::Staging => None,
        };
        self.backfilled.extend(date.filter(|&date| date < today));
        let key = (id, part);
        let content = Content { value: rng.u8(..3), noise: rng.u8(..2), is_large: rng.u8(..30) == 0 };
        let slot = self.contents.entry((key.clone(), date)).or_insert(content);
        if date.is_none_or(|date| date >= today) {
            *slot = content;
        }
        self.insert(Version { key, date, number: rng.u8(..6), is_deleted: rng.u8(..5) == 0 });
    }

    fn insert(&mut self, new: Version) {
        self.versions.retain(|old| self.family == Family::Staging || old.key != new.key);
        self.versions.push(new);
    }

    pub(super) fn remove(&mut self, rng: &mut Rng, share: f64) {
        let is_history = self.family == Family::History;
        let is_backfilled = |row: &Version| row.date.is_some_and(|date| self.backfilled.contains(&date));
        let may_leave =
            |row: &Version| !is_history || (row.date < Some(self.horizon) && (share >= 1.0 || !is_backfilled(row)));
        let gone: Vec<_> = self.versions.extract_if(.., |row| may_leave(row) && rng.f64() < share).collect();
        self.gone.extend(gone.into_iter().filter(|_| !is_history));
    }

    pub(super) fn age(&mut self, today: Cursor) {
        self.horizon = today - 4;
    }

    fn restore(&mut self, rng: &mut Rng) {
        let share = rng.f64() * 1.5;
        let returning: Vec<_> = self.gone.extract_if(.., |_| rng.f64() < share).collect();
        for row in returning {
            self.insert(row);
        }
    }

    /// Dates every row today, and adds this much to its value.
    fn restamp(&mut self, today: Cursor, step: u8) {
        for row in self.versions.iter_mut().filter(|_| self.family != Family::History) {
            let mut content = self.contents[&(row.key.clone(), row.date)];
            content.value = (content.value + step) % 10;
            row.date = Some(today);
            self.contents.insert((row.key.clone(), row.date), content);
        }
    }

    /// The rows that the topic should have.
    pub(super) fn rows(&self, view: &View) -> Vec<Row> {
        let mut rows = self.source_rows(view);
        rows.retain(|row| !row.is_deleted);
        rows
    }

    /// The view, after `latest_by` and `filter`.
    pub(super) fn source_rows(&self, view: &View) -> Vec<Row> {
        let passes = |row: &Version| view.filter.is_none() || !row.is_deleted;
        let mut versions: Vec<_> = self.versions.iter().collect();
        versions.sort_by_key(|row| (row.number, row.date, !row.is_deleted));
        let winners: BTreeMap<_, _> = versions.into_iter().map(|row| (&row.key, row)).collect();
        let row = |row: &Version| Row {
            key: row.key.clone(),
            date: row.date,
            content: self.contents[&(row.key.clone(), row.date)],
            is_deleted: row.is_deleted && view.delete_when.is_some(),
        };
        winners.into_values().filter(|row| passes(row)).map(row).collect()
    }
}

pub(super) fn is_selected(row: &Row, selection: &Selection) -> bool {
    let is_in_window = Selection { from: selection.from, ..Selection::default() }.covers(row.date);
    let is_named =
        selection.first_keys.as_ref().is_none_or(|ids| row.key.0.as_ref().is_some_and(|id| ids.contains(id)));
    is_in_window || (selection.covers(row.date) && is_named)
}

pub(super) fn batch(rows: &[Row], resolved: &ResolvedView, query: &Query) -> RecordBatch {
    let dates = |dates: Vec<Option<Cursor>>| -> ArrayRef {
        Arc::new(Date32Array::from_iter(dates.into_iter().map(|date| date.map(|date| date as i32))))
    };
    let array = |column: &Column| -> ArrayRef {
        match column.ty {
            ColumnType::String => Arc::new(StringArray::from_iter(rows.iter().map(|row| row.text(&column.name)))),
            ColumnType::Int64 => Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.number(&column.name)))),
            ColumnType::Bool => Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(row.is_deleted)))),
            _ => dates(rows.iter().map(|row| row.date).collect()),
        }
    };
    let columns = query.columns(resolved);
    let arrays = if *query == Query::DateCounts {
        let mut counts = BTreeMap::<_, i64>::new();
        for row in rows {
            *counts.entry(row.date).or_default() += 1;
        }
        vec![dates(counts.keys().copied().collect()), Arc::new(Int64Array::from_iter_values(counts.into_values()))]
    } else {
        columns.iter().map(array).collect()
    };
    RecordBatch::try_from_iter(columns.iter().map(|column| &column.name).zip(arrays)).unwrap()
}
