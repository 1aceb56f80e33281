//! Tests of the encoders, the decoder and the fingerprinter.

mod change_privacy;
mod change_support;
mod changes;
mod decoding;
mod fingerprints;
mod golden;
mod keys;
mod run_record;
mod schemas;
mod support;
mod values;

use super::schema::ParsedSchema;
use super::unencodable::Unencodable;
use super::*;

#[test]
fn every_codec_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Keys, KeyCodec, Fingerprinter, ValueCodec, BatchEncoder<'_>, Unencodable, ParsedSchema, Decoder)>();
}
