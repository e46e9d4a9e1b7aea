//! What a commit changed, and a tree with that change taken back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use git2::{Diff, DiffOptions, MergeFileInput, ObjectType, Oid, Patch};

use super::repo::Repo;
use super::snapshot::{Content, Entry, Snapshot};
use crate::record::{Pair, one_line};

/// A vendored library's update is no more telling for listing all its files.
const MOST_FILES: usize = 200;

impl Repo {
    pub(super) fn diff(&self, Pair { older, newer }: Pair<Oid>) -> Result<Diff<'_>> {
        let (older, newer) = (self.find(older)?.tree()?, self.find(newer)?.tree()?);
        Ok(self.inner.diff_tree_to_tree(Some(&older), Some(&newer), Some(DiffOptions::new().context_lines(0)))?)
    }

    /// The files that differ, each with the functions that git sees the changes in.
    pub fn touched(&self, commits: Pair<Oid>) -> Result<BTreeMap<String, BTreeSet<String>>> {
        let diff = self.diff(commits)?;
        let mut files = BTreeMap::new();
        for (index, delta) in diff.deltas().enumerate().take(MOST_FILES) {
            // A blob that the clone lacks has no hunks to show.
            let patch = Patch::from_diff(&diff, index).ok().flatten();
            let hunks = patch.iter().flat_map(|patch| (0..patch.num_hunks()).filter_map(|hunk| patch.hunk(hunk).ok()));
            let functions =
                hunks.filter_map(|(hunk, _)| function_in(&String::from_utf8_lossy(hunk.header()))).collect();
            files.insert(
                one_line(&String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default())),
                functions,
            );
        }
        Ok(files)
    }

    /// `onto` without the change between `commits`, or else the files that conflict. Nothing is written.
    pub fn revert(&self, commits: Pair<Oid>, onto: Oid) -> Result<Result<Snapshot, Vec<PathBuf>>> {
        let (before, after, mut reverted) =
            (self.snapshot(commits.older)?, self.snapshot(commits.newer)?, self.snapshot(onto)?);
        let mut conflicts = Vec::new();
        for path in self.diff(commits)?.deltas().filter_map(|delta| delta.new_file().path()) {
            let [wanted, base, current] = [&before, &after, &reverted].map(|snapshot| self.entry(snapshot, path));
            let entry = match (base, current, wanted) {
                (base, current, wanted) if current == base || current == wanted => Some(wanted),
                (Some(base), Some(current), Some(wanted)) => self.merge([base, current, wanted])?.map(Some),
                _ => None,
            };
            match entry {
                Some(entry) => reverted.edit(path, entry),
                None => conflicts.push(path.to_owned()),
            }
        }
        Ok(if conflicts.is_empty() { Ok(reverted) } else { Err(conflicts) })
    }

    /// A three-way merge of an ancestor and two versions, if it is clean.
    fn merge(&self, entries: [Entry; 3]) -> Result<Option<Entry>> {
        let [Some(base), Some(ours), Some(theirs)] =
            entries.each_ref().map(|entry| entry.read(&self.inner).ok().flatten())
        else {
            return Ok(None);
        };
        let [base, ours, theirs] = [&base, &ours, &theirs].map(|bytes| {
            let mut input = MergeFileInput::new();
            input.content(bytes);
            input
        });
        let merged = git2::merge_file(&base, &ours, &theirs, None)?;
        if !merged.is_automergeable() {
            return Ok(None);
        }
        let id = Oid::hash_object(ObjectType::Blob, merged.content())?;
        Ok(Some(Entry { id, mode: entries[1].mode, content: Content::InMemory(merged.content().into()) }))
    }
}

/// `@@ -1 +1 @@ static void ggml_compute(...` gives `ggml_compute`.
pub(super) fn function_in(hunk_header: &str) -> Option<String> {
    function_named_in(hunk_header.splitn(3, "@@").nth(2)?)
}

/// The name before the first bracket of a line of code.
pub(super) fn function_named_in(line: &str) -> Option<String> {
    let (before_arguments, _) = line.split_once('(')?;
    let name = before_arguments.trim_end().rsplit(|c: char| !c.is_alphanumeric() && !"_:~".contains(c)).next()?;
    (!name.is_empty()).then(|| name.to_owned())
}
