//! The queue between the tokio task that reads a result and the threads that consume it.
//!
//! A key that is missing from a complete result may be deleted from the topic. So the queue reports a result as
//! complete only if the reader ended without an error and delivered exactly the job's row count.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use tokio_util::sync::CancellationToken;

use super::memory::{BatchPermit, QueryMemory};
use crate::model::{Batch, Error, Next, Result, Rows};

/// How often a blocked consumer checks whether the run was stopped.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// The batches of one read that have arrived and not yet consumed.
pub(super) struct BatchQueue {
    state: Mutex<State>,
    changed: Condvar,
    total_rows: OnceLock<u64>,
    /// Used as a one-time signal: it is "cancelled" when a consumer first asks for rows. The reader waits for it, so
    /// that a query whose rows are not needed yet holds no memory and no read session.
    pub first_read: CancellationToken,
    pub memory: QueryMemory,
}

#[derive(Default)]
struct State {
    batches: VecDeque<(RecordBatch, BatchPermit)>,
    /// The number of rows pushed so far.
    received: u64,
    /// How the read ended, or `None` while it is going on.
    end: Option<Result<()>>,
}

impl BatchQueue {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            changed: Condvar::new(),
            total_rows: OnceLock::new(),
            first_read: CancellationToken::new(),
            memory: QueryMemory::new(),
        })
    }

    /// Records the finished job's row count. It must be called before the first [`Self::push`].
    pub(super) fn set_total_rows(&self, total_rows: u64) {
        self.total_rows.get_or_init(|| total_rows);
    }

    /// Adds a batch. Fails if that makes more rows than the job has.
    pub(super) fn push(&self, rows: RecordBatch, permit: BatchPermit) -> Result<()> {
        let mut state = self.state();
        state.received += rows.num_rows() as u64;
        if self.total_rows.get().is_none_or(|total_rows| state.received > *total_rows) {
            return Err(self.row_count_mismatch(state.received));
        }
        if rows.num_rows() > 0 && state.end.is_none() {
            state.batches.push_back((rows, permit));
            self.changed.notify_one();
        }
        Ok(())
    }

    /// Records how the read ended. Only the first call counts, and a success becomes an error if rows are missing.
    pub(super) fn end(&self, mut outcome: Result<()>) {
        let mut state = self.state();
        if state.end.is_some() {
            return;
        }
        let has_every_row = self.total_rows.get() == Some(&state.received);
        if outcome.is_ok() && !has_every_row {
            outcome = Err(self.row_count_mismatch(state.received));
        }
        if outcome.is_err() {
            state.batches.clear();
        }
        state.end = Some(outcome);
        self.changed.notify_all();
    }

    fn row_count_mismatch(&self, received: u64) -> Error {
        row_count_mismatch(received, self.total_rows.get().copied().unwrap_or(0))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn row_count_mismatch(received: u64, total_rows: u64) -> Error {
    Error::unavailable(format!("BigQuery delivered {received} rows of a result that has {total_rows}"))
        .remedy("nothing is deleted on the strength of such a read; run again")
}

/// Held by the reading task. If the task panics or is aborted, this ends the queue with an error, so that no consumer
/// waits for ever.
pub(super) struct ReaderGuard(pub Arc<BatchQueue>);

impl Drop for ReaderGuard {
    fn drop(&mut self) {
        self.0.end(Err(Error::unavailable("reading from BigQuery stopped unexpectedly").remedy("run again")));
    }
}

/// The consumers' end of the queue. Dropping it cancels the read.
pub(super) struct QueryRows {
    pub queue: Arc<BatchQueue>,
    /// Cancels this read alone. It descends from the run's stop token, so stopping the run cancels it too.
    pub cancel: CancellationToken,
}

impl Rows for QueryRows {
    fn next(&self, wait: Duration) -> Result<Next> {
        let started = Instant::now();
        self.queue.first_read.cancel();
        let mut state = self.queue.state();
        loop {
            if let Some(Err(error)) = &state.end {
                return Err(error.clone());
            }
            if state.end.is_some() && state.batches.is_empty() {
                return Ok(Next::Complete);
            }
            if self.cancel.is_cancelled() {
                // The queued batches are dropped, so the result must never be reported as complete later.
                state.end = Some(Err(Error::interrupted()));
                state.batches.clear();
                return Err(Error::interrupted());
            }
            if let Some((rows, permit)) = state.batches.pop_front() {
                return Ok(Next::Batch(Batch { rows, _lease: Box::new(permit.lease) }));
            }
            let remaining = wait.saturating_sub(started.elapsed());
            if remaining.is_zero() {
                return Ok(Next::Waiting);
            }
            let woken = self.queue.changed.wait_timeout(state, remaining.min(STOP_CHECK_INTERVAL));
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn total(&self) -> Option<u64> {
        self.queue.total_rows.get().copied()
    }
}

impl Drop for QueryRows {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.queue.state().batches.clear();
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, Int64Array};

    use super::*;
    use crate::model::ErrorKind;

    /// A result that should have `total_rows` rows, of which two have arrived.
    async fn rows(total_rows: u64) -> QueryRows {
        let queue = BatchQueue::new();
        queue.set_total_rows(total_rows);
        let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)]).unwrap();
        if let Err(error) = queue.push(batch, queue.memory.reserve_batch(0).await) {
            queue.end(Err(error));
        }
        QueryRows { queue, cancel: CancellationToken::new() }
    }

    #[tokio::test]
    async fn a_result_is_complete_only_after_its_reader_has_ended_and_every_row_is_handed_out() {
        let rows = rows(2).await;
        assert!(matches!(rows.next(Duration::ZERO), Ok(Next::Batch(_))));
        assert!(matches!(rows.next(Duration::ZERO), Ok(Next::Waiting)));
        rows.queue.end(Ok(()));
        assert!((0..2).all(|_| matches!(rows.next(Duration::ZERO), Ok(Next::Complete))));
    }

    #[tokio::test]
    async fn too_few_rows_or_too_many_fail_every_later_call() {
        for total_rows in [1, 3] {
            let rows = rows(total_rows).await;
            rows.queue.end(Ok(()));
            for _ in 0..2 {
                let error = rows.next(Duration::ZERO).err().unwrap().to_string();
                assert!(error.contains(&format!("delivered 2 rows of a result that has {total_rows}")), "{error}");
            }
        }
    }

    #[tokio::test]
    async fn a_stopped_read_never_completes_and_a_dead_reader_is_an_error() {
        let stopped = rows(2).await;
        let orphaned = rows(2).await;
        stopped.cancel.cancel();
        assert_eq!(stopped.next(Duration::MAX).err().unwrap().kind(), ErrorKind::Interrupted);
        stopped.queue.end(Ok(()));
        assert!(stopped.next(Duration::MAX).is_err());
        drop(ReaderGuard(orphaned.queue.clone()));
        assert!(orphaned.next(Duration::MAX).is_err());
    }
}
