//! `before` never shows what today's privacy settings hide.

use serde_json::{Value, json};

use super::judge::*;

const KEY: &str = "a key of thirty-two bytes or more";
const NEW_KEY: &str = "another key of thirty-two bytes or more";

fn hex(key: &str, value: &str) -> String {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key.as_bytes());
    ring::hmac::sign(&key, value.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn hashing(key: &str) -> String {
    format!("hash_key = '{key}'\ndefaults.hash_columns = 'note'")
}

/// Publishes four rows under the first settings. Under the second, `deleted` goes, `n` changes in `edited`, `note`
/// changes in `renoted`, and `same` stays. Each change is expected as its key, the `note` in `before`, and `changed`.
#[track_caller]
fn assert_changes(first: &str, second: &str, expected: &Value) {
    for loses_state in [false, true] {
        let scene = scene("deleted=1@1 edited=1@1 renoted=1@1 same=1@1");
        scene.edit("UPDATE t SET note = 'clear-old'");
        scene.config(first);
        scene.sync().ok();
        if loses_state {
            lose_state(&scene);
        }
        scene.config(second);
        scene.edit(
            "DELETE FROM t WHERE id = 'deleted';
             UPDATE t SET n = 2, _changed_at = '2025-01-02' WHERE id = 'edited';
             UPDATE t SET note = 'clear-new', _changed_at = '2025-01-02' WHERE id = 'renoted'",
        );
        scene.sync().ok();

        for view in FORMATS {
            let mut found = Vec::new();
            for event in changes_topic(&scene, view).events() {
                let note = event.value["before"].get("note").cloned().unwrap_or_else(|| "absent".into());
                found.push(json!([event.key, note, event.value["changed"]]));
                let bytes = String::from_utf8_lossy(event.value_bytes.as_ref().unwrap()).into_owned();
                assert!(second.is_empty() || !bytes.contains("clear-"), "{bytes}");
            }
            assert_eq!(&json!(found), expected, "{view}, loses_state = {loses_state}");
        }
    }
}

#[test]
fn a_newly_excluded_column_is_absent_from_before() {
    let expected = json!([["deleted", "absent", []], ["edited", "absent", ["n"]]]);
    assert_changes("", "defaults.exclude_columns = 'note'", &expected);
}

#[test]
fn a_hashed_column_is_hashed_once_in_before_whether_or_not_it_was_then() {
    let old = hex(KEY, "clear-old");
    let expected = json!([["deleted", old, []], ["edited", old, ["n"]], ["renoted", old, ["note"]]]);
    assert_changes("", &hashing(KEY), &expected);
    assert_changes(&hashing(KEY), &hashing(KEY), &expected);
}

#[test]
fn a_hash_under_another_key_or_of_a_column_that_is_clear_now_is_null_and_not_listed() {
    let expected = json!([["deleted", null, []], ["edited", null, ["n"]]]);
    assert_changes(&hashing(KEY), &hashing(NEW_KEY), &expected);
    assert_changes(&hashing(KEY), "", &expected);
}

#[test]
fn only_upserts_with_hashed_values_name_them_in_a_header() {
    let scene = scene_without_changes("a=1@1 b=1@1");
    scene.config(&format!("hash_key = '{KEY}'\nviews.avro.hash_columns = ['note', 'part']"));
    scene.sync().ok();
    scene.remove("t", "b");
    scene.sync().ok();
    let paths = |view| {
        let header =
            |event: &crate::support::events::Event| Some(event.headers.get("viewtide.hashed")?[16..].to_owned());
        json!(Vec::from_iter(scene.topic(view).events().iter().map(header)))
    };
    assert_eq!(paths("avro"), json!([":note,part", ":note,part", null]));
    assert_eq!(paths("json"), json!([null, null, null]));
}
