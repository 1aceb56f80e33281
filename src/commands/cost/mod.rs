//! What queries cost: one at a time, and over a day of the schedule.

mod day;
mod price;
mod timetable;

pub(super) use day::DayEstimator;
pub(crate) use day::{Bills, Day, ViewDay};
pub(crate) use price::{Price, USD_PER_TIB};
