//! Runs in which nothing crashes: what they send, and what they tell.

mod changes;
mod command;
mod deletes;
mod holds;
mod keys;
mod outages;
mod queries;
mod tail;
mod wire;
