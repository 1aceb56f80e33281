//! A change record as one line for a person, such as `F-0001  status: open -> fixed`.

use serde_json::Value;

use crate::commands::tail::{Event, key_text};

pub(super) fn change_line(event: &Event) -> String {
    let what = match &event.value {
        Some(envelope) => describe(envelope),
        None => format!("cannot be decoded: {}", event.error.as_deref().unwrap_or_default()),
    };
    format!("{}  {what}", key_text(&event.key))
}

fn describe(envelope: &Value) -> String {
    match envelope["op"].as_str() {
        Some("c") => "created".to_owned(),
        Some("d") => "deleted".to_owned(),
        Some("u") => describe_update(envelope),
        _ => "is no change record".to_owned(),
    }
}

fn describe_update(envelope: &Value) -> String {
    let mut transitions = Vec::new();
    for name in envelope["changed"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        let before = if envelope["before"].is_null() { "?".to_owned() } else { show(&envelope["before"][name]) };
        transitions.push(format!("{name}: {before} -> {}", show(&envelope["after"][name])));
    }
    if transitions.is_empty() { "updated".to_owned() } else { transitions.join(", ") }
}

/// Text stands without quotes, unless it could then be misread.
fn show(value: &Value) -> String {
    let Some(text) = value.as_str() else { return value.to_string() };
    let is_special = ["", "null", "?"].contains(&text) || text.trim() != text || text.starts_with('"');
    if is_special || text.contains(", ") || text.contains("->") { value.to_string() } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_update_shows_each_changed_column_and_quotes_only_what_could_be_misread() {
        let before = json!({"a": "in review", "b": null, "c": "x, y", "same": 1});
        let after = json!({"a": "", "b": "null", "c": [1], "same": 1});
        let envelope = json!({"op": "u", "before": before, "after": after, "changed": ["a", "b", "c"]});
        assert_eq!(describe(&envelope), r#"a: in review -> "", b: null -> "null", c: "x, y" -> [1]"#);
        assert_eq!(describe(&json!({"op": "u", "before": null, "after": {"a": 1}, "changed": ["a"]})), "a: ? -> 1");
    }
}
