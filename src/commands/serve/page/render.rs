//! The page as a whole: its headline, its totals and the order of its views.

use std::collections::HashMap;

use bytesize::ByteSize;
use indicatif::HumanCount;
use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;

use super::row::{Health, Row};
use crate::commands::cost::USD_PER_TIB;
use crate::commands::serve::board::Snapshot;
use crate::commands::turns::Activity;
use crate::model::{Error, Result};

/// The name's ending makes the engine escape every value as HTML.
const TEMPLATE: &str = "page.html";

pub(in crate::commands::serve) struct Page(Environment<'static>);

#[derive(Serialize)]
struct Content<'a> {
    nonce: &'a str,
    style: &'static str,
    script: &'static str,
    at: String,
    headline: String,
    /// The worst health of all, which colours the headline.
    health: Health,
    config_error: Option<String>,
    needs_restart: Option<&'a str>,
    fresh: usize,
    total: usize,
    running: usize,
    last_day: LastDay,
    rows: Vec<Row>,
}

/// The sums over the runs that ended in the last 24 hours.
#[derive(Serialize)]
struct LastDay {
    changes: String,
    billed: String,
    dollars: String,
}

impl Page {
    pub(in crate::commands::serve) fn new() -> Result<Self> {
        let mut engine = Environment::new();
        engine.add_template(TEMPLATE, include_str!("page.html")).map_err(Error::unavailable)?;
        Ok(Self(engine))
    }

    pub(in crate::commands::serve) fn render(
        &self,
        snapshot: &Snapshot,
        activities: &HashMap<String, Activity>,
        nonce: &str,
    ) -> Result<String> {
        let now = snapshot.status.at;
        let config_error = snapshot.schedule.config_error.as_ref().map(Error::summary);
        let mut rows = Vec::new();
        for view in &snapshot.status.views {
            let next_run_at = snapshot.schedule.next_runs.get(&view.view).copied();
            rows.push(Row::new(view, next_run_at, activities.get(&view.view), now));
        }
        // The sort is stable, so views of one health keep the config's order.
        rows.sort_by_key(|row| row.health);

        let mut health = rows.first().map_or(Health::Ok, |row| row.health);
        let mut headline = headline(&rows);
        if config_error.is_some() {
            health = Health::Failed;
            headline = "The config is invalid".to_owned();
        }
        let content = Content {
            nonce,
            style: include_str!("page.css"),
            script: include_str!("page.js"),
            at: now.strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
            headline,
            health,
            config_error,
            needs_restart: snapshot.version.needs_restart.as_deref(),
            fresh: rows.iter().filter(|row| row.is_fresh).count(),
            total: rows.len(),
            running: rows.iter().filter(|row| row.activity.is_some()).count(),
            last_day: LastDay::of(snapshot),
            rows,
        };
        let template = self.0.get_template(TEMPLATE).map_err(Error::unavailable)?;
        template.render(Serde(&content)).map_err(Error::unavailable)
    }
}

fn headline(rows: &[Row]) -> String {
    let troubled = rows.iter().filter(|row| row.health <= Health::NeverRun).count();
    match troubled {
        0 if rows.iter().all(|row| row.is_fresh) => "Every view is fresh".to_owned(),
        0 => "No view needs attention".to_owned(),
        1 => "1 view needs attention".to_owned(),
        _ => format!("{troubled} views need attention"),
    }
}

impl LastDay {
    fn of(snapshot: &Snapshot) -> Self {
        let mut changes = 0;
        let mut billed = 0;
        for view in &snapshot.status.views {
            changes += view.state.last_day.changes;
            billed += view.state.last_day.bytes_billed;
        }
        let dollars = billed as f64 / bytesize::TIB as f64 * USD_PER_TIB;
        Self {
            changes: HumanCount(changes).to_string(),
            billed: ByteSize(billed).to_string(),
            dollars: if dollars > 0.0 && dollars < 0.01 { "<$0.01".to_owned() } else { format!("${dollars:.2}") },
        }
    }
}
