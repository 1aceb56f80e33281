//! Groups: one record that tells consumers whether all of a set of views have caught up.
//!
//! A `round` notes how its members' attempts end. When the last member of a group has ended, `publish` takes the group's
//! transactional id, gathers the `evidence` from Kafka, and commits the `record` that the `rule` makes of it.
//!
//! All that the next record depends on is in Kafka: the last record, the run records and the ends of the members'
//! topics. So a lost state directory loses no batch, and a record that was never written is made up for by the next.
//! Events are ordered by the offsets of the runs topic, and never by a clock.

mod evidence;
mod publish;
mod record;
mod round;
mod rule;
#[cfg(test)]
mod tests;

pub(super) use round::RoundGroups;
