//! Creates, updates and deletes, for both formats and for each kind of view.

use serde_json::{Value, json};

use super::judge::*;
use crate::support::World;
use crate::support::emulator::table;

#[test]
fn each_change_has_one_record_and_the_run_record_has_their_offsets() {
    let scene = scene("edited=1@1 deleted=1@1 restamped=1@1 kept=1@1");
    scene.config("defaults.changes_retention = '2d'");
    scene.sync().ok();
    scene.put("t", "edited=2@2 restamped=1@2 new=1@2");
    scene.remove("t", "deleted");
    scene.sync().ok();
    // The restamp was not published, so the later `before` must still have the first date.
    scene.put("t", "restamped=2@3 deleted=5@3");
    scene.edit("UPDATE t SET note = 'x', n = 3, _changed_at = '2025-01-03' WHERE id = 'edited'");
    scene.sync().ok();
    let run_records = scene.topic("viewtide_runs").fold();
    scene.sync_with("--resend").ok();

    for view in FORMATS {
        let expected = ["d deleted", "c deleted", "u edited n", "u edited note n", "c new", "u restamped n"];
        assert_eq!(checked_changes(&scene, view), expected);
        let topic = changes_topic(&scene, view);
        assert_eq!(json!(topic.settings()), json!({"cleanup.policy": "delete", "retention.ms": "172800000"}));

        let run_record = &run_records[&scene.topic(view).name];
        let mut offsets = json!({});
        for event in topic.events().iter().filter(|event| event.value["run"] == run_record["run"]) {
            let last = &mut offsets[event.partition.to_string()];
            *last = last.as_i64().max(Some(event.offset)).into();
        }
        assert_eq!(run_record["changes_offsets"], offsets);
    }
}

#[test]
fn a_composite_key_and_a_view_without_a_cursor_have_changes_too() {
    let scene = scene("a=1@1 b=1@1");
    scene.config("defaults.key = ['id', 'part']\nviews.plain = { source = 't', key = 'id', cursor = false }");
    scene.sync().ok();
    scene.put("t", "a=2@2 c=1@2");
    scene.remove("t", "b");
    scene.sync().ok();
    let avro = [r#"u {"id":"a","part":null} n"#, r#"d {"id":"b","part":null}"#, r#"c {"id":"c","part":null}"#];
    assert_eq!(checked_changes(&scene, "avro"), avro);
    assert_eq!(checked_changes(&scene, "json"), [r#"u ["a",null] n"#, r#"d ["b",null]"#, r#"c ["c",null]"#]);
    assert_eq!(checked_changes(&scene, "plain"), ["u a n _changed_at", "d b", "c c"]);
}

/// Each kind is a view of one table, once in each format.
#[test]
fn windowed_deduplicated_soft_deleting_and_query_views_have_changes_too() {
    let kinds = [
        ("windowed", "source = 't', key = ['id', 'day'], cursor = 'day', deletes = false, retain = '2d'"),
        ("latest", "source = 't', key = 'id', cursor = 'day', latest_by = 'day'"),
        ("soft", "source = 't', key = 'id', cursor = 'day', latest_by = 'day', deletes = false, delete_when = 'n < 0'"),
        (
            "query",
            "query = 'SELECT id, SUM(n) AS total FROM `test-project.$DATASET.t` GROUP BY id', key = 'id', cursor = false",
        ),
    ];
    let world = World::new();
    world.set("defaults = { partitions = 1, changes = true, key_format = 'string' }");
    for (kind, settings) in kinds {
        for format in FORMATS {
            world.set(&format!("views.{kind}_{format} = {{ {settings}, value_format = '{format}' }}"));
        }
    }
    let rows = |rows: &[&str]| table("t", "id, n, day", rows);
    world.sql(&rows(&["'a', 1, $D1", "'b', 1, $D2"]));
    world.sync().ok();
    world.sql(&rows(&["'a', 1, $D1", "'a', -1, $D4", "'b', 2, $D2", "'c', 1, $D4"]));
    world.sync().ok();

    let windowed =
        [r#"d ["a","2025-01-01"]"#, r#"c ["a","2025-01-04"]"#, r#"u ["b","2025-01-02"] n"#, r#"c ["c","2025-01-04"]"#];
    for format in FORMATS {
        assert_eq!(checked_changes(&world, &format!("windowed_{format}")), windowed);
        assert_eq!(checked_changes(&world, &format!("latest_{format}")), ["u a n", "u b n", "c c"]);
        assert_eq!(checked_changes(&world, &format!("soft_{format}")), ["d a", "u b n", "c c"]);
        assert_eq!(checked_changes(&world, &format!("query_{format}")), ["u a total", "u b total", "c c"]);
    }
}

#[test]
fn nested_columns_are_listed_as_the_fingerprint_sees_them() {
    let world = World::new();
    world.set(
        "defaults = { key = 'id', partitions = 1, changes = true, unordered = 'tags', ignore_changes = 'owner.seen' }",
    );
    world.set("views = { avro.source = 't', json = { source = 't', value_format = 'json' } }");
    let row = |cells: &str| {
        let columns = "id STRING, n INT64, tags ARRAY<STRING>, owner STRUCT<name STRING, seen INT64>, _changed_at DATE";
        world.sql(&format!("CREATE OR REPLACE TABLE t ({columns}); INSERT INTO t VALUES ('a', {cells})"));
        world.sync().ok();
    };
    row("1, ['x', 'y'], STRUCT('ada', 1), $D1");
    row("2, ['y', 'x'], STRUCT('ada', 2), $D2");
    row("2, ['y'], STRUCT('bob', 2), $D3");
    for view in FORMATS {
        assert_eq!(checked_changes(&world, view), ["u a n", "u a tags owner"]);
    }
}

#[test]
fn turning_changes_on_for_a_topic_in_use_sends_nothing_each_time() {
    let scene = scene_without_changes("a=1@1 b=1@2");
    scene.sync().ok();
    let mut befores = Vec::new();
    for n in [2, 4] {
        // The changes topic misses this update, and the next `before` must not.
        scene.config("");
        scene.put("t", &format!("a={n}@{n}"));
        scene.sync().ok();
        scene.config("defaults.changes = true");
        assert!(scene.sync().ok().reports().iter().all(|report| report.sent() == (0, 0, 0)));
        assert_eq!(envelopes(&scene, "avro").len(), befores.len());

        scene.put("t", &format!("a={}@{}", n + 1, n + 1));
        scene.sync().ok();
        befores.push(Value::from(n));
        for view in FORMATS {
            assert_eq!(Vec::from_iter(envelopes(&scene, view).iter().map(|it| it["before"]["n"].clone())), befores);
        }
    }
}
