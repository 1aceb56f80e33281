//! Reads the file of one layer from front to back, skipping the blocks that nobody asks for.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use super::format::{BlockRef, Extent, LayerEntry};
use super::format1::Format1Blocks;
use super::manifest::{Layer, Root, layer_file_name};
use crate::state::payload::Payload;

pub(super) struct LayerReader {
    blocks: Blocks,
    block: Vec<u8>,
    /// The largest hash in `block`.
    last_hash: u128,
    current: Option<LayerEntry>,
    /// Where the current entry's key is in `block`. The next entry starts at its end.
    key: Range<usize>,
}

impl LayerReader {
    pub(super) fn open(dir: &Path, segment: i32, layer: &Layer) -> io::Result<Self> {
        let blocks = Blocks::open(dir, segment, layer)?;
        let mut reader = Self { blocks, block: Vec::new(), last_hash: 0, current: None, key: 0..0 };
        reader.load_block(0)?;
        Ok(reader)
    }

    /// Reads every block of a layer but its values, for the sake of their checksums.
    pub(super) fn check(dir: &Path, segment: i32, layer: &Layer) -> io::Result<()> {
        let mut blocks = Blocks::open(dir, segment, layer)?;
        let mut block = Vec::new();
        while blocks.load_next(0, &mut block)?.is_some() {}
        Ok(())
    }

    /// `None` at the end of the layer.
    #[inline]
    pub(super) fn current(&self) -> Option<&LayerEntry> {
        self.current.as_ref()
    }

    #[inline]
    pub(super) fn key(&self) -> &[u8] {
        &self.block[self.key.clone()]
    }

    /// Replaces the contents of `out` with the current entry's value, or with nothing if it has none.
    #[inline]
    pub(super) fn load_value(&self, out: &mut Vec<u8>) -> io::Result<()> {
        if let Some(LayerEntry { value: Some(extent), .. }) = &self.current
            && let Blocks::Tree(tree) = &self.blocks
        {
            return extent.load(&tree.file, out);
        }
        out.clear();
        Ok(())
    }

    #[inline]
    pub(super) fn advance(&mut self) -> io::Result<()> {
        if self.key.end < self.block.len() { self.read_entry(self.key.end) } else { self.load_block(0) }
    }

    /// Moves on to the first entry whose hash is at least this.
    #[inline]
    pub(super) fn skip_to(&mut self, hash: u128) -> io::Result<()> {
        while self.current.is_some_and(|entry| entry.hash < hash) {
            if self.last_hash < hash {
                self.load_block(hash)?;
            } else {
                self.advance()?;
            }
        }
        Ok(())
    }

    fn load_block(&mut self, wanted_hash: u128) -> io::Result<()> {
        self.current = None;
        self.key = 0..0;
        let Some(last_hash) = self.blocks.load_next(wanted_hash, &mut self.block)? else { return Ok(()) };
        self.last_hash = last_hash;
        self.read_entry(0)
    }

    #[inline]
    fn read_entry(&mut self, start: usize) -> io::Result<()> {
        let (entry, key) = LayerEntry::read(&self.block, start)?;
        self.current = Some(entry);
        self.key = key;
        Ok(())
    }
}

/// The entry blocks of a layer, in order.
enum Blocks {
    Tree(Tree),
    Format1(Format1Blocks),
}

impl Blocks {
    fn open(dir: &Path, segment: i32, layer: &Layer) -> io::Result<Self> {
        let file = File::open(dir.join(layer_file_name(layer.generation, segment)))?;
        match layer.root {
            Root::Block(extent) => {
                let root = BlockList::load(&file, extent)?;
                Ok(Self::Tree(Tree { file, root, index: BlockList::default() }))
            }
            Root::Format1 { checksum } => Format1Blocks::open(file, checksum).map(Self::Format1),
        }
    }

    /// Loads the next block, and returns its largest hash. Blocks that end before `wanted_hash` may be passed over.
    fn load_next(&mut self, wanted_hash: u128, block: &mut Vec<u8>) -> io::Result<Option<u128>> {
        match self {
            Self::Tree(tree) => tree.load_next(wanted_hash, block),
            Self::Format1(blocks) => blocks.load_next(block),
        }
    }
}

struct Tree {
    file: File,
    root: BlockList,
    index: BlockList,
}

impl Tree {
    fn load_next(&mut self, wanted_hash: u128, block: &mut Vec<u8>) -> io::Result<Option<u128>> {
        loop {
            if let Some(entries) = self.index.next_reaching(wanted_hash)? {
                entries.extent.load(&self.file, block)?;
                return Ok(Some(entries.last_hash));
            }
            let Some(index) = self.root.next_reaching(wanted_hash)? else { return Ok(None) };
            self.index = BlockList::load(&self.file, index.extent)?;
        }
    }
}

/// The root block or an index block, and how much of it has been passed.
#[derive(Default)]
struct BlockList {
    bytes: Vec<u8>,
    position: usize,
}

impl BlockList {
    fn load(file: &File, extent: Extent) -> io::Result<Self> {
        let mut list = Self::default();
        extent.load(file, &mut list.bytes)?;
        Ok(list)
    }

    /// Takes the next block that does not end before this hash.
    fn next_reaching(&mut self, hash: u128) -> io::Result<Option<BlockRef>> {
        let mut unread = &self.bytes[self.position..];
        while !unread.is_empty() {
            let block = BlockRef::read(&mut unread)?;
            self.position = self.bytes.len() - unread.len();
            if block.last_hash >= hash {
                return Ok(Some(block));
            }
        }
        Ok(None)
    }
}
