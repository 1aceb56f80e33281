//! `viewtide schemas`.

use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};

use super::context::Context;
use super::exit::Exit;
use super::format::Table;
use super::options::ViewSelection;
use crate::commands::Services;
use crate::commands::schemas::{Consumer, SchemasReport, write_schemas};
use crate::model::Result;

#[derive(Args)]
pub(super) struct SchemasArgs {
    #[command(flatten)]
    views: ViewSelection,

    /// Write the files that set up this consumer, instead of the Avro schemas
    #[arg(long = "for", value_name = "CONSUMER")]
    consumer: Option<Consumer>,

    /// The folder for the files, each named after its subject or its topic
    #[arg(long, short, value_name = "DIR", default_value = "schemas")]
    out: PathBuf,
}

impl ValueEnum for Consumer {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Flink, Self::Connect]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Flink => PossibleValue::new("flink").help("A table for Flink SQL"),
            Self::Connect => PossibleValue::new("connect").help("A JDBC sink, and its table in PostgreSQL"),
        })
    }
}

pub(super) fn run(args: &SchemasArgs, context: &Context) -> Result<Exit> {
    let config = context.load_config()?;
    let services = Services::new(&config, context.stop.clone());
    let views = args.views.select(&config)?;
    let report = write_schemas(&services, &views, args.consumer, &args.out)?;
    context.output.result(&report, || table(&report))?;
    context.output.view_errors(report.views.iter().map(|view| (&view.view, &view.error)));
    let any_failed = report.views.iter().any(|view| view.error.is_some());
    Ok(if any_failed { Exit::Failed } else { Exit::Done })
}

fn table(report: &SchemasReport) -> String {
    let mut table = Table::new(&["view", "file"], &[]);
    for view in &report.views {
        if view.schemas.is_empty() {
            let reason = if view.error.is_some() { "none: it failed" } else { "none: it is published as JSON" };
            table.row([view.view.clone(), reason.to_owned()]);
        }
        for schema in &view.schemas {
            table.row([view.view.clone(), schema.file.display().to_string()]);
        }
    }
    table.render()
}
