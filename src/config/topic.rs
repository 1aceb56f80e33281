//! Names the topics. Each name must be legal for Kafka, and no two views may share one.

use std::collections::HashMap;

use super::kafka::KafkaTable;
use super::problem::{Position, Result};
use super::setting::Setting;
use super::values::Text;
use crate::model::View;

/// Kafka's limit, less the longest suffix that viewtide adds: that of the transactional id.
pub(super) const MAX_LENGTH: usize = 249 - ".viewtide".len();

pub(super) struct TopicNames {
    prefix: String,
    runs_topic: String,
    /// A description of each topic that is taken, by its [`collision_form`].
    taken: HashMap<String, String>,
}

impl TopicNames {
    pub(super) fn new(kafka: Option<&KafkaTable>, dataset: &str) -> Result<Self> {
        let prefix_setting = kafka.and_then(|table| table.topic_prefix.as_ref());
        let prefix = match prefix_setting {
            Some(setting) => setting.value.clone().unwrap_or_default(),
            None => format!("{dataset}."),
        };
        let mut runs_topic = format!("{prefix}viewtide_runs");
        if let Some(setting) = prefix_setting {
            check_legal(&runs_topic, setting.position, "change `topic_prefix`")?;
        }
        if let Some(setting) = kafka.and_then(|table| table.runs_topic.as_ref()) {
            runs_topic = setting.value.clone();
            check_legal(&runs_topic, setting.position, "change `runs_topic`")?;
        }
        let taken = HashMap::from([(collision_form(&runs_topic), format!("the runs topic {runs_topic}"))]);
        Ok(Self { prefix, runs_topic, taken })
    }

    pub(super) fn runs_topic(&self) -> &str {
        &self.runs_topic
    }

    /// Call this after all views have claimed their topics. `group` is the position of a group that needs the topic.
    pub(super) fn groups_topic(&self, group: Position) -> Result<String> {
        let name = format!("{}viewtide_groups", self.prefix);
        check_legal(&name, group, "change `topic_prefix`")?;
        if let Some(other) = self.taken.get(&collision_form(&name)) {
            let problem = group.error(format!("the groups topic {name} collides with {other}"));
            return Err(problem.remedy("give that topic another name"));
        }
        Ok(name)
    }

    /// Returns the name of a view's topic, and keeps later views from taking it.
    pub(super) fn claim(&mut self, view: &str, header: Position, topic: Option<&Setting<Text>>) -> Result<String> {
        let (name, position) = match topic {
            Some(topic) => (topic.value.clone(), topic.position),
            None => (format!("{}{view}", self.prefix), header),
        };
        let remedy = format!("set another `topic` under [views.{view}]");
        let description = format!("the topic {name} of the view {view}");
        self.take(name, description, position, remedy)
    }

    /// The same for a view's changes topic.
    pub(super) fn claim_changes(
        &mut self,
        view: &View,
        header: Position,
        topic: Option<&Setting<Text>>,
    ) -> Result<String> {
        let (name, position) = match topic {
            Some(topic) => (topic.value.clone(), topic.position),
            None => (format!("{}.changes", view.topic.name), header),
        };
        let remedy = format!("set another `changes_topic` under [views.{}]", view.name);
        let description = format!("the changes topic {name} of the view {}", view.name);
        self.take(name, description, position, remedy)
    }

    fn take(&mut self, name: String, description: String, position: Position, remedy: String) -> Result<String> {
        check_legal(&name, position, &remedy)?;
        if let Some(other) = self.taken.insert(collision_form(&name), description.clone()) {
            return Err(position
                .error(format!("{description} collides with {other}"))
                .detail("each view needs a topic of its own, and names must differ by more than case, '.' and '_'")
                .remedy(remedy));
        }
        Ok(name)
    }
}

/// Kafka refuses two names that differ only in '.' and '_', and some file systems ignore case.
fn collision_form(name: &str) -> String {
    name.to_ascii_lowercase().replace('.', "_")
}

fn check_legal(name: &str, position: Position, remedy: &str) -> Result<()> {
    let reason = if !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        "has a character other than ASCII letters, digits, '.', '_' and '-'".to_owned()
    } else if name.len() > MAX_LENGTH {
        format!("is longer than the limit of {MAX_LENGTH} characters")
    } else if matches!(name, "." | ".." | "__consumer_offsets" | "__transaction_state" | "__cluster_metadata") {
        "Kafka reserves".to_owned()
    } else {
        return Ok(());
    };
    Err(position.invalid(format!("gives a topic name that {reason}")).remedy(remedy))
}
