//! Writes the file of one layer.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use xxhash_rust::xxh3::xxh3_64;

use super::format::{BlockRef, Extent, LayerEntry, MAGIC};
use crate::model::MirrorEntry;
use crate::state::payload::Payload;

const WRITE_BYTES: usize = 128 << 10;

/// Takes entries by ascending hash.
pub(super) struct LayerWriter {
    output: Output,
    block_bytes: usize,
    /// The unfinished block on each level of the tree.
    entry_block: Vec<u8>,
    index_block: Vec<u8>,
    root_block: Vec<u8>,
    last_hash: u128,
    pub entries: u64,
}

impl LayerWriter {
    pub(super) fn new(file: File, block_bytes: usize) -> io::Result<Self> {
        let mut output = Output { file: BufWriter::with_capacity(WRITE_BYTES, file), offset: 0 };
        output.append(MAGIC)?;
        Ok(Self {
            output,
            block_bytes,
            entry_block: Vec::new(),
            index_block: Vec::new(),
            root_block: Vec::new(),
            last_hash: 0,
            entries: 0,
        })
    }

    /// An `entry` of `None` removes the key from the layers below. An empty `value` is not stored.
    #[inline]
    pub(super) fn push(&mut self, hash: u128, entry: Option<MirrorEntry>, key: &[u8], value: &[u8]) -> io::Result<()> {
        // Values lie outside the entry blocks, so that a census does not read them.
        let value = if value.is_empty() { None } else { Some(self.output.append(value)?) };
        LayerEntry { hash, entry, value }.write(key, &mut self.entry_block);
        self.last_hash = hash;
        self.entries += 1;
        self.end_blocks_of(self.block_bytes)
    }

    /// Returns the file, which is not flushed to the disk yet, and the place of its root block.
    pub(super) fn finish(mut self) -> io::Result<(File, Extent)> {
        self.end_blocks_of(1)?;
        let root = self.output.append(&self.root_block)?;
        Ok((self.output.file.into_inner()?, root))
    }

    /// Writes each unfinished block that has at least this size, and lists it in its parent.
    #[inline]
    fn end_blocks_of(&mut self, bytes: usize) -> io::Result<()> {
        let last_hash = self.last_hash;
        if self.entry_block.len() >= bytes {
            BlockRef { last_hash, extent: self.output.append(&self.entry_block)? }.write(&mut self.index_block);
            self.entry_block.clear();
        }
        if self.index_block.len() >= bytes {
            BlockRef { last_hash, extent: self.output.append(&self.index_block)? }.write(&mut self.root_block);
            self.index_block.clear();
        }
        Ok(())
    }
}

struct Output {
    file: BufWriter<File>,
    offset: u64,
}

impl Output {
    fn append(&mut self, bytes: &[u8]) -> io::Result<Extent> {
        let extent = Extent { offset: self.offset, length: bytes.len() as u32, checksum: xxh3_64(bytes) };
        self.file.write_all(bytes)?;
        self.offset += bytes.len() as u64;
        Ok(extent)
    }
}
