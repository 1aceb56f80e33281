//! A topic as its administrator and a foreign producer see it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::stack::{self, wait_for};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

static STACK: LazyLock<Arc<Clients>> = LazyLock::new(|| Clients::connect(stack::brokers()));

thread_local! {
    /// The broker of the test on this thread, if it is not the stack's.
    static OTHER: RefCell<Option<Arc<Clients>>> = const { RefCell::new(None) };
}

struct Clients {
    brokers: String,
    admin: AdminClient<DefaultClientContext>,
    /// Asks for offsets, and counts uncommitted records.
    reader: BaseProducer,
}

impl Clients {
    fn connect(brokers: String) -> Arc<Self> {
        let admin = client_of(&brokers).create().unwrap();
        let mut reader = client_of(&brokers);
        let reader = reader.set("isolation.level", "read_uncommitted").set("log_level", "0").create().unwrap();
        Arc::new(Self { brokers, admin, reader })
    }
}

fn clients() -> Arc<Clients> {
    OTHER.with_borrow(Option::clone).unwrap_or_else(|| Arc::clone(&STACK))
}

/// Runs `test` with every [`Topic`], and therefore the judge, on another broker than the stack's.
pub(crate) fn on_broker(brokers: String, test: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            OTHER.set(Some(Clients::connect(brokers)));
            test();
        });
    });
}

pub(crate) fn client() -> ClientConfig {
    client_of(&clients().brokers)
}

fn client_of(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("retry.backoff.ms", "10");
    config.set("allow.auto.create.topics", "false");
    config
}

fn options() -> AdminOptions {
    AdminOptions::new().operation_timeout(Some(TIMEOUT))
}

/// Clean-up, which must not panic while a failed test unwinds.
pub(crate) fn delete_all(prefix: &str) {
    let Ok(metadata) = clients().admin.inner().fetch_metadata(None, TIMEOUT) else { return };
    let names: Vec<_> = metadata.topics().iter().map(|t| t.name()).filter(|name| name.starts_with(prefix)).collect();
    if !names.is_empty() {
        let _ = block_on(clients().admin.delete_topics(&names, &options()));
    }
}

/// Each change returns once the broker shows it.
pub(crate) struct Topic {
    pub name: String,
}

impl Topic {
    /// Zero if the topic is missing.
    pub(crate) fn partitions(&self) -> usize {
        clients().admin.inner().fetch_metadata(Some(&self.name), TIMEOUT).unwrap().topics()[0].partitions().len()
    }

    pub(crate) fn exists(&self) -> bool {
        self.partitions() > 0
    }

    /// Compacted, unless the settings say otherwise.
    pub(crate) fn create(&self, partitions: usize, settings: &[(&str, &str)]) {
        let mut topic = NewTopic::new(&self.name, partitions as i32, TopicReplication::Fixed(1));
        topic.config = with_compaction(settings).into_iter().collect();
        block_on(clients().admin.create_topics([&topic], &options())).unwrap().remove(0).unwrap();
        self.wait_for_partitions(partitions);
    }

    pub(crate) fn delete(&self) {
        block_on(clients().admin.delete_topics(&[&self.name], &options())).unwrap().remove(0).unwrap();
        self.wait_for_partitions(0);
    }

    pub(crate) fn grow_to(&self, partitions: usize) {
        let request = NewPartitions::new(&self.name, partitions);
        block_on(clients().admin.create_partitions([&request], &options())).unwrap().remove(0).unwrap();
        self.wait_for_partitions(partitions);
    }

    /// The settings made on the topic itself, without the broker's defaults.
    pub(crate) fn settings(&self) -> BTreeMap<String, String> {
        let resource = ResourceSpecifier::Topic(&self.name);
        let entries =
            block_on(clients().admin.describe_configs([&resource], &options())).unwrap().remove(0).unwrap().entries;
        let own = entries.into_iter().filter(|entry| entry.source == rdkafka::admin::ConfigSource::DynamicTopic);
        own.filter_map(|entry| Some((entry.name, entry.value?))).collect()
    }

