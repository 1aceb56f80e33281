//! When `serve` runs.

use croner::Cron;
use croner::parser::{CronParser, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::problem::Result;
use super::raw::Raw;
use super::setting::Parse;

const CRON_REMEDY: &str = "write minute, hour, day, month and weekday: \"0 6 * * *\" is 06:00 every day";

/// A cron pattern in a time zone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    pub(super) fn new(cron: Cron, zone: &TimeZone) -> Self {
        Self { cron, zone: zone.clone() }
    }

    /// The first scheduled time that is strictly after `time`.
    pub(crate) fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = self.whole_second(time)?;
        let next = self.cron.find_next_occurrence(&start, false).ok()?;
        Some(next.timestamp())
    }

    /// The last scheduled time that is strictly before `time`.
    pub(crate) fn last_before(&self, time: Timestamp) -> Option<Timestamp> {
        let just_before = time.checked_sub(SignedDuration::from_nanos(1)).ok()?;
        let start = self.whole_second(just_before)?;
        let last = self.cron.find_previous_occurrence(&start, true).ok()?;
        Some(last.timestamp())
    }

    fn whole_second(&self, time: Timestamp) -> Option<ZonedDateTime> {
        let truncated = Timestamp::from_second(time.as_second()).ok()?;
        Some(truncated.to_zoned_datetime(self.zone.clone()))
    }
}

pub(super) struct CronPattern;

impl Parse for CronPattern {
    type Output = Cron;

    fn parse(raw: &Raw) -> Result<Cron> {
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).build();
        let cron = parser
            .parse(raw.text()?)
            .map_err(|error| raw.invalid("is not a cron pattern").detail(error).remedy(CRON_REMEDY))?;
        if Schedule::new(cron.clone(), &TimeZone::UTC).next_after(Timestamp::UNIX_EPOCH).is_none() {
            return Err(raw.invalid("names a date that never comes").remedy(CRON_REMEDY));
        }
        Ok(cron)
    }
}

impl Parse for TimeZone {
    type Output = Self;

    fn parse(raw: &Raw) -> Result<Self> {
        Self::get(raw.text()?).map_err(|_| {
            raw.invalid("is not in this machine's time zone database")
                .remedy("give an IANA name such as \"Europe/Berlin\" or \"UTC\", and check that tzdata is installed")
        })
    }
}
