//! What the mirror stores of a record's value: the length of its `viewtide.hashed` header (4 bytes), that header, and
//! the value as it is on the topic.

use crate::encode::PublishedValue;

pub(super) fn write(value: &[u8], hashed: Option<&[u8]>, out: &mut Vec<u8>) {
    let hashed = hashed.unwrap_or_default();
    out.extend_from_slice(&(hashed.len() as u32).to_le_bytes());
    out.extend_from_slice(hashed);
    out.extend_from_slice(value);
}

/// `None` if nothing is stored, as for another producer's record.
pub(super) fn read(stored: &[u8]) -> Option<PublishedValue<'_>> {
    let (length, rest) = stored.split_first_chunk()?;
    let (hashed, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(PublishedValue { bytes, hashed: (!hashed.is_empty()).then_some(hashed) })
}
