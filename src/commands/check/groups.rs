//! The checks of the groups topic.

use super::findings::Findings;
use super::setup::check_topic_creation;
use crate::config::Group;
use crate::kafka::{Kafka, group_transactional_id};
use crate::model::{Error, ErrorKind, name_list};

/// `groups` are those that have a member among the checked views. If there is none, nothing is asked.
pub(super) fn check_groups(kafka: &Kafka, groups: &[&Group], has_transactions: bool, findings: &mut Findings) {
    let Some(Group { topic, .. }) = groups.first() else { return };
    match findings.require(kafka.describe_groups(topic)) {
        Some(Some(warnings)) => {
            findings.record(format!("the groups topic {} is usable", topic.name), kafka.check_read_and_write(topic));
            for warning in warnings {
                let error = Error::refused(warning)
                    .detail("a group whose last record has expired starts again at batch 1")
                    .remedy(format!("run `{}`", kafka.compaction_command(topic)));
                findings.advice.push(error);
            }
        }
        Some(None) => {
            check_topic_creation(kafka, topic, findings);
        }
        None => {}
    }

    if has_transactions && let Err(mut error) = kafka.check_transactions(topic) {
        if error.kind() == ErrorKind::Denied {
            let ids: Vec<_> = groups.iter().map(|group| group_transactional_id(topic, &group.name)).collect();
            error = error.remedy(format!(
                "grant viewtide's Kafka principal Write on the transactional id {}, by the prefix {}; \
                 docs/security.md lists the ACLs",
                name_list(&ids),
                topic.transactional_id()
            ));
        }
        findings.problems.push(error);
    }
}
