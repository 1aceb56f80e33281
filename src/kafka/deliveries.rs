//! A producer's delivery reports: which thread polls for them, and what they have reported.
//!
//! Polling for a report frees its records, which is much cheaper on the thread that allocated them. So a busy sender
//! polls for its own reports, and the client's event thread sleeps for as long as it does.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use rdkafka::Message;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::DeliveryResult;

use super::budget::{Account, POOL};
use crate::model::Acked;

/// The topics that one producer writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Destination {
    Data,
    Changes,
    Runs,
}

impl Destination {
    pub(super) const ALL: [Self; 3] = [Self::Data, Self::Changes, Self::Runs];

    /// The one number that librdkafka carries from a record to its report. It holds the record's topic and its cost.
    pub(super) fn opaque(self, cost: usize) -> usize {
        cost * Self::ALL.len() + self as usize
    }

    fn from_opaque(opaque: usize) -> (Self, usize) {
        (Self::ALL[opaque % Self::ALL.len()], opaque / Self::ALL.len())
    }
}

pub(super) struct Deliveries {
    pub account: Account,
    /// By destination, and then by partition.
    acked: [Vec<PartitionAcks>; 3],
    failure: OnceLock<(Destination, Code)>,
    sender_polled: AtomicBool,
}

/// What one partition has acknowledged in the open transaction.
struct PartitionAcks {
    records: AtomicU64,
    first_offset: AtomicI64,
    last_offset: AtomicI64,
}

impl Default for PartitionAcks {
    fn default() -> Self {
        Self { records: 0.into(), first_offset: i64::MAX.into(), last_offset: 0.into() }
    }
}

impl Deliveries {
    /// Takes the number of partitions of each destination.
    pub(super) fn new(data: usize, changes: usize, runs: usize) -> Self {
        let acked = [data, changes, runs].map(|partitions| (0..partitions).map(|_| PartitionAcks::default()).collect());
        Self { account: Account::new(&POOL), acked, failure: OnceLock::new(), sender_polled: AtomicBool::new(false) }
    }

    /// The sender calls this to run `poll` until that brings no more reports.
    pub(super) fn drain(&self, poll: impl Fn()) {
        self.sender_polled.store(true, Relaxed);
        loop {
            let before = self.account.refunded();
            poll();
            if self.account.refunded() == before {
                return;
            }
        }
    }

    /// Tells the event thread whether the sender has polled since the last call.
    pub(super) fn take_sender_polled(&self) -> bool {
        self.sender_polled.swap(false, Relaxed)
    }

    pub(super) fn report(&self, result: &DeliveryResult<'_>, opaque: usize) {
        let (destination, cost) = Destination::from_opaque(opaque);
        match result {
            Ok(message) => {
                if let Some(acks) = self.acked[destination as usize].get(message.partition() as usize) {
                    acks.records.fetch_add(1, Relaxed);
                    // A batch that the broker took for a duplicate comes back without offsets.
                    let offset = message.offset();
                    if offset >= 0 && offset < acks.first_offset.load(Relaxed) {
                        acks.first_offset.fetch_min(offset, Relaxed);
                    }
                    acks.last_offset.fetch_max(offset, Relaxed);
                }
            }
            Err((error, _)) => {
                self.failure.get_or_init(|| (destination, error.rdkafka_error_code().unwrap_or(Code::Fail)));
            }
        }
        self.account.refund(cost);
    }

    /// The topic and the error of the first delivery that failed.
    pub(super) fn failure(&self) -> Option<(Destination, Code)> {
        self.failure.get().copied()
    }

    /// Returns each partition's acknowledgements, and resets them for the next transaction.
    pub(super) fn take_acked(&self, destination: Destination) -> Vec<Acked> {
        let take = |acks: &PartitionAcks| Acked {
            records: acks.records.swap(0, Relaxed),
            first_offset: acks.first_offset.swap(i64::MAX, Relaxed),
            last_offset: acks.last_offset.swap(0, Relaxed),
        };
        self.acked[destination as usize].iter().map(take).collect()
    }
}
