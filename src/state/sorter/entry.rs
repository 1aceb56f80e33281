//! The entries of the sorter's temporary files, and a reader for a sorted run of them.
//!
//! An entry is its segment (4 bytes), its key's hash (16), the lengths of its payload (1), key (4) and value (4), and
//! then those three. Numbers are little-endian.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use crate::model::KeyId;
use crate::state::join::Group;
use crate::state::payload::Payload;

const HEADER_BYTES: usize = 29;
/// A merge holds one buffer of this size for each run.
const READ_BYTES: usize = 8 << 10;

/// The part of an entry that comes before its body.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub id: KeyId,
    payload_len: u8,
    key_len: u32,
    value_len: u32,
}

impl Header {
    #[inline]
    pub(super) fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut out = &mut bytes[..];
        out.put_i32_le(self.id.segment);
        out.put_u128_le(self.id.hash);
        out.put_u8(self.payload_len);
        out.put_u32_le(self.key_len);
        out.put_u32_le(self.value_len);
        bytes
    }

    #[inline]
    pub(super) fn read(mut bytes: &[u8]) -> io::Result<Self> {
        Ok(Self {
            id: KeyId { segment: bytes.try_get_i32_le()?, hash: bytes.try_get_u128_le()? },
            payload_len: bytes.try_get_u8()?,
            key_len: bytes.try_get_u32_le()?,
            value_len: bytes.try_get_u32_le()?,
        })
    }

    pub(super) fn entry_len(&self) -> usize {
        HEADER_BYTES + self.body_len()
    }

    #[inline]
    fn body_len(&self) -> usize {
        usize::from(self.payload_len) + self.key_len as usize + self.value_len as usize
    }

    /// Takes the entry's body apart. `count` is the number of entries that it stands for.
    #[inline]
    pub(super) fn group<'a, P: Payload>(&self, body: &'a [u8], count: u64) -> io::Result<Group<'a, P>> {
        let (mut payload, rest) = body.split_at(self.payload_len.into());
        let (key, value) = rest.split_at(self.key_len as usize);
        Ok(Group { payload: P::read(&mut payload)?, key, value, count })
    }
}

#[inline]
pub(super) fn write_entry(out: &mut Vec<u8>, id: KeyId, payload: &impl Payload, key: &[u8], value: &[u8]) {
    let start = out.len();
    let body = start + HEADER_BYTES;
    out.extend_from_slice(&[0; HEADER_BYTES]);
    payload.write(out);
    // The key and the value come from one Kafka record, whose length fits 32 bits.
    let header =
        Header { id, payload_len: (out.len() - body) as u8, key_len: key.len() as u32, value_len: value.len() as u32 };
    out[start..body].copy_from_slice(&header.to_bytes());
    out.extend_from_slice(key);
    out.extend_from_slice(value);
}

/// Reads the entries of one run in order. It holds no body until that is asked for, so large ones cost no memory.
pub(super) struct RunReader {
    input: BufReader<Box<dyn Read>>,
    unread_entries: u64,
    head: Option<Header>,
}

impl RunReader {
    pub(super) fn in_file(file: Arc<File>, offset: u64, entries: u64) -> io::Result<Self> {
        Self::start(Box::new(FileFrom { file, offset }), entries)
    }

    pub(super) fn in_memory(bytes: Vec<u8>, entries: u64) -> io::Result<Self> {
        Self::start(Box::new(io::Cursor::new(bytes)), entries)
    }

    fn start(input: Box<dyn Read>, entries: u64) -> io::Result<Self> {
        let mut run = Self { input: BufReader::with_capacity(READ_BYTES, input), unread_entries: entries, head: None };
        run.read_head()?;
        Ok(run)
    }

    /// The header of the next entry.
    #[inline]
    pub(super) fn head(&self) -> Option<Header> {
        self.head
    }

    /// Reads the next entry's body, and moves on to the entry after it.
    #[inline]
    pub(super) fn take_body(&mut self, body: &mut Vec<u8>) -> io::Result<()> {
        body.resize(self.head.map_or(0, |head| head.body_len()), 0);
        self.input.read_exact(body)?;
        self.read_head()
    }

    #[inline]
    fn read_head(&mut self) -> io::Result<()> {
        self.head = None;
        if self.unread_entries > 0 {
            self.unread_entries -= 1;
            let mut bytes = [0; HEADER_BYTES];
            self.input.read_exact(&mut bytes)?;
            self.head = Some(Header::read(&bytes)?);
        }
        Ok(())
    }
}

/// A file with a position of its own, so that many runs can share it.
struct FileFrom {
    file: Arc<File>,
    offset: u64,
}

impl Read for FileFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}
