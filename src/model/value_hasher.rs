//! Replaces the values of `hash_columns` with their HMAC-SHA256 under `hash_key`.
//!
//! A source does this as it builds each batch. Nothing after it sees a clear value, not even the fingerprint, from which
//! a short value could be guessed.

use std::sync::Arc;

use arrow_array::builder::GenericByteBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, Utf8Type};
use arrow_array::{Array, ArrayRef, BinaryArray, ListArray, StringArray, StructArray};
use arrow_schema::DataType;
use ring::hmac;

use super::{Error, FieldPath, Result, Secret};

const DIGEST_BYTES: usize = 32;
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";
/// It is not UTF-8, so no STRING value has the same hash.
const KEY_ID_MESSAGE: &[u8] = b"\xffviewtide key id";

/// Its `Debug` output does not show the key.
#[derive(Clone, Debug)]
pub(crate) struct ValueHasher {
    key: hmac::Key,
    /// The published columns and fields that are hashed. Each is STRING or BYTES, or an array of them.
    pub paths: Vec<FieldPath>,
}

impl ValueHasher {
    pub(super) fn new(key: &Secret, paths: Vec<FieldPath>) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, key.expose().as_bytes()), paths }
    }

    /// A number that changes with the key. It says no more about the key than any hashed value on the topic does.
    pub(crate) fn key_id(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(hmac::sign(&self.key, KEY_ID_MESSAGE).as_ref())
    }

    /// What a BYTES value is published as.
    pub(crate) fn hash_bytes(&self, bytes: &[u8]) -> [u8; DIGEST_BYTES] {
        let mut digest = [0; DIGEST_BYTES];
        digest.copy_from_slice(hmac::sign(&self.key, bytes).as_ref());
        digest
    }

    /// What a STRING value is published as.
    pub(crate) fn hash_text(&self, text: &str) -> String {
        hex(&self.hash_bytes(text.as_bytes())).into_iter().map(char::from).collect()
    }

    /// Hashes what is to be hashed in the array of this column, and returns the rest as it is.
    pub(crate) fn hash_column(&self, name: &str, mut array: ArrayRef) -> Result<ArrayRef> {
        let column = FieldPath::of_column(name);
        for path in self.paths.iter().filter(|path| column.contains(path)) {
            array = self.hash_field(&array, &path.names()[1..]).ok_or_else(|| {
                Error::refused(format!("the values of {path} could not be hashed"))
                    .remedy("the view may have changed during the run; run again")
            })?;
        }
        Ok(array)
    }

    /// Hashes the field that `names` lead to. Returns `None` if there is none, or it is of another type.
    fn hash_field(&self, array: &ArrayRef, names: &[String]) -> Option<ArrayRef> {
        if let Some(lists) = array.as_list_opt::<i32>() {
            let (field, offsets, items, nulls) = lists.clone().into_parts();
            let items = self.hash_field(&items, names)?;
            return Some(Arc::new(ListArray::try_new(field, offsets, items, nulls).ok()?));
        }
        if let Some((name, inner_names)) = names.split_first() {
            let (fields, mut children, nulls) = array.as_struct_opt()?.clone().into_parts();
            let index = fields.iter().position(|field| field.name().to_lowercase() == name.to_lowercase())?;
            children[index] = self.hash_field(&children[index], inner_names)?;
            return Some(Arc::new(StructArray::try_new(fields, children, nulls).ok()?));
        }
        match array.data_type() {
            DataType::Utf8 => {
                let hexes = self.hash_values::<Utf8Type, _>(array, hex)?;
                Some(Arc::new(StringArray::try_from_binary(hexes).ok()?))
            }
            DataType::Binary => Some(Arc::new(self.hash_values::<BinaryType, _>(array, |digest| *digest)?)),
            _ => None,
        }
    }

    /// Hashes each value that is not NULL, and writes its digest as `encode` gives it.
    fn hash_values<T: ByteArrayType, const WIDTH: usize>(
        &self,
        array: &ArrayRef,
        encode: impl Fn(&[u8; DIGEST_BYTES]) -> [u8; WIDTH],
    ) -> Option<BinaryArray> {
        let values = array.as_bytes_opt::<T>()?;
        let total_bytes = (values.len() - values.null_count()) * WIDTH;
        // Arrow's offsets have 32 bits, and its builder would panic beyond them.
        i32::try_from(total_bytes).ok()?;
        let mut hashed = GenericByteBuilder::<BinaryType>::with_capacity(values.len(), total_bytes);
        for value in values {
            match value {
                Some(value) => hashed.append_value(encode(&self.hash_bytes(value.as_ref()))),
                None => hashed.append_null(),
            }
        }
        Some(hashed.finish())
    }
}

fn hex(digest: &[u8; DIGEST_BYTES]) -> [u8; 2 * DIGEST_BYTES] {
    let mut text = [0; 2 * DIGEST_BYTES];
    for (pair, byte) in text.chunks_exact_mut(2).zip(digest) {
        pair[0] = HEX_DIGITS[usize::from(byte >> 4)];
        pair[1] = HEX_DIGITS[usize::from(byte & 0xf)];
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Test case 2 of RFC 4231.
    const MESSAGE: &str = "what do ya want for nothing?";
    const DIGEST: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";

    fn hasher() -> ValueHasher {
        ValueHasher::new(&Secret::new("Jefe"), vec![FieldPath::parse("Secret")])
    }

    #[test]
    fn a_string_becomes_its_hmac_in_hex_and_null_stays_null() {
        let texts = StringArray::from(vec![Some("sliced off"), None, Some(MESSAGE)]).slice(1, 2);
        let hashed = hasher().hash_column("secret", Arc::new(texts)).unwrap();
        assert_eq!(hashed.as_string::<i32>(), &StringArray::from(vec![None, Some(DIGEST)]));
    }

    #[test]
    fn bytes_become_the_digest_itself() {
        let hashed = hasher().hash_column("secret", Arc::new(BinaryArray::from(vec![MESSAGE.as_bytes()]))).unwrap();
        assert_eq!(hex(hashed.as_binary::<i32>().value(0).try_into().unwrap()), DIGEST.as_bytes());
    }

    #[test]
    fn a_value_that_cannot_be_hashed_is_never_passed_on() {
        assert!(hasher().hash_column("secret", Arc::new(arrow_array::Int64Array::from(vec![1]))).is_err());
    }
}
