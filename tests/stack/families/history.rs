//! Append-only views behind a required partition filter.

use super::world_with;
use crate::support::emulator::table;
use crate::support::scripted::{Call, Server};
use crate::support::{World, judge};

fn history(view: &str, date: &str, rows: &[&str]) -> (World, Server) {
    let rows = table("log", &format!("id, {date}, status"), rows);
    let script = format!("{rows} CREATE VIEW {view} AS SELECT *, {date} AS _changed_at FROM $DATASET.log");
    let world = world_with(&script, &format!("[views.{view}]"));
    let server = world.strict();
    server.set(|rules| drop(rules.partitioned.insert(view.into(), date.into())));
    (world, server)
}

#[test]
fn history_is_keyed_on_its_date_keeps_what_ages_out_and_notices_a_backfill() {
    const VIEW: &str = "v_finding_history";
    let first = ["'a', $D1, 'open'", "'a', $D2, 'open'", "'a', $D3, 'open'", "'a', $D4, 'open'", "'b', $D4, 'open'"];
    let (world, server) = history(VIEW, "event_date", &first);
    assert_eq!(world.sync().ok().report(VIEW).sent(), (5, 0, 0));
    assert_eq!(world.topic(VIEW).ops()[0], r#"r {"id":"a","event_date":"2025-01-01"}"#);

    world.sql("DELETE FROM log WHERE event_date = $D1; INSERT INTO log VALUES ('a', $D5, 'fixed')");
    server.forget_requests();
    let report = world.sync().ok().report(VIEW);
    assert_eq!((report.pulled, report.sent()), (3, (1, 0, 0)));
    let mut jobs = server.requests(Call::Insert);
    jobs.retain(|insert| insert.purpose == "census" || insert.purpose == "pull");
    let [pull] = &jobs[..] else { panic!("the pull of whole dates is its own census") };
    assert!(pull.sql.contains("2025-01-04") && !pull.sql.contains("0001-01-01"), "only the window: {}", pull.sql);

    world.sql("INSERT INTO log VALUES ('b', $D2, 'open')");
    let report = world.sync().ok().report(VIEW);
    assert_eq!((report.pulled, report.sent()), (3, (1, 0, 0)), "the backfilled date and the window, nothing between");
    assert_eq!(report.watermark.as_deref(), Some("2025-01-05"));

    let with_aged_out = format!("SELECT * FROM {VIEW} UNION ALL SELECT 'a', $D1, 'open', $D1");
    world.assert_mirrors_query(VIEW, &with_aged_out, &[]);
}

#[test]
fn history_on_a_snapshot_date_survives_the_loss_of_its_state() {
    const VIEW: &str = "v_asset_history";
    let (world, _server) = history(VIEW, "snapshot_date", &["'a', $D1, 'up'", "'a', $D2, 'up'"]);
    world.sync().ok();
    std::fs::remove_dir_all(world.path("state")).unwrap();
    world.sql(&table("log", "id, snapshot_date, status", &["'a', $D2, 'down'", "'a', $D3, 'up'"]));
    assert_eq!(world.sync().ok().report(VIEW).sent(), (1, 1, 0));
    assert_eq!(world.topic(VIEW).fold().len(), 3);
    judge::assert_no_redundant_record(&world.topic(VIEW).events(), &[]);
}

#[test]
fn a_partition_filter_on_another_column_than_the_cursor_hides_no_row() {
    let rows = |rows: &[&str]| table("t", "id, created, n, _changed_at", rows);
    let world = world_with(
        &rows(&["'old', $D1, 1, $D3", "'undated', NULL, 1, $D3", "'gone', $D2, 1, $D3"]),
        "views.t.key = ['id']",
    );
    let server = world.strict();
    server.set(|rules| drop(rules.partitioned.insert("t".into(), "created".into())));
    assert_eq!(world.sync().ok().report("t").sent(), (3, 0, 0));
    world.sql(&rows(&["'old', $D1, 2, $D4", "'undated', NULL, 1, $D3"]));
    assert_eq!(world.sync().ok().report("t").sent(), (0, 1, 1));
    world.assert_mirrors("t");
}
