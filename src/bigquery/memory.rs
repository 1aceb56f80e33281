//! The process's memory for batches that have been read and not yet dropped, and its open streams.
//!
//! A query may always have one stream and one undelivered batch of its own. Further ones come from shared pools, and
//! no query depends on those, so one whose consumer stalls cannot stop another.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

const BATCH_BYTES: usize = 64 << 20;
const SHARED_STREAMS: usize = 8;
/// With a query's own batch, one for each of its streams. Further ones would only go cold in the queue.
const READ_AHEAD: usize = 3;
/// How long a query with nothing to deliver waits for room that stalled consumers may hold, before it overdraws.
const PATIENCE: Duration = Duration::from_secs(2);

static PROCESS: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new(BATCH_BYTES));

struct Pool {
    limit: usize,
    used: watch::Sender<usize>,
    streams: Arc<Semaphore>,
}

impl Pool {
    fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: watch::Sender::new(0), streams: Arc::new(Semaphore::new(SHARED_STREAMS)) })
    }

    /// Waits until `bytes` fit under `ceiling`, or nothing else is held.
    async fn take(self: &Arc<Self>, bytes: usize, ceiling: usize) -> Lease {
        let mut changes = self.used.subscribe();
        loop {
            let mut taken = false;
            self.used.send_if_modified(|used| {
                taken = *used == 0 || used.saturating_add(bytes) <= ceiling;
                *used += if taken { bytes } else { 0 };
                false
            });
            if taken {
                return Lease { pool: self.clone(), bytes };
            }
            // The sender is `self`'s own, so this cannot fail.
            let _ = changes.changed().await;
        }
    }
}

pub(super) struct Lease {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Lease {
    /// A batch's size is known only once it is in memory, so this does not wait.
    pub(super) fn resize(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        self.pool.used.send_if_modified(|used| {
            *used = *used - before + bytes;
            bytes < before
        });
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// Leave to fetch one batch.
pub(super) struct Room {
    /// Held until the consumer drops the batch.
    pub lease: Lease,
    /// Held until the consumer takes the batch.
    _place: Permit,
}

/// `None` would be a closed semaphore, and none is ever closed.
pub(super) type Permit = Option<OwnedSemaphorePermit>;

async fn acquire(semaphore: &Arc<Semaphore>) -> Permit {
    semaphore.clone().acquire_owned().await.ok()
}

/// One query's access to the pools.
pub(super) struct Share {
    pool: Arc<Pool>,
    own_stream: Arc<Semaphore>,
    own_batch: Arc<Semaphore>,
    ahead: Arc<Semaphore>,
}

impl Share {
    pub(super) fn new() -> Self {
        Self::of(PROCESS.clone())
    }

    fn of(pool: Arc<Pool>) -> Self {
        let [own_stream, own_batch, ahead] = [1, 1, READ_AHEAD].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { pool, own_stream, own_batch, ahead }
    }

    pub(super) async fn stream(&self) -> Permit {
        tokio::select! {
            biased;
            own = acquire(&self.own_stream) => own,
            shared = acquire(&self.pool.streams) => shared,
        }
    }

    /// Waits for room for a batch of about `bytes`.
    pub(super) async fn room(&self, bytes: usize) -> Room {
        let pool = &self.pool;
        let own = async {
            let place = acquire(&self.own_batch).await;
            let lease = match tokio::time::timeout(PATIENCE, pool.take(bytes, pool.limit)).await {
                Ok(lease) => lease,
                Err(_) => pool.take(bytes, usize::MAX).await,
            };
            Room { lease, _place: place }
        };
        // Reading ahead leaves half of the pool to queries that have nothing to deliver.
        let ahead = async {
            let place = acquire(&self.ahead).await;
            Room { lease: pool.take(bytes, pool.limit / 2).await, _place: place }
        };
        tokio::select! {
            biased;
            room = own => room,
            room = ahead => room,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn hoard<T, F: Future<Output = T>>(take: impl Fn() -> F) -> Vec<T> {
        std::iter::from_fn(|| take().now_or_never()).collect()
    }

    #[tokio::test]
    async fn a_stalled_query_leaves_a_stream_and_room_to_every_other() {
        let pool = Pool::new(100);
        let (stalled, other) = (Share::of(pool.clone()), Share::of(pool.clone()));
        let held = (hoard(|| stalled.stream()), hoard(|| stalled.room(20)));
        assert_eq!((held.0.len(), held.1.len()), (1 + SHARED_STREAMS, 2));
        assert_eq!((hoard(|| other.stream()).len(), hoard(|| other.room(20)).len()), (1, 1));
        drop(held);
        assert_eq!(*pool.used.borrow(), 0);
    }

    #[tokio::test]
    async fn a_batch_over_the_budget_passes_alone() {
        let pool = Pool::new(100);
        let (large, small) = (Share::of(pool.clone()), Share::of(pool));
        let before = small.room(10).await;
        assert!(large.room(500).now_or_never().is_none());
        drop(before);
        let _passing = large.room(500).now_or_never().unwrap();
        assert!(small.room(10).now_or_never().is_none());
    }

    #[tokio::test]
    async fn a_consumer_that_never_lets_go_cannot_stop_another_query() {
        let pool = Pool::new(100);
        let _kept = Share::of(pool.clone()).room(100).await;
        let _room = Share::of(pool.clone()).room(10).await;
        assert_eq!(*pool.used.borrow(), 110);
    }
}
