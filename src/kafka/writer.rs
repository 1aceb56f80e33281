//! One view's transactional producer.
//!
//! If `send` refuses a record, Kafka would still commit the transaction without it. So after any failure this writer
//! fails every further call, and commits nothing more. It also never initialises transactions a second time, since
//! that would fence the newer writer that has fenced this one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;

use super::budget::RECORD_OVERHEAD;
use super::client::{PolledClient, Producer, Shared};
use super::cluster::{Cluster, fetch_partition_count, wait_for_topic};
use super::deliveries::{Deliveries, Destination};
use super::description::TopicDescription;
use super::fault::{Fault, Operation};
use super::health::{POLL_INTERVAL, REQUEST_TIMEOUT};
use super::native::{self, TopicProducer};
use super::properties::Role;
use crate::model::{Committed, Error, ErrorKind, Fingerprint, Outgoing, OutgoingChange, Result, header, partition_of};

/// How often a sender that waits for the memory budget checks it again.
const BUDGET_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// A transaction that is not aborted in this time is left to the next run's fence, or to its timeout.
const ABORT_TIMEOUT: Duration = Duration::from_millis(500);

/// An existing topic that a writer is to write to.
pub(super) struct Described<'a> {
    pub name: &'a str,
    pub description: TopicDescription,
}

/// One of the writer's topics.
struct Outlet {
    producer: TopicProducer,
    name: String,
    max_record_bytes: usize,
}

/// A record as librdkafka takes it.
struct Message<'a> {
    partition: usize,
    key: &'a [u8],
    value: Option<&'a [u8]>,
    headers: &'a [(&'a str, &'a [u8])],
    /// The bytes of the key, the value and the headers.
    size: usize,
}

pub(super) struct Writer {
    data: Outlet,
    changes: Option<Outlet>,
    runs: Outlet,
    producer: PolledClient<Producer>,
    deliveries: Arc<Deliveries>,
    shared: Arc<Shared>,
    runs_partition: usize,
    /// The number of records in the open transaction. It is 0 if none is open.
    queued: u64,
    failed: Option<Error>,
}

