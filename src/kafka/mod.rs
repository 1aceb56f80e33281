//! Kafka: topics, the transactional writer and the reader. Every call blocks, and gives way to `stop`.

mod budget;
mod client;
mod cluster;
mod create;
mod deliveries;
mod fault;
mod health;
mod native;
mod preflight;
mod properties;
mod reader;
mod token;
mod topic;
mod writer;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use self::cluster::Cluster;
pub(crate) use self::topic::KafkaTopic;
use crate::model::{GoogleTokens, KafkaSettings, Result, TopicInfo, TopicSpec};

/// One run's access to the cluster. Clones share one client for topics and offsets, and what it has learnt.
#[derive(Clone)]
pub(crate) struct Kafka(Arc<Cluster>);

impl Kafka {
    /// Checks the settings; does not wait for the network.
    pub(crate) fn connect(
        settings: &KafkaSettings,
        google: Option<Arc<dyn GoogleTokens>>,
        stop: CancellationToken,
    ) -> Result<Self> {
        native::keep_openssl_at_exit();
        Ok(Self(Arc::new(Cluster::connect(settings, google, stop)?)))
    }

    /// Does nothing until it is called. Only `fence` creates or fences; the reading calls work without it.
    pub(crate) fn topic(&self, spec: &TopicSpec) -> KafkaTopic {
        KafkaTopic::new(Arc::clone(&self.0), spec.clone())
    }

    /// Writes nothing. `None` if the topic is missing; an error if it is not compacted.
    pub(crate) fn describe(&self, spec: &TopicSpec) -> Result<Option<TopicInfo>> {
        self.0.describe(&spec.name)?.map(|found| found.info(&spec.name)).transpose()
    }
}
