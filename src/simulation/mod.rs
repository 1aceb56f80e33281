//! Runs the real sync code through random histories over an in-memory source and log, with real mirror files.
//!
//! `VIEWTIDE_SIM_HISTORIES` sets how many, and `VIEWTIDE_SIM_SEED` the first one's seed. A failure prints its seed
//! and the events that led to it.

mod attempt;
mod audit;
mod change_judge;
mod evidence;
mod history;
mod judge;
mod log;
mod operator;
mod registry;
mod result;
mod scenarios;
mod table;
mod world;

use std::panic::{catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use self::world::Tally;

const THREADS: u64 = 2;

/// A simulation that never gets into these situations would pass without proving anything.
const MUST_HAPPEN: &[&str] = &[
    "drifted keys repaired",
    "pending changes verified",
    "holds released by id",
    "adoptions that held deletes",
    "runs stopped by a source that is no longer ready",
    "runs judged",
    "crashes",
    "commits of unknown outcome",
    "commits refused to a fenced run",
    "changes between census and pull",
    "rebuilds",
    "tail replays",
    "runs with stragglers",
    "runs that held deletes",
    "runs that skipped rows",
    "refusals",
    "tombstones expired",
    "tombstones",
    "upserts",
    "change records",
    "runs without a census",
    "runs that held updates",
    "runs that found a damaged block",
    "results read twice",
    "crashes in the conversion of format 1",
    "crashes in a merge of deltas",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

#[test]
fn every_history_converges_with_each_change_sent_once() {
    let first_seed = setting("VIEWTIDE_SIM_SEED", 1);
    let histories = setting("VIEWTIDE_SIM_HISTORIES", 2000);
    let end_seed = first_seed + histories;
    let next_seed = AtomicU64::new(first_seed);
    let tally = Mutex::new(Tally::new());
    let play_until_done = || {
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= end_seed {
                return;
            }
            let counts = catch_unwind(|| history::play(seed)).unwrap_or_else(|failure| {
                // The other threads stop too, so that only one story is printed.
                next_seed.store(end_seed, Ordering::Relaxed);
                resume_unwind(failure)
            });
            for (what, count) in counts {
                *tally.lock().unwrap().entry(what).or_default() += count;
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(play_until_done);
        }
    });

    let tally = tally.into_inner().unwrap();
    println!("{histories} histories from seed {first_seed}: {tally:#?}");
    for &what in MUST_HAPPEN {
        assert!(histories < 200 || tally.contains_key(what), "no history had {what}");
    }
}
