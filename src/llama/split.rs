//! A GGUF model that `llama-gguf-split` has cut into several files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::model::Model;

/// What the name of one file of a split model says.
pub struct Part<'a> {
    pub stem: &'a str,
    /// From 1.
    pub number: u64,
    pub count: u64,
}

/// Reads a name such as `model-00002-of-00005.gguf`.
pub fn part_of(name: &str) -> Option<Part<'_>> {
    let (rest, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (stem, number) = rest.rsplit_once('-')?;
    let part = Part { stem, number: number.parse().ok()?, count: count.parse().ok()? };
    (part.sibling(part.number) == name).then_some(part)
}

impl Part<'_> {
    /// The name of another file of the same model.
    pub fn sibling(&self, number: u64) -> String {
        format!("{}-{number:05}-of-{:05}.gguf", self.stem, self.count)
    }
}

/// The files that llama.cpp reads besides `first`, whose header is `model`. It finds them by their names.
pub fn further_files(first: &Path, model: &Model) -> Result<Vec<PathBuf>> {
    let count = model.file_count();
    if count == 1 {
        return Ok(Vec::new());
    }
    let name = first.file_name().unwrap_or_default().to_string_lossy();
    let part = part_of(&name).filter(|part| part.number == 1 && part.count == count).with_context(|| {
        format!(
            "{} is one of the {count} files of a split model\n\
             hint: give the one whose name ends in -00001-of-{count:05}.gguf",
            first.display()
        )
    })?;
    let mut files = Vec::new();
    for number in 2..=count {
        let file = first.with_file_name(part.sibling(number));
        ensure!(
            file.is_file(),
            "{} is missing\nhint: put all {count} files of the split model in one folder",
            file.display()
        );
        files.push(file);
    }
    Ok(files)
}
