//! The entry point to Kafka for the commands.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::cluster::Cluster;
use super::topic::KafkaTopic;
use super::{drift, native};
use crate::model::{Error, GoogleTokens, KafkaSettings, Result, TopicInfo, TopicSpec, View};

/// One run's access to the cluster. Clones share one admin client and what is known of the cluster's health.
#[derive(Clone)]
pub(crate) struct Kafka {
    pub(super) cluster: Arc<Cluster>,
}

impl Kafka {
    /// Checks the settings, but does not wait for a broker.
    pub(crate) fn connect(
        settings: &KafkaSettings,
        google: Option<Arc<dyn GoogleTokens>>,
        stop: CancellationToken,
    ) -> Result<Self> {
        native::keep_openssl_at_exit();
        let cluster = Cluster::connect(settings, google, stop)?;
        Ok(Self { cluster: Arc::new(cluster) })
    }

    /// Checks the settings as `connect` does, without starting a client.
    #[cfg(test)]
    pub(crate) fn check_settings(settings: &KafkaSettings) -> Result<()> {
        super::client::ClientFactory::new(settings, None, CancellationToken::new())?;
        super::login::forgotten_protocol(settings).map_or(Ok(()), Err)
    }

    /// Makes no request. Only the topic's `fence` creates it or fences other writers, and reading works without that.
    pub(crate) fn topic(&self, spec: &TopicSpec) -> KafkaTopic {
        KafkaTopic::new(Arc::clone(&self.cluster), spec.clone(), None)
    }

    /// The same, for a run that writes the view's changes topic too.
    pub(crate) fn topic_with_changes(&self, view: &View) -> KafkaTopic {
        KafkaTopic::new(Arc::clone(&self.cluster), view.topic.clone(), view.changes.clone())
    }

    pub(crate) fn has_topic(&self, spec: &TopicSpec) -> Result<bool> {
        Ok(self.cluster.bounds_if_exists(&spec.name)?.is_some())
    }

    /// Fails if the principal may not write an existing topic.
    pub(crate) fn check_write(&self, spec: &TopicSpec) -> Result<()> {
        if !self.cluster.denied_operations(&spec.name)?.contains(&"Write") {
            return Ok(());
        }
        Err(Error::denied(format!("not authorized to write the topic {}", spec.name))
            .remedy("grant viewtide's Kafka principal Write on the topic; docs/security.md lists the ACLs"))
    }

    /// How an existing changes topic differs from the one that the config would create.
    pub(crate) fn advice_on_changes_topic(&self, spec: &TopicSpec) -> Result<Option<Error>> {
        let Some(description) = self.cluster.describe(&spec.name)? else { return Ok(None) };
        Ok(drift::changes_advice(spec, &description, &self.cluster.settings().brokers))
    }

    /// Returns `None` if the topic is missing, and fails if it is not compacted.
    pub(crate) fn describe(&self, spec: &TopicSpec) -> Result<Option<TopicInfo>> {
        let Some(description) = self.cluster.describe(&spec.name)? else { return Ok(None) };
        Ok(Some(description.info(&spec.name)?))
    }
}
