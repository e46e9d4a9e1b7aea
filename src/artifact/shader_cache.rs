//! Keeps Vulkan's compiled shaders, which ccache does not know. A build has over a thousand.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::record::digest;

/// The starts of the flags that read no file and put no path in the module. Any other command is simply run.
const PLAIN_FLAGS: &[&str] = &["-D", "-O", "-MD", "-fshader-stage=", "--target-env="];

/// One call of `glslc`.
pub(super) struct Shader {
    /// A digest of the flags and of all that the shader may include, which is the same in any tree.
    pub key: String,
    output: PathBuf,
    /// Where the command lists what it has read, for the build system.
    dependency_file: Option<PathBuf>,
    sources: Vec<PathBuf>,
}

impl Shader {
    /// Reads the includes itself, because `glslc -E` takes nearly as long as compiling a small shader.
    /// Returns `None` if the command must simply be run.
    pub fn identify(command: &[OsString], tree: &Path) -> Option<Self> {
        let mut output = None;
        let mut dependency_file = None;
        let mut source = None;
        let mut parts = Vec::new();
        let mut words = command.iter().skip(1);
        while let Some(word) = words.next() {
            match word.to_str()? {
                "-o" => output = words.next().filter(|file| *file != "-").map(PathBuf::from),
                "-MF" => dependency_file = words.next().map(PathBuf::from),
                flag if PLAIN_FLAGS.iter().any(|start| flag.starts_with(start)) => parts.push(flag.to_owned()),
                file if !file.starts_with('-') && source.is_none() => source = Some(dunce::canonicalize(file).ok()?),
                _ => return None,
            }
        }
        if parts.iter().any(|flag| flag == "-MD") != dependency_file.is_some() {
            return None;
        }
        let source = source?;
        let name_in_tree = |path: &Path| path.strip_prefix(tree).unwrap_or(path).display().to_string();
        parts.push(name_in_tree(&source));
        let texts = with_includes(source)?;
        for (path, text) in &texts {
            parts.extend([name_in_tree(path), text.clone()]);
        }
        Some(Self { key: digest(parts), output: output?, dependency_file, sources: texts.into_keys().collect() })
    }

    /// Copies the module from `folder`, or calls `compile` and keeps what that makes.
    pub fn fetch_or_compile(&self, folder: &Path, compile: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let kept = folder.join(&self.key);
        if fs::copy(&kept, &self.output).is_ok() {
            // Only the order of eviction depends on this.
            let _ = File::options().append(true).open(&kept).and_then(|file| file.set_modified(SystemTime::now()));
            self.write_dependencies()?;
            return Ok(true);
        }
        if !compile()? {
            return Ok(false);
        }
        // A module that cannot be kept is compiled again next time.
        let _ = keep(&self.output, folder, &kept);
        Ok(true)
    }

    fn write_dependencies(&self) -> io::Result<()> {
        let Some(file) = &self.dependency_file else { return Ok(()) };
        let sources: Vec<String> =
            self.sources.iter().map(|path| path.display().to_string().replace(' ', "\\ ")).collect();
        fs::write(file, format!("{}: {}\n", self.output.display(), sources.join(" ")))
    }
}

/// The text of `source` and of each file that it includes under any condition.
/// Returns `None` if an include is not a quoted path, or a file is a link or cannot be read.
fn with_includes(source: PathBuf) -> Option<BTreeMap<PathBuf, String>> {
    let mut texts = BTreeMap::new();
    let mut pending = vec![source];
    while let Some(path) = pending.pop() {
        if texts.contains_key(&path) {
            continue;
        }
        let text = fs::read_to_string(&path).ok()?;
        for (_, directive) in text.lines().filter_map(|line| line.split_once('#')) {
            let Some(operand) = directive.trim_start().strip_prefix("include") else { continue };
            let (name, _) = operand.trim_start().strip_prefix('"')?.split_once('"')?;
            let included = path.with_file_name(name);
            // A link's own includes would be looked for beside the link.
            if included.is_symlink() {
                return None;
            }
            // A missing file may stand under a condition that never holds.
            pending.extend(dunce::canonicalize(included));
        }
        texts.insert(path, text);
    }
    Some(texts)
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
    fn a_shader_whose_inputs_cannot_be_seen_is_not_kept() {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("a.comp");
        let is_kept = |text: &str, flag: &str| {
            fs::write(&source, text).unwrap();
            let command = ["glslc", source.to_str().unwrap(), flag, "-o", "a.spv"].map(OsString::from);
            Shader::identify(&command, folder.path()).is_some()
        };
        assert!(is_kept("#include \"a.comp\"\n  # include \"missing\"", "-O"));
        assert!(!is_kept("#include NAME", "-O"));
        assert!(!is_kept("#include <types.glsl>", "-O"));
        assert!(!is_kept("", "-Ielsewhere"));
        assert!(!is_kept("", "-g"));
    }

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
