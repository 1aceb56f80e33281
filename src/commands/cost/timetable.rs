//! How many runs of each kind a schedule gives in an average day.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::config::Schedule;
use crate::diff::INTERVAL_SLACK;

pub(super) const SECONDS_PER_DAY: i64 = 86_400;

/// Averages are taken over whole weeks, so that they do not depend on today's weekday.
const DAYS_AVERAGED: i64 = 52 * 7;
/// Finding a scheduled time is slow. Once there are this many, the weeks so far stand for the others.
const ENOUGH_FOR_WEEKS: usize = 10_000;
/// With this many, the days so far stand for the others. Only a schedule with seconds gets here.
const ENOUGH_FOR_DAYS: usize = 40_000;

/// A schedule's times in the coming days.
pub(super) struct Timetable {
    pub schedule: Schedule,
    times: Vec<Timestamp>,
    days: i64,
}

/// Runs in an average day, by the queries that they start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RunsPerDay {
    pub full_pulls: f64,
    /// Runs with a census, other than the full pulls.
    pub censuses: f64,
    pub between_censuses: f64,
}

impl Timetable {
    pub(super) fn new(schedule: &Schedule, now: Timestamp) -> Self {
        let mut times = Vec::new();
        let mut days = 0;
        let mut next = schedule.next_after(now);
        while !is_enough(times.len(), days) {
            days += 1;
            let end = SignedDuration::from_secs(days * SECONDS_PER_DAY);
            while let Some(time) = next
                && time.duration_since(now) <= end
            {
                times.push(time);
                next = schedule.next_after(time);
            }
        }
        Self { schedule: schedule.clone(), times, days }
    }

    /// The scheduled times in an average day, leaving out those that one of the `others` has too.
    pub(super) fn times_per_day(&self, others: &[&Self]) -> f64 {
        let own = self.times.iter().filter(|time| !others.iter().any(|other| other.has(**time)));
        own.count() as f64 / self.days as f64
    }

    fn has(&self, time: Timestamp) -> bool {
        let just_before = time.checked_sub(SignedDuration::from_secs(1));
        just_before.is_ok_and(|before| self.schedule.next_after(before) == Some(time))
    }

    /// Plays through a year of runs. An interval of zero means every run.
    pub(super) fn runs_per_day(&self, census_every: Duration, full_pull_every: Option<Duration>) -> RunsPerDay {
        let repeats = (DAYS_AVERAGED + self.days - 1) / self.days;
        let mut runs = RunsPerDay::default();
        let mut last_full_pull = None;
        let mut last_census = None;
        for repeat in 0..repeats {
            for time in &self.times {
                let second = time.as_second() + repeat * self.days * SECONDS_PER_DAY;
                if full_pull_every.is_some_and(|interval| is_due(last_full_pull, second, interval)) {
                    runs.full_pulls += 1.0;
                    last_full_pull = Some(second);
                    // A full pull takes its census from its own result.
                    last_census = Some(second);
                } else if is_due(last_census, second, census_every) {
                    runs.censuses += 1.0;
                    last_census = Some(second);
                } else {
                    runs.between_censuses += 1.0;
                }
            }
        }
        let days = (repeats * self.days) as f64;
        RunsPerDay {
            full_pulls: runs.full_pulls / days,
            censuses: runs.censuses / days,
            between_censuses: runs.between_censuses / days,
        }
    }
}

fn is_enough(times: usize, days: i64) -> bool {
    let is_whole_weeks = days % 7 == 0;
    days == DAYS_AVERAGED || times >= ENOUGH_FOR_DAYS || (is_whole_weeks && times >= ENOUGH_FOR_WEEKS)
}

fn is_due(last_second: Option<i64>, second: i64, interval: Duration) -> bool {
    let Some(last_second) = last_second else { return true };
    (second - last_second) as f64 >= interval.as_secs_f64() * INTERVAL_SLACK
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::Config;

    const DAY: Duration = Duration::from_secs(86_400);

    fn timetable(cron: &str) -> Timetable {
        let text = format!("schedule = '{cron}'\nbigquery = {{ project = 'p', dataset = 'd' }}\n[views.v_findings]");
        let config = Config::parse(&text, Path::new("/etc/viewtide.toml"), &|_| None).unwrap();
        let schedule = config.timings.of(&config.views[0]).schedule.as_ref().unwrap();
        Timetable::new(schedule, "2026-03-04T10:20:30Z".parse().unwrap())
    }

    #[track_caller]
    fn assert_near(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 0.005, "{actual} is not {expected}");
    }

    #[test]
    fn runs_are_averaged_over_weeks_and_months() {
        for (cron, expected) in [
            ("0 6 * * *", 1.0),
            ("0 9-17 * * MON-FRI", 9.0 * 5.0 / 7.0),
            ("0 0 1 * *", 12.0 / 365.0),
            ("* * * * MON-FRI", 1440.0 * 5.0 / 7.0),
            ("*/2 * * * * *", 43_200.0),
        ] {
            assert_near(timetable(cron).times_per_day(&[]), expected);
        }
    }

    #[test]
    fn a_time_that_two_schedules_share_counts_once() {
        let every_six_hours = timetable("0 */6 * * *");
        assert_near(timetable("0 */4 * * *").times_per_day(&[&every_six_hours]), 4.0);
    }

    #[test]
    fn a_census_is_due_a_little_before_its_interval_has_passed() {
        let hourly = timetable("0 * * * *").runs_per_day(DAY, None);
        assert_near(hourly.censuses, 24.0 / 23.0);
        assert_near(hourly.between_censuses, 24.0 - 24.0 / 23.0);
        assert_near(timetable("0 * * * *").runs_per_day(Duration::ZERO, None).censuses, 24.0);
        assert_near(timetable("0 6 * * *").runs_per_day(DAY, None).between_censuses, 0.0);
    }

    #[test]
    fn a_full_pull_takes_the_place_of_a_census() {
        let runs = timetable("0 */6 * * *").runs_per_day(DAY, Some(2 * DAY));
        assert_eq!(runs, RunsPerDay { full_pulls: 0.5, censuses: 0.5, between_censuses: 3.0 });
    }

    #[test]
    fn a_rare_full_pull_counts_although_only_a_week_of_times_is_listed() {
        assert_near(timetable("* * * * *").runs_per_day(DAY, Some(30 * DAY)).full_pulls, 1.0 / 28.5);
    }
}
