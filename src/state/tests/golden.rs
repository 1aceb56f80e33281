//! Format version 1, as a real run wrote it. Every later release must open these files, so they are never rewritten.

use std::fmt::Write;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::copy_of;
use crate::encode::Decoder;
use crate::model::{Fingerprint, KeyId, MirrorEntry, RunRecord};
use crate::state::{Checkpoint, SortedByKey, StateDir};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/v1");
const TOPIC: &str = "golden.t";

fn open() -> (tempfile::TempDir, StateDir, Checkpoint) {
    let copy = copy_of(&Path::new(GOLDEN).join("state"));
    let folder = StateDir::new(copy.path(), TOPIC);
    let checkpoint = folder.load().unwrap().checkpoint().expect("the state is readable").clone();
    (copy, folder, checkpoint)
}

fn entries(folder: &StateDir, checkpoint: &Checkpoint) -> Vec<(String, MirrorEntry)> {
    let mirror = folder.mirror(checkpoint).unwrap();
    assert!(mirror.is_intact(|_| true));
    let mut reader = mirror.scan(|_| true).unwrap();
    let mut entries = Vec::new();
    while let Some((id, entry)) = reader.next().unwrap() {
        assert_eq!(id, KeyId::new(0, entry.key));
        entries.push((String::from_utf8(entry.key.to_vec()).unwrap(), entry.payload));
    }
    entries
}

#[test]
fn the_state_of_format_1_opens_in_full() {
    let (_copy, folder, checkpoint) = open();
    let mut shown = format!("saved {}\n", json!(checkpoint));
    for (key, MirrorEntry { fingerprint, version, held, adopted, resend_due }) in entries(&folder, &checkpoint) {
        assert!(!resend_due);
        let fingerprint = fingerprint.map_or("unknown".to_owned(), |it| it.text().escape_ascii().to_string());
        writeln!(shown, "key {key} {fingerprint} {version:?} held={held} adopted={adopted}").unwrap();
    }
    folder.ledger(10).unwrap().iter().for_each(|entry| writeln!(shown, "run {}", json!(entry)).unwrap());
    insta::assert_snapshot!(shown);
}

#[test]
fn the_records_of_format_1_decode_and_fold_to_its_mirror() {
    let golden: Value = std::fs::read_to_string(Path::new(GOLDEN).join("records.json")).unwrap().parse().unwrap();
    let (decoder, mut fold) = (Decoder::new(golden["schema"].as_str().unwrap()).unwrap(), Vec::new());
    for record in golden["records"].as_array().unwrap() {
        let key = record["key"].as_str().unwrap().to_owned();
        fold.retain(|(earlier, _)| *earlier != key);
        let Some(value) = record["value"].as_str() else { continue };
        assert_eq!(decoder.decode(&BASE64_STANDARD.decode(value).unwrap()).unwrap(), record["row"]);
        let header = record["headers"]["viewtide.fingerprint"].as_str().unwrap();
        fold.push((key, Fingerprint::parse(header.as_bytes()).unwrap()));
    }
    fold.sort_by_key(|(key, _)| KeyId::new(0, key.as_bytes()));
    let (_copy, folder, checkpoint) = open();
    let mirrored = entries(&folder, &checkpoint).into_iter().filter_map(|(key, known)| Some((key, known.fingerprint?)));
    assert_eq!(Vec::from_iter(mirrored), fold);

    let announced: RunRecord = serde_json::from_value(golden["run_record"].clone()).unwrap();
    assert_eq!((Some(announced.finished_at), Some(announced.keys)), (checkpoint.finished_at, checkpoint.keys));
    assert_eq!(announced.recovery.contract, checkpoint.contract);
}
