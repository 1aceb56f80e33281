//! The groups topic in `plan` and `check`, and its ACLs.

use serde_json::{Value, json};

use super::{emulated_world, story};
use crate::logins::sasl;
use crate::support::World;
use crate::support::secured::{Acl, BROKER, PASSWORD};

#[test]
fn plan_lists_the_groups_topic_and_check_and_sync_warn_if_it_is_not_compacted() {
    let world = emulated_world();
    world.set("views.u.source = 't'\ngroups.g.views = ['t']");
    let topic = world.topic("viewtide_groups");
    let is_planned = |views: &str| {
        let plan = world.viewtide(&format!("plan --json {views}")).run().ok().json();
        plan["topics_to_create"].as_array().unwrap().contains(&json!(topic.name))
    };
    assert!(is_planned("t"));
    assert!(!is_planned("u"));
    world.viewtide("check t").run().ok();
    assert!(!topic.exists());

    topic.create(1, &[("cleanup.policy", "delete")]);
    assert!(!is_planned("t"));
    world.viewtide("check t").run().ok().says(&["group records expire", "cleanup.policy=compact"]);
    assert!(world.sync_with("t").ok().report("t").warnings.concat().contains("group records expire"));
    assert_eq!(story(&world, "g"), ["1 complete"]);
}

#[test]
fn without_groups_no_new_acl_is_needed_and_with_them_each_missing_one_is_named() {
    let world = world_with_acls_for_runs();
    world.sync().ok();

    world.set("groups.g.views = ['t']");
    let topic = world.topic("viewtide_groups").name;
    assert_named(&world, "DescribeConfigs, Read and Write");
    BROKER.grant(&topic, &[Acl::DescribeConfigs, Acl::Write]);
    assert_named(&world, "Create on the topic");
    BROKER.grant(&topic, &[Acl::Create]);
    assert_named(&world, &format!("Write on the transactional id {topic}.viewtide-g"));
    BROKER.grant(&topic, &[Acl::Transactions]);
    // An empty topic need not be read.
    world.sync().ok().says(&["complete batch=1"]);
    assert_named(&world, "Read on the topic");
    BROKER.grant(&topic, &[Acl::Read]);
    world.viewtide("check").run().ok();
    world.sync().ok().says(&["complete batch=2"]);
}

#[test]
fn a_groups_topic_that_may_only_be_read_is_named() {
    let world = world_with_acls_for_runs();
    world.set("groups.g.views = ['t']");
    let topic = world.topic("viewtide_groups").name;
    BROKER.create_topic(&topic, 1);
    BROKER.grant(&topic, &[Acl::DescribeConfigs, Acl::Read, Acl::Transactions]);
    assert_named(&world, "Write on the topic");
}

#[test]
fn a_changes_topic_must_be_readable_only_if_its_view_is_in_a_group() {
    let world = world_with_acls_for_runs();
    let changes = world.topic("events").name;
    BROKER.grant(&changes, &[Acl::Create, Acl::DescribeConfigs, Acl::Write]);
    BROKER.grant(&world.topic("viewtide_groups").name, &Acl::ALL);
    world.set(&format!("views.t = {{ changes = true, changes_topic = '{changes}' }}"));
    world.sync().ok();
    world.viewtide("check").run().ok();
    world.set("groups.g.views = ['t']");
    world.viewtide("check").run().exits(1).says(&[&format!("not authorized to read the topic {changes}")]);
}

/// On the secured broker, with no right to anything but the topic of `t` and the runs topic.
fn world_with_acls_for_runs() -> World {
    let world = emulated_world();
    BROKER.grant(&world.topic("t").name, &Acl::ALL);
    BROKER.grant(&world.topic("viewtide_runs").name, &Acl::ALL);
    sasl(&world, "PLAIN", PASSWORD);
    world
}

/// Both `check` and `sync` give this remedy for the groups topic, and the view itself is published.
#[track_caller]
fn assert_named(world: &World, remedy: &str) {
    let problems = world.viewtide("check --json").run().exits(1).json()["problems"].take();
    let names_it = |problem: &Value| {
        let message = problem["message"].as_str().unwrap();
        message.contains("viewtide_groups") && problem["remedy"].as_str().unwrap().contains(remedy)
    };
    assert!(problems.as_array().unwrap().iter().any(names_it), "{problems:#}");

    let warnings = world.sync().exits(3).report("t").warnings.concat();
    assert!(warnings.contains("the record of the group g was not written: not authorized"), "{warnings}");
    assert!(warnings.contains(remedy), "{warnings}");
}
