//! Resolves each [`View`]. The catalog is applied first, then `[defaults]`, then the view's own table.

use std::collections::HashSet;

use toml::Spanned;

use super::catalog::{self, Changes, Entry, Key};
use super::changes;
use super::file::ConfigFile;
use super::hash_key;
use super::problem::{Position, Problem, Result};
use super::setting::{exclusive, value};
use super::table_name;
use super::topic::TopicNames;
use super::view_table::ViewTable;
use crate::model::{BigQuerySettings, KeyFormat, Lookback, TableName, ValueFormat, View, closest};

/// Returns the views in the file's order.
pub(super) fn resolve_all(
    file: &ConfigFile,
    bigquery: &BigQuerySettings,
    topics: &mut TopicNames,
) -> Result<Vec<View>> {
    let mut tables: Vec<_> = file.views.iter().collect();
    tables.sort_by_key(|(_, table)| Position::of(table));
    let mut views = Vec::new();
    for (name, table) in tables {
        let mut view = resolve(name, table, &file.defaults, bigquery, topics)?;
        if !view.hash_columns.is_empty() {
            let fact = format!("the view {name} has `hash_columns`, but the file has no `hash_key`");
            let missing = || Position::of(table).error(fact).remedy(hash_key::REMEDY);
            view.hash_key = Some(value(&file.hash_key).ok_or_else(missing)?);
        }
        views.push(view);
    }
    Ok(views)
}

fn resolve(
    name: &str,
    table: &Spanned<ViewTable>,
    defaults: &ViewTable,
    bigquery: &BigQuerySettings,
    topics: &mut TopicNames,
) -> Result<View> {
    let header = Position::of(table);
    let own = table.get_ref();
    check_name(name, header)?;
    let source = source(name, header, own, bigquery)?;
    let entry = if own.query.is_some() { None } else { catalog::find(&source.table) };
    let defaults = applicable_defaults(defaults, entry);
    if let Some(entry) = entry {
        check_against_catalog(entry, name, own, &defaults)?;
    }
    let Some(key) = key(own, &defaults, entry) else { return Err(missing_key(name, header, own, &source, entry)) };
    let topic = topics.claim(name, header, own.topic.as_ref())?;

    let mut view = View::new(name, source, &topic, key);
    view.query = value(&own.query);
    if let Some(entry) = entry {
        apply_catalog(entry, own, &mut view);
    }
    defaults.apply_to(&mut view);
    own.apply_to(&mut view);
    drop_what_needs_a_cursor(own, header, &mut view)?;
    drop_retain_unless_append_only(own, &mut view)?;
    view.changes = changes::resolve(&view, header, own, &defaults, topics)?;
    view.key_format = key_format(own, &defaults, &view)?;
    view.inherited_names = inherited_column_names(own, &view);
    Ok(view)
}

/// Under `cursor = false`, such settings are ignored if the view inherits them, and refused if they are its own.
fn drop_what_needs_a_cursor(own: &ViewTable, header: Position, view: &mut View) -> Result<()> {
    if view.cursor.is_some() {
        return Ok(());
    }
    let needs_cursor = [
        ("`lookback`", value(&own.lookback).is_some_and(|lookback| lookback != Lookback::Count(0))),
        ("`retain`", value(&own.retain).flatten().is_some()),
        ("snapshot = \"latest\"", view.latest_snapshot),
        ("a history view", !view.history_dates.is_empty()),
    ];
    if let Some((what, _)) = needs_cursor.into_iter().find(|(_, is_set)| *is_set) {
        let position = own.cursor.as_ref().map_or(header, |cursor| cursor.position);
        return Err(position
            .error(format!("[views.{}] has cursor = false, but {what} needs a cursor", view.name))
            .remedy("name the column that says when a row changed in `cursor`"));
    }
    view.lookback = Lookback::Count(0);
    view.retain = None;
    Ok(())
}

fn drop_retain_unless_append_only(own: &ViewTable, view: &mut View) -> Result<()> {
    if !view.deletes {
        return Ok(());
    }
    if let Some(retain) = own.retain.as_ref().filter(|retain| retain.value.is_some()) {
        return Err(retain
            .invalid("is only for windowed views")
            .remedy("set deletes = false and put a DATE cursor in `key`; or use `filter` to leave old rows out"));
    }
    view.retain = None;
    Ok(())
}

/// A view's name is typed on the command line, and labels files and metrics.
fn check_name(name: &str, header: Position) -> Result<()> {
    let starts_well = name.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    if starts_well && !name.ends_with(' ') && name.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c)) {
        return Ok(());
    }
    Err(header
        .invalid("cannot be the name of a view")
        .remedy("use letters, digits and _ for the name, and put the table's full name in `source`"))
}

fn source(name: &str, header: Position, own: &ViewTable, bigquery: &BigQuerySettings) -> Result<TableName> {
    exclusive(&own.source, &own.query)?;
    if own.query.is_some() {
        return Ok(TableName::of_query(name));
    }
    let (text, position) = match &own.source {
        Some(source) => (source.value.as_str(), source.position),
        None => (name, header),
    };
    table_name::parse_table(text, bigquery).ok_or_else(|| {
        position
            .invalid("is not the name of a table or view")
            .remedy("set `source` to \"view\", \"dataset.view\" or \"project.dataset.view\"")
    })
}

