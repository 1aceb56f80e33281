//! One topic's folder: its run lock, its checkpoint and its ledger.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};

use serde::Serialize;

use super::checkpoint::Checkpoint;
use super::database::{self, Failure};
use super::fault::disk_error;
use super::mirror::{Access, Folder, Layering, Mirror};
use super::stored::{CHECKPOINT_KEY, NOTE_PREFIX, decode, encode};
use super::{ledger, privacy};
use crate::model::{Error, LedgerEntry, Result};

/// The outcome of loading a checkpoint.
pub(crate) enum Loaded {
    Missing,
    /// It is damaged, or in a format that this version does not know.
    Unreadable,
    Found(Box<Checkpoint>),
}

impl Loaded {
    pub(crate) fn checkpoint(&self) -> Option<&Checkpoint> {
        match self {
            Self::Found(checkpoint) => Some(checkpoint),
            Self::Missing | Self::Unreadable => None,
        }
    }

    pub(super) fn decode(bytes: Option<&[u8]>) -> Self {
        let Some(bytes) = bytes else { return Self::Missing };
        decode(bytes).map_or(Self::Unreadable, Self::Found)
    }
}

/// A topic's folder, as any command may use it, even while a run holds its lock.
#[derive(Clone)]
pub(crate) struct StateDir {
    dir: PathBuf,
}

impl StateDir {
    pub(crate) fn new(state_dir: &Path, topic: &str) -> Self {
        Self { dir: state_dir.join(topic) }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn load(&self) -> Result<Loaded> {
        match database::read(&self.dir, |db| db.get(CHECKPOINT_KEY)) {
            Ok(bytes) => Ok(Loaded::decode(bytes.flatten().as_deref())),
            Err(Failure::Damaged) => Ok(Loaded::Unreadable),
            Err(Failure::Disk(cause)) => Err(self.error(cause)),
        }
    }

    /// The checkpoint's mirror, for reading. `None` if its manifest is missing or damaged.
    pub(crate) fn mirror(&self, checkpoint: &Checkpoint) -> Option<Mirror> {
        let folder = Folder { path: self.dir.clone(), access: Access::ReadOnly, layering: Layering::default() };
        Mirror::open(folder, checkpoint.mirror)
    }

    /// The newest runs, newest first.
    pub(crate) fn ledger(&self, runs: usize) -> Result<Vec<LedgerEntry>> {
        let recorded = self.read(|db| ledger::newest(db, runs))?.unwrap_or_default();
        Ok(recorded.into_iter().map(|run| run.entry).collect())
    }

    /// Keeps a small value beside the checkpoint, under a name of its own.
    pub(crate) fn put_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let bytes = encode(value).map_err(|cause| self.error(cause))?;
        self.write(|_| {
            let mut batch = sled::Batch::default();
            batch.insert(format!("{NOTE_PREFIX}{name}").as_str(), bytes.as_slice());
            Ok(batch)
        })
    }

    /// Takes the run lock, or fails with the name of its holder.
    pub(crate) fn lock(&self, holder: &str) -> Result<Store> {
        let to_error = |cause| self.error(cause);
        let path = self.dir.join("run.lock");
        privacy::create_folder(&self.dir).map_err(to_error)?;
        let mut lock = File::options().create(true).append(true).open(&path).map_err(to_error)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(self.error(cause)),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::unavailable(format!("another run is using {}", self.dir.display()))
                    .detail(format!("it is held by {}", fs::read_to_string(&path).unwrap_or_default()))
                    .remedy("wait for that run to end; the lock is released when its process ends"));
            }
        }
        lock.set_len(0).map_err(to_error)?;
        lock.write_all(holder.as_bytes()).map_err(to_error)?;
        Ok(Store { folder: self.clone(), lock: Some(lock), layering: Layering::default() })
    }

    /// Gives a dry run a store of its own in `scratch`: a copy of the checkpoint, and links to the mirror's files. A run
    /// never changes such a file, so the links are as good as copies until a real run deletes what they point to.
    pub(crate) fn link_into(&self, scratch: &Path) -> Result<Store> {
        let store = Store::scratch(scratch);
        let Loaded::Found(checkpoint) = self.load()? else { return Ok(store) };
        let dir = path::absolute(&self.dir).map_err(|cause| self.error(cause))?;
        for name in self.mirror(&checkpoint).iter().flat_map(Mirror::file_names) {
            symlink(dir.join(&name), scratch.join(&name)).map_err(|cause| disk_error(scratch, cause))?;
        }
        store.write_checkpoint(Some(&checkpoint), None)?;
        Ok(store)
    }

    /// `None` if the database is missing or damaged.
    fn read<T>(&self, operation: impl Fn(&sled::Db) -> sled::Result<T>) -> Result<Option<T>> {
        match database::read(&self.dir, operation) {
            Ok(value) => Ok(value),
            Err(Failure::Damaged) => Ok(None),
            Err(Failure::Disk(cause)) => Err(self.error(cause)),
        }
    }

    fn write(&self, prepare: impl Fn(&sled::Db) -> sled::Result<sled::Batch>) -> Result<()> {
        privacy::create_folder(&self.dir).map_err(|cause| self.error(cause))?;
        database::write(&self.dir, prepare).map_err(|cause| self.error(cause))
    }

    fn error(&self, cause: io::Error) -> Error {
        disk_error(&self.dir, cause)
    }
}

