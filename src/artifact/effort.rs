//! How much of the machine one build may take, and who hears how it goes.

use std::sync::mpsc::Sender;

use regex::regex;

use crate::system::process::{Cancel, Trust};

/// The means that one build is given.
#[derive(Clone)]
pub(super) struct Effort {
    /// How many compilers may run at once.
    pub jobs: usize,
    /// Set for a build that may never be needed. It uses only idle cores, and ends when this is cancelled.
    pub ahead: Option<Cancel>,
    /// Gets lines of the build's output as they come.
    pub lines: Option<Sender<String>>,
    pub trust: Trust,
}

impl Effort {
    pub fn new(jobs: usize) -> Self {
        Self { jobs, ahead: None, lines: None, trust: Trust::None }
    }
}

/// What a line of make's, CMake's or Ninja's output says of a build's progress, in a few words.
pub(super) fn progress_in(line: &str) -> Option<String> {
    let source = regex!(r"([\w+-]+\.(?:cpp|cxx|cc|cu|c))(?:\.o|\s|$)");
    let found =
        [regex!(r"^\[ *(\d+%|\d+/\d+)\]"), source].map(|pattern| Some(pattern.captures(line)?.get(1)?.as_str()));
    let words: Vec<&str> = found.into_iter().flatten().collect();
    (!words.is_empty()).then(|| words.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_build_tools_progress_is_read() {
        let cmake = "[ 45%] Building CXX object src/CMakeFiles/llama.dir/llama-vocab.cpp.o";
        assert_eq!(progress_in(cmake).unwrap(), "45%, llama-vocab.cpp");
        assert_eq!(progress_in("[12/140] Linking CXX executable bin/main").unwrap(), "12/140");
        assert_eq!(progress_in("cc -I. -O3 -std=c11 -c ggml.c -o ggml.o").unwrap(), "ggml.c");
        assert_eq!(progress_in("I CC: cc (Debian 12.2.0) 12.2.0"), None);
    }
}
