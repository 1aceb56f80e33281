//! `max_update_percent`.

use std::fs;

use super::judge::*;
use crate::status::sample;
use crate::support::Scene;

/// Sixty rows, of which twelve may change at once.
fn guarded_scene(settings: &str) -> Scene {
    let scene = Scene::new(&["t"], "");
    scene.fill("t", 0..60, 1);
    scene.set(&format!("views.t = {{ max_update_percent = 20, {settings} }}"));
    scene.sync().ok();
    scene
}

fn update(scene: &Scene, rows: u32, day: u8) {
    scene.edit(&format!("UPDATE t SET note = 'day {day}', _changed_at = '2025-01-0{day}' WHERE n < {rows}"));
}

#[track_caller]
fn assert_holds(scene: &Scene, updates: u64) {
    let ends = scene.topic("t").log_ends();
    let run = scene.sync_with("--metrics-file metrics").exits(3).says(&["viewtide sync t --allow-updates"]);
    let report = run.report("t");
    assert_eq!((report.sent(), &*report.status), ((0, 0, 0), "attention"));
    assert_eq!(run.json()["views"][0]["updates_held"], updates);
    assert_eq!(scene.topic("t").log_ends(), ends);
    assert_eq!(held_in_metrics(scene), updates);
}

fn held_in_metrics(scene: &Scene) -> u64 {
    sample(&fs::read_to_string(scene.path("metrics")).unwrap(), "updates_held", "")
}

#[test]
fn too_many_updates_hold_the_whole_run_until_they_are_allowed() {
    let scene = guarded_scene("changes = true");
    update(&scene, 12, 2);
    assert_eq!(scene.sync().ok().report("t").sent(), (0, 12, 0));

    let last_success = scene.viewtide("status --json").run().ok().json()["views"][0]["last_success_at"].take();
    update(&scene, 13, 3);
    scene.put("t", "new=99@3");
    scene.remove("t", "k59");
    assert_eq!(scene.viewtide("plan --diff --json").run().exits(3).json()["views"][0]["diff"]["updates_held"], 13);
    assert_holds(&scene, 13);
    let status = scene.viewtide("status --json").run().exits(3).json()["views"][0].take();
    assert_eq!((&status["updates_held"], &status["watermark"]), (&13.into(), &"2025-01-02".into()));
    assert_eq!(status["last_success_at"], last_success);
    scene.viewtide("status").run().exits(3).says(&["13 updates", "--allow-updates"]);
    scene.viewtide("history").run().ok().says(&["13 updates"]);
    let runs = scene.viewtide("history --json").run().ok().json()["runs"].take();
    assert_eq!([&runs[0]["updates_held"], &runs[1]["updates_held"]], [13, 0]);
    assert_eq!(runs[1]["censused"], true);
    assert_holds(&scene, 13);

    let report = scene.sync_with("--allow-updates --metrics-file metrics").ok().report("t");
    assert_eq!((report.sent(), report.watermark.as_deref()), ((1, 13, 1), Some("2025-01-03")));
    assert_eq!(held_in_metrics(&scene), 0);
    scene.viewtide("status").run().ok();
    scene.assert_mirrors("t");
    assert_eq!(checked_changes(&scene, "t").len(), 12 + 15);
}

#[test]
fn a_hold_outlasts_the_state_and_ends_when_the_source_is_mended() {
    let scene = guarded_scene("changes = false");
    update(&scene, 60, 2);
    assert_holds(&scene, 60);
    lose_state(&scene);
    assert_holds(&scene, 60);
    scene.viewtide("verify --repair").run().exits(3);

    scene.edit("UPDATE t SET note = NULL WHERE n > 0");
    assert_eq!(scene.sync().ok().report("t").sent(), (0, 1, 0));
    scene.assert_mirrors("t");
}

#[test]
fn a_few_updates_a_restamp_and_a_resend_are_never_held() {
    let scene = guarded_scene("changes = true");
    scene.config("views.t.max_update_percent = 0");
    update(&scene, 10, 2);
    assert_eq!(scene.sync().ok().report("t").sent(), (0, 10, 0));
    scene.edit("UPDATE t SET _changed_at = '2025-01-03'");
    assert_eq!(scene.sync().ok().report("t").unchanged, 60);
    assert_eq!(scene.sync_with("--resend").ok().report("t").updated, 60);
    update(&scene, 11, 4);
    assert_holds(&scene, 11);
}

#[test]
fn a_held_run_that_read_more_than_the_window_is_to_be_repeated_as_it_was() {
    let scene = guarded_scene("changes = true");
    update(&scene, 1, 3);
    scene.sync().ok();
    scene.edit("UPDATE t SET note = 'no new cursor' WHERE n >= 30");

    for command in ["sync --full", "verify --repair"] {
        scene.viewtide(command).run().exits(3).says(&["30 of 60 rows", "repeat this command with `--allow-updates`"]);
    }
    scene.viewtide("verify --repair --allow-updates").run().ok();
    scene.assert_mirrors("t");
    assert_eq!(checked_changes(&scene, "t").len(), 1 + 30);
}

#[test]
fn a_host_with_an_old_state_measures_against_the_keys_that_are_live_now() {
    let scene = guarded_scene("changes = false");
    fs::rename(scene.path("state"), scene.path("standby")).unwrap();
    scene.fill("t", 60..200, 2);
    scene.sync().ok();
    lose_state(&scene);
    fs::rename(scene.path("standby"), scene.path("state")).unwrap();

    update(&scene, 40, 3);
    assert_eq!(scene.sync().ok().report("t").sent(), (0, 40, 0));
}

#[test]
fn a_hold_names_a_change_of_columns_as_a_possible_cause() {
    let scene = guarded_scene("cursor = false");
    scene.config("views.t.exclude_columns = ['n']");
    scene.sync().exits(3).says(&["or differ for the new columns or settings"]);
    assert_eq!(scene.sync_with("--allow-updates").ok().report("t").sent(), (0, 60, 0));
}
