//! How far earlier runs have pulled, and under which settings.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Cursor, CursorKind, FieldPath, ResolvedView, View};

/// The largest cursor that a finished run has pulled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Watermark {
    pub column: String,
    pub kind: CursorKind,
    pub value: Cursor,
    /// When the source last advanced.
    pub moved_at: Timestamp,
    /// If `value` is an outlier, the next lower cursor. The window then starts from that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub below_outlier: Option<Cursor>,
}

impl Watermark {
    pub(crate) fn text(&self) -> String {
        self.kind.format(self.value)
    }

    /// A watermark says nothing about a view whose cursor is now another column or has another type.
    pub(crate) fn applies_to(&self, resolved: &ResolvedView) -> bool {
        resolved.cursor_column().is_some_and(|cursor| cursor.is_named(&self.column))
            && self.kind == resolved.cursor_kind
    }
}

/// Hashes of everything that can change what is published for a key while its cursor stays the same.
///
/// A mismatch with the last run's hashes forces a full pull, which the user pays for. So the hashes of an unchanged
/// config must be the same in every release: hash a new setting only when it is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ConfigHashes {
    /// The columns and settings that turn a row into a record.
    pub records: u64,
    /// The settings that decide which rows the view has.
    pub rows: u64,
}

impl ConfigHashes {
    pub(crate) fn of(resolved: &ResolvedView) -> Self {
        let mut columns = Vec::new();
        for (index, column) in resolved.columns.iter().enumerate() {
            let is_ignored = resolved.ignored.contains(&index);
            let is_unordered = resolved.unordered.contains(&index);
            columns.push((&column.name, &column.ty, is_ignored, is_unordered));
        }
        // Reordering the columns changes no fingerprint, so it must not force a full pull.
        columns.sort_by_key(|(name, ..)| *name);

        let view = &resolved.view;
        let mut records = hash_json(&(columns, view.timestamps));
        if !resolved.ignored_fields.is_empty() {
            records = hash_json(&(records, "ignored fields", sorted_names(&resolved.ignored_fields)));
        }
        if let Some(hasher) = &resolved.hasher {
            records = hash_json(&(records, "hashed", sorted_names(&hasher.paths), hasher.key_id()));
        }

        let mut rows = hash_json(&(resolved.cursor_column(), &resolved.latest_by, &view.filter, view.latest_snapshot));
        if view.query.is_some() || !view.computed.is_empty() {
            rows = hash_json(&(rows, &view.query, &view.computed));
        }
        Self { records, rows }
    }
}

fn sorted_names(paths: &[FieldPath]) -> BTreeSet<String> {
    paths.iter().map(FieldPath::to_string).collect()
}

/// A hash of a value's JSON, which is stable between releases as Rust's own hashing is not.
pub(crate) fn hash_json(value: &impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(value).unwrap_or_default())
}

/// The part of a checkpoint that decides the next run's window. The default is a view that was never pulled.
#[derive(Clone, Debug, Default)]
pub(crate) struct LastPull {
    pub watermark: Option<Watermark>,
    pub config_hashes: Option<ConfigHashes>,
    pub full_pull_at: Option<Timestamp>,
    pub last_census: Option<LastCensus>,
    pub since_census: Option<SinceCensus>,
}

/// A census that later runs may rely on, since it has left nothing that only another one could find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastCensus {
    pub at: Timestamp,
    /// A hash of the settings that decide which keys are deleted.
    pub settings: u64,
}

impl LastCensus {
    pub(crate) fn new(view: &View, at: Timestamp) -> Self {
        Self { at, settings: hash_json(&(view.deletes, &view.delete_when, view.retain)) }
    }
}

/// Where things stood before the runs that have taken no census. The next census starts from there, so that it finds
/// all that it would have found without them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SinceCensus {
    /// The lowest cursor of their windows.
    pub pulled_from: Cursor,
    /// The live keys after the last census.
    pub keys: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Column, ColumnType, Description, TableName, Timestamps, View};

    fn hashes(edit: impl FnOnce(&mut View)) -> (u64, u64) {
        let source = TableName { project: "test-project".into(), dataset: "golden".into(), table: "t".into() };
        let mut view = View::new("t", source, "golden.t", vec!["id".into()]);
        edit(&mut view);
        let columns = vec![
            Column::new("id", ColumnType::String),
            Column::new("part", ColumnType::String),
            Column::new("note", ColumnType::String),
            Column::new("n", ColumnType::Int64),
            Column::new("_changed_at", ColumnType::Date),
        ];
        let resolved = ResolvedView::new(&view, Description { columns, partition: None }).unwrap();
        let hashes = ConfigHashes::of(&resolved);
        (hashes.records, hashes.rows)
    }

    /// The released binary stored these two numbers in the golden state of format 1.
    #[test]
    fn the_hashes_of_the_default_settings_never_change() {
        assert_eq!(hashes(|_| {}), (6_715_975_637_868_508_416, 11_965_018_513_372_162_097));
    }

    /// The hashed text is spelled out, so that a failure shows what has moved.
    #[test]
    fn the_hashes_of_every_released_setting_never_change() {
        let found = hashes(|view| {
            view.exclude_columns = vec!["part".into()];
            view.ignore_changes = vec!["note".into()];
            view.unordered = vec!["n".into()];
            view.timestamps = Timestamps::Millis;
            view.latest_by = vec!["n".into()];
            view.filter = Some("n > 0".into());
            view.latest_snapshot = true;
        });
        let records = concat!(
            r#"[[["_changed_at","date",true,false],["id","string",false,false],"#,
            r#"["n","int64",false,true],["note","string",true,false]],"millis"]"#,
        );
        let rows = r#"[{"name":"_changed_at","type":"date"},[{"name":"n","type":"int64"}],"n > 0",true]"#;
        assert_eq!(found, (xxh3_64(records.as_bytes()), xxh3_64(rows.as_bytes())));
    }
}
