//! The text for people: trouble first, a summary last, and detail only on request.

use std::fs;

use crate::support::binary::Run;
use crate::support::{Scene, World};

const VIEWS: [&str; 9] = ["v1", "v2", "v3", "v4", "v5", "v6", "v7", "emptied", "dropped"];

/// Nine loaded views, of which the last two are in trouble.
fn troubled() -> Scene {
    let scene = Scene::new(&VIEWS, "a=1@1");
    scene.set("defaults = { partitions = 1, value_format = 'json' }");
    scene.sync().ok();
    scene.edit("DELETE FROM emptied; DROP TABLE dropped");
    scene
}

fn first_words(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| line.split_whitespace().next()).collect()
}

fn last_line(run: &Run) -> &str {
    run.stdout.lines().last().unwrap()
}

#[test]
fn sync_verify_and_status_show_each_view_once_with_trouble_first_and_a_summary_last() {
    const SUMMARY: &str = "9 views: 1 failed (dropped), 1 needs attention (emptied), 7 ok.";
    let scene = troubled();
    let sync = scene.viewtide("sync").run().exits(1);
    let rows = ["view", "dropped", "emptied", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "total", "9"];
    assert_eq!(first_words(&sync.stdout), rows);
    assert_eq!(last_line(&sync), SUMMARY);
    assert!(sync.stderr.starts_with("error: dropped: ") && !sync.stderr.contains("v1"), "{sync:?}");
    assert!(sync.stderr.contains("\nwarning: emptied: the view is empty"), "{sync:?}");
    assert_eq!(sync.stderr.matches("deletes are held").count(), 1, "{sync:?}");

    let verify = scene.viewtide("verify").run().exits(1);
    assert!(verify.stdout.starts_with("emptied:\n") && !verify.stderr.contains("v1"), "{verify:?}");
    assert_eq!(last_line(&verify), SUMMARY);
    let status = scene.viewtide("status").run().exits(3);
    assert!(status.stdout.starts_with("dropped: the last run failed"), "{status:?}");
    assert_eq!(last_line(&status), SUMMARY);

    // What all views have in common is said once.
    fs::remove_dir_all(scene.path("state")).unwrap();
    let rebuild = scene.viewtide("sync v1 v2 v3").run().ok();
    assert!(
        rebuild.stderr.starts_with("warning: v1, v2, v3: ") && rebuild.stderr.trim_end().lines().count() == 1,
        "{rebuild:?}"
    );
}

#[test]
fn the_log_has_each_views_line_and_warnings_for_programs_and_on_request() {
    let scene = Scene::new(&["emptied"], "a=1@1");
    scene.sync().ok();
    scene.edit("DELETE FROM emptied");
    for args in ["--json", "--log-format json", "-v"] {
        scene.viewtide(&format!("sync {args}")).run().exits(3).says(&["finished", "WARN"]);
    }
    scene.viewtide("sync").env("RUST_LOG", "info").run().exits(3).says(&["finished", "WARN"]);
}

#[test]
fn check_leads_with_its_problems_and_lists_what_passed_on_request() {
    let world = World::new();
    world.sql("CREATE TABLE t AS SELECT 'a' AS id, $D1 AS _changed_at");
    world.set("defaults.key = 'id'\nviews = { t = {}, absent = {} }");
    let check = world.viewtide("check").run().exits(1);
    assert!(check.stdout.starts_with("problem: absent: ") && !check.stdout.contains("ok: "), "{check:?}");
    assert!(last_line(&check).starts_with("2 views: ") && last_line(&check).contains("1 problem"), "{check:?}");
    world.viewtide("check -v").run().exits(1).says(&["ok: Kafka answers", "ok: t: key (id) is unique"]);
}

#[test]
fn plan_shows_the_sql_and_every_view_only_on_request() {
    let scene = troubled();
    let plan = scene.viewtide("plan").run().exits(1).says(&["4 more, which -v lists"]);
    assert_eq!(first_words(&plan.stdout)[1], "dropped");
    assert!(!plan.stdout.contains("SELECT") && !plan.stdout.contains("v7"), "{plan:?}");
    assert_eq!(last_line(&plan), "9 views: 1 failed (dropped), 8 ok.");
    assert!(!scene.viewtide("plan -v").run().exits(1).says(&["v7"]).stdout.contains("SELECT"));
    scene.viewtide("plan --sql").run().exits(1).says(&["-- v7: pull", "SELECT"]);
    let diff = scene.viewtide("plan --diff").run().exits(1).says(&["1 delete", "warning: emptied: "]);
    assert_eq!(diff.stderr.matches("deletes are held").count(), 1, "{diff:?}");
}
