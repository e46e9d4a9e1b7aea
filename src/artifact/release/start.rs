//! Tells a release that cannot start on this machine from one that fails in its own code.

use regex::regex;

use crate::record::one_line;
use crate::system::process::Exit;

/// What the loaders of Linux and macOS print when they cannot start a program.
const LOADER_COMPLAINTS: &[&str] = &["error while loading shared libraries", "' not found (required by", "dyld["];
/// The same, as a shell's exit codes.
const SHELL_CODES: &[u32] = &[126, 127];
/// Windows's codes for a missing, a foreign and an outdated library.
const LIBRARY_CODES: &[u32] = &[0xC000_0135, 0xC000_007B, 0xC000_0139];
/// With a Visual C++ runtime that is older than their compiler, releases end like this before they print anything.
const ACCESS_VIOLATION: u32 = 0xC000_0005;
const RUNTIME: &str = "install the latest Visual C++ Redistributable, which upstream's releases need";

/// Why a program did not start, given how its `--help` ended and what it printed.
/// Releases that fail for one cause get the same words.
pub fn hindrance(exit: &Exit, printed: &str) -> Option<String> {
    let complaint = loader_complaint(printed);
    let code = match exit {
        Exit::NotStarted(_) => return Some(complaint.unwrap_or(exit.to_string())),
        Exit::Code(0) => return None,
        Exit::Code(code) => code.cast_unsigned(),
        _ => return complaint,
    };
    if LIBRARY_CODES.contains(&code) {
        Some(format!("a library is missing or does not fit ({code:#X}); {RUNTIME}, and the back end's driver"))
    } else if code == ACCESS_VIOLATION && printed.trim().is_empty() {
        Some(format!("it crashes before it prints anything ({code:#X}); {RUNTIME}"))
    } else {
        complaint.or_else(|| SHELL_CODES.contains(&code).then(|| exit.to_string()))
    }
}

/// What the system's loader said, if it could not start a program.
pub fn loader_complaint(printed: &str) -> Option<String> {
    printed.lines().find(|line| LOADER_COMPLAINTS.iter().any(|words| line.contains(words))).map(without_particulars)
}

/// A loader's line without the process's id and the folders of the release.
fn without_particulars(line: &str) -> String {
    one_line(&regex!(r"^/[^:]*: |\[\d+\]| \(required by .*\)").replace_all(line, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_cause_has_the_same_words_in_every_release() {
        let cases = [
            ("dyld[NUMBER]: Symbol not found: _MTLResidencySet", "dyld: Symbol not found: _MTLResidencySet"),
            (
                "/my cache/NUMBER/main: error while loading shared libraries: libgomp.so.1: cannot open",
                "error while loading shared libraries: libgomp.so.1: cannot open",
            ),
            (
                "/c/NUMBER/main: /lib/libc.so.6: version `GLIBC_2.38' not found (required by /c/NUMBER/libllama.so)",
                "/lib/libc.so.6: version `GLIBC_2.38' not found",
            ),
        ];
        for (line, cause) in cases {
            assert_eq!(hindrance(&Exit::Code(1), &line.replace("NUMBER", "4711")).unwrap(), cause);
        }
    }

    #[test]
    fn a_silent_crash_on_windows_names_the_runtime_and_a_later_one_is_the_builds_own() {
        let crash = Exit::Code(ACCESS_VIOLATION.cast_signed());
        assert!(hindrance(&crash, "").unwrap().contains("Visual C++"));
        assert!(hindrance(&Exit::Code(0xC000_0135_u32.cast_signed()), "").unwrap().contains("Visual C++"));
        assert_eq!(hindrance(&crash, "load_backend: loaded CPU backend"), None);
        assert_eq!(hindrance(&Exit::Code(1), "usage: main [options]"), None);
    }
}
