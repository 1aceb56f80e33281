//! The command line: arguments, progress and all printing.

mod add;
mod args;
mod change_line;
mod check;
mod completions;
mod context;
mod costs;
mod exit;
mod format;
mod held;
mod history;
mod init;
mod logging;
mod options;
mod output;
mod plan;
mod progress;
mod proposals;
mod reports;
mod schemas;
mod serve;
mod signals;
mod status;
mod summary;
mod sync;
mod tail;
#[cfg(test)]
mod tests;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tokio_util::sync::CancellationToken;

use self::args::{Cli, Command};
use self::context::Context;
use self::exit::Exit;
use self::logging::Verbosity;
use self::output::Output;
use self::progress::ProgressBars;
use crate::model::Result;

/// The body of the `viewtide` binary, which is no part of the library's API.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let progress = ProgressBars::new(cli.log_format);
    let output = Output::new(cli.json, cli.log_format, cli.verbose > 0);
    // Progress is logged unless a bar or the result's table shows it. `serve` has neither between its runs.
    let is_shown = progress.terminal.is_some() || output.is_for_people();
    let logs_progress = !is_shown || matches!(cli.command, Command::Serve(_));
    let prints_run_warnings = output.is_for_people() && reports_runs(&cli.command);
    let verbosity = Verbosity { flags: cli.verbose, logs_progress, prints_run_warnings };
    logging::init(cli.log_format, verbosity, progress.terminal.clone());

    let context = Context { config_path: cli.config, output, progress, stop: CancellationToken::new() };
    match dispatch(cli.command, &context) {
        Ok(exit) => exit.into(),
        Err(error) => {
            context.output.command_error(&error);
            Exit::for_error(&error).into()
        }
    }
}

/// Whether the command calls [`Output::run_warnings`].
fn reports_runs(command: &Command) -> bool {
    match command {
        Command::Sync(_) => true,
        Command::Plan(args) => args.diff,
        _ => false,
    }
}

fn dispatch(command: Command, context: &Context) -> Result<Exit> {
    signals::cancel_on_signal(context.stop.clone())?;
    match command {
        Command::Init(args) => init::run(&args, context),
        Command::Add(args) => add::run(&args, context),
        Command::Check(args) => check::run(&args, context),
        Command::Plan(args) => plan::run(&args, context),
        Command::Schemas(args) => schemas::run(&args, context),
        Command::Completions(args) => completions::run(&args, Cli::command(), context),
        Command::Sync(args) => sync::run(&args, context),
        Command::Serve(args) => serve::run(&args, context),
        Command::Status(args) => status::run(&args, context),
        Command::Held(args) => held::run(&args, context),
        Command::History(args) => history::run(&args, context),
        Command::Verify(args) => verify::run(&args, context),
        Command::Tail(args) => tail::run(&args, context),
    }
}
