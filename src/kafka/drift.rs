//! Advice on an existing topic that differs from what the config would create. A run never alters a topic.

use super::description::{
    DELETE_RETENTION, MAX_COMPACTION_LAG, MIN_COMPACTION_LAG, NEW_TOPIC_DEFAULTS, TopicDescription,
};
use crate::model::{Error, TopicSpec};

pub(super) fn advice(spec: &TopicSpec, topic: &TopicDescription, brokers: &str) -> Vec<Error> {
    let unapplied = unapplied_config(spec, topic, brokers, "`topic_config`");
    let advice = [other_partitions(spec, topic), unapplied, weak_defaults(spec, topic, brokers)];
    advice.into_iter().flatten().collect()
}

/// A changes topic's other settings, such as its size limit, may well differ from its data topic's.
pub(super) fn changes_advice(spec: &TopicSpec, topic: &TopicDescription, brokers: &str) -> Option<Error> {
    let mut wanted = spec.clone();
    wanted.config.retain(|key, _| key == "retention.ms");
    unapplied_config(&wanted, topic, brokers, "`changes_retention`")
}

fn other_partitions(spec: &TopicSpec, topic: &TopicDescription) -> Option<Error> {
    let actual = topic.partitions;
    if actual == spec.partitions as usize {
        return None;
    }
    let fact = format!("`partitions` is {}, but the topic {} has {actual}", spec.partitions, spec.name);
    Some(Error::refused(fact).detail("it applies only to a new topic, since a key must stay on its partition").remedy(
        format!("set partitions = {actual}, or give the view a new `topic` and run `viewtide sync` to fill it"),
    ))
}

/// `setting` is the key of the config that `spec.config` comes from.
fn unapplied_config(spec: &TopicSpec, topic: &TopicDescription, brokers: &str, setting: &str) -> Option<Error> {
    let mut differences = Vec::new();
    let mut changes = Vec::new();
    for (key, wanted) in &spec.config {
        match topic.config.get(key) {
            Some(actual) if is_same_value(actual, wanted) => continue,
            Some(actual) => differences.push(format!("{key} is {actual}, not {wanted}")),
            None => differences.push(format!("{key} is not set")),
        }
        changes.push((key.as_str(), wanted.as_str()));
    }
    if changes.is_empty() {
        return None;
    }
    let fact = format!("the topic {} differs from {setting}, which applies only to a new topic", spec.name);
    let command = alter_command(brokers, &spec.name, &changes);
    Some(Error::refused(fact).detail(differences.join("; ")).remedy(format!("run `{command}`")))
}

/// Covers the settings that viewtide gives a new topic, unless `topic_config` chooses a value.
fn weak_defaults(spec: &TopicSpec, topic: &TopicDescription, brokers: &str) -> Option<Error> {
    let wanted_ms = |key: &str| match spec.config.get(key) {
        Some(value) => value.parse::<i64>().ok(),
        None => topic.setting(key),
    };
    let mut risks = Vec::new();
    let mut changes = Vec::new();
    for (key, default) in NEW_TOPIC_DEFAULTS {
        let Some(actual_ms) = topic.setting::<i64>(key) else { continue };
        let Ok(default_ms) = default.parse::<i64>() else { continue };
        if spec.config.contains_key(key) {
            continue;
        }
        // Kafka refuses a minimum lag above the maximum, so neither lag is advised where it would cross the other.
        let risk = if key == DELETE_RETENTION && (0..default_ms).contains(&actual_ms) {
            "a consumer that is further behind misses deletes"
        } else if key == MIN_COMPACTION_LAG
            && actual_ms < default_ms
            && wanted_ms(MAX_COMPACTION_LAG).is_none_or(|max_ms| max_ms >= default_ms)
        {
            "a consumer that is further behind misses events"
        } else if key == MAX_COMPACTION_LAG
            && actual_ms > default_ms
            && wanted_ms(MIN_COMPACTION_LAG).is_none_or(|min_ms| min_ms <= default_ms)
        {
            "erased values may stay in the log for that long"
        } else {
            continue;
        };
        risks.push(format!("{key} is {actual_ms}, so {risk}"));
        changes.push((key, default));
    }
    if changes.is_empty() {
        return None;
    }
    let fact = format!("the topic {} has weaker settings than viewtide gives a new topic", spec.name);
    let command = alter_command(brokers, &spec.name, &changes);
    let remedy = format!("run `{command}`, or accept the topic's values by writing them in `topic_config`");
    Some(Error::refused(fact).detail(risks.join("; ")).remedy(remedy))
}

/// A broker reports a value in its own spelling, such as `0.5` for `0.50`.
fn is_same_value(actual: &str, wanted: &str) -> bool {
    if let Ok(actual) = actual.parse::<f64>()
        && let Ok(wanted) = wanted.parse::<f64>()
    {
        return actual == wanted;
    }
    actual.replace(' ', "").eq_ignore_ascii_case(&wanted.replace(' ', ""))
}

/// The shell command that sets these on a topic.
pub(super) fn alter_command(brokers: &str, topic: &str, changes: &[(&str, &str)]) -> String {
    let mut settings = Vec::new();
    for (key, value) in changes {
        // Kafka's tool takes a list in brackets.
        settings.push(if value.contains(',') { format!("{key}=[{value}]") } else { format!("{key}={value}") });
    }
    let mut settings = settings.join(",");
    if !settings.chars().all(|c| c.is_ascii_alphanumeric() || "._-=,".contains(c)) {
        settings = format!("'{}'", settings.replace('\'', r"'\''"));
    }
    format!("kafka-configs.sh --bootstrap-server {brokers} --alter --topic {topic} --add-config {settings}")
}
