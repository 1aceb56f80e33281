//! Enforcing `max_bytes_per_run` across a run's concurrent queries.
//!
//! A query reserves its estimated bill before its job starts, and settles the reservation with the real bill
//! afterwards. The job also carries a cap, which BigQuery enforces, in case the estimate was too low.
//!
//! Under row-level security BigQuery tells neither the estimate nor the bill, so the job's cap is all that is known, and
//! all of it counts as spent. To leave room for the other queries, the cap starts small and grows until BigQuery accepts
//! it. A job that is refused for its cap costs nothing.

use std::sync::Arc;

use bytesize::ByteSize;
use tokio::sync::watch;

use super::wire::JobStatistics;
use crate::model::{Error, Result};

/// Bills are rounded up to this.
const BILLING_UNIT: u64 = 1 << 20;
/// The least that is billed for each table that a query reads.
pub(super) const TABLE_MINIMUM: u64 = 10 * BILLING_UNIT;

/// The first cap of a query with a hidden bill is the remaining budget divided by this.
const FIRST_HIDDEN_SHARE: u64 = 256;
/// Each later cap is this many times as large, so the budget counts at most this many times the real bill,
/// or else the first cap.
const HIDDEN_CAP_GROWTH: u64 = 2;

/// The range in which a query's billed bytes are expected to fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CostEstimate {
    pub min_bytes: u64,
    pub max_bytes: u64,
    /// Set if the bill will be hidden. The job's cap is then the remaining budget divided by this.
    hidden_share: Option<u64>,
}

impl CostEstimate {
    pub(super) fn from_dry_run(statistics: &JobStatistics) -> Self {
        let dry_run = &statistics.query;
        let bytes = statistics.bytes_processed().unwrap_or(0);
        let rounded = bytes.div_ceil(BILLING_UNIT).saturating_mul(BILLING_UNIT);
        let min_bytes = if bytes == 0 { 0 } else { rounded.max(TABLE_MINIMUM) };
        let extra_tables = dry_run.referenced_tables.len().saturating_sub(1) as u64;
        // A dry run does not reveal the size of external tables, or of tables with row-level security. Such a query
        // reserves the whole remaining budget, so it runs alone.
        let size_is_hidden = statistics.bytes_processed().is_none()
            || matches!(dry_run.total_bytes_processed_accuracy.as_deref(), Some("LOWER_BOUND" | "UNKNOWN"));
        let max_bytes = min_bytes.max(TABLE_MINIMUM).saturating_add(extra_tables * TABLE_MINIMUM);
        let hidden_share = statistics.bytes_processed().is_none().then_some(FIRST_HIDDEN_SHARE);
        Self { min_bytes, max_bytes: if size_is_hidden { u64::MAX } else { max_bytes }, hidden_share }
    }

    pub(super) fn is_unbounded(&self) -> bool {
        self.max_bytes == u64::MAX
    }

    /// Asks for more, after a job was refused for a cap that was less than the unspent budget.
    pub(super) fn raise(&mut self) {
        // Asking for the whole remaining budget makes the next job wait until other reservations are settled.
        self.max_bytes = u64::MAX;
        if let Some(share) = &mut self.hidden_share {
            *share = (*share / HIDDEN_CAP_GROWTH).max(1);
        }
    }
}

/// The bytes that one run may bill.
pub(super) struct Budget {
    limit: u64,
    account: Arc<watch::Sender<Account>>,
}

/// The bytes that have been spent and reserved. Budgets that are made from clones of it share them.
///
/// A watch channel serves as both the lock and the signal that a reservation was released.
#[derive(Clone, Default)]
pub(crate) struct Spending(Arc<watch::Sender<Account>>);

impl Spending {
    pub(crate) fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Default)]
struct Account {
    spent: u64,
    reserved: u64,
}

/// Bytes set aside for one job. If it is dropped without [`Self::settle`], all of them count as spent, because a
/// cancelled job may be billed in full.
pub(super) struct Reservation<'a> {
    budget: &'a Budget,
    reserved: u64,
    /// What is added to the spent bytes on drop.
    bill: u64,
    /// The job's `maximumBytesBilled`: every byte that is neither spent nor reserved by another query, or a share
    /// of them if the bill will be hidden.
    pub cap: u64,
    /// Whether the cap is less than the unspent budget, so that a refused job is worth trying with a larger one.
    pub cap_was_lowered: bool,
}

impl Budget {
    pub(super) fn new(limit: u64, spending: &Spending) -> Self {
        Self { limit, account: Arc::clone(&spending.0) }
    }

