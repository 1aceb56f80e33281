//! The folder that holds a mirror's files, and what may be done to it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::layering::Layering;
use super::manifest::FILE_PREFIX;
use crate::model::Error;
use crate::state::fault::disk_error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::state) enum Access {
    /// A run may be changing the folder.
    ReadOnly,
    /// The folder is a dry run's own, so nothing needs to be flushed.
    Scratch,
    /// This process holds the run lock.
    Locked,
}

#[derive(Clone, Debug)]
pub(in crate::state) struct Folder {
    pub path: PathBuf,
    pub access: Access,
    pub layering: Layering,
}

impl Folder {
    /// Turns a failure to read or write the mirror into an error. A damaged mirror is also deleted, because a run that
    /// reads only some blocks would otherwise not notice that it has to rebuild.
    pub(super) fn discard_if_damaged(&self, cause: io::Error) -> Error {
        use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
        if !matches!(cause.kind(), InvalidData | NotFound | UnexpectedEof) {
            return disk_error(&self.path, cause);
        }
        if self.access != Access::ReadOnly {
            self.remove_mirror_files_but(&HashSet::new());
        }
        if self.access == Access::Locked {
            return Error::unavailable(format!("the mirror in {} is damaged", self.path.display()))
                .remedy("nothing is lost: the next run rebuilds it from the topic; check the disk");
        }
        Error::unavailable("the mirror is damaged, or a run has just replaced it")
            .remedy("try again; `viewtide sync --census` rebuilds a damaged mirror")
    }

    /// Errors are ignored, since a leftover file costs only space.
    pub(super) fn remove_mirror_files_but(&self, kept: &HashSet<String>) {
        let Ok(files) = fs::read_dir(&self.path) else { return };
        for file in files.flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if name.starts_with(FILE_PREFIX) && !kept.contains(&name) {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    pub(super) fn flush(&self, file: &File) -> io::Result<()> {
        if self.access == Access::Locked { file.sync_all() } else { Ok(()) }
    }
}

/// The files of a generation that is being written. Unless they are kept, dropping this deletes them.
#[derive(Default)]
pub(super) struct NewFiles(Vec<PathBuf>);

impl NewFiles {
    pub(super) fn create(&mut self, path: PathBuf) -> io::Result<File> {
        // In a dry run's folder, a leftover of this name could be a link to the real state.
        let _ = fs::remove_file(&path);
        let file = File::create_new(&path)?;
        self.0.push(path);
        Ok(file)
    }

    pub(super) fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        for path in &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}
