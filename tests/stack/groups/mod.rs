//! The records of groups. `serve::groups` has those of `serve`.

mod batches;
mod crashes;
mod setup;

use serde_json::{Map, Value};

use crate::support::binary::Running;
use crate::support::topic::Topic;
use crate::support::{Scene, World};

/// The views `a` and `b` in the group `g`, each with one row.
fn scene() -> Scene {
    let scene = Scene::new(&["a", "b"], "x=1@1");
    scene.set("groups.g.views = ['a', 'b']");
    scene
}

/// The view `t` in the emulator, which also runs the SQL of `check` and of `ready_when`.
fn emulated_world() -> World {
    let world = World::new();
    world.sql("CREATE TABLE t AS SELECT 'a' AS id, DATE '2026-01-01' AS _changed_at");
    world.set("defaults = { key = ['id'], partitions = 1 }\nviews.t = {}");
    world
}

/// Makes the view fail, or work again.
fn set_broken(scene: &Scene, view: &str, is_broken: bool) {
    if is_broken {
        scene.edit(&format!("ALTER TABLE {view} RENAME TO away"));
    } else {
        scene.edit(&format!("ALTER TABLE away RENAME TO {view}"));
    }
}

/// The group's committed records, oldest first. They are read up to an open transaction.
fn visible_records(world: &World, group: &str) -> Vec<Value> {
    let events = world.topic("viewtide_groups").visible_events();
    events.into_iter().filter(|event| event.key == group).map(|event| event.value).collect()
}

fn records(world: &World, group: &str) -> Vec<Value> {
    let events = world.topic("viewtide_groups").events();
    events.into_iter().filter(|event| event.key == group).map(|event| event.value).collect()
}

/// Each record as its batch, its status and the views that it waits for, such as `1 waiting b`.
pub(crate) fn story(world: &World, group: &str) -> Vec<String> {
    let summary = |record: &Value| {
        let mut words = vec![record["batch"].to_string(), record["status"].as_str().unwrap().to_owned()];
        words.extend(record["waiting_for"].as_array().unwrap().iter().map(|view| view.as_str().unwrap().to_owned()));
        words.join(" ")
    };
    records(world, group).iter().map(summary).collect()
}

/// The offset of each partition's last committed record, as a consumer finds it.
fn last_offsets(topic: &Topic) -> Value {
    let mut events = topic.events();
    events.sort_by_key(|event| event.offset);
    Value::Object(Map::from_iter(events.iter().map(|event| (event.partition.to_string(), event.offset.into()))))
}

/// A `sync` that waits at `group-decided`, before it sends the group's record, or at `group-sent`, before the commit.
fn paused_sync(scene: &Scene, views: &str, step: &str) -> Running {
    scene.viewtide(&format!("sync --json {views}")).pause_at(step)
}
