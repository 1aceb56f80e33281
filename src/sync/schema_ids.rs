//! Gets the schema ids for a run's records, and checks that the ids on the topic still mean what they did.
//!
//! Every check comes before any registration. In a registry that has been replaced by an empty one, a registration would
//! take an id that a restore needs.

use std::collections::BTreeMap;

use super::contract::{NEW_TOPIC, contract_violation, lost_key_schema};
use super::snapshot::TopicSnapshot;
use super::topic_schema::TopicSchema;
use crate::encode::{self, ChangeEncoder, KeyCodec, ValueCodec};
use crate::model::{
    Error, KeyFormat, Registry, ResolvedView, Result, Timestamps, Topic, TopicContract, ValueFormat, hash_json,
};

/// `None` for a key that is not Avro. `contract` is the one that a finished run has recorded, if any has.
pub(super) fn key_schema_id(
    resolved: &ResolvedView,
    registry: Option<&dyn Registry>,
    contract: Option<&TopicContract>,
    topic: &dyn Topic,
    snapshot: &TopicSnapshot,
) -> Result<Option<u32>> {
    let Some(registry) = registry.filter(|_| resolved.view.key_format == KeyFormat::Avro) else { return Ok(None) };
    let subject = resolved.view.topic.key_subject();
    let schema = KeyCodec::schema(&resolved.key_columns());
    if let Some(id) = registry.lookup(&subject, &schema)? {
        return Ok(Some(id));
    }

    let id_in_use = match contract {
        Some(old) => {
            let wanted = TopicContract::new(resolved, old.key_schema_id, snapshot.info.partitions);
            if let Some(refusal) = contract_violation(old, &wanted) {
                return Err(refusal);
            }
            old.key_schema_id
        }
        None => first_own_key_schema_id(topic, snapshot)?,
    };
    // If only the subject was deleted, the id is still there, and registering the schema again returns it.
    if let Some(id) = id_in_use {
        let found = registry.schema(&subject, id)?.and_then(|text| encode::parse_own_schema(&text));
        if found != encode::parse_own_schema(&schema) {
            return Err(lost_key_schema(id));
        }
    }
    registry.register(&subject, &schema).map(Some)
}

/// The schema id in the key of the first record that viewtide wrote.
fn first_own_key_schema_id(topic: &dyn Topic, snapshot: &TopicSnapshot) -> Result<Option<u32>> {
    if snapshot.is_empty() {
        return Ok(None);
    }
    let mut first_key = None;
    let outcome = topic.read(&snapshot.bounds, &mut |record| {
        if record.source.is_none() {
            return Ok(());
        }
        first_key = Some(record.key.and_then(encode::schema_id));
        // An error is the only way to end a read early.
        Err(Error::interrupted())
    });
    match first_key {
        Some(id) => Ok(id),
        None => outcome.map(|()| None),
    }
}

/// The schema id for this run's Avro values.
///
/// `in_use` has the ids that live records may carry, each with the hash of its columns once that is known. It gains the
/// new id. Under `--resend` every record is replaced, so the old ids no longer matter.
pub(super) fn value_schema_id(
    schema: &TopicSchema,
    registry: &dyn Registry,
    in_use: &mut BTreeMap<u32, Option<u64>>,
    resend: bool,
) -> Result<u32> {
    let TopicSchema { resolved, layout, .. } = schema;
    let subject = resolved.view.topic.value_subject();
    let text = ValueCodec::schema_named(&layout.record_name, resolved);
    let columns_hash = hash_json(&resolved.columns);
    let existing_id = registry.lookup(&subject, &text)?;
    if resend {
        in_use.clear();
    }

    let mut schemas_in_use = Vec::new();
    for (&id, expected_hash) in in_use.iter_mut() {
        let found = if Some(id) == existing_id { Some(text.clone()) } else { registry.schema(&subject, id)? };
        let found = found.ok_or_else(|| unreadable(id))?;
        let parsed = encode::parse_own_schema(&found).filter(|parsed| parsed.name == layout.record_name);
        let found_hash = hash_json(&parsed.ok_or_else(|| unreadable(id))?.columns);
        if *expected_hash.get_or_insert(found_hash) != found_hash {
            return Err(unreadable(id));
        }
        schemas_in_use.push(found);
    }
    if !resend && let Some(unit) = encode::time_unit(&text) {
        let mut units = time_units(&schemas_in_use);
        if units.is_empty() {
            units = time_units(&registry.versions(&subject)?);
        }
        if let Some(&old_unit) = units.last()
            && !units.contains(&unit)
        {
            return Err(other_time_unit(old_unit, unit));
        }
    }

    let id = match existing_id {
        Some(id) => id,
        None => registry.register(&subject, &text)?,
    };
    in_use.insert(id, Some(columns_hash));
    Ok(id)
}

/// The schema id for this run's change records. `None` if there are none, or they are JSON.
pub(super) fn envelope_schema_id(schema: &TopicSchema, registry: Option<&dyn Registry>) -> Result<Option<u32>> {
    let TopicSchema { resolved, layout, .. } = schema;
    let (Some(changes), Some(registry)) = (&resolved.view.changes, registry) else { return Ok(None) };
    if let Some(text) = ChangeEncoder::key_schema(resolved) {
        lookup_or_register(registry, &changes.key_subject(), &text)?;
    }
    if resolved.view.value_format != ValueFormat::Avro {
        return Ok(None);
    }
    let text = ChangeEncoder::schema(resolved, &layout.record_name);
    lookup_or_register(registry, &changes.value_subject(), &text).map(Some)
}

/// Looking first lets a login work that may only read, once the schema has been registered by other means.
fn lookup_or_register(registry: &dyn Registry, subject: &str, schema: &str) -> Result<u32> {
    match registry.lookup(subject, schema)? {
        Some(id) => Ok(id),
        None => registry.register(subject, schema),
    }
}

fn time_units(schemas: &[String]) -> Vec<Timestamps> {
    schemas.iter().filter_map(|text| encode::time_unit(text)).collect()
}

fn other_time_unit(old: Timestamps, new: Timestamps) -> Error {
    let as_in_config = |unit: Timestamps| format!("{unit:?}").to_lowercase();
    Error::refused(format!("`timestamps` is \"{}\", but the topic's is \"{}\"", as_in_config(new), as_in_config(old)))
        .detail("a consumer that holds the topic's schema would misread every time, for example 2026 as 1970")
        .remedy(format!(
            "nothing was sent; restore the setting, or {NEW_TOPIC}; if every consumer is ready for it, run once with --resend"
        ))
}

fn unreadable(id: u32) -> Error {
    Error::refused(format!(
        "the topic's records carry schema id {id}, which this registry lacks or uses for another schema"
    ))
    .detail("either it was replaced and consumers cannot read those records, or this login may not read the subject")
    .remedy("nothing was sent; check the login's rights, restore the registry with its ids, or run once with --resend")
}