/// `[defaults]` without the keys that would contradict the catalog. Only a view's own table may do that.
fn applicable_defaults(defaults: &ViewTable, entry: Option<&Entry>) -> ViewTable {
    let mut defaults = defaults.clone();
    let Some(entry) = entry else { return defaults };
    defaults.cursor = None;
    if matches!(entry.key, Key::Columns(_)) {
        defaults.key = None;
    }
    if entry.history {
        defaults.deletes = None;
    }
    if entry.snapshot_association {
        defaults.latest_by = None;
    } else {
        defaults.snapshot = None;
    }
    defaults
}

fn check_against_catalog(entry: &Entry, view: &str, own: &ViewTable, defaults: &ViewTable) -> Result<()> {
    let source = &entry.name;
    if let Some(key) = own.key.as_ref().or(defaults.key.as_ref())
        && entry.is_multi_grain()
        && matches!(key.value.as_slice(), [only] if only.eq_ignore_ascii_case("id"))
    {
        return Err(key
            .position
            .error(format!("{source} has several rows per id, which `key` would collapse into one"))
            .detail(format!("its key is {}", entry.key))
            .remedy(format!("list those columns in `key` under [views.{view}]; `viewtide init` proposes them")));
    }
    if let Some(lookback) = own.lookback.as_ref().or(defaults.lookback.as_ref())
        && let Lookback::Count(count @ 1..) = lookback.value
        && own.cursor.is_none()
    {
        return Err(lookback
            .invalid(format!("is a number with no unit, but the cursor of {source} is a date"))
            .remedy(format!("give [views.{view}] a duration, such as lookback = \"{count}d\"")));
    }
    if let Some(latest_snapshot) = &own.snapshot
        && latest_snapshot.value
        && !entry.snapshot_association
        && matches!(entry.changes, Some(Changes::Delta | Changes::Mixed))
    {
        return Err(latest_snapshot
            .position
            .error(format!("snapshot = \"latest\" would drop every row of {source} that did not change last"))
            .remedy("remove it; it is for views that keep whole snapshots"));
    }
    Ok(())
}

fn apply_catalog(entry: &Entry, own: &ViewTable, view: &mut View) {
    view.history_dates = entry.history_dates();
    view.ignore_changes = vec![catalog::NOISY_COLUMN.to_owned()];
    view.deletes = !entry.history;
    if entry.snapshot_association {
        let cursor = value(&own.cursor).flatten().unwrap_or_else(|| View::DEFAULT_CURSOR.to_owned());
        view.latest_by = vec![cursor];
    }
}

fn key(own: &ViewTable, defaults: &ViewTable, entry: Option<&Entry>) -> Option<Vec<String>> {
    if let Some(key) = own.key.as_ref().or(defaults.key.as_ref()) {
        return Some(key.value.clone());
    }
    if let Key::Columns(key) = &entry?.key {
        return Some(key.clone());
    }
    None
}

fn missing_key(name: &str, header: Position, own: &ViewTable, source: &TableName, entry: Option<&Entry>) -> Problem {
    let table = &source.table;
    let detail = match entry.map(|entry| &entry.key) {
        Some(Key::Unknown) => format!("the catalog does not know the key of {table}"),
        Some(pattern) => format!("the key of {table} is {pattern}, whose names the catalog does not know"),
        None if own.query.is_some() => "the catalog does not apply to a `query`".to_owned(),
        None => match closest(table, catalog::all().iter().map(|entry| entry.name.as_str())) {
            Some(meant) => format!("{table} is not in the catalog; did you mean {meant}?"),
            None => format!("{table} is not in the catalog"),
        },
    };
    header
        .error(format!("[views.{name}] has no `key`"))
        .detail(detail)
        .remedy("add key = [\"...\"] with the columns that identify a row; `viewtide init` proposes them")
}

fn key_format(own: &ViewTable, defaults: &ViewTable, view: &View) -> Result<KeyFormat> {
    // A view that itself asks for JSON values gets string keys, whatever `[defaults]` says.
    let mut chosen = own.key_format.as_ref();
    if chosen.is_none() && value(&own.value_format) != Some(ValueFormat::Json) {
        chosen = defaults.key_format.as_ref();
    }
    let is_json = view.value_format == ValueFormat::Json;
    if let Some(chosen) = chosen {
        if is_json && chosen.value == KeyFormat::Avro {
            return Err(chosen
                .position
                .error(format!("the view {} has value_format = \"json\", so its keys cannot be Avro", view.name))
                .remedy("remove `key_format`, or set value_format = \"avro\""));
        }
        return Ok(chosen.value);
    }
    // A history view's date joins its key once the real columns are known.
    let is_composite = view.key.len() > 1 || !view.history_dates.is_empty();
    if is_composite && !is_json { Ok(KeyFormat::Avro) } else { Ok(KeyFormat::String) }
}

/// The columns that only the catalog or `[defaults]` names in these four lists. The view may lack them.
fn inherited_column_names(own: &ViewTable, view: &View) -> Vec<String> {
    let mut own_names = HashSet::new();
    for list in [&own.exclude_columns, &own.hash_columns, &own.ignore_changes, &own.unordered] {
        own_names.extend(value(list).unwrap_or_default());
    }
    let all_names =
        [&view.exclude_columns, &view.hash_columns, &view.ignore_changes, &view.unordered].into_iter().flatten();
    all_names.filter(|name| !own_names.contains(*name)).cloned().collect()
}
