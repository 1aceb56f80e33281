//! Decodes records to JSON, each with the schema that it was written with.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::Value;

use super::services::Services;
use crate::encode::{Decoder, schema_id};
use crate::model::{KeyFormat, Registry, Result, TopicSpec, View};

pub(super) struct Decoders<'a> {
    services: &'a Services<'a>,
    view: &'a View,
    /// The view's data topic or its changes topic.
    topic: &'a TopicSpec,
    /// For each schema id seen so far, its decoder or the reason why it has none.
    by_schema_id: HashMap<u32, Result<Decoder, String>>,
}

impl<'a> Decoders<'a> {
    pub(super) fn new(services: &'a Services<'a>, view: &'a View) -> Self {
        Self::of_topic(services, view, &view.topic)
    }

    pub(super) fn of_topic(services: &'a Services<'a>, view: &'a View, topic: &'a TopicSpec) -> Self {
        Self { services, view, topic, by_schema_id: HashMap::new() }
    }

    /// The outer error means that the registry failed. The inner one says why this one record cannot be decoded.
    pub(super) fn value(&mut self, bytes: &[u8]) -> Result<Result<Value, String>> {
        self.decode(bytes, TopicSpec::value_subject)
    }

    fn decode(&mut self, bytes: &[u8], subject: fn(&TopicSpec) -> String) -> Result<Result<Value, String>> {
        let Some(id) = schema_id(bytes) else {
            return Ok(serde_json::from_slice(bytes).map_err(|_| "it is neither framed Avro nor JSON".to_owned()));
        };
        let decoder = match self.by_schema_id.entry(id) {
            Entry::Occupied(cached) => cached.into_mut(),
            Entry::Vacant(vacant) => vacant.insert(fetch_decoder(self.services, &subject(self.topic), id)?),
        };
        match decoder {
            Ok(decoder) => Ok(decoder.decode(bytes).map_err(|error| error.fact().to_owned())),
            Err(reason) => Ok(Err(reason.clone())),
        }
    }

    /// An Avro or composite key is decoded. Any other key, and one that cannot be decoded, is returned as text.
    pub(super) fn key(&mut self, key: Option<&[u8]>) -> Result<Value> {
        let view = self.view;
        let Some(key) = key else { return Ok(Value::Null) };
        let is_composite = view.key.len() > 1 || !view.history_dates.is_empty();
        if (view.key_format == KeyFormat::Avro || is_composite)
            && let Ok(decoded) = self.decode(key, TopicSpec::key_subject)?
        {
            return Ok(decoded);
        }
        Ok(String::from_utf8_lossy(key).into())
    }
}

fn fetch_decoder(services: &Services<'_>, subject: &str, id: u32) -> Result<Result<Decoder, String>> {
    let Some(schema) = services.registry()?.schema(subject, id)? else {
        return Ok(Err(format!("the registry has no schema {id}")));
    };
    Ok(Decoder::new(&schema).map_err(|error| error.fact().to_owned()))
}
