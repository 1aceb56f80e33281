//! Reads the mirror's format 1. The first merge rewrites such a mirror in format 2.
//!
//! Its manifest lists one file for each segment, with a checksum of the whole file. The file is a line that names the
//! format, and then each entry: its segment (4 bytes), its hash (16), its key's length (4), the entry (25) and the key.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3;

use super::format::LayerEntry;
use super::manifest::{Layer, Root, Segment};
use crate::state::payload::Payload;

const MAGIC: &[u8] = b"viewtide mirror 1\n";
const SEGMENT_BYTES: usize = 4;
/// The size of an entry without its key.
const FIXED_BYTES: usize = 49;
const BUFFER_BYTES: usize = 128 << 10;

#[derive(Deserialize)]
struct ListedSegment {
    generation: u64,
    checksum: u64,
    keys: u64,
    source_rows: Option<u64>,
}

pub(super) fn parse_manifest(json: &[u8]) -> Option<BTreeMap<i32, Segment>> {
    let listed: BTreeMap<i32, ListedSegment> = serde_json::from_slice(json).ok()?;
    let mut segments = BTreeMap::new();
    for (id, ListedSegment { generation, checksum, keys, source_rows }) in listed {
        let segment = Segment {
            layers: vec![Layer { generation, entries: keys, root: Root::Format1 { checksum } }],
            keys,
            confirmed_keys: source_rows.unwrap_or_default(),
            is_confirmed: source_rows.is_some(),
        };
        segments.insert(id, segment);
    }
    Some(segments)
}

/// Presents a file of format 1 as the entry blocks of format 2.
pub(super) struct Format1Blocks(BufReader<File>);

impl Format1Blocks {
    /// Checks the whole file first, since its parts have no checksums.
    pub(super) fn open(file: File, checksum: u64) -> io::Result<Self> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, file);
        let mut hasher = Xxh3::new();
        while !input.fill_buf()?.is_empty() {
            hasher.update(input.buffer());
            input.consume(input.buffer().len());
        }
        if hasher.digest() != checksum {
            return Err(io::ErrorKind::InvalidData.into());
        }
        input.seek(SeekFrom::Start(MAGIC.len() as u64))?;
        Ok(Self(input))
    }

    /// Fills `block` with the next entries, and returns the last one's hash. `None` at the end of the file.
    pub(super) fn load_next(&mut self, block: &mut Vec<u8>) -> io::Result<Option<u128>> {
        block.clear();
        let mut last_hash = None;
        let mut key = Vec::new();
        while block.len() < BUFFER_BYTES && !self.0.fill_buf()?.is_empty() {
            let mut fixed = [0; FIXED_BYTES];
            self.0.read_exact(&mut fixed)?;
            let fields = &mut &fixed[SEGMENT_BYTES..];
            let hash = u128::read(fields)?;
            key.resize(u32::read(fields)? as usize, 0);
            self.0.read_exact(&mut key)?;
            LayerEntry { hash, entry: Some(Payload::read(fields)?), value: None }.write(&key, block);
            last_hash = Some(hash);
        }
        Ok(last_hash)
    }
}
