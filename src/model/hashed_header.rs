//! The `viewtide.hashed` header, which says which values of a record are hashed, and under which key.

use std::fmt;

use super::FieldPath;

/// Its text is the key's id in hex, a colon, and the paths with commas between them. No name in BigQuery has a comma or
/// a dot.
#[derive(Clone, Debug)]
pub(crate) struct HashedHeader {
    /// See [`super::ValueHasher::key_id`].
    pub key_id: u64,
    pub paths: Vec<FieldPath>,
}

impl HashedHeader {
    /// Returns `None` for a malformed header.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let (key_id, paths) = str::from_utf8(text).ok()?.split_once(':')?;
        let key_id = u64::from_str_radix(key_id, 16).ok()?;
        Some(Self { key_id, paths: paths.split(',').map(FieldPath::parse).collect() })
    }
}

impl fmt::Display for HashedHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut paths: Vec<_> = self.paths.iter().map(FieldPath::to_string).collect();
        paths.sort_unstable();
        write!(f, "{:016x}:{}", self.key_id, paths.join(","))
    }
}
