//! Numbers, prices and tables as text for people.

use comfy_table::{CellAlignment, presets};

use crate::commands::cost::{Price, USD_PER_TIB};
use crate::model::printable;

/// A short list has at most this many names, and counts the rest.
const MAX_NAMES: usize = 6;

/// The number with commas between its thousands.
pub(super) fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// "1 view" or "2 views".
pub(super) fn pluralize(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", count(number as u64))
}

/// "a, b, c, d, e, f and 37 more".
pub(super) fn short_list(names: &[&str]) -> String {
    if names.len() <= MAX_NAMES {
        return printable(&names.join(", "));
    }
    printable(&format!("{} and {} more", names[..MAX_NAMES].join(", "), names.len() - MAX_NAMES))
}

/// All the names under `-v`, and otherwise a short list.
pub(super) fn list(names: &[&str], verbose: bool) -> String {
    if verbose { printable(&names.join(", ")) } else { short_list(names) }
}

pub(super) fn bytes(number: u64) -> String {
    bytesize::ByteSize(number).to_string()
}

pub(super) fn dollars(price: Price) -> String {
    let cost = price.cost_usd;
    if price.forecast.bytes_unknown {
        return if cost < 0.01 { "unknown".to_owned() } else { format!("at least ${cost:.2}") };
    }
    if cost > 0.0 && cost < 0.01 { "<$0.01".to_owned() } else { format!("${cost:.2}") }
}

/// A size of which BigQuery may have told only a part, or nothing.
pub(super) fn known_bytes(known: u64, is_rest_unknown: bool) -> String {
    if !is_rest_unknown {
        bytes(known)
    } else if known == 0 {
        "unknown".to_owned()
    } else {
        format!("at least {}", bytes(known))
    }
}

pub(super) fn assumed_price() -> String {
    format!("at the on-demand price of ${USD_PER_TIB} a TiB")
}

/// Takes pairs of a view and a message, and returns each distinct message once, with a list of its views.
/// When a service is down, every view has the same message.
pub(super) fn group_by_message(messages: Vec<(&str, String)>, verbose: bool) -> Vec<(String, String)> {
    let mut groups: Vec<(Vec<&str>, String)> = Vec::new();
    for (view, message) in messages {
        match groups.iter_mut().find(|(_, known)| *known == message) {
            Some((views, _)) => views.push(view),
            None => groups.push((vec![view], message)),
        }
    }
    groups.into_iter().map(|(views, message)| (list(&views, verbose), message)).collect()
}

/// A table with left-aligned columns of text, followed by right-aligned columns of numbers.
pub(super) struct Table(comfy_table::Table);

impl Table {
    pub(super) fn new(text_headings: &[&str], number_headings: &[&str]) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(text_headings.iter().chain(number_headings));
        for (index, column) in table.column_iter_mut().enumerate() {
            let is_text = index < text_headings.len();
            column.set_padding((0, 2));
            column.set_cell_alignment(if is_text { CellAlignment::Left } else { CellAlignment::Right });
        }
        Self(table)
    }

    pub(super) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.0.add_row(cells.into_iter().map(|cell| printable(&cell)));
    }

    pub(super) fn render(&self) -> String {
        self.0.trim_fmt()
    }
}
