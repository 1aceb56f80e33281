use std::fs;
use std::path::Path;

use jiff::Timestamp;

use crate::model::{Job, LedgerEntry};
use crate::state::StateDir;

fn bytes_in(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(files) => files.flatten().map(|file| bytes_in(&file.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

#[test]
fn the_ledger_and_its_folder_stay_bounded_over_hundreds_of_runs() {
    let dir = tempfile::tempdir().unwrap();
    let folder = StateDir::new(dir.path(), "t");
    let (store, mut largest) = (folder.lock("a test").unwrap(), 0);
    let jobs = vec![Job { sql: "x".repeat(100_000), ..Job::default() }; 3];
    for run in 0..300 {
        let started_at = Timestamp::from_second(run).unwrap();
        store.record(&LedgerEntry { started_at, jobs: jobs.clone(), ..LedgerEntry::default() }).unwrap();
        largest = largest.max(bytes_in(dir.path()));
    }
    let runs = folder.ledger(usize::MAX).unwrap();
    assert_eq!((runs.len(), runs[0].started_at.as_second()), (100, 299));
    assert!(largest < 8 << 20, "{largest} bytes");
}
