//! Writing one record of one group.
//!
//! The group's transactional id makes this a compare-and-set. A writer takes the id, reads the last record, and commits
//! the next. If another writer takes the id in between, the commit fails, so no two records follow the same one.

use std::sync::Arc;

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseRecord, Producer as _};

use super::client::{PolledClient, Producer};
use super::cluster::{Cluster, fetch_partition_count, wait_for_topic};
use super::connection::Kafka;
use super::deliveries::{Deliveries, Destination};
use super::fault::{Fault, Operation};
use super::health::REQUEST_TIMEOUT;
use super::last_records::BackwardSearch;
use super::native;
use super::properties::Role;
use crate::model::{Error, ErrorKind, Result, TopicSpec, partition_of};

/// A transaction that this leaves open is ended by the next writer's fence, or by its short timeout.
pub(crate) struct GroupWriter<'a> {
    producer: PolledClient<Producer>,
    cluster: &'a Cluster,
    topic: &'a TopicSpec,
    group: &'a str,
    partition: usize,
}

/// Each group has an id of its own, so that writing its record fences only another writer of the same group.
pub(crate) fn group_transactional_id(topic: &TopicSpec, group: &str) -> String {
    format!("{}-{group}", topic.transactional_id())
}

impl Kafka {
    /// Creates the groups topic if it is missing, and fences every earlier writer of this group.
    pub(crate) fn fence_group<'a>(
        &'a self,
        topic: &'a TopicSpec,
        group: &'a str,
        warnings: &mut Vec<String>,
    ) -> Result<GroupWriter<'a>> {
        let cluster = &*self.cluster;
        let description = cluster.ensure_topic(topic, warnings)?;
        warnings.extend(description.expiry_warning("group records", &topic.name));

        let transactional_id = group_transactional_id(topic, group);
        let role =
            Role::GroupWriter { transactional_id: &transactional_id, record_bytes: description.max_record_bytes() };
        let producer = cluster.clients.producer(&role, Arc::new(Deliveries::new(0, 0, 0)))?;
        let partition = partition_of(group.as_bytes(), description.partitions);
        let writer = GroupWriter { producer, cluster, topic, group, partition };
        writer.fetch_metadata()?;
        writer.init_transactions()?;
        Ok(writer)
    }

    /// Returns the warnings that a run would give about the groups topic, or `None` if that topic is missing.
    pub(crate) fn describe_groups(&self, topic: &TopicSpec) -> Result<Option<Vec<String>>> {
        let Some(description) = self.cluster.describe(&topic.name)? else { return Ok(None) };
        Ok(Some(Vec::from_iter(description.expiry_warning("group records", &topic.name))))
    }
}

impl GroupWriter<'_> {
    /// The value of the group's last committed record. `None` if there is none, or if it is a tombstone.
    pub(crate) fn last_record(&self) -> Result<Option<Vec<u8>>> {
        let topic = self.topic;
        // The search starts at the log's end and not at its last stable offset, because the group's last record may lie
        // behind another group's open transaction.
        let search = BackwardSearch { topic, read_committed: true, bounds: self.cluster.bounds(&topic.name)? };
        let Some(record) = search.last_of_key(self.cluster, self.group)? else { return Ok(None) };
        Ok(record.value)
    }

    /// Begins the transaction, and waits until the broker has answered. A failed delivery makes the commit fail.
    pub(crate) fn send(&self, value: &[u8]) -> Result<()> {
        self.producer.begin_transaction().map_err(|error| self.explain(error.into()))?;
        // One small record is not counted against the memory budget, so its cost is 0.
        let record = BaseRecord::with_opaque_to(&self.topic.name, Destination::Data.opaque(0));
        let record = record.partition(self.partition as i32).key(self.group).payload(value);
        self.producer.send(record).map_err(|(error, _)| self.explain(error.into()))?;
        self.call(|producer| {
            let is_answered = native::flush(producer.client().native_client(), REQUEST_TIMEOUT);
            if is_answered { Ok(()) } else { Err(Code::OperationTimedOut.into()) }
        })
    }

    /// Fails with [`ErrorKind::Fenced`] if another writer has come in between.
    pub(crate) fn commit(self) -> Result<()> {
        self.call(|producer| Ok(producer.commit_transaction(REQUEST_TIMEOUT)?))
    }

    /// Without this, librdkafka waits before it looks for the coordinator, and again before it sends.
    fn fetch_metadata(&self) -> Result<()> {
        let topic = &self.topic.name;
        wait_for_topic(topic, REQUEST_TIMEOUT, || {
            let name = topic.clone();
            let request = move |producer: &Producer| fetch_partition_count(producer.client(), &name);
            match self.cluster.health().retry(self.operation(), &self.producer, request)? {
                Ok(_) => Ok(Some(())),
                Err(fault) if fault.is_missing_topic() => Ok(None),
                Err(fault) => Err(self.explain(fault)),
            }
        })
    }

    fn init_transactions(&self) -> Result<()> {
        self.call(|producer| Ok(producer.init_transactions(REQUEST_TIMEOUT)?))
    }

    fn call(&self, request: fn(&Producer) -> Result<(), Fault>) -> Result<()> {
        let outcome = self.cluster.health().retry(self.operation(), &self.producer, request)?;
        outcome.map_err(|fault| self.explain(fault))
    }

    fn explain(&self, mut fault: Fault) -> Error {
        // After a fatal error, every call reports only that there was one.
        if let Some((code, reason)) = self.producer.client().fatal_error() {
            fault = self.cluster.health().redact(Fault { code, reason });
        }
        // A broker gives the second code to a writer whose transaction a rival's fence is just aborting.
        if fault.is_fenced() || fault.code == Code::InvalidTransactionalState {
            return Error::new(ErrorKind::Fenced, "another viewtide was writing this group's record")
                .remedy("give the group's views one scheduler");
        }
        let error = fault.to_error(self.operation());
        if fault.code == Code::TransactionalIdAuthorizationFailed {
            return error.remedy(format!(
                "grant viewtide's Kafka principal Write on the transactional id {}; docs/security.md lists the ACLs",
                group_transactional_id(self.topic, self.group)
            ));
        }
        error
    }

    fn operation(&self) -> Operation<'_> {
        Operation { verb: "write", topic: &self.topic.name, acl: "Write" }
    }
}
