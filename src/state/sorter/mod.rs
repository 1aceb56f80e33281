//! An external merge sort: sorts any number of entries by key id in a fixed amount of memory.
//!
//! Sorted runs go into unlinked temporary files, and are merged as they are read back.

mod entry;
mod merge;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::entry::{Header, RunReader, write_entry};
use self::merge::RunMerge;
pub(crate) use self::merge::Sorted;
use super::fault::disk_error;
use super::payload::Payload;
use crate::model::{KeyId, Result};

/// The size of a short run. It is small because every running view holds a few buffers of this size.
const RUN_BYTES: usize = 2 << 20;
/// This many short runs are merged into one long run, so that the last merge needs few buffers.
const MAX_SHORT_RUNS: usize = 512;
const WRITE_BYTES: usize = 128 << 10;

pub(crate) struct ExternalSorter<P> {
    dir: PathBuf,
    run_bytes: usize,
    collected: Collected,
    /// Every entry of a long run was pushed before every entry of a short one.
    long_runs: Option<RunFile>,
    short_runs: Option<RunFile>,
    len_by_segment: BTreeMap<i32, u64>,
    payload: PhantomData<P>,
}

impl<P: Payload> ExternalSorter<P> {
    pub(crate) fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            run_bytes: RUN_BYTES,
            collected: Collected::default(),
            long_runs: None,
            short_runs: None,
            len_by_segment: BTreeMap::new(),
            payload: PhantomData,
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len_by_segment.values().sum()
    }

    pub(crate) fn len_by_segment(&self) -> &BTreeMap<i32, u64> {
        &self.len_by_segment
    }

    #[inline]
    pub(crate) fn push(&mut self, id: KeyId, payload: P, key: &[u8]) -> Result<()> {
        self.push_with_value(id, payload, key, &[])
    }

    #[inline]
    pub(crate) fn push_with_value(&mut self, id: KeyId, payload: P, key: &[u8], value: &[u8]) -> Result<()> {
        self.collected.order.push(SortKey::new(id, self.collected.entries.len()));
        write_entry(&mut self.collected.entries, id, &payload, key, value);
        *self.len_by_segment.entry(id.segment).or_default() += 1;
        if self.collected.entries.len() >= self.run_bytes {
            self.write_run().map_err(|cause| disk_error(&self.dir, cause))?;
        }
        Ok(())
    }

    /// The entries by ascending id. Those with the same id keep the order in which they were pushed.
    pub(crate) fn sorted(self) -> Result<Sorted<P>> {
        let dir = self.dir.clone();
        let runs = self.into_runs().map_err(|cause| disk_error(&dir, cause))?;
        Ok(Sorted::new(dir, RunMerge::new(runs)))
    }

    fn write_run(&mut self) -> io::Result<()> {
        let mut short_runs = RunFile::or_new(self.short_runs.take(), &self.dir)?;
        short_runs.add_run(|out| self.collected.sort_into(out))?;
        if short_runs.runs.len() < MAX_SHORT_RUNS {
            self.short_runs = Some(short_runs);
            return Ok(());
        }

        let mut merge = RunMerge::new(short_runs.into_readers()?);
        let mut long_runs = RunFile::or_new(self.long_runs.take(), &self.dir)?;
        long_runs.add_run(|out| {
            let mut entries = 0;
            while let Some(header) = merge.take_one()? {
                out.write_all(&header.to_bytes())?;
                out.write_all(&merge.body)?;
                entries += 1;
            }
            Ok(entries)
        })?;
        self.long_runs = Some(long_runs);
        Ok(())
    }

    /// The last run stays in memory, so a small sort never touches the disk.
    fn into_runs(mut self) -> io::Result<Vec<RunReader>> {
        let mut runs = Vec::new();
        for file in [self.long_runs, self.short_runs].into_iter().flatten() {
            runs.extend(file.into_readers()?);
        }
        let mut last = Vec::with_capacity(self.collected.entries.len());
        let entries = self.collected.sort_into(&mut last)?;
        runs.push(RunReader::in_memory(last, entries)?);
        Ok(runs)
    }
}

