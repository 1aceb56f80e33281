//! A query's result, which can be read again, and whose reads can break off.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Mutex;
use std::time::Duration;

use arrow_array::RecordBatch;

use crate::model::{Batch, Error, Next, QueryResult, Result, Rows};

pub(super) struct KeptResult {
    pub rows: RecordBatch,
    pub key_positions: Vec<usize>,
    pub batch_rows: usize,
    pub failure: Option<Failure>,
    /// How often it has been read.
    pub reads: Rc<Cell<usize>>,
}

pub(super) struct Failure {
    /// The number of reads that succeed, and of the answers that the next one gives.
    pub reads_before: usize,
    pub answers_before: usize,
    pub error: Error,
}

impl KeptResult {
    fn read(&self, result: &RecordBatch) -> Box<dyn Rows> {
        let earlier_reads = self.reads.replace(self.reads.get() + 1);
        let mut starts = Vec::from_iter((0..result.num_rows()).step_by(self.batch_rows));
        // No two reads need to have the same order.
        if earlier_reads > 0 {
            starts.reverse();
        }
        let mut answers = VecDeque::new();
        for start in starts {
            let rows = result.slice(start, self.batch_rows.min(result.num_rows() - start));
            answers.push_back(Ok(Next::Batch(Batch { rows, _lease: Box::new(()) })));
            answers.push_back(Ok(Next::Waiting));
        }
        if let Some(failure) = self.failure.as_ref().filter(|failure| failure.reads_before == earlier_reads) {
            answers.truncate(failure.answers_before);
            answers.push_back(Err(failure.error.clone()));
        }
        Box::new(Answers { answers: answers.into(), total: result.num_rows() as u64 })
    }
}

impl QueryResult for KeptResult {
    fn rows(&self) -> Box<dyn Rows + '_> {
        self.read(&self.rows)
    }

    fn keys(&self) -> Box<dyn Rows + '_> {
        self.read(&self.rows.project(&self.key_positions).unwrap())
    }
}

/// One read of a result, as the answers that `next` will give.
struct Answers {
    answers: Mutex<VecDeque<Result<Next>>>,
    total: u64,
}

impl Rows for Answers {
    fn next(&self, _: Duration) -> Result<Next> {
        self.answers.lock().unwrap().pop_front().unwrap_or(Ok(Next::Complete))
    }

    fn total(&self) -> Option<u64> {
        Some(self.total)
    }
}
