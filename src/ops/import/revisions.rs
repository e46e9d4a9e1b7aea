//! Says which imported runs are of one revision, and in what order the revisions come.

use std::collections::HashMap;

use super::found::{Found, ImportedFile, Role};

/// Says which revision a run is of. It is equal for runs of one revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    Named(&'a str),
    /// Nothing names it, so all that is known is the table or the log that it stands in.
    Unnamed {
        file: usize,
        line: usize,
    },
}

impl<'a> Key<'a> {
    /// `file` is the index of the run's file.
    pub fn of(file: usize, run: &'a Found) -> Self {
        match &run.commit {
            Some(commit) => Self::Named(commit),
            None => Self::Unnamed { file, line: run.source_line() },
        }
    }
}

/// What the order of revisions rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    BuildNumbers,
    /// Words such as `before` and `after`, or versions.
    Captions,
    /// Nothing says which is older, so they stay as they were written.
    Files,
}

/// What the runs of a revision say of its age.
#[derive(Clone, Copy, Default)]
struct Age<'a> {
    first_seen: usize,
    build_number: Option<u64>,
    role: Option<Role>,
    version: Option<&'a [u64]>,
}

/// The ages of the revisions in some files.
pub struct Ages<'a>(HashMap<Key<'a>, Age<'a>>);

impl<'a> Ages<'a> {
    pub fn of(runs: impl Iterator<Item = (Key<'a>, &'a Found)>) -> Self {
        let mut ages: HashMap<Key<'a>, Age<'a>> = HashMap::new();
        for (first_seen, (key, run)) in runs.enumerate() {
            let age = ages.entry(key).or_insert(Age { first_seen, ..Age::default() });
            if let Some(source) = &run.source {
                age.build_number = age.build_number.or(source.build_number);
                age.version = age.version.or(source.version.as_deref());
                age.role = age.role.or(source.role);
            }
        }
        Self(ages)
    }

    /// All revisions, oldest first.
    pub fn oldest_first(&self) -> Vec<Key<'a>> {
        let mut keys: Vec<Key<'a>> = self.0.keys().copied().collect();
        self.sort(&mut keys);
        keys
    }

    /// Puts `keys` oldest first, by the best evidence that all of them have.
    pub fn sort(&self, keys: &mut [Key<'a>]) -> Basis {
        let age = |key: &Key<'a>| self.0.get(key).copied().unwrap_or_default();
        keys.sort_by_cached_key(|key| age(key).first_seen);
        let has_role = |role: Role| keys.iter().any(|key| age(key).role == Some(role));
        let is_one_of_two_marked = keys.len() == 2 && keys.iter().filter(|key| age(key).role.is_some()).count() == 1;
        let are_all_marked = keys.iter().all(|key| age(key).role.is_some());
        if keys.iter().all(|key| age(key).build_number.is_some()) {
            keys.sort_by_key(|key| age(key).build_number);
            Basis::BuildNumbers
        } else if keys.iter().all(|key| age(key).version.is_some()) {
            keys.sort_by_key(|key| age(key).version);
            Basis::Captions
        } else if is_one_of_two_marked || (are_all_marked && has_role(Role::Before) && has_role(Role::After)) {
            keys.sort_by_key(|key| match age(key).role {
                Some(Role::Before) => 0,
                None => 1,
                Some(Role::After) => 2,
            });
            Basis::Captions
        } else {
            Basis::Files
        }
    }
}

/// Every run of `files`, with its revision.
pub fn keyed(files: &[ImportedFile]) -> impl Iterator<Item = (Key<'_>, &Found)> {
    files.iter().enumerate().flat_map(|(index, file)| file.runs.iter().map(move |run| (Key::of(index, run), run)))
}
