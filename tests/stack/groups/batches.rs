//! How batches advance.

use std::fs;

use serde_json::json;

use super::{emulated_world, last_offsets, records, scene, set_broken, story};
use crate::support::Scene;

#[test]
fn each_sync_of_all_members_completes_a_batch_with_the_last_offsets_whichever_run_wrote_them() {
    let scene = scene();
    scene.fill("a", 0..8, 1);
    scene.sync().ok();
    scene.put("a", "x=2@2");
    let run = scene.sync().ok().json()["run"].take();
    assert_eq!(story(&scene, "g"), ["1 complete", "2 complete"]);

    let record = records(&scene, "g").pop().unwrap();
    assert_eq!(record["group"], "g");
    let run_records = scene.topic("viewtide_runs").fold();
    for (view, watermark, partitions) in [("a", "2025-01-02", 2), ("b", "2025-01-01", 1)] {
        let topic = scene.topic(view);
        let expected = json!({
            "topic": topic.name,
            "run": run,
            "watermark": watermark,
            "finished_at": run_records[&topic.name]["finished_at"],
            "offsets": last_offsets(&topic),
            "changes_offsets": {},
        });
        assert_eq!(record["views"][view], expected);
        assert_eq!(expected["offsets"].as_object().unwrap().len(), partitions);
    }
    assert_eq!(scene.topic("viewtide_groups").settings()["cleanup.policy"], "compact");
}

#[test]
fn a_retry_of_the_failed_view_completes_the_same_batch_although_the_state_is_lost_at_each_step() {
    let scene = scene();
    let sync = |views| {
        let run = scene.sync_with(views);
        fs::remove_dir_all(scene.path("state")).unwrap();
        run
    };
    sync("").ok();
    set_broken(&scene, "b", true);
    let first_try = sync("").exits(1).json()["run"].take();
    set_broken(&scene, "b", false);
    let retry = sync("b").ok().json()["run"].take();
    assert_eq!(story(&scene, "g"), ["1 complete", "2 waiting b", "2 complete"]);
    let [_, waiting, complete] = &records(&scene, "g")[..] else { unreachable!() };
    assert_eq!(Vec::from_iter(waiting["views"].as_object().unwrap().keys()), ["a"]);
    assert_eq!(complete["views"]["a"]["run"], first_try);
    assert_eq!(complete["views"]["b"]["run"], retry);

    // A failure takes back an earlier success of the same batch.
    sync("b").ok();
    set_broken(&scene, "b", true);
    sync("b").exits(1);
    set_broken(&scene, "b", false);
    sync("a").ok();
    sync("b").ok();
    assert_eq!(story(&scene, "g")[3..], ["3 waiting a", "3 waiting a b", "3 waiting b", "3 complete"]);
}

#[test]
fn held_deletes_keep_the_batch_waiting_until_they_are_released() {
    let scene = scene();
    scene.sync().ok();
    scene.remove("b", "x");
    scene.sync().exits(3);
    scene.sync_with("b --allow-deletes=1").ok();
    assert_eq!(story(&scene, "g"), ["1 complete", "2 waiting b", "2 complete"]);
    assert_eq!(records(&scene, "g")[2]["views"]["b"]["offsets"], last_offsets(&scene.topic("b")));
}

#[test]
fn held_updates_keep_the_batch_waiting_and_the_changes_offsets_last_through_an_idle_run() {
    let scene = scene();
    scene.set("views.a = { changes = true, max_update_percent = 20 }");
    scene.fill("a", 0..20, 1);
    scene.sync().ok();
    scene.edit("UPDATE a SET n = n + 1, _changed_at = '2025-01-02'");
    scene.sync().exits(3);
    scene.sync_with("a --allow-updates").ok();
    scene.sync().ok();
    assert_eq!(story(&scene, "g"), ["1 complete", "2 waiting a", "2 complete", "3 complete"]);

    let last = last_offsets(&scene.topic("a.changes"));
    assert_eq!(last.as_object().unwrap().len(), 2);
    let offsets =
        Vec::from_iter(records(&scene, "g").iter().map(|record| record["views"]["a"]["changes_offsets"].clone()));
    assert_eq!(offsets, [json!({}), json!(null), last.clone(), last]);
}

#[test]
fn only_a_sync_that_runs_a_member_writes_a_record_and_a_new_member_needs_a_new_run() {
    let scene = Scene::new(&["a", "b", "c"], "x=1@1");
    scene.sync().ok();
    scene.config("groups.g.views = ['a', 'b']");
    scene.sync_with("c").ok();
    assert!(!scene.topic("viewtide_groups").exists());

    scene.config("groups = { g.views = ['a', 'b'], h.views = ['a', 'c'] }");
    scene.sync_with("b").ok();
    scene.config("groups = { g.views = ['a', 'b', 'c'], h.views = ['a', 'c'] }");
    scene.sync_with("a b").ok();
    assert_eq!(story(&scene, "g"), ["1 complete", "2 waiting c"]);
    assert_eq!(story(&scene, "h"), ["1 complete"]);
}

#[test]
fn waiting_for_the_source_is_no_attempt_but_a_ready_when_that_fails_is() {
    let world = emulated_world();
    world.set("views.u.source = 't'\ngroups.g.views = ['t', 'u']");
    world.sync_with("t").ok();
    world.config("views.t.ready_when = 'SELECT FALSE'");
    world.sync_with("t").exits(1).says(&["not ready"]);
    world.sync().exits(1).report("t").assert_failed(&["not ready"]);
    world.config("");
    world.sync_with("t").ok();
    world.config("views.t.ready_when = 'SELECT 1'");
    world.sync_with("t").exits(1).says(&["must give one BOOL"]);
    assert_eq!(story(&world, "g"), ["1 waiting u", "1 complete", "2 waiting u", "2 waiting t u"]);
}

#[test]
fn a_foreign_record_is_refused_and_a_tombstone_starts_again_at_batch_1() {
    let scene = scene();
    let topic = scene.topic("viewtide_groups");
    topic.create(3, &[]);
    scene.sync().ok();
    topic.produce("g", Some(b"something else"));
    let report = scene.sync().exits(3).report("a");
    assert_eq!(report.status, "attention");
    assert!(report.warnings.concat().contains("is not a group record"), "{report:?}");

    topic.produce("g", None);
    scene.sync().ok();
    let record = records(&scene, "g").pop().unwrap();
    assert_eq!(record["batch"], 1);
    assert_eq!(record["status"], "complete");
}
