//! docs/erasing.md, step by step, down to the broker's files.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use crate::support::Scene;
use crate::support::stack::wait_for;
use crate::support::topic::Topic;

const MAX_LAG: Duration = Duration::from_secs(1);

/// Twelve rows on three partitions, with a secret in the tracked column `part` and in the ignored column `note`.
/// Returns the keys of each partition.
fn published_scene() -> (Scene, [Vec<String>; 3]) {
    let scene = Scene::new(&["t"], "");
    scene.fill("t", 0..12, 1);
    // The newest row moves the watermark past the others, so that an ordinary run does not read them.
    scene.put("t", "newest=1@5");
    scene.edit("UPDATE t SET part = 'secret-part-' || id || ';', note = 'secret-note-' || id || ';'");
    scene.config("views.t = { partitions = 3, ignore_changes = 'note' }");
    scene.sync().ok();
    let mut keys = [const { Vec::new() }; 3];
    for event in scene.topic("t").events() {
        keys[event.partition as usize].push(event.key);
    }
    (scene, keys)
}

/// Lowers the lags, and waits until the active segments are old enough to be closed by a write.
fn hasten_compaction(topic: &Topic) {
    let max_lag = MAX_LAG.as_millis().to_string();
    topic.alter(&[("min.compaction.lag.ms", "0"), ("max.compaction.lag.ms", &max_lag), ("file.delete.delay.ms", "0")]);
    sleep(MAX_LAG * 2);
}

/// Returns what is left on the disk.
fn wait_until_erased(topic: &Topic, secrets: &[String]) -> String {
    wait_for("the cleaner to erase the values", || {
        sleep(MAX_LAG);
        let dump = topic.dump_segments();
        secrets.iter().all(|secret| !dump.contains(secret)).then_some(dump)
    })
}

fn secret(column: &str, key: &str) -> String {
    format!("secret-{column}-{key};")
}

#[test]
fn an_erased_value_or_row_ends_in_no_segment_even_on_a_partition_that_gets_no_other_write() {
    let (scene, [edited, thinned, emptied]) = published_scene();
    let topic = scene.topic("t");
    let [tracked, ignored] = [&edited[0], &edited[1]];
    let [deleted, neighbour] = [&thinned[0], &thinned[1]];
    let values = [secret("part", tracked), secret("note", ignored)];
    let rows: Vec<_> = emptied.iter().chain([deleted]).map(|key| secret("note", key)).collect();

    scene.edit(&format!("UPDATE t SET part = NULL WHERE id = '{tracked}'"));
    scene.edit(&format!("UPDATE t SET note = NULL WHERE id = '{ignored}'"));
    scene.remove("t", &format!("{deleted} {}", emptied.join(" ")));
    assert_eq!(scene.sync_with("--full").ok().report("t").sent(), (0, 1, rows.len() as u64));
    assert_eq!(topic.fold()[ignored]["note"], values[1], "a change of an ignored column alone is not sent");
    scene.sync_with(&format!("t --resend --key {tracked} --key {ignored}")).ok();
    assert!(topic.fold()[ignored]["note"].is_null());
    scene.viewtide("verify").run().ok();

    hasten_compaction(&topic);
    let dump = topic.dump_segments();
    assert!(dump.contains("compresscodec: lz4") && values.iter().all(|value| dump.contains(value)), "{dump}");

    // The cleaner has now been at this topic, and has left the partitions without a new write as they were.
    scene.sync_with(&format!("t --resend --key {tracked}")).ok();
    let dump = wait_until_erased(&topic, &values);
    assert!(rows.iter().all(|row| dump.contains(row)), "{dump}");

    scene.sync_with(&format!("t --resend --key {neighbour}")).ok();
    topic.produce(&emptied[0], None);
    let dump = wait_until_erased(&topic, &rows);
    assert!(dump.contains(&secret("note", neighbour)), "{dump}");

    assert_eq!(scene.sync().ok().report("t").sent(), (0, 0, 0));
    scene.viewtide("verify").run().ok();
    scene.assert_folds("t");
}

#[test]
fn an_excluded_column_ends_in_no_segment_even_if_its_changes_were_ignored() {
    let (scene, _) = published_scene();
    let topic = scene.topic("t");
    scene.config("views.t = { partitions = 3, exclude_columns = 'note' }");
    scene.sync_with("--resend").ok();
    scene.viewtide("verify").run().ok();

    hasten_compaction(&topic);
    assert!(topic.dump_segments().contains("secret-note-"));
    scene.sync_with("--resend").ok();
    let dump = wait_until_erased(&topic, &["secret-note-".to_owned()]);
    assert!(dump.contains(&secret("part", "k0")), "{dump}");
}

/// The bytes of every file in this folder and below it, as text.
fn contents(folder: &Path) -> String {
    let mut text = String::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            text += &contents(&path);
        } else {
            text += &String::from_utf8_lossy(&fs::read(&path).unwrap());
        }
    }
    text
}

#[test]
fn an_erased_value_or_row_leaves_the_changes_topic_and_the_state_and_never_returns_as_before() {
    let scene = Scene::new(&["t"], "");
    // With this many rows, two changes are too few for the mirror's files to be merged.
    scene.fill("t", 0..500, 1);
    scene.put("t", "newest=1@5");
    scene.edit("UPDATE t SET note = 'secret-note-' || id || ';'");
    scene.config("views.t.changes = true");
    scene.sync().ok();
    let secrets = [secret("note", "k1"), secret("note", "k2")];
    let count_in = |text: &str| secrets.iter().filter(|secret| text.contains(*secret)).count();
    let changes = scene.topic("t.changes");
    let on_changes_topic = || count_in(&format!("{:?}", changes.events()));
    let state = scene.path("state").join(scene.topic("t").name);

    scene.edit("UPDATE t SET note = NULL WHERE id = 'k1'; DELETE FROM t WHERE id = 'k2'");
    assert_eq!(scene.sync_with("t --resend --key k1").ok().report("t").sent(), (0, 1, 1));
    assert_eq!((on_changes_topic(), count_in(&contents(&state))), (2, 2));

    changes.delete_records();
    fs::remove_dir_all(&state).unwrap();
    // The data topic is not compacted yet, so this rebuild reads the old records too.
    assert_eq!(scene.sync().ok().report("t").sent(), (0, 0, 0));
    scene.put("t", "k1=7@6 k2=7@6");
    scene.sync().ok();
    assert_eq!(changes.ops(), ["u k1", "c k2"]);
    assert_eq!((on_changes_topic(), count_in(&contents(&state))), (0, 0));
    assert!(contents(&state).contains(&secret("note", "k3")), "this search cannot read the mirror");
}
