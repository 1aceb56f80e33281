//! Writes one new layer for a segment: a run's edits, merged with the layers that it replaces.

use std::fs::File;
use std::io;

use super::folder::Folder;
use super::layer_writer::LayerWriter;
use super::manifest::{Layer, Root, Segment};
use super::stack::LayerStack;
use crate::model::{MirrorEntry, SourceVersion};
use crate::state::payload::Payload;

/// What a merge does to one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Remove,
    /// The key's record is the same, so a stored value stays.
    Amend(MirrorEntry),
    /// The key has a new record. The value that comes with the change is stored, if there is one.
    Replace(MirrorEntry),
}

impl Payload for Edit {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.entry().write(out);
        matches!(self, Self::Replace(_)).write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        let Some(entry) = Payload::read(bytes)? else { return Ok(Self::Remove) };
        Ok(if bool::read(bytes)? { Self::Replace(entry) } else { Self::Amend(entry) })
    }
}

impl Edit {
    #[inline]
    fn entry(self) -> Option<MirrorEntry> {
        match self {
            Self::Remove => None,
            Self::Amend(entry) | Self::Replace(entry) => Some(entry),
        }
    }
}

pub(super) struct SegmentMerge {
    /// The segment as it will be, except for the new layer.
    next: Segment,
    /// The layers that stay below the new one, and those that it replaces.
    kept: LayerStack,
    replaced: LayerStack,
    writer: LayerWriter,
    value: Vec<u8>,
}

impl SegmentMerge {
    /// `changes` is the most keys that will be edited.
    pub(super) fn begin(folder: &Folder, id: i32, segment: &Segment, changes: u64, file: File) -> io::Result<Self> {
        let (kept, replaced) = segment.layers.split_at(folder.layering.layers_to_keep(segment, changes));
        let mut next = Segment { layers: kept.to_vec(), ..*segment };
        if kept.is_empty() {
            // A new base has every key, so they are counted afresh as they are written.
            next.keys = 0;
            next.confirmed_keys = 0;
        }
        Ok(Self {
            next,
            kept: LayerStack::open(&folder.path, id, kept)?,
            replaced: LayerStack::open(&folder.path, id, replaced)?,
            writer: LayerWriter::new(file, folder.layering.block_bytes)?,
            value: Vec::new(),
        })
    }

    /// Carries the next entry of the replaced layers over, if its hash is below `limit`. Returns whether there was one.
    #[inline]
    pub(super) fn copy_one_below(&mut self, limit: Option<u128>) -> io::Result<bool> {
        let is_below = |hash: &u128| limit.is_none_or(|limit| *hash < limit);
        let Some(hash) = self.replaced.next_hash().filter(is_below) else { return Ok(false) };
        let is_base = self.is_base();
        if let Some(found) = self.replaced.find(hash)
            && (found.entry.is_some() || !is_base)
        {
            found.layer.load_value(&mut self.value)?;
            self.writer.push(hash, found.entry, found.layer.key(), &self.value)?;
            if is_base {
                count(&mut self.next, found.entry, 1);
            }
        }
        self.replaced.pass(hash)?;
        Ok(true)
    }

    /// The key's entry before this merge. Every lower hash must have been copied.
    #[inline]
    pub(super) fn old_entry(&mut self, hash: u128) -> io::Result<Option<MirrorEntry>> {
        self.kept.skip_to(hash)?;
        Ok(self.replaced.find(hash).or_else(|| self.kept.find(hash)).and_then(|found| found.entry))
    }

    /// Call this right after [`Self::old_entry`]. `key` is needed only for a new record or a new key.
    #[inline]
    pub(super) fn apply(&mut self, hash: u128, edit: Edit, key: &[u8], new_value: &[u8]) -> io::Result<()> {
        let is_base = self.is_base();
        let old = self.replaced.find(hash).or_else(|| self.kept.find(hash));
        let old_entry = old.as_ref().and_then(|old| old.entry);
        match (edit, old) {
            (Edit::Replace(entry), _) => self.writer.push(hash, Some(entry), key, new_value)?,
            // Nothing changes. The old entry is not passed, so that it is copied like any other.
            _ if edit.entry() == old_entry => return Ok(()),
            (Edit::Amend(entry), Some(old)) if old.entry.is_some() => {
                old.layer.load_value(&mut self.value)?;
                self.writer.push(hash, Some(entry), old.layer.key(), &self.value)?;
            }
            (Edit::Amend(entry), _) => self.writer.push(hash, Some(entry), key, &[])?,
            // Nothing lies below a base, so it needs no removals.
            (Edit::Remove, _) if is_base => {}
            (Edit::Remove, _) => self.writer.push(hash, None, &[], &[])?,
        }
        if !is_base {
            count(&mut self.next, old_entry, -1);
        }
        count(&mut self.next, edit.entry(), 1);
        self.replaced.pass(hash)
    }

    /// Every entry must have been copied. If the new layer is empty, the segment does not name it.
    pub(super) fn finish(mut self, folder: &Folder, generation: u64) -> io::Result<Segment> {
        let entries = self.writer.entries;
        if entries > 0 {
            let (file, root) = self.writer.finish()?;
            folder.flush(&file)?;
            self.next.layers.push(Layer { generation, entries, root: Root::Block(root) });
        }
        Ok(self.next)
    }

    fn is_base(&self) -> bool {
        self.next.layers.is_empty()
    }
}

#[inline]
fn count(segment: &mut Segment, entry: Option<MirrorEntry>, step: i64) {
    let Some(entry) = entry else { return };
    segment.keys = segment.keys.saturating_add_signed(step);
    if entry.version != SourceVersion::Unknown {
        segment.confirmed_keys = segment.confirmed_keys.saturating_add_signed(step);
    }
}
