//! Keeps Vulkan's compiled shaders, which ccache does not know. A build has over a thousand.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use super::compiler_line::{has_any, value_of};
use crate::record::digest;

/// With any of these the output is no plain module, or holds the source's text and path.
const NOT_KEPT: &[&str] = &["-g", "-E", "-S", "-M"];

/// One call of `glslc`.
pub(super) struct Shader {
    /// A digest of the flags and the preprocessed source, which is the same in any tree.
    pub key: String,
    output: PathBuf,
}

impl Shader {
    /// Preprocesses the shader, which also writes the list of dependencies if `command` asks for one.
    /// Returns `None` if the command must simply be run.
    pub fn identify(command: &[OsString], tree: &Path) -> Option<Self> {
        let output = PathBuf::from(value_of(command, "-o")?);
        if output == Path::new("-") || has_any(command, NOT_KEPT) {
            return None;
        }
        let (glslc, arguments) = command.split_first()?;
        let preprocessed = Command::new(glslc).args(arguments).arg("-E").output().ok()?;
        let text = fs::read_to_string(&output);
        // The generator takes a file that is there for a compiled shader.
        fs::remove_file(&output).ok()?;
        if !preprocessed.status.success() {
            return None;
        }
        let mut parts: Vec<String> = arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        parts.push(text.ok()?);
        let tree = tree.to_string_lossy();
        Some(Self { key: digest(parts.iter().map(|part| part.replace(&*tree, ""))), output })
    }

    /// Copies the module from `folder`, or calls `compile` and keeps what that makes.
    pub fn fetch_or_compile(&self, folder: &Path, compile: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let kept = folder.join(&self.key);
        if fs::copy(&kept, &self.output).is_ok() {
            // Only the order of eviction depends on this.
            let _ = File::options().append(true).open(&kept).and_then(|file| file.set_modified(SystemTime::now()));
            return Ok(true);
        }
        if !compile()? {
            return Ok(false);
        }
        // A module that cannot be kept is compiled again next time.
        let _ = keep(&self.output, folder, &kept);
        Ok(true)
    }
}

/// Renames a whole copy into place, so that no build reads half a module.
fn keep(module: &Path, folder: &Path, kept: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(module, &copy)?;
    copy.as_file().sync_all()?;
    copy.persist(kept)?;
    Ok(())
}

/// Deletes the least recently used modules in `folder` until the rest fit in `most_bytes`.
pub(super) fn trim(folder: &Path, most_bytes: u64) {
    let mut modules = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Ok(metadata) = entry.metadata() {
            modules.push((metadata.modified().ok(), metadata.len(), entry.path()));
        }
    }
    modules.sort();
    let mut bytes_so_far = 0;
    for (_, bytes, path) in modules.iter().rev() {
        bytes_so_far += bytes;
        if bytes_so_far > most_bytes {
            // Another build may have deleted it first.
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn trimming_keeps_the_most_recently_used_modules() {
        let folder = tempfile::tempdir().unwrap();
        for (name, used) in [("a", 2), ("b", 1), ("c", 3)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(used)).unwrap();
        }
        trim(folder.path(), 250);
        assert_eq!(["a", "b", "c"].map(|name| folder.path().join(name).exists()), [true, false, true]);
    }
}
