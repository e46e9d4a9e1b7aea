//! How much a commit changes, and in which functions.

use std::path::Path;

use anyhow::Result;
use git2::{Oid, Patch};

use super::patch::function_in;
use super::repo::Repo;
use crate::record::Pair;

/// The lines that one hunk adds and removes.
#[derive(Clone, Debug)]
pub struct ChangedLines {
    /// The function that git sees them in, or nothing.
    pub function: String,
    pub count: usize,
}

impl Repo {
    /// The hunks between two commits, in the files that `counts`.
    pub fn changed_lines(&self, commits: Pair<Oid>, counts: &dyn Fn(&Path) -> bool) -> Result<Vec<ChangedLines>> {
        let diff = self.diff(commits)?;
        let mut all = Vec::new();
        for (index, delta) in diff.deltas().enumerate().filter(|(_, delta)| delta.new_file().path().is_some_and(counts))
        {
            let mut known = self.changed_lines.borrow_mut();
            let blobs = Pair { older: delta.old_file().id(), newer: delta.new_file().id() };
            // A blob that the clone lacks has no hunks to show.
            let hunks =
                || Patch::from_diff(&diff, index).ok().flatten().map(|patch| hunks_of(&patch)).unwrap_or_default();
            all.extend_from_slice(known.entry(blobs).or_insert_with(hunks));
        }
        Ok(all)
    }

    /// Whether a path or a line that differs between two commits holds any of `texts`, which are in lower case.
    pub fn diff_holds(&self, commits: Pair<Oid>, texts: &[String]) -> Result<bool> {
        let holds = |bytes: &[u8]| {
            let line = String::from_utf8_lossy(bytes).to_lowercase();
            texts.iter().any(|text| line.contains(text))
        };
        let diff = self.diff(commits)?;
        for (index, delta) in diff.deltas().enumerate() {
            let mut is_held = delta.new_file().path_bytes().is_some_and(holds);
            if let Ok(Some(mut patch)) = Patch::from_diff(&diff, index) {
                is_held |= patch.to_buf().is_ok_and(|text| holds(&text));
            }
            if is_held {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn hunks_of(patch: &Patch<'_>) -> Vec<ChangedLines> {
    let hunks = (0..patch.num_hunks()).filter_map(|hunk| patch.hunk(hunk).ok());
    let changed = |(hunk, count): (git2::DiffHunk<'_>, usize)| ChangedLines {
        function: function_in(&String::from_utf8_lossy(hunk.header())).unwrap_or_default(),
        count,
    };
    hunks.map(changed).collect()
}
