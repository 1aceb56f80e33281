//! Views, `[defaults]` and the catalog.

use std::collections::HashSet;
use std::time::Duration;

use super::super::catalog::{self, Key};
use super::super::topic::MAX_LENGTH;
use super::*;
use crate::model::{KeyFormat, Lookback, OnBadRow, Timestamps, ValueFormat};

#[test]
fn the_catalog_has_43_distinct_views() {
    let names: HashSet<_> = catalog::all().iter().map(|entry| &entry.name).collect();
    assert_eq!((catalog::all().len(), names.len()), (43, 43));
    let people: Vec<_> = catalog::all().iter().filter(|entry| entry.about_people).map(|entry| &entry.name).collect();
    assert_eq!(people, ["v_persons", "v_owner_details"]);
}

#[test]
fn a_catalog_view_needs_no_settings_unless_its_key_names_are_unknown() {
    for entry in catalog::all() {
        let table = format!("[views.{}]", entry.name);
        match &entry.key {
            Key::Columns(key) => assert_eq!(&view(&table).key, key),
            Key::Unknown => refused(&table, "does not know the key"),
            resolved => refused(&table, &resolved.to_string()),
        }
    }
    refused("[views.v_finding]", "did you mean v_findings?");
}

#[test]
fn the_catalog_is_looked_up_by_source_and_not_by_name() {
    let narrow = view("[views.status]\nsource = 'other.v_findings'");
    assert_eq!((narrow.topic.name.as_str(), narrow.cursor.as_deref().unwrap()), ("gold.status", "_changed_at"));
    assert_eq!((narrow.key, narrow.key_format, narrow.deletes), (vec!["id".to_owned()], KeyFormat::String, true));
    assert_eq!([narrow.ignore_changes, narrow.inherited_names], [["lastUpdated"]; 2]);
    assert!(view("[views.v_findings]\nsource = 'mine'\nkey = 'k'").ignore_changes.is_empty());
}

#[test]
fn a_view_with_several_rows_per_entity_is_never_keyed_on_id_alone() {
    for name in ["v_asset_domain", "v_ticket_finding", "v_owner_member", "v_findings_daily", "v_threat_intel"] {
        refused(&format!("[views.{name}]\nkey = 'ID'"), "several rows per id");
        assert_eq!(view(&format!("[views.{name}]\nkey = ['id', 'b']")).key_format, KeyFormat::Avro);
    }
    file_refused(&format!("{HOME}[defaults]\nkey = 'id'\n[views.v_asset_domain]"), 5, "[views.v_asset_domain]");
    assert_eq!(view("[views.v_active_dates]\nkey = 'id'").key, ["id"]);
}

#[test]
fn a_history_view_is_append_only_with_a_composite_key() {
    let history = view("[views.v_asset_history]");
    assert_eq!(history.history_dates, ["event_date", "snapshot_date"]);
    assert_eq!((history.key, history.key_format, history.deletes), (vec!["id".to_owned()], KeyFormat::Avro, false));
}

#[test]
fn a_snapshot_association_keeps_each_pairs_newest_row() {
    let pairs = |rest| view(&format!("[views.v_asset_owner]\nkey = ['a', 'b']\n{rest}"));
    assert_eq!([pairs("").latest_by, pairs("cursor = 'day'").latest_by], [["_changed_at"], ["day"]]);
    let latest = ["", "snapshot = 'all'", "snapshot = 'Latest'"].map(|rest| pairs(rest).latest_snapshot);
    assert_eq!(latest, [false, false, true]);
    refused("[views.v_findings]\nsnapshot = 'latest'", "would drop every row");
}

const EVERY_DEFAULT: &str = "key = ['a', 'b']\ncursor = 'ts'\nlookback = '2h'\nlatest_by = 'seq'\nfilter = 'live'\n\
    snapshot = 'latest'\ncolumns = 'c'\nexclude_columns = 'ssn'\nignore_changes = 'etl'\nunordered = 'tags'\n\
    deletes = false\nmax_delete_percent = 50\nfull_pull_every = '1d'\non_bad_row = 'skip'\npartitions = 3\n\
    topic_config.segment.ms = 1\nkey_format = 'string'\nvalue_format = 'json'\ntimestamps = 'string'\n\
    hash_columns = 'email'\ncomputed.n = '1'\ndelete_when = 'gone'\nretain = '2d'\n\
    changes = true\nchanges_retention = '1d'\nmax_update_percent = 20\ncensus_every = '2h'\n\
    schedule = '@daily'\nready_when = 'SELECT 1'\ntimeout = '1h'\n";

/// The last view of a config that has a `hash_key`.
fn keyed_view(rest: &str) -> View {
    parse(&format!("hash_key = '{}'\n{HOME}{rest}", "k".repeat(32))).unwrap().views.pop().unwrap()
}

