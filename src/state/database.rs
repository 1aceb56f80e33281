//! sled, opened for one operation at a time so that other commands can read it during a run.

use std::fs::{self, File, TryLockError};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, SystemTime};

use backon::{BlockingRetryable, ExponentialBuilder};
use tempfile::TempDir;
use tracing::debug;

use super::seal::Seal;
use super::{compaction, privacy};

const SLED_FOLDER: &str = "sled";
const LOCK_FILE: &str = "sled.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) enum Failure {
    /// The files are no longer a database that can be trusted.
    Damaged,
    Disk(io::Error),
}

/// `None` if there is no database yet.
pub(super) fn read<T>(dir: &Path, operation: impl Fn(&sled::Db) -> sled::Result<T>) -> Result<Option<T>, Failure> {
    let exists = |name| dir.join(name).try_exists().map_err(Failure::Disk);
    // The database's folder is missing for a moment during a compaction, so only the lock's holder can be sure.
    if !exists(SLED_FOLDER)? && !exists(LOCK_FILE)? {
        return Ok(None);
    }
    let in_place = || {
        let _lock = lock_database(dir).map_err(Failure::Disk)?;
        if !exists(SLED_FOLDER)? {
            return Ok(None);
        }
        with_sealed_database(dir, &operation).map(Some)
    };
    match in_place() {
        Err(Failure::Disk(cause)) if is_read_only(&cause) => read_a_copy(dir, &operation).map(Some),
        outcome => outcome,
    }
}

/// When the database was last written. It is only good for comparing with an earlier answer.
pub(super) fn written_at(dir: &Path) -> Option<SystemTime> {
    fs::metadata(dir.join(LOCK_FILE)).ok()?.modified().ok()
}

fn is_read_only(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}

/// sled has no read-only mode: merely opening a database writes to it.
fn read_a_copy<T>(dir: &Path, operation: &impl Fn(&sled::Db) -> sled::Result<T>) -> Result<T, Failure> {
    let copy = copy_database(dir).map_err(Failure::Disk)?;
    with_sealed_database(copy.path(), operation)
}

fn copy_database(dir: &Path) -> io::Result<TempDir> {
    // A lock needs no permission to write. It keeps a run elsewhere from writing meanwhile.
    let lock = File::open(dir.join(LOCK_FILE)).ok();
    if let Some(lock) = &lock {
        wait_for_lock(lock)?;
    }
    let copy = privacy::temporary_folder()?;
    let original = dir.join(SLED_FOLDER);
    copy_files(&original, &copy.path().join(SLED_FOLDER))?;
    Seal::of(&original).copy_to(&Seal::of(&copy.path().join(SLED_FOLDER)))?;
    Ok(copy)
}

/// Unlike `fs::copy`, this does not carry a read-only mode over.
fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_files(&entry.path(), &target)?;
        } else {
            io::copy(&mut File::open(entry.path())?, &mut File::create(target)?)?;
        }
    }
    Ok(())
}

/// Applies the batch atomically and flushes it. A damaged database is replaced, since it is only a cache.
pub(super) fn write(dir: &Path, prepare: impl Fn(&sled::Db) -> sled::Result<sled::Batch>) -> io::Result<()> {
    let operation = |db: &sled::Db| {
        db.apply_batch(prepare(db)?)?;
        db.flush()?;
        // The write has succeeded, whatever becomes of the compaction.
        Ok(compaction::contents_if_bloated(db).ok().flatten())
    };
    let lock = lock_database(dir)?;
    // This is what `written_at` reports. If it fails, `serve` merely shows the write a minute later.
    let _ = lock.set_modified(SystemTime::now());
    let mut outcome = with_sealed_database(dir, &operation);
    if let Err(Failure::Damaged) = outcome {
        fs::remove_dir_all(dir.join(SLED_FOLDER))?;
        outcome = with_sealed_database(dir, &operation);
    }
    if let Some(contents) = outcome.map_err(failure_to_write)?
        && let Err(cause) = compact(dir, &contents)
    {
        debug!("the database in {} was not compacted: {cause}", dir.display());
    }
    Ok(())
}

