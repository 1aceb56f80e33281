//! What the judges may know of a run, and how they read its records.

use std::cell::Cell;
use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::log::{Log, Stored};
use super::registry::Schemas;
use super::table::{Key, Row, Table};
use crate::model::{Cursor, CursorKind, KeyFormat, Options, View};

/// One run and the world around it, as far as the judge may know them.
pub(super) struct Evidence<'a> {
    pub view: &'a View,
    pub options: &'a Options,
    pub table: &'a Table,
    pub log: &'a Log,
    pub registry: &'a Schemas,
    /// The keys that the run's queries returned.
    pub keys_read: &'a BTreeSet<Key>,
    /// The same for rows that meet `delete_when`.
    pub keys_read_as_deleted: &'a BTreeSet<Key>,
    pub today: Cursor,
    pub now: Timestamp,
    pub is_source_ready: bool,
    pub live_keys_at_fence: usize,
    /// The judge counts here the run's tombstones that only the guard can have allowed.
    pub unapproved_deletes: &'a Cell<usize>,
    /// The same for all of its records, and for those that are a `u`.
    pub records: &'a Cell<usize>,
    pub updates: &'a Cell<usize>,
    /// Some file of some host has been damaged.
    pub has_damaged_state: bool,
    /// The run met a fault that may rightly make it fail.
    pub met_fault: bool,
    /// The source or the topic was changed by something else while the run went on.
    pub was_disturbed: bool,
    pub is_announced: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Settings {
    pub ignores_noise: bool,
    has_extra_column: bool,
}

impl Evidence<'_> {
    pub(super) fn settings(&self) -> Settings {
        Settings { ignores_noise: !self.view.ignore_changes.is_empty(), has_extra_column: self.table.has_extra_column }
    }

    pub(super) fn key_of(&self, bytes: &[u8]) -> Key {
        if self.view.key.len() == 1 {
            return (Some(String::from_utf8(bytes.to_vec()).unwrap()), None);
        }
        let parts: Vec<Value> = match self.view.key_format {
            KeyFormat::String => serde_json::from_slice(bytes).unwrap(),
            KeyFormat::Avro => self.registry.decode(bytes).as_object().unwrap().values().cloned().collect(),
        };
        let id = parts[0].as_str().map(str::to_owned);
        let part_or_date = parts[1].as_i64().or_else(|| CursorKind::Date.parse(parts[1].as_str()?));
        (id, part_or_date)
    }

    /// The tracked columns of a record, with NULL for those that it lacks.
    pub(super) fn tracked_values(&self, record: &Stored) -> Value {
        let value = self.registry.decode(record.value.as_ref().unwrap());
        let noise = if self.settings().ignores_noise { &Value::Null } else { &value["noise"] };
        json!([value["id"], value["part"], value["text"], noise, value["extra"]])
    }

    /// What [`Self::tracked_values`] must give for this row's record.
    pub(super) fn expected_values(&self, row: &Row) -> Value {
        let settings = self.settings();
        let noise = row.number("noise").filter(|_| !settings.ignores_noise);
        let extra = row.number("extra").filter(|_| settings.has_extra_column);
        json!([row.text("id"), row.number("part"), row.text("text"), noise, extra])
    }

    pub(super) fn is_from_another_source(&self, record: &Stored) -> bool {
        record.headers.as_ref().is_some_and(|headers| headers.source != self.view.source.to_string())
    }

    pub(super) fn is_unsendable(&self, row: &Row) -> bool {
        let has_null_key = self.view.key.len() == 1 && row.key.0.is_none();
        row.content.is_large || has_null_key
    }
}