#[test]
fn every_setting_reaches_the_view_from_its_own_table_or_from_the_defaults() {
    assert_eq!(EVERY_DEFAULT.lines().count(), super::super::keys::DEFAULTS.names().len());
    let own = keyed_view(&format!("[views.t]\n{EVERY_DEFAULT}"));
    let mut inherited = keyed_view(&format!("[defaults]\n{EVERY_DEFAULT}[views.t]"));
    assert_eq!(std::mem::take(&mut inherited.inherited_names), ["ssn", "email", "etl", "tags"]);
    assert_eq!(format!("{inherited:?}"), format!("{own:?}"));

    let lists = [own.key, own.latest_by, own.columns.unwrap(), own.exclude_columns, own.ignore_changes, own.unordered];
    assert_eq!(lists.map(|list| list.join("+")), ["a+b", "seq", "c", "ssn", "etl", "tags"]);
    assert_eq!((own.cursor.as_deref(), own.filter.as_deref()), (Some("ts"), Some("live")));
    assert_eq!((own.delete_when.as_deref(), own.retain), (Some("gone"), Some(Duration::from_secs(172_800))));
    assert_eq!(own.lookback, Lookback::Time(Duration::from_secs(7200)));
    assert_eq!((own.latest_snapshot, own.deletes, own.max_delete_percent), (true, false, 50.0));
    assert_eq!((own.full_pull_every, own.on_bad_row), (Some(Duration::from_secs(86_400)), OnBadRow::Skip));
    assert_eq!((own.topic.partitions, own.topic.config["segment.ms"].as_str()), (3, "1"));
    assert_eq!((own.value_format, own.timestamps), (ValueFormat::Json, Timestamps::String));
    assert_eq!((own.max_update_percent, own.census_every), (Some(20.0), Some(Duration::from_secs(7200))));
    assert_eq!(own.changes.unwrap().config["retention.ms"], "86400000");
}

#[test]
fn a_changes_topic_is_named_after_its_data_topic_and_keeps_records_by_time() {
    assert!(view("[views.v_cve]").changes.is_none());
    assert!(view("[defaults]\nchanges = true\n[views.v_cve]\nchanges = false").changes.is_none());
    let config = "topic_config = { max.message.bytes = 5000, delete.retention.ms = 1, min.compaction.lag.ms = 1 }";
    let changes = view(&format!("[views.v_cve]\ntopic = 'cve'\nchanges = true\n{config}")).changes.unwrap();
    assert_eq!(changes.name, "cve.changes");
    let settings: Vec<_> = changes.config.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(settings, ["cleanup.policy=delete", "max.message.bytes=5000", "retention.ms=2592000000"]);

    let named = view("[views.v_cve]\nchanges = true\nchanges_topic = 'news'\nchanges_retention = ''").changes.unwrap();
    assert_eq!((named.name.as_str(), named.config["retention.ms"].as_str()), ("news", "-1"));
}

#[test]
fn a_changes_topic_needs_a_name_of_its_own_and_the_switch() {
    refused("[views.v_cve]\ntopic = 'a'\nchanges = true\nchanges_topic = 'A'", "collides with the topic a");
    let later_view = "[views.v_cve]\ntopic = 'a'\nchanges = true\n[views.v_assets]\ntopic = 'a_changes'";
    refused(later_view, "collides with the changes topic a.changes");
    refused("[views.v_cve]\nchanges_topic = 'news'", "add changes = true");
    refused("[views.v_cve]\nchanges = true\nchanges_retention = '0d'", "is zero");
    refused("[views.v_cve]\ncensus_every = '0s'", "a census in every run");
}

#[test]
fn a_view_overrides_the_defaults_and_they_override_the_catalog() {
    let own = keyed_view(&format!(
        "[defaults]\n{EVERY_DEFAULT}[views.t]\nkey = 'k'\nfilter = ''\nfull_pull_every = ''\nlatest_by = []\n\
         unordered = 'ports'\ntopic_config.'segment.bytes' = 2"
    ));
    assert!(own.filter.is_none() && own.full_pull_every.is_none() && own.latest_by.is_empty());
    assert_eq!([own.key, own.unordered], [["k"], ["ports"]]);
    assert_eq!(own.inherited_names, ["ssn", "email", "etl"]);
    assert_eq!(own.topic.config.keys().collect::<Vec<_>>(), ["segment.bytes", "segment.ms"]);
    assert_eq!(view("[defaults]\nignore_changes = 'etl'\n[views.v_assets]").ignore_changes, ["etl"]);
}

#[test]
fn a_column_that_the_defaults_exclude_stays_excluded_whatever_a_view_lists() {
    let with = |own| view(&format!("[defaults]\nexclude_columns = 'ssn'\n[views.v_persons]\nexclude_columns = {own}"));
    assert_eq!(with("'phone'").exclude_columns, ["ssn", "phone"]);
    assert_eq!(with("'phone'").inherited_names, ["ssn", "lastUpdated"], "only the view's own name must exist");
    assert_eq!(with("[]").exclude_columns, ["ssn"]);
}