fn compact(dir: &Path, contents: &sled::Batch) -> io::Result<()> {
    let fill = |db: &sled::Db| {
        db.apply_batch(contents.clone())?;
        db.flush()
    };
    compaction::replace(&dir.join(SLED_FOLDER), |fresh| {
        with_database(fresh, &fill).map_err(failure_to_write)?;
        wait_until_sled_has_closed(fresh)
    })?;
    privacy::restrict_contents(dir);
    Ok(())
}

fn failure_to_write(failure: Failure) -> io::Error {
    match failure {
        Failure::Damaged => io::Error::other("sled cannot write a new database"),
        Failure::Disk(cause) => cause,
    }
}

/// Checks the seal, runs the operation, and seals the files as sled has left them.
fn with_sealed_database<T>(dir: &Path, operation: &impl Fn(&sled::Db) -> sled::Result<T>) -> Result<T, Failure> {
    let folder = dir.join(SLED_FOLDER);
    let seal = Seal::of(&folder);
    if folder.exists() && !seal.is_intact().map_err(Failure::Disk)? {
        return Err(Failure::Damaged);
    }
    seal.mark_in_use().map_err(Failure::Disk)?;
    remove_unfinished_snapshots(&folder);
    let value = with_database(&folder, operation)?;
    wait_until_sled_has_closed(&folder).map_err(Failure::Disk)?;
    seal.renew().map_err(Failure::Disk)?;
    privacy::restrict_contents(dir);
    Ok(value)
}

fn with_database<T>(folder: &Path, operation: &impl Fn(&sled::Db) -> sled::Result<T>) -> Result<T, Failure> {
    let config = sled::Config::new().path(folder).flush_every_ms(None).cache_capacity(1 << 20);
    // The seal cannot vouch for files that were open during a crash, and sled panics on some kinds of damage.
    match catch_unwind(AssertUnwindSafe(|| operation(&config.open()?))) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(cause))) if !is_sign_of_damage(&cause) => Err(Failure::Disk(cause)),
        Ok(Err(_)) | Err(_) => Err(Failure::Damaged),
    }
}

/// A kill or a full disk can leave a snapshot half written. sled would pick it as the newest, and find it corrupt.
fn remove_unfinished_snapshots(folder: &Path) {
    let Ok(files) = fs::read_dir(folder) else { return };
    for file in files.flatten() {
        let path = file.path();
        if path.extension().is_some_and(|extension| extension == "generating") {
            let _ = fs::remove_file(path);
        }
    }
}

/// sled reports some damage as an I/O error, of one of these kinds.
fn is_sign_of_damage(cause: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, InvalidInput, NotFound, Other, UnexpectedEof};
    matches!(cause.kind(), InvalidData | InvalidInput | NotFound | Other | UnexpectedEof)
}

/// sled fails at once if another process has it open, so processes queue on a lock of our own.
fn lock_database(dir: &Path) -> io::Result<File> {
    let lock = File::options().create(true).append(true).open(dir.join(LOCK_FILE))?;
    wait_for_lock(&lock)?;
    let folder = dir.join(SLED_FOLDER);
    compaction::undo_unfinished_replacement(&folder)?;
    wait_until_sled_has_closed(&folder)?;
    Ok(lock)
}

/// sled's threads release its own lock a moment after the database is dropped.
fn wait_until_sled_has_closed(folder: &Path) -> io::Result<()> {
    let Ok(data) = File::open(folder.join("db")) else { return Ok(()) };
    wait_for_lock(&data)?;
    data.unlock()
}

fn wait_for_lock(file: &File) -> io::Result<()> {
    let delays = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(1))
        .with_max_delay(Duration::from_millis(50))
        .with_total_delay(Some(LOCK_TIMEOUT))
        .without_max_times();
    let try_lock = || file.try_lock();
    match try_lock.retry(delays).when(|error| matches!(error, TryLockError::WouldBlock)).call() {
        Ok(()) => Ok(()),
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::other("another viewtide process is stuck with the database open"))
        }
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}
