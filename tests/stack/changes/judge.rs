//! Reads a changes topic, and checks it against its data topic.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::events::Event;
use crate::support::topic::Topic;
use crate::support::{Scene, World};

/// The two views of [`scene`].
pub(super) const FORMATS: [&str; 2] = ["avro", "json"];

/// A table `t` with these rows, published with `changes` by a view for each format.
pub(super) fn scene(rows: &str) -> Scene {
    let scene = scene_without_changes(rows);
    scene.set("defaults.changes = true");
    scene
}

pub(super) fn scene_without_changes(rows: &str) -> Scene {
    let scene = Scene::new(&["t"], rows);
    scene.unset("views.t");
    scene.set("views = { avro.source = 't', json = { source = 't', value_format = 'json' } }");
    scene
}

pub(super) fn lose_state(world: &World) {
    std::fs::remove_dir_all(world.path("state")).unwrap();
}

pub(super) fn changes_topic(world: &World, view: &str) -> Topic {
    world.topic(&format!("{view}.changes"))
}

/// Ordered by key, and then by offset.
pub(super) fn envelopes(world: &World, view: &str) -> Vec<Value> {
    changes_topic(world, view).events().into_iter().map(|event| event.value).collect()
}

/// Each `c`, `u` and `d` has exactly one change record, whose `before` is the key's previous data record. Returns each as
/// its op, key and `changed`, such as `u a n`.
///
/// It needs the data topic's whole history, under one schema and one set of privacy settings.
#[track_caller]
pub(super) fn checked_changes(world: &World, view: &str) -> Vec<String> {
    let data = world.topic(view).events();
    let mut changes = changes_topic(world, view).events().into_iter();
    let mut published = HashMap::new();
    let mut lines = Vec::new();
    for record in &data {
        let before = published.insert(&record.key_bytes, &record.value).unwrap_or(&Value::Null);
        if record.op() == "r" {
            continue;
        }
        let change = changes.next().unwrap_or_else(|| panic!("{view} has no change record for {record:?}"));
        assert_belongs_to(&change, record, before);
        let changed = change.value["changed"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        lines.push(Vec::from_iter([record.op(), &record.key].into_iter().chain(changed)).join(" "));
    }
    assert!(changes.as_slice().is_empty(), "{view} has change records without a data record: {changes:?}");
    lines
}

#[track_caller]
fn assert_belongs_to(change: &Event, record: &Event, before: &Value) {
    assert_eq!((&change.key_bytes, change.partition), (&record.key_bytes, record.partition), "{change:?}");
    let mut headers = record.headers.clone();
    headers.retain(|name, _| ["viewtide.op", "viewtide.run", "viewtide.source"].contains(&name.as_str()));
    assert_eq!(change.headers, headers);
    let expected = json!({
        "op": record.op(),
        "before": before,
        "after": record.value,
        "changed": change.value["changed"],
        "run": headers["viewtide.run"],
        "ts_ms": change.value["ts_ms"],
    });
    assert_eq!(change.value.to_string(), expected.to_string());
    let lag_ms = change.timestamp_ms - change.value["ts_ms"].as_i64().unwrap();
    assert!((0..3_600_000).contains(&lag_ms), "ts_ms is not the time of producing in milliseconds: {change:?}");
}
