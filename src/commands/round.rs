//! A round: views that run under one id and one budget. Each view has its own thread, and waits for no other.

use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope};

use super::groups::RoundGroups;
use super::host::tuning;
use super::notes::Blocked;
use super::readiness::{by_question, require_ready};
use super::services::Services;
use super::turns::{Turn, Turns};
use super::view_run::sync_view;
use crate::model::{Error, ErrorKind, Options, Report, Result, RunReport, View};

/// Lets `serve` act on each view while the rest of the round goes on.
pub(super) trait Supervisor: Sync {
    /// Called when the view's turn has come. A view that may not start is left out of the round's report.
    fn may_start(&self, _view: &View) -> bool {
        true
    }

    /// Called for a view that was not allowed to start, once its turn is over.
    fn withdrawn(&self, _view: &View) {}

    /// Called when views have ended, or were stopped together by their `ready_when`.
    fn ended(&self, _reports: &[Report]) {}
}

/// What `sync` uses, since it has nothing to do before the round ends.
pub(super) struct Unsupervised;

impl Supervisor for Unsupervised {}

pub(super) struct Round<'a> {
    pub services: &'a Services<'a>,
    pub options: &'a Options,
    pub turns: &'a Turns<'a>,
    pub supervisor: &'a dyn Supervisor,
}

struct Outcome {
    report: Report,
    /// The error of the view's `ready_when`, if that kept it from starting.
    blocked_by: Option<Error>,
}

impl<'a> Round<'a> {
    /// Fails only if one and the same error kept every view from starting.
    pub(super) fn run(&self, views: &[&'a View]) -> Result<RunReport> {
        let (sender, receiver) = mpsc::channel();
        let groups = &RoundGroups::new(self.services, views);
        thread::scope(|scope| {
            for askers in by_question(self.services.config, views) {
                let turn = self.turns.take(&askers[0].name);
                let outcomes = sender.clone();
                scope.spawn(move || self.run_if_ready(scope, &askers, turn, groups, &outcomes));
            }
        });
        let mut outcomes: Vec<Outcome> = receiver.try_iter().collect();
        if let Some(error) = common_obstacle(&outcomes) {
            return Err(error);
        }
        outcomes.sort_by_cached_key(|outcome| views.iter().position(|view| view.name == outcome.report.view));
        let mut reports: Vec<_> = outcomes.into_iter().map(|outcome| outcome.report).collect();
        groups.amend(&mut reports);
        Ok(RunReport { run: self.services.run.clone(), views: reports })
    }

    /// Records that these views could not start.
    pub(super) fn block(&self, views: &[&View], error: &Error) -> Vec<Report> {
        Blocked::record(self.services.config, views, error);
        let reports: Vec<_> = views.iter().map(|view| Report::new(view).failed(error)).collect();
        self.supervisor.ended(&reports);
        reports
    }

    /// Asks the `ready_when` that these views share, and then starts each of them when its turn comes.
    fn run_if_ready<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        views: &[&'a View],
        turn: Turn<'_>,
        groups: &'scope RoundGroups<'_>,
        outcomes: &Sender<Outcome>,
    ) {
        let answer = self.ask_if_ready(views[0]);
        drop(turn);
        // No send can fail, because the receiver outlives every thread.
        if let Err(error) = answer {
            if error.kind() != ErrorKind::NotReady {
                groups.begin(views);
            }
            let reports = self.block(views, &error);
            groups.end(views, &reports);
            for report in reports {
                let _ = outcomes.send(Outcome { report, blocked_by: Some(error.clone()) });
            }
            return;
        }
        for &view in views {
            let turn = self.turns.take(&view.name);
            let outcomes = outcomes.clone();
            scope.spawn(move || {
                if let Some(report) = self.run_view(view, turn, groups) {
                    let _ = outcomes.send(Outcome { report, blocked_by: None });
                }
            });
        }
    }

    fn ask_if_ready(&self, view: &View) -> Result<()> {
        let services = self.services.within_timeout_of(view)?;
        require_ready(&services, view).map_err(|error| services.explain_timeout(error))
    }

    fn run_view(&self, view: &View, turn: Turn<'_>, groups: &RoundGroups<'_>) -> Option<Report> {
        if !self.supervisor.may_start(view) {
            drop(turn);
            self.supervisor.withdrawn(view);
            groups.end(&[view], &[]);
            return None;
        }
        groups.begin(&[view]);
        let report = sync_view(self.services, view, self.options, tuning(), self.turns);
        // The supervisor may start the view again at once, so its turn must be over by then.
        drop(turn);
        // This comes first, so that a frequent schedule cannot start runs faster than their groups' records are written.
        groups.end(&[view], std::slice::from_ref(&report));
        self.supervisor.ended(std::slice::from_ref(&report));
        Some(report)
    }
}

fn common_obstacle(outcomes: &[Outcome]) -> Option<Error> {
    let first = outcomes.first()?;
    let is_common = outcomes.iter().all(|outcome| outcome.report.error == first.report.error);
    if is_common { first.blocked_by.clone() } else { None }
}
