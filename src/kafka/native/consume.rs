//! Consuming records.
//!
//! rdkafka's consumer drops the offset of an end-of-partition event, and panics on a header whose name is not UTF-8.

use std::ffi::{CStr, c_void};
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::bindings::*;
use rdkafka::client::NativeClient;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::ffi::{Owned, c_string, copy_string, millis};
use crate::kafka::fault::Fault;
use crate::model::{Record, header};

/// What librdkafka gives as the timestamp of a record that has none.
const NO_TIMESTAMP: i64 = -1;

/// A queue that receives the records of some partitions, but not the consumer's logs and client errors.
/// Create it before assigning those partitions.
pub(in crate::kafka) struct FetchQueue<'a> {
    queue: Owned<rd_kafka_queue_t>,
    _partition_queues: Vec<Owned<rd_kafka_queue_t>>,
    _client: &'a NativeClient,
}

pub(in crate::kafka) enum Fetched<'a> {
    Record(Record<'a>),
    /// Every record below this offset has been delivered, and the broker has no more for now.
    PartitionEof {
        partition: usize,
        offset: i64,
    },
    Failed(Fault),
    TimedOut,
}

impl<'a> FetchQueue<'a> {
    pub(in crate::kafka) fn new(client: &'a NativeClient, topic: &str, partitions: &[i32]) -> Result<Self, Fault> {
        let name = c_string(topic)?;
        // SAFETY: Both calls that return a queue give us a counted reference of our own, and forwarding takes another.
        // `Self` borrows the client, so the queues are destroyed before it.
        unsafe {
            let queue = Owned::new(rd_kafka_queue_new(client.ptr()), rd_kafka_queue_destroy)?;
            let mut partition_queues = Vec::new();
            for &partition in partitions {
                let source = rd_kafka_queue_get_partition(client.ptr(), name.as_ptr(), partition);
                let source = Owned::new(source, rd_kafka_queue_destroy)?;
                rd_kafka_queue_forward(source.ptr(), queue.ptr());
                partition_queues.push(source);
            }
            Ok(Self { queue, _partition_queues: partition_queues, _client: client })
        }
    }

    /// Waits for the next event and passes it to `handle`. A record's bytes are valid only during that call.
    pub(in crate::kafka) fn poll<T>(&self, timeout: Duration, handle: impl FnOnce(Fetched<'_>) -> T) -> T {
        // SAFETY: The call returns null or a message that we own. It is dropped here, while the client is borrowed.
        let message = unsafe {
            let message = rd_kafka_consume_queue(self.queue.ptr(), millis(timeout));
            Owned::new(message, rd_kafka_message_destroy)
        };
        match message {
            Ok(message) => handle(Message(message).fetched()),
            Err(_) => handle(Fetched::TimedOut),
        }
    }
}

/// A message as `rd_kafka_consume_queue` returned it.
///
/// `rd_kafka_message_t` is only the first field of librdkafka's private message. Its accessors reach the other fields
/// through the same pointer, and `rd_kafka_message_headers` writes to them. So they must get the original pointer, and
/// never one that was made from a Rust reference.
struct Message(Owned<rd_kafka_message_t>);

impl Message {
    fn fetched(&self) -> Fetched<'_> {
        // SAFETY: We own the message, so it is valid and no other thread writes to it. This copies its public fields.
        let fields = unsafe { self.0.ptr().read() };
        let partition = fields.partition as usize;
        let offset = fields.offset;
        match Code::from(fields.err) {
            Code::NoError => {
                // SAFETY: Key and payload are each null or as long as stated. They lie in a fetch buffer that the
                // message keeps alive and that nothing changes, and the slices cannot outlive the borrow of `self`.
                let mut record = unsafe {
                    let key = bytes(fields.key, fields.key_len);
                    let value = bytes(fields.payload, fields.len);
                    Record { partition, offset, key, value, timestamp_ms: self.timestamp_ms(), ..Record::default() }
                };
                self.read_headers(&mut record);
                Fetched::Record(record)
            }
            Code::PartitionEOF => Fetched::PartitionEof { partition, offset },
            code => {
                // SAFETY: For a consumer error, this is a NUL-terminated string that is static or part of the message.
                let reason = unsafe { copy_string(rd_kafka_message_errstr(self.0.ptr())) };
                Fetched::Failed(Fault { code, reason: reason.unwrap_or_default() })
            }
        }
    }

    fn timestamp_ms(&self) -> Option<i64> {
        // SAFETY: This is the original pointer, and the timestamp's type is an optional output.
        let timestamp = unsafe { rd_kafka_message_timestamp(self.0.ptr(), ptr::null_mut()) };
        (timestamp != NO_TIMESTAMP).then_some(timestamp)
    }

    /// Fills in viewtide's own headers, and ignores all others.
    fn read_headers<'a>(&'a self, record: &mut Record<'a>) {
        let mut headers = ptr::null_mut();
        // SAFETY: This is the original pointer, so librdkafka may store the parsed headers in its private message.
        let code = unsafe { rd_kafka_message_headers(self.0.ptr(), &mut headers) };
        if Code::from(code) != Code::NoError {
            return;
        }
        // SAFETY: The list belongs to the message, and stays unchanged until that is destroyed. For an index below the
        // count, librdkafka gives a NUL-terminated name, and a value that is null or as long as stated.
        unsafe {
            for index in 0..rd_kafka_header_cnt(headers) {
                let mut name = c"".as_ptr();
                let mut value = ptr::null();
                let mut len = 0;
                rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut len);
                let name = CStr::from_ptr(name).to_bytes();
                let value = bytes(value, len);
                if name == header::OP.as_bytes() {
                    record.op = value;
                } else if name == header::RUN.as_bytes() {
                    record.run = value;
                } else if name == header::SOURCE.as_bytes() {
                    record.source = value;
                } else if name == header::FINGERPRINT.as_bytes() {
                    record.fingerprint = value;
                } else if name == header::HASHED.as_bytes() {
                    record.hashed = value;
                }
            }
        }
    }
}

/// # Safety
/// `start` is null, or points to `len` bytes that stay valid and unchanged for `'a`.
unsafe fn bytes<'a>(start: *const c_void, len: usize) -> Option<&'a [u8]> {
    if start.is_null() {
        return None;
    }
    // SAFETY: The pointer is not null, so the caller guarantees the bytes.
    Some(unsafe { slice::from_raw_parts(start.cast(), len) })
}