impl Writer {
    /// Fences every earlier writer of the topic, and ends a transaction that one left open.
    pub(super) fn fence(
        cluster: &Cluster,
        transactional_id: &str,
        data: &Described<'_>,
        changes: Option<&Described<'_>>,
        runs: &Described<'_>,
    ) -> Result<Self> {
        let changes_partitions = changes.map_or(0, |changes| changes.description.partitions);
        let deliveries = Deliveries::new(data.description.partitions, changes_partitions, runs.description.partitions);
        let deliveries = Arc::new(deliveries);
        // A record larger than `batch_bytes` gets a batch of its own, so a low limit on one topic does not keep a
        // larger record from being sent to another.
        let mut batch_bytes = data.description.max_record_bytes();
        let mut record_bytes = batch_bytes.max(runs.description.max_record_bytes());
        if let Some(changes) = changes {
            batch_bytes = batch_bytes.min(changes.description.max_record_bytes());
            record_bytes = record_bytes.max(changes.description.max_record_bytes());
        }
        let role = Role::Writer { transactional_id, batch_bytes, record_bytes };
        let producer = cluster.clients.producer(&role, Arc::clone(&deliveries))?;
        let operation = writing(data.name);
        // Fetching the metadata first avoids two delays in librdkafka. Without a connection it waits 500 ms before it
        // looks for the coordinator, and without a topic's leaders it can hold the first record for a second.
        for topic in [Some(data), changes, Some(runs)].into_iter().flatten() {
            let name = topic.name;
            wait_for_topic(name, REQUEST_TIMEOUT, || {
                let owned_name = name.to_owned();
                let request = move |producer: &Producer| fetch_partition_count(producer.client(), &owned_name);
                match cluster.health().retry(operation, &producer, request)? {
                    Ok(partitions) => Ok(Some(partitions)),
                    Err(fault) if fault.is_missing_topic() => Ok(None),
                    Err(fault) => Err(fault.to_error(writing(name))),
                }
            })?;
        }
        let open = |topic: &Described<'_>| -> Result<Outlet> {
            let handle = TopicProducer::new(Arc::clone(&producer), topic.name);
            Ok(Outlet {
                producer: handle.map_err(|fault| fault.to_error(writing(topic.name)))?,
                name: topic.name.to_owned(),
                max_record_bytes: topic.description.max_record_bytes(),
            })
        };
        let data_outlet = open(data)?;
        let changes_outlet = changes.map(open).transpose()?;
        let runs_outlet = open(runs)?;
        cluster.init_transactions(&producer, operation)?;
        Ok(Self {
            data: data_outlet,
            changes: changes_outlet,
            runs: runs_outlet,
            producer,
            deliveries,
            shared: Arc::clone(cluster.clients.shared()),
            runs_partition: partition_of(data.name.as_bytes(), runs.description.partitions),
            queued: 0,
            failed: None,
        })
    }

    pub(super) fn send(&mut self, record: &Outgoing<'_>) -> Result<()> {
        let fingerprint = record.upsert.map_or([0; Fingerprint::TEXT_LEN], |(_, fingerprint)| fingerprint.text());
        let headers = [
            (header::OP, record.op.as_str().as_bytes()),
            (header::RUN, record.run.as_bytes()),
            (header::SOURCE, record.source.as_bytes()),
            (header::FINGERPRINT, &fingerprint),
            (header::HASHED, record.hashed.unwrap_or_default().as_bytes()),
        ];
        let value = record.upsert.map(|(value, _)| value);
        // The last two headers describe the value.
        let headers = if value.is_none() {
            &headers[..3]
        } else if record.hashed.is_none() {
            &headers[..4]
        } else {
            &headers[..]
        };
        let message = Message { partition: record.partition, key: record.key, value, headers, size: record.size() };
        self.unless_failed(|writer| {
            writer.require_room(Destination::Data, message.size)?;
            writer.queue(Destination::Data, &message)
        })
    }

    pub(super) fn send_change(&mut self, record: &OutgoingChange<'_>) -> Result<()> {
        let headers = &[
            (header::OP, record.op.as_str().as_bytes()),
            (header::RUN, record.run.as_bytes()),
            (header::SOURCE, record.source.as_bytes()),
        ];
        let value = Some(record.envelope);
        let message = Message { partition: record.partition, key: record.key, value, headers, size: record.size() };
        self.unless_failed(|writer| {
            writer.require_room(Destination::Changes, message.size)?;
            writer.queue(Destination::Changes, &message)
        })
    }

    pub(super) fn commit(&mut self) -> Result<Committed> {
        self.unless_failed(|writer| writer.commit_transaction(&writer.data.name.clone()))
    }

    /// Writes a run record to the runs topic, in a transaction of its own.
    pub(super) fn announce(&mut self, run_record: &[u8]) -> Result<()> {
        self.unless_failed(|writer| {
            if writer.queued > 0 {
                return Err(Error::refused("a run cannot be announced while it has uncommitted records"));
            }
            let key = writer.data.name.clone();
            let message = Message {
                partition: writer.runs_partition,
                key: key.as_bytes(),
                value: Some(run_record),
                headers: &[],
                size: key.len() + run_record.len(),
            };
            writer.queue(Destination::Runs, &message)?;
            writer.commit_transaction(&writer.runs.name.clone())?;
            Ok(())
        })
    }

    fn outlet(&self, destination: Destination) -> Result<&Outlet> {
        let outlet = match destination {
            Destination::Data => Some(&self.data),
            Destination::Changes => self.changes.as_ref(),
            Destination::Runs => Some(&self.runs),
        };
        outlet.ok_or_else(|| Error::refused(format!("{} has no changes topic", self.data.name)))
    }

    fn require_room(&self, destination: Destination, size: usize) -> Result<()> {
        let outlet = self.outlet(destination)?;
        if size <= outlet.max_record_bytes {
            return Ok(());
        }
        let reason = format!("a record has {size} bytes, and the topic has room for {}", outlet.max_record_bytes);
        Err(Fault { code: Code::MessageSizeTooLarge, reason }.to_error(writing(&outlet.name)))
    }

    fn queue(&mut self, destination: Destination, message: &Message<'_>) -> Result<()> {
        let Message { partition, key, value, headers, size } = *message;
        let cost = size + RECORD_OVERHEAD;
        self.prepare_send(cost)?;
        let outlet = self.outlet(destination)?;
        let sent = outlet.producer.send(partition as i32, key, value, headers, destination.opaque(cost));
        sent.map_err(|fault| self.root_cause(fault, &outlet.name))
    }

    /// Runs `call` unless an earlier call has failed, and remembers its failure.
    fn unless_failed<T>(&mut self, call: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(error) = &self.failed {
            return Err(error.clone());
        }
        let result = call(self);
        if let Err(error) = &result {
            self.failed = Some(error.clone());
        }
        result
    }

    /// Waits until the memory budget allows one more record, and begins a transaction if none is open.
    fn prepare_send(&mut self, cost: usize) -> Result<()> {
        let account = &self.deliveries.account;
        if account.starts_new_chunk(cost) {
            self.wait_for_deliveries(&self.data.name, || {
                self.deliveries.drain(|| self.producer.poll(Duration::ZERO));
                account.has_room(cost) || self.flush(BUDGET_POLL_INTERVAL)
            })?;
        }
        if self.queued == 0 {
            self.producer.begin_transaction().map_err(|error| self.root_cause(error.into(), &self.data.name))?;
        }
        account.spend(cost);
        self.queued += 1;
        Ok(())
    }

    fn commit_transaction(&mut self, topic: &str) -> Result<Committed> {
        if self.queued > 0 {
            self.wait_for_deliveries(topic, || self.flush(POLL_INTERVAL))?;
        }
        let [data, changes, runs] = Destination::ALL.map(|destination| self.deliveries.take_acked(destination));
        let delivered: u64 = data.iter().chain(&changes).chain(&runs).map(|partition| partition.records).sum();
        let committed = Committed { data, changes };
        if self.queued == 0 {
            return Ok(committed);
        }
        if delivered != self.queued {
            let reason = format!("{delivered} of {} records were acknowledged", self.queued);
            return Err(Fault { code: Code::Fail, reason }.to_error(writing(topic)));
        }
        let commit = |producer: &Producer| Ok(producer.commit_transaction(REQUEST_TIMEOUT)?);
        let outcome = self.shared.health.retry(writing(topic), &self.producer, commit)?;
        outcome.map_err(|fault| fault.to_error(writing(topic)))?;
        self.queued = 0;
        Ok(committed)
    }

    fn flush(&self, timeout: Duration) -> bool {
        native::flush(self.producer.client().native_client(), timeout)
    }

    /// Calls `is_done`, which may block briefly, until it returns true. Fails if a delivery fails, or if delivery
    /// reports stop arriving.
    fn wait_for_deliveries(&self, topic: &str, is_done: impl Fn() -> bool) -> Result<()> {
        let health = &self.shared.health;
        health.check_stop()?;
        let mut last_progress = None;
        loop {
            let done = is_done();
            // Read this before the failure, so that the failure of any report counted here is visible.
            let refunded = self.deliveries.account.refunded();
            if let Some((destination, code)) = self.deliveries.failure() {
                return Err(self.root_cause(code.into(), &self.outlet(destination)?.name));
            }
            if done {
                return Ok(());
            }
            if let Some((refunded_before, since)) = last_progress {
                if refunded == refunded_before {
                    health.check_wait(writing(topic), since)?;
                    continue;
                }
                health.record_response();
                health.check_stop()?;
            }
            last_progress = Some((refunded, Instant::now()));
        }
    }

    /// Finds the error behind a fault. Once a transaction has failed, its records report only that they were purged
    /// or that the producer is in the wrong state.
    fn root_cause(&self, fault: Fault, topic: &str) -> Error {
        let mut cause = fault;
        if let Some((code, reason)) = self.producer.client().fatal_error() {
            cause = Fault { code, reason };
        } else if self.queued > 0
            && !cause.is_from_broker()
            && let Some(failure) = self.transaction_failure()
        {
            cause = failure;
        }
        // A transaction that is refused one of its topics fails as a whole, and librdkafka does not say which it was.
        if cause.code == Code::TopicAuthorizationFailed
            && topic != self.runs.name
            && let Some(changes) = &self.changes
        {
            let either = format!("{} or its changes topic {}", self.data.name, changes.name);
            return self.shared.health.redact(cause).to_error(writing(&either));
        }
        // A writer is fenced off its data topic, even while it writes to another.
        let topic = if cause.is_fenced() { &self.data.name } else { topic };
        self.shared.health.redact(cause).to_error(writing(topic))
    }

    /// Why the current transaction has failed, if it has. Beginning another changes nothing while one is open or has
    /// failed, but it returns the cause of the failure.
    fn transaction_failure(&self) -> Option<Fault> {
        let Err(error) = self.producer.begin_transaction() else { return None };
        let fault = Fault::from(error);
        if fault.code == Code::State { None } else { Some(fault) }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let fenced = self.failed.as_ref().is_some_and(|error| error.kind() == ErrorKind::Fenced);
        if self.queued > 0
            && !fenced
            && let Err(error) = self.producer.abort_transaction(ABORT_TIMEOUT)
        {
            tracing::debug!(topic = self.data.name, %error, "the open transaction was left for the next run to abort");
        }
    }
}

fn writing(topic: &str) -> Operation<'_> {
    Operation { verb: "write", topic, acl: "Write" }
}
