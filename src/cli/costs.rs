//! The costs that `plan` prints: of the next run, and of an ordinary day.

use std::cmp::Reverse;

use super::format::{Table, assumed_price, dollars, known_bytes, pluralize};
use super::summary::urgency;
use crate::bigquery::Forecast;
use crate::commands::cost::{Bills, Day, Price, ViewDay};
use crate::commands::plan::{Plan, ViewPlan};

/// Without `-v`, a long table has this many views, and one row for all the others.
const LEADING_VIEWS: usize = 5;

/// Splits the rows into those to show and those to add up.
fn fold<T>(rows: &[T], verbose: bool) -> (&[T], &[T]) {
    // A row that stands for a single view would save nothing.
    if verbose || rows.len() <= LEADING_VIEWS + 1 {
        return (rows, &[]);
    }
    rows.split_at(LEADING_VIEWS)
}

fn others(views: usize) -> String {
    format!("{views} more, which -v lists")
}

/// The views that failed come first, and then the costliest.
pub(super) fn next_run_table(plan: &Plan, verbose: bool) -> String {
    let mut views: Vec<_> = plan.views.iter().collect();
    views.sort_by_key(|view| (urgency(view.status), Reverse(view.total.forecast.bytes_billable)));
    let (shown, folded) = fold(&views, verbose);

    let mut table = Table::new(&["the next run", "pull"], &["scanned", "billable", "cost"]);
    for view in shown {
        table.row(next_run_row(view.view.clone(), describe_pull(view), view.total));
    }
    if !folded.is_empty() {
        let price = folded.iter().map(|view| view.total.forecast).collect();
        table.row(next_run_row(others(folded.len()), String::new(), price));
    }
    table.row(next_run_row("total".to_owned(), String::new(), plan.total));
    table.render()
}

fn next_run_row(name: String, pull: String, price: Price) -> [String; 5] {
    let forecast = price.forecast;
    let scanned = known_bytes(forecast.bytes, forecast.bytes_unknown);
    let billable = known_bytes(forecast.bytes_billable, forecast.bytes_unknown);
    [name, pull, scanned, billable, dollars(price)]
}

fn describe_pull(view: &ViewPlan) -> String {
    if view.queries.is_empty() {
        "failed".to_owned()
    } else if let Some(reason) = view.full_pull {
        format!("everything: {reason}")
    } else {
        format!("from {}", view.pull_from.as_deref().unwrap_or_default())
    }
}

/// The views that have a schedule, the costliest first.
pub(super) fn day_table(plan: &Plan, total: &Day, verbose: bool) -> String {
    let mut views = Vec::new();
    for view in &plan.views {
        if let Some(day) = &view.day
            && let Some(runs) = day.runs
        {
            views.push((&view.view, runs, day));
        }
    }
    views.sort_by_key(|(_, _, day)| Reverse(day.bills.as_configured.forecast.bytes_billable));
    let (shown, folded) = fold(&views, verbose);

    let mut table = Table::new(&["an ordinary day", "census_every"], &["runs", "without it", "with it"]);
    let mut add_row = |name: String, census_every: &str, runs: String, without: Price, with: Price| {
        table.row([name, census_every.to_owned(), runs, bill(without), bill(with)]);
    };
    for &(name, runs, day) in shown {
        let census_every = day.census_every.as_deref().unwrap_or("1d, if set");
        // This drops the zeros after the point.
        let runs = ((runs * 100.0).round() / 100.0).to_string();
        add_row(name.clone(), census_every, runs, day.bills.without_census_every, day.bills.with_census_every);
    }
    if !folded.is_empty() {
        let bills: Bills = folded.iter().map(|(_, _, day)| day.bills).collect();
        add_row(others(folded.len()), "", String::new(), bills.without_census_every, bills.with_census_every);
    }
    let ready_when = total.ready_when;
    if ready_when.forecast.bytes_billable > 0 || ready_when.forecast.bytes_unknown {
        add_row("ready_when".to_owned(), "", String::new(), ready_when, ready_when);
    }
    add_row("total".to_owned(), "", String::new(), total.bills.without_census_every, total.bills.with_census_every);
    table.render()
}

/// The figures that a person came for, one sentence to a line.
pub(super) fn conclusions(plan: &Plan) -> Vec<String> {
    let mut lines = vec![
        format!("Estimated by dry runs, {}. Late and returning rows add to a pull.", assumed_price()),
        format!("The next run bills {}.", bill(plan.total)),
    ];
    let days = plan.views.iter().filter_map(|view| view.day.as_ref());
    let (scheduled, unscheduled): (Vec<_>, Vec<_>) = days.partition(|day| day.runs.is_some());
    if let Some(day) = &plan.day {
        lines.push(format!("An ordinary day of the schedule bills {}.", bill(day.bills.as_configured)));
        lines.extend(possible_saving(&scheduled));
    }
    if !unscheduled.is_empty() {
        let with_census = unscheduled.iter().map(|day| day.run_with_census.forecast).collect();
        let between = unscheduled.iter().map(|day| day.run_between_censuses.forecast).collect();
        lines.push(format!(
            "For {} with no `schedule`, an ordinary run bills {}, and one that `census_every` spares the census {}.",
            pluralize(unscheduled.len(), "view"),
            bill(with_census),
            bill(between),
        ));
    }
    lines
}

/// What the views without `census_every` would gain by it.
fn possible_saving(days: &[&ViewDay]) -> Option<String> {
    let mut candidates = 0;
    let mut savings = Vec::new();
    for day in days {
        let now = day.bills.as_configured.forecast;
        let then = day.bills.with_census_every.forecast;
        if day.census_every.is_some() || now.bytes_unknown || then.bytes_unknown {
            continue;
        }
        candidates += 1;
        if now.bytes_billable > then.bytes_billable {
            savings.push(Forecast { bytes_billable: now.bytes_billable - then.bytes_billable, ..Forecast::default() });
        }
    }
    if candidates == 0 {
        return None;
    }
    if savings.is_empty() {
        return Some(format!("`census_every = \"1d\"` would save nothing in {}.", pluralize(candidates, "view")));
    }
    let views = pluralize(savings.len(), "view");
    let saving = bill(savings.into_iter().collect());
    Some(format!("`census_every = \"1d\"` would save {saving} a day in {views}, whose deletes would wait that long."))
}

/// "1.5 TiB ($9.38)".
fn bill(price: Price) -> String {
    let forecast = price.forecast;
    if forecast.bytes_unknown && forecast.bytes_billable == 0 {
        return "an unknown amount".to_owned();
    }
    // "At least" is said once, for both figures.
    let known_part = Forecast { bytes_unknown: false, ..forecast };
    format!("{} ({})", known_bytes(forecast.bytes_billable, forecast.bytes_unknown), dollars(known_part.into()))
}
