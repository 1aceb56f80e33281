//! The mirror against a plain map, and what tests elsewhere need to know of its files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::{layer_file_name, manifest_file_name};
use super::{Access, Edit, Folder, Generation, Layering, Mirror};
use crate::model::{Fingerprint, KeyId, MirrorEntry, Result, SourceVersion};
use crate::state::{ExternalSorter, Payload, SortedByKey};

const KEYS: u32 = 600;

type Model = BTreeMap<KeyId, (MirrorEntry, Vec<u8>)>;

impl Mirror {
    /// Writes the same entries as the release with format 1 would have.
    pub(crate) fn write_as_format_1(&self) -> Generation {
        let number = self.generation.number + 1;
        let mut listed = BTreeMap::new();
        for (&id, segment) in &self.segments {
            let mut bytes = b"viewtide mirror 1\n".to_vec();
            let mut entries = self.scan(|other| other == id).unwrap();
            while let Some((key_id, entry)) = entries.next().unwrap() {
                bytes.extend(id.to_le_bytes());
                bytes.extend(key_id.hash.to_le_bytes());
                bytes.extend((entry.key.len() as u32).to_le_bytes());
                entry.payload.write(&mut bytes);
                bytes.extend(entry.key);
            }
            fs::write(self.folder.path.join(layer_file_name(number, id)), &bytes).unwrap();
            let (checksum, rows) = (xxh3_64(&bytes), self.confirmed_rows(id));
            listed.insert(
                id,
                json!({"generation": number, "checksum": checksum, "keys": segment.keys, "source_rows": rows}),
            );
        }
        let json = serde_json::to_vec(&listed).unwrap();
        fs::write(self.folder.path.join(manifest_file_name(number)), &json).unwrap();
        Generation { number, checksum: xxh3_64(&json) }
    }

    pub(crate) fn is_format_1(&self) -> bool {
        self.segments.values().any(|segment| segment.is_format_1())
    }

    /// Unlike `is_intact`, this reads the values too. A damaged mirror deletes itself.
    pub(crate) fn is_intact_with_values(&self) -> bool {
        contents(self).is_ok()
    }

    pub(crate) fn deltas(&self) -> usize {
        self.segments.values().map(|segment| segment.layers.len() - 1).sum()
    }
}

fn folder(path: &Path, access: Access) -> Folder {
    Folder { path: path.to_owned(), access, layering: Layering { block_bytes: 150, max_deltas: 3, base_ratio: 4 } }
}

fn id_of(key: u32) -> KeyId {
    KeyId::new((key % 2) as i32 - 1, &key.to_le_bytes())
}

/// Makes the same random edits in the mirror and in the model.
fn edit_both(mirror: &Mirror, model: &mut Model, edits: usize, rng: &mut Rng) -> Result<Mirror> {
    let mut sorter = ExternalSorter::new(&mirror.folder.path);
    for key in rng.choose_multiple(0..KEYS, edits) {
        let id = id_of(key);
        let version = if rng.bool() { SourceVersion::Pulled(Some(rng.i64(..))) } else { SourceVersion::Unknown };
        let entry = MirrorEntry { fingerprint: Some(Fingerprint(rng.u128(..))), version, ..MirrorEntry::default() };
        let value = vec![rng.u8(..); rng.usize(..4)];
        let edit = rng.choice([Edit::Remove, Edit::Amend(entry), Edit::Replace(entry), Edit::Replace(entry)]).unwrap();
        sorter.push_with_value(id, edit, &key.to_le_bytes(), &value)?;
        match edit {
            Edit::Remove => drop(model.remove(&id)),
            Edit::Amend(_) => model.entry(id).or_default().0 = entry,
            Edit::Replace(_) => drop(model.insert(id, (entry, value))),
        }
    }
    mirror.merge(sorter, |_, _, edit| Ok(edit), |_| Some(true), || Ok(()))
}

fn contents(mirror: &Mirror) -> Result<Model> {
    let mut found = Model::new();
    let mut scan = mirror.scan(|_| true)?;
    let mut lookup = mirror.lookup();
    while let Some((id, entry)) = scan.next()? {
        assert_eq!(KeyId::new(id.segment, entry.key), id);
        found.insert(id, (entry.payload, lookup.value(id)?.to_vec()));
    }
    Ok(found)
}

