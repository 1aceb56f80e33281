//! The list of commands, and the options that all of them take.

use std::path::PathBuf;

use clap::{ArgAction, Parser, Subcommand};

use super::options::LogFormat;

const EXIT_CODES: &str = "Exit codes: 0 done; 1 a view failed, or the source is not ready; 2 bad usage or config; \
                          3 done, but a person should look.";

/// Publishes BigQuery views as compacted Kafka topics: an upsert per change, a tombstone per vanished row.
#[derive(Parser)]
#[command(name = "viewtide", version, after_help = EXIT_CODES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// The config file
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        default_value = "viewtide.toml",
        help_heading = "Common options"
    )]
    pub config: PathBuf,

    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Common options")]
    pub json: bool,

    /// How to write logs, which go to stderr
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", help_heading = "Common options")]
    pub log_format: LogFormat,

    /// Show every detail of the result, and log more; repeat for still more
    #[arg(long, short, global = true, action = ArgAction::Count, help_heading = "Common options")]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Look through a dataset and write a commented config for it
    Init(Box<super::init::InitArgs>),

    /// Propose settings for more tables, and add them to the config
    Add(super::add::AddArgs),

    /// Test everything that a run needs, and report every problem; writes nothing
    Check(super::check::CheckArgs),

    /// Show what the next run and a day of the schedule will cost, and the SQL; writes nothing
    Plan(super::plan::PlanArgs),

    /// Publish what has changed since the last run
    Sync(super::sync::SyncArgs),

    /// Sync on the config's schedule, and serve metrics and health checks
    Serve(super::serve::ServeArgs),

    /// Show each view's watermark and freshness, and what needs a look
    Status(super::status::StatusArgs),

    /// List the keys whose deletes wait for approval
    Held(super::held::HeldArgs),

    /// List past runs, failed ones too
    History(super::history::HistoryArgs),

    /// Compare each topic's decoded records with its view
    Verify(super::verify::VerifyArgs),

    /// Print a topic's events as JSON lines
    Tail(super::tail::TailArgs),

    /// Write the views' Avro schemas, or the files that set up Flink or Connect
    Schemas(super::schemas::SchemasArgs),

    /// Print a shell's completion script
    Completions(super::completions::CompletionsArgs),
}
