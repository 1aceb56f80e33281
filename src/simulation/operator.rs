//! Starts runs as an operator or a scheduler would, and has each of them judged.

use super::attempt::Attempt;
use super::judge::Verdict;
use super::world::{HOSTS, World};
use crate::model::{LedgerEntry, OnBadRow, Options, Report, Status};

/// An unlucky run meets faults on its way.
pub(super) fn run(world: &World, host: usize, options: Options, is_unlucky: bool) -> LedgerEntry {
    let mut attempt = Attempt::new(world, host, options, is_unlucky);
    attempt.run_rival = |world, host| drop(run(world, (host + 1) % HOSTS, Options::default(), false));
    let entry = attempt.run();
    match attempt.with_evidence(|run| world.judge.borrow_mut().check_outcome(run, &entry)) {
        Verdict::TopicEqualsView => world.count("runs judged", 1),
        Verdict::WindowIsRight => world.count("runs without a census", 1),
        Verdict::RefusedWithCause => world.count("refusals", 1),
        Verdict::Inconclusive => {}
    }

    world.count("runs", 1);
    if entry.replayed > 0 {
        world.count(if entry.rebuilt.is_some() { "rebuilds" } else { "tail replays" }, 1);
    }
    world.count("runs with stragglers", (entry.stragglers > 0).into());
    world.count("runs that held deletes", (entry.report.deletes_held > 0).into());
    world.count("runs that skipped rows", (entry.report.skipped > 0).into());
    world.count("runs that held updates", (entry.report.updates_held > 0).into());
    let found_damage = entry.report.error.as_ref().is_some_and(|error| error.contains("is damaged"));
    world.count("runs that found a damaged block", found_damage.into());
    entry
}

/// A run that publishes every change, whatever `census_every` and `max_update_percent` say.
pub(super) fn thorough(options: Options) -> Options {
    Options { census: true, allow_updates: true, ..options }
}

/// Follows the remedies in the error messages until a run on the first host finishes.
pub(super) fn settle(world: &World, options: Options) -> Report {
    world.view.borrow_mut().on_bad_row = OnBadRow::Skip;
    let options = thorough(options);
    // A damaged value fails the run that needs it. Found here, it costs a rebuild instead.
    if world.mirror(0).is_some_and(|(_, mirror)| !mirror.is_intact_with_values()) {
        world.tell("host 0's damaged mirror is deleted");
    }
    let mut report = run(world, 0, options.clone(), false).report;
    if report.status == Status::Failed {
        let way_out = Options { adopt: true, resend: world.registry.was_replaced(), ..options };
        report = run(world, 0, way_out, false).report;
        assert_ne!(report.status, Status::Failed);
    }
    report
}
