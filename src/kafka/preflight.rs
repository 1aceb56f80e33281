//! Finding out what a run would meet in the cluster, without creating, fencing or writing anything.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::producer::Producer as _;

use super::cluster::{fetch_offsets, fetch_partition_count};
use super::connection::Kafka;
use super::deliveries::Deliveries;
use super::description::TopicDescription;
use super::fault::Operation;
use super::health::REQUEST_TIMEOUT;
use super::properties::Role;
use super::reader::RangeRead;
use super::{drift, login};
use crate::model::{Error, ErrorKind, Record, Result, TopicInfo, TopicSpec};

impl Kafka {
    /// Describes a missing topic as a run would create it. The identity is empty.
    pub(crate) fn info_if_created(spec: &TopicSpec) -> Result<TopicInfo> {
        TopicDescription::planned(spec).info(&spec.name)
    }

    /// The size limit of a changes topic that a run would create.
    pub(crate) fn max_change_bytes_if_created(spec: &TopicSpec) -> usize {
        TopicDescription::planned(spec).max_record_bytes()
    }

    /// The size limit of the changes topic, or `None` if it is missing. Fails where a run would refuse it as the
    /// changes topic of a data topic with so many partitions.
    pub(crate) fn describe_changes(&self, spec: &TopicSpec, partitions: usize) -> Result<Option<usize>> {
        let Some(description) = self.cluster.describe(&spec.name)? else { return Ok(None) };
        description.require_changes_topic(&spec.name, partitions)?;
        Ok(Some(description.max_record_bytes()))
    }

    pub(crate) fn runs_topic(&self) -> TopicSpec {
        self.cluster.runs_spec()
    }

    /// Returns the warnings that a run would give about the runs topic, or `None` if that topic is missing.
    pub(crate) fn describe_runs(&self) -> Result<Option<Vec<String>>> {
        let name = &self.cluster.settings().runs_topic;
        let Some(description) = self.cluster.describe(name)? else { return Ok(None) };
        Ok(Some(Vec::from_iter(description.expiry_warning("run records", name))))
    }

    /// Fails if the properties set up a login or TLS, and `security.protocol` was forgotten.
    pub(crate) fn check_protocol(&self) -> Result<()> {
        login::forgotten_protocol(self.cluster.settings()).map_or(Ok(()), Err)
    }

    pub(crate) fn advice_on_login(&self) -> Vec<Error> {
        login::unused_settings(self.cluster.settings())
    }

    /// Whether clients may have a principal of their own, and therefore ACLs.
    pub(crate) fn has_login(&self) -> bool {
        login::has_login(self.cluster.settings())
    }

    /// How an existing topic differs from the one that the config would create.
    pub(crate) fn advice_on_topic(&self, spec: &TopicSpec) -> Result<Vec<Error>> {
        let Some(description) = self.cluster.describe(&spec.name)? else { return Ok(Vec::new()) };
        Ok(drift::advice(spec, &description, &self.cluster.settings().brokers))
    }

    /// The shell command that makes a topic compacted.
    pub(crate) fn compaction_command(&self, spec: &TopicSpec) -> String {
        drift::alter_command(&self.cluster.settings().brokers, &spec.name, &[("cleanup.policy", "compact")])
    }

    /// Fails if the principal may not read and write an existing topic.
    pub(crate) fn check_read_and_write(&self, spec: &TopicSpec) -> Result<()> {
        let denied = self.cluster.denied_operations(&spec.name)?.join(" and ");
        if denied.is_empty() {
            return Ok(());
        }
        Err(Error::denied(format!("not authorized to {} the topic {}", denied.to_lowercase(), spec.name))
            .remedy(format!("grant viewtide's Kafka principal {denied} on the topic; docs/security.md lists the ACLs")))
    }

