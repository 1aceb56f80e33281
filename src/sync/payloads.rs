//! How the inputs of [`crate::diff::decide`] wait in temporary files.

use std::io;

use crate::diff::{Observed, RowVersion};
use crate::model::MirrorEntry;
use crate::state::Payload;

/// All that decides what happens to one key.
#[derive(Clone, Copy)]
pub(super) struct Case {
    pub published: Option<MirrorEntry>,
    pub observed: Observed,
}

impl Payload for Case {
    fn write(&self, out: &mut Vec<u8>) {
        self.published.write(out);
        self.observed.write(out);
    }

    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self { published: Payload::read(bytes)?, observed: Payload::read(bytes)? })
    }
}

/// What the pull's first read has found out about a row.
#[derive(Clone, Copy)]
pub(super) struct PulledRow {
    pub observed: Observed,
    /// If not, and the row has to be sent, a second read encodes it.
    pub is_encoded: bool,
}

impl Payload for PulledRow {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.observed.write(out);
        self.is_encoded.write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self { observed: Payload::read(bytes)?, is_encoded: Payload::read(bytes)? })
    }
}

const ABSENT: u8 = 0;
const LISTED: u8 = 1;
const LISTED_AS_DELETED: u8 = 2;
const DELETED: u8 = 3;
const FETCHED: u8 = 4;
const REFINGERPRINTED: u8 = 5;
const UNSENDABLE: u8 = 6;

impl Payload for Observed {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Absent => ABSENT.write(out),
            Self::Listed { cursor } => (LISTED, cursor).write(out),
            Self::ListedAsDeleted => LISTED_AS_DELETED.write(out),
            Self::Deleted => DELETED.write(out),
            Self::Fetched(row) => (FETCHED, row).write(out),
            Self::Refingerprinted { row, before } => (REFINGERPRINTED, (row, before)).write(out),
            Self::Unsendable => UNSENDABLE.write(out),
        }
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(match u8::read(bytes)? {
            ABSENT => Self::Absent,
            LISTED => Self::Listed { cursor: Payload::read(bytes)? },
            LISTED_AS_DELETED => Self::ListedAsDeleted,
            DELETED => Self::Deleted,
            FETCHED => Self::Fetched(Payload::read(bytes)?),
            REFINGERPRINTED => Self::Refingerprinted { row: Payload::read(bytes)?, before: Payload::read(bytes)? },
            UNSENDABLE => Self::Unsendable,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        })
    }
}

impl Payload for RowVersion {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.cursor.write(out);
        self.fingerprint.write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(Self { cursor: Payload::read(bytes)?, fingerprint: Payload::read(bytes)? })
    }
}
