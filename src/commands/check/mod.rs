//! `check`: reports at once everything that would stop or spoil the next run.

mod cursor_name;
mod findings;
mod groups;
mod rows;
mod setup;
mod state;
mod view;

use self::findings::Findings;
pub(crate) use self::findings::{CheckReport, Finding};
use self::view::ViewCheck;
use super::dry_run::Probed;
use super::host::Progress;
use super::init::unconfigured;
use super::plan;
use super::services::Services;
use super::turns::concurrently;
use crate::model::{Error, Result, View};

pub(crate) fn check(services: &Services<'_>, views: &[&View], progress: &dyn Progress) -> Result<CheckReport> {
    let mut setup_findings = Findings::default();
    let bigquery = setup::check_bigquery(services, views, &mut setup_findings);
    let has_state_dir = state::check_state_dir(&services.config.state_dir, &mut setup_findings);
    let probed = Probed::new(services, views, progress)?;
    setup::check_registry(&probed, &mut setup_findings);
    let has_transactions = setup::check_kafka(&probed, views, &mut setup_findings);
    if let Ok(kafka) = probed.kafka {
        groups::check_groups(kafka, &services.config.groups_of(views), has_transactions, &mut setup_findings);
    }

    let view_checks = concurrently(views, |view| {
        let mut check = ViewCheck::run(&probed, bigquery, view, has_transactions);
        if has_state_dir {
            state::check_topic_folder(services.config, view, &mut check.findings);
        }
        check
    });

    // These two checks of the setup need what the views' checks found.
    if let Some(bigquery) = bigquery {
        let any_view = view_checks.iter().find_map(|check| check.resolved.as_ref());
        setup::check_scratch_dataset(services, bigquery, any_view, &mut setup_findings);
        let forecast = view_checks.iter().map(|check| check.forecast).sum();
        if let Some(error) = plan::over_budget(services, forecast) {
            setup_findings.problems.push(error);
        }
    }
    let mut report = CheckReport::default();
    if bigquery.is_some() && views.len() == services.config.views.len() {
        match unconfigured(services) {
            Ok(tables) => report.unconfigured = tables,
            // No run lists the dataset, so the lack of that right is no problem.
            Err(error) => tracing::debug!("the dataset's tables cannot be listed: {}", error.fact()),
        }
    }
    if services.stop.is_cancelled() {
        return Err(Error::interrupted());
    }

    report.add(None, setup_findings);
    for (view, check) in views.iter().zip(view_checks) {
        report.add(Some(view), check.findings);
    }
    Ok(report)
}
