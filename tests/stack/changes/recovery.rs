//! Each change appears once and with the right `before`, whatever befalls the process, its state or the data topic.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::judge::*;
use crate::support::Scene;
use crate::support::binary::STEPS;
use crate::support::registry::Replacement;
use crate::support::stack::wait_for;

#[test]
fn a_run_killed_at_any_step_loses_no_change_and_repeats_none_with_or_without_its_state() {
    let steps = Vec::from_iter(STEPS.into_iter().chain(["sent:3", "committing:2", "committed:2"]));
    let views = Vec::from_iter(steps.iter().map(|step| step.replace(['-', ':'], "_")));
    let scene = Scene::new(&Vec::from_iter(views.iter().map(String::as_str)), "k0=0@1 k1=0@1 k2=0@1 k3=0@2 k4=0@3");
    scene.config("defaults.changes = true");
    scene.sync().ok();
    for (number, (view, step)) in views.iter().zip(steps).enumerate() {
        scene.put(view, "k0=1@4 brief=1@4 k1=1@3");
        scene.remove(view, "k2 k3");
        assert_eq!(scene.viewtide(&format!("sync {view}")).commit_every(2).pause_at(step).kill().code, None);
        if number % 2 == 1 {
            std::fs::remove_dir_all(scene.path("state").join(scene.topic(view).name)).unwrap();
        }
        // An edit is undone, another goes on, a new key leaves, and a deleted one returns.
        scene.put(view, "k0=0@1 k1=2@4 k2=0@1 new=1@5");
        scene.remove(view, "brief k4");
    }
    scene.sync().ok();
    // These updates take their `before` from what the recovery has stored.
    for view in &views {
        scene.edit(&format!("UPDATE `{view}` SET n = 9, _changed_at = '2025-01-06'"));
    }
    scene.sync().ok();
    for view in &views {
        scene.assert_mirrors(view);
        assert!(checked_changes(&scene, view).len() >= 8, "{view}");
    }
}

#[test]
fn a_run_that_has_lost_its_state_takes_before_from_the_data_topic() {
    let scene = scene("a=1@1 b=1@1");
    scene.sync().ok();
    scene.put("t", "a=2@2");
    scene.sync().ok();
    lose_state(&scene);
    scene.put("t", "a=3@3 c=1@3");
    scene.remove("t", "b");
    scene.sync().ok();
    for view in FORMATS {
        assert_eq!(checked_changes(&scene, view), ["u a n", "u a n", "d b", "c c"]);
    }
}

#[test]
fn a_stalled_run_commits_no_change_after_a_rival_has_taken_over() {
    let scene = scene("a=1@1");
    scene.sync_with("avro").ok();
    scene.put("t", "a=2@2");
    let stalled = scene.viewtide("sync avro").pause_at("committing");
    scene.config("state_dir = 'rival'");
    scene.put("t", "a=3@3");
    scene.sync_with("avro").ok();
    stalled.resume().wait().exits(1).says(&["fenced"]);
    assert_eq!(checked_changes(&scene, "avro"), ["u a n"]);
}

fn transitions(scene: &Scene, view: &str) -> Value {
    envelopes(scene, view).iter().map(|it| json!([it["op"], it["before"]["n"], it["after"]["n"]])).collect()
}

#[test]
fn compaction_of_the_data_topic_and_the_loss_of_the_changes_topic_leave_before_right() {
    let scene = Scene::new(&["t"], "a=1@1 b=1@1");
    scene.config("views.t.changes = true");
    let topic = scene.topic("t");
    topic.create(1, &[("delete.retention.ms", "1000"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")]);
    scene.sync().ok();
    assert_eq!(changes_topic(&scene, "t").partitions(), 1, "it follows the real topic, and not `partitions`");
    scene.put("t", "a=2@2");
    scene.remove("t", "b");
    scene.sync().ok();
    wait_for("the cleaner to drop the old row and the tombstone", || {
        // Only a write closes a segment, and only closed segments are cleaned.
        topic.produce("filler", None);
        sleep(Duration::from_millis(500));
        topic.ops().into_iter().filter(|op| op != " filler").eq(["u a"]).then_some(())
    });
    assert_eq!(transitions(&scene, "t"), json!([["u", 1, 2], ["d", 1, null]]));

    lose_state(&scene);
    changes_topic(&scene, "t").delete();
    scene.put("t", "a=3@3 b=1@1");
    scene.sync().ok();
    assert_eq!(transitions(&scene, "t"), json!([["u", 2, 3], ["c", null, 1]]));
}

#[test]
fn another_producers_record_is_never_shown_as_before() {
    let scene = scene("a=1@1");
    scene.sync().ok();
    for view in FORMATS {
        scene.topic(view).produce("a", Some(br#"{"id":"a","n":7}"#));
        scene.topic(view).produce("stray", Some(br#"{"id":"stray","n":7}"#));
    }
    scene.sync_with("--adopt").ok();
    scene.put("t", "a=2@2");
    scene.sync().ok();
    for view in FORMATS {
        assert_eq!(transitions(&scene, view), json!([["u", null, 1], ["u", 1, 2], ["d", null, null]]));
    }
}

#[test]
fn an_old_value_whose_schema_was_lost_with_the_registry_is_null() {
    let scene = scene("a=1@1 b=1@1");
    scene.sync_with("avro").ok();
    let replacement = Replacement::start();
    scene.config(&format!("registry.url = '{}'", replacement.url));
    scene.put("t", "a=2@2");
    scene.sync_with("avro --resend").ok();
    scene.put("t", "b=2@3");
    scene.sync_with("avro").ok();
    assert_eq!(transitions(&scene, "avro"), json!([["u", null, 2], ["u", 1, 2]]));
}
