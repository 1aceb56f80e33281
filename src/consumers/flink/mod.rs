//! `<topic>.flink.sql`: an upsert-kafka table, and a view over it if the table is not yet the source's equal.

mod columns;
mod syntax;
mod times;

use self::columns::Mapper;
use self::syntax::{identifier, literal};
use super::endpoints::{Endpoints, RegistryLogin};
use super::names::{RAW_KEY, unused_name};
use super::unreadable::Unreadable;
use crate::model::{ColumnType, KeyFormat, ResolvedView, Result, View};

/// Where flink-sql-connector-kafka keeps its copy of Kafka's client.
const KAFKA_PACKAGE: &str = "org.apache.flink.kafka.shaded.org.apache.kafka";

pub(crate) fn sql(resolved: &ResolvedView, endpoints: &Endpoints) -> Result<String> {
    let view = &resolved.view;
    let mut mapper = Mapper::new(view);
    let mut unreadable = Unreadable::default();
    let mut table_names = Vec::new();
    let mut declarations = Vec::new();
    let mut selections = Vec::new();
    let mut needs_view = false;
    for column in &resolved.columns {
        let table_name = mapper.name_on_topic(&column.name);
        let field = identifier(&table_name);
        let mapping = match mapper.column(column, &field) {
            Ok(mapping) => mapping,
            Err(obstacle) => {
                unreadable.add(&column.name, obstacle);
                continue;
            }
        };
        let name = identifier(&column.name);
        declarations.push(format!("{field} {}", mapping.declared));
        table_names.push(table_name);
        if mapping.expression == name {
            selections.push(name);
        } else {
            selections.push(format!("{} AS {name}", mapping.expression));
            needs_view = true;
        }
    }
    unreadable.refuse_any("Flink")?;

    let key = if let Some(index) = text_key(resolved) {
        identifier(&table_names[index])
    } else {
        let key = identifier(&unused_name(RAW_KEY, &table_names));
        declarations.push(format!("{key} BYTES"));
        needs_view = true;
        key
    };
    declarations.push(format!("PRIMARY KEY ({key}) NOT ENFORCED"));

    let options = options(view, endpoints);
    let mut text = format!("-- The topic {} for Flink SQL, from `viewtide schemas --for flink`.\n", view.topic.name);
    if options.contains("${") {
        text += "-- Fill in each placeholder in braces before you run it.\n";
    }
    for note in mapper.notes() {
        text += &format!("-- {note}\n");
    }
    let table = if needs_view { identifier(&format!("{}__topic", view.name)) } else { identifier(&view.name) };
    text += &format!("CREATE TABLE {table} (\n  {}\n) WITH (\n  {options}\n);\n", declarations.join(",\n  "));
    if needs_view {
        let selections = selections.join(",\n  ");
        text += &format!("\nCREATE VIEW {} AS SELECT\n  {selections}\nFROM {table};\n", identifier(&view.name));
    }
    Ok(text)
}

/// The column that is the record's key as it stands. Flink misreads or rejects the NULL and TIMESTAMP parts of an Avro
/// key, so any other key is read as bytes, and its columns are taken from the value.
fn text_key(resolved: &ResolvedView) -> Option<usize> {
    let [index] = resolved.key[..] else { return None };
    let is_text = resolved.view.key_format == KeyFormat::String && resolved.columns[index].ty == ColumnType::String;
    // The value's format needs at least one column of its own.
    let has_other_columns = resolved.columns.len() > 1;
    (is_text && has_other_columns).then_some(index)
}

fn options(view: &View, endpoints: &Endpoints) -> String {
    let mut options = Vec::new();
    let mut set = |name: &str, value: &str| options.push(format!("{} = {}", literal(name), literal(value)));
    set("connector", "upsert-kafka");
    set("topic", &view.topic.name);
    set("properties.bootstrap.servers", &endpoints.brokers);
    set("properties.isolation.level", "read_committed");
    for (name, value) in endpoints.login.java_properties(KAFKA_PACKAGE, |name| format!("${{{name}}}")) {
        set(&format!("properties.{name}"), &value);
    }
    set("key.format", "raw");
    set("value.fields-include", "EXCEPT_KEY");
    if let Some(registry) = &endpoints.registry {
        set("value.format", "avro-confluent");
        set("value.avro-confluent.url", &registry.url);
        match registry.login {
            RegistryLogin::None => {}
            RegistryLogin::Basic => {
                set("value.avro-confluent.basic-auth.credentials-source", "USER_INFO");
                set("value.avro-confluent.basic-auth.user-info", "${REGISTRY_USERNAME}:${REGISTRY_PASSWORD}");
            }
            RegistryLogin::Bearer => {
                set("value.avro-confluent.bearer-auth.credentials-source", "STATIC_TOKEN");
                set("value.avro-confluent.bearer-auth.token", "${REGISTRY_TOKEN}");
            }
        }
    } else {
        set("value.format", "json");
        set("value.json.timestamp-format.standard", "ISO-8601");
    }
    options.join(",\n  ")
}
