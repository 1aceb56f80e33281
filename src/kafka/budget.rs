//! The bound on the memory of queued records, across all producers of the process.
//!
//! A producer may always hold [`RESERVED`], so a stalled topic starves no other, and more while all together hold less
//! than [`SHARED`]. The pool counts in whole chunks, so most records touch only their producer's own counters.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Over a full batch for each of six partitions. With more, records leave the CPU's cache before they are sent.
const SHARED: u64 = 16 << 20;
const RESERVED: u64 = 1 << 20;
const CHUNK: u64 = 64 << 10;
/// What librdkafka allocates for a record and its headers, beside their bytes.
pub(super) const RECORD_OVERHEAD: usize = 512;

/// The chunks that all producers hold.
pub(super) static POOL: AtomicU64 = AtomicU64::new(0);

/// One producer's part. One thread spends; any may refund.
pub(super) struct Account {
    pool: &'static AtomicU64,
    spent: Counter,
    refunded: Counter,
}

/// On a cache line of its own, as the two may be written by different threads.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

impl Account {
    pub(super) fn new(pool: &'static AtomicU64) -> Self {
        Self { pool, spent: Counter::default(), refunded: Counter::default() }
    }

    /// Whether this record opens a new chunk. If not, it needs no [`Self::has_room`].
    pub(super) fn needs_room(&self, cost: usize) -> bool {
        chunks(self.spent.0.load(Relaxed), cost) > 0
    }

    /// A record larger than the budget has room once its producer holds nothing else.
    pub(super) fn has_room(&self, cost: usize) -> bool {
        let (held, cost) = (self.spent.0.load(Relaxed) - self.refunded(), cost as u64);
        held == 0 || held + cost <= RESERVED || self.pool.load(Relaxed) * CHUNK + cost <= SHARED
    }

    pub(super) fn spend(&self, cost: usize) {
        let before = self.spent.0.load(Relaxed);
        self.spent.0.store(before + cost as u64, Relaxed);
        if chunks(before, cost) > 0 {
            self.pool.fetch_add(chunks(before, cost), Relaxed);
        }
    }

    pub(super) fn refund(&self, cost: usize) {
        let before = self.refunded.0.fetch_add(cost as u64, Release);
        if chunks(before, cost) > 0 {
            self.pool.fetch_sub(chunks(before, cost), Relaxed);
        }
    }

    /// Grows with every delivery report, and makes what was done before its refund visible.
    pub(super) fn refunded(&self) -> u64 {
        self.refunded.0.load(Acquire)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.pool.fetch_sub(self.spent.0.load(Relaxed) / CHUNK - self.refunded() / CHUNK, Relaxed);
    }
}

/// The chunk boundaries that a counter crosses.
fn chunks(before: u64, cost: usize) -> u64 {
    (before + cost as u64) / CHUNK - before / CHUNK
}

#[cfg(test)]
mod tests {
    use super::*;

    const COST: usize = 1000;

    /// Spends as a writer does, until it would have to wait.
    fn fill(account: &Account) -> u64 {
        let mut spent = 0;
        while !account.needs_room(COST) || account.has_room(COST) {
            account.spend(COST);
            spent += COST as u64;
        }
        spent
    }

    #[test]
    fn sixteen_producers_stay_within_the_budget_and_a_stalled_one_starves_none() {
        static POOL: AtomicU64 = AtomicU64::new(0);
        let accounts: Vec<_> = (0..16).map(|_| Account::new(&POOL)).collect();
        let held: Vec<_> = accounts.iter().map(fill).collect();
        assert!(held[0] >= SHARED - CHUNK && held.iter().all(|held| *held >= RESERVED - CHUNK), "{held:?}");
        assert!(held.iter().sum::<u64>() <= 32 << 20);
        accounts[0].refund(held[0] as usize);
        assert!(fill(&accounts[1]) > RESERVED);
        drop(accounts);
        assert_eq!(POOL.load(Relaxed), 0);
    }

    #[test]
    fn a_record_larger_than_the_budget_passes_alone() {
        static POOL: AtomicU64 = AtomicU64::new(0);
        let account = Account::new(&POOL);
        account.spend(COST);
        assert!(!account.has_room(80 << 20));
        account.refund(COST);
        assert!(account.has_room(80 << 20));
    }
}
