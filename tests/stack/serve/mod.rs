//! `serve`, and the per-view timing that `sync` shares with it.

mod api;
mod browser;
mod faults;
mod groups;
mod page;
mod reload;
mod schedule;
mod serving;
mod soak;
