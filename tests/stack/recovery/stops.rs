//! A run that is asked to stop, or that runs out of disk, leaves what the next one needs.

use super::open_transaction;
use crate::support::Scene;

#[test]
fn an_interrupted_run_says_so_commits_no_more_and_leaves_no_transaction_open() {
    let scene = Scene::new(&["t"], "a=0@1");
    scene.sync().ok();
    for (day, signal) in [(2, "INT"), (3, "TERM")] {
        scene.put("t", &format!("a={day}@{day}"));
        let history = scene.topic("t").ops();
        let report = open_transaction(&scene, 1).signal(signal).wait().exits(1).report("t");
        report.assert_failed(&["interrupted", "nothing is lost"]);
        assert_eq!(report.watermark, report.watermark_before);
        assert_eq!(scene.topic("t").ops(), history);
        assert_eq!(scene.sync().ok().report("t").sent(), (0, 1, 0));
    }
    scene.assert_mirrors("t");
}

#[test]
fn an_interrupted_first_load_keeps_what_it_has_committed() {
    let scene = Scene::new(&["t"], "");
    scene.fill("t", 0..50, 1);
    let running = scene.viewtide("sync --json").commit_every(20).pause_at("sent:30");
    assert_eq!(running.signal("TERM").wait().exits(1).report("t").sent(), (20, 0, 0));
    assert_eq!(scene.sync().ok().report("t").sent(), (30, 0, 0));
    scene.assert_mirrors("t");
}

#[test]
fn a_full_disk_is_named_and_the_next_run_needs_no_rebuild() {
    let scene = Scene::new(&["small", "large"], "a=0@1");
    // Long keys, for a mirror that is larger than sled's files.
    scene.fill("large", 0..190, 1);
    scene.edit("UPDATE large SET id = id || hex(zeroblob(5000)) WHERE id != 'a'");
    scene.sync().ok();
    for (view, kib) in [("small", 8), ("large", 1600)] {
        scene.put(view, "a=1@2");
        // Every key gets a new cursor, so that the whole mirror is written again.
        scene.edit(&format!("UPDATE {view} SET _changed_at = '2025-01-02'"));
        let run = scene.viewtide(&format!("sync --json {view}")).file_size_limit(kib).run().exits(1);
        run.report(view).assert_failed(&["the disk is full", "nothing is lost"]);
    }
    for report in scene.sync().ok().reports() {
        assert_eq!((report.watermark_before.as_deref(), report.warnings), (Some("2025-01-01"), vec![]));
        scene.assert_mirrors(&report.view);
    }
}
