//! What a run needs of the topic that it writes, and of the schema registry.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Fingerprint, Op, Result, header};

/// One view's access to its topic, for one run. Calls block. Dropping it aborts an open transaction.
pub(crate) trait Topic {
    /// Describes or creates the topic and its changes topic, then fences every earlier writer. A run calls this first,
    /// and once.
    fn fence(&mut self) -> Result<TopicInfo>;

    /// Asks the cluster again, and never a cache. Fails if the topic is gone.
    fn identity(&self) -> Result<Identity>;

    /// Each partition's log start and end, counting uncommitted records too.
    fn bounds(&self) -> Result<Vec<Range<i64>>>;

    /// Visits every committed record in these offsets of each partition, in order within a partition.
    /// A read that cannot reach the ends is an error.
    fn read(&self, offsets: &[Range<i64>], visit: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<()>;

    /// The value of this topic's newest run record, committed or not.
    fn last_run_record(&self) -> Result<Option<Vec<u8>>>;

    /// Queues a record, opening a transaction if none is open. Blocks while too many bytes are in flight.
    fn send(&mut self, record: &Outgoing<'_>) -> Result<()>;

    /// Queues a record for the changes topic, in the same transaction as [`Self::send`].
    fn send_change(&mut self, record: &OutgoingChange<'_>) -> Result<()>;

    /// Commits the open transaction once every record in it is acknowledged. After an error the outcome is unknown.
    fn commit(&mut self) -> Result<Committed>;

    /// Writes the run record in a transaction of its own.
    fn announce(&mut self, run_record: &[u8]) -> Result<()>;
}

/// Tells a topic from an earlier one of the same name, or from one on another cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub cluster_id: Option<String>,
    pub topic_id: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct TopicInfo {
    pub identity: Identity,
    pub partitions: usize,
    /// `delete.retention.ms`: how long a tombstone is sure to stay.
    pub tombstone_retention: Duration,
    /// The largest [`Outgoing::size`] that the topic is sure to accept.
    pub max_record_bytes: usize,
    /// The largest [`OutgoingChange::size`] that the changes topic is sure to accept. `None` if the view has none.
    pub max_change_bytes: Option<usize>,
    /// Things that a person should know, such as settings that the broker refused.
    pub warnings: Vec<String>,
}

impl TopicInfo {
    /// The most bytes of key and value that an upsert with these headers may have.
    pub(crate) fn max_payload_bytes(&self, run: &str, source: &str, hashed: Option<&str>) -> usize {
        let upsert = Some((&[][..], Fingerprint::default()));
        let headers_only = Outgoing { partition: 0, key: &[], upsert, op: Op::Read, run, source, hashed };
        self.max_record_bytes.saturating_sub(headers_only.size())
    }
}

/// What one transaction wrote, with an entry for each partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Committed {
    pub data: Vec<Acked>,
    /// Empty if the view has no changes topic.
    pub changes: Vec<Acked>,
}

/// What one transaction wrote to one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Acked {
    pub records: u64,
    /// The offsets are meaningless if there were no records.
    pub first_offset: i64,
    pub last_offset: i64,
}

/// A record to write. It has no value and no fingerprint if it is a tombstone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outgoing<'a> {
    pub partition: usize,
    pub key: &'a [u8],
    pub upsert: Option<(&'a [u8], Fingerprint)>,
    pub op: Op,
    pub run: &'a str,
    pub source: &'a str,
    /// See [`super::ResolvedView::hashed_header`]. A tombstone is written without it.
    pub hashed: Option<&'a str>,
}

impl Outgoing<'_> {
    /// The bytes of the key, the value and the headers.
    pub(crate) fn size(&self) -> usize {
        let mut size = self.key.len() + common_header_bytes(self.op, self.run, self.source);
        if let Some((value, _)) = self.upsert {
            size += value.len() + header::FINGERPRINT.len() + Fingerprint::TEXT_LEN;
            size += self.hashed.map_or(0, |text| header::HASHED.len() + text.len());
        }
        size
    }
}

/// A record for the changes topic. Its partition and key are those of its data record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutgoingChange<'a> {
    pub partition: usize,
    pub key: &'a [u8],
    pub envelope: &'a [u8],
    pub op: Op,
    pub run: &'a str,
    pub source: &'a str,
}

impl OutgoingChange<'_> {
    /// The bytes of the key, the envelope and the headers.
    pub(crate) fn size(&self) -> usize {
        self.key.len() + self.envelope.len() + common_header_bytes(self.op, self.run, self.source)
    }
}

/// The bytes of the three headers that every data record and every change record has.
fn common_header_bytes(op: Op, run: &str, source: &str) -> usize {
    header::OP.len() + op.as_str().len() + header::RUN.len() + run.len() + header::SOURCE.len() + source.len()
}

/// A record as read, from any producer. The last five fields are viewtide's headers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Record<'a> {
    pub partition: usize,
    pub offset: i64,
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub op: Option<&'a [u8]>,
    pub run: Option<&'a [u8]>,
    pub source: Option<&'a [u8]>,
    pub fingerprint: Option<&'a [u8]>,
    pub hashed: Option<&'a [u8]>,
}

/// A schema registry, which holds Avro schemas as text. Calls block.
pub(crate) trait Registry {
    /// The id of this schema, if the subject has it.
    fn lookup(&self, subject: &str, schema: &str) -> Result<Option<u32>>;

    fn register(&self, subject: &str, schema: &str) -> Result<u32>;

    /// The subject's schemas, oldest first. A missing subject has none.
    fn versions(&self, subject: &str) -> Result<Vec<String>>;

    /// `None` if the registry has no schema with this id. An id is unique only within a context, which `subject` selects.
    fn schema(&self, subject: &str, id: u32) -> Result<Option<String>>;
}
