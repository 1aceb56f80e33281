//! Events that take several steps, which a history would seldom draw one by one.

use std::time::Duration;

use super::operator::{run, settle, thorough};
use super::world::{BACKUP, CENSUS_EVERY, HOSTS, LAYERING, World};
use crate::model::{Op, Options, Status, View};
use crate::state::Checkpoint;

/// Most rows leave, the source changes again, and then an operator approves the first hold, on either host.
pub(super) fn release_a_hold(world: &World) {
    remove_most_rows(world);
    let Some(hold) = settle(world, Options::default()).hold else { return };
    for _ in 0..world.below(3) {
        world.change_source();
    }
    if world.one_in(3) {
        remove_most_rows(world);
    }
    let host = world.below(HOSTS);
    let report = run(world, host, thorough(Options { release: Some(hold), ..Options::default() }), false).report;
    assert!(host != 0 || report.status != Status::Failed, "the current hold was refused");
    world.count("holds released by id", (report.deleted > 0).into());
}

/// The view is pointed at another project, which may have far fewer rows.
pub(super) fn adopt_another_source(world: &World) {
    settle(world, Options::default());
    // A state that knows only the old source would refuse the new one.
    for disk in 1..=BACKUP {
        world.wipe(disk);
    }
    world.view.borrow_mut().source.project.push('2');
    world.tell("the view moves to another project");
    if world.one_in(2) {
        remove_most_rows(world);
    }
    let report = settle(world, Options { adopt: true, ..Options::default() });
    world.count("adoptions that held deletes", (report.deletes_held > 0).into());
}

/// Only the topic's own records are left.
pub(super) fn lose_every_memory(world: &World) {
    world.tell("every state and the run record are lost");
    for disk in 0..=BACKUP {
        world.wipe(disk);
    }
    world.log.borrow_mut().run_record = None;
    world.judge.borrow_mut().first_load_is_done = false;
}

/// Such a run takes rows that are dated in the future for present ones.
pub(super) fn run_a_year_ahead(world: &World) {
    // Under `retain` it would also take the present rows for expired ones, which is a documented limit.
    if world.view.borrow().retain.is_some() {
        return;
    }
    settle(world, Options::default());
    world.tell("host 0's clock is a year ahead for one run");
    let skews = world.clock_skews.replace([Duration::from_secs(366 * 86_400); HOSTS]);
    run(world, 0, Options::default(), false);
    world.clock_skews.set(skews);
}

/// Every fingerprint changes and no row does, so no record may claim a change.
pub(super) fn change_what_is_tracked(world: &World) {
    if settle(world, Options::default()).skipped > 0 {
        return;
    }
    toggle_ignoring_noise(&mut world.view.borrow_mut());
    world.tell("`ignore_changes` is toggled");
    let before = world.log.borrow().bounds();
    run(world, 0, Options::default(), false);
    for record in world.log.borrow().records_since(&before) {
        assert_eq!(record.headers.unwrap().op, Op::Read, "a change of settings was labelled as a change of rows");
    }
}

/// The state becomes what the release with format 1 would have left, and the run that converts it may crash.
pub(super) fn upgrade_from_format_1(world: &World) {
    let report = settle(world, Options::default());
    let Some((checkpoint, mirror)) = world.mirror(0).filter(|(checkpoint, _)| !checkpoint.has_values) else { return };
    world.tell("host 0's mirror is of format 1");
    let store = world.store(0);
    let old = Checkpoint { mirror: mirror.write_as_format_1(), last_census: None, ..checkpoint };
    store.save(&old, &store.mirror(&old).unwrap(), None).unwrap();

    world.change_source();
    world.crash_in_merge_after.set(Some(world.below(mirror.keys() as usize + 5)));
    let has_crashed = run(world, 0, thorough(Options::default()), false).report.status == Status::Failed;
    let is_format_1 = || world.mirror(0).unwrap().1.is_format_1();
    world.count("crashes in the conversion of format 1", (has_crashed && is_format_1()).into());

    let entry = run(world, 0, thorough(Options::default()), false);
    assert_eq!(entry.rebuilt, None, "format 1 was not opened");
    assert!(entry.pulled_from.is_some() || report.watermark.is_none(), "format 1 has cost a full pull");
    assert!(!is_format_1(), "format 1 was not converted");
}

/// Deltas pile up until a run must merge some, and that run crashes.
pub(super) fn crash_in_a_merge_of_deltas(world: &World) {
    settle(world, Options::default());
    for _ in 0..4 {
        world.change_source();
        let must_merge = world.mirror(0).unwrap().1.deltas() >= LAYERING.max_deltas;
        world.crash_in_merge_after.set(must_merge.then(|| world.below(6)));
        let entry = run(world, 0, thorough(Options::default()), false);
        assert_eq!(entry.rebuilt, None, "a crash has cost the mirror");
        world.count("crashes in a merge of deltas", (entry.report.status == Status::Failed).into());
    }
}

/// Several runs between two censuses, over a change of date. Rows leave for one of them, and may return.
pub(super) fn run_often(world: &World) {
    world.view.borrow_mut().census_every = Some(CENSUS_EVERY);
    settle(world, Options::default());
    for round in 0..4 {
        for _ in 0..=world.below(3) {
            world.change_source();
        }
        if round == 1 {
            remove_most_rows(world);
            world.tell("a day passes");
            world.wait(Duration::from_secs(86_400));
            world.change_source();
        }
        let host = if world.one_in(6) { 1 } else { 0 };
        run(world, host, Options::default(), world.one_in(4));
    }
}

pub(super) fn toggle_ignoring_noise(view: &mut View) {
    if view.ignore_changes.pop().is_none() {
        view.ignore_changes.push("noise".into());
    }
}

fn remove_most_rows(world: &World) {
    world.disturb("source: most rows leave");
    world.table.borrow_mut().remove(&mut world.rng.borrow_mut(), 0.6);
}
