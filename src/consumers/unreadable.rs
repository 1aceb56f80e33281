//! The error for the columns that a consumer cannot read exactly.

use crate::model::{Error, Result, name_list};

pub(super) const RENAME: &str = "copy it to another name with `computed`, and list the old name in `exclude_columns`";

/// Why a consumer cannot read a column, and the setting that mends it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Obstacle {
    pub reason: &'static str,
    pub remedy: &'static str,
}

/// The columns of one view that have an obstacle, grouped by it.
#[derive(Default)]
pub(super) struct Unreadable(Vec<(Obstacle, Vec<String>)>);

impl Unreadable {
    pub(super) fn add(&mut self, column: &str, obstacle: Obstacle) {
        match self.0.iter_mut().find(|(known, _)| *known == obstacle) {
            Some((_, columns)) => columns.push(column.to_owned()),
            None => self.0.push((obstacle, vec![column.to_owned()])),
        }
    }

    pub(super) fn refuse_any(self, consumer: &str) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut all_columns = Vec::new();
        let mut lines = Vec::new();
        for (Obstacle { reason, remedy }, columns) in self.0 {
            lines.push(format!("{}: {reason}; {remedy}", name_list(&columns)));
            all_columns.extend(columns);
        }
        Err(Error::refused(format!("{consumer} cannot read these columns exactly: {}", name_list(&all_columns)))
            .detail_lines(&lines)
            .remedy(
                "no file was written; `exclude_columns` also mends it, and a view that was already synced needs a new \
                 `topic` for another `value_format` or `timestamps`",
            ))
    }
}
