//! Change data capture from BigQuery views to compacted Kafka topics.
//!
//! viewtide is mostly used as a command. This library is for a program that embeds it: load a [`Config`], call
//! [`sync()`], and read the [`RunReport`].
//!
//! ```no_run
//! use viewtide::{Config, Status, SyncOptions};
//!
//! let config = Config::load("viewtide.toml")?;
//! let mut options = SyncOptions::default();
//! options.views = vec!["v_findings".to_owned()];
//!
//! for report in viewtide::sync(&config, &options)?.views {
//!     match report.status {
//!         Status::Ok => println!("{}: {} new, {} deleted", report.topic, report.created, report.deleted),
//!         _ => eprintln!("{}: {:?} {:?}", report.view, report.error, report.warnings),
//!     }
//! }
//! # Ok::<(), viewtide::Error>(())
//! ```
//!
//! Progress is logged through [`tracing`].

mod bigquery;
mod cli;
mod commands;
mod config;
mod consumers;
mod diff;
mod encode;
mod kafka;
mod model;
mod redactor;
mod registry;
mod retry;
#[cfg(test)]
mod simulation;
mod state;
mod sync;
mod verify;

#[doc(hidden)]
pub use cli::main as __main;
pub use commands::{SyncOptions, sync};
pub use config::Config;
pub use model::{Error, Report, RunReport, Status};
