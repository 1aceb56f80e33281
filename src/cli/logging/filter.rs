//! Which lines are logged: those that `-v` and `RUST_LOG` ask for, from the targets on an allow-list.

use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{FilterFn, ParseError, Targets, filter_fn};

use crate::model::printable;

/// A library's lines can quote a request, and with it a password or a token, so no setting turns them on.
/// librdkafka's lines are safe because the Kafka client removes the properties' values before it passes them on.
const ALLOWED_TARGETS: [&str; 2] = [env!("CARGO_CRATE_NAME"), "librdkafka"];

/// The modules whose warnings are also in a run's report.
const REPORTED_TARGETS: [&str; 2] = ["viewtide::sync::journal", "viewtide::sync::recover"];

/// How much the command line asks to have logged.
#[derive(Clone, Copy)]
pub(in crate::cli) struct Verbosity {
    /// How many times `-v` was given.
    pub flags: u8,
    /// Whether the log takes the place of progress bars, which makes it one level more verbose.
    pub logs_progress: bool,
    /// Whether the command prints its runs' warnings when it ends, so that the log need not.
    pub prints_run_warnings: bool,
}

impl Verbosity {
    fn level(self) -> LevelFilter {
        match self.flags.saturating_add(u8::from(self.logs_progress)) {
            0 => LevelFilter::WARN,
            1 => LevelFilter::INFO,
            2 => LevelFilter::DEBUG,
            _ => LevelFilter::TRACE,
        }
    }
}

pub(super) struct LogFilter {
    levels: Targets,
    /// What was ignored of `RUST_LOG`, and why.
    pub warnings: Vec<String>,
}

impl LogFilter {
    pub(super) fn new(verbosity: Verbosity, rust_log: &str) -> Self {
        let mut warnings = Vec::new();
        let requested = parse(rust_log).unwrap_or_else(|cause| {
            warnings.push(format!(
                "RUST_LOG is ignored, because it is malformed: {cause}; write it like debug or warn,viewtide::kafka=trace"
            ));
            Targets::new()
        });
        for (target, _) in &requested {
            if !is_allowed(target) {
                warnings.push(format!(
                    "`{}` in RUST_LOG is ignored: it is not a level, and the only targets are viewtide, its modules and \
                     librdkafka, because a library's lines could show a secret",
                    printable(target)
                ));
            }
        }

        let default_level = match requested.default_level() {
            Some(level) if verbosity.flags == 0 => level,
            // `-v` must show more even where the environment asks for a quiet log.
            Some(level) => level.max(verbosity.level()),
            None => verbosity.level(),
        };
        let mut levels = Targets::new().with_default(default_level);
        // Whoever asks for a log, by `-v` or `RUST_LOG`, gets the whole of it.
        if verbosity.prints_run_warnings && verbosity.flags == 0 && rust_log.is_empty() {
            levels = levels.with_targets(REPORTED_TARGETS.map(|target| (target, LevelFilter::ERROR)));
        }
        let allowed = requested.into_iter().filter(|(target, _)| is_allowed(target));
        Self { levels: levels.with_targets(allowed), warnings }
    }

    pub(super) fn layer(&self) -> FilterFn<impl Fn(&Metadata<'_>) -> bool + use<>> {
        // With this hint, a call that is more verbose than every directive costs one comparison.
        let mut max_level = LevelFilter::ERROR.max(self.levels.default_level().unwrap_or(LevelFilter::OFF));
        for (_, level) in &self.levels {
            max_level = max_level.max(level);
        }
        let levels = self.levels.clone();
        filter_fn(move |metadata| is_enabled(&levels, metadata)).with_max_level_hint(max_level)
    }
}

fn is_enabled(levels: &Targets, metadata: &Metadata<'_>) -> bool {
    if !is_allowed(metadata.target()) {
        return false;
    }
    // The error level cannot be turned off. It carries the reason for a failed command in a JSON log, and the span
    // that names a line's view.
    *metadata.level() == Level::ERROR || levels.would_enable(metadata.target(), metadata.level())
}

fn is_allowed(target: &str) -> bool {
    let crate_name = target.split("::").next().unwrap_or(target);
    ALLOWED_TARGETS.contains(&crate_name)
}

fn parse(rust_log: &str) -> Result<Targets, ParseError> {
    // `Targets` would read an empty directive as the level `error`, and a space as part of a target's name.
    let directives: Vec<_> = rust_log.split(',').map(str::trim).filter(|directive| !directive.is_empty()).collect();
    if directives.is_empty() {
        return Ok(Targets::new());
    }
    directives.join(",").parse()
}
