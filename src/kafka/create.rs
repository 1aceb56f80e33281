//! Creating the topics that are missing.

use std::sync::PoisonError;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::cluster::{Cluster, wait_for_topic};
use super::description::{TopicDescription, new_topic_config};
use super::fault::{Fault, Operation};
use super::health::REQUEST_TIMEOUT;
use super::native::{self, NewTopic};
use crate::model::{Result, TopicSpec, printable};

impl Cluster {
    /// Creates the topic only if it is missing, so that a principal without the Create ACL can use existing topics.
    pub(super) fn ensure_topic(&self, spec: &TopicSpec, warnings: &mut Vec<String>) -> Result<TopicDescription> {
        if let Some(description) = self.describe(&spec.name)? {
            return Ok(description);
        }
        self.create_topic(self.new_topic(spec), warnings)?;
        wait_for_topic(&spec.name, REQUEST_TIMEOUT, || self.describe(&spec.name))
    }

    /// Describes or creates the changes topic of a data topic with so many partitions. Fails if it does not fit.
    pub(super) fn ensure_changes_topic(
        &self,
        spec: &TopicSpec,
        partitions: usize,
        warnings: &mut Vec<String>,
    ) -> Result<TopicDescription> {
        let description = self.ensure_topic(&TopicSpec { partitions: partitions as i32, ..spec.clone() }, warnings)?;
        description.require_changes_topic(&spec.name, partitions)?;
        Ok(description)
    }

    /// The result is cached, so only the first view to call this asks the cluster and gets the warnings.
    pub(super) fn ensure_runs_topic(&self, warnings: &mut Vec<String>) -> Result<TopicDescription> {
        let mut cached = self.runs_topic.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(description) = &*cached {
            return Ok(description.clone());
        }
        let spec = self.runs_spec();
        let description = self.ensure_topic(&spec, warnings)?;
        warnings.extend(description.expiry_warning("run records", &spec.name));
        *cached = Some(description.clone());
        Ok(description)
    }

    pub(super) fn runs_spec(&self) -> TopicSpec {
        TopicSpec { name: self.settings().runs_topic.clone(), partitions: 1, config: Default::default() }
    }

    /// Asks whether the cluster would create the topic, without creating it.
    pub(super) fn validate_creation(&self, spec: &TopicSpec, warnings: &mut Vec<String>) -> Result<()> {
        self.create_topic(NewTopic { validate_only: true, ..self.new_topic(spec) }, warnings)
    }

    fn new_topic(&self, spec: &TopicSpec) -> NewTopic {
        NewTopic {
            name: spec.name.clone(),
            partitions: spec.partitions,
            replication_factor: self.settings().replication_factor,
            config: new_topic_config(spec),
            validate_only: false,
        }
    }

    /// Leaves out any setting that the broker refuses, with a warning.
    fn create_topic(&self, mut topic: NewTopic, warnings: &mut Vec<String>) -> Result<()> {
        let mut outcome = self.send_create_request(&topic)?;
        if outcome.as_ref().is_err_and(is_config_refusal) {
            topic.config = self.accepted_config(&topic, warnings)?;
            outcome = self.send_create_request(&topic)?;
        }
        outcome.map_err(|fault| fault.to_error(creating(&topic)))
    }

    /// Finds the settings that the broker accepts by adding them one at a time, since its refusal names the setting
    /// only in free text. The first setting is the cleanup policy, which is never dropped.
    fn accepted_config(&self, wanted: &NewTopic, warnings: &mut Vec<String>) -> Result<Vec<(String, String)>> {
        let mut trial = NewTopic { config: wanted.config[..1].to_vec(), validate_only: true, ..wanted.clone() };
        for (key, value) in &wanted.config[1..] {
            trial.config.push((key.clone(), value.clone()));
            if let Err(fault) = self.send_create_request(&trial)?
                && is_config_refusal(&fault)
            {
                trial.config.pop();
                let was = if wanted.validate_only { "would be" } else { "was" };
                let warning =
                    format!("{} {was} created without {key}, which Kafka refused: {}", wanted.name, fault.reason);
                warnings.push(printable(&warning));
            }
        }
        Ok(trial.config)
    }

    fn send_create_request(&self, topic: &NewTopic) -> Result<Result<(), Fault>> {
        let request = topic.clone();
        self.health().retry(creating(topic), &self.admin, move |admin| {
            match native::create_topic(admin.client().native_client(), &request, REQUEST_TIMEOUT) {
                // Somebody else has just created it. Its config is checked when it is described.
                Err(fault) if fault.code == Code::TopicAlreadyExists => Ok(()),
                outcome => outcome,
            }
        })
    }
}

fn creating(topic: &NewTopic) -> Operation<'_> {
    Operation { verb: "create", topic: &topic.name, acl: "Create" }
}

fn is_config_refusal(fault: &Fault) -> bool {
    matches!(fault.code, Code::InvalidConfig | Code::PolicyViolation | Code::InvalidRequest)
}
