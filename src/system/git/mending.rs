//! Applies the user's patch to a commit's files, in memory.

use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};
use git2::{ObjectType, Oid};

use super::repo::Repo;
use super::snapshot::{Content, Entry, FILE, Snapshot};

/// What a patch does to one file.
struct FileEdit<'p> {
    path: String,
    hunks: diffy::Patch<'p, [u8]>,
    creates: bool,
    deletes: bool,
}

fn parse(text: &[u8]) -> Result<Vec<FileEdit<'_>>> {
    let format = if text.contains_str("diff --git ") { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let mut edits = Vec::new();
    for file in PatchSet::parse_bytes(text, format) {
        let file = file?;
        let operation = file.operation();
        let (FileOperation::Create(path) | FileOperation::Delete(path) | FileOperation::Modify { modified: path, .. }) =
            operation
        else {
            bail!("it renames or copies a file");
        };
        let path = str::from_utf8(path).context("the name of a file is not UTF-8")?;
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

/// The patch in a file with these bytes, or the reason why there is none that could be applied.
/// Its lines are those of the files that it mends, in whatever encoding and with whatever ends.
pub fn read_patch(bytes: &[u8]) -> Result<Arc<[u8]>> {
    // PowerShell saves what a program prints as UTF-16.
    let mut text = match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.as_bytes().to_vec(),
        None => bytes.to_vec(),
    };
    if !text.contains(&b'\n') {
        text = text.replace("\r", "\n");
    }
    // git ends its own lines with LF, so here an editor has changed them all.
    if text.lines_with_terminator().any(|line| line.starts_with(b"+++ ") && line.ends_with(b"\r\n")) {
        text = text.replace("\r\n", "\n");
    }
    // A paste may lose the last line's end, or gain empty lines.
    let text = [text.trim_end_with(|last| last == '\n'), b"\n"].concat();
    parse(&text)?;
    Ok(text.into())
}

/// A patch that was made in another checkout, or was pasted, may have other line ends than the file.
fn apply(before: &[u8], hunks: &diffy::Patch<'_, [u8]>) -> Option<Vec<u8>> {
    diffy::apply_bytes(before, hunks).ok().or_else(|| {
        let (as_lf, text) = (before.replace("\r\n", "\n"), hunks.to_bytes().replace("\r\n", "\n"));
        let after = diffy::apply_bytes(&as_lf, &diffy::Patch::from_bytes(&text).ok()?).ok()?;
        Some(if as_lf == before { after } else { after.replace("\n", "\r\n") })
    })
}

impl Repo {
    /// `snapshot` with the whole of `patch`, if that applies. Its hunks may have moved, but their context must be there.
    pub fn patched(&self, snapshot: &Snapshot, patch: &[u8]) -> Option<Snapshot> {
        let mut patched = snapshot.clone();
        for FileEdit { path, hunks, creates, deletes } in parse(patch).ok()? {
            let entry = self.entry(&patched, Path::new(&path));
            if creates != entry.is_none() {
                return None;
            }
            let before = if creates { Vec::new() } else { self.read(&patched, &path)? };
            let after = apply(&before, &hunks)?;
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
            assert_eq!(parse(text.as_bytes()).unwrap()[0].path, "x.c");
        }
        assert!(
            read_patch(format!("--- a/../x.c\n+++ b/../x.c\n{HUNK}").as_bytes())
                .unwrap_err()
                .to_string()
                .contains("outside")
        );
        assert!(read_patch(b"just words\n").is_err());
    }

    #[test]
    fn a_patch_mends_a_file_whatever_the_encoding_and_the_line_ends_of_each() {
        let patch = |end: &str| {
            let lines = b"@@ -1,2 +1,2 @@\n caf\xe9$-a$+b$".replace("$", end);
            [b"diff --git a/x.c b/x.c\n--- a/x.c\n+++ b/x.c\n".as_slice(), &lines].concat()
        };
        let mended = |saved: &[u8], file: &[u8]| apply(file, &parse(&read_patch(saved).unwrap()).unwrap()[0].hunks);
        for saved in [patch("\n"), patch("\r\n"), patch("\n").replace("\n", "\r\n"), patch("\n").replace("\n", "\r")] {
            for end in ["\n", "\r\n"] {
                assert_eq!(mended(&saved, &b"caf\xe9$a$".replace("$", end)), Some(b"caf\xe9$b$".replace("$", end)));
            }
        }
        let utf_16 = format!("\u{feff}--- x.c\n+++ x.c\n{HUNK}").replace('\n', "\r\n");
        let utf_16 = Vec::from_iter(utf_16.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(mended(&utf_16, b"a\n").unwrap(), b"b\n");
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn no_text_makes_it_panic(text in "(diff --git a/x b/x\n|--- a/x\n|\\+\\+\\+ b/x\n|@@ -[0-9],[0-9] \\+[0-9] @@\n|[-+ \\\\]é?\n){0,12}") {
            for edit in parse(text.as_bytes()).into_iter().flatten() {
                prop_assert!(!edit.path.starts_with('/'));
                let _ = apply("é\r\n\n".as_bytes(), &edit.hunks);
            }
        }
    }
}
