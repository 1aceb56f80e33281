//! The real binary against the services of `scripts/stack up`, judged by independent clients.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]
#![allow(clippy::disallowed_methods, reason = "the judge builds Kafka clients of its own")]

#[path = "../support/mod.rs"]
mod support;

mod brokers;
mod changes;
mod check;
mod daily;
mod day_cost;
mod families;
mod groups;
mod init;
mod judge;
mod logins;
mod logs;
mod plan;
mod recovery;
mod secrets;
mod secured;
mod serve;
mod service;
mod shards;
mod shipped;
mod status;
mod terminal;
mod verify;
