//! The floor: bare librdkafka, with viewtide's allocator. One thread sends finished records from memory, without copying
//! them, in one transaction.

use std::ffi::{CString, c_void};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use std::{mem, ptr};

use clap::Parser;
use rdkafka::ClientConfig;
use rdkafka::bindings::rd_kafka_resp_err_t::{RD_KAFKA_RESP_ERR__QUEUE_FULL, RD_KAFKA_RESP_ERR_NO_ERROR};
use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::bindings::*;
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What viewtide's producer has by default (`src/kafka/properties.rs`). The queue holds as many of these records as
/// viewtide's send budget does.
const SETTINGS: [(&str, &str); 13] = [
    ("acks", "all"),
    ("batch.size", "1000000"),
    ("compression.type", "lz4"),
    ("enable.idempotence", "true"),
    ("enable.metrics.push", "false"),
    ("linger.ms", "50"),
    ("message.max.bytes", "1048588"),
    ("queue.buffering.max.messages", "12500"),
    ("reconnect.backoff.max.ms", "1000"),
    ("reconnect.backoff.ms", "20"),
    ("retry.backoff.ms", "10"),
    ("socket.keepalive.enable", "true"),
    ("transaction.timeout.ms", "600000"),
];
const PATIENCE_MS: i32 = 60_000;
const RECORDS_PER_POLL: usize = 1000;

static DELIVERED: AtomicUsize = AtomicUsize::new(0);

/// Send the records that `viewtide-rig tally` has saved, and print what that cost.
#[derive(Parser)]
struct Arguments {
    #[arg(long, env = "VIEWTIDE_BROKERS")]
    brokers: String,
    topic: String,
    records: PathBuf,
    /// How often to send them.
    times: usize,
}

struct Record<'a> {
    partition: i32,
    key: &'a [u8],
    value: &'a [u8],
    headers: [[&'a [u8]; 2]; 4],
}

/// The clocks start once the records are in memory.
fn main() -> Result<()> {
    let Arguments { brokers, topic, records, times } = Arguments::parse();
    let mut bytes: &[u8] = std::fs::read(records)?.leak();
    let records: Vec<_> = std::iter::from_fn(|| parse(&mut bytes)).collect();
    if !bytes.is_empty() {
        return Err("a saved record is cut short, or lacks viewtide's four headers".into());
    }
    let (started, cpu) = (Instant::now(), cpu_seconds());
    let producer = Producer::begin(&brokers, &topic)?;
    for (sent, record) in std::iter::repeat_n(&records, times).flatten().enumerate() {
        producer.send(record, sent % RECORDS_PER_POLL == 0)?;
    }
    producer.commit()?;
    if DELIVERED.load(Relaxed) != records.len() * times {
        return Err("not every record was delivered".into());
    }
    println!("{}", json!({"cpu": cpu_seconds() - cpu, "wall": started.elapsed().as_secs_f64()}));
    Ok(())
}

fn parse<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    let &[partition, 4] = bytes.split_off(..2)? else { return None };
    let mut field = || {
        let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
        bytes.split_off(..length as usize)
    };
    let (key, value) = (field()?, field()?);
    let mut header = || Some([field()?, field()?]);
    Some(Record { partition: partition.into(), key, value, headers: [header()?, header()?, header()?, header()?] })
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is ours to write.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Lives until the process ends.
struct Producer {
    client: *mut rd_kafka_t,
    topic: *mut rd_kafka_topic_t,
}

impl Producer {
    fn begin(brokers: &str, topic: &str) -> Result<Self> {
        let mut config: ClientConfig = SETTINGS.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        config.set("bootstrap.servers", brokers).set("transactional.id", topic);
        let (config, name) = (mem::ManuallyDrop::new(config.create_native_config()?), CString::new(topic)?);
        // SAFETY: the client takes the config over, and is checked before it is used.
        unsafe {
            rd_kafka_conf_set_dr_msg_cb(config.ptr(), Some(count_delivery));
            let client = rd_kafka_new(rd_kafka_type_t::RD_KAFKA_PRODUCER, config.ptr(), ptr::null_mut(), 0);
            require(!client.is_null(), "create the producer")?;
            // As viewtide does: without metadata, librdkafka looks for the coordinator only after 500 ms.
            let topic = rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut());
            rd_kafka_metadata(client, 0, topic, &mut ptr::null(), PATIENCE_MS);
            require(rd_kafka_init_transactions(client, PATIENCE_MS).is_null(), "initialise transactions")?;
            require(rd_kafka_begin_transaction(client).is_null(), "begin")?;
            Ok(Self { client, topic })
        }
    }

    fn send(&self, record: &Record<'static>, poll: bool) -> Result<()> {
        // SAFETY: each tag is followed by the argument types that rdkafka.h gives for it, and the value is never freed.
        unsafe {
            let headers = rd_kafka_headers_new(record.headers.len());
            for [name, text] in record.headers {
                let (name_len, text_len) = (name.len() as isize, text.len() as isize);
                rd_kafka_header_add(headers, name.as_ptr().cast(), name_len, text.as_ptr().cast(), text_len);
            }
            if poll {
                rd_kafka_poll(self.client, 0);
            }
            loop {
                #[rustfmt::skip]
                let code = rd_kafka_producev(
                    self.client,
                    RD_KAFKA_VTYPE_RKT, self.topic,
                    RD_KAFKA_VTYPE_PARTITION, record.partition,
                    RD_KAFKA_VTYPE_KEY, record.key.as_ptr(), record.key.len(),
                    RD_KAFKA_VTYPE_VALUE, record.value.as_ptr(), record.value.len(),
                    RD_KAFKA_VTYPE_HEADERS, headers,
                    RD_KAFKA_VTYPE_END,
                );
                if code != RD_KAFKA_RESP_ERR__QUEUE_FULL {
                    return require(code == RD_KAFKA_RESP_ERR_NO_ERROR, "send");
                }
                rd_kafka_poll(self.client, 100);
            }
        }
    }

    fn commit(&self) -> Result<()> {
        // SAFETY: the client is alive. Committing flushes, which serves the last delivery reports.
        require(unsafe { rd_kafka_commit_transaction(self.client, PATIENCE_MS) }.is_null(), "commit")
    }
}

unsafe extern "C" fn count_delivery(_: *mut rd_kafka_t, message: *const rd_kafka_message_t, _: *mut c_void) {
    // SAFETY: librdkafka passes a live message.
    if unsafe { (*message).err } == RD_KAFKA_RESP_ERR_NO_ERROR {
        DELIVERED.fetch_add(1, Relaxed);
    }
}

fn require(succeeded: bool, step: &str) -> Result<()> {
    if succeeded { Ok(()) } else { Err(format!("librdkafka could not {step}").into()) }
}
