//! A run writes only what has changed, and trusts no block that it has not checked.

use std::collections::BTreeMap;
use std::fs;

use super::{assert_rebuilt, state_of};
use crate::support::Scene;

/// The size of each of the mirror's layers, by file name.
fn layers(scene: &Scene) -> BTreeMap<String, u64> {
    let files = fs::read_dir(state_of(scene, "t")).unwrap().map(Result::unwrap);
    let sizes = files.map(|file| (file.file_name().into_string().unwrap(), file.metadata().unwrap().len()));
    sizes.filter(|(name, _)| name.ends_with(".keys")).collect()
}

#[test]
fn small_changes_become_deltas_that_merge_with_each_other_and_leave_the_base_alone() {
    let scene = Scene::new(&["t"], "");
    scene.fill("t", 0..1000, 1);
    scene.sync().ok();
    let (base, base_bytes) = layers(&scene).pop_first().unwrap();
    for round in 1..=10 {
        scene.put("t", &format!("k{round}=0@2"));
        scene.remove("t", &format!("k{}", 100 + round));
        if round == 9 {
            scene.viewtide("sync").pause_at("writing-mirror:5").kill();
            assert_eq!(scene.sync().ok().report("t").warnings, Vec::<String>::new());
        } else {
            assert_eq!(scene.sync().ok().report("t").sent(), (0, 1, 1));
        }
        let mut deltas = layers(&scene);
        assert_eq!(deltas.remove(&base), Some(base_bytes));
        assert!(deltas.len() <= 8 && deltas.values().sum::<u64>() < base_bytes / 10, "{deltas:?}");
    }

    scene.edit("UPDATE t SET _changed_at = '2025-01-03'");
    scene.sync().ok();
    assert_eq!(layers(&scene).len(), 1);
    scene.assert_mirrors("t");
}

#[test]
fn a_damaged_block_between_censuses_fails_one_run_that_sends_nothing_and_the_next_rebuilds() {
    let scene = Scene::new(&["t"], "a=1@1 b=1@1 c=1@2");
    scene.set("views.t.census_every = '1d'");
    scene.sync().ok();
    let base = state_of(&scene, "t").join(layers(&scene).pop_first().unwrap().0);
    let mut bytes = fs::read(&base).unwrap();
    bytes[45] ^= 4;
    fs::write(base, bytes).unwrap();

    scene.put("t", "a=2@3");
    scene.sync().exits(1).report("t").assert_failed(&["is damaged", "the next run rebuilds it"]);
    assert_eq!(scene.topic("t").events().len(), 3);
    assert_rebuilt(&scene.sync().ok().report("t"), "mirror");
    scene.assert_mirrors("t");
}

#[test]
fn a_dry_run_changes_no_file_of_the_mirror() {
    let scene = Scene::new(&["t"], "a=1@1 b=1@1");
    scene.sync().ok();
    let before = layers(&scene);
    scene.put("t", "a=2@2 new=1@2");
    scene.viewtide("plan --diff").run().ok();
    assert_eq!(layers(&scene), before);
    let report = scene.sync().ok().report("t");
    assert_eq!((report.sent(), report.warnings), ((1, 1, 0), vec![]));
}
