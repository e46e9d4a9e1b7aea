//! Applies the user's patch to a commit's files, in memory.

use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};
use git2::{ObjectType, Oid};

use super::repo::Repo;
use super::snapshot::{Content, Entry, FILE, Snapshot};

/// What a patch does to one file.
struct FileEdit<'p> {
    path: String,
    hunks: diffy::Patch<'p, str>,
    creates: bool,
    deletes: bool,
}

fn parse(text: &str) -> Result<Vec<FileEdit<'_>>> {
    let format = if text.contains("diff --git ") { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let mut edits = Vec::new();
    for file in PatchSet::parse(text, format) {
        let file = file?;
        let operation = file.operation();
        let (FileOperation::Create(path) | FileOperation::Delete(path) | FileOperation::Modify { modified: path, .. }) =
            operation
        else {
            bail!("it renames or copies a file");
        };
        let path = path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path).to_owned();
        ensure!(
            Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))),
            "{path} is outside the tree"
        );
        let hunks = file.patch().as_text().with_context(|| format!("{path} is a binary file"))?.clone();
        edits.push(FileEdit { path, hunks, creates: operation.is_create(), deletes: operation.is_delete() });
    }
    ensure!(!edits.is_empty(), "it changes no file");
    Ok(edits)
}

/// Fails, with the reason, if `text` is no patch that could be applied.
pub fn check_patch(text: &str) -> Result<()> {
    parse(text).map(drop)
}

impl Repo {
    /// `snapshot` with the whole of `patch`, if that applies. Its hunks may have moved, but their context must be there.
    pub fn patched(&self, snapshot: &Snapshot, patch: &str) -> Option<Snapshot> {
        let mut patched = snapshot.clone();
        for FileEdit { path, hunks, creates, deletes } in parse(patch).ok()? {
            let entry = self.entry(&patched, Path::new(&path));
            if creates != entry.is_none() {
                return None;
            }
            let before = if creates { Vec::new() } else { self.read(&patched, &path)? };
            let after = diffy::apply(&String::from_utf8(before).ok()?, &hunks).ok()?.into_bytes();
            let id = Oid::hash_object(ObjectType::Blob, &after).ok()?;
            let edited =
                Entry { id, mode: entry.map_or(FILE, |entry| entry.mode), content: Content::InMemory(after.into()) };
            patched.edit(Path::new(&path), (!deletes).then_some(edited));
        }
        Some(patched)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HUNK: &str = "@@ -1 +1 @@\n-a\n+b\n";

    #[test]
    fn a_patch_is_read_from_git_a_mail_or_plain_diff_and_stays_in_the_tree() {
        let of_git = format!("diff --git a/x.c b/x.c\nindex 1..2 100644\n--- a/x.c\n+++ b/x.c\n{HUNK}");
        let mail =
            format!("From 1 Mon Sep 17 00:00:00 2001\nSubject: mend\n\n---\n x.c | 2 +-\n\n{of_git}-- \n2.47.3\n");
        for text in [format!("--- x.c.orig\t2026-01-01\n+++ x.c\t2026-01-02\n{HUNK}"), of_git, mail] {
            assert_eq!(parse(&text).unwrap()[0].path, "x.c");
        }
        assert!(
            check_patch(&format!("--- a/../x.c\n+++ b/../x.c\n{HUNK}")).unwrap_err().to_string().contains("outside")
        );
        assert!(check_patch("just words\n").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn no_text_makes_it_panic(text in "(diff --git a/x b/x\n|--- a/x\n|\\+\\+\\+ b/x\n|@@ -[0-9],[0-9] \\+[0-9] @@\n|[-+ \\\\]é?\n){0,12}") {
            for edit in parse(&text).into_iter().flatten() {
                prop_assert!(!edit.path.starts_with('/'));
                let _ = diffy::apply("é\n\n", &edit.hunks);
            }
        }
    }
}
