//! `tail`: a topic's records, decoded.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::decoders::Decoders;
use super::services::Services;
use crate::kafka::KafkaTopic;
use crate::model::{Error, KeyId, Record, Result, Topic, TopicSpec, View};
use crate::state::{ExternalSorter, SortedByKey};

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub follow: bool,
    pub key: Option<String>,
    pub fold: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Event {
    topic: String,
    partition: usize,
    offset: i64,
    timestamp: Option<Timestamp>,
    op: Option<String>,
    run: Option<String>,
    pub key: Value,
    /// `null` for a tombstone; absent, with `error` beside it, if it cannot be decoded.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Keeps a `null` apart from an absent field.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

type Emit<'a> = &'a mut dyn FnMut(&Event) -> Result<()>;

/// The records of a view's data topic.
pub(crate) fn tail(services: &Services<'_>, view: &View, request: &Request, emit: Emit<'_>) -> Result<()> {
    if let Some(key) = &request.key {
        require_every_part(view, key)?;
    }
    let (topic, _) = services.existing_topic(view)?;
    let mut decoders = Decoders::new(services, view);
    read(&topic, request, &mut |record| view_event(&view.topic, record, request, &mut decoders), emit)
}

/// The records of a view's changes topic.
pub(crate) fn tail_changes(services: &Services<'_>, view: &View, request: &Request, emit: Emit<'_>) -> Result<()> {
    let Some(spec) = &view.changes else {
        return Err(Error::config(format!("the view {} has no changes topic", view.name))
            .remedy(format!("set changes = true under [views.{}]", view.name)));
    };
    if let Some(key) = &request.key {
        require_every_part(view, key)?;
    }
    let topic = existing_topic(services, spec)?;
    let mut decoders = Decoders::of_topic(services, view, spec);
    read(&topic, request, &mut |record| view_event(spec, record, request, &mut decoders), emit)
}

/// The records of the runs topic or the groups topic, which are JSON under a text key. With `keys`, only theirs.
pub(crate) fn tail_announcements(
    services: &Services<'_>,
    spec: &TopicSpec,
    keys: Option<Vec<&str>>,
    request: &Request,
    emit: Emit<'_>,
) -> Result<()> {
    let mut decode = |record: &Record<'_>| {
        let key = String::from_utf8_lossy(record.key.unwrap_or_default());
        if keys.as_ref().is_some_and(|keys| !keys.contains(&key.as_ref())) {
            return Ok(None);
        }
        let value = match record.value {
            Some(bytes) => serde_json::from_slice(bytes).map_err(|_| "it is not JSON".to_owned()),
            None => Ok(Value::Null),
        };
        Ok(Some(event(spec, record, key.into(), value)))
    };
    read(&existing_topic(services, spec)?, request, &mut decode, emit)
}

fn existing_topic(services: &Services<'_>, spec: &TopicSpec) -> Result<KafkaTopic> {
    let kafka = services.kafka()?;
    if !kafka.has_topic(spec)? {
        let fact = format!("the topic {} does not exist", spec.name);
        return Err(Error::refused(fact).remedy("run `viewtide sync` first"));
    }
    Ok(kafka.topic(spec))
}

/// `decode` returns `None` for a record that is not wanted.
fn read(
    topic: &KafkaTopic,
    request: &Request,
    decode: &mut dyn FnMut(&Record<'_>) -> Result<Option<Event>>,
    emit: Emit<'_>,
) -> Result<()> {
    let bounds = topic.bounds()?;
    let mut folded = ExternalSorter::new(&std::env::temp_dir());
    let mut visit = |record: &Record<'_>| {
        let Some(event) = decode(record)? else { return Ok(()) };
        if !request.fold {
            return emit(&event);
        }
        let json = serde_json::to_vec(&event).map_err(Error::unavailable)?;
        folded.push_with_value(KeyId::new(0, record.key.unwrap_or_default()), record.value.is_some(), &[], &json)
    };
    if request.follow {
        return topic.follow(&Vec::from_iter(bounds.iter().map(|log| log.start)), &mut visit);
    }
    topic.read(&bounds, &mut visit)?;
    let mut last_records = folded.sorted()?;
    while let Some((_, last)) = last_records.next()? {
        let is_live = last.payload;
        if is_live {
            emit(&serde_json::from_slice(last.value).map_err(Error::unavailable)?)?;
        }
    }
    Ok(())
}

/// `None` if the request is for another key.
fn view_event(
    topic: &TopicSpec,
    record: &Record<'_>,
    request: &Request,
    decoders: &mut Decoders<'_>,
) -> Result<Option<Event>> {
    let key = decoders.key(record.key)?;
    if request.key.as_ref().is_some_and(|wanted| !is_key(&key, wanted)) {
        return Ok(None);
    }
    let value = match record.value {
        Some(bytes) => decoders.value(bytes)?,
        None => Ok(Value::Null),
    };
    Ok(Some(event(topic, record, key, value)))
}

fn event(topic: &TopicSpec, record: &Record<'_>, key: Value, value: Result<Value, String>) -> Event {
    let text = |header: Option<&[u8]>| header.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    Event {
        topic: topic.name.clone(),
        partition: record.partition,
        offset: record.offset,
        timestamp: record.timestamp_ms.and_then(|ms| Timestamp::from_millisecond(ms).ok()),
        op: text(record.op),
        run: text(record.run),
        key,
        error: value.as_ref().err().cloned(),
        value: value.ok(),
    }
}

/// A key with too few parts would match nothing, which would look as if the topic lacked it.
fn require_every_part(view: &View, typed: &str) -> Result<()> {
    let parts = match typed.parse::<Value>() {
        Ok(Value::Array(parts)) => parts.len(),
        Ok(Value::Object(parts)) => parts.len(),
        _ => typed.split(',').count(),
    };
    let mut columns = view.key.clone();
    let lists_its_date =
        view.key.iter().any(|name| Some(name) == view.cursor.as_ref() || view.history_dates.contains(name));
    if !view.history_dates.is_empty() && !lists_its_date {
        columns.push("its date".to_owned());
    }
    if parts >= columns.len() || columns.len() == 1 {
        return Ok(());
    }
    Err(Error::config(format!("--key {typed} has too few parts for the key of {} ({})", view.name, columns.join(", ")))
        .remedy("give a value for each key column, with commas between them or in a JSON array"))
}

/// A composite key may be typed as its JSON, as a JSON array of its parts, or as its parts with commas between.
fn is_key(key: &Value, wanted: &str) -> bool {
    key_text(key) == wanted
        || wanted.parse::<Value>().is_ok_and(|json| json == *key || json == Value::Array(key_parts(key)))
}

/// A key as `--key` takes it, with commas between its parts.
pub(crate) fn key_text(key: &Value) -> String {
    let texts: Vec<_> =
        key_parts(key).iter().map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned)).collect();
    texts.join(",")
}

fn key_parts(key: &Value) -> Vec<Value> {
    match key {
        Value::Object(fields) => fields.values().cloned().collect(),
        Value::Array(parts) => parts.clone(),
        single => vec![single.clone()],
    }
}
