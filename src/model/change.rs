//! A record's headers and its partition.

/// The names of the record headers.
pub(crate) mod header {
    pub(crate) const OP: &str = "viewtide.op";
    pub(crate) const RUN: &str = "viewtide.run";
    pub(crate) const SOURCE: &str = "viewtide.source";
    pub(crate) const FINGERPRINT: &str = "viewtide.fingerprint";
    pub(crate) const HASHED: &str = "viewtide.hashed";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Create,
    Update,
    Delete,
    /// A snapshot record, Debezium's `r`: a first load or a resend. The row has not changed.
    Read,
}

impl Op {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Create => "c",
            Self::Update => "u",
            Self::Delete => "d",
            Self::Read => "r",
        }
    }

    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        [Self::Create, Self::Update, Self::Delete, Self::Read].into_iter().find(|op| op.as_str().as_bytes() == text)
    }
}

/// A hash of a row's tracked columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint(pub u128);

impl Fingerprint {
    const VERSION: &[u8; 2] = b"1:";
    pub(crate) const TEXT_LEN: usize = 34;

    /// The header's text: the version, then 32 hex digits.
    pub(crate) fn text(self) -> [u8; Self::TEXT_LEN] {
        const HEX: &[u8; 16] = b"0123456789abcdef";
        let mut text = [0; Self::TEXT_LEN];
        let (version, digits) = text.split_at_mut(Self::VERSION.len());
        version.copy_from_slice(Self::VERSION);
        for (pair, byte) in digits.chunks_exact_mut(2).zip(self.0.to_be_bytes()) {
            pair.copy_from_slice(&[HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
        }
        text
    }

    /// Returns `None` for a malformed header, or one of another version. The row's content then counts as unknown, so
    /// the row is sent again.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let digits = str::from_utf8(text.strip_prefix(Self::VERSION)?).ok()?;
        u128::from_str_radix(digits, 16).ok().map(Self)
    }
}

/// The partition that Java's default partitioner picks for this key.
pub(crate) fn partition_of(key: &[u8], partitions: usize) -> usize {
    // Java makes the hash positive by clearing its sign bit.
    let hash = murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff;
    hash as usize % partitions.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_land_where_javas_partitioner_puts_them() {
        assert_eq!(partition_of(b"TT0124", 15), 10);
    }

    #[test]
    fn a_fingerprint_header_carries_its_version() {
        let fingerprint = Fingerprint(0xab << 120 | 0x1f);
        assert_eq!(&fingerprint.text(), b"1:ab00000000000000000000000000001f");
        assert_eq!(Fingerprint::parse(&fingerprint.text()), Some(fingerprint));
        assert_eq!(Fingerprint::parse(b"2:ab00000000000000000000000000001f"), None);
    }
}
