//! Encoding rows as Kafka keys and values, generating their schemas, fingerprinting them, and decoding them again.
//!
//! What is written here stays on users' topics, so the bytes must never change. `docs/wire-format.md` describes them,
//! and golden tests pin them.

mod avro;
mod cell;
mod change;
mod decode;
mod fingerprint;
mod json;
mod key;
mod key_reader;
mod names;
mod schema;
mod sorted_json;
#[cfg(test)]
mod tests;
mod text;
mod unencodable;
mod value;

pub(crate) use avro::schema_id;
pub(crate) use change::{ChangeEncoder, PublishedValue};
pub(crate) use decode::Decoder;
pub(crate) use fingerprint::Fingerprinter;
pub(crate) use key::{KeyCodec, Keys};
pub(crate) use names::{avro_name, record_name};
pub(crate) use schema::{ParsedSchema, parse_own_schema, time_unit};
pub(crate) use sorted_json::JsonCanonicalizer;
pub(crate) use value::{BatchEncoder, ValueCodec};
