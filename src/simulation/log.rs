//! A compacted, transactional topic, with those behaviours of a real broker that the protocol must allow for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Acked, Fingerprint, Op};

pub(super) const RETENTION: Duration = Duration::from_secs(2 * 86_400);

#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub partition: usize,
    pub offset: i64,
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
    /// A foreign record has none.
    pub headers: Option<Headers>,
    /// When the cleaner first passed it, which is when a tombstone's retention starts.
    pub cleaned_at: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(super) struct Headers {
    pub op: Op,
    pub source: String,
    pub fingerprint: Option<Fingerprint>,
}

#[derive(Default)]
struct Partition {
    bounds: Range<i64>,
    /// Committed records by offset.
    records: BTreeMap<i64, Stored>,
    /// A commit returns before its marker is in the log, so another producer's record can get there first.
    is_marker_due: bool,
}

#[derive(Default)]
pub(super) struct Log {
    pub topic_id: u64,
    pub epoch: u64,
    pub run_record: Option<Vec<u8>>,
    /// Redpanda writes a marker before a transaction's first record in each partition, as well as after its last.
    pub writes_begin_markers: bool,
    partitions: Vec<Partition>,
    open: Vec<Stored>,
    /// The open transaction's records for the changes topic. No run reads that topic, so it is not kept.
    open_changes: Vec<Stored>,
}

impl Log {
    pub(super) fn recreate(&mut self, partitions: usize) {
        self.topic_id += 1;
        self.partitions = std::iter::repeat_with(Partition::default).take(partitions).collect();
        self.open.clear();
        self.open_changes.clear();
    }

    pub(super) fn bounds(&self) -> Vec<Range<i64>> {
        self.partitions.iter().map(|partition| partition.bounds.clone()).collect()
    }

    /// Aborts the open transaction, and returns the new writer's epoch.
    pub(super) fn fence(&mut self) -> u64 {
        self.end_transaction();
        self.write_markers();
        self.epoch += 1;
        self.epoch
    }

    pub(super) fn append(&mut self, record: Stored) {
        self.write_markers();
        if self.writes_begin_markers && self.open.iter().all(|open| open.partition != record.partition) {
            self.partitions[record.partition].bounds.end += 1;
        }
        let record = self.place(record);
        self.open.push(record);
    }

    pub(super) fn append_foreign(&mut self, record: Stored) {
        let record = self.place(record);
        self.partitions[record.partition].records.insert(record.offset, record);
    }

    pub(super) fn open_records(&self) -> &[Stored] {
        &self.open
    }

    pub(super) fn append_change(&mut self, record: Stored) {
        self.open_changes.push(record);
    }

    pub(super) fn open_changes(&self) -> &[Stored] {
        &self.open_changes
    }

    pub(super) fn commit(&mut self) -> Vec<Acked> {
        let mut acked = vec![Acked::default(); self.partitions.len()];
        for record in self.end_transaction() {
            if acked[record.partition].records == 0 {
                acked[record.partition].first_offset = record.offset;
            }
            acked[record.partition].records += 1;
            acked[record.partition].last_offset = record.offset;
            self.partitions[record.partition].records.insert(record.offset, record);
        }
        acked
    }

    pub(super) fn first_in(&self, partition: usize, offsets: Range<i64>) -> Option<Stored> {
        self.partitions[partition].records.range(offsets).next().map(|(_, record)| record.clone())
    }

    /// The committed records at or after these ends of an earlier [`Self::bounds`].
    pub(super) fn records_since(&self, bounds: &[Range<i64>]) -> Vec<Stored> {
        let partitions = self.partitions.iter().zip(bounds);
        partitions
            .flat_map(|(partition, old)| partition.records.range(old.end..))
            .map(|(_, record)| record.clone())
            .collect()
    }

    /// Each key's last committed record, if it is live.
    pub(super) fn fold(&self) -> BTreeMap<Vec<u8>, Stored> {
        let live = self.last_records().filter(|record| record.value.is_some());
        live.map(|record| (record.key.clone(), record.clone())).collect()
    }

    /// The keys whose last record is a tombstone that has not expired yet.
    pub(super) fn tombstoned_keys(&self) -> Vec<Vec<u8>> {
        self.last_records().filter(|record| record.value.is_none()).map(|record| record.key.clone()).collect()
    }

    fn last_records(&self) -> impl Iterator<Item = &Stored> {
        let records = self.partitions.iter().flat_map(|partition| partition.records.values());
        let last: BTreeMap<_, _> = records.map(|record| (&record.key, record)).collect();
        last.into_values()
    }

    /// Removes every record of a key, and leaves the offsets as they are.
    pub(super) fn erase(&mut self, key: &[u8]) {
        for partition in &mut self.partitions {
            partition.records.retain(|_, record| record.key != key);
        }
    }

    /// Gives every record of a key the value and headers of `model`, and leaves the offsets as they are.
    pub(super) fn overwrite(&mut self, key: &[u8], model: &Stored) {
        let records = self.partitions.iter_mut().flat_map(|partition| partition.records.values_mut());
        for record in records.filter(|record| record.key == key) {
            record.value = model.value.clone();
            record.headers = model.headers.clone();
        }
    }

    /// Returns how many tombstones expired.
    pub(super) fn compact(&mut self, now: Timestamp) -> u64 {
        let mut expired = 0;
        for partition in &mut self.partitions {
            let last: BTreeMap<_, _> = partition.records.values().map(|r| (r.key.clone(), r.offset)).collect();
            partition.records.retain(|offset, record| {
                let is_expired = record.value.is_none() && *record.cleaned_at.get_or_insert(now) + RETENTION <= now;
                expired += u64::from(is_expired);
                last[&record.key] == *offset && !is_expired
            });
        }
        expired
    }

    /// Moves a partition's log start this share of the way to its end.
    pub(super) fn purge(&mut self, partition: usize, share: f64) {
        self.fence();
        let Partition { bounds, records, .. } = &mut self.partitions[partition];
        bounds.start += ((bounds.end - bounds.start) as f64 * share) as i64;
        records.retain(|offset, _| bounds.contains(offset));
    }

    /// Empties a partition and resets its end offset, as an unclean leader election can.
    pub(super) fn lose(&mut self, partition: usize) {
        let start = self.partitions[partition].bounds.start;
        self.partitions[partition] = Partition { bounds: start..start, ..Partition::default() };
    }

    fn place(&mut self, record: Stored) -> Stored {
        let bounds = &mut self.partitions[record.partition].bounds;
        bounds.end += 1;
        Stored { offset: bounds.end - 1, ..record }
    }

    fn end_transaction(&mut self) -> Vec<Stored> {
        for record in &self.open {
            self.partitions[record.partition].is_marker_due = true;
        }
        self.open_changes.clear();
        std::mem::take(&mut self.open)
    }

    fn write_markers(&mut self) {
        for partition in &mut self.partitions {
            partition.bounds.end += i64::from(std::mem::take(&mut partition.is_marker_due));
        }
    }
}
