//! `viewtide.toml`: parsed as typed, then resolved once, with the catalog, into checked types.

mod bigquery;
pub(crate) mod catalog;
mod document;
mod kafka;
mod keys;
mod literal;
mod properties;
mod registry;
mod scalar;
mod schedule;
mod shard;
mod table_name;
#[cfg(test)]
mod tests;
mod topic;
mod units;
mod view;
mod view_table;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(crate) use literal::{toml_list, toml_name};
pub(crate) use schedule::Schedule;
pub(crate) use shard::Shard;

use crate::model::{BigQuerySettings, Error, KafkaSettings, RegistrySettings, Result, View, closest};

/// A checked `viewtide.toml`: where the services are, and which views go to which topics.
///
/// Its `Debug` output holds no secret.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file, as the caller named it.
    pub(crate) path: PathBuf,
    pub(crate) state_dir: PathBuf,
    pub(crate) ready_when: Option<String>,
    pub(crate) schedule: Option<Schedule>,
    pub(crate) bigquery: BigQuerySettings,
    /// In the file's order.
    pub(crate) views: Vec<View>,
    kafka: Option<KafkaSettings>,
    registry: Option<RegistrySettings>,
}

impl Config {
    /// Reads and checks a config file, taking `${VAR}` from the environment. It contacts no service.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or a setting is missing, unknown or wrong. The error names the file and the line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::parse(&read(path)?, path, &|name| std::env::var(name).ok())
    }

    /// `path` names the file in errors, and relative paths start from its directory.
    pub(crate) fn parse(text: &str, path: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut dir = std::path::absolute(path).map_err(|error| unreadable(path, &error))?;
        dir.pop();
        let root = document::parse(text, path, env)?;
        let root = keys::TOP.open(&root)?;
        let bigquery = root.get("bigquery").ok_or_else(|| {
            lacks(path, "[bigquery] table").remedy("add one with `project` and `dataset`, or run `viewtide init`")
        })?;
        let bigquery = bigquery::resolve(bigquery, &dir)?;
        let kafka = root.get("kafka").map(|table| keys::KAFKA.open(table)).transpose()?;
        let mut topics = topic::Names::new(kafka.as_ref(), &bigquery.dataset)?;
        Ok(Self {
            path: path.to_owned(),
            state_dir: root.read("state_dir", |setting| setting.path(&dir))?.unwrap_or_else(|| dir.join("state")),
            ready_when: root.read("ready_when", document::Setting::sql)?.flatten(),
            schedule: Schedule::resolve(&root)?,
            kafka: kafka.map(|table| kafka::resolve(&table, topics.runs(), &dir)).transpose()?,
            registry: root.read("registry", registry::resolve)?,
            views: view::resolve_all(&root, &bigquery, &mut topics)?,
            bigquery,
        })
    }

    pub(crate) fn kafka(&self) -> Result<&KafkaSettings> {
        let remedy = "add one with the cluster's address, such as brokers = \"localhost:9092\"";
        self.kafka.as_ref().ok_or_else(|| lacks(&self.path, "[kafka] table").remedy(remedy))
    }

    /// Only views with an Avro key or value need it.
    pub(crate) fn registry(&self) -> Result<&RegistrySettings> {
        self.registry.as_ref().ok_or_else(|| {
            lacks(&self.path, "[registry] table, which Avro needs")
                .remedy("add one with url = \"http://localhost:8081\", or set value_format = \"json\" under [defaults]")
        })
    }

    /// The named views (all, if none is named) that fall to `shard`, once each and in the file's order.
    pub(crate) fn select(&self, names: &[String], shard: Option<Shard>) -> Result<Vec<&View>> {
        if self.views.is_empty() {
            return Err(lacks(&self.path, "views").remedy("add a table for each, such as [views.v_findings]"));
        }
        let known = || self.views.iter().map(|view| view.name.as_str());
        if let Some(name) = names.iter().find(|name| !known().any(|view| view == *name)) {
            let by_topic = self.views.iter().find(|view| view.topic.name == *name).map(|view| view.name.as_str());
            let remedy = match by_topic.or_else(|| closest(name, known())) {
                Some(meant) => format!("did you mean {meant}?"),
                None => format!("its views are {}", known().collect::<Vec<_>>().join(", ")),
            };
            return Err(lacks(&self.path, &format!("view {name}")).remedy(remedy));
        }
        let named = self.views.iter().filter(|view| names.is_empty() || names.contains(&view.name));
        Ok(named.filter(|view| shard.is_none_or(|shard| shard.owns(&view.topic.name))).collect())
    }
}

/// Reads no further than the size limit, so that a huge or endless file is refused at once.
fn read(path: &Path) -> Result<String> {
    let mut file = File::open(path).map_err(|error| unreadable(path, &error))?.take(document::MAX_BYTES as u64 + 1);
    let mut text = String::new();
    let outcome = file.read_to_string(&mut text);
    if file.limit() == 0 {
        return Err(document::too_large(path));
    }
    outcome.map(|_| text).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error::config(format!("cannot read {}: {error}", path.display())).remedy(match error.kind() {
        std::io::ErrorKind::InvalidData => "save the file as UTF-8",
        _ => "name a readable config file with --config, or write one with `viewtide init`",
    })
}

fn lacks(path: &Path, what: &str) -> Error {
    Error::config(format!("{} has no {what}", path.display()))
}
