//! `check`: every problem at once, each once, and no trace left.

use std::fs;

use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::logins::{grant_all_but, sasl};
use crate::support::World;
use crate::support::emulator::table;
use crate::support::scripted::{Call, Fault};
use crate::support::secured::{Acl, BROKER, PASSWORD, registry_gate};
use crate::support::topic::{Foreign, TIMEOUT};

const CLOSED_PORT: &str = "127.0.0.1:1";

/// Some finding of this list is about these views and has each of these texts.
#[track_caller]
fn assert_finds(findings: &Value, views: &[&str], texts: &[&str]) {
    let is_it = |finding: &Value| {
        let text = ["message", "detail", "remedy"].map(|part| finding[part].as_str().unwrap_or_default()).join("\n");
        finding["views"] == json!(views) && finding["remedy"].is_string() && texts.iter().all(|it| text.contains(it))
    };
    assert!(findings.as_array().unwrap().iter().any(is_it), "expected {texts:?} of {views:?} in {findings:#}");
}

/// These views, each with two partitions and the one row `a`.
fn world_with(views: &[&str]) -> World {
    let world = World::new();
    world.sql(&table("t", "id, _changed_at", &["'a', $D1"]));
    world.set("defaults = { key = 'id', partitions = 2 }");
    for view in views {
        world.set(&format!("views.{view}.source = 't'"));
    }
    world
}

