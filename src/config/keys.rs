//! Explains a key that is unknown or stands in the wrong table.
//!
//! serde would refuse most of these too, but it cannot suggest a spelling or know which other table has the key.

use serde::de::DeserializeOwned;

use super::bigquery::BigQueryTable;
use super::document::{Document, Location};
use super::fields::field_names;
use super::file::ConfigFile;
use super::group::GroupTable;
use super::kafka::KafkaTable;
use super::problem::{Position, Problem, Result};
use super::registry::RegistryTable;
use super::view_table::ViewTable;
use crate::model::closest;

/// A table whose keys are the fields of a struct.
pub(super) struct Keys {
    /// The keys that lead to the table. `*` stands for a name that the user chooses.
    path: &'static [&'static str],
    /// Completes the sentence "it belongs ...".
    place: &'static str,
    fields: fn() -> &'static [&'static str],
    /// Fields of the struct that this table may not set.
    except: &'static [&'static str],
    /// The remedy for an unknown key that has dots in it.
    dotted_remedy: Option<&'static str>,
}

pub(super) const TOP: Keys = Keys::of::<ConfigFile>(&[], "at the top of the file, above the first table");
pub(super) const BIGQUERY: Keys = Keys::of::<BigQueryTable>(&["bigquery"], "under [bigquery]");
pub(super) const KAFKA: Keys = Keys {
    dotted_remedy: Some("librdkafka's settings go under [kafka.properties]"),
    ..Keys::of::<KafkaTable>(&["kafka"], "under [kafka]")
};
pub(super) const REGISTRY: Keys = Keys::of::<RegistryTable>(&["registry"], "under [registry]");
pub(super) const VIEW: Keys = Keys {
    dotted_remedy: Some("a topic's settings go in `topic_config`, and a dataset or project in `source`"),
    ..Keys::of::<ViewTable>(&["views", "*"], "under [views.NAME]")
};
pub(super) const DEFAULTS: Keys = Keys {
    except: &["source", "query", "topic", "changes_topic"],
    ..Keys::of::<ViewTable>(&["defaults"], "under [defaults]")
};
pub(super) const GROUP: Keys = Keys::of::<GroupTable>(&["groups", "*"], "under [groups.NAME]");

pub(super) const ALL: [&Keys; 7] = [&TOP, &BIGQUERY, &KAFKA, &REGISTRY, &VIEW, &DEFAULTS, &GROUP];

/// The tables whose keys are passed on to Kafka.
const PASS_THROUGH: [&[&str]; 3] =
    [&["kafka", "properties"], &["defaults", "topic_config"], &["views", "*", "topic_config"]];

/// Other tools' names for our keys, where the spelling is too different for a suggestion to be found.
const SYNONYMS: [(&str, &str); 10] = [
    ("bootstrap", "brokers"),
    ("bootstrap.servers", "brokers"),
    ("bootstrap_servers", "brokers"),
    ("primary_key", "key"),
    ("unique_key", "key"),
    ("schema_registry", "registry"),
    ("table", "source"),
    ("view", "source"),
    ("where", "filter"),
    ("cron", "schedule"),
];

/// Refuses the first key that its table does not have, or that must hold a table and does not.
pub(super) fn check(document: &Document) -> Result<()> {
    for (position, location) in document.locations() {
        let mut path = document.table_of(location);
        let is_pass_through = PASS_THROUGH.iter().any(|pattern| path_matches(pattern, &path));
        if let Some(table) = ALL.iter().find(|table| path_matches(table.path, &path))
            && !table.has(&location.key)
        {
            check_not_misplaced(position, &location.key)?;
            return Err(position.error(format!("unknown key `{}`", location.key)).remedy(table.suggest(location)));
        }
        if location.is_table {
            continue;
        }
        if is_pass_through {
            check_not_misplaced(position, &location.key)?;
        }
        path.push(&location.key);
        if must_be_table(&path) {
            return Err(not_a_table(position, &path));
        }
    }
    Ok(())
}

impl Keys {
    const fn of<T: DeserializeOwned>(path: &'static [&'static str], place: &'static str) -> Self {
        Self { path, place, fields: field_names::<T>, except: &[], dotted_remedy: None }
    }

    pub(super) fn names(&self) -> Vec<&'static str> {
        (self.fields)().iter().copied().filter(|name| !self.except.contains(name)).collect()
    }

    fn has(&self, key: &str) -> bool {
        self.names().contains(&key)
    }

    /// The remedy for a key that no table has.
    fn suggest(&self, unknown: &Location) -> String {
        let key = &*unknown.key;
        if let Some((_, meant)) = SYNONYMS.iter().find(|(theirs, ours)| *theirs == key && self.has(ours)) {
            return format!("did you mean `{meant}`?");
        }
        if let Some(meant) = closest(key, self.names()) {
            return format!("did you mean `{meant}`?");
        }
        // TOML reads an unquoted `a.b = 1` as a table `a`.
        let is_dotted = key.contains('.') || unknown.is_table;
        if is_dotted && let Some(remedy) = self.dotted_remedy {
            return remedy.to_owned();
        }
        for table in ALL {
            if let Some(meant) = closest(key, table.names()) {
                return format!("did you mean `{meant}`, {}?", table.place);
            }
        }
        format!("the keys here are {}", self.names().join(", "))
    }
}

/// Refuses a key that is unknown where it stands, if another table has it.
fn check_not_misplaced(position: Position, key: &str) -> Result<()> {
    let places: Vec<_> = ALL.iter().filter(|table| table.has(key)).map(|table| table.place).collect();
    if places.is_empty() {
        return Ok(());
    }
    Err(position.invalid("is in the wrong table").remedy(format!("it belongs {}", places.join(" or "))))
}

/// Whether `path` is one of the tables, or leads to one.
fn must_be_table(path: &[&str]) -> bool {
    let mut patterns = ALL.iter().map(|table| table.path).chain(PASS_THROUGH);
    patterns.any(|pattern| pattern.len() >= path.len() && path_matches(&pattern[..path.len()], path))
}

fn not_a_table(position: Position, path: &[&str]) -> Problem {
    let problem = position.invalid("must be a table");
    if matches!(path, ["views"] | ["views", _]) {
        problem.remedy("give each view a table of its own, such as [views.v_findings]")
    } else if matches!(path, ["groups"] | ["groups", _]) {
        problem.remedy("give each group a table of its own, such as [groups.security], and list its `views` there")
    } else {
        problem.remedy("give it a [header] in single brackets, its keys below")
    }
}

fn path_matches(pattern: &[&str], path: &[&str]) -> bool {
    pattern.len() == path.len() && pattern.iter().zip(path).all(|(expected, key)| *expected == "*" || expected == key)
}
