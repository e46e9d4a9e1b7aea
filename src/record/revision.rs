//! What was measured: a commit, an edited tree, a prebuilt program, a folder, or a name in an imported file.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Pair;

/// All that is known of a revision without building it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RevisionInfo {
    /// The full hash, or a name where there is no commit.
    pub id: String,
    #[serde(default)]
    pub(crate) kind: RevisionKind,
    /// Orders rows: the number of first-parent ancestors, or a build number.
    pub(crate) position: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) date: Option<Timestamp>,
    /// The first line of the commit's message, or nothing.
    #[serde(default)]
    pub subject: String,
    /// The name of the commit's author, or nothing.
    #[serde(default)]
    pub author: String,
}

/// Where a revision's files came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RevisionKind {
    #[default]
    Commit,
    /// A tree that is in no commit. Its id ends in a digest of the edits.
    Edited { base: String, why: Edit },
    /// A tree whose submodule at `path` has been moved to `commit`, which the subject and the author describe.
    Moved { path: String, commit: String },
    /// The fingerprint tells apart two programs that had the same name.
    Prebuilt { fingerprint: String },
    /// A folder that is in no repository, under the label that it had at the time.
    Folder,
    /// A name in an imported file, which no repository knew.
    Imported,
}

/// Why a tree differs from its commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Worktree,
    Revert,
    /// It has some hunks of a diff, and is tried in a search for those that keep a change.
    Part,
    /// It has the hunks that such a search ended with.
    Patch,
}

impl Pair<&RevisionInfo> {
    /// Whether the range between these ends holds all of that between the ends `inner`.
    pub(crate) fn covers(self, inner: Pair<&RevisionInfo>) -> bool {
        self.older.position <= inner.older.position && inner.newer.position <= self.newer.position
    }
}

impl RevisionInfo {
    /// `base` with edits, which `digest` names and `what` describes.
    pub(crate) fn edited(base: &Self, why: Edit, digest: &str, what: &str) -> Self {
        let prefix = match why {
            Edit::Worktree => "worktree",
            Edit::Revert => "revert",
            Edit::Part => "part",
            Edit::Patch => "patch",
        };
        Self {
            id: format!("{prefix}-{digest:.12}"),
            kind: RevisionKind::Edited { base: base.id.clone(), why },
            position: base.position + 1,
            subject: format!("{} with {what}", base.short()),
            ..Self::default()
        }
    }

    /// `base` with its submodule at `path` moved to `commit`.
    pub(crate) fn with_submodule(base: &Self, path: &str, commit: Self) -> Self {
        Self {
            id: format!("{}+{}", base.short(), commit.short()),
            kind: RevisionKind::Moved { path: path.to_owned(), commit: commit.id },
            position: base.position,
            ..commit
        }
    }

    /// The path of the submodule that was moved, and its commit there.
    pub(crate) fn in_submodule(&self) -> Option<(&str, Self)> {
        let RevisionKind::Moved { path, commit } = &self.kind else { return None };
        Some((path, Self { id: commit.clone(), kind: RevisionKind::Commit, position: 0, ..self.clone() }))
    }

    /// The first nine digits of a hash, or any other name whole.
    pub fn short(&self) -> &str {
        short(&self.id)
    }

    /// Whether it is a release or another program that llamatrack did not build.
    pub(crate) fn is_prebuilt(&self) -> bool {
        matches!(self.kind, RevisionKind::Prebuilt { .. })
    }

    pub(crate) fn is_edited(&self) -> bool {
        matches!(self.kind, RevisionKind::Edited { .. } | RevisionKind::Moved { .. })
    }

    /// Whether it has only some hunks of a diff, and so is of no interest outside its explanation.
    pub(crate) fn is_part(&self) -> bool {
        matches!(self.kind, RevisionKind::Edited { why: Edit::Part | Edit::Patch, .. })
    }

    /// Whether both name the same files. Importing a commit may have left out its date and subject.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (RevisionKind::Prebuilt { fingerprint: own }, RevisionKind::Prebuilt { fingerprint }) => {
                self.id == other.id && own == fingerprint
            }
            _ => self.id == other.id,
        }
    }

    /// The number that a squashed or merged pull request leaves in the subject.
    pub(crate) fn pull_request(&self) -> Option<u64> {
        let digits = match self.subject.strip_prefix("Merge pull request #") {
            Some(rest) => rest.split(' ').next()?,
            None => self.subject.trim_end().strip_suffix(')')?.rsplit_once("(#")?.1,
        };
        digits.parse().ok()
    }
}

impl fmt::Display for RevisionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.short(), self.subject).trim_end())
    }
}

/// Abbreviates a hash and leaves any other name whole.
pub fn short(id: &str) -> &str {
    let is_hash = id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hash { &id[..9] } else { id }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pull_request_is_the_last_number_of_a_squash_or_the_first_of_a_merge() {
        let number = |subject: &str| RevisionInfo { subject: subject.into(), ..Default::default() }.pull_request();
        assert_eq!(number("Revert \"x (#12)\" (#454)"), Some(454));
        assert_eq!(number("Merge pull request #7 from a/b"), Some(7));
        assert_eq!(number("Fix #12 (again)"), None);
    }
}
