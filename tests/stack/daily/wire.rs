//! What consumers find on the cluster: topics, headers and run records.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::Scene;
use crate::support::emulator::items;

#[test]
fn topics_are_created_compacted_with_a_week_for_slow_consumers() {
    let scene = Scene::new(&["plain", "tuned"], "a=1@1");
    scene.unset("defaults.partitions");
    scene.config(
        "[views.tuned]
         partitions = 3
         topic_config = { 'delete.retention.ms' = '9000000', 'segment.ms' = '8000000', 'no.such.setting' = '1' }",
    );
    let run = scene.sync().ok();
    let (plain, tuned, runs) = (scene.topic("plain"), scene.topic("tuned"), scene.topic("viewtide_runs"));
    let mut settings = json!({
        "cleanup.policy": "compact",
        "delete.retention.ms": "604800000",
        "min.compaction.lag.ms": "604800000",
        "max.compaction.lag.ms": "1209600000",
    });
    assert_eq!((plain.partitions(), &json!(plain.settings())), (6, &settings));
    (settings["delete.retention.ms"], settings["segment.ms"]) = ("9000000".into(), "8000000".into());
    assert_eq!((tuned.partitions(), &json!(tuned.settings())), (3, &settings));
    assert!(run.report("tuned").warnings.concat().contains("no.such.setting"), "{run:?}");
    assert_eq!(runs.settings()["cleanup.policy"], "compact");
}

#[test]
fn each_record_tells_its_op_run_source_and_the_time_it_was_produced() {
    let (scene, started) = (Scene::new(&["t"], "a=1@1 b=1@1"), Timestamp::now().as_millisecond());
    let first = scene.sync().ok().json()["run"].take();
    scene.put("t", "a=2@2 c=1@2");
    scene.remove("t", "b");
    let second = scene.sync().ok().json()["run"].take();
    assert_ne!(first, second);

    assert_eq!(scene.topic("t").ops(), ["r a", "u a", "r b", "d b", "c c"]);
    for mut event in scene.topic("t").events() {
        let digits = event.headers.remove("viewtide.fingerprint").map(|text| text.strip_prefix("1:").unwrap().len());
        assert_eq!(digits, event.value_bytes.is_some().then_some(32));
        let run = if event.op() == "r" { &first } else { &second };
        let source = format!("test-project.{}.t", scene.name);
        let expected = json!({"viewtide.op": event.op(), "viewtide.run": run, "viewtide.source": source});
        assert_eq!(json!(event.headers), expected);
        assert!((started..=Timestamp::now().as_millisecond()).contains(&event.timestamp_ms));
    }
}

#[test]
fn every_finished_run_is_announced_as_its_schema_says_also_when_nothing_changed() {
    let scene = Scene::new(&["t"], "");
    scene.fill("t", 0..20, 1);
    let runs = [scene.sync().ok().json(), scene.sync().ok().json()];
    scene.fill("t", 0..1, 2);
    scene.sync().exits(1);

    let records = scene.topic("viewtide_runs").events();
    assert_eq!(records.len(), 2, "a failed run is not announced");
    for (record, run) in records.iter().zip(&runs) {
        assert_fits_the_schema(&record.value);
        assert_eq!(record.key, scene.topic("t").name);
        assert_eq!((&record.value["run"], &record.value["keys"]), (&run["run"], &json!(20)));
        assert!(record.value["topic_id"].is_string());
        run["views"][0].as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&record.value[name], value));
    }
    let mut events = scene.topic("t").events();
    events.sort_by_key(|event| event.offset);
    let last: BTreeMap<_, _> = events.iter().map(|event| (event.partition.to_string(), event.offset)).collect();
    assert_eq!((&records[0].value["offsets"], &records[1].value["offsets"]), (&json!(last), &json!({})));
}

fn assert_fits_the_schema(record: &Value) {
    let schema: Value = include_str!("../../../schemas/run-record.schema.json").parse().unwrap();
    for name in items(&schema["required"]) {
        assert!(record.get(name.as_str().unwrap()).is_some(), "{name} is missing from {record}");
    }
    for (name, value) in record.as_object().unwrap() {
        let ty = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
            _ if value.is_u64() => "integer",
            _ => "something else",
        };
        let allowed = &schema["properties"][name]["type"];
        assert!(allowed == ty || items(allowed).contains(&ty.into()), "{name} is {value}, not {allowed}");
    }
    record["finished_at"].as_str().unwrap().parse::<Timestamp>().unwrap();
}
