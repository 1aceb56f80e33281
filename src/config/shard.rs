//! Dividing the views among machines.

use std::collections::BTreeSet;
use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_64;

use super::group::Group;
use crate::model::{Error, Result, View};

/// `I/N`, with I from 0 to N-1 like the completion index of a Kubernetes job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// Only one name is hashed, the topic's or a group's, so adding a view moves no other view. The hash must never
    /// change, because machines that run different versions have to agree.
    pub(super) fn owns(self, view: &View, groups: &[Group]) -> bool {
        let name = first_linked_group(view, groups).unwrap_or(&view.topic.name);
        xxh3_64(name.as_bytes()) % self.count == self.index
    }
}

/// Groups that have a view in common must share a shard too, so all of them go by the name that sorts first.
fn first_linked_group<'a>(view: &View, groups: &'a [Group]) -> Option<&'a str> {
    let mut linked = BTreeSet::new();
    let mut to_visit = vec![&view.name];
    while let Some(member) = to_visit.pop() {
        for group in groups.iter().filter(|group| group.views.contains(member)) {
            if linked.insert(group.name.as_str()) {
                to_visit.extend(&group.views);
            }
        }
    }
    linked.first().copied()
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((index, count)) = text.split_once('/')
            && let Ok(index) = index.trim().parse::<u64>()
            && let Ok(count) = count.trim().parse::<u64>()
            && index < count
        {
            return Ok(Self { index, count });
        }
        Err(Error::config(format!("{text} is not a shard"))
            .remedy("write I/N with I from 0 to N-1: three machines take 0/3, 1/3 and 2/3"))
    }
}