/// The run that is being collected.
#[derive(Default)]
struct Collected {
    /// In the order of their arrival.
    entries: Vec<u8>,
    order: Vec<SortKey>,
}

impl Collected {
    /// Writes the entries in order, forgets them, and returns their number.
    fn sort_into(&mut self, out: &mut impl Write) -> io::Result<u64> {
        let header_at = |key: &SortKey| Header::read(&self.entries[key.start()..]);
        self.order.sort_unstable();
        for ties in self.order.chunk_by_mut(SortKey::has_same_prefix).filter(|ties| ties.len() > 1) {
            ties.sort_by_key(|key| header_at(key).map(|header| header.id).ok());
        }
        for key in &self.order {
            out.write_all(&self.entries[key.start()..][..header_at(key)?.entry_len()])?;
        }
        let count = self.order.len() as u64;
        self.order.clear();
        self.entries.clear();
        Ok(count)
    }
}

/// The segment, the top half of the hash, and the entry's place in the buffer. One number sorts faster than three.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SortKey(u128);

impl SortKey {
    #[inline]
    fn new(id: KeyId, start: usize) -> Self {
        let segment = id.segment.abs_diff(i32::MIN);
        Self(u128::from(segment) << 96 | (id.hash >> 64) << 32 | start as u128)
    }

    fn start(self) -> usize {
        self.0 as u32 as usize
    }

    fn has_same_prefix(&self, other: &Self) -> bool {
        self.0 >> 32 == other.0 >> 32
    }
}

/// A temporary file of sorted runs.
struct RunFile {
    file: BufWriter<File>,
    /// Where each run starts, and its number of entries.
    runs: Vec<(u64, u64)>,
}

impl RunFile {
    fn or_new(existing: Option<Self>, dir: &Path) -> io::Result<Self> {
        if let Some(existing) = existing {
            return Ok(existing);
        }
        Ok(Self { file: BufWriter::with_capacity(WRITE_BYTES, tempfile::tempfile_in(dir)?), runs: Vec::new() })
    }

    /// `write` returns the number of entries that it has written.
    fn add_run(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<u64>) -> io::Result<()> {
        let offset = self.file.stream_position()?;
        self.runs.push((offset, write(&mut self.file)?));
        Ok(())
    }

    fn into_readers(self) -> io::Result<Vec<RunReader>> {
        let file = Arc::new(self.file.into_inner()?);
        self.runs.into_iter().map(|(offset, entries)| RunReader::in_file(file.clone(), offset, entries)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::SortedByKey;

    #[test]
    fn each_id_comes_back_in_order_with_its_last_entry_however_many_runs_they_fill() {
        let dir = tempfile::tempdir().unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        for run_bytes in [1, 500, 100_000, RUN_BYTES] {
            let mut sorter = ExternalSorter { run_bytes, ..ExternalSorter::new(dir.path()) };
            let mut expected = BTreeMap::<_, (_, _, _, u64)>::new();
            for n in 0..4 * MAX_SHORT_RUNS as u32 + 7 {
                // Many of these hashes have the same top half.
                let id = KeyId { segment: rng.i32(-1..2), hash: rng.u128(..20) << 120 | rng.u128(..20) };
                let key = vec![rng.u8(..); rng.usize(..4)];
                let value = vec![rng.u8(..); if n % 500 == 0 { 50_000 } else { rng.usize(..4) }];
                sorter.push_with_value(id, n, &key, &value).unwrap();
                let count = expected.get(&id).map_or(0, |(.., count)| *count) + 1;
                expected.insert(id, (n, key, value, count));
            }
            let mut sorted = sorter.sorted().unwrap();
            for (id, entry) in expected {
                let (found_id, group) = sorted.next().unwrap().unwrap();
                assert_eq!(
                    (found_id, (group.payload, group.key.to_vec(), group.value.to_vec(), group.count)),
                    (id, entry)
                );
            }
            assert!(sorted.peek_id().is_none());
        }
    }
}
