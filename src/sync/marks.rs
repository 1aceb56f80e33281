//! `verify --repair` and `--resend --key` change what the mirror says about some keys, so that an ordinary run sends them.

use std::collections::BTreeSet;
use std::io;

use super::context::{Context, Stage};
use super::keys::KeyScheme;
use crate::model::{Error, MirrorEntry, Result, SourceVersion};
use crate::state::{Edit, ExternalSorter, Mirror, Payload};

#[derive(Clone, Copy)]
enum Mark {
    /// The topic has a live record for the key that is not what the mirror says.
    WrongRecord,
    /// The topic has no live record for the key.
    NoRecord,
    Resend,
}

impl Payload for Mark {
    fn write(&self, out: &mut Vec<u8>) {
        (*self as u8).write(out);
    }

    fn read(bytes: &mut &[u8]) -> io::Result<Self> {
        let mark = [Self::WrongRecord, Self::NoRecord, Self::Resend].get(usize::from(u8::read(bytes)?)).copied();
        mark.ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}

/// Returns the mirror with this run's marks applied, or `None` if the mirror is damaged.
pub(super) fn apply_marks(cx: &Context<'_>, mirror: &Mirror, keys: &KeyScheme) -> Result<Option<Mirror>> {
    let mut marks = ExternalSorter::new(cx.store.dir());
    let mut segments = BTreeSet::new();
    let mut add = |key: &[u8], mark| {
        let Some(id) = keys.id_of_record(key) else { return Ok(()) };
        segments.insert(id.segment);
        marks.push(id, mark, key)
    };
    for drifted in cx.options.repair.iter().flatten() {
        add(&drifted.key, if drifted.on_topic { Mark::WrongRecord } else { Mark::NoRecord })?;
    }
    for typed in &cx.options.resend_keys {
        add(&keys.codec.parse(typed)?, Mark::Resend)?;
    }
    if segments.is_empty() {
        return Ok(Some(mirror.clone()));
    }
    let is_touched = |segment| segments.contains(&segment);
    if !mirror.is_intact(is_touched) {
        return Ok(None);
    }

    let apply = |key: &[u8], old: Option<MirrorEntry>, mark| {
        let unconfirmed = MirrorEntry { version: SourceVersion::Unknown, ..old.unwrap_or_default() };
        match mark {
            Mark::NoRecord => Ok(Edit::Remove),
            Mark::WrongRecord => Ok(Edit::Amend(MirrorEntry { fingerprint: None, ..unconfirmed })),
            Mark::Resend if old.is_some() => Ok(Edit::Amend(MirrorEntry { resend_due: true, ..unconfirmed })),
            Mark::Resend => Err(unknown_key(&keys.codec.describe(key), &cx.view.name)),
        }
    };
    let progress = cx.merge_progress(Stage::Recover, marks.len());
    mirror.merge(marks, apply, |segment| is_touched(segment).then_some(false), progress).map(Some)
}

fn unknown_key(key: &str, view: &str) -> Error {
    Error::refused(format!("--key names {key}, which has no live record on the topic"))
        .summarized_as("--key names a key that has no live record on the topic")
        .remedy(format!("nothing was sent; `viewtide tail {view} --fold` lists the live keys"))
}
