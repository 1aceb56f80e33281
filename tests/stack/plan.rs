//! `plan` and `schemas`: they tell what `sync` will do, and leave no trace.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::scripted::{Call, Server, Table};
use crate::support::{World, avro, stack};

/// Each row is `id n day`, in January 2025.
fn serve(world: &World, rows: &[&str]) -> Server {
    let row = |text: &&str| {
        let cells: Vec<_> = text.split(' ').collect();
        json!([cells[0], cells[1], format!("2025-01-0{}", cells[2])])
    };
    world.serve(Table::of("id STRING, n INTEGER, _changed_at DATE", rows.iter().map(row)))
}

fn world() -> World {
    let world = World::new();
    world.set("views.t = { key = 'id', partitions = 1 }");
    world
}

fn plan(world: &World, args: &str) -> Value {
    world.viewtide(&format!("plan --json {args}")).run().ok().json()
}

fn sent(plan: &Value) -> [u64; 3] {
    ["created", "updated", "deleted"].map(|count| plan["views"][0]["diff"][count].as_u64().unwrap())
}

#[test]
fn plan_shows_the_very_sql_that_sync_then_runs_and_its_cost_without_starting_a_job() {
    let world = world();
    let server = serve(&world, &["a 1 1", "b 1 2"]);
    server.set(|rules| rules.bytes_estimated = 1 << 40);
    for (args, pull_from, new_topics) in
        [("", None, 2), ("", Some("2025-01-02"), 0), ("--from 2025-01-01", Some("2025-01-01"), 0), ("--full", None, 0)]
    {
        server.forget_requests();
        let plan = plan(&world, args);
        assert!(server.requests(Call::Insert).is_empty());
        // A pull of every row needs no census.
        let cost = if pull_from.is_some() { 12.5 } else { 6.25 };
        assert_eq!((&plan["cost_usd"], &plan["views"][0]["pull_from"]), (&json!(cost), &json!(pull_from)), "{args}");
        assert_eq!(plan["topics_to_create"].as_array().unwrap().len(), new_topics);
        world.sync_with(args).ok();
        let planned: Vec<_> = plan["views"][0]["queries"].as_array().unwrap().iter().map(|it| &it["sql"]).collect();
        let run: Vec<_> = server.requests(Call::Insert).into_iter().map(|job| job.sql).collect();
        assert_eq!(json!(planned), json!(run), "{args}");
    }
    world.config("bigquery.max_bytes_per_run = '512 GiB'\nviews.t.latest_by = 'n'");
    let said =
        ["columns or settings have changed", "defeats pruning", "over the 512.0 GiB", "1.0 TiB ($6.25)", "$6.25 a TiB"];
    world.viewtide("plan").run().ok().says(&said);
}

#[test]
fn diff_counts_what_sync_then_sends_and_leaves_no_topic_schema_or_state() {
    let world = world();
    let _server = serve(&world, &["a 1 1", "b 1 1", "c 1 1"]);
    let first = plan(&world, "--diff");
    assert_eq!(sent(&first), [3, 0, 0]);
    let subject = format!("{}.t-value", world.name);
    assert_eq!(first["views"][0]["registers"], json!([subject]));
    let (status, _) =
        stack::http(Method::GET, &format!("{}/subjects/{subject}/versions", stack::registry()), None).unwrap();
    assert_eq!(status, 404);
    assert!(!world.topic("t").exists() && !world.topic("viewtide_runs").exists() && !world.path("state").exists());
    world.sync().ok();

    let _server = serve(&world, &["a 1 1", "b 2 2", "d 1 2"]);
    assert_eq!(sent(&plan(&world, "--diff")), [1, 1, 1]);
    assert_eq!(sent(&plan(&world, "--diff --resend")), [1, 2, 1]);
    fs::rename(world.path("state"), world.path("kept")).unwrap();
    assert_eq!(sent(&plan(&world, "--diff")), [1, 1, 1], "a host with no state reads the topic");
    fs::rename(world.path("kept"), world.path("state")).unwrap();
    assert_eq!(world.sync().ok().report("t").sent(), (1, 1, 1));
}

#[test]
fn a_sync_with_an_open_transaction_still_commits_after_plan_and_check() {
    let world = world();
    world.sql("CREATE TABLE t AS SELECT 'a' AS id, 1 AS n, $D1 AS _changed_at");
    world.sync().ok();
    world.sql("INSERT INTO t VALUES ('b', 1, $D2)");
    let before = world.topic("t").log_ends()[0];
    let mut paused = world.viewtide("sync --json").pause_at("committing");
    paused.wait_until("its record is in the log", |_| world.topic("t").log_ends()[0] > before);

    assert_eq!(sent(&plan(&world, "--diff")), [1, 0, 0], "an uncommitted record counts for nothing");
    world.viewtide("check").run().ok();
    assert_eq!(paused.resume().wait().ok().report("t").sent(), (1, 0, 0));
    world.assert_mirrors("t");
}

#[test]
fn plan_works_with_bigquery_alone_and_says_so() {
    let world = world();
    let _server = serve(&world, &["a 1 1", "b 1 1"]);
    world.unset("kafka");
    world.unset("registry");
    for (kafka, cause) in [("", "has no [kafka] table"), ("kafka.brokers = '127.0.0.1:1'", "cannot reach Kafka")] {
        world.config(kafka);
        let plan = world.viewtide("plan --diff --json").run().ok().says(&["with BigQuery alone", cause]).json();
        assert_eq!((sent(&plan), &plan["topics_to_create"]), ([2, 0, 0], &Value::Null));
    }
}

#[test]
fn schemas_writes_the_text_that_a_run_registers() {
    let world = world();
    let _server = serve(&world, &["a 1 1"]);
    world.config("views.t.key = ['id', 'n']\nviews.plain = { source = 't', key = 'id', value_format = 'json' }");
    world.viewtide("schemas --out avro").run().ok().says(&["published as JSON"]);
    assert_eq!(fs::read_dir(world.path("avro")).unwrap().count(), 2);
    world.sync_with("t").ok();
    let event = world.topic("t").events().remove(0);
    for (part, framed) in [("key", event.key_bytes), ("value", event.value_bytes.unwrap())] {
        let file = fs::read_to_string(world.path(&format!("avro/{}.t-{part}.avsc", world.name))).unwrap();
        assert_eq!(file, avro::schema_text(&framed));
    }
}

#[test]
fn the_completion_script_is_valid_and_needs_no_config() {
    let world = World::new();
    fs::write(world.path("script"), world.viewtide("completions bash").run().ok().says(&["--allow-deletes"]).stdout)
        .unwrap();
    assert!(std::process::Command::new("bash").arg("-n").arg(world.path("script")).status().unwrap().success());
}
