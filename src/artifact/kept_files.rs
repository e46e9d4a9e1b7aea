//! Cuts a finished build down to what its program needs in order to run.

use std::fs;
use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use super::prebuilt::{self, METAL_HEADER};
use super::{layouts, pristine};
use crate::record::digest;
use crate::system::process::platform;

const METAL_SHADER: &str = "ggml-metal.metal";

/// Deletes all but the program and what it loads, and returns a digest of what stays.
pub(super) fn keep_only_program(root: &Path, binary: &Path) -> Result<String> {
    let may_use_metal = !platform::IS_LINUX;
    if may_use_metal {
        inline_metal_header(binary)?;
    }
    let mut kept = Vec::new();
    for file in WalkDir::new(root).min_depth(1).contents_first(true).sort_by_file_name() {
        let file = file?;
        let name = file.file_name().to_string_lossy();
        let is_shader = may_use_metal && prebuilt::is_metal_shader(&name);
        if file.file_type().is_dir() {
            // Fails, as it should, where something stays.
            let _ = fs::remove_dir(file.path());
        } else if file.path() == binary || prebuilt::is_library(&name) || is_shader {
            if prebuilt::is_library(&name) {
                // Linking the program again would not move the code in its libraries.
                pristine::remove(&layouts::folder(root))?;
            }
            kept.push(digest([fs::read(file.path())?]));
        } else {
            fs::remove_file(file.path())?;
        }
    }
    Ok(digest(kept))
}

/// A digest of every file below `root`, which shows whether a build has come out as it did before.
pub(super) fn digest_of_tree(root: &Path) -> String {
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(|entry| entry.file_name() != ".git");
    let files = entries.flatten().filter(|file| file.file_type().is_file());
    // git's hash reads a file in pieces, so a huge one takes no memory.
    digest(files.filter_map(|file| git2::Oid::hash_file(git2::ObjectType::Blob, file.path()).ok()))
}

/// In spring 2024 the shader beside the program includes a header from the working folder, and runs start in an empty one.
fn inline_metal_header(binary: &Path) -> Result<()> {
    let shader = binary.with_file_name(METAL_SHADER);
    if let Ok(text) = fs::read_to_string(&shader)
        && let Ok(header) = fs::read_to_string(binary.with_file_name(METAL_HEADER))
    {
        fs::write(shader, text.replace(&format!("#include \"{METAL_HEADER}\""), &header))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metals_shader_needs_no_header_in_the_working_folder() {
        let folder = tempfile::tempdir().unwrap();
        let shader = folder.path().join(METAL_SHADER);
        fs::write(&shader, "#define METAL\n#include \"ggml-common.h\"\nkernel void add();\n").unwrap();
        fs::write(folder.path().join(METAL_HEADER), "#define QK4_0 32").unwrap();
        inline_metal_header(&folder.path().join("main")).unwrap();
        assert_eq!(fs::read_to_string(shader).unwrap(), "#define METAL\n#define QK4_0 32\nkernel void add();\n");
    }
}
