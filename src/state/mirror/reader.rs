//! The two ways to read a mirror: all of its entries, or those of some keys.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use super::folder::Folder;
use super::manifest::Segment;
use super::stack::{Found, LayerStack};
use crate::model::{KeyId, MirrorEntry, Result};
use crate::state::join::{Group, SortedByKey};

/// Every entry of some segments, without the values.
pub(crate) struct MirrorScan<'a> {
    folder: &'a Folder,
    unopened: VecDeque<(i32, &'a Segment)>,
    segment: i32,
    layers: LayerStack,
    next: Option<(KeyId, MirrorEntry)>,
    taken_key: Vec<u8>,
}

impl<'a> MirrorScan<'a> {
    pub(super) fn new(folder: &'a Folder, segments: VecDeque<(i32, &'a Segment)>) -> Result<Self> {
        let layers = LayerStack::default();
        let mut scan = Self { folder, unopened: segments, segment: 0, layers, next: None, taken_key: Vec::new() };
        scan.find_next().map_err(|cause| folder.discard_if_damaged(cause))?;
        Ok(scan)
    }

    /// Moves on to the next key that no delta has removed.
    #[inline]
    fn find_next(&mut self) -> io::Result<()> {
        self.next = None;
        loop {
            let Some(hash) = self.layers.next_hash() else {
                let Some((id, segment)) = self.unopened.pop_front() else { return Ok(()) };
                self.segment = id;
                self.layers = LayerStack::open(&self.folder.path, id, &segment.layers)?;
                continue;
            };
            if let Some(Found { entry: Some(entry), .. }) = self.layers.find(hash) {
                self.next = Some((KeyId { segment: self.segment, hash }, entry));
                return Ok(());
            }
            self.layers.pass(hash)?;
        }
    }

    #[inline]
    fn take_key(&mut self, hash: u128) -> io::Result<()> {
        self.taken_key.clear();
        if let Some(found) = self.layers.find(hash) {
            self.taken_key.extend_from_slice(found.layer.key());
        }
        self.layers.pass(hash)?;
        self.find_next()
    }
}

impl SortedByKey for MirrorScan<'_> {
    type Item<'a>
        = Group<'a, MirrorEntry>
    where
        Self: 'a;

    #[inline]
    fn peek_id(&self) -> Option<KeyId> {
        self.next.as_ref().map(|(id, _)| *id)
    }

    #[inline]
    fn take(&mut self, id: KeyId) -> Result<Option<Self::Item<'_>>> {
        let Some((_, entry)) = self.next.filter(|(next_id, _)| *next_id == id) else { return Ok(None) };
        self.take_key(id.hash).map_err(|cause| self.folder.discard_if_damaged(cause))?;
        Ok(Some(Group { payload: entry, key: &self.taken_key, value: &[], count: 1 }))
    }
}

/// Finds single keys, and reads only the blocks that could hold them. It is fast while the ids ascend.
pub(crate) struct MirrorLookup<'a> {
    folder: &'a Folder,
    segments: &'a BTreeMap<i32, Segment>,
    /// The id at which `layers` stands.
    position: Option<KeyId>,
    layers: LayerStack,
    value: Vec<u8>,
}

impl<'a> MirrorLookup<'a> {
    pub(super) fn new(folder: &'a Folder, segments: &'a BTreeMap<i32, Segment>) -> Self {
        Self { folder, segments, position: None, layers: LayerStack::default(), value: Vec::new() }
    }

    #[inline]
    pub(crate) fn entry(&mut self, id: KeyId) -> Result<Option<MirrorEntry>> {
        self.skip_to(id).map_err(|cause| self.folder.discard_if_damaged(cause))?;
        Ok(self.layers.find(id.hash).and_then(|found| found.entry))
    }

    /// The value that was stored with the key. It is empty if there is none.
    pub(crate) fn value(&mut self, id: KeyId) -> Result<&[u8]> {
        self.skip_to(id).map_err(|cause| self.folder.discard_if_damaged(cause))?;
        let Some(found) = self.layers.find(id.hash) else { return Ok(&[]) };
        found.layer.load_value(&mut self.value).map_err(|cause| self.folder.discard_if_damaged(cause))?;
        Ok(&self.value)
    }

    #[inline]
    fn skip_to(&mut self, id: KeyId) -> io::Result<()> {
        let is_ahead = self.position.is_some_and(|position| position.segment == id.segment && position <= id);
        if !is_ahead {
            let layers = self.segments.get(&id.segment).map_or(&[][..], |segment| &segment.layers);
            self.layers = LayerStack::open(&self.folder.path, id.segment, layers)?;
        }
        self.position = Some(id);
        self.layers.skip_to(id.hash)
    }
}
