//! Merges sorted runs into one sorted stream.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::marker::PhantomData;
use std::path::PathBuf;

use super::entry::{Header, RunReader};
use crate::model::{KeyId, Result};
use crate::state::fault::disk_error;
use crate::state::join::{Group, SortedByKey};
use crate::state::payload::Payload;

pub(super) struct RunMerge {
    runs: Vec<RunReader>,
    /// The next id of each run that has one.
    heads: BinaryHeap<Reverse<Head>>,
    /// The body of the entry that was taken last.
    pub body: Vec<u8>,
}

/// On equal ids the earlier run comes first. The id's fields are repeated here, since a `KeyId` would add padding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    segment: i32,
    hash: u128,
    run: usize,
}

impl Head {
    #[inline]
    fn of(header: Header, run: usize) -> Reverse<Self> {
        Reverse(Self { segment: header.id.segment, hash: header.id.hash, run })
    }
}

impl RunMerge {
    pub(super) fn new(runs: Vec<RunReader>) -> Self {
        let heads = runs.iter().enumerate().filter_map(|(index, run)| Some(Head::of(run.head()?, index))).collect();
        Self { runs, heads, body: Vec::new() }
    }

    #[inline]
    fn peek_id(&self) -> Option<KeyId> {
        self.heads.peek().map(|Reverse(head)| KeyId { segment: head.segment, hash: head.hash })
    }

    /// Takes the next entry, and leaves its body in `body`.
    #[inline]
    pub(super) fn take_one(&mut self) -> io::Result<Option<Header>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let index = head.0.run;
        let run = &mut self.runs[index];
        let taken = run.head();
        run.take_body(&mut self.body)?;
        match run.head() {
            Some(next) => *head = Head::of(next, index),
            None => drop(PeekMut::pop(head)),
        }
        Ok(taken)
    }
}

/// The output of a sorter.
pub(crate) struct Sorted<P> {
    dir: PathBuf,
    merge: RunMerge,
    payload: PhantomData<P>,
}

impl<P> Sorted<P> {
    pub(super) fn new(dir: PathBuf, merge: RunMerge) -> Self {
        Self { dir, merge, payload: PhantomData }
    }
}

impl<P: Payload> SortedByKey for Sorted<P> {
    type Item<'a>
        = Group<'a, P>
    where
        Self: 'a;

    #[inline]
    fn peek_id(&self) -> Option<KeyId> {
        self.merge.peek_id()
    }

    #[inline]
    fn take(&mut self, id: KeyId) -> Result<Option<Group<'_, P>>> {
        let to_error = |cause| disk_error(&self.dir, cause);
        let mut last = None;
        let mut count = 0;
        while self.merge.peek_id() == Some(id) {
            last = self.merge.take_one().map_err(to_error)?;
            count += 1;
        }
        let Some(last) = last else { return Ok(None) };
        last.group(&self.merge.body, count).map(Some).map_err(to_error)
    }
}
