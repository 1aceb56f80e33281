//! Small values, as the sorted files store them. Numbers are little-endian.

use std::io;

use bytes::Buf;

use crate::model::Fingerprint;

/// What a file says about each key.
pub(crate) trait Payload: Copy {
    /// Appends at most 255 bytes.
    fn write(&self, out: &mut Vec<u8>);

    /// Takes those bytes off the front.
    fn read(bytes: &mut &[u8]) -> io::Result<Self>;
}

impl<A: Payload, B: Payload> Payload for (A, B) {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok((A::read(bytes)?, B::read(bytes)?))
    }
}

impl Payload for bool {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(bytes.try_get_u8()? == 1)
    }
}

impl Payload for u8 {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(bytes.try_get_u8()?)
    }
}

impl Payload for i64 {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(bytes.try_get_i64_le()?)
    }
}

impl Payload for u32 {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(bytes.try_get_u32_le()?)
    }
}

impl Payload for u128 {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        Ok(bytes.try_get_u128_le()?)
    }
}

impl<P: Payload> Payload for Option<P> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        if let Some(value) = self {
            value.write(out);
        }
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        if bool::read(bytes)? { P::read(bytes).map(Some) } else { Ok(None) }
    }
}

impl Payload for Fingerprint {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        u128::read(bytes).map(Self)
    }
}
