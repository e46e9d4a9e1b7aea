//! The headers and libraries outside its tree that a build has read, as the compiler and the linker list them.
//!
//! The wrapper notes them while the build runs. A cached build holds for as long as they stay as they were.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use regex::regex;
use serde::{Deserialize, Serialize};

use super::compiler_line::{has_any, value_of};
use crate::record::digest;
use crate::system::files::stamp;

/// Names the file to which the wrapper adds a line for each path.
pub(super) const LIST_VARIABLE: &str = "LLAMATRACK_READ";
/// The line for a command that does not tell what it reads.
const UNTOLD: &str = "?";

/// Where the list of the build in `root` is gathered.
pub(super) fn list_in(root: &Path) -> PathBuf {
    root.join(".llamatrack-read")
}

/// Each file that a build has read, and each folder of such a file, with its state at the time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct OutsideFiles(BTreeMap<PathBuf, String>);

impl OutsideFiles {
    /// Takes the list out of the build in `root`, and adds the files that its options `name`.
    /// It is `None` unless the list is whole.
    pub fn take(root: &Path, named: &[PathBuf]) -> Option<Self> {
        let list = fs::read_to_string(list_in(root)).ok()?;
        fs::remove_file(list_in(root)).ok()?;
        if list.lines().any(|line| line == UNTOLD) {
            return None;
        }
        let read: BTreeSet<&Path> = list.lines().map(Path::new).filter(|path| !path.starts_with(root)).collect();
        let files = read.into_iter().filter(|path| path.is_file());
        // A library that is installed beside the others may be one that the build looked for in vain.
        let paths: BTreeSet<&Path> = files.flat_map(|file| file.ancestors().take(2)).collect();
        let paths = paths.into_iter().chain(named.iter().map(PathBuf::as_path).filter(|path| path.to_str().is_some()));
        Some(Self(paths.filter_map(|path| Some((path.to_owned(), state(path)?))).collect()))
    }

    pub fn are_unchanged(&self) -> bool {
        self.0.iter().all(|(path, then)| state(path).as_ref() == Some(then))
    }
}

/// A file's size and date, or a digest of the names in a folder.
fn state(path: &Path) -> Option<String> {
    if path.is_dir() {
        let names: BTreeSet<OsString> = path.read_dir().ok()?.flatten().map(|entry| entry.file_name()).collect();
        return Some(digest(names.iter().map(|name| name.as_encoded_bytes())));
    }
    stamp(path).ok()
}

/// The wrapper's end of the list.
pub(super) struct ReadList(PathBuf);

impl ReadList {
    /// There is none where the build has not asked for one.
    pub fn from_environment() -> Option<Self> {
        env::var_os(LIST_VARIABLE).map(|path| Self(path.into()))
    }

    /// Makes a compiler's `command` write a rule with all its headers, into `spare` unless the build wants one itself.
    pub fn ask_for_rule(command: &mut Vec<OsString>, spare: &Path) {
        // This flag would leave out the system's headers.
        command.iter_mut().filter(|word| *word == "-MMD").for_each(|word| *word = "-MD".into());
        if !has_any(command, &["-MD"]) {
            // The rule's target is fixed, so that the name of the object does not matter to ccache.
            command.extend(["-MD".into(), "-MT".into(), "object".into(), "-MF".into(), spare.into()]);
        }
    }

    /// Notes the files in the rule that `command` has written.
    pub fn note_rule(&self, command: &[OsString]) -> io::Result<()> {
        let beside_object = || Some(Path::new(value_of(command, "-o")?).with_extension("d"));
        let file = value_of(command, "-MF").map(PathBuf::from).or_else(beside_object);
        match file.filter(|_| has_any(command, &["-MD"])).and_then(|file| fs::read(file).ok()) {
            Some(rule) => self.note(words_of_rule(&String::from_utf8_lossy(&rule))),
            None => self.note_untold(),
        }
    }

    /// Notes the files in what a linker has printed for `-t`: a path, `-lm (path)` or `archive(member)` on each line.
    pub fn note_trace(&self, trace: &str) -> io::Result<()> {
        self.note(trace.lines().flat_map(|line| line.split(['(', ')']).chain([line])).map(String::from))
    }

    pub fn note_untold(&self) -> io::Result<()> {
        self.append(&format!("{UNTOLD}\n"))
    }

    fn note(&self, paths: impl Iterator<Item = String>) -> io::Result<()> {
        self.append(&paths.filter(|path| Path::new(path).is_absolute()).map(|path| path + "\n").collect::<String>())
    }

    /// One write, since several compilers add to the list at once.
    fn append(&self, lines: &str) -> io::Result<()> {
        File::options().append(true).create(true).open(&self.0)?.write_all(lines.as_bytes())
    }
}

/// The words of a rule for make, without their escapes.
fn words_of_rule(rule: &str) -> impl Iterator<Item = String> {
    regex!(r"(?:\\ |[^ \t\r\n])+")
        .find_iter(rule)
        .map(|word| word.as_str().replace("\\ ", " ").replace("\\#", "#").replace("$$", "$"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rules_escapes_are_undone() {
        let words: Vec<String> = words_of_rule("a.o: /a\\ b/it's.h \\\n /c\\#$$.h\n").collect();
        assert_eq!(words, ["a.o:", "/a b/it's.h", "\\", "/c#$.h"]);
    }
}
