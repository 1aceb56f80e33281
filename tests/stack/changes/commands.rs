//! `check`, `plan`, `schemas` and `tail` on a view with a changes topic.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::judge::*;
use crate::logins::{grant_all_but, sasl};
use crate::support::secured::{Acl, BROKER, PASSWORD};
use crate::support::{Scene, World, avro, stack};

/// `check` runs SQL that only the emulator knows.
fn world() -> World {
    let world = World::new();
    world.sql("CREATE TABLE t AS SELECT 'a' AS id, 1 AS n, DATE '2026-01-01' AS _changed_at");
    world.set("views.t = { key = ['id', 'n'], partitions = 2, changes = true }");
    world
}

#[test]
fn plan_and_schemas_show_the_topic_and_the_subjects_that_a_run_then_uses() {
    let scene = Scene::new(&["t"], "a=1@1");
    scene.config("views.t = { key = ['id', 'part'] }");
    scene.sync().ok();
    scene.config("views.t = { key = ['id', 'part'], changes = true }");
    let topic = changes_topic(&scene, "t");
    let plan = || scene.viewtide("plan --json").run().ok().json();
    let subjects = [format!("{}-key", topic.name), format!("{}-value", topic.name)];
    let planned = plan();
    assert_eq!(planned["topics_to_create"], json!([topic.name]));
    assert_eq!(planned["views"][0]["registers"], json!(subjects));
    assert!(!topic.exists());

    scene.viewtide("schemas").run().ok();
    scene.put("t", "a=2@2");
    scene.sync().ok();
    let event = topic.events().remove(0);
    for (subject, bytes) in subjects.iter().zip([event.key_bytes, event.value_bytes.unwrap()]) {
        let written = fs::read_to_string(scene.path(&format!("schemas/{subject}.avsc"))).unwrap();
        let url = format!("{}/subjects/{subject}", stack::registry());
        let (_, found) = stack::http(Method::POST, &url, Some(&json!({ "schema": written }))).unwrap();
        assert_eq!(found["id"], json!(avro::schema_id(&bytes)), "{subject}");
    }
    let planned = plan();
    assert_eq!([&planned["topics_to_create"], &planned["views"][0]["registers"]], [&json!([]); 2]);
}

#[test]
fn check_plan_and_sync_refuse_the_same_changes_topics() {
    let world = world();
    let topic = changes_topic(&world, "t");
    world.viewtide("check").run().ok();
    assert!(!topic.exists());

    for (partitions, policy, texts) in [
        (2, "compact,delete", ["has cleanup.policy=compact,delete", "--add-config cleanup.policy=delete"]),
        (3, "delete", ["has 3 partitions, and its data topic 2", "`changes_topic`"]),
    ] {
        topic.create(partitions, &[("cleanup.policy", policy)]);
        let problems = world.viewtide("check --json").run().exits(1).says(&texts).json()["problems"].take();
        assert_eq!(problems.as_array().unwrap().len(), 1, "{problems:#}");
        world.viewtide("plan").run().exits(1).says(&texts);
        world.sync().exits(1).report("t").assert_failed(&texts);
        topic.delete();
    }
    assert!(world.topic("t").events().is_empty());

    topic.create(2, &[("cleanup.policy", "delete"), ("retention.ms", "60000")]);
    world.viewtide("check").run().ok().says(&["`changes_retention`", "--add-config retention.ms=2592000000"]);
}

#[test]
fn check_and_sync_refuse_an_envelope_that_its_subject_does_not_accept() {
    let world = world();
    let subject = format!("{}-value", changes_topic(&world, "t").name);
    let url = |path: &str| format!("{}/{path}", stack::registry());
    stack::http(Method::POST, &url(&format!("subjects/{subject}/versions")), Some(&json!({"schema": "\"long\""})))
        .unwrap();
    stack::http(Method::PUT, &url(&format!("config/{subject}")), Some(&json!({"compatibility": "FULL"}))).unwrap();
    world.viewtide("check").run().exits(1).says(&[&subject, "incompatible"]);
    world.sync().exits(1).report("t").assert_failed(&[&subject]);
    assert!(world.topic("t").events().is_empty());
}

