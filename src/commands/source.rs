//! A view's source as every command reads it, with the one check of its columns that needs the other views.
//!
//! A name under `[defaults]` that a view lacks is usually meant for another view. If it looks like one of this view's own
//! columns, and no view has it, it is a mistake that would publish that column.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::bigquery::{BigQuery, ViewSource};
use crate::model::{
    Column, Description, Error, ErrorKind, FieldPath, Job, Query, QueryResult, ResolvedView, Result, Source,
    UnmatchedName, View,
};

/// The columns of each view that one command has described, by the view's name.
#[derive(Default)]
pub(super) struct DescribedViews(Mutex<HashMap<String, Vec<Column>>>);

impl DescribedViews {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Vec<Column>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct CheckedSource<'a> {
    pub inner: ViewSource,
    bigquery: &'a BigQuery,
    /// Every view of the config, also those that this command or shard does not run.
    all_views: &'a [View],
    described: &'a DescribedViews,
}

impl<'a> CheckedSource<'a> {
    pub(super) fn new(
        bigquery: &'a BigQuery,
        view: &View,
        all_views: &'a [View],
        described: &'a DescribedViews,
    ) -> Self {
        Self { inner: bigquery.source(&view.name), bigquery, all_views, described }
    }

    /// What `check` says of the inherited names that hide nothing in this view, and do not stop it.
    pub(super) fn advice(&self, resolved: &ResolvedView) -> Vec<Error> {
        let mut advice = Vec::new();
        for UnmatchedName { setting, name, meant_for } in &resolved.unmatched {
            if let Some(path) = meant_for {
                let fact = format!("{path} is published, though it resembles {name} in `{setting}` under [defaults]");
                advice.push(Error::refused(fact).remedy(format!("if it is private too, add it to `{setting}`")));
            } else if !matches!(self.any_view_has(name), Ok(true)) {
                let fact = format!("`{setting}` under [defaults] names {name}, which matches no column");
                advice.push(Error::refused(fact).remedy("keep it if it is a precaution; otherwise correct it"));
            }
        }
        advice
    }

    fn refuse_near_misses(&self, resolved: &ResolvedView) -> Result<()> {
        for UnmatchedName { setting, name, meant_for } in &resolved.unmatched {
            let Some(path) = meant_for else { continue };
            let fact = format!("`{setting}` under [defaults] names {name}, and {path} would be published");
            let remedy = format!("nothing was sent; did you mean {path}? If so, correct the name; if not, remove it");
            match self.any_view_has(name) {
                Ok(true) => {}
                Ok(false) => return Err(Error::refused(fact).detail("no view has that name").remedy(remedy)),
                Err((_, error)) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Err((other, error)) => {
                    let detail = format!("the name may be meant for {other}, which cannot be read: {}", error.fact());
                    let remedy = format!("{remedy}, or mend that view");
                    return Err(Error::new(error.kind(), fact).detail(detail).remedy(remedy));
                }
            }
        }
        Ok(())
    }

    /// Fails, with a view's name, if that view cannot be described and none of the others has the column or field.
    fn any_view_has(&self, name: &str) -> Result<bool, (&'a str, Error)> {
        let has_it = |columns: &Vec<Column>| FieldPath::find(name, columns).is_some();
        if self.described.lock().values().any(has_it) {
            return Ok(true);
        }
        let mut outcome = Ok(false);
        for view in self.all_views {
            match self.columns_of(view) {
                Ok(columns) if has_it(&columns) => return Ok(true),
                Ok(_) => {}
                Err(error) => outcome = Err((view.name.as_str(), error)),
            }
        }
        outcome
    }

    fn columns_of(&self, view: &View) -> Result<Vec<Column>> {
        if let Some(columns) = self.described.lock().get(&view.name) {
            return Ok(columns.clone());
        }
        Ok(self.describe_anew(view)?.columns)
    }

    fn describe_anew(&self, view: &View) -> Result<Description> {
        let description = self.bigquery.source(&view.name).describe(view)?;
        self.described.lock().insert(view.name.clone(), description.columns.clone());
        Ok(description)
    }
}

impl Source for CheckedSource<'_> {
    fn describe(&self, view: &View) -> Result<Description> {
        let description = self.describe_anew(view)?;
        self.refuse_near_misses(&ResolvedView::new(view, description.clone())?)?;
        Ok(description)
    }

    fn start(&self, resolved: &ResolvedView, query: &Query) -> Result<Box<dyn QueryResult>> {
        self.inner.start(resolved, query)
    }

    fn jobs(&self) -> Vec<Job> {
        self.inner.jobs()
    }
}