#[test]
fn a_default_never_overrides_a_fact_of_the_catalog() {
    let defaults = "[defaults]\nkey = ['a', 'b']\ncursor = 'ts'\ndeletes = true\nlatest_by = []\nsnapshot = 'latest'\n";
    let with = |table| view(&format!("{defaults}{table}"));
    let findings = with("[views.v_findings]");
    assert_eq!((findings.key[0].as_str(), findings.cursor.as_deref().unwrap()), ("id", "_changed_at"));
    assert!(!findings.latest_snapshot);
    assert!(!with("[views.v_finding_history]").deletes);
    assert!(with("[views.v_finding_history]\ndeletes = true").deletes);
    let pairs = with("[views.v_asset_owner]");
    assert!(pairs.latest_snapshot && pairs.latest_by == ["_changed_at"] && pairs.key == ["a", "b"]);
}

#[test]
fn json_values_mean_string_keys() {
    assert_eq!(view("[views.v_owner_member]\nvalue_format = 'json'").key_format, KeyFormat::String);
    let opted_out = view("[defaults]\nkey_format = 'avro'\n[views.v_assets]\nvalue_format = 'json'");
    assert_eq!(opted_out.key_format, KeyFormat::String);
    refused("[views.v_assets]\nvalue_format = 'json'\nkey_format = 'avro'", "cannot be Avro");
    refused("[defaults]\nvalue_format = 'json'\n[views.v_assets]\nkey_format = 'avro'", "cannot be Avro");
}

#[test]
fn a_source_is_read_as_sql_and_the_bq_tool_write_it() {
    for (typed, parts) in [
        ("t", ["acme", "gold", "t"]),
        ("d.t", ["acme", "d", "t"]),
        ("`p-1.d.größe 2`", ["p-1", "d", "größe 2"]),
        ("`p`.`d`.t", ["p", "d", "t"]),
        ("p:d.t", ["p", "d", "t"]),
        ("[p:d.t]", ["p", "d", "t"]),
        ("example.com:p.d.t", ["example.com:p", "d", "t"]),
        ("example.com:p:d.t", ["example.com:p", "d", "t"]),
    ] {
        let source = view(&format!("[views.x]\nkey = 'id'\nsource = '{typed}'")).source;
        assert_eq!([source.project, source.dataset, source.table], parts, "{typed}");
    }
    for typed in ["p:d", "a.b.c.d", "d..t", "d.", "example.com:p.d", "t`; DROP TABLE t", "t\\"] {
        refused(&format!("[views.x]\nkey = 'id'\nsource = '{typed}'"), "not the name of a table");
    }
    refused("[views.'../x']", "cannot be the name of a view");
}

#[test]
fn topics_are_named_by_prefix_unless_they_name_themselves() {
    let topics = |kafka: &str| {
        let config = config(&format!("[kafka]\nbrokers = 'k'\n{kafka}\n[views.v_cwe]\n[views.v_cve]\ntopic = 'cve'"));
        let views = config.views.iter().map(|view| view.topic.name.as_str());
        views.chain([config.kafka().unwrap().runs_topic.as_str()]).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(topics(""), "gold.v_cwe cve gold.viewtide_runs");
    assert_eq!(topics("topic_prefix = ''"), "v_cwe cve viewtide_runs");
    assert_eq!(topics("topic_prefix = 'cdc-'\nruns_topic = 'runs'"), "cdc-v_cwe cve runs");
}

#[test]
fn a_topic_name_must_be_legal_with_room_for_its_suffixes() {
    let named = |topic: &str| format!("[views.v_cve]\ntopic = '{topic}'");
    assert_eq!(view(&named(&"t".repeat(MAX_LENGTH))).topic.name.len() + ".viewtide".len(), 249);
    refused(&named(&"t".repeat(MAX_LENGTH + 1)), "limit of 240");
    refused(&named("a b"), "ASCII letters");
    refused(&named(".."), "reserves");
    refused("[kafka]\ntopic_prefix = 'a/'", "change `topic_prefix`");
    refused("[kafka]\nruns_topic = 'a/'", "change `runs_topic`");
    refused("[defaults]\nkey = 'id'\n[views.'größe']", "set another `topic`");
}

#[test]
fn no_two_writers_share_a_topic() {
    for topic in ["gold.v_cve", "gold_v.cve", "GOLD.v_cve"] {
        refused(&format!("[views.v_cve]\n[views.v_cwe]\ntopic = '{topic}'"), "gold.v_cve of the view v_cve");
    }
    refused("[views.v_cve]\ntopic = 'gold_viewtide_runs'", "the runs topic");
}

#[test]
fn topic_config_cannot_change_the_cleanup_policy() {
    let table = "[views.v_cve.topic_config]\n";
    for line in ["cleanup.policy = 'delete'", "'cleanup.policy' = ['compact', 'delete']", "Cleanup.Policy = ''"] {
        refused(&format!("{table}{line}"), "cannot be changed");
    }
    let config = view(&format!("{table}cleanup.policy = 'compact'\nmin.cleanable.dirty.ratio = 0.1")).topic.config;
    assert_eq!(Vec::from_iter(config), [("min.cleanable.dirty.ratio".to_owned(), "0.1".to_owned())]);
}
