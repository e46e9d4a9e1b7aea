//! Reads from a build with which flags each file was compiled, and compares two builds by that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use regex::regex;
use serde::{Deserialize, Serialize};

use super::compiler_line::{is_kernel, is_object, is_source};
use crate::record::explanation::{Difference, DifferenceKind};
use crate::record::{Pair, secrets};

/// With this variable set, CMake lists the compiler's command lines, which its builds do not print.
pub(super) const CMAKE_VARIABLE: &str = "CMAKE_EXPORT_COMPILE_COMMANDS";
const CMAKE_LIST: &str = "build/compile_commands.json";
const MOST_FILES_NAMED: usize = 3;
/// Flags that start so name files, ask for warnings or number the build. None shapes the code.
const IDLE_FLAGS: [&str; 7] = ["-I", "-isystem", "-L", "-M", "-pedantic", "-DGGML_VERSION", "-DGGML_COMMIT"];

/// One entry of CMake's list.
#[derive(Deserialize)]
struct Listed {
    command: String,
}

/// The flags of each source file, by its name alone, since folders move.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FlagsByFile(BTreeMap<String, BTreeSet<String>>);

impl FlagsByFile {
    /// Takes in those of `lines` that call a compiler, for a build in `root`.
    pub(super) fn add_calls<'l>(&mut self, lines: impl Iterator<Item = &'l str>, root: &Path) {
        for (files, flags) in lines.filter_map(read_line) {
            // They are kept in the cache, for commands that may not know this one's secrets.
            let plain = |flag: &String| secrets::hide(&flag.replace(&*root.to_string_lossy(), ".")).to_string();
            for file in files {
                self.0.entry(file).or_default().extend(flags.iter().map(plain));
            }
        }
    }

    /// Takes in the calls that a CMake build in `root` has listed.
    pub(super) fn add_cmake_list(&mut self, root: &Path) {
        let list = fs::read(root.join(CMAKE_LIST)).unwrap_or_default();
        let listed: Vec<Listed> = serde_json::from_slice(&list).unwrap_or_default();
        self.add_calls(listed.iter().map(|entry| entry.command.as_str()), root);
    }
}

/// The source files and the flags, if `line` calls a compiler. A flag and its value are one.
fn read_line(line: &str) -> Option<(Vec<String>, BTreeSet<String>)> {
    let words = shlex::split(line).filter(|words| words.iter().any(|word| word == "-c" || word == "-o"))?;
    let (mut files, mut flags): (Vec<String>, Vec<String>) = Default::default();
    let mut follows_flag = false;
    for word in words {
        let path = Path::new(&word);
        let is_header = path.extension().is_some_and(|extension| extension == "h" || extension == "hpp");
        if is_source(OsStr::new(&word)) || is_kernel(OsStr::new(&word)) {
            files.extend(path.file_name().map(|name| name.to_string_lossy().into_owned()));
        } else if word.starts_with('-') {
            // nvcc takes all the flags for the host's compiler as one word.
            flags.extend(regex!(r"-\S*(?: +[^- ]\S*)*").find_iter(&word).map(|flag| flag.as_str().to_owned()));
        } else if let (Some(flag), true) = (flags.last_mut(), follows_flag && !is_header && !is_object(word.as_ref())) {
            *flag += &format!(" {word}");
        }
        follows_flag = word.starts_with('-');
    }
    // Only the last level of optimisation counts.
    let level = flags.iter().rfind(|flag| flag.starts_with("-O")).cloned();
    flags.retain(|flag| !flag.starts_with("-O") && !is_idle(flag));
    (!files.is_empty()).then(|| (files, flags.into_iter().chain(level).collect()))
}

fn is_idle(flag: &str) -> bool {
    let is_warning = flag.starts_with("-W") && flag.get(3..4) != Some(",");
    is_warning
        || ["-c", "-o", "-w"].contains(&flag)
        || flag.starts_with("-o ")
        || IDLE_FLAGS.iter().any(|idle| flag.starts_with(idle))
}

/// How the flags differ for the files that both builds compile. It is `None` if the builds show no such file.
pub fn differences(builds: Pair<&FlagsByFile>) -> Option<Vec<Difference>> {
    let Pair { older, newer } = builds.map(|build| &build.0);
    let shared = Vec::from_iter(older.keys().filter(|file| newer.contains_key(*file)));
    let mut files_by_change: BTreeMap<Pair<Option<String>>, Vec<&str>> = BTreeMap::new();
    for file in shared.iter().filter(|file| older[**file] != newer[**file]) {
        let only_in = |own: &BTreeSet<String>, other: &BTreeSet<String>| {
            let flags = Vec::from_iter(own.difference(other).cloned());
            (!flags.is_empty()).then(|| flags.join(" "))
        };
        let change =
            Pair { older: only_in(&older[*file], &newer[*file]), newer: only_in(&newer[*file], &older[*file]) };
        files_by_change.entry(change).or_default().push(file);
    }
    let difference = |(values, files): (Pair<Option<String>>, Vec<&str>)| {
        let name = match files.len() {
            count if count == shared.len() && count > 1 => "flags of every file".to_owned(),
            ..=MOST_FILES_NAMED => format!("flags of {}", files.join(", ")),
            count => format!("flags of {} and {} more", files[..MOST_FILES_NAMED].join(", "), count - MOST_FILES_NAMED),
        };
        Difference { kind: DifferenceKind::Compiler, name, values }
    };
    (!shared.is_empty()).then(|| files_by_change.into_iter().map(difference).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn differences(outputs: Pair<&str>) -> Option<Vec<Difference>> {
        let read = |output: &str| {
            let mut flags = FlagsByFile::default();
            flags.add_calls(output.lines(), Path::new("/tree"));
            flags
        };
        super::differences(outputs.map(read).as_ref())
    }

    #[test]
    fn only_flags_that_shape_the_code_are_differences() {
        let older = "I CFLAGS: -O1\ncc -I. -O3 -mavx2 -Wall -x c -c ggml.c -o ggml.o\nc++ -O3 main.cpp ggml.o -o main";
        let newer = "cc -Isrc -O3 -O1 '-Wextra -w' -x c -MMD -c src/ggml.c -o src/ggml.o\n\
                     main.cpp:3: warning: it's odd\nc++ -O3 ggml.o main.cpp llama.h -o llama-cli\ncc -O0 -c new.c";
        let values = Pair { older: Some("-O3 -mavx2".to_owned()), newer: Some("-O1".to_owned()) };
        let expected = Difference { kind: DifferenceKind::Compiler, name: "flags of ggml.c".into(), values };
        assert_eq!(differences(Pair { older, newer }), Some(vec![expected]));
        let nvcc = |host: &str| format!("nvcc -Xcompiler '{host}' -c a.cu");
        assert_eq!(differences(Pair { older: &nvcc("-fPIC -Wall"), newer: &nvcc("-w -fPIC") }), Some(Vec::new()));
        assert_eq!(differences(Pair { older, newer: "[ 50%] Building C object ggml.c.o" }), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn no_log_differs_from_itself(log in "( -c| -o| -Wé| -O2| a\\.c| b\\.o|'| x|\n){0,20}") {
            prop_assert!(differences(Pair { older: &log, newer: &log }).is_none_or(|found| found.is_empty()), "{}", log);
        }
    }
}
