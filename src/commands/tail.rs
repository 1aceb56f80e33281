//! `tail`: a topic's records, decoded.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::decoders::Decoders;
use super::services::Services;
use crate::model::{Error, KeyId, Record, Result, Topic, View};
use crate::state::{ExternalSorter, SortedByKey};

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub follow: bool,
    pub key: Option<String>,
    pub fold: bool,
}

#[derive(Serialize)]
struct Event<'a> {
    topic: &'a str,
    partition: usize,
    offset: i64,
    timestamp: Option<Timestamp>,
    op: Option<String>,
    run: Option<String>,
    key: Value,
    /// `null` for a tombstone; absent, with `error` beside it, if it cannot be decoded.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Passes each event to `emit` as a line of JSON.
pub(crate) fn tail(
    services: &Services<'_>,
    view: &View,
    request: &Request,
    emit: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    if let Some(key) = &request.key {
        require_every_part(view, key)?;
    }
    let (topic, _) = services.existing_topic(view)?;
    let bounds = topic.bounds()?;
    let mut decoders = Decoders::new(services, view);
    let mut folded = ExternalSorter::new(&std::env::temp_dir());
    let mut visit = |record: &Record<'_>| {
        let key = decoders.key(record.key)?;
        if request.key.as_ref().is_some_and(|wanted| !is_key(&key, wanted)) {
            return Ok(());
        }
        let line = serde_json::to_vec(&event(view, record, key, &mut decoders)?).map_err(Error::unavailable)?;
        if !request.fold {
            return emit(&line);
        }
        folded.push_with_value(KeyId::new(0, record.key.unwrap_or_default()), record.value.is_some(), &[], &line)
    };
    if request.follow {
        return topic.follow(&Vec::from_iter(bounds.iter().map(|log| log.start)), &mut visit);
    }
    topic.read(&bounds, &mut visit)?;
    let mut last_records = folded.sorted()?;
    while let Some((_, last)) = last_records.next()? {
        let is_live = last.payload;
        if is_live {
            emit(last.value)?;
        }
    }
    Ok(())
}

fn event<'a>(view: &'a View, record: &Record<'_>, key: Value, decoders: &mut Decoders<'_>) -> Result<Event<'a>> {
    let text = |header: Option<&[u8]>| header.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let value = match record.value {
        Some(bytes) => decoders.value(bytes)?,
        None => Ok(Value::Null),
    };
    Ok(Event {
        topic: &view.topic.name,
        partition: record.partition,
        offset: record.offset,
        timestamp: record.timestamp_ms.and_then(|ms| Timestamp::from_millisecond(ms).ok()),
        op: text(record.op),
        run: text(record.run),
        key,
        error: value.as_ref().err().cloned(),
        value: value.ok(),
    })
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
    let parts: Vec<_> = match key {
        Value::Object(fields) => fields.values().cloned().collect(),
        Value::Array(parts) => parts.clone(),
        single => vec![single.clone()],
    };
    let texts: Vec<_> =
        parts.iter().map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned)).collect();
    texts.join(",") == wanted || wanted.parse::<Value>().is_ok_and(|json| json == *key || json == Value::Array(parts))
}
