//! What a scheduler or an embedding program relies on.

use viewtide::{Config, Status, SyncOptions};

use crate::support::Scene;

#[test]
fn the_exit_code_is_the_worst_views_and_json_reports_every_view() {
    let scene = Scene::new(&["fine", "emptied", "dropped"], "a=1@1");
    scene.sync().ok();
    scene.edit("DELETE FROM emptied; DROP TABLE dropped");
    scene.put("fine", "a=2@2");
    let run = scene.sync().exits(1);
    let outcomes: Vec<_> = run.reports().iter().map(|it| format!("{} {} {}", it.view, it.status, it.updated)).collect();
    assert_eq!(outcomes, ["fine ok 1", "emptied attention 0", "dropped failed 0"]);
    run.report("dropped").assert_failed(&["no such table"]);
    assert!(run.json()["views"][0].get("error").is_none());
    scene.assert_mirrors("fine");

    let table = scene.viewtide("sync fine emptied").run().exits(3).stdout;
    let rows: Vec<_> = table.lines().map(|line| Vec::from_iter(line.split_whitespace().take(3)).join(" ")).collect();
    let expected =
        ["view status watermark", "emptied attention 2025-01-01", "fine ok 2025-01-02", "total 1 0", "", "2 views: 1"];
    assert_eq!(rows, expected);
}

#[test]
fn bad_usage_or_config_exits_2_and_creates_nothing() {
    let scene = Scene::new(&["things"], "a=1@1");
    scene.sync_with("thnigs").exits(2).says(&["thnigs", "things"]);
    scene.sync_with("--allow-deletes=some").exits(2).says(&["--allow-deletes"]);
    scene.config("views.things.cursr = 'n'");
    scene.sync().exits(2).says(&["cursr", "cursor"]);
    assert!(!scene.topic("things").exists() && !scene.path("state").exists());
}

#[test]
fn the_library_syncs_and_shares_its_state_with_the_command() {
    let scene = Scene::new(&["t", "other"], "a=1@1 b=1@1");
    let config = Config::load(scene.path("viewtide.toml")).unwrap();
    let mut options = SyncOptions::default();
    options.views = vec!["t".to_owned()];
    let sync = |options: &SyncOptions| {
        let [report] = viewtide::sync(&config, options).unwrap().views.try_into().unwrap();
        (report.status, report.created, report.deleted)
    };
    assert_eq!(sync(&options), (Status::Ok, 2, 0));
    scene.remove("t", "a b");
    assert_eq!(sync(&options), (Status::Attention, 0, 0));
    options.allow_deletes = Some(2);
    assert_eq!(sync(&options), (Status::Ok, 0, 2));
    assert!(!scene.topic("other").exists());

    let report = scene.sync_with("t").ok().report("t");
    assert_eq!((report.watermark_before.as_deref(), report.warnings.len()), (Some("2025-01-01"), 0));
    scene.assert_mirrors("t");
    options.views = vec!["unknown".to_owned()];
    assert!(viewtide::sync(&config, &options).unwrap_err().to_string().contains("unknown"));
}
