//! What is wrong with a view, and what to type. A warning may quote a key, so its text is never shown.

use serde::Serialize;

use crate::commands::status::Concern;
use crate::model::Report;

#[derive(Serialize)]
pub(super) struct Advice {
    /// The text, split at its backticks, so that every second part is code.
    parts: Vec<String>,
    commands: Vec<String>,
}

/// `None` if the view's status says it all.
pub(super) fn advice_for(view: &str, concern: &Concern) -> Option<Advice> {
    // A view's name can hold a space, but nothing else that a shell treats specially.
    let argument = if view.contains(' ') { format!("'{view}'") } else { view.to_owned() };
    let command = |name: &str| format!("viewtide {name} {argument}");
    let text = match concern {
        Concern::Failed(failure) => failure.summary.clone().unwrap_or_else(|| "the last run failed".to_owned()),
        Concern::Warnings(report) => attention(report),
        Concern::Drifted(count) => format!("the last verify left {count} drifted key(s)"),
        other => other.messages(view).join("\n"),
    };
    let commands = match concern {
        Concern::NeverRun => return None,
        Concern::Failed(_) => vec![command("status"), command("sync")],
        Concern::Overdue(_) | Concern::SuccessInFuture(_) => vec![command("sync")],
        Concern::Warnings(report) => {
            let mut commands = Vec::new();
            if let Some(hold) = &report.hold {
                commands.push(command("held"));
                commands.push(format!("{} --release {hold}", command("sync")));
            }
            if report.updates_held > 0 {
                commands.push(command("sync") + " --allow-updates");
            }
            if commands.is_empty() || report.skipped > 0 {
                commands.push(command("status"));
            }
            commands
        }
        Concern::DeletesHeld(_) => vec![command("held")],
        Concern::Drifted(_) => vec![command("verify") + " --repair"],
        Concern::Unreadable(_) | Concern::SourceStopped => Vec::new(),
    };
    Some(Advice { parts: text.split('`').map(str::to_owned).collect(), commands })
}

fn attention(report: &Report) -> String {
    let mut lines = Vec::new();
    if report.deletes_held > 0 {
        lines.push(format!("{} deletes are held; release them if those rows are really gone", report.deletes_held));
    }
    if report.updates_held > 0 {
        let count = report.updates_held;
        lines.push(format!("{count} updates are held, and nothing is sent; allow them if those rows really changed"));
    }
    if report.skipped > 0 {
        lines.push(format!("{} row(s) cannot be sent, and were skipped", report.skipped));
    }
    if lines.is_empty() {
        lines.push("the last run finished with a warning".to_owned());
    }
    lines.join("\n")
}
