//! The mirror: one entry for each key that is live on the topic, and its value if the view has change events.
//!
//! It is a manifest and, for each segment, a few layers: a sorted base, and small sorted deltas on top of it. A change
//! writes a new generation of the manifest and at most one new layer for each segment. It never touches an old file, so
//! a crash leaves whole the generation that the checkpoint names. The checkpoint holds the manifest's checksum, and from
//! there a chain of checksums leads to every block.
//!
//! Methods that take `segments` work only on the segments for which it returns true.

mod folder;
mod format;
mod format1;
mod layer_reader;
mod layer_writer;
mod layering;
mod manifest;
mod merge;
mod reader;
mod stack;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};

use xxhash_rust::xxh3::xxh3_64;

use self::folder::NewFiles;
pub(super) use self::folder::{Access, Folder};
use self::layer_reader::LayerReader;
pub(crate) use self::layering::Layering;
pub(crate) use self::manifest::Generation;
use self::manifest::{ManifestFile, Segment, layer_file_name, manifest_file_name};
pub(crate) use self::merge::Edit;
use self::merge::SegmentMerge;
pub(crate) use self::reader::MirrorLookup;
use self::reader::MirrorScan;
use super::join::SortedByKey;
use super::payload::Payload;
use super::sorter::ExternalSorter;
use crate::model::{MirrorEntry, Result};

#[derive(Clone, Debug)]
pub(crate) struct Mirror {
    folder: Folder,
    generation: Generation,
    segments: BTreeMap<i32, Segment>,
}

impl Mirror {
    pub(super) fn empty(folder: Folder) -> Self {
        Self { folder, generation: Generation::default(), segments: BTreeMap::new() }
    }

    /// `None` if the manifest is missing or damaged. A layer's blocks are checked as they are read.
    pub(super) fn open(folder: Folder, generation: Generation) -> Option<Self> {
        if generation.number == 0 {
            return Some(Self::empty(folder));
        }
        let json = fs::read(folder.path.join(manifest_file_name(generation.number))).ok()?;
        if xxh3_64(&json) != generation.checksum {
            return None;
        }
        let segments = match serde_json::from_slice(&json) {
            Ok(ManifestFile::Format2(segments)) => segments,
            Err(_) => format1::parse_manifest(&json)?,
        };
        Some(Self { folder, generation, segments })
    }

    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    pub(crate) fn keys(&self) -> u64 {
        self.keys_in(|_| true)
    }

    pub(crate) fn keys_in(&self, segments: impl Fn(i32) -> bool) -> u64 {
        self.select(segments).map(|(_, segment)| segment.keys).sum()
    }

    pub(crate) fn has_segment(&self, segment: i32) -> bool {
        self.segments.contains_key(&segment)
    }

    /// The number of rows that the view had in a segment, if a pull has confirmed every one of them.
    pub(crate) fn confirmed_rows(&self, segment: i32) -> Option<u64> {
        let Some(segment) = self.segments.get(&segment) else { return Some(0) };
        segment.is_confirmed.then_some(segment.confirmed_keys)
    }

    /// Both mirrors must have been written by one merge into an empty mirror.
    pub(crate) fn has_same_entries(&self, other: &Self) -> bool {
        self.segments == other.segments
    }

    /// Whether every block of entries still has its checksum. Segments of format 1 are always checked, since the next
    /// merge reads them all.
    pub(crate) fn is_intact(&self, segments: impl Fn(i32) -> bool) -> bool {
        let mut chosen = self.segments.iter().filter(|(id, segment)| segments(**id) || segment.is_format_1());
        chosen.all(|(&id, segment)| {
            segment.layers.iter().all(|layer| LayerReader::check(&self.folder.path, id, layer).is_ok())
        })
    }

