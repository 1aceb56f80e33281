//! Reads what a contender has put on a topic.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Result;

const PATIENCE: Duration = Duration::from_secs(60);
/// Confluent's magic byte and the schema id, which differs between contenders.
const FRAME: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Address {
    #[arg(long, env = "VIEWTIDE_BROKERS")]
    pub brokers: String,
    pub name: String,
}

/// Equal for the same keys and values in any order.
#[derive(Default)]
pub(crate) struct Tally {
    upserts: u64,
    tombstones: u64,
    bytes: u64,
    digest: u64,
    /// Of the keys alone, which is how change records are checked.
    key_digest: u64,
}

impl Tally {
    pub(crate) fn add(&mut self, key: &[u8], avro: Option<&[u8]>) {
        *if avro.is_some() { &mut self.upserts } else { &mut self.tombstones } += 1;
        self.bytes += avro.map_or(0, <[u8]>::len) as u64;
        let key_hash = xxh3_64(key);
        self.digest = self.digest.wrapping_add(xxh3_64_with_seed(avro.unwrap_or_default(), key_hash));
        self.key_digest = self.key_digest.wrapping_add(key_hash);
    }

    pub(crate) fn json(&self) -> Value {
        let Self { upserts, tombstones, bytes, digest, key_digest } = self;
        json!({"upserts": upserts, "tombstones": tombstones, "bytes": bytes, "digest": digest, "key_digest": key_digest})
    }
}

pub(crate) fn tally(topic: &Address, offsets: &[i64], save: Option<&Path>) -> Result<()> {
    let consumer = consumer(topic, offsets)?;
    let (mut tally, mut saved) = (Tally::default(), vec![Vec::new(); offsets.len()]);
    let mut unfinished = vec![true; offsets.len()];
    while unfinished.contains(&true) {
        match consumer.poll(PATIENCE).ok_or("the topic's end was not reached")? {
            Err(KafkaError::PartitionEOF(partition)) => unfinished[partition as usize] = false,
            message => {
                let message = message?;
                let avro =
                    message.payload().map(|value| value.get(FRAME..).filter(|_| value[0] == 0).ok_or("no frame"));
                tally.add(message.key().unwrap_or_default(), avro.transpose()?);
                saved[message.partition() as usize].extend(save.map(|_| flatten(&message)));
            }
        }
    }
    save.map_or(Ok(()), |path| interleave(&saved, path))?;
    println!("{}", tally.json());
    Ok(())
}

fn consumer(topic: &Address, offsets: &[i64]) -> Result<BaseConsumer> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &topic.brokers).set("group.id", "bench").set("enable.auto.commit", "false");
    config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
    // By default, a consumer that loses its place skips to the end, and the topic would look empty.
    config.set("auto.offset.reset", "error");
    config.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "5").set("queued.min.messages", "10000");
    #[expect(clippy::disallowed_methods, reason = "the check must not depend on viewtide")]
    let consumer: BaseConsumer = config.create()?;
    let mut partitions = TopicPartitionList::new();
    for (partition, &offset) in (0..).zip(offsets) {
        partitions.add_partition_offset(&topic.name, partition, Offset::Offset(offset))?;
    }
    consumer.assign(&partitions)?;
    Ok(consumer)
}

/// The partition and the number of headers in a byte each; then key, value, and each header's name and value, each
/// after its length in four bytes.
fn flatten(message: &BorrowedMessage<'_>) -> Vec<u8> {
    let mut fields = vec![message.key(), message.payload()];
    for header in message.headers().into_iter().flat_map(Headers::iter) {
        fields.extend([Some(header.key.as_bytes()), header.value]);
    }
    let mut record = vec![message.partition() as u8, (fields.len() / 2 - 1) as u8];
    for field in fields.into_iter().map(Option::unwrap_or_default) {
        record.extend((field.len() as u32).to_le_bytes());
        record.extend(field);
    }
    record
}

/// Takes the partitions in turn, as a producer meets them.
fn interleave(partitions: &[Vec<Vec<u8>>], path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for place in 0..partitions.iter().map(Vec::len).max().unwrap_or(0) {
        partitions.iter().filter_map(|records| records.get(place)).try_for_each(|record| file.write_all(record))?;
    }
    // Writing it back later would disturb a measurement.
    Ok(file.into_inner()?.sync_all()?)
}