/// A topic's folder, as the one run that may change it sees it.
pub(crate) struct Store {
    folder: StateDir,
    /// `None` for a scratch store.
    lock: Option<File>,
    layering: Layering,
}

impl Store {
    /// A store for a dry run or the simulation. The checkpoint is a plain file, nothing is flushed, and there is no
    /// ledger.
    pub(crate) fn scratch(dir: &Path) -> Self {
        Self { folder: StateDir { dir: dir.to_owned() }, lock: None, layering: Layering::default() }
    }

    #[cfg(test)]
    pub(crate) fn with_layering(self, layering: Layering) -> Self {
        Self { layering, ..self }
    }

    pub(crate) fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn load(&self) -> Result<Loaded> {
        if self.is_durable() {
            return self.folder.load();
        }
        let bytes = fs::read(self.dir().join(CHECKPOINT_KEY)).ok();
        Ok(Loaded::decode(bytes.as_deref()))
    }

    /// The checkpoint's mirror. `None` if its manifest is missing or damaged.
    pub(crate) fn mirror(&self, checkpoint: &Checkpoint) -> Option<Mirror> {
        Mirror::open(self.mirror_folder(), checkpoint.mirror)
    }

    pub(crate) fn empty_mirror(&self) -> Mirror {
        Mirror::empty(self.mirror_folder())
    }

    /// Stores the checkpoint and the run's ledger entry in one flushed write, and then deletes the older mirrors.
    pub(crate) fn save(&self, checkpoint: &Checkpoint, mirror: &Mirror, entry: Option<&LedgerEntry>) -> Result<()> {
        self.write_checkpoint(Some(checkpoint), entry)?;
        mirror.remove_other_generations();
        Ok(())
    }

    /// Deletes the checkpoint and the mirror. The ledger stays.
    pub(crate) fn invalidate(&self) -> Result<()> {
        self.write_checkpoint(None, None)?;
        self.empty_mirror().remove_other_generations();
        Ok(())
    }

    /// Adds a run to the ledger, or replaces its entry.
    pub(crate) fn record(&self, entry: &LedgerEntry) -> Result<()> {
        if !self.is_durable() {
            return Ok(());
        }
        self.folder.write(|db| ledger::batch(db, entry))
    }

    fn mirror_folder(&self) -> Folder {
        let access = if self.is_durable() { Access::Locked } else { Access::Scratch };
        Folder { path: self.dir().to_owned(), access, layering: self.layering }
    }

    fn is_durable(&self) -> bool {
        self.lock.is_some()
    }

    fn write_checkpoint(&self, checkpoint: Option<&Checkpoint>, entry: Option<&LedgerEntry>) -> Result<()> {
        let to_error = |cause| self.folder.error(cause);
        let bytes = checkpoint.map(encode).transpose().map_err(to_error)?;
        if !self.is_durable() {
            return fs::write(self.dir().join(CHECKPOINT_KEY), bytes.unwrap_or_default()).map_err(to_error);
        }
        self.folder.write(|db| {
            let mut batch = match entry {
                Some(entry) => ledger::batch(db, entry)?,
                None => sled::Batch::default(),
            };
            match &bytes {
                Some(bytes) => batch.insert(CHECKPOINT_KEY, bytes.as_slice()),
                None => batch.remove(CHECKPOINT_KEY),
            }
            Ok(batch)
        })
    }
}
