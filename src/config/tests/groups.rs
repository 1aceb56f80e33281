//! `[groups.NAME]`, and what it does to shards.

use std::collections::BTreeMap;

use super::*;

fn views(names: &str) -> String {
    let tables: String = names.split(' ').map(|name| format!("[views.{name}]\n")).collect();
    format!("[defaults]\nkey = 'id'\n{tables}")
}

/// The shard of each view, among `count`.
fn shards(config: &Config, count: u64) -> BTreeMap<String, u64> {
    let mut owners = BTreeMap::new();
    for index in 0..count {
        for view in config.select(&[], Some(format!("{index}/{count}").parse().unwrap())).unwrap() {
            assert_eq!(owners.insert(view.name.clone(), index), None, "{} has two shards", view.name);
        }
    }
    assert_eq!(owners.len(), config.views.len());
    owners
}

#[test]
fn groups_keep_the_files_order_and_share_one_topic() {
    let config = config(&format!("{}[groups.z]\nviews = ['b', 'a']\n[groups.one]\nviews = 'a'", views("a b")));
    let [z, one] = &config.groups[..] else { panic!("{:?}", config.groups) };
    assert_eq!(z.views, ["b", "a"]);
    assert_eq!(one.views, ["a"]);
    assert_eq!(z.topic.name, "gold.viewtide_groups");
    assert_eq!(one.topic.name, z.topic.name);
}

#[test]
fn a_wrong_group_is_refused_with_its_line_and_remedy() {
    let refused = |group: &str, cause: &str| refused(&format!("{}{group}", views("findings assets")), cause);
    refused("[groups.g]", "has no `views`");
    refused("[groups.g]\nviews = []", "is empty");
    refused("[groups.g]\nviews = ['assets', 'findigs']", "did you mean findings?");
    refused("[groups.g]\nviews = ['${SECRET}']", "the views are findings, assets");
    refused("[groups.g]\nviews = ['assets', 'assets']", "names the view assets twice");
    refused("[groups.g]\nviews = [1]", "must be text in quotes");
    refused("[groups.g]\nview = ['assets']", "did you mean `views`?");
    refused("[groups]\ng = ['assets']", "such as [groups.security]");
    refused("[groups]\n'a.b' = { views = ['assets'] }", "a group's name must be");
    refused("[groups]\n'' = { views = ['assets'] }", "a group's name must be");
}

#[test]
fn the_groups_topics_name_is_reserved_only_if_there_is_a_group() {
    let views = views("viewtide_groups");
    assert_eq!(view(&views).topic.name, "gold.viewtide_groups");
    refused(&format!("{views}[groups]\ng.views = ['viewtide_groups']"), "collides with the topic");
}

#[test]
fn groups_that_overlap_share_a_shard_and_move_no_other_view() {
    let views = views("a b c d e f g h");
    let groups = "[groups]\nx.views = ['a', 'b']\ny.views = ['c', 'd']\nz.views = ['d', 'e']\nw.views = ['e', 'b']";
    let plain = config(&views);
    let grouped = config(&format!("{views}{groups}"));
    for count in 2..20 {
        let before = shards(&plain, count);
        let after = shards(&grouped, count);
        assert!(["b", "c", "d", "e"].iter().all(|view| after[*view] == after["a"]), "{after:?}");
        assert!(["f", "g", "h"].iter().all(|view| after[*view] == before[*view]), "{after:?}");
    }
}