    /// Fails if another producer has written beyond the last stable offset, where a run's replay would wait for it.
    /// An open transaction of viewtide's own does not count, because the next run's fence ends it.
    pub(crate) fn check_no_foreign_transaction(&self, spec: &TopicSpec) -> Result<()> {
        let stable = self.stable_bounds(spec)?;
        let bounds = self.cluster.bounds(&spec.name)?;
        let unstable: Vec<_> = stable.iter().zip(&bounds).map(|(stable, log)| stable.end..log.end).collect();
        let group_id = spec.transactional_id();
        let read = RangeRead { topic: &spec.name, group_id: &group_id, read_committed: false, ranges: &unstable };
        read.run(&self.cluster, &mut |record| {
            if record.run.is_some() {
                return Ok(());
            }
            let is_first = record.offset == unstable[record.partition].start;
            Err(self.foreign_transaction(record, &spec.name, is_first))
        })
    }

    /// Only the first record beyond the last stable offset is sure to be uncommitted.
    fn foreign_transaction(&self, record: &Record<'_>, topic: &str, is_first: bool) -> Error {
        let has = if is_first { "has" } else { "may have" };
        let Record { partition, offset, .. } = record;
        let mut detail = format!("a run would wait for its record at offset {offset} of partition {partition}");
        if let Some(Ok(time)) = record.timestamp_ms.map(Timestamp::from_millisecond) {
            detail += &format!(", written at {time:.0}");
        }
        let brokers = &self.cluster.settings().brokers;
        Error::unavailable(format!("another producer {has} an open transaction on the topic {topic}"))
            .detail(detail)
            .remedy(format!(
                "stop that producer, and wait for its transaction to end or time out; `kafka-transactions.sh \
                 --bootstrap-server {brokers} describe-producers --topic {topic} --partition {partition}` shows it"
            ))
    }

    /// Asks the cluster whether it would create the topic, and returns a warning for each setting that it would refuse.
    pub(crate) fn validate_creation(&self, spec: &TopicSpec) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        self.cluster.validate_creation(spec, &mut warnings)?;
        Ok(warnings)
    }

    /// Checks that transactions can be initialised. The topic's own transactional id would fence a running writer, so
    /// this adds a suffix to it.
    pub(crate) fn check_transactions(&self, spec: &TopicSpec) -> Result<()> {
        let id = spec.transactional_id() + "-check";
        let bytes = Self::info_if_created(spec)?.max_record_bytes;
        let role = Role::Writer { transactional_id: &id, batch_bytes: bytes, record_bytes: bytes };
        let producer = self.cluster.clients.producer(&role, Arc::new(Deliveries::new(0, 0, 0)))?;
        let operation = Operation { verb: "start a transaction for", topic: &spec.name, acl: "Write" };
        let name = spec.name.clone();
        // This opens a connection. Without one, librdkafka waits 500 ms before it looks for the coordinator.
        let connected = self.cluster.health().retry(operation, &producer, move |producer| {
            producer.client().fetch_metadata(Some(&name), REQUEST_TIMEOUT)?;
            Ok(())
        })?;
        connected.map_err(|fault| fault.to_error(operation))?;
        let Err(error) = self.cluster.init_transactions(&producer, operation) else { return Ok(()) };
        if error.kind() == ErrorKind::Denied {
            return Err(error.detail(format!(
                "the id tried was {id}, so that no run is fenced; a prefixed ACL covers it, a literal one does not"
            )));
        }
        Err(error)
    }

    /// Each partition's offsets up to its last stable offset. A reader that does not fence must stop there, or it
    /// would wait for an open transaction.
    pub(crate) fn stable_bounds(&self, spec: &TopicSpec) -> Result<Vec<Range<i64>>> {
        let topic = spec.name.as_str();
        let bounds = self.cluster.bounds(topic)?;
        if bounds.iter().all(Range::is_empty) {
            return Ok(bounds);
        }
        let role = Role::Reader { group_id: &spec.transactional_id(), read_committed: true, follows: false };
        let consumer = self.cluster.clients.consumer(&role)?;
        let operation = Operation { verb: "describe", topic, acl: "Read" };
        let name = topic.to_owned();
        let partitions = bounds.len();
        let ends = self.cluster.health().retry(operation, &consumer, move |consumer| {
            // This tells the new client where the leaders are.
            fetch_partition_count(consumer.client(), &name)?;
            fetch_offsets(consumer, &name, partitions, Offset::End)
        })?;
        let ends = ends.map_err(|fault| fault.to_error(operation))?;
        Ok(bounds.into_iter().zip(ends).map(|(log, end)| log.start..end.max(log.start)).collect())
    }
}
