//! The published JSON Schema stays true to the record.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::commands::groups::record::{Cutoffs, FinishedView, GroupRecord, GroupStatus};

const SCHEMA: &str = include_str!("../../../../schemas/group-record.schema.json");

#[track_caller]
fn assert_describes(schema: &Value, object: &Value) {
    let names = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!(names(&schema["properties"]), names(object));
    assert_eq!(schema["required"], json!(names(object)));
    for (name, value) in object.as_object().unwrap() {
        let expected = match value {
            Value::Null => json!(["string", "null"]),
            Value::Bool(_) => json!("boolean"),
            Value::Number(_) => json!("integer"),
            Value::String(_) => json!("string"),
            Value::Array(_) => json!("array"),
            Value::Object(_) => json!("object"),
        };
        assert_eq!(schema["properties"][name]["type"], expected, "{name}");
    }
}

#[test]
fn the_published_schema_describes_the_group_record() {
    let view = FinishedView {
        topic: "gold.a".into(),
        run: "r".into(),
        watermark: None,
        finished_at: Timestamp::UNIX_EPOCH,
        offsets: [(0, 7)].into(),
        changes_offsets: [].into(),
    };
    let record = json!(GroupRecord {
        group: "g".into(),
        batch: 1,
        status: GroupStatus::Waiting,
        waiting_for: vec!["b".into()],
        views: [("a".into(), view)].into(),
        recovery: Cutoffs::default(),
    });
    let schema = SCHEMA.parse::<Value>().unwrap();
    assert_describes(&schema, &record);
    assert_describes(&schema["properties"]["views"]["additionalProperties"], &record["views"]["a"]);
    assert_eq!(record["views"]["a"]["offsets"], json!({ "0": 7 }));
    assert_eq!(schema["properties"]["status"]["enum"], json!([GroupStatus::Complete, GroupStatus::Waiting]));
}