#[test]
fn scans_lookups_and_counts_agree_with_a_map_through_deltas_and_merges() {
    let dir = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(1);
    let mut mirror = Mirror::empty(folder(dir.path(), Access::Scratch));
    let mut model = Model::new();
    let mut most_deltas = 0;
    for round in 0..150 {
        let edits = if round % 40 == 0 { 500 } else { rng.usize(..12) };
        let generation = edit_both(&mirror, &mut model, edits, &mut rng).unwrap().generation();
        mirror = Mirror::open(mirror.folder, generation).unwrap();
        mirror.remove_other_generations();
        most_deltas = most_deltas.max(mirror.deltas());

        assert_eq!(contents(&mirror).unwrap(), model);
        assert_eq!(mirror.keys(), model.len() as u64);
        let confirmed =
            model.iter().filter(|(id, (entry, _))| id.segment == 0 && entry.version != SourceVersion::Unknown);
        assert_eq!(mirror.confirmed_rows(0), Some(confirmed.count() as u64));
        let mut asked: Vec<_> = rng.choose_multiple(0..KEYS, 10).into_iter().map(id_of).collect();
        asked.sort();
        let mut lookup = mirror.lookup();
        for id in asked {
            assert_eq!(lookup.entry(id).unwrap(), model.get(&id).map(|(entry, _)| *entry));
        }
    }
    assert_eq!(most_deltas, 6);
}

#[test]
fn a_small_change_leaves_the_base_alone_and_no_change_writes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(2);
    let model = &mut Model::new();
    let loaded = edit_both(&Mirror::empty(folder(dir.path(), Access::Scratch)), model, 600, &mut rng).unwrap();
    let changed = edit_both(&loaded, model, 5, &mut rng).unwrap();
    assert!(loaded.file_names().iter().all(|name| name.ends_with(".json") || changed.file_names().contains(name)));
    assert_eq!(edit_both(&changed, model, 0, &mut rng).unwrap().generation(), changed.generation());
}

#[test]
fn damage_anywhere_is_an_error_and_never_another_entry_or_value() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..60 {
        let dir = tempfile::tempdir().unwrap();
        let mut mirror = Mirror::empty(folder(dir.path(), Access::Locked));
        let mut model = Model::new();
        for edits in [100, 3] {
            mirror = edit_both(&mirror, &mut model, edits, &mut rng).unwrap();
        }
        let mut layers: Vec<_> = mirror.file_names().into_iter().filter(|name| name.ends_with(".keys")).collect();
        layers.sort();
        let file = dir.path().join(rng.choice(layers).unwrap());
        let mut bytes = fs::read(&file).unwrap();
        let at = rng.usize(..bytes.len());
        if rng.u8(..4) == 0 {
            bytes.truncate(at);
        } else {
            bytes[at] ^= 1 << rng.u8(..8);
        }
        fs::write(file, bytes).unwrap();

        // Nobody reads the first line of a file, or a value that a delta has replaced.
        match contents(&mirror) {
            Ok(found) => assert_eq!(found, model),
            Err(error) => {
                assert!(error.to_string().contains("the next run rebuilds it"), "{error}");
                assert!(Mirror::open(mirror.folder, mirror.generation).is_none());
            }
        }
    }
}

#[test]
fn the_first_merge_converts_format_1_even_with_no_change() {
    let dir = tempfile::tempdir().unwrap();
    let mut rng = Rng::with_seed(4);
    let mut model = Model::new();
    let written = edit_both(&Mirror::empty(folder(dir.path(), Access::Scratch)), &mut model, 600, &mut rng).unwrap();
    for (_, value) in model.values_mut() {
        value.clear();
    }
    let old = Mirror::open(written.folder.clone(), written.write_as_format_1()).unwrap();
    assert!(old.is_format_1());
    assert_eq!(contents(&old).unwrap(), model);

    let converted = edit_both(&old, &mut model, 0, &mut rng).unwrap();
    assert!(!converted.is_format_1());
    assert_eq!(contents(&converted).unwrap(), model);
    assert_eq!(converted.confirmed_rows(0), written.confirmed_rows(0));
}
