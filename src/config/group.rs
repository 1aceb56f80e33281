//! The `[groups.NAME]` tables.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::problem::{Position, Result};
use super::raw::Raw;
use super::topic::TopicNames;
use crate::model::{TopicSpec, View, closest, name_list};

const MAX_NAME_LENGTH: usize = 100;

/// Views whose consumers want to know when all of them have caught up.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub name: String,
    /// The members' names, in the order of the group's `views`.
    pub views: Vec<String>,
    /// The groups topic, which all groups share.
    pub topic: TopicSpec,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GroupTable {
    /// This is parsed after the views, because each name must be one of theirs.
    views: Option<Raw>,
}

/// Returns the groups in the file's order. The groups topic's name is reserved only if there is a group.
pub(super) fn resolve_all(
    tables: &BTreeMap<String, Spanned<GroupTable>>,
    views: &[View],
    topics: &TopicNames,
) -> Result<Vec<Group>> {
    let mut tables: Vec<_> = tables.iter().collect();
    tables.sort_by_key(|(_, table)| Position::of(table));
    let mut groups = Vec::new();
    for (name, table) in tables {
        let header = Position::of(table);
        check_name(name, header)?;
        let Some(list) = &table.get_ref().views else {
            let problem = header.error(format!("[groups.{name}] has no `views`"));
            return Err(problem.remedy("add it, such as views = [\"v_findings\", \"v_assets\"]"));
        };
        let topic = TopicSpec { name: topics.groups_topic(header)?, partitions: 1, config: Default::default() };
        groups.push(Group { name: name.clone(), views: members(list, views)?, topic });
    }
    Ok(groups)
}

/// The name is a record's key and part of a transactional id.
fn check_name(name: &str, header: Position) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain && (1..=MAX_NAME_LENGTH).contains(&name.len()) {
        return Ok(());
    }
    Err(header
        .error(format!("a group's name must be 1 to {MAX_NAME_LENGTH} ASCII letters, digits, '_' and '-'"))
        .remedy("rename it, such as [groups.security]"))
}

fn members(list: &Raw, views: &[View]) -> Result<Vec<String>> {
    let known: Vec<&str> = views.iter().map(|view| view.name.as_str()).collect();
    let mut members = Vec::new();
    for (index, item) in list.items().iter().enumerate() {
        let name = item.string()?.to_owned();
        if !known.contains(&name.as_str()) {
            // The name is not quoted, because any value may be a secret in the wrong place.
            let problem = item.invalid(format!("has a name that is no view of this file, as item {}", index + 1));
            return Err(problem.remedy(suggest_view(&name, &known)));
        }
        if members.contains(&name) {
            return Err(item.invalid(format!("names the view {name} twice")).remedy("remove one"));
        }
        members.push(name);
    }
    if members.is_empty() {
        return Err(list.invalid("is empty").remedy("name at least one view, or remove the group"));
    }
    Ok(members)
}

fn suggest_view(unknown: &str, known: &[&str]) -> String {
    if known.is_empty() {
        return "add a table for each view, such as [views.v_findings]".to_owned();
    }
    match closest(unknown, known.iter().copied()) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("quote each name on its own; the views are {}", name_list(known)),
    }
}
