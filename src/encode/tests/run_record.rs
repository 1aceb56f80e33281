use serde_json::{Value, json};

use super::support::*;
use crate::model::Timestamps;
use crate::model::{Recovery, Report, RunRecord, Status, TopicContract};

const SCHEMA: &str = include_str!("../../../schemas/run-record.schema.json");

/// A run record with every optional field set to `optional`.
fn record(optional: Option<String>) -> Value {
    let report = Report {
        watermark_before: optional.clone(),
        watermark: optional.clone(),
        hold: optional.clone(),
        error: optional.clone(),
        ..Report::default()
    };
    let contract = TopicContract::new(&view_of(&[], Timestamps::Micros), None, 1);
    json!(RunRecord {
        run: "r".into(),
        report,
        changes_offsets: optional.iter().map(|_| ("0".into(), 3)).collect(),
        topic_id: optional,
        offsets: [("0".into(), 7)].into(),
        finished_at: jiff::Timestamp::UNIX_EPOCH,
        keys: 1,
        recovery: Recovery { contract, reached: vec![8], columns: Vec::new(), layout: None, peaks: Vec::new() },
    })
}

fn names(object: &Value) -> Vec<&String> {
    object.as_object().unwrap().keys().collect()
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[test]
fn the_published_schema_describes_the_run_record() {
    let schema = SCHEMA.parse::<Value>().unwrap();
    let with_optional_fields = record(Some("x".into()));
    let without_optional_fields = record(None);
    assert_eq!(names(&schema["properties"]), names(&with_optional_fields));
    // The records that earlier releases left on the topic lack these two, and must still be valid.
    let mut required = names(&without_optional_fields);
    required.retain(|name| !["censused", "updates_held"].contains(&name.as_str()));
    assert_eq!(schema["required"], json!(required));
    for name in names(&with_optional_fields) {
        let ty = type_of(&with_optional_fields[name]);
        let expected =
            if without_optional_fields.get(name) == Some(&Value::Null) { json!([ty, "null"]) } else { json!(ty) };
        assert_eq!(schema["properties"][name]["type"], expected, "{name}");
    }
    assert_eq!(schema["properties"]["status"]["enum"], json!([Status::Ok, Status::Attention, Status::Failed]));
}