#[test]
fn every_problem_is_reported_at_once_with_its_remedy_and_nothing_is_created() {
    let world = World::new();
    world.sql(&table(
        "t",
        "asset_id, owner_id, secret_id, maybe, _changed_at, ref",
        &[
            "'a', 'x', 's1', NULL, NULL, 1.5",
            "'a', 'y', 's2', 'm', DATE '2099-01-01', 2.5",
            "'b', 'x', 's3', 'n', $D1, 3.5",
        ],
    ));
    world.config(
        "ready_when = 'SELECT 1'
         defaults.exclude_columns = 'secret_id'
         [views]
         twice = { source = 't', key = 'asset_id' }
         nulls = { source = 't', key = 'maybe' }
         typo = { source = 't', key = 'aset_id' }
         broken = { source = 't', key = 'ref', filter = 'no_such_column' }
         expiring = { source = 't', key = 'ref', topic = '$DATASET.expiring' }
         gone.key = 'id'",
    );
    world.topic("expiring").create(1, &[("cleanup.policy", "delete")]);
    let checked = world.viewtide("check --json").run().exits(1).json();
    let (problems, advice) = (&checked["problems"], &checked["advice"]);
    assert_finds(problems, &[], &["`ready_when` must give one BOOL"]);
    assert_finds(problems, &["twice"], &["not unique", "\"a\"", r#"key = ["asset_id", "owner_id"] is unique today"#]);
    assert_finds(problems, &["nulls"], &["NULL in 1 row", "on_bad_row"]);
    assert_finds(problems, &["typo"], &["did you mean asset_id?"]);
    assert_finds(problems, &["broken"], &["no_such_column"]);
    assert_finds(problems, &["expiring"], &["cleanup.policy=delete"]);
    assert_finds(problems, &["gone"], &["did not find"]);
    assert_eq!(problems.as_array().unwrap().len(), 7, "{problems:#}");
    assert_finds(advice, &["twice", "nulls", "expiring"], &["_changed_at, is NULL in 1 row"]);
    assert_finds(advice, &["twice", "nulls", "expiring"], &["2099-01-01, in the future"]);
    assert!(!world.topic("twice").exists() && !world.topic("viewtide_runs").exists() && !world.path("state").exists());
}

#[test]
fn check_refuses_what_sync_refuses_of_a_topic_in_use() {
    const VIEWS: [&str; 4] = ["grown", "rekeyed", "retyped", "shared"];
    let world = World::new();
    world.sql(&table("t", "id, other, n, _changed_at", &["'a', 'b', 1, $D1"]));
    world.set("defaults = { key = 'id', partitions = 1, exclude_columns = [] }");
    for view in VIEWS {
        let hidden = if view == "retyped" { "[]" } else { "'n'" };
        world.set(&format!("views.{view} = {{ source = 't', exclude_columns = {hidden} }}"));
    }
    world.sync().ok();
    world.viewtide("check -v").run().ok().says(&["Kafka offers transactions", "No problems."]);

    world.topic("grown").grow_to(2);
    world.config("views.rekeyed.key = 'other'");
    world.sql(&table("t", "id, other, n, _changed_at", &["'a', 'b', 'one', $D1"]));
    world.topic("shared").produce("z", Some(b"foreign"));
    let problems = world.viewtide("check --json").run().exits(1).json()["problems"].take();
    let refused = world.sync().exits(1);
    for view in VIEWS {
        assert_finds(&problems, &[view], &[refused.report(view).error.unwrap().lines().next().unwrap()]);
    }
}

#[test]
fn a_service_that_is_down_or_a_role_that_is_missing_is_one_problem_for_all_views() {
    let world = World::new();
    world.sql(&table("t", "id, _changed_at", &["'a', $D1"]));
    let server = world.strict();
    server.set(|rules| rules.storage_role = false);
    fs::write(world.path("file"), "").unwrap();
    world.set("defaults.key = 'id'\nviews = { a.source = 't', b.source = 't', c.source = 't' }");
    world.config(&format!(
        "state_dir = 'file/state'
         bigquery = {{ scratch_dataset = 'scratch', max_bytes_per_run = '25 MiB' }}
         kafka.brokers = '{CLOSED_PORT}'
         registry.url = 'http://{CLOSED_PORT}'"
    ));
    server.set(|rules| rules.bytes_billed = 0);
    server.always(|request| request.sql.starts_with("CREATE TABLE"), Fault::Error(403, "accessDenied"));
    let checked = world.viewtide("check --json").run().exits(1).says(&["c: key (id) is unique"]).json();
    for text in ["cannot keep state", "reach Kafka", "reach the schema registry", "dataEditor", "max_bytes_per_run"] {
        assert_finds(&checked["problems"], &[], &[text]);
    }
    assert_eq!(checked["problems"].as_array().unwrap().len(), 5, "{checked:#}");
    assert_finds(&checked["advice"], &[], &["Storage Read", "readSessionUser"]);

    world.config("");
    server.always(|request| request.call == Call::DryRun, Fault::Error(403, "accessDenied"));
    let problems = world.viewtide("check --json").run().exits(1).json()["problems"].take();
    assert_eq!(problems.as_array().unwrap().len(), 1, "{problems:#}");
    assert_finds(&problems, &["a", "b", "c"], &["dataViewer"]);
}

#[test]
fn a_topic_that_differs_from_the_config_gets_advice_with_the_command_that_mends_it() {
    let world = world_with(&["edited", "by_hand"]);
    world.topic("by_hand").create(2, &[("delete.retention.ms", "0")]);
    world.sync().ok();
    world.config("views.edited = { partitions = 3, topic_config = { 'segment.ms' = 3600000 } }");
    let advice = world.viewtide("check --json").run().ok().json()["advice"].take();
    let command = |view, settings| format!("--alter --topic {} --add-config {settings}`", world.topic(view).name);
    assert_finds(&advice, &["edited"], &["`partitions` is 3", "set partitions = 2"]);
    assert_finds(
        &advice,
        &["edited"],
        &["segment.ms is 604800000, not 3600000", &command("edited", "segment.ms=3600000")],
    );
    let settings = "delete.retention.ms=604800000,min.compaction.lag.ms=604800000,max.compaction.lag.ms=1209600000";
    assert_finds(&advice, &["by_hand"], &["delete.retention.ms is 0", "misses deletes", &command("by_hand", settings)]);
    assert_eq!(advice.as_array().unwrap().len(), 3, "{advice:#}");

    world.config("views.edited.topic_config = { 'segment.ms' = 3600000 }");
    world.topic("edited").alter(&[("segment.ms", "3600000")]);
    world.topic("by_hand").alter(&Vec::from_iter(settings.split(',').map(|pair| pair.split_once('=').unwrap())));
    assert_eq!(world.viewtide("check --json").run().ok().json()["advice"], json!([]));
}

#[test]
fn another_producers_open_transaction_is_named() {
    let world = world_with(&["t"]);
    world.sync().ok();
    let topic = world.topic("t");
    let foreign = topic.produce_uncommitted(&[Foreign { key: b"z", partition: Some(1), ..Foreign::default() }]);
    let offset = topic.log_ends()[1] - 1;
    let problems = world.viewtide("check --json").run().exits(1).json()["problems"].take();
    let place = format!("offset {offset} of partition 1");
    assert_finds(&problems, &["t"], &["another producer has an open transaction", &place, "describe-producers"]);

    foreign.abort_transaction(TIMEOUT).unwrap();
    assert_eq!(topic.ops(), ["r a"]);
    world.viewtide("check").run().ok();
    world.sync().ok();
}

#[test]
fn a_missing_right_to_read_or_write_an_existing_topic_is_a_problem() {
    for (lacking, remedy) in [(Acl::Read, "Read on the topic"), (Acl::Write, "Write on the topic")] {
        let world = world_with(&["t"]);
        grant_all_but(&world, Some(lacking));
        sasl(&world, "PLAIN", PASSWORD);
        world.viewtide("check").run().ok().says(&["may read and write a topic only once that exists"]);

        BROKER.create_topic(&world.topic("t").name, 2);
        BROKER.create_topic(&world.topic("viewtide_runs").name, 1);
        let problems = world.viewtide("check --json").run().exits(1).json()["problems"].take();
        assert_finds(&problems, &["t"], &[remedy]);
        assert_finds(&problems, &[], &["viewtide_runs", remedy]);
        assert_eq!(problems.as_array().unwrap().len(), 2, "{problems:#}");

        grant_all_but(&world, None);
        world.viewtide("check").run().ok();
        world.sync().ok();
    }
}

#[test]
fn a_registration_that_cannot_be_tried_is_announced() {
    let world = world_with(&["t"]);
    world.config(&format!("registry = {{ url = '{}', token = 'abcd' }}", registry_gate("Bearer abcd", true)));
    let advice = world.viewtide("check --json").run().ok().json()["advice"].take();
    assert_finds(&advice, &["t"], &["the next run registers a schema"]);
    world.sync().ok();
    assert_eq!(world.viewtide("check --json").run().ok().json()["advice"], json!([]));
}

#[test]
fn a_source_that_is_not_ready_is_a_problem() {
    let world = world_with(&["t"]);
    world.config("ready_when = 'SELECT FALSE'");
    let problems = world.viewtide("check --json").run().exits(1).json()["problems"].take();
    assert_finds(&problems, &[], &["the source is not ready", "no run starts until it is"]);
}

#[test]
fn a_topics_folder_that_a_run_cannot_use_is_a_problem_and_a_run_in_progress_is_named() {
    let world = world_with(&["file", "lock"]);
    let folder = |view| world.path("state").join(world.topic(view).name);
    fs::create_dir_all(folder("lock").join("run.lock")).unwrap();
    fs::write(folder("file"), "").unwrap();
    let problems = world.viewtide("check --json").run().exits(1).json()["problems"].take();
    assert_finds(&problems, &["file"], &["cannot keep state", "not a directory"]);
    assert_finds(&problems, &["lock"], &["cannot keep state", "run.lock"]);
    assert!(world.sync().exits(1).reports().iter().all(|report| report.status == "failed"));

    fs::remove_dir_all(world.path("state")).unwrap();
    world.viewtide("check").file_size_limit(16).run().exits(1).says(&["cannot keep state", "free space"]);

    let running = world.viewtide("sync lock").pause_at("censused");
    let advice = world.viewtide("check --json").run().ok().json()["advice"].take();
    assert_finds(&advice, &["lock"], &["another run is using", &format!("process {}", running.id())]);
    running.resume().wait().ok();
}
