//! What an operator can ask of one run.

/// The flags of `sync`. The default is an ordinary run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// Pull every row.
    pub full: bool,
    /// Take a census, even if `census_every` would skip it.
    pub census: bool,
    /// Send every row, changed or not.
    pub resend: bool,
    /// Send these keys' rows, changed or not. The keys are as typed.
    pub resend_keys: Vec<String>,
    /// A cursor, as typed, to move the watermark back to.
    pub from: Option<String>,
    /// Releases the deletes that the guard would hold, if there are at most this many.
    pub allow_deletes: Option<u64>,
    /// Send the updates that the update guard would hold.
    pub allow_updates: bool,
    /// The id of the hold whose keys may be deleted.
    pub release: Option<String>,
    /// Take over the records of another producer or source.
    pub adopt: bool,
    /// The keys that `verify` found drifted, if this run is its repair.
    pub repair: Option<Vec<DriftedKey>>,
}

impl Options {
    /// Whether these flags concern keys that a window need not contain.
    pub(crate) fn needs_census(&self) -> bool {
        let approves_deletes = self.allow_deletes.is_some() || self.release.is_some();
        self.census || self.adopt || self.from.is_some() || approves_deletes || self.names_keys()
    }

    /// Whether a run with these flags may read rows that a run without them would not.
    pub(crate) fn reads_more_rows(&self) -> bool {
        self.full || self.resend || self.census || self.adopt || self.from.is_some() || self.names_keys()
    }

    fn names_keys(&self) -> bool {
        !self.resend_keys.is_empty() || self.repair.is_some()
    }
}

/// A key whose record on the topic does not match the view.
#[derive(Clone, Debug)]
pub(crate) struct DriftedKey {
    pub key: Vec<u8>,
    /// Whether the topic has a live record for it.
    pub on_topic: bool,
}