#[test]
fn a_changes_topic_outside_the_prefix_needs_its_own_acls() {
    let world = world();
    let name = format!("{}-news", world.name);
    world.set(&format!("views.t.changes_topic = '{name}'"));
    grant_all_but(&world, None);
    sasl(&world, "PLAIN", PASSWORD);
    world.viewtide("check").run().exits(1).says(&["not authorized", &name]);

    BROKER.grant(&name, &[Acl::Create, Acl::DescribeConfigs, Acl::Read]);
    world.sync().ok();
    world.viewtide("check").run().exits(1).says(&[&format!("not authorized to write the topic {name}")]);
    world.sql("UPDATE t SET n = 2, _changed_at = DATE '2026-01-02' WHERE TRUE");
    let report = world.sync().exits(1).report("t");
    report.assert_failed(&["not authorized to write", &format!("or its changes topic {name}"), "Write on the topic"]);
    assert_eq!(report.sent(), (0, 0, 0));

    BROKER.grant(&name, &[Acl::Write]);
    world.viewtide("check").run().ok();
    assert_eq!(world.sync().ok().report("t").sent(), (1, 0, 1));
}

fn json_lines(output: &str) -> Vec<Value> {
    output.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn tail_describes_each_change_or_prints_its_envelope() {
    let scene = scene("F-1=1@1 F-2=1@1");
    scene.config("defaults.partitions = 1\nviews.quiet = { source = 't', changes = false }");
    scene.viewtide("tail avro --changes").run().exits(1).says(&["avro.changes does not exist"]);
    scene.edit("UPDATE t SET note = 'open'");
    scene.sync().ok();
    scene.edit("UPDATE t SET note = 'fixed' || char(27), n = 2, _changed_at = '2025-01-02' WHERE id = 'F-1'");
    scene.sync().ok();
    scene.remove("t", "F-2");
    scene.sync().ok();
    scene.put("t", "F-3=1@3");
    scene.sync().ok();

    let tail = |args: &str| scene.viewtide(&format!("tail --changes {args}")).run().ok().stdout;
    for view in FORMATS {
        let text = tail(view);
        let lines = Vec::from_iter(text.lines());
        assert!(lines[0].starts_with("F-1  note: open -> fixed") && lines[0].ends_with(", n: 1 -> 2"), "{text}");
        assert!(!text.contains('\u{1b}'));
        assert_eq!(lines[1..], ["F-2  deleted", "F-3  created"]);
        let printed = json_lines(&tail(&format!("{view} --json")));
        assert_eq!(Vec::from_iter(printed.iter().map(|it| it["value"].clone())), envelopes(&scene, view));
    }
    assert_eq!(tail("--key F-2"), "avro  F-2  deleted\njson  F-2  deleted\n");
    scene.viewtide("tail quiet --changes").run().exits(2).says(&["set changes = true under [views.quiet]"]);
}

#[test]
fn tail_reads_the_runs_topic_and_the_groups_topic() {
    let scene = scene("a=1@1");
    scene.viewtide("tail --groups").run().exits(2).says(&["in a group"]);
    scene.config("groups = { both.views = ['avro', 'json'], one.views = ['json'] }");
    scene.viewtide("tail --runs").run().exits(1).says(&["viewtide_runs does not exist"]);
    let runs = [(); 2].map(|()| scene.sync().ok().json()["run"].take());

    let tail = |args: &str, field: &str| {
        let events = json_lines(&scene.viewtide(&format!("tail {args}")).run().ok().stdout);
        Vec::from_iter(events.iter().map(|event| event["value"][field].clone()))
    };
    assert_eq!(tail("--runs", "run").len(), 4);
    assert_eq!(tail("avro --runs", "run"), runs);
    assert_eq!(tail("avro --runs --fold", "run"), runs[1..]);
    assert_eq!(tail("--groups", "batch").len(), 4);
    assert_eq!(tail("avro --groups", "batch"), [1, 2]);
}
