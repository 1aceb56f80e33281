//! `schemas`: the Avro schemas as files, for code generators and for a registry that viewtide may not write to. Or the
//! files that set up a consumer.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::services::{Services, state_of};
use super::turns::concurrently;
use crate::config::Config;
use crate::consumers::{Endpoints, KafkaLogin, RegistryEndpoint, connect, flink};
use crate::encode::{ChangeEncoder, KeyCodec, ValueCodec};
use crate::kafka::effective_property;
use crate::model::{Error, KeyFormat, RecordLayout, ResolvedView, Result, Source, ValueFormat, View};
use crate::sync::SchemaHistory;

#[derive(Clone, Copy)]
pub(crate) enum Consumer {
    Flink,
    Connect,
}

#[derive(Serialize)]
pub(crate) struct SchemasReport {
    pub views: Vec<ViewSchemas>,
}

#[derive(Serialize)]
pub(crate) struct ViewSchemas {
    pub view: String,
    /// Empty if the view failed, or if Avro schemas were asked for and neither its key nor its value is Avro.
    pub schemas: Vec<SchemaFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct SchemaFile {
    /// `None` for a consumer's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    pub file: PathBuf,
}

pub(crate) fn write_schemas(
    services: &Services<'_>,
    views: &[&View],
    consumer: Option<Consumer>,
    dir: &Path,
) -> Result<SchemasReport> {
    if consumer.is_some() {
        // A table that the config lacks is an error of the command, and not of each view.
        for view in views {
            endpoints(services.config, view)?;
        }
    }
    services.bigquery()?;
    let views = concurrently(views, |view| match write_view_schemas(services, view, consumer, dir) {
        Ok(schemas) => ViewSchemas { view: view.name.clone(), schemas, error: None },
        Err(error) => ViewSchemas { view: view.name.clone(), schemas: Vec::new(), error: Some(error.to_string()) },
    });
    Ok(SchemasReport { views })
}

fn write_view_schemas(
    services: &Services<'_>,
    view: &View,
    consumer: Option<Consumer>,
    dir: &Path,
) -> Result<Vec<SchemaFile>> {
    let description = services.source(view)?.describe(view)?;
    let at_source = ResolvedView::new(view, description.clone())?;
    // A topic in use keeps its record name and its spelling of the columns. Only the local state is asked for them.
    let loaded = state_of(services.config, view).load()?;
    let history = SchemaHistory::gather(&at_source, loaded.checkpoint(), None, None)?;
    let topic_schema = history.fit(&at_source, &description)?;
    let Some(consumer) = consumer else {
        return write_avro_schemas(&topic_schema.resolved, &topic_schema.layout.record_name, dir);
    };
    if let Some(last_layout) = loaded.checkpoint().and_then(|checkpoint| checkpoint.layout.as_ref()) {
        refuse_changed_timestamps(view, last_layout)?;
    }
    write_consumer_files(services.config, &topic_schema.resolved, consumer, dir)
}

/// A consumer's files assume the unit that the config names, and would misread the numbers that are on the topic.
fn refuse_changed_timestamps(view: &View, last_layout: &RecordLayout) -> Result<()> {
    if view.value_format == ValueFormat::Json || view.timestamps == last_layout.timestamps {
        return Ok(());
    }
    Err(Error::refused("`timestamps` has changed since the last sync, so the topic's records do not match the config")
        .remedy("no file was written; change it back, or give the view a new `topic`"))
}

fn write_consumer_files(
    config: &Config,
    resolved: &ResolvedView,
    consumer: Consumer,
    dir: &Path,
) -> Result<Vec<SchemaFile>> {
    let endpoints = endpoints(config, &resolved.view)?;
    let write = |extension: &str, text: &str| -> Result<SchemaFile> {
        let file = write_file(dir, &format!("{}.{extension}", resolved.view.topic.name), text)?;
        Ok(SchemaFile { subject: None, file })
    };
    match consumer {
        Consumer::Flink => Ok(vec![write("flink.sql", &flink::sql(resolved, &endpoints)?)?]),
        Consumer::Connect => {
            let files = connect::files(resolved, &endpoints)?;
            Ok(vec![write("connect.properties", &files.properties)?, write("postgres.sql", &files.postgres_sql)?])
        }
    }
}

fn endpoints(config: &Config, view: &View) -> Result<Endpoints> {
    let kafka = config.kafka()?;
    let registry = match view.value_format {
        ValueFormat::Avro => Some(RegistryEndpoint::new(config.registry()?)),
        ValueFormat::Json => None,
    };
    let login = KafkaLogin::new(|name| effective_property(kafka, name));
    Ok(Endpoints { brokers: kafka.brokers.clone(), login, registry })
}

fn write_avro_schemas(resolved: &ResolvedView, record_name: &str, dir: &Path) -> Result<Vec<SchemaFile>> {
    let view = &resolved.view;
    let mut files = Vec::new();
    if view.key_format == KeyFormat::Avro {
        let schema = KeyCodec::schema(&resolved.key_columns());
        files.push(write_schema(dir, view.topic.key_subject(), &schema)?);
    }
    if view.value_format == ValueFormat::Avro {
        let schema = ValueCodec::schema_named(record_name, resolved);
        files.push(write_schema(dir, view.topic.value_subject(), &schema)?);
    }
    let Some(changes) = &view.changes else { return Ok(files) };
    if let Some(schema) = ChangeEncoder::key_schema(resolved) {
        files.push(write_schema(dir, changes.key_subject(), &schema)?);
    }
    if view.value_format == ValueFormat::Avro {
        files.push(write_schema(dir, changes.value_subject(), &ChangeEncoder::schema(resolved, record_name))?);
    }
    Ok(files)
}

/// The text is not pretty-printed. It must be byte for byte what a run looks up, because some registries treat
/// different whitespace as a different schema.
fn write_schema(dir: &Path, subject: String, schema: &str) -> Result<SchemaFile> {
    let file = write_file(dir, &format!("{subject}.avsc"), schema)?;
    Ok(SchemaFile { subject: Some(subject), file })
}

fn write_file(dir: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let unwritable = |cause: std::io::Error| {
        let error = Error::unavailable(format!("cannot write to {}", dir.display())).detail(format!("{name}: {cause}"));
        if cause.kind() == std::io::ErrorKind::InvalidFilename {
            return error.remedy("the file is named after the topic, so give the view a shorter `topic`");
        }
        error.remedy("name a writable folder with --out")
    };
    let file = dir.join(name);
    fs::create_dir_all(dir).map_err(unwritable)?;
    fs::write(&file, text).map_err(unwritable)?;
    Ok(file)
}
