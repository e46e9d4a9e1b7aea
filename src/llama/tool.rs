//! The programs of llama.cpp that can be measured, and how each is found in any era.

use super::era::{Era, PREDATES_FIXED_ARGUMENTS};
use super::probe::Probe::{All, Has, Not, Says};
use super::probe::{Probe, Tree};

pub const MAKEFILE: &[&str] = &["Makefile", "makefile", "GNUmakefile"];
pub const MAKE_IS_ALIVE: Probe = Not(&Says(MAKEFILE, r"\$\(error The Makefile|\$\(error Build system changed"));
const ROOT_LIST: &[&str] = &["CMakeLists.txt"];

/// The target, which is also the binary's name. The first row that holds wins:
/// after a rename the old target lingers as a stub that only prints a notice.
pub type Targets = &'static [(Probe, &'static str)];

/// The program of llama.cpp that a workload runs. A workload may define its own.
#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    /// Newest first.
    pub binary_names: &'static [&'static str],
    pub make_targets: Targets,
    pub cmake_targets: Targets,
    /// Globs for its own source files.
    pub sources: &'static [&'static str],
    /// It cannot be measured before llama.cpp read GGUF.
    pub needs_gguf: bool,
}

impl Tool {
    /// The text generator. Where there is a `llama-completion`, `llama-cli` only chats.
    pub const GENERATOR: Self = Self {
        name: "main",
        binary_names: &["llama-completion", "llama-cli", "main"],
        make_targets: &[
            (All(&[Says(MAKEFILE, r"^llama-cli *:"), MAKE_IS_ALIVE]), "llama-cli"),
            (All(&[Says(MAKEFILE, r"^(?:[\w.-]+ +)*main(?: +[\w.-]+)* *:"), MAKE_IS_ALIVE]), "main"),
        ],
        cmake_targets: &[
            (Has("tools/completion"), "llama-completion"),
            (Has("tools/main"), "llama-cli"),
            (Says(&["examples/main/CMakeLists.txt"], "llama-cli"), "llama-cli"),
            (Has("examples/main/CMakeLists.txt"), "main"),
            (Says(ROOT_LIST, r"add_executable\(main\b"), "main"),
            (Says(ROOT_LIST, r"add_executable\(llama\s"), "llama"),
        ],
        sources: &[
            "main.{c,cpp}",
            "utils.{cpp,h}",
            "common/{sampling,arg}.*",
            "{examples,tools}/main/*.cpp",
            "tools/completion/*.cpp",
        ],
        needs_gguf: false,
    };

    pub const BENCH: Self = Self {
        name: "llama-bench",
        binary_names: &["llama-bench"],
        make_targets: &[(All(&[Says(MAKEFILE, r"^llama-bench *:"), MAKE_IS_ALIVE]), "llama-bench")],
        cmake_targets: &[
            (Has("tools/llama-bench"), "llama-bench"),
            (Has("examples/llama-bench/CMakeLists.txt"), "llama-bench"),
        ],
        sources: &["{examples,tools}/llama-bench/*.cpp"],
        needs_gguf: false,
    };

    pub const SERVER: Self = Self {
        name: "server",
        binary_names: &["llama-server", "server"],
        make_targets: &[
            (All(&[Says(MAKEFILE, r"^llama-server *:"), MAKE_IS_ALIVE]), "llama-server"),
            (All(&[Says(MAKEFILE, r"^server *:"), MAKE_IS_ALIVE]), "server"),
        ],
        cmake_targets: &[
            (Has("tools/server"), "llama-server"),
            (Says(&["examples/server/CMakeLists.txt"], "llama-server"), "llama-server"),
            (Has("examples/server/CMakeLists.txt"), "server"),
        ],
        sources: &["common/{sampling,arg,chat}*", "{examples,tools}/server/*.{cpp,h,hpp}", "vendor/cpp-httplib"],
        needs_gguf: true,
    };

    /// Whichever program shows where a release keeps them all, for the user's own command. It cannot be built.
    pub const ANY: Self = Self {
        name: "any program",
        binary_names: &["llama-completion", "llama-cli", "llama-bench", "llama-server", "main", "server"],
        make_targets: &[],
        cmake_targets: &[],
        sources: &[],
        needs_gguf: false,
    };

    /// The programs that people have at hand, and may name in place of the one that is wanted.
    pub const USUAL: [Self; 3] = [Self::GENERATOR, Self::BENCH, Self::SERVER];

    /// Whether `tree` is from before the program could be run as llamatrack runs it.
    pub fn is_too_old_in(self, tree: &Tree<'_>) -> bool {
        if self.needs_gguf {
            Era::of(tree).container.is_some_and(|container| !container.is_gguf())
        } else {
            tree.holds(&PREDATES_FIXED_ARGUMENTS)
        }
    }
}

impl PartialEq for Tool {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
