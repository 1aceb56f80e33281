//! `viewtide tail`.

use std::io::{self, BufWriter, StdoutLock, Write};

use clap::Args;

use super::change_line::change_line;
use super::context::Context;
use super::exit::Exit;
use super::output::{terminal_safe_json, write_error};
use crate::commands::Services;
use crate::commands::tail::{Event, Request, tail, tail_announcements, tail_changes};
use crate::model::{Error, ErrorKind, Result, printable};

#[derive(Args)]
pub(super) struct TailArgs {
    /// Views from the config; all of them by default
    #[arg(value_name = "VIEW")]
    views: Vec<String>,

    /// Keep printing events as they are committed, for one view
    #[arg(long, short, conflicts_with = "fold")]
    follow: bool,

    /// Only this key; the parts of a composite one go between commas, or in a JSON array
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,

    /// Print the current state: each live key's last event
    #[arg(long)]
    fold: bool,

    /// Read the changes topic, and print what each change did
    #[arg(long, group = "topic", conflicts_with = "fold")]
    changes: bool,

    /// Read the runs topic, which has a record for each finished run
    #[arg(long, group = "topic", conflicts_with = "key")]
    runs: bool,

    /// Read the groups topic, which says when a group's views have all caught up
    #[arg(long, group = "topic", conflicts_with = "key")]
    groups: bool,
}

pub(super) fn run(args: &TailArgs, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let services = Services::new(&config, context.stop.clone());
    let request = Request { follow: args.follow, key: args.key.clone(), fold: args.fold };
    // If a view fails, dropping the printer flushes the lines that came before.
    let mut printer = Printer {
        stdout: BufWriter::new(io::stdout().lock()),
        flushes_each_line: args.follow,
        describes_changes: args.changes && !context.output.is_json(),
    };
    let printed = if args.runs || args.groups {
        print_announcements(args, &services, &request, &mut printer)
    } else {
        print_views(args, &services, &request, &mut printer)
    };
    let Err(error) = printed.and_then(|()| printer.stdout.flush().map_err(write_error)) else {
        return Ok(Exit::Done);
    };

    // Two kinds of interrupt are a normal end: Ctrl-C under `--follow`, and a reader such as `head` closing the pipe.
    let pipe_closed = !context.stop.is_cancelled();
    if error.kind() == ErrorKind::Interrupted && (args.follow || pipe_closed) {
        return Ok(Exit::Done);
    }
    Err(error)
}

fn print_views(args: &TailArgs, services: &Services<'_>, request: &Request, printer: &mut Printer) -> Result<()> {
    let mut views = services.config.select(&args.views, None)?;
    // Where no view has a changes topic, the first one's error says how to get one.
    if args.changes && args.views.is_empty() && views.iter().any(|view| view.changes.is_some()) {
        views.retain(|view| view.changes.is_some());
    }
    if args.follow && views.len() > 1 {
        let flags = if args.changes { "--changes --follow" } else { "--follow" };
        return Err(Error::config("--follow takes one view")
            .remedy(format!("for example: viewtide tail {} {flags}", views[0].name)));
    }
    for view in &views {
        let prefix = if views.len() > 1 { format!("{}  ", view.name) } else { String::new() };
        let print = &mut |event: &Event| printer.print(&prefix, event);
        if args.changes {
            tail_changes(services, view, request, print)?;
        } else {
            tail(services, view, request, print)?;
        }
    }
    Ok(())
}

fn print_announcements(
    args: &TailArgs,
    services: &Services<'_>,
    request: &Request,
    printer: &mut Printer,
) -> Result<()> {
    let views = services.config.select(&args.views, None)?;
    let names_views = !args.views.is_empty();
    let print = &mut |event: &Event| printer.print("", event);
    if args.runs {
        let topics = names_views.then(|| views.iter().map(|view| view.topic.name.as_str()).collect());
        return tail_announcements(services, &services.kafka()?.runs_topic(), topics, request, print);
    }
    let groups = services.config.groups_of(&views);
    let Some(any_group) = groups.first() else {
        return Err(Error::config("none of these views is in a group")
            .remedy("list them in `views` under a table such as [groups.security]"));
    };
    let names = names_views.then(|| groups.iter().map(|group| group.name.as_str()).collect());
    tail_announcements(services, &any_group.topic, names, request, print)
}

struct Printer {
    stdout: BufWriter<StdoutLock<'static>>,
    flushes_each_line: bool,
    /// Whether events are change records that are shown as text, and not as JSON.
    describes_changes: bool,
}

impl Printer {
    /// Only a line of text gets the `prefix`.
    fn print(&mut self, prefix: &str, event: &Event) -> Result<()> {
        let line = if self.describes_changes {
            printable(&format!("{prefix}{}", change_line(event)))
        } else {
            terminal_safe_json(&serde_json::to_string(event).map_err(Error::unavailable)?)
        };
        writeln!(self.stdout, "{line}").map_err(write_error)?;
        if self.flushes_each_line {
            self.stdout.flush().map_err(write_error)?;
        }
        Ok(())
    }
}
