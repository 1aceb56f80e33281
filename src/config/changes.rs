//! Resolves a view's changes topic from `changes`, `changes_topic` and `changes_retention`.

use std::time::Duration;

use super::problem::{Position, Result};
use super::setting::value;
use super::topic::TopicNames;
use super::view_table::ViewTable;
use crate::model::{TopicSpec, View};

const DEFAULT_RETENTION: Duration = Duration::from_secs(30 * 86_400);
/// A setting of `topic_config` with one of these in its name says how long the data topic keeps records.
const DATA_TOPIC_ONLY: [&str; 3] = ["retention", "compaction", "cleanable"];

pub(super) fn resolve(
    view: &View,
    header: Position,
    own: &ViewTable,
    defaults: &ViewTable,
    topics: &mut TopicNames,
) -> Result<Option<TopicSpec>> {
    let Some(is_on) = value(&own.changes).or(value(&defaults.changes)) else {
        refuse_idle_settings(own)?;
        return Ok(None);
    };
    if !is_on {
        return Ok(None);
    }
    let name = topics.claim_changes(view, header, own.changes_topic.as_ref())?;
    let retention = value(&own.changes_retention).or(value(&defaults.changes_retention));
    let retention_ms = match retention.unwrap_or(Some(DEFAULT_RETENTION)) {
        Some(retention) => retention.as_millis().max(1).to_string(),
        None => "-1".to_owned(),
    };
    let mut config = view.topic.config.clone();
    config.retain(|key, _| !DATA_TOPIC_ONLY.iter().any(|word| key.contains(word)));
    config.insert("cleanup.policy".to_owned(), "delete".to_owned());
    config.insert("retention.ms".to_owned(), retention_ms);
    Ok(Some(TopicSpec { name, partitions: view.topic.partitions, config }))
}

/// Someone who sets these and forgets `changes` would wait for records that never come.
fn refuse_idle_settings(own: &ViewTable) -> Result<()> {
    let topic = own.changes_topic.as_ref().map(|setting| setting.position);
    let retention = own.changes_retention.as_ref().map(|setting| setting.position);
    let Some(position) = topic.or(retention) else { return Ok(()) };
    Err(position.invalid("has no effect without `changes`").remedy("add changes = true, or remove it"))
}
