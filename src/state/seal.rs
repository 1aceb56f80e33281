//! The seal: a checksum of sled's files, kept beside them.
//!
//! sled recovers from a crash, but damaged files can make it panic, abort, hang, or silently go back to an earlier
//! state. So it is given only files that are as it left them.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

/// Stands in for the checksum while sled has the files open. It is found again only if the process died meanwhile.
const IN_USE: [u8; 16] = *b"viewtide: in use";
/// A buffer of this size stays in the CPU's cache. Reading a whole file into fresh memory costs more than hashing it.
const READ_BYTES: usize = 64 << 10;

pub(super) struct Seal {
    folder: PathBuf,
    file: PathBuf,
}

impl Seal {
    pub(super) fn of(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), file: folder.with_extension("sum") }
    }

    /// Whether the files are as sled left them, so that it is safe to open them.
    pub(super) fn is_intact(&self) -> io::Result<bool> {
        match fs::read(&self.file) {
            Ok(seal) => Ok(seal == IN_USE || seal == self.checksum()?),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(cause),
        }
    }

    pub(super) fn mark_in_use(&self) -> io::Result<()> {
        self.write(IN_USE)
    }

    /// Call this only after sled has closed its files.
    pub(super) fn renew(&self) -> io::Result<()> {
        self.write(self.checksum()?)
    }

    /// A missing seal stays missing, so that the copy is trusted no more than the original.
    pub(super) fn copy_to(&self, other: &Self) -> io::Result<()> {
        match fs::read(&self.file) {
            Ok(seal) => fs::write(&other.file, seal),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(cause),
        }
    }

    /// Overwrites the file in place, so that it needs no free space and a kill leaves either the old seal or the new one.
    /// It is not flushed, because a lost seal costs only a rebuild.
    fn write(&self, seal: [u8; 16]) -> io::Result<()> {
        let mut file = File::options().write(true).create(true).truncate(false).open(&self.file)?;
        file.write_all(&seal)?;
        file.set_len(seal.len() as u64)
    }

    fn checksum(&self) -> io::Result<[u8; 16]> {
        let mut hasher = Xxh3::new();
        add_files(&self.folder, &mut hasher)?;
        Ok(hasher.digest128().to_le_bytes())
    }
}

fn add_files(folder: &Path, hasher: &mut Xxh3) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        if entry.file_type()?.is_dir() {
            add_files(&entry.path(), hasher)?;
        } else {
            hasher.update(entry.file_name().as_encoded_bytes());
            io::copy(&mut BufReader::with_capacity(READ_BYTES, File::open(entry.path())?), hasher)?;
        }
    }
    Ok(())
}
