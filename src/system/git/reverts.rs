//! Finds the commit that takes an earlier one back.

use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::Oid;

use super::repo::Repo;
use crate::record::Pair;

impl Repo {
    /// The place in `line` of the first commit that reverts `line[1]`, whose predecessor is `line[0]`.
    ///
    /// A revert says so in its message, or has the opposite diff. It is only a lead: what it does is for runs to show.
    pub fn first_revert(&self, line: &[Oid]) -> Result<Option<usize>> {
        let [before, original, ..] = *line else { return Ok(None) };
        let summary = String::from_utf8_lossy(self.find(original)?.summary_bytes().unwrap_or_default()).into_owned();
        let claims = [format!("reverts commit {original}"), format!("Revert \"{summary}\"")];
        let (opposite, Some(path)) = self.patch_id(original, before)? else { return Ok(None) };
        let mut blob = self.blob_at(original, &path)?;
        for index in 2..line.len() {
            let message = String::from_utf8_lossy(self.find(line[index])?.message_bytes()).into_owned();
            if claims.iter().any(|claim| message.contains(claim)) {
                return Ok(Some(index));
            }
            // Most commits leave the file alone, and that is far quicker to see than their diff.
            let earlier_blob = std::mem::replace(&mut blob, self.blob_at(line[index], &path)?);
            let changes_the_file = earlier_blob != blob;
            if changes_the_file && opposite.is_some() && self.patch_id(line[index - 1], line[index])?.0 == opposite {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// An id that is equal for diffs with the same lines, and one of the files that differ.
    /// There is no id if the clone lacks a file.
    fn patch_id(&self, from: Oid, to: Oid) -> Result<(Option<Oid>, Option<PathBuf>)> {
        let diff = self.diff(Pair { older: from, newer: to })?;
        let path = diff.deltas().find_map(|delta| delta.new_file().path().map(Path::to_owned));
        Ok((diff.patchid(None).ok(), path))
    }

    fn blob_at(&self, commit: Oid, path: &Path) -> Result<Option<Oid>> {
        Ok(self.find(commit)?.tree()?.get_path(path).ok().map(|entry| entry.id()))
    }
}