    /// Reserves bytes for a job, or fails if too much has been spent already. If only other reservations are in the way
    /// it waits, because they may settle for less.
    pub(super) async fn reserve(&self, cost: CostEstimate) -> Result<Reservation<'_>> {
        let mut changes = self.account.subscribe();
        loop {
            let mut outcome = None;
            self.account.send_if_modified(|account| {
                outcome = self.try_reserve(account, cost);
                // A new reservation frees nothing, so no waiter needs waking.
                false
            });
            if let Some(outcome) = outcome {
                return outcome;
            }
            // This fails only if the sender is dropped, and `self` owns it.
            let _ = changes.changed().await;
        }
    }

    /// Returns `None` if the query must wait for other reservations.
    fn try_reserve(&self, account: &mut Account, cost: CostEstimate) -> Option<Result<Reservation<'_>>> {
        let remaining = self.limit.saturating_sub(account.spent);
        // BigQuery would read a cap of zero as no cap.
        if cost.min_bytes > remaining || remaining == 0 {
            let min_bytes = ByteSize(cost.min_bytes);
            let remaining = ByteSize(remaining);
            let limit = ByteSize(self.limit);
            return Some(Err(Error::refused("the query would go over `max_bytes_per_run`")
                .detail(format!("it would bill {min_bytes}, and {remaining} of {limit} is left; it was not started"))
                .remedy(
                    "raise `max_bytes_per_run`, or publish fewer columns; `viewtide plan` shows each query's bytes",
                )));
        }
        let mut reserved = cost.max_bytes.min(remaining);
        let mut cap = remaining.saturating_sub(account.reserved);
        if reserved > cap {
            return None;
        }
        if let Some(share) = cost.hidden_share {
            cap = (remaining / share).max(TABLE_MINIMUM).min(remaining);
            reserved = cap;
        }
        account.reserved += reserved;
        Some(Ok(Reservation { budget: self, reserved, bill: reserved, cap, cap_was_lowered: cap < remaining }))
    }
}

impl Reservation<'_> {
    /// Releases the reservation, and counts what the job really billed, or its cap if BigQuery hides that.
    pub(super) fn settle(mut self, bill: Option<u64>) {
        self.bill = bill.unwrap_or(self.cap);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.budget.account.send_modify(|account| {
            account.reserved -= self.reserved;
            account.spent = account.spent.saturating_add(self.bill);
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::bigquery::wire::Statistics;

    const MIB: u64 = BILLING_UNIT;

    fn cost(bytes: u64) -> CostEstimate {
        let query = Statistics { total_bytes_processed: Some(bytes), ..Statistics::default() };
        CostEstimate::from_dry_run(&JobStatistics { query, ..JobStatistics::default() })
    }

    fn reserve_now(budget: &Budget, cost: CostEstimate) -> Result<Reservation<'_>> {
        budget.reserve(cost).now_or_never().expect("no wait")
    }

    #[test]
    fn the_cap_is_what_is_left_and_the_reservation_covers_the_rounded_bill() {
        let budget = Budget::new(1_000_000_000, &Spending::default());
        let first = reserve_now(&budget, cost(163_595_928)).unwrap();
        assert_eq!((first.cap, first.reserved), (1_000_000_000, 164_626_432));
        assert_eq!(reserve_now(&budget, cost(1)).unwrap().cap, 1_000_000_000 - 164_626_432);
    }

    #[test]
    fn a_query_waits_for_reserved_bytes_and_is_refused_only_for_spent_bytes() {
        for (bill, admitted) in [(30 * MIB, true), (60 * MIB, false)] {
            let budget = Budget::new(100 * MIB, &Spending::default());
            let first = reserve_now(&budget, cost(60 * MIB)).unwrap();
            let mut second = Box::pin(budget.reserve(cost(60 * MIB)));
            assert!((&mut second).now_or_never().is_none());
            first.settle(Some(bill));
            assert_eq!(second.now_or_never().unwrap().is_ok(), admitted);
        }
    }

    #[test]
    fn a_tiny_query_needs_the_minimum_and_a_job_with_no_bill_counts_in_full() {
        let budget = Budget::new(15 * MIB, &Spending::default());
        drop(reserve_now(&budget, cost(1)).unwrap());
        let error = reserve_now(&budget, cost(1)).err().unwrap().to_string();
        assert!(error.contains("would bill 10.0 MiB, and 5.0 MiB of 15.0 MiB is left"), "{error}");
    }

    #[test]
    fn a_hidden_bill_counts_as_its_cap_which_grows_to_what_is_left() {
        let budget = Budget::new(25_600 * MIB, &Spending::default());
        let mut hidden = CostEstimate::from_dry_run(&JobStatistics::default());
        let first = reserve_now(&budget, hidden).unwrap();
        assert_eq!((first.cap, first.cap_was_lowered), (100 * MIB, true));
        first.settle(None);
        (0..8).for_each(|_| hidden.raise());
        let last = reserve_now(&budget, hidden).unwrap();
        assert_eq!((last.cap, last.cap_was_lowered), (25_500 * MIB, false));
    }

    #[test]
    fn a_query_of_hidden_size_runs_alone_and_a_cap_is_never_zero() {
        let budget = Budget::new(100 * MIB, &Spending::default());
        let reservation = reserve_now(&budget, CostEstimate { max_bytes: u64::MAX, ..cost(0) }).unwrap();
        assert!(budget.reserve(cost(0)).now_or_never().is_none());
        reservation.settle(Some(100 * MIB));
        assert!(reserve_now(&budget, cost(0)).is_err());
    }
}
