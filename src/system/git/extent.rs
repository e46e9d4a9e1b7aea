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

    /// The diff between two commits in the files that `counts`, with their paths and without unchanged lines.
    pub fn diff_text(&self, commits: Pair<Oid>, counts: &dyn Fn(&Path) -> bool) -> Result<String> {
        let diff = self.diff(commits)?;
        let mut text = String::new();
        for (index, delta) in diff.deltas().enumerate() {
            let Some(path) = delta.new_file().path().filter(|path| counts(path)) else { continue };
            text += &format!("{}\n", path.display());
            // A blob that the clone lacks has no lines to show.
            if let Ok(Some(mut patch)) = Patch::from_diff(&diff, index) {
                text.extend(patch.to_buf().as_deref().map(String::from_utf8_lossy));
            }
        }
        Ok(text)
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
