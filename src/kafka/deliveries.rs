//! A producer's delivery reports: who serves them, and what they have said.
//!
//! Serving a report frees its records. That is much cheaper on the thread that allocated them, so a busy sender serves
//! its own, and the client's event thread stands back for as long as it does.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use rdkafka::Message;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::DeliveryResult;

use super::budget::{Account, POOL};
use crate::model::Acked;

pub(super) struct Deliveries {
    pub account: Account,
    /// Records and last offset of each partition, in the open transaction.
    acked: Vec<(AtomicU64, AtomicI64)>,
    failure: OnceLock<Code>,
    sender_served: AtomicBool,
}

impl Deliveries {
    pub(super) fn new(partitions: usize) -> Self {
        let acked = (0..partitions).map(|_| Default::default()).collect();
        Self { account: Account::new(&POOL), acked, failure: OnceLock::new(), sender_served: AtomicBool::new(false) }
    }

    /// For the sender: calls `poll` until it brings no further report.
    pub(super) fn serve(&self, poll: impl Fn()) {
        self.sender_served.store(true, Relaxed);
        loop {
            let before = self.account.refunded();
            poll();
            if self.account.refunded() == before {
                return;
            }
        }
    }

    /// For the event thread: whether the sender has served since this was last asked.
    pub(super) fn has_sender_served(&self) -> bool {
        self.sender_served.swap(false, Relaxed)
    }

    pub(super) fn report(&self, result: &DeliveryResult<'_>, cost: usize) {
        match result {
            Ok(message) => {
                if let Some((records, last_offset)) = self.acked.get(message.partition() as usize) {
                    records.fetch_add(1, Relaxed);
                    // A batch that the broker took for a duplicate comes back without offsets.
                    last_offset.fetch_max(message.offset(), Relaxed);
                }
            }
            Err((error, _)) => drop(self.failure.set(error.rdkafka_error_code().unwrap_or(Code::Fail))),
        }
        self.account.refund(cost);
    }

    /// The first failure reported.
    pub(super) fn failure(&self) -> Option<Code> {
        self.failure.get().copied()
    }

    pub(super) fn take(&self) -> Vec<Acked> {
        let take = |(records, last): &(AtomicU64, AtomicI64)| Acked {
            records: records.swap(0, Relaxed),
            last_offset: last.swap(0, Relaxed),
        };
        self.acked.iter().map(take).collect()
    }
}
