//! How an old record was written: its Avro schema and its `viewtide.hashed` header, matched once to today's row.

use super::projection::Hashes;
use super::row::Row;
use crate::encode::schema::{parse_own_schema, time_unit};
use crate::model::{Column, ColumnType, HashedHeader, Timestamps};

/// The Avro schema of some old records.
pub(super) struct OldSchema {
    pub columns: Vec<Column>,
    pub timestamps: Timestamps,
    /// For each of today's columns, the old one of its name.
    pub matches: Vec<Option<Match>>,
}

#[derive(Clone, Copy)]
pub(super) struct Match {
    pub index: usize,
    /// Whether today's schema would give a value of that column the same bytes.
    pub has_same_encoding: bool,
}

impl OldSchema {
    pub(super) fn of_today(row: &Row) -> Self {
        let columns = row.columns.iter().map(|column| Column::new(&column.name, column.ty.clone())).collect();
        let matches = (0..row.columns.len()).map(|index| Some(Match { index, has_same_encoding: true })).collect();
        Self { columns, timestamps: row.timestamps, matches }
    }

    /// Returns `None` if viewtide cannot have written the schema, or if a column has changed its type since.
    pub(super) fn parse(text: &str, row: &Row) -> Option<Self> {
        let columns = parse_own_schema(text)?.columns;
        let timestamps = time_unit(text).unwrap_or(row.timestamps);
        let mut matches = Vec::new();
        for column in &row.columns {
            let Some(index) = columns.iter().position(|old| old.is_named(&column.name)) else {
                matches.push(None);
                continue;
            };
            let old_type = &columns[index].ty;
            if !is_compatible(old_type, &column.ty) {
                return None;
            }
            let has_same_encoding = *old_type == column.ty && timestamps == row.timestamps;
            matches.push(Some(Match { index, has_same_encoding }));
        }
        Some(Self { columns, timestamps, matches })
    }
}

/// Whether two types differ only in which fields their structs have.
fn is_compatible(old: &ColumnType, new: &ColumnType) -> bool {
    match (old, new) {
        (ColumnType::Array(old), ColumnType::Array(new)) => is_compatible(old, new),
        (ColumnType::Struct(old_fields), ColumnType::Struct(new_fields)) => new_fields.iter().all(|new| {
            let old = old_fields.iter().find(|old| old.is_named(&new.name));
            old.is_none_or(|old| is_compatible(&old.ty, &new.ty))
        }),
        _ => old == new,
    }
}

/// The `viewtide.hashed` header of some old records, or the lack of one.
pub(super) struct OldHashing {
    pub text: Option<Vec<u8>>,
    header: Option<HashedHeader>,
    /// For each of today's columns, whether everything within it is hashed as it was.
    is_same: Vec<bool>,
}

impl OldHashing {
    /// Returns `None` for a malformed header.
    pub(super) fn parse(text: Option<&[u8]>, row: &Row) -> Option<Self> {
        let header = match text {
            Some(text) => Some(HashedHeader::parse(text)?),
            None => None,
        };
        let hashes = Hashes { old: header.as_ref(), hasher: row.hasher.as_ref() };
        let is_same = row.columns.iter().map(|column| hashes.are_same_within(column)).collect();
        Some(Self { text: text.map(<[u8]>::to_vec), header, is_same })
    }

    /// `None` if everything within this column is hashed as it was.
    pub(super) fn differences<'a>(&'a self, column: usize, row: &'a Row) -> Option<Hashes<'a>> {
        if self.is_same[column] {
            return None;
        }
        Some(Hashes { old: self.header.as_ref(), hasher: row.hasher.as_ref() })
    }
}
