//! The options that several commands share.

use clap::{Args, ValueEnum};

use crate::config::{Config, Shard};
use crate::model::{CursorKind, Options, Result, View};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

/// Which views a command is about.
#[derive(Args)]
pub(super) struct ViewSelection {
    /// Views from the config; all of them by default
    #[arg(value_name = "VIEW")]
    names: Vec<String>,

    /// Only the views that fall to machine I of N, counting from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

impl ViewSelection {
    pub(super) fn select<'a>(&self, config: &'a Config) -> Result<Vec<&'a View>> {
        config.select(&self.names, self.shard)
    }
}

/// What changes the course of one run.
#[derive(Args)]
pub(super) struct RunFlags {
    /// Read every row, to find changes that did not move the cursor
    #[arg(long)]
    full: bool,

    /// Look for vanished keys and late rows now, whatever `census_every` says
    #[arg(long)]
    census: bool,

    /// Send every row, changed or not
    #[arg(long)]
    resend: bool,

    /// With --resend, send only this key's row; repeat for more keys
    #[arg(long = "key", value_name = "KEY", allow_hyphen_values = true, requires_all = ["resend", "names"])]
    keys: Vec<String>,

    /// Move the watermark back to this date, time or number
    #[arg(long, value_name = "CURSOR", allow_negative_numbers = true, value_parser = parse_cursor)]
    from: Option<String>,

    /// Tombstone the keys of this hold, which `viewtide held` lists, if they are still gone
    #[arg(long, value_name = "HOLD", requires = "names", conflicts_with = "allow_deletes")]
    release: Option<String>,

    /// Release whichever deletes would be held; with N, only if there are at most N
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true)]
    allow_deletes: Option<Option<u64>>,

    /// Send the updates that `max_update_percent` would hold
    #[arg(long)]
    allow_updates: bool,

    /// Take over a topic that another producer or source has filled
    #[arg(long)]
    adopt: bool,
}

impl RunFlags {
    pub(super) fn options(&self) -> Options {
        Options {
            full: self.full,
            census: self.census,
            resend: self.resend && self.keys.is_empty(),
            resend_keys: self.keys.clone(),
            release: self.release.as_ref().map(|hold| hold.trim().to_lowercase()),
            from: self.from.clone(),
            // `--allow-deletes` without a number sets no limit.
            allow_deletes: self.allow_deletes.map(|limit| limit.unwrap_or(u64::MAX)),
            allow_updates: self.allow_updates,
            adopt: self.adopt,
            repair: None,
        }
    }
}

/// The type of a view's cursor is not known yet, so this accepts any text that some cursor type can parse.
fn parse_cursor(text: &str) -> Result<String, &'static str> {
    if CursorKind::Timestamp.parse(text).is_none() && CursorKind::Int64.parse(text).is_none() {
        return Err("write it like 2026-01-31, 2026-01-31T06:00:00Z or 1000");
    }
    Ok(text.to_owned())
}
