//! The reference page stays true to the code.

use std::collections::BTreeSet;

use super::super::{catalog, document, keys, properties, topic, view_table};
use super::*;

const PAGE: &str = include_str!("../../../docs/configuration.md");

/// The section on each of `keys::ALL`.
const HEADINGS: [&str; keys::ALL.len()] =
    ["Top level", "`[bigquery]`", "`[kafka]`", "`[registry]`", "`[views.NAME]`", "`[views.NAME]`", "`[groups.NAME]`"];

fn section(heading: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("\n## {heading}\n")).unwrap_or_else(|| panic!("no section {heading}"));
    rest.split("\n## ").next().unwrap()
}

#[test]
fn every_key_has_a_row_in_its_section() {
    for (heading, keys) in HEADINGS.into_iter().zip(keys::ALL) {
        for key in keys.names() {
            let has_row = section(heading).contains(&format!("\n| `{key}` |"));
            assert!(has_row || PAGE.contains(&format!("\n## `[{key}")), "`{key}` is missing under {heading}");
        }
    }
}

/// The names in the first column of the table of keys, which a section has at most once.
fn rows_of(heading: &str) -> BTreeSet<&'static str> {
    let table = section(heading).lines().skip_while(|line| !line.starts_with("| Key | Default |")).skip(2);
    let rows = table.map_while(|line| line.strip_prefix("| "));
    rows.map(|row| row.split(" |").next().unwrap().trim_matches('`')).collect()
}

#[test]
fn every_row_and_every_section_on_a_table_is_a_real_key() {
    for (heading, keys) in HEADINGS.into_iter().zip(keys::ALL) {
        let rows = rows_of(heading);
        assert!(!rows.is_empty(), "{heading} has no table of keys");
        // [defaults] shares the section on views, and lacks a few of its keys.
        let real = if heading == "`[views.NAME]`" { keys::VIEW.names() } else { keys.names() };
        for row in rows {
            assert!(real.contains(&row), "`{row}` under {heading} is no key");
        }
    }
    for heading in PAGE.lines().filter_map(|line| line.strip_prefix("## `[")) {
        let table = heading.split(['.', ']']).next().unwrap();
        assert!(keys::TOP.names().contains(&table), "[{table}] is no table");
    }
}

#[test]
fn every_refused_property_and_every_limit_is_listed() {
    for name in properties::RESERVED.iter().flat_map(|(names, _)| *names) {
        assert!(section("`[kafka]`").contains(&format!("`{name}`")), "{name}");
    }
    let partitions = view_table::MAX_PARTITIONS as usize;
    for limit in [document::MAX_BYTES >> 20, document::MAX_DEPTH, document::MAX_ENTRIES, topic::MAX_LENGTH, partitions]
    {
        assert!(section("Limits").replace(',', "").contains(&format!("| {limit} ")), "{limit}");
    }
}

#[test]
fn every_catalog_view_is_listed_with_its_facts() {
    for entry in catalog::all() {
        let is_its_row = |line: &&str| line.starts_with('|') && line.contains(&format!("`{}`", entry.name));
        let row = section("The catalog").lines().find(is_its_row).unwrap_or_else(|| panic!("{}", entry.name));
        let changes = entry.changes.map_or("unknown".to_owned(), |changes| changes.to_string());
        assert!(row.starts_with(&format!("| {} |", entry.family)), "{row}");
        assert!(row.replace('`', "").contains(&format!("| {changes} | {}", entry.key)), "{row}");
    }
}

#[test]
fn the_example_loads() {
    let example = PAGE.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let config = Config::parse(example, Path::new(PATH), &|_| Some(SECRET.to_owned())).unwrap();
    assert_eq!(config.views.len(), 4);
    assert!(config.timings.defaults.ready_when.is_some_and(|sql| sql.starts_with("SELECT")));
}
