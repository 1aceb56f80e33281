//! The groups of one round. Each gets its record as soon as its own members have ended, so it waits for no other view.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tracing::{error_span, info, warn};

use super::evidence::Failure;
use super::publish::Publisher;
use super::record::GroupStatus;
use crate::commands::services::Services;
use crate::commands::turns::concurrently;
use crate::config::Group;
use crate::kafka::LogEnd;
use crate::model::{Report, Status, View};

/// For a view that is in no group, no method here makes a request.
pub(in crate::commands) struct RoundGroups<'a> {
    services: &'a Services<'a>,
    tally: Mutex<Tally<'a>>,
}

/// Views are known by their names here.
#[derive(Default)]
struct Tally<'a> {
    /// The round's views that have not ended.
    unfinished: HashSet<String>,
    /// The views that have made an attempt.
    attempted: HashSet<String>,
    /// Where the runs topic ended when each attempt began.
    began: HashMap<String, LogEnd>,
    failures: HashMap<String, Failure>,
    notices: Vec<Notice<'a>>,
}

/// A warning for the reports of a group's members.
struct Notice<'a> {
    group: &'a Group,
    text: String,
    needs_attention: bool,
}

impl<'a> RoundGroups<'a> {
    pub(in crate::commands) fn new(services: &'a Services<'a>, views: &[&View]) -> Self {
        let unfinished = views.iter().map(|view| view.name.clone()).collect();
        Self { services, tally: Mutex::new(Tally { unfinished, ..Tally::default() }) }
    }

    /// Notes that an attempt of these views begins, so that its failure outdates no run that finishes later.
    pub(in crate::commands) fn begin(&self, views: &[&View]) {
        if self.services.config.groups_of(views).is_empty() {
            return;
        }
        // If Kafka does not answer, the attempt will say so.
        let Ok(kafka) = self.services.kafka() else { return };
        let Ok(end) = kafka.end_of_runs() else { return };
        self.tally().began.extend(views.iter().map(|view| (view.name.clone(), end.clone())));
    }

    /// Notes that these views have ended, and writes the record of each group that the round has now done with.
    /// A view without a report was withdrawn. Neither that nor waiting for the source is an attempt.
    pub(in crate::commands) fn end(&self, views: &[&View], reports: &[Report]) {
        let mut tally = self.tally();
        for view in views {
            tally.unfinished.remove(&view.name);
        }
        for report in reports.iter().filter(|report| !report.is_waiting_for_source()) {
            tally.attempted.insert(report.view.clone());
            if report.status != Status::Ok {
                let began = tally.began.remove(&report.view);
                tally.failures.insert(report.view.clone(), Failure { began });
            }
        }
        let mut due = self.services.config.groups_of(views);
        due.retain(|group| tally.is_due(group));
        let failures = tally.failures.clone();
        drop(tally);
        concurrently(&due, |group| self.publish(group, &failures));
    }

    /// Adds what went wrong with a group's record to the reports of the members that ran.
    pub(in crate::commands) fn amend(&self, reports: &mut [Report]) {
        for notice in &self.tally().notices {
            for report in reports.iter_mut().filter(|report| notice.group.views.contains(&report.view)) {
                report.warnings.push(notice.text.clone());
                if notice.needs_attention && report.status == Status::Ok {
                    report.status = Status::Attention;
                }
            }
        }
    }

    fn publish(&self, group: &'a Group, failures: &HashMap<String, Failure>) {
        let _span = error_span!("group", group = %group.name).entered();
        let mut warnings = Vec::new();
        let outcome = Publisher { services: self.services, group, failures }.publish(&mut warnings);
        // Each try repeats its warnings.
        warnings.dedup();
        for text in warnings {
            self.notify(Notice { group, text, needs_attention: false });
        }
        match outcome {
            Ok(record) if record.status == GroupStatus::Complete => info!(batch = record.batch, "complete"),
            Ok(record) => info!(batch = record.batch, waiting_for = record.waiting_for.join(", "), "waiting"),
            Err(error) => {
                let text = format!("the record of the group {} was not written: {error}", group.name);
                self.notify(Notice { group, text, needs_attention: true });
            }
        }
    }

    fn notify(&self, notice: Notice<'a>) {
        warn!("{}", notice.text.replace("\n  ", "; "));
        self.tally().notices.push(notice);
    }

    fn tally(&self) -> MutexGuard<'_, Tally<'a>> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tally<'_> {
    fn is_due(&self, group: &Group) -> bool {
        let has_ended = !group.views.iter().any(|view| self.unfinished.contains(view));
        has_ended && group.views.iter().any(|view| self.attempted.contains(view))
    }
}
