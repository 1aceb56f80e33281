//! The consumer's side of a topic, as files: a table for Flink SQL, and a JDBC sink for Kafka Connect with its table.
//!
//! A file either gives every published value exactly, or is not made. No value of a credential reaches this module.

pub(crate) mod connect;
mod endpoints;
pub(crate) mod flink;
mod names;
#[cfg(test)]
mod tests;
mod unreadable;

pub(crate) use endpoints::{Endpoints, KafkaLogin, RegistryEndpoint};
