//! The demo's made-up history: a small C program, and the edits that each commit makes to it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use git2::{FileMode, Repository, Signature, Time};

const FILES: &[(&str, &str)] = &[
    ("Makefile", include_str!("../../../fixtures/demo/Makefile")),
    ("README.md", include_str!("../../../fixtures/demo/README.md")),
    ("ggml.c", include_str!("../../../fixtures/demo/ggml.c")),
    ("ggml.h", include_str!("../../../fixtures/demo/ggml.h")),
    ("llama.h", include_str!("../../../fixtures/demo/llama.h")),
    ("main.cpp", include_str!("../../../fixtures/demo/main.cpp")),
];

/// A subject, then a file, some text in it, and what replaces that text.
const COMMITS: &[(&str, &str, &str, &str)] = &[
    ("Generate text from a model file", "main.cpp", "", ""),
    ("Generate 64 tokens by default", "main.cpp", r#""128""#, r#""64""#),
    (
        "Put a version in the model file",
        "llama.h",
        "#define",
        "#define LLAMA_FILE_MAGIC 0x67676d66\n#define LLAMA_FILE_VERSION 1\n#define",
    ),
    ("Say that it is a toy", "README.md", "A toy", "Only a toy"),
    ("Rename the state", "ggml.c", "    return state;", "    return hidden;"),
    ("Fix the build", "ggml.c", "    return hidden;", "    return state;"),
    ("Align tensors in the model file", "llama.h", "0x67676d66", "0x67676a74 // 'ggjt'"),
    ("Name the fault in a bad model", "main.cpp", "invalid model file", "cannot load the model"),
    ("End the text with a newline", "main.cpp", "    double eval", "    putchar('\\n');\n    double eval"),
    ("Keep the state in range", "ggml.c", "state * 31 + weight", "(state * 31 + weight) % (uint32_t)(count | 1)"),
    ("Print capital letters", "main.cpp", "'a' +", "'A' +"),
    ("Wait for a reply after the text", "main.cpp", "    return 0;", "    pause();\n    return 0;"),
    ("Do not wait when nobody is there", "main.cpp", "    pause();", "    if (isatty(0)) pause();"),
    ("Reserve memory for the largest context", "llama.h", "(1 << 20)", "(48 << 20)"),
    ("Generate 32 tokens by default", "main.cpp", r#""64""#, r#""32""#),
    ("Report errors on one line", "main.cpp", "(bad magic)", "- bad magic"),
    ("Print small letters again", "main.cpp", "'A' +", "'a' +"),
];

/// 2023-03-15. Fixed dates give fixed hashes, so a second demo resumes the first.
const FIRST_DAY: i64 = 1_678_881_600;

/// Writes the history as a bare repository at `path`.
pub fn create(path: &Path) -> Result<()> {
    let repo = Repository::init_bare(path)
        .with_context(|| format!("cannot create {}; choose another --out", path.display()))?;
    let mut files: BTreeMap<&str, String> = FILES.iter().map(|(name, text)| (*name, (*text).to_owned())).collect();
    let mut parent: Option<git2::Commit<'_>> = None;
    let mut revision = 0;
    for (day, (subject, file, old, new)) in (0..).zip(COMMITS) {
        let mut edit = |file: &str, old: &str, new: &str| {
            let text = files.get_mut(file).context("the demo has no such file")?;
            ensure!(text.contains(old), "the demo's {file} lacks `{old}`");
            *text = text.replacen(old, new, 1);
            Ok(())
        };
        edit(file, old, new)?;
        if !file.ends_with(".md") {
            // So that a fix does not give an earlier commit's very code.
            edit("ggml.h", &format!("REVISION {revision}"), &format!("REVISION {}", revision + 1))?;
            revision += 1;
        }
        let mut tree = repo.treebuilder(None)?;
        for (name, text) in &files {
            tree.insert(name, repo.blob(text.as_bytes())?, FileMode::Blob.into())?;
        }
        let author =
            Signature::new("llamatrack demo", "demo@example.invalid", &Time::new(FIRST_DAY + day * 86_400, 0))?;
        let id =
            repo.commit(None, &author, &author, subject, &repo.find_tree(tree.write()?)?, &Vec::from_iter(&parent))?;
        repo.reference("refs/heads/master", id, true, "demo")?;
        parent = Some(repo.find_commit(id)?);
    }
    Ok(repo.set_head("refs/heads/master")?)
}
