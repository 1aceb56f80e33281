//! Kafka: topics, the transactional writer and the reader. Every call blocks, and ends early when `stop` is cancelled.

mod budget;
mod client;
mod cluster;
mod connection;
mod create;
mod deliveries;
mod description;
mod drift;
mod fault;
mod group_writer;
mod health;
mod last_records;
mod log_end;
mod login;
mod native;
mod preflight;
mod properties;
mod reader;
#[cfg(test)]
mod tests;
mod token;
mod topic;
mod transactions;
mod writer;

pub(crate) use self::connection::Kafka;
pub(crate) use self::group_writer::group_transactional_id;
pub(crate) use self::log_end::{LastRecord, LogEnd, TopicTail};
pub(crate) use self::properties::effective as effective_property;
pub(crate) use self::topic::KafkaTopic;
