//! The two build systems that llama.cpp has had.

use std::fmt;

use super::probe::Tree;
use super::tool::{MAKEFILE, Tool};

/// The program that drives a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum BuildSystem {
    Make,
    Cmake,
}

impl fmt::Display for BuildSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Make { "make" } else { "cmake" })
    }
}

impl BuildSystem {
    pub fn target(self, tree: &Tree<'_>, tool: Tool) -> Option<&'static str> {
        tree.first(if self == Self::Make { tool.make_targets } else { tool.cmake_targets })
    }

    /// Whether a build of `tree` calls a C++ compiler.
    pub fn needs_cxx(self, tree: &Tree<'_>) -> bool {
        self == Self::Cmake || tree.says(MAKEFILE, "CXX")
    }

    /// Whether the tree's own build file knows the option. One that it does not know is ignored in silence.
    pub fn declares(self, tree: &Tree<'_>, option: &str) -> bool {
        match self {
            Self::Make => tree.says(MAKEFILE, &format!(r"^\s*ifn?def +{option}\b")),
            Self::Cmake => {
                tree.says(&["CMakeLists.txt", "ggml/CMakeLists.txt"], &format!(r"^\s*option *\( *{option}\s"))
            }
        }
    }

    pub(super) fn spell(self, option: &str) -> String {
        let assignment = option.strip_prefix("-D").unwrap_or(option);
        match (self, assignment.split_once('=')) {
            _ if assignment.starts_with('-') => option.to_owned(),
            (Self::Make, Some(_)) => assignment.to_owned(),
            (Self::Make, None) => format!("{assignment}=1"),
            (Self::Cmake, Some(_)) => format!("-D{assignment}"),
            (Self::Cmake, None) => format!("-D{assignment}=ON"),
        }
    }
}
