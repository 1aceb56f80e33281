//! Kills, lost records and rivals.

use std::fs;

use super::{last_offsets, paused_sync, records, scene, set_broken, story, visible_records};
use crate::support::Scene;
use crate::support::stack::wait_for;

#[test]
fn after_a_kill_between_the_run_record_and_the_group_record_the_run_still_counts_without_its_state() {
    let scene = scene();
    scene.sync().ok();
    for step in ["announced", "group-decided", "group-sent"] {
        let run = paused_sync(&scene, "a", step);
        let killed_run = scene.topic("viewtide_runs").fold()[&scene.topic("a").name]["run"].clone();
        run.kill();
        fs::remove_dir_all(scene.path("state")).unwrap();
        scene.sync_with("b").ok();
        assert_eq!(records(&scene, "g").pop().unwrap()["views"]["a"]["run"], killed_run, "{step}");
    }
    assert_eq!(story(&scene, "g"), ["1 complete", "2 complete", "3 complete", "4 complete"]);
}

#[test]
fn a_crashed_runs_records_keep_the_batch_waiting_and_are_in_its_offsets_but_aborted_ones_are_not() {
    let scene = scene();
    scene.sync_with("a").ok();
    scene.put("a", "x=2@2");
    scene.viewtide("sync a").pause_at("committed").kill();
    // The commit's marker trails the commit.
    assert_eq!(scene.topic("a").ops(), ["r x", "u x"]);
    scene.sync_with("b").ok();

    // These are more records than the search for the last one reads at first.
    scene.fill("a", 0..1000, 2);
    let aborted = scene.viewtide("sync a").pause_at("committing");
    wait_for("the open transaction", || (scene.topic("a").log_ends().iter().sum::<i64>() > 1000).then_some(()));
    aborted.kill();
    scene.edit("DELETE FROM a WHERE id != 'x'");
    assert_eq!(scene.sync_with("a").ok().report("a").sent(), (0, 0, 0));

    assert_eq!(story(&scene, "g"), ["1 waiting b", "1 waiting a", "1 complete"]);
    let offsets = records(&scene, "g")[2]["views"]["a"]["offsets"].clone();
    assert_eq!(offsets, last_offsets(&scene.topic("a")));
    assert_eq!(offsets.as_object().unwrap().len(), 1);
}

#[test]
fn a_failure_whose_record_was_lost_is_known_from_the_ledger() {
    let scene = scene();
    scene.sync_with("a").ok();
    set_broken(&scene, "a", true);
    paused_sync(&scene, "a", "group-decided").kill();
    scene.sync_with("b").ok();
    assert_eq!(story(&scene, "g"), ["1 waiting b", "1 waiting a"]);
}

#[test]
fn a_writer_that_a_rival_has_overtaken_decides_again() {
    let scene = scene();
    for step in ["group-decided", "group-sent"] {
        // Both decide that the same batch is complete.
        let slower = paused_sync(&scene, "", step);
        scene.config("state_dir = 'other-host'");
        scene.sync().ok();
        scene.config("");
        slower.resume().wait().ok();
    }
    assert_eq!(story(&scene, "g"), ["1 complete", "2 waiting a b", "2 complete", "3 waiting a b"]);
}

#[test]
fn processes_that_finish_at_once_each_write_a_record_and_neither_repeat_nor_skip_a_batch() {
    let views = ["a", "b", "c", "d"];
    let scene = Scene::new(&views, "x=1@1");
    scene.set("groups.g.views = ['a', 'b', 'c', 'd']");
    for _ in 0..2 {
        let paused = views.map(|view| paused_sync(&scene, view, "announced"));
        for running in paused.map(|running| running.resume()) {
            running.wait().ok();
        }
    }
    let waiting = |batch| format!("{batch} waiting a b c d");
    let batch = |batch| [format!("{batch} complete"), waiting(batch + 1), waiting(batch + 1), waiting(batch + 1)];
    assert_eq!(story(&scene, "g"), [batch(1), batch(2)].concat());
}

#[test]
fn a_transaction_that_a_killed_writer_left_open_times_out_before_another_group_gives_up() {
    let scene = Scene::new(&["a", "b"], "x=1@1");
    scene.set("groups = { g.views = ['a'], h.views = ['b'] }");
    paused_sync(&scene, "a", "group-sent").kill();
    assert!(visible_records(&scene, "g").is_empty());
    scene.sync_with("b").ok();
    assert_eq!(story(&scene, "h"), ["1 complete"]);
    assert!(story(&scene, "g").is_empty());
}
