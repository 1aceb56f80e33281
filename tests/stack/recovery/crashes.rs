//! `kill -9` at any step loses no change and repeats none.

use super::{lose_state, open_transaction};
use crate::support::Scene;
use crate::support::binary::STEPS;

/// Every failpoint, and again those that a run of several transactions meets with one of them behind it.
fn crash_points() -> Vec<(String, &'static str)> {
    let steps = STEPS.into_iter().chain(["sent:3", "committing:2", "committed:3"]);
    steps.map(|step| (step.replace(['-', ':'], "_"), step)).collect()
}

/// One view for each crash point, with the rows `k0` to `k5`.
fn scene() -> Scene {
    let points = crash_points();
    let views = Vec::from_iter(points.iter().map(|(view, _)| view.as_str()));
    Scene::new(&views, "k0=0@1 k1=0@1 k2=0@1 k3=0@1 k4=0@2 k5=0@3")
}

fn crash(scene: &Scene, view: &str, step: &str) {
    assert_eq!(scene.viewtide(&format!("sync {view}")).commit_every(2).pause_at(step).kill().code, None);
}

#[test]
fn a_daily_run_killed_at_any_step_is_made_good_by_the_next_though_the_source_moves_on() {
    let scene = scene();
    scene.sync().ok();
    for (view, step) in crash_points() {
        scene.put(&view, "k0=1@4 brief=1@4 k1=1@3 late=1@1");
        scene.remove(&view, "k2 k3");
        crash(&scene, &view, step);
        // An edit is undone, a new key leaves, a deleted one returns as it was, and there are fresh changes too.
        scene.put(&view, "k0=0@1 k2=0@1 k5=1@4 new=1@5");
        scene.remove(&view, "brief k4");
    }
    scene.sync().ok();
    assert!(scene.sync().ok().reports().iter().all(|report| report.sent() == (0, 0, 0)));
    crash_points().iter().for_each(|(view, _)| scene.assert_mirrors(view));
}

#[test]
fn a_first_load_killed_at_any_step_is_finished_by_the_next_run_and_is_news_only_once_saved() {
    let scene = scene();
    for (view, step) in crash_points() {
        crash(&scene, &view, step);
        scene.put(&view, "k1=1@3 new=1@3");
        scene.remove(&view, "k0");
    }
    scene.sync().ok();
    for (view, step) in crash_points() {
        scene.assert_mirrors(&view);
        let op = if ["saved", "announced"].contains(&step) { "c new" } else { "r new" };
        assert_eq!(scene.topic(&view).ops().last().unwrap(), op, "{step}");
    }
}

#[test]
fn the_mark_moves_only_after_the_whole_pull() {
    let scene = Scene::new(&["t"], "old=1@1");
    scene.sync().ok();
    scene.put("t", "a=1@2 b=1@1 c=1@2");
    scene.viewtide("sync").commit_every(1).pause_at("committed").kill();
    assert_eq!(scene.topic("t").ops(), ["c c", "r old"]);
    let report = scene.sync().ok().report("t");
    assert_eq!((report.watermark_before.as_deref(), report.sent()), (Some("2025-01-01"), (2, 0, 0)));
    scene.assert_mirrors("t");
}

#[test]
fn what_kafka_committed_and_the_state_never_learnt_is_undone_when_the_source_undoes_it() {
    let scene = Scene::new(&["t"], "a=1@1 recent=1@3");
    scene.sync().ok();
    scene.put("t", "a=2@3 k=1@3");
    scene.viewtide("sync").pause_at("committed").kill();
    scene.put("t", "a=1@1");
    scene.remove("t", "k");
    scene.sync().ok().says(&["replayed"]);
    assert_eq!(scene.topic("t").ops(), ["r a", "u a", "u a", "c k", "d k", "r recent"]);
    scene.assert_mirrors("t");
}

#[test]
fn records_of_a_transaction_that_a_crash_left_open_count_for_nothing() {
    let scene = Scene::new(&["t"], "a=1@1 b=1@1");
    scene.sync().ok();
    scene.put("t", "a=2@2 k=1@2");
    scene.remove("t", "b");
    open_transaction(&scene, 3).kill();
    scene.put("t", "b=1@1");
    scene.remove("t", "k");
    assert_eq!(scene.sync().ok().report("t").sent(), (0, 1, 0));
    assert_eq!(scene.topic("t").ops(), ["r a", "u a", "r b"]);
}

#[test]
fn a_resumed_first_load_resends_nothing_and_a_key_added_after_losing_the_state_is_news() {
    let scene = Scene::new(&["kept", "lost"], "");
    for view in ["kept", "lost"] {
        scene.fill(view, 0..100, 1);
        scene.viewtide(&format!("sync {view}")).commit_every(20).pause_at("sent:50").kill();
    }
    std::fs::remove_dir_all(super::state_of(&scene, "lost")).unwrap();
    for report in scene.sync().ok().reports() {
        assert_eq!((report.sent(), report.unchanged), ((60, 0, 0), 40), "{}", report.view);
    }
    lose_state(&scene);
    ["kept", "lost"].iter().for_each(|view| scene.put(view, "added=1@2"));
    scene.sync().ok();
    for view in ["kept", "lost"] {
        let (loaded, news): (Vec<_>, Vec<_>) = scene.topic(view).ops().into_iter().partition(|op| op.starts_with('r'));
        assert_eq!((loaded.len(), news), (100, vec!["c added".to_owned()]));
    }
}