    pub(crate) fn scan(&self, segments: impl Fn(i32) -> bool) -> Result<MirrorScan<'_>> {
        MirrorScan::new(&self.folder, self.select(segments).collect())
    }

    pub(crate) fn lookup(&self) -> MirrorLookup<'_> {
        MirrorLookup::new(&self.folder, &self.segments)
    }

    /// Writes the next generation, unless nothing changes. This is the only way in which a mirror changes.
    ///
    /// - `edit` is called for each key among the changes, with its old entry and its last change.
    /// - `is_confirmed` tells whether a pull has confirmed every row of a segment. `None` leaves that as it was.
    /// - `progress` is called for each entry that is handled, and can stop the merge.
    pub(crate) fn merge<P: Payload>(
        &self,
        changes: ExternalSorter<P>,
        mut edit: impl FnMut(&[u8], Option<MirrorEntry>, P) -> Result<Edit>,
        is_confirmed: impl Fn(i32) -> Option<bool>,
        mut progress: impl FnMut() -> Result<()>,
    ) -> Result<Self> {
        let fail = |cause| self.folder.discard_if_damaged(cause);
        let generation = self.generation.number + 1;
        let mut changes_by_segment = changes.len_by_segment().clone();
        for (&id, _) in self.segments.iter().filter(|(_, segment)| segment.is_format_1()) {
            changes_by_segment.entry(id).or_default();
        }

        let mut segments = self.segments.clone();
        let mut new_files = NewFiles::default();
        let mut changes = changes.sorted()?;
        for (id, change_count) in changes_by_segment {
            let old = segments.remove(&id).unwrap_or_default();
            let file = new_files.create(self.folder.path.join(layer_file_name(generation, id))).map_err(fail)?;
            let mut merge = SegmentMerge::begin(&self.folder, id, &old, change_count, file).map_err(fail)?;
            loop {
                progress()?;
                let changed = changes.peek_id().filter(|changed| changed.segment == id);
                if merge.copy_one_below(changed.map(|changed| changed.hash)).map_err(fail)? {
                    continue;
                }
                let Some(changed) = changed else { break };
                let Some(change) = changes.take(changed)? else { break };
                let old_entry = merge.old_entry(changed.hash).map_err(fail)?;
                let edit = edit(change.key, old_entry, change.payload)?;
                merge.apply(changed.hash, edit, change.key, change.value).map_err(fail)?;
            }
            let segment = merge.finish(&self.folder, generation).map_err(fail)?;
            if segment.keys > 0 {
                segments.insert(id, segment);
            }
        }
        for (&id, segment) in &mut segments {
            segment.is_confirmed = is_confirmed(id).unwrap_or(segment.is_confirmed);
        }
        if segments == self.segments {
            return Ok(self.clone());
        }
        self.write_manifest(generation, segments, new_files).map_err(fail)
    }

    fn write_manifest(
        &self,
        number: u64,
        segments: BTreeMap<i32, Segment>,
        mut new_files: NewFiles,
    ) -> io::Result<Self> {
        let json = serde_json::to_vec(&ManifestFile::Format2(segments.clone()))?;
        let mut file = new_files.create(self.folder.path.join(manifest_file_name(number)))?;
        file.write_all(&json)?;
        self.folder.flush(&file)?;
        // The new files' names must be on the disk too, before a checkpoint refers to them.
        self.folder.flush(&File::open(&self.folder.path)?)?;
        new_files.keep();
        Ok(Self { folder: self.folder.clone(), generation: Generation { number, checksum: xxh3_64(&json) }, segments })
    }

    pub(super) fn file_names(&self) -> HashSet<String> {
        let mut names = HashSet::new();
        for (&id, segment) in &self.segments {
            names.extend(segment.layers.iter().map(|layer| layer_file_name(layer.generation, id)));
        }
        if self.generation.number > 0 {
            names.insert(manifest_file_name(self.generation.number));
        }
        names
    }

    /// Deletes the files that only other generations need.
    pub(crate) fn remove_other_generations(&self) {
        self.folder.remove_mirror_files_but(&self.file_names());
    }

    fn select(&self, segments: impl Fn(i32) -> bool) -> impl Iterator<Item = (i32, &Segment)> {
        self.segments.iter().map(|(&id, segment)| (id, segment)).filter(move |(id, _)| segments(*id))
    }
}
