//! Columns come and go between a row's last record and its change.

use serde_json::json;

use super::judge::*;

#[test]
fn before_has_todays_columns_and_only_columns_of_both_rows_are_listed() {
    for loses_state in [false, true] {
        let scene = scene("edited=1@1 deleted=1@1 filled=1@1 later=1@1");
        scene.edit("UPDATE t SET part = 'dropped' WHERE id != 'later'");
        scene.sync().ok();
        if loses_state {
            lose_state(&scene);
        }
        scene.edit(
            "ALTER TABLE t DROP COLUMN part; ALTER TABLE t ADD COLUMN added;
             UPDATE t SET added = 'new', _changed_at = '2025-01-02' WHERE id IN ('edited', 'filled');
             UPDATE t SET n = 2 WHERE id = 'edited'; DELETE FROM t WHERE id = 'deleted'",
        );
        scene.sync().ok();
        // The first of these was last published with the new column, and the second still has the first schema.
        scene.edit("UPDATE t SET added = 'newer', n = 3, _changed_at = '2025-01-03' WHERE id IN ('filled', 'later')");
        scene.sync().ok();

        let row = |id, day, added| json!({"id": id, "note": null, "n": 1, "_changed_at": day, "added": added});
        let expected = [
            json!(["d", row("deleted", "2025-01-01", None), []]),
            json!(["u", row("edited", "2025-01-01", None), ["n"]]),
            json!(["u", row("filled", "2025-01-02", Some("new")), ["n", "added"]]),
            json!(["u", row("later", "2025-01-01", None), ["n"]]),
        ];
        for view in FORMATS {
            let found = envelopes(&scene, view).into_iter().map(|it| json!([it["op"], it["before"], it["changed"]]));
            assert_eq!(Vec::from_iter(found), expected, "{view}, loses_state = {loses_state}");
        }
    }
}

#[test]
fn a_changed_setting_alone_is_no_change() {
    let scene = scene("a=1@1 b=1@2");
    scene.edit("UPDATE t SET note = 'x'");
    scene.sync().ok();
    for settings in ["defaults.ignore_changes = 'note'", "defaults.columns = 'n'", ""] {
        scene.config(settings);
        assert!(scene.sync().ok().reports().iter().all(|report| report.updated == 2), "{settings}");
    }
    assert!(FORMATS.iter().all(|view| envelopes(&scene, view).is_empty()));
}
