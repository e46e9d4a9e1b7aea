//! A GGUF model that `llama-gguf-split` has cut into several files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::model::Model;

/// The files that llama.cpp reads besides `first`, whose header is `model`. It finds them by their names.
pub fn further_files(first: &Path, model: &Model) -> Result<Vec<PathBuf>> {
    let count = model.file_count();
    if count == 1 {
        return Ok(Vec::new());
    }
    let ending = |number: u64| format!("-{number:05}-of-{count:05}.gguf");
    let name = first.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.strip_suffix(&ending(1)).with_context(|| {
        format!(
            "{} is one of the {count} files of a split model\nhint: give the one whose name ends in {}",
            first.display(),
            ending(1)
        )
    })?;
    let mut files = Vec::new();
    for number in 2..=count {
        let file = first.with_file_name(format!("{stem}{}", ending(number)));
        ensure!(
            file.is_file(),
            "{} is missing\nhint: put all {count} files of the split model in one folder",
            file.display()
        );
        files.push(file);
    }
    Ok(files)
}
