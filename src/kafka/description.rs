//! A topic's identity and config: what viewtide gives a new topic, and what it requires of an existing one.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use crate::model::{Error, Identity, Result, TopicInfo, TopicSpec, printable};

const CLEANUP_POLICY: &str = "cleanup.policy";
const COMPACT: &str = "compact";
const DELETE: &str = "delete";
pub(super) const DELETE_RETENTION: &str = "delete.retention.ms";
pub(super) const MIN_COMPACTION_LAG: &str = "min.compaction.lag.ms";
pub(super) const MAX_COMPACTION_LAG: &str = "max.compaction.lag.ms";
/// With these, a consumer that is a week behind still sees every event, and an old record is due for compaction within
/// two weeks.
pub(super) const NEW_TOPIC_DEFAULTS: [(&str, &str); 3] =
    [(DELETE_RETENTION, "604800000"), (MIN_COMPACTION_LAG, "604800000"), (MAX_COMPACTION_LAG, "1209600000")];
/// Whatever a topic allows, a batch stays below the 100 MB that brokers and consumers accept in a request by default.
const LARGEST_BATCH: usize = 90 << 20;
// Kafka's own defaults, for a broker that does not report these settings.
const DEFAULT_MAX_MESSAGE_BYTES: usize = 1_048_588;
const DEFAULT_DELETE_RETENTION_MS: i64 = 86_400_000;

#[derive(Clone)]
pub(super) struct TopicDescription {
    pub identity: Identity,
    pub partitions: usize,
    pub config: BTreeMap<String, String>,
}

impl TopicDescription {
    /// Describes a missing topic as a run would create it. It has no identity yet.
    pub(super) fn planned(spec: &TopicSpec) -> Self {
        Self {
            identity: Identity { cluster_id: None, topic_id: None },
            partitions: spec.partitions as usize,
            config: new_topic_config(spec).into_iter().collect(),
        }
    }

    /// The most bytes of keys, values and headers that fit in one batch, however badly they compress.
    pub(super) fn max_record_bytes(&self) -> usize {
        let limit = self.setting("max.message.bytes").unwrap_or(DEFAULT_MAX_MESSAGE_BYTES).min(LARGEST_BATCH);
        // The limit applies to a whole compressed batch, so leave a margin for the framing of the batch and the codec.
        let margin = (160 + limit / 128).min(1024);
        limit.saturating_sub(margin)
    }

    /// What a run needs to know of a view's topic. Fails unless the topic is compacted.
    pub(super) fn info(&self, topic: &str) -> Result<TopicInfo> {
        let policy = self.cleanup_policy();
        if policy != COMPACT {
            return Err(Error::refused(format!("the topic {topic} has cleanup.policy={policy}"))
                .detail("unchanged rows are never sent again, so any retention by time or size would lose them")
                .remedy(format!(
                    "set cleanup.policy=compact, for example with `kafka-configs.sh --alter --topic {topic} \
                     --add-config cleanup.policy=compact`, or give the view another `topic`"
                )));
        }
        Ok(TopicInfo {
            identity: self.identity.clone(),
            partitions: self.partitions,
            tombstone_retention: self.tombstone_retention(),
            max_record_bytes: self.max_record_bytes(),
            max_change_bytes: None,
            warnings: Vec::new(),
        })
    }

    /// Fails unless this topic can serve as the changes topic of a data topic with so many partitions.
    pub(super) fn require_changes_topic(&self, topic: &str, partitions: usize) -> Result<()> {
        let policy = self.cleanup_policy();
        if policy.contains(COMPACT) {
            return Err(Error::refused(format!("the changes topic {topic} has cleanup.policy={policy}"))
                .detail("compaction would remove every change of a key but its last")
                .remedy(format!(
                    "set cleanup.policy=delete, for example with `kafka-configs.sh --alter --topic {topic} \
                     --add-config cleanup.policy=delete`, or give the view another `changes_topic`"
                )));
        }
        if self.partitions != partitions {
            let actual = self.partitions;
            let fact = format!("the changes topic {topic} has {actual} partitions, and its data topic {partitions}");
            return Err(Error::refused(fact)
                .detail("a change record goes to the same partition as its data record")
                .remedy("give the view a new `changes_topic`, which the next run creates with the right number"));
        }
        Ok(())
    }

    /// The warning for a runs topic or a groups topic that is not compacted.
    pub(super) fn expiry_warning(&self, records: &str, topic: &str) -> Option<String> {
        if self.cleanup_policy() == COMPACT {
            return None;
        }
        let policy = printable(self.cleanup_policy());
        Some(format!("{records} expire from {topic}, which has cleanup.policy={policy}; set it to compact"))
    }

    fn tombstone_retention(&self) -> Duration {
        let millis = self.setting(DELETE_RETENTION).unwrap_or(DEFAULT_DELETE_RETENTION_MS);
        // Redpanda reports -1 for a topic whose tombstones are never removed.
        u64::try_from(millis).map_or(Duration::MAX, Duration::from_millis)
    }

    fn cleanup_policy(&self) -> &str {
        self.config.get(CLEANUP_POLICY).map_or("unknown", |policy| policy.trim())
    }

    pub(super) fn setting<T: FromStr>(&self, name: &str) -> Option<T> {
        self.config.get(name)?.parse().ok()
    }
}

/// The config of a new topic, most important first: the cleanup policy, the user's settings, then the defaults.
/// If the broker refuses a combination, it is the later setting that is dropped.
pub(super) fn new_topic_config(spec: &TopicSpec) -> Vec<(String, String)> {
    let is_changes_topic = spec.config.get(CLEANUP_POLICY).is_some_and(|policy| policy == DELETE);
    let policy = if is_changes_topic { DELETE } else { COMPACT };
    let mut config = vec![(CLEANUP_POLICY.to_owned(), policy.to_owned())];
    for (key, value) in &spec.config {
        if key != CLEANUP_POLICY {
            config.push((key.clone(), value.clone()));
        }
    }
    if is_changes_topic {
        return config;
    }
    for (key, value) in NEW_TOPIC_DEFAULTS {
        if !spec.config.contains_key(key) {
            config.push((key.to_owned(), value.to_owned()));
        }
    }
    config
}
