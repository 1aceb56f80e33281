//! Which queries a run starts, and what a run between censuses can and cannot notice.

use crate::support::Scene;
use crate::support::binary::Report;
use crate::support::scripted::Call;

/// Runs a sync of `t`, and returns its report with the purposes of the queries that it started.
fn sync(scene: &Scene, flags: &str) -> (Report, Vec<String>) {
    scene.server.forget_requests();
    let report = scene.sync_with(flags).report("t");
    let mut purposes = Vec::from_iter(scene.server.requests(Call::Insert).into_iter().map(|job| job.purpose));
    purposes.retain(|purpose| purpose == "census" || purpose == "pull");
    (report, purposes)
}

/// The fields of each read of the last pull's result. None means all of them.
fn reads_of_the_pull(scene: &Scene) -> Vec<Vec<String>> {
    let pull = scene.server.requests(Call::Insert).into_iter().rfind(|job| job.purpose == "pull").unwrap();
    scene.server.sessions(&pull.job)
}

fn with_rare_censuses(rows: &str) -> Scene {
    let scene = Scene::new(&["t"], rows);
    scene.set("views.t.census_every = '1d'");
    scene.sync().ok();
    scene
}

#[test]
fn a_run_that_reads_every_row_starts_one_query() {
    let scene = Scene::new(&["t"], "a=1@1 b=1@1 c=1@2");
    let (report, queries) = sync(&scene, "");
    assert_eq!((report.sent(), report.censused, queries), ((3, 0, 0), true, vec!["pull".to_owned()]));
    assert_eq!(reads_of_the_pull(&scene), [vec!["id", "_changed_at"], vec![]]);
    assert_eq!(sync(&scene, "").1, ["census", "pull"]);

    scene.remove("t", "a");
    let (report, queries) = sync(&scene, "--full");
    assert_eq!((report.sent(), report.censused, queries), ((0, 0, 1), true, vec!["pull".to_owned()]));

    std::fs::remove_dir_all(scene.path("state")).unwrap();
    assert_eq!(sync(&scene, "").1, ["pull"]);
    scene.assert_mirrors("t");
}

#[test]
fn duplicate_keys_stop_a_run_of_one_query_before_it_sends() {
    let scene = Scene::new(&["t"], "");
    let duplicate = "INSERT INTO t VALUES ('k7', NULL, NULL, 0, '2025-01-01')";
    let refuse = |flags| {
        let run = scene.viewtide(&format!("sync --json {flags}")).commit_every(1).run().exits(1);
        run.report("t").assert_failed(&["is not unique", "k7", "nothing was sent"]);
    };
    scene.fill("t", 0..20, 1);
    scene.edit(duplicate);
    refuse("");
    assert_eq!(scene.topic("t").log_ends(), [0, 0]);

    scene.put("t", "k7=7@1");
    scene.sync().ok();
    scene.edit("UPDATE t SET n = n + 1");
    scene.edit(duplicate);
    refuse("--full");
    assert_eq!(scene.topic("t").events().len(), 20);
}

#[test]
fn a_large_result_is_read_a_second_time_only_if_rows_have_to_be_sent() {
    let scene = Scene::new(&["t"], "a=1@1 b=1@1 c=1@1");
    scene.sync().ok();
    let sync_large = || scene.viewtide("sync --json").env("VIEWTIDE_SMALL_RESULT_BYTES", "0").run().ok().report("t");
    scene.put("t", "a=1@2 b=1@2 c=1@2");
    assert_eq!((sync_large().sent(), reads_of_the_pull(&scene).len()), ((0, 0, 0), 1));

    scene.put("t", "a=2@3 new=1@3");
    let report = sync_large();
    assert_eq!((report.pulled, report.unchanged, report.sent()), (4, 2, (1, 1, 0)));
    assert_eq!(reads_of_the_pull(&scene).len(), 2);
    scene.assert_mirrors("t");
}

#[test]
fn late_rows_and_deletes_between_censuses_are_all_found_by_the_next_census() {
    let scene = with_rare_censuses("edited=1@1 gone=1@1 away=1@2 stays=1@2");
    scene.put("t", "edited=2@3 new=1@3 late=1@1");
    scene.remove("t", "gone away");
    let (report, queries) = sync(&scene, "");
    assert_eq!((report.sent(), report.censused, queries), ((1, 1, 0), false, vec!["pull".to_owned()]));
    assert_eq!(scene.topic("viewtide_runs").events().last().unwrap().value["censused"], false);

    // This row changed on its own day, and was away while the watermark passed it.
    scene.put("t", "away=2@2");
    assert_eq!(sync(&scene, "").0.sent(), (0, 0, 0));
    scene.viewtide("verify").run().ok();
    let (report, queries) = sync(&scene, "--census");
    assert_eq!((report.sent(), report.censused, queries.len()), ((1, 1, 1), true, 2));
    scene.assert_mirrors("t");
}

#[test]
fn a_run_between_censuses_notices_a_duplicate_only_if_both_rows_are_in_its_window() {
    let scene = with_rare_censuses("old=1@1 recent=1@2");
    scene.edit("INSERT INTO t VALUES ('recent', NULL, NULL, 2, '2025-01-03'), ('old', NULL, NULL, 2, '2025-01-03')");
    sync(&scene, "").0.assert_failed(&["1 key occurs more than once", "recent", "nothing was sent"]);

    scene.put("t", "recent=1@2");
    assert_eq!(sync(&scene, "").0.sent(), (0, 1, 0));
    sync(&scene, "--census").0.assert_failed(&["is not unique", "old"]);
}

#[test]
fn a_census_is_taken_when_it_is_due_and_after_a_replay_a_hold_or_a_change_of_settings() {
    let scene = with_rare_censuses("a=1@2");
    let takes_census = |flags| sync(&scene, flags).0.censused;
    assert!(!takes_census(""));

    scene.put("t", "a=2@2");
    scene.viewtide("sync").pause_at("committed").kill();
    assert_eq!([takes_census(""), takes_census("")], [true, false]);

    scene.set("views.t.deletes = false");
    assert_eq!([takes_census(""), takes_census("")], [true, false]);
    scene.set("views.t.deletes = true");

    scene.remove("t", "a");
    assert_eq!([sync(&scene, "").0.deletes_held, sync(&scene, "").0.deletes_held], [1, 1]);
    scene.put("t", "a=2@2");
    assert_eq!([takes_census(""), takes_census("")], [true, false]);

    scene.set("views.t.census_every = '1s'");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(takes_census(""));
}

#[test]
fn keys_that_arrive_between_censuses_do_not_make_a_mass_deletion_look_small() {
    let scene = Scene::new(&["t"], "");
    scene.set("views.t.census_every = '1d'");
    scene.fill("t", 0..20, 1);
    scene.sync().ok();
    scene.edit("DELETE FROM t");
    scene.fill("t", 100..400, 2);
    assert_eq!(sync(&scene, "").0.sent(), (300, 0, 0));
    assert_eq!(sync(&scene, "--census").0.deletes_held, 20);
}
