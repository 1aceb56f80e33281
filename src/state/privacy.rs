//! Keeps the state private to its owner, since it holds keys, and errors that quote them.
//!
//! A topic's folder is closed to others before anything is written into it. The files get their modes afterwards,
//! because sled creates its own, and the umask belongs to the program that embeds this library.

use std::fs::{self, DirBuilder, DirEntry, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;
use tracing::{debug, warn};

const FOLDER_MODE: u32 = 0o700;
const GROUP_AND_OTHERS: u32 = 0o077;
/// Marks a folder that is meant for everyone, such as `/tmp`.
const STICKY_BIT: u32 = 0o1000;

/// A folder in `TMPDIR` for a copy of the state. It is deleted when it is dropped.
pub(crate) fn temporary_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("viewtide-").permissions(Permissions::from_mode(FOLDER_MODE)).tempdir()
}

/// Creates a topic's folder, or closes an existing one to others. The same goes for `state_dir`, unless it also holds
/// something else.
pub(super) fn create_folder(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(dir)?;
    // Some file systems have no modes, which is no reason to stop a run.
    if let Err(cause) = restrict(dir) {
        warn!("other users may be able to read the state in {}: {cause}", dir.display());
    }
    if let Some(state_dir) = dir.parent()
        && let Err(cause) = restrict_state_dir(state_dir)
    {
        debug!("`state_dir` keeps its mode, as a volume's root does: {cause}");
    }
    Ok(())
}

/// Closes everything in a topic's folder to others. A failure is harmless, since the folder itself is closed.
pub(super) fn restrict_contents(dir: &Path) {
    let Ok(entries) = fs::read_dir(dir) else { return };
    for entry in entries.flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        if !kind.is_symlink() {
            let _ = restrict(&entry.path());
        }
        if kind.is_dir() {
            restrict_contents(&entry.path());
        }
    }
}

fn restrict(path: &Path) -> io::Result<()> {
    let mode = fs::metadata(path)?.permissions().mode();
    if mode & GROUP_AND_OTHERS == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode & !GROUP_AND_OTHERS))
}

fn restrict_state_dir(state_dir: &Path) -> io::Result<()> {
    let mode = fs::metadata(state_dir)?.permissions().mode();
    if mode & GROUP_AND_OTHERS == 0 || mode & STICKY_BIT != 0 {
        return Ok(());
    }
    for entry in fs::read_dir(state_dir)? {
        if !is_topic_folder(&entry?) {
            return Ok(());
        }
    }
    restrict(state_dir)
}

/// An empty folder counts, because another view's run may have just created it.
fn is_topic_folder(entry: &DirEntry) -> bool {
    let path = entry.path();
    let is_empty = fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_none());
    is_empty || path.join("run.lock").exists() || path.join("sled.lock").exists()
}
