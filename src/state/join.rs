//! The merge join, which walks two streams that are sorted by key and pairs up what they say about each key.

use crate::model::{KeyId, Result};

/// A stream in ascending order of key id.
pub(crate) trait SortedByKey {
    /// All that the stream has for one id.
    type Item<'a>
    where
        Self: 'a;

    /// The lowest id that has not been taken yet.
    fn peek_id(&self) -> Option<KeyId>;

    /// Takes the item with this id, or nothing if the next id is a higher one.
    fn take(&mut self, id: KeyId) -> Result<Option<Self::Item<'_>>>;

    #[inline]
    fn next(&mut self) -> Result<Option<(KeyId, Self::Item<'_>)>> {
        let Some(id) = self.peek_id() else { return Ok(None) };
        Ok(self.take(id)?.map(|item| (id, item)))
    }
}

/// The entries of a sorted file that share one id, represented by the last of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Group<'a, P> {
    pub payload: P,
    /// Either is empty if it was not stored.
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub count: u64,
}

/// A full outer join. It is itself sorted by key, so three streams are joined by nesting it.
pub(crate) struct MergeJoin<L, R> {
    left: L,
    right: R,
}

impl<L, R> MergeJoin<L, R> {
    pub(crate) fn new(left: L, right: R) -> Self {
        Self { left, right }
    }
}

impl<L: SortedByKey, R: SortedByKey> SortedByKey for MergeJoin<L, R> {
    type Item<'a>
        = (Option<L::Item<'a>>, Option<R::Item<'a>>)
    where
        Self: 'a;

    #[inline]
    fn peek_id(&self) -> Option<KeyId> {
        match (self.left.peek_id(), self.right.peek_id()) {
            (Some(left), Some(right)) => Some(left.min(right)),
            (left, right) => left.or(right),
        }
    }

    #[inline]
    fn take(&mut self, id: KeyId) -> Result<Option<Self::Item<'_>>> {
        let left = self.left.take(id)?;
        let right = self.right.take(id)?;
        if left.is_none() && right.is_none() {
            return Ok(None);
        }
        Ok(Some((left, right)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::sorter::{ExternalSorter, Sorted};

    /// Each entry is a key's hash and a payload.
    fn stream(entries: &[(u128, i64)]) -> Sorted<Option<i64>> {
        let mut sorter = ExternalSorter::new(&std::env::temp_dir());
        for &(hash, payload) in entries {
            sorter.push(KeyId { segment: 0, hash }, Some(payload), &[]).unwrap();
        }
        sorter.sorted().unwrap()
    }

    #[test]
    fn each_key_of_any_stream_comes_once_with_the_last_entry_and_the_count_of_each_side() {
        let inner = MergeJoin::new(stream(&[(3, 30), (1, 10), (3, 31)]), stream(&[(2, 20), (3, 32)]));
        let mut join = MergeJoin::new(inner, stream(&[(4, 40), (1, 11)]));
        let mut joined = Vec::new();
        while let Some((id, (inner, third))) = join.next().unwrap() {
            let (first, second) = inner.unwrap_or_default();
            let sides = [first, second, third].map(|side| side.map(|group| (group.payload.unwrap(), group.count)));
            joined.push((id.hash, sides));
        }
        let expected = [
            (1, [Some((10, 1)), None, Some((11, 1))]),
            (2, [None, Some((20, 1)), None]),
            (3, [Some((31, 2)), Some((32, 1)), None]),
            (4, [None, None, Some((40, 1))]),
        ];
        assert_eq!(joined, expected);
    }
}