    /// Changes these settings and keeps the others.
    pub(crate) fn alter(&self, changes: &[(&str, &str)]) {
        let mut settings = self.settings();
        settings.extend(changes.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        let mut request = AlterConfig::new(ResourceSpecifier::Topic(&self.name));
        request.entries = settings.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        block_on(clients().admin.alter_configs([&request], &options())).unwrap().remove(0).unwrap();
        wait_for("the new settings", || (self.settings() == settings).then_some(()));
    }

    /// Deletes every record, which Kafka refuses while the policy is compaction alone.
    pub(crate) fn purge(&self) {
        self.alter(&[("cleanup.policy", "compact,delete")]);
        self.delete_records();
        self.alter(&[("cleanup.policy", "compact")]);
    }

    /// What `kafka-delete-records.sh` does with the offset -1 for each partition.
    pub(crate) fn delete_records(&self) {
        let mut ends = TopicPartitionList::new();
        for partition in 0..self.partitions() {
            ends.add_partition_offset(&self.name, partition as i32, Offset::End).unwrap();
        }
        wait_for("the purge", || {
            let outcome = block_on(clients().admin.delete_records(&ends, &options())).ok()?;
            outcome.elements().iter().all(|partition| partition.error().is_ok()).then_some(())
        });
    }

    /// Writes one record as another program would: no transaction, no headers, Java's partitioner.
    pub(crate) fn produce(&self, key: impl AsRef<[u8]>, value: Option<&[u8]>) {
        self.produce_all(&[Foreign { key: key.as_ref(), value, ..Foreign::default() }]);
    }

    pub(crate) fn produce_all(&self, records: &[Foreign<'_>]) {
        let before = self.log_end_total();
        let producer: BaseProducer = producer().create().unwrap();
        records.iter().for_each(|record| self.send(&producer, record));
        producer.flush(TIMEOUT).unwrap();
        assert!(self.log_end_total() >= before + records.len() as i64, "the broker refused a record");
    }

    /// Writes these in a transaction, and leaves it to the caller to commit or abort.
    pub(crate) fn produce_uncommitted(&self, records: &[Foreign<'_>]) -> BaseProducer {
        let id = format!("{}.foreign", self.name);
        let producer: BaseProducer = producer().set("transactional.id", id).create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        records.iter().for_each(|record| self.send(&producer, record));
        producer.flush(TIMEOUT).unwrap();
        producer
    }

    /// Each partition's log end, counting uncommitted records and transaction markers.
    pub(crate) fn log_ends(&self) -> Vec<i64> {
        let reader = &clients().reader;
        reader.client().fetch_metadata(Some(&self.name), TIMEOUT).unwrap();
        let end = |partition| reader.client().fetch_watermarks(&self.name, partition, TIMEOUT).ok();
        (0..self.partitions() as i32).map(|partition| wait_for("a partition's leader", || end(partition)).1).collect()
    }

    fn log_end_total(&self) -> i64 {
        self.log_ends().iter().sum()
    }

    fn send(&self, producer: &BaseProducer, foreign: &Foreign<'_>) {
        let mut record = BaseRecord::<[u8], [u8]>::to(&self.name).key(foreign.key);
        (record.payload, record.partition) = (foreign.value, foreign.partition);
        let add = |all: OwnedHeaders, &(key, value): &(&str, &str)| all.insert(Header { key, value: Some(value) });
        record.headers = Some(foreign.headers.iter().fold(OwnedHeaders::new(), add));
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }

    fn wait_for_partitions(&self, count: usize) {
        wait_for("the topic to change", || (self.partitions() == count).then_some(()));
    }
}

/// A record from another program. No value is a tombstone, and no partition is the one that Java would pick.
#[derive(Clone, Copy, Default)]
pub(crate) struct Foreign<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    pub partition: Option<i32>,
    pub headers: &'a [(&'a str, &'a str)],
}

fn producer() -> ClientConfig {
    let mut config = client();
    config.set("partitioner", "murmur2_random").set("enable.idempotence", "true");
    config
}

fn with_compaction<'a>(settings: &[(&'a str, &'a str)]) -> BTreeMap<&'a str, &'a str> {
    [("cleanup.policy", "compact")].into_iter().chain(settings.iter().copied()).collect()
}
