//! Reads and rewrites the words of a compiler's command line.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

/// The flags that have a path joined to them. The empty one stands for a path alone.
const PATH_FLAGS: &[&str] = &["", "-I", "-isystem=", "-isystem", "-iquote"];
/// nvcc's way to name a response file. Other compilers write `@FILE`.
const OPTIONS_FILE: &[&str] = &["--options-file", "-optf"];

pub(super) fn has_any(command: &[OsString], flags: &[&str]) -> bool {
    command.iter().any(|word| flags.iter().any(|flag| word == flag))
}

/// The word that follows `flag`.
pub(super) fn value_of<'a>(command: &'a [OsString], flag: &str) -> Option<&'a OsString> {
    command.iter().skip_while(|word| *word != flag).nth(1)
}

fn has_extension(word: &OsStr, extensions: &[&str]) -> bool {
    let extension = Path::new(word).extension();
    !word.as_encoded_bytes().starts_with(b"-")
        && extensions.iter().any(|known| extension.is_some_and(|found| found == *known))
}

/// Whether `word` names a source file in C or C++.
pub(super) fn is_source(word: &OsStr) -> bool {
    has_extension(word, &["c", "cc", "cpp", "cxx"])
}

/// Whether `word` names a source file in CUDA or HIP.
pub(super) fn is_kernel(word: &OsStr) -> bool {
    has_extension(word, &["cu", "hip"])
}

/// Whether `word` names an object, a library, or a response file that lists some.
pub(super) fn is_object(word: &OsStr) -> bool {
    has_extension(word, &["o", "a", "so", "dylib"]) || word.as_encoded_bytes().starts_with(b"@")
}

/// The command with the words of each response file in its place. One that cannot be read is left to the compiler.
pub(super) fn with_response_files(command: &[OsString]) -> Vec<OsString> {
    let mut expanded = Vec::new();
    let mut rest = command;
    while let Some((word, later)) = rest.split_first() {
        let text = word.to_str().unwrap_or_default();
        let (file, after_file) = match later.split_first() {
            Some((file, after_file)) if OPTIONS_FILE.contains(&text) => (file.to_str(), after_file),
            _ => (text.strip_prefix('@').or(text.strip_prefix("--options-file=")), later),
        };
        match file.and_then(words_in) {
            Some(words) => {
                expanded.extend(words.into_iter().map(OsString::from));
                rest = after_file;
            }
            None => {
                expanded.push(word.clone());
                rest = later;
            }
        }
    }
    expanded
}

fn words_in(file: &str) -> Option<Vec<String>> {
    let text = fs::read_to_string(file).ok()?;
    // Compilers differ from a shell, and from each other, in what they make of these.
    if text.contains(['\\', '#']) {
        return None;
    }
    shlex::split(&text)
}

/// `word` with a path into `tree` made relative to `here`. An absolute one would end up in `__FILE__`.
pub(super) fn relative(word: &OsStr, tree: &Path, here: &Path) -> OsString {
    for flag in PATH_FLAGS {
        if let Some(path) = word.to_str().and_then(|word| word.strip_prefix(flag))
            && Path::new(path).starts_with(tree)
            && let Some(path) = pathdiff::diff_paths(path, here)
        {
            let mut rewritten = OsString::from(flag);
            rewritten.push(Path::new(".").join(path));
            return rewritten;
        }
    }
    word.to_owned()
}

/// The command without its inputs, its output and what only the linker reads.
pub(super) fn compile_flags(command: &[OsString]) -> Vec<OsString> {
    let mut flags = Vec::new();
    let mut words = command.iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let for_linker = ["-l", "-L", "-Wl,"].iter().any(|prefix| text.starts_with(prefix));
        if ["-o", "-framework", "-l", "-L"].contains(&&*text) {
            words.next();
        } else if !for_linker && !is_source(word) && !is_object(word) && !has_extension(word, &["h", "hpp"]) {
            flags.push(word.clone());
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(words: &[&str]) -> Vec<OsString> {
        words.iter().map(OsString::from).collect()
    }

    #[test]
    fn each_spelling_of_a_response_file_is_replaced_by_its_words() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "-I\"/a b\"\n-isystem=/c\n").unwrap();
        let path = file.path().to_str().unwrap();
        let (at, joined) = (format!("@{path}"), format!("--options-file={path}"));
        for spelling in [vec![at.as_str()], vec![joined.as_str()], vec!["--options-file", path], vec!["-optf", path]] {
            let command = words(&[&["nvcc"], spelling.as_slice(), &["-c"]].concat());
            assert_eq!(with_response_files(&command), words(&["nvcc", "-I/a b", "-isystem=/c", "-c"]));
        }
    }

    #[test]
    fn a_response_file_that_is_missing_or_unclear_is_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, r"-IC:\include").unwrap();
        let command = words(&["cc", "@missing", "-optf", file.path().to_str().unwrap(), "--options-file"]);
        assert_eq!(with_response_files(&command), command);
    }

    #[test]
    #[cfg(unix)]
    fn only_paths_into_the_tree_become_relative() {
        let rewritten = |word: &str| relative(word.as_ref(), Path::new("/tree"), Path::new("/tree/build"));
        assert_eq!(rewritten("/tree/a.cu"), "./../a.cu");
        assert_eq!(rewritten("-isystem=/tree/vendor"), "-isystem=./../vendor");
        assert_eq!(rewritten("-I/tree-of-another"), "-I/tree-of-another");
    }
}
