//! `init`: the config that it writes must load and sync as it is.

mod add;
mod loaders;
mod recipes;

use std::fs;

use serde_json::Value;

use crate::support::binary::{Command, Run};
use crate::support::emulator::table;
use crate::support::scripted::Call;
use crate::support::{World, stack};

fn init_at(world: &World, endpoint: &str, args: &str) -> Command {
    let (name, brokers, registry) = (&world.name, stack::brokers(), stack::registry());
    world.viewtide(&format!(
        "init --project {} --dataset {name} --endpoint {endpoint} --auth none --brokers {brokers} --registry {registry} {args}",
        stack::PROJECT
    ))
}

fn written(world: &World) -> String {
    fs::read_to_string(world.path("viewtide.toml")).unwrap()
}

fn outcome(run: &Run, source: &str) -> Value {
    run.json()["views"].as_array().unwrap().iter().find(|view| view["source"] == source).unwrap().clone()
}

#[test]
fn the_config_for_all_43_views_has_their_designed_keys_and_checks_and_syncs_as_it_is() {
    let world = World::new();
    world.sql(include_str!("../../demo/day1.sql"));
    let run = init_at(&world, &stack::bigquery_rest(), "--json").run().ok();
    let config: toml::Table = written(&world).parse().unwrap();
    let designed: toml::Table = include_str!("../../demo/viewtide.toml").parse().unwrap();
    let designed = designed["views"].as_table().unwrap();
    assert_eq!(designed.len(), 43);
    for (name, view) in designed {
        let status = if view.get("key").is_some() { "review" } else { "catalog" };
        assert_eq!(outcome(&run, name)["status"], status, "{name}");
        assert_eq!(view.get("key"), config["views"][name].get("key"), "{name}: {run:?}");
    }
    assert_eq!(config["views"]["v_persons"]["columns"].to_string(), r#"["id", "email", "team", "_changed_at"]"#);
    assert!(config["views"]["v_owner_details"].get("columns").is_some());

    let checked = world.viewtide("check --json").run().ok().json();
    assert_eq!(checked["advice"].as_array().unwrap().len(), 1, "{checked}");
    assert_eq!(checked["advice"][0]["views"], serde_json::json!(["v_asset_environment", "v_asset_owner"]));
    assert!(checked["advice"][0]["remedy"].as_str().unwrap().contains("snapshot = \"latest\""));
    let reports = world.sync().ok().reports();
    assert_eq!(reports.iter().filter(|report| designed.contains_key(&report.view) && report.created > 0).count(), 43);
}

#[test]
fn views_outside_the_catalog_are_proposed_or_left_out_with_the_reason_and_no_file_is_overwritten() {
    let world = World::new();
    world.sql(
        &[
            table("`größe - 2`", "`a # b = c`, n, updated_at", &["'a', 1, $D1", "'b', 1, $D1"]),
            table("no_cursor", "id, lastUpdated", &["'a', $D1"]),
            table("no_key", "n", &["1"]),
            table("versions", "id, n, _changed_at", &["'a', 1, $D1", "'a', 2, $D2"]),
            "CREATE TABLE vacant (id STRING, _changed_at DATE)".to_owned(),
        ]
        .concat(),
    );
    let run = init_at(&world, &stack::bigquery_rest(), "--json").run().ok();
    for (source, reason) in [("no_key", "no column looks like an id"), ("versions", "latest_by"), ("vacant", "empty")] {
        let left_out = outcome(&run, source);
        assert!(left_out["reason"].as_str().unwrap().contains(reason), "{left_out}");
        assert!(written(&world).contains(&format!("\n# [views.{source}]\n")));
    }
    let synced = world.sync().ok();
    assert_eq!(synced.report("gr__e_-_2").sent(), (2, 0, 0));
    assert_eq!(synced.report("no_cursor").sent(), (1, 0, 0));

    let before = written(&world);
    init_at(&world, &stack::bigquery_rest(), "").run().exits(2).says(&["exists already", "--config"]);
    assert_eq!(written(&world), before);
}

#[test]
fn init_check_and_plan_bound_every_query_of_a_view_that_demands_a_partition_filter() {
    const VIEWS: [&str; 2] = ["v_finding_history", "v_asset_owner"];
    let world = World::new();
    world.sql(&format!(
        "{} CREATE VIEW v_finding_history AS SELECT asset_id AS id, event_date, _changed_at FROM $DATASET.v_asset_owner",
        table("v_asset_owner", "asset_id, owner_id, event_date, _changed_at", &["'a', 'x', $D1, $D1", "'a', 'x', $D2, $D2"])
    ));
    let server = world.strict();
    server.set(|rules| rules.partitioned = VIEWS.map(|view| (view.into(), "event_date".into())).into());
    fs::remove_file(world.path("viewtide.toml")).unwrap();

    let run = init_at(&world, &server.url, &format!("--json {}", VIEWS.join(" "))).run().ok();
    assert_eq!(outcome(&run, VIEWS[0])["key"], serde_json::json!(["id", "event_date"]));
    assert_eq!(outcome(&run, VIEWS[1])["key"], serde_json::json!(["asset_id", "owner_id"]));
    assert_eq!(server.requests(Call::Insert).len(), 1, "one query a proposal, and none for a key of the catalog");
    world.viewtide("check -v").run().ok().says(&["key (id, event_date) is unique in 2 rows", "pairs repeat"]);
    world.sync().ok();
    world.viewtide("plan --diff --sql").run().ok().says(&["v_finding_history: counts", "from 2025-01-02"]);

    let narrowed = written(&world).replace(r#"key = ["asset_id", "owner_id"]"#, "key = 'owner_id'\nlatest_by = []");
    fs::write(world.path("viewtide.toml"), narrowed).unwrap();
    world.viewtide("check v_asset_owner").run().exits(1).says(&["key (owner_id) is not unique", "is unique today"]);
}

#[test]
fn init_shows_what_it_will_scan_and_starts_no_query_past_the_budget() {
    let world = World::new();
    world.sql(&["a", "b"].map(|name| table(name, "id, _changed_at", &["'k', $D1"])).concat());
    let server = world.strict();
    server.set(|rules| (rules.bytes_estimated, rules.bytes_billed) = (1 << 30, 1 << 30));
    fs::remove_file(world.path("viewtide.toml")).unwrap();

    init_at(&world, &server.url, "a b --dry-run").run().ok().says(&["2 views scans 2.0 GiB", "$6.25"]);
    let refused = init_at(&world, &server.url, "a b --max-bytes-per-run 1.5GiB").run().exits(1);
    refused.says(&["2.0 GiB", "--max-bytes-per-run"]);
    assert!(server.requests(Call::Insert).is_empty() && !world.path("viewtide.toml").exists());

    init_at(&world, &server.url, "a b --max-bytes-per-run 2GiB").run().ok().says(&["scans 2.0 GiB", "2 by a proposal"]);
    let inserts = server.requests(Call::Insert);
    assert!(inserts.iter().all(|job| job.body["configuration"]["query"]["maximumBytesBilled"].is_string()));
    assert!(written(&world).contains("\nmax_bytes_per_run = \"2GiB\"\n"));
}

#[test]
fn a_wrong_option_or_dataset_is_named_and_leaves_no_file() {
    let world = World::new();
    let wrong = init_at(&world, &stack::bigquery_rest(), "--max-bytes-per-run lots").run().exits(2);
    wrong.says(&["in the options, `max_bytes_per_run` is not a size"]);
    init_at(&world, &stack::bigquery_rest(), "").run().exits(1).says(&[&world.name]);
    assert!(!world.path("viewtide.toml").exists());
    init_at(&world, &stack::bigquery_rest(), "-c -").run().exits(2).says(&["standard output", "--config"]);
    assert!(!world.path("-").exists());
}
