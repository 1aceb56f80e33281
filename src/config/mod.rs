//! Reads `viewtide.toml` into checked types, in four steps.
//!
//! 1. `document` parses the TOML, enforces the size limits and expands `${NAME}`.
//! 2. `keys` refuses unknown and misplaced keys, with a suggestion.
//! 3. serde fills `ConfigFile` and the struct of each table. A field's type says which spellings it accepts.
//! 4. Each table is resolved: defaults are filled in, and keys that depend on each other are checked.
//!
//! To add a key, add a field to its table's struct, a line where that table is resolved, and a row to
//! `docs/configuration.md`. A new table also needs an entry in `keys::ALL`.

mod bigquery;
pub(crate) mod catalog;
mod changes;
mod document;
mod fields;
mod file;
mod group;
mod hash_key;
mod kafka;
mod keys;
mod literal;
mod problem;
mod properties;
mod raw;
mod registry;
mod running;
mod schedule;
mod setting;
mod shard;
mod table_name;
#[cfg(test)]
mod tests;
mod timing;
mod topic;
mod units;
mod user_sql;
mod values;
mod variables;
mod view;
mod view_table;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use toml::Spanned;

pub(crate) use group::Group;
pub(crate) use literal::{toml_list, toml_name};
pub(crate) use schedule::Schedule;
pub(crate) use shard::Shard;

use self::document::Document;
use self::file::ConfigFile;
use self::setting::value;
use self::timing::Timings;
use self::topic::TopicNames;
use crate::model::{BigQuerySettings, Error, KafkaSettings, RegistrySettings, Result, Secret, View, closest};

/// A checked `viewtide.toml`: where the services are, and which views go to which topics.
///
/// Its `Debug` output holds no secret.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file, as the caller named it.
    pub(crate) path: PathBuf,
    pub(crate) state_dir: PathBuf,
    pub(crate) timings: Timings,
    /// What `POST /api/sync` must present.
    pub(crate) api_token: Option<Secret>,
    pub(crate) bigquery: BigQuerySettings,
    /// The views, in the file's order.
    pub(crate) views: Vec<View>,
    pub(crate) groups: Vec<Group>,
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
        let document = Document::parse(text, path, env)?;
        let with_line = |problem| document.error(problem);
        keys::check(&document).map_err(with_line)?;
        let file: ConfigFile = document.deserialize().map_err(with_line)?;
        let Some(bigquery) = &file.bigquery else {
            return Err(
                lacks(path, "[bigquery] table").remedy("add one with `project` and `dataset`, or run `viewtide init`")
            );
        };
        let bigquery = bigquery::resolve(bigquery, &dir).map_err(with_line)?;
        Self::resolve(&file, bigquery, path, &dir).map_err(with_line)
    }

    fn resolve(file: &ConfigFile, bigquery: BigQuerySettings, path: &Path, dir: &Path) -> problem::Result<Self> {
        let mut topics = TopicNames::new(file.kafka.as_ref().map(Spanned::get_ref), &bigquery.dataset)?;
        let mut config = Self {
            path: path.to_owned(),
            state_dir: dir.join(value(&file.state_dir).unwrap_or_else(|| "state".into())),
            timings: Timings::resolve(file),
            api_token: value(&file.api_token),
            kafka: file.kafka.as_ref().map(|table| kafka::resolve(table, topics.runs_topic(), dir)).transpose()?,
            registry: file.registry.as_ref().map(registry::resolve).transpose()?,
            views: view::resolve_all(file, &bigquery, &mut topics)?,
            groups: Vec::new(),
            bigquery,
        };
        config.groups = group::resolve_all(&file.groups, &config.views, &topics)?;
        Ok(config)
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

    /// The named views (all, if none is named) that belong to `shard`, once each and in the file's order.
    pub(crate) fn select(&self, names: &[String], shard: Option<Shard>) -> Result<Vec<&View>> {
        if self.views.is_empty() {
            return Err(lacks(&self.path, "views").remedy("add a table for each, such as [views.v_findings]"));
        }
        for name in names {
            if !self.views.iter().any(|view| view.name == *name) {
                return Err(lacks(&self.path, &format!("view {name}")).remedy(self.suggest_view(name)));
            }
        }
        let named = self.views.iter().filter(|view| names.is_empty() || names.contains(&view.name));
        Ok(named.filter(|view| shard.is_none_or(|shard| shard.owns(view, &self.groups))).collect())
    }

    /// The groups that have a member among these views.
    pub(crate) fn groups_of(&self, views: &[&View]) -> Vec<&Group> {
        self.groups.iter().filter(|group| views.iter().any(|view| group.views.contains(&view.name))).collect()
    }

    /// The group's views, in the order in which it lists them.
    pub(crate) fn members(&self, group: &Group) -> Vec<&View> {
        group.views.iter().filter_map(|name| self.views.iter().find(|view| view.name == *name)).collect()
    }

    /// The remedy for an unknown view's name, which may be a topic's name or a typo.
    fn suggest_view(&self, unknown: &str) -> String {
        if let Some(view) = self.views.iter().find(|view| view.topic.name == unknown) {
            return format!("did you mean {}?", view.name);
        }
        let names: Vec<&str> = self.views.iter().map(|view| view.name.as_str()).collect();
        match closest(unknown, names.iter().copied()) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("its views are {}", names.join(", ")),
        }
    }
}

/// Reads no further than the size limit, so that a huge or endless file is refused at once.
pub(crate) fn read(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(|error| unreadable(path, &error))?;
    let mut file = file.take(document::MAX_BYTES as u64 + 1);
    let mut text = String::new();
    let outcome = file.read_to_string(&mut text);
    // The size is checked first, because a file that is cut off inside a character is also invalid UTF-8.
    if file.limit() == 0 {
        return Err(document::too_large(path));
    }
    outcome.map_err(|error| unreadable(path, &error))?;
    Ok(text)
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    let remedy = if error.kind() == std::io::ErrorKind::InvalidData {
        "save the file as UTF-8"
    } else {
        "name a readable config file with --config, or write one with `viewtide init`"
    };
    Error::config(format!("cannot read {}: {error}", path.display())).remedy(remedy)
}

fn lacks(path: &Path, what: &str) -> Error {
    Error::config(format!("{} has no {what}", path.display()))
}
