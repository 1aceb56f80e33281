//! Checks the changes topic against the data topic: each change once, with the right `before`, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::evidence::Evidence;
use super::log::Stored;
use crate::model::{Op, View};

type Live = BTreeMap<Vec<u8>, Stored>;

/// A service that reads the first load, and from then on only the changes topic.
#[derive(Default)]
pub(super) struct ChangeJudge {
    /// Of each row, the columns that every schema has and tracks.
    rows: BTreeMap<Vec<u8>, Value>,
    /// Records have been lost in a way that no change record tells.
    pub is_out_of_step: bool,
    /// Keys whose records were damaged in the log, and that no run has written since. A hold can outlast the repair, and no
    /// run knows what such a key held before.
    pub damaged: BTreeSet<Vec<u8>>,
}

impl ChangeJudge {
    /// Called as a transaction commits. `live` is the fold before it.
    pub(super) fn check_transaction(
        &mut self,
        run: &Evidence<'_>,
        live: &Live,
        meddled_with: &BTreeSet<Vec<u8>>,
        is_first_load_done: bool,
    ) {
        let mut changes = BTreeMap::new();
        for change in run.log.open_changes() {
            let envelope = run.registry.decode(change.value.as_ref().unwrap());
            assert!(
                changes.insert(&change.key, (change.partition, envelope)).is_none(),
                "two change records for a key"
            );
        }
        for record in run.log.open_records() {
            let op = record.headers.as_ref().unwrap().op;
            let was_damaged = self.damaged.remove(&record.key);
            let after = record.value.as_ref().map_or(Value::Null, |value| run.registry.decode(value));
            if run.view.changes.is_none() || (op == Op::Read && !is_first_load_done) {
                self.apply(&record.key, &after);
            }
            if run.view.changes.is_none() || op == Op::Read {
                continue;
            }

            let key = run.key_of(&record.key);
            let envelope = changes.remove(&record.key).map(|(partition, envelope)| {
                assert_eq!(partition, record.partition);
                self.apply(&record.key, &envelope["after"]);
                json!([envelope["op"], envelope["before"], envelope["after"], envelope["changed"]])
            });
            if !was_damaged && !meddled_with.contains(&record.key) {
                assert_eq!(envelope, expected_envelope(run, op, live.get(&record.key), after), "the change of {key:?}");
            }
        }
        assert!(changes.is_empty(), "change records without a change in their transaction: {changes:?}");
    }

    /// Called when the topic is known to equal the view.
    pub(super) fn check_fold(&mut self, run: &Evidence<'_>, live: &Live, meddled_with: &BTreeSet<Vec<u8>>) {
        let mut folded = std::mem::take(&mut self.rows);
        for record in live.values() {
            self.apply(&record.key, &run.registry.decode(record.value.as_ref().unwrap()));
        }
        let mut expected = self.rows.clone();
        for rows in [&mut folded, &mut expected] {
            rows.retain(|key, _| !meddled_with.contains(key));
        }
        if !std::mem::take(&mut self.is_out_of_step) {
            assert_eq!(folded, expected, "folding the changes over the first load does not give the view");
        }
    }

    fn apply(&mut self, key: &[u8], row: &Value) {
        if row.is_null() {
            self.rows.remove(key);
        } else {
            self.rows.insert(key.to_vec(), json!([row["id"], row["part"], row["text"]]));
        }
    }
}

/// The envelope's `op`, `before`, `after` and `changed`, or `None` if there must be none.
fn expected_envelope(run: &Evidence<'_>, op: Op, previous: Option<&Stored>, after: Value) -> Option<Value> {
    let own_value = previous.filter(|record| record.headers.is_some()).and_then(|record| record.value.as_ref());
    let old = own_value.filter(|value| run.registry.can_read(value)).map(|value| run.registry.decode(value));

    let mut columns: Vec<_> = run.table.columns().into_iter().map(|column| column.name).collect();
    columns.retain(|name| !run.view.exclude_columns.contains(name));
    let before = old.as_ref().map(|old| Value::from_iter(columns.iter().map(|name| (name, old[name].clone()))));

    columns.retain(|name| op == Op::Update && name != View::DEFAULT_CURSOR && !run.view.ignore_changes.contains(name));
    if let Some(old) = &old {
        columns.retain(|name| old.get(name).is_some_and(|value| *value != after[name]));
    }
    if op == Op::Update && columns.is_empty() {
        return None;
    }
    Some(json!([op.as_str(), before, after, columns]))
}
