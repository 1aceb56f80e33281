//! Draws one history of events and plays it.

use std::fs;
use std::time::Duration;

use super::attempt::Attempt;
use super::operator::{run, settle};
use super::table::Family;
use super::world::{BACKUP, CENSUS_EVERY, HOSTS, Tally, World, changes_topic};
use super::{audit, scenarios};
use crate::model::{CursorKind, KeyFormat, Lookback, OnBadRow, Options, Status};

const DAY: Duration = Duration::from_secs(86_400);

pub(super) fn play(seed: u64) -> Tally {
    let world = &World::new(seed);
    for _ in 0..4 + world.below(8) {
        for _ in 0..world.below(5) {
            random_event(world);
        }
        let host = if world.one_in(3) { world.below(HOSTS) } else { 0 };
        run(world, host, random_options(world), world.one_in(2));
    }
    settle(world, Options::default());

    let idle = run(world, 0, Options::default(), false);
    let work = (idle.report.created, idle.report.updated, idle.report.deleted, idle.replayed);
    assert_eq!(work, (0, 0, 0, 0), "a run after a healthy one has no work");
    world.tally.take()
}

fn random_options(world: &World) -> Options {
    let day = CursorKind::Date.at(world.now()).unwrap() + 2 - world.below(8) as i64;
    let cursor_kind = world.table.borrow().cursor_kind;
    let some_hold = world.choose(world.judge.borrow().holds.keys().cloned());
    let release = some_hold.filter(|_| world.one_in(3));
    Options {
        full: world.one_in(15),
        resend: world.one_in(if world.registry.was_replaced() { 3 } else { 40 }),
        from: world.one_in(15).then(|| cursor_kind.format(day)),
        allow_deletes: (release.is_none() && world.one_in(5)).then(|| world.below(40) as u64),
        release,
        adopt: world.one_in(if world.view.borrow().census_every.is_some() { 10 } else { 3 }),
        census: world.one_in(15),
        allow_updates: world.one_in(4),
        ..Options::default()
    }
}

fn random_event(world: &World) {
    match world.below(127) {
        0..45 => world.change_source(),
        45..60 => {
            let days = if world.one_in(4) { 3 } else { 1 };
            world.compact();
            world.tell(format!("{days} days pass"));
            world.wait(days * DAY);
            world.compact();
        }
        60..75 => harm_state(world, world.below(HOSTS)),
        75..86 => reconfigure(world),
        86..89 => world.write_foreign_record(),
        89..91 => world.recreate_topic(),
        91..93 => purge(world),
        93 => lose_a_partition(world),
        94..96 => run_from_another_source(world),
        96..98 => {
            // A pending change of settings must go out first, or these rows would rightly be labelled `r`.
            settle(world, Options::default());
            world.change_source_silently();
            settle(world, Options { full: true, ..Options::default() });
        }
        100..103 => audit::verify_pending_changes(world),
        103..106 => audit::repair_hidden_drift(world),
        106..109 => scenarios::release_a_hold(world),
        109..111 => scenarios::adopt_another_source(world),
        111..113 => scenarios::lose_every_memory(world),
        113..115 => scenarios::run_a_year_ahead(world),
        115..118 => scenarios::change_what_is_tracked(world),
        118..121 => scenarios::upgrade_from_format_1(world),
        121..124 => scenarios::crash_in_a_merge_of_deltas(world),
        124..127 => scenarios::run_often(world),
        _ if world.view.borrow().key_format == KeyFormat::String => {
            world.disturb("the registry is replaced");
            world.registry.replace();
        }
        _ => {}
    }
}

fn harm_state(world: &World, host: usize) {
    match world.below(6) {
        0 => {
            world.tell(format!("host {host} loses its state"));
            world.wipe(host);
        }
        1 | 2 => {
            let Some(file) = world.choose(world.files(host)) else { return };
            world.tell(format!("host {host}'s {:?} is damaged", file.file_name().unwrap()));
            world.has_damaged_state.set(true);
            let mut bytes = fs::read(&file).unwrap();
            let at = world.below(bytes.len() + 1);
            match bytes.get_mut(at) {
                Some(byte) if world.one_in(2) => *byte ^= 1 << world.below(8),
                _ => bytes.truncate(at),
            }
            fs::write(file, bytes).unwrap();
        }
        3 => {
            world.tell(format!("host {host} is backed up"));
            world.wipe(BACKUP);
            copy(world, host, BACKUP);
        }
        _ => {
            world.tell(format!("the backup is restored over host {host}'s files"));
            copy(world, BACKUP, host);
        }
    }
}

fn copy(world: &World, from: usize, to: usize) {
    for file in world.files(from) {
        fs::copy(&file, world.disk(to).join(file.file_name().unwrap())).unwrap();
    }
}

fn reconfigure(world: &World) {
    let mut view = world.view.borrow_mut();
    let mut table = world.table.borrow_mut();
    match world.below(8) {
        0 => scenarios::toggle_ignoring_noise(&mut view),
        1 | 2 => table.has_extra_column ^= true,
        3 => view.on_bad_row = if view.on_bad_row == OnBadRow::Skip { OnBadRow::Fail } else { OnBadRow::Skip },
        6 => view.changes = view.changes.is_none().then(|| changes_topic(&view)),
        7 => view.census_every = view.census_every.is_none().then_some(CENSUS_EVERY),
        _ if table.family == Family::Staging => view.filter = view.filter.is_none().then(|| "op != 'D'".to_owned()),
        _ if table.cursor_kind == CursorKind::Int64 => view.lookback = Lookback::Count(world.below(3) as u64),
        _ => view.lookback = Lookback::Time(world.below(3) as u32 * DAY),
    }
    let settings = (&view.ignore_changes, view.on_bad_row, &view.filter, view.lookback, view.census_every);
    world.tell(format!(
        "config: {settings:?}, extra column: {}, changes: {}",
        table.has_extra_column,
        view.changes.is_some()
    ));
}

fn purge(world: &World) {
    world.disturb("the topic is purged");
    let share = if world.one_in(2) { 1.0 } else { 0.5 };
    for partition in 0..world.partitions {
        world.log.borrow_mut().purge(partition, share);
    }
    world.judge.borrow_mut().expect_a_refill();
}

/// Only a state that is still ahead of the log can notice, so the other states are dropped.
fn lose_a_partition(world: &World) {
    settle(world, Options::default());
    for disk in 1..=BACKUP {
        world.wipe(disk);
    }
    world.disturb("a partition loses its records");
    world.log.borrow_mut().lose(world.below(world.partitions));
    world.judge.borrow_mut().expect_a_refill();
    settle(world, Options::default());
}

fn run_from_another_source(world: &World) {
    if world.log.borrow().fold().values().any(|record| record.headers.is_some()) {
        world.tell("the config points at another project");
        let mut attempt = Attempt::new(world, world.below(HOSTS), Options::default(), false);
        attempt.view.source.project = "staging".into();
        let report = attempt.run().report;
        assert_eq!((report.status, report.created, report.updated, report.deleted), (Status::Failed, 0, 0, 0));
    }
}
