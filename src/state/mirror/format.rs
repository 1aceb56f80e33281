//! The bytes of a layer's file, format 2. Numbers are little-endian.
//!
//! The file is a line that names the format, and then a tree of blocks, each written before the block that refers to it:
//!
//! ```text
//! manifest -> root block -> index blocks -> entry blocks -> values
//! ```
//!
//! Every reference is an [`Extent`], which carries a checksum. So each block can be checked on its own as it is read.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Buf;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::model::{Cursor, Fingerprint, MirrorEntry, SourceVersion};
use crate::state::payload::Payload;

pub(super) const MAGIC: &[u8] = b"viewtide mirror 2\n";

/// A block or a value within a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub offset: u64,
    pub length: u32,
    pub checksum: u64,
}

impl Extent {
    /// Replaces the contents of `out`. Damage is an error of the kind `InvalidData` or `UnexpectedEof`.
    pub(super) fn load(&self, file: &File, out: &mut Vec<u8>) -> io::Result<()> {
        out.resize(self.length as usize, 0);
        file.read_exact_at(out, self.offset)?;
        let is_intact = xxh3_64(out) == self.checksum;
        if is_intact { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
    }
}

impl Payload for Extent {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.offset.to_le_bytes());
        self.length.write(out);
        out.extend_from_slice(&self.checksum.to_le_bytes());
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self { offset: bytes.try_get_u64_le()?, length: bytes.try_get_u32_le()?, checksum: bytes.try_get_u64_le()? })
    }
}

/// The root block and the index blocks are lists of these.
#[derive(Clone, Copy)]
pub(super) struct BlockRef {
    /// The largest key hash in the block, or below it in the tree.
    pub last_hash: u128,
    pub extent: Extent,
}

impl Payload for BlockRef {
    fn write(&self, out: &mut Vec<u8>) {
        self.last_hash.write(out);
        self.extent.write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self { last_hash: Payload::read(bytes)?, extent: Payload::read(bytes)? })
    }
}

/// What a layer says about one key. An entry block is a list of these, each followed by the key's length and the key.
#[derive(Clone, Copy)]
pub(super) struct LayerEntry {
    pub hash: u128,
    /// `None` removes the key from the layers below.
    pub entry: Option<MirrorEntry>,
    pub value: Option<Extent>,
}

impl LayerEntry {
    #[inline]
    pub(super) fn write(&self, key: &[u8], out: &mut Vec<u8>) {
        self.hash.write(out);
        self.entry.write(out);
        self.value.write(out);
        (key.len() as u32).write(out);
        out.extend_from_slice(key);
    }

    /// Reads the entry that starts at `start`, and returns it with the place of its key. The next one starts after that.
    #[inline]
    pub(super) fn read(block: &[u8], start: usize) -> io::Result<(Self, Range<usize>)> {
        let bytes = &mut &block[start..];
        let entry = Self { hash: Payload::read(bytes)?, entry: Payload::read(bytes)?, value: Payload::read(bytes)? };
        let key_len = u32::read(bytes)? as usize;
        if key_len > bytes.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let key_start = block.len() - bytes.len();
        Ok((entry, key_start..key_start + key_len))
    }
}

const HAS_FINGERPRINT: u8 = 1;
const WAS_PULLED: u8 = 1 << 1;
const HAS_CURSOR: u8 = 1 << 2;
const HELD: u8 = 1 << 3;
const ADOPTED: u8 = 1 << 4;
const RESEND_DUE: u8 = 1 << 5;

/// One byte of flags, the fingerprint (16 bytes) and the cursor (8). What an entry lacks is written as zero. Format 1 has
/// the same.
impl Payload for MirrorEntry {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let mut flags = 0;
        let mut cursor: Cursor = 0;
        if self.fingerprint.is_some() {
            flags |= HAS_FINGERPRINT;
        }
        if let SourceVersion::Pulled(pulled) = self.version {
            flags |= WAS_PULLED;
            if let Some(pulled) = pulled {
                flags |= HAS_CURSOR;
                cursor = pulled;
            }
        }
        if self.held {
            flags |= HELD;
        }
        if self.adopted {
            flags |= ADOPTED;
        }
        if self.resend_due {
            flags |= RESEND_DUE;
        }
        out.push(flags);
        self.fingerprint.unwrap_or_default().write(out);
        cursor.write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        let flags = u8::read(bytes)?;
        let fingerprint = Fingerprint::read(bytes)?;
        let cursor = Cursor::read(bytes)?;

        let has = |flag: u8| flags & flag != 0;
        let version = if has(WAS_PULLED) {
            SourceVersion::Pulled(has(HAS_CURSOR).then_some(cursor))
        } else {
            SourceVersion::Unknown
        };
        let fingerprint = has(HAS_FINGERPRINT).then_some(fingerprint);
        Ok(Self { fingerprint, version, held: has(HELD), adopted: has(ADOPTED), resend_due: has(RESEND_DUE) })
    }
}
