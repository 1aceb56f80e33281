//! Runs' reports as text, for `sync`, `serve` and `plan --diff`.

use super::format::{Table, bytes, count, pluralize};
use super::summary::urgency;
use crate::model::{Report, Status};

/// One row for each view, the urgent ones first, and a total of several.
pub(super) fn table(reports: &[&Report]) -> String {
    let mut table = Table::new(
        &["view", "status", "watermark"],
        &["pulled", "created", "updated", "unchanged", "deleted", "held", "skipped", "billed"],
    );
    let mut sorted = reports.to_vec();
    sorted.sort_by_key(|report| urgency(report.status));
    for report in sorted {
        let mut status = report.status.word().to_owned();
        if skipped_census(report) {
            status += ", no census";
        }
        let watermark = report.watermark.as_deref().unwrap_or("-").to_owned();
        table.row([report.view.clone(), status, watermark].into_iter().chain(sums(&[report])));
    }
    if reports.len() > 1 {
        table.row(["total".to_owned(), String::new(), String::new()].into_iter().chain(sums(reports)));
    }

    let mut text = table.render();
    let without_census = reports.iter().filter(|report| skipped_census(report)).count();
    if without_census > 0 {
        let views = pluralize(without_census, "view");
        text += &format!("\nIn {views}, vanished keys and late rows wait for the next census; --census takes one now.");
    }
    text
}

/// A run that failed before its census did not choose to do without.
fn skipped_census(report: &Report) -> bool {
    !report.censused && report.status != Status::Failed
}

fn sums(reports: &[&Report]) -> [String; 8] {
    let sum = |field: fn(&Report) -> u64| reports.iter().map(|report| field(report)).sum::<u64>();
    [
        count(sum(|report| report.pulled)),
        count(sum(|report| report.created)),
        count(sum(|report| report.updated)),
        count(sum(|report| report.unchanged)),
        count(sum(|report| report.deleted)),
        held(sum(|report| report.deletes_held), sum(|report| report.updates_held)),
        count(sum(|report| report.skipped)),
        bytes(sum(|report| report.bytes_billed)),
    ]
}

/// The cell of a table's `held` column.
pub(super) fn held(deletes: u64, updates: u64) -> String {
    let mut kinds = Vec::new();
    for (number, noun) in [(deletes, "delete"), (updates, "update")] {
        if number > 0 {
            kinds.push(pluralize(number as usize, noun));
        }
    }
    if kinds.is_empty() { "0".to_owned() } else { kinds.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_leads_with_trouble_and_shows_what_is_held_and_who_took_no_census() {
        let report = |view: &str, status| Report { view: view.to_owned(), status, censused: true, ..Report::default() };
        let reports = [
            &Report { created: 1200, censused: false, ..report("a", Status::Ok) },
            &Report { created: 1, deletes_held: 12, ..report("b", Status::Attention) },
            &Report { updates_held: 3000, ..report("c", Status::Attention) },
            &Report { censused: false, ..report("d", Status::Failed) },
        ];
        let text = table(&reports);
        let lines: Vec<_> = text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
        let expected = [
            "view status watermark pulled created updated unchanged deleted held skipped billed",
            "d failed - 0 0 0 0 0 0 0 0 B",
            "b attention - 0 1 0 0 0 12 deletes 0 0 B",
            "c attention - 0 0 0 0 0 3,000 updates 0 0 B",
            "a ok, no census - 0 1,200 0 0 0 0 0 0 B",
            "total 0 1,201 0 0 0 12 deletes, 3,000 updates 0 0 B",
            "In 1 view, vanished keys and late rows wait for the next census; --census takes one now.",
        ];
        assert_eq!(lines, expected);
    }
}
