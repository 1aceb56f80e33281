//! An envelope holds two rows, so it can be too large where its row is not.

use super::judge::*;
use crate::support::Scene;

/// The topics take one row with a long note, but not two.
fn scene_with_long_note() -> Scene {
    let scene = scene("long=1@1 short=1@1");
    scene.set("defaults.topic_config = { 'max.message.bytes' = 2000 }");
    scene.edit(&format!("UPDATE t SET note = '{}' WHERE id = 'long'", "x".repeat(1100)));
    scene.sync().ok();
    scene
}

#[test]
fn neither_record_of_a_change_that_is_too_large_is_sent_until_there_is_room() {
    let scene = scene_with_long_note();
    scene.edit("UPDATE t SET n = 2, _changed_at = '2025-01-02'");
    for report in scene.sync().exits(1).reports() {
        report.assert_failed(&["long", "change record", "too large", "max.message.bytes"]);
    }

    scene.config("defaults.on_bad_row = 'skip'");
    // The watermark moves past the skipped row, which must still be tried again.
    scene.put("t", "newer=1@5");
    for _ in 0..2 {
        assert!(scene.sync().exits(3).reports().iter().all(|report| report.skipped == 1));
    }
    for view in FORMATS {
        assert_eq!(scene.topic(view).fold()["long"]["n"], 1);
        assert_eq!(checked_changes(&scene, view), ["c newer", "u short n"]);
        changes_topic(&scene, view).alter(&[("max.message.bytes", "4000")]);
    }

    scene.sync().ok();
    for view in FORMATS {
        assert_eq!(checked_changes(&scene, view), ["u long n", "c newer", "u short n"]);
    }
}

#[test]
fn a_delete_whose_change_is_too_large_waits_and_is_not_lost() {
    let scene = scene_with_long_note();
    let set_limit = |bytes| changes_topic(&scene, "avro").alter(&[("max.message.bytes", bytes)]);
    set_limit("1000");
    scene.remove("t", "long");
    scene.sync_with("avro").exits(1).report("avro").assert_failed(&["long", "too large"]);
    scene.config("defaults.on_bad_row = 'skip'");
    assert_eq!(scene.sync_with("avro").exits(3).report("avro").skipped, 1);
    assert_eq!(scene.topic("avro").ops(), ["r long", "r short"]);

    set_limit("2000");
    scene.sync_with("avro").ok();
    assert_eq!(checked_changes(&scene, "avro"), ["d long"]);
}
