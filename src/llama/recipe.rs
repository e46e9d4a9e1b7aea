//! How to build one program of a tree, and nothing else.

use std::path::{Path, PathBuf};

use super::backend::Backend;
use super::build_system::BuildSystem;
use super::probe::Tree;
use super::tool::Tool;

/// Turned off wherever a tree declares them: no network, nothing that we do not
/// run, and no second layer of ccache under ours.
const CMAKE_OFF: &[&str] = &[
    "LLAMA_CURL",
    "LLAMA_OPENSSL",
    "LLAMA_BUILD_TESTS",
    "LLAMA_BUILD_UI",
    "LLAMA_USE_PREBUILT_UI",
    "LLAMA_CCACHE",
    "GGML_CCACHE",
];
const SERVER_SWITCH: &[&str] = &["LLAMA_BUILD_SERVER"];
const MAKE_ON: &[&str] = &["LLAMA_NO_CCACHE", "GGML_NO_CCACHE"];

/// The folder, inside the exported tree, that CMake builds in.
const CMAKE_DIR: &str = "build";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub system: BuildSystem,
    pub target: &'static str,
    pub options: Vec<String>,
}

impl Recipe {
    /// The error says, for the row's note, what this commit lacks.
    pub fn new(
        tree: &Tree<'_>,
        system: BuildSystem,
        tool: Tool,
        backend: Option<Backend>,
        user_options: &[String],
    ) -> Result<Self, String> {
        let target =
            system.target(tree, tool).ok_or(format!("this commit has no {system} target for {}", tool.name))?;
        let declared = |names: &'static [&'static str]| names.iter().filter(move |name| system.declares(tree, name));
        let mut options: Vec<String> = match system {
            BuildSystem::Make => declared(MAKE_ON).map(|name| format!("{name}=1")).collect(),
            // A shared library would be looked for in the build folder, which is not kept.
            BuildSystem::Cmake => ["CMAKE_BUILD_TYPE=Release".into(), "BUILD_SHARED_LIBS=OFF".into()]
                .into_iter()
                .chain(declared(CMAKE_OFF).map(|name| format!("{name}=OFF")))
                .chain(
                    declared(SERVER_SWITCH)
                        .map(|name| format!("{name}={}", if tool == Tool::SERVER { "ON" } else { "OFF" })),
                )
                .collect(),
        };
        if let Some(backend) = backend {
            options.extend(backend.options(tree, system)?);
        }
        // make asks only whether a name is defined, so `NAME=OFF` would turn it on.
        let means_unset = |option: &&String| system == BuildSystem::Make && option.to_uppercase().ends_with("=OFF");
        options.extend(user_options.iter().filter(|option| !means_unset(option)).cloned());
        Ok(Self { system, target, options: options.iter().map(|option| system.spell(option)).collect() })
    }

    /// llama.cpp's only submodule serves a back end that is off unless an option names it.
    pub fn needs_submodule(&self, path: &Path) -> bool {
        !path.ends_with("kompute") || self.options.iter().any(|option| option.contains("KOMPUTE"))
    }

    /// To be run in order, in the tree's root.
    pub fn commands(&self, jobs: usize) -> Vec<Vec<String>> {
        let words = |words: &[&str]| words.iter().map(ToString::to_string).collect::<Vec<_>>();
        let with_options = |start: &[&str]| [words(start), self.options.clone()].concat();
        let jobs = format!("-j{jobs}");
        match self.system {
            BuildSystem::Make => vec![with_options(&["make", &jobs, self.target])],
            BuildSystem::Cmake => {
                // Visual Studio's generator ignores the build type, and makes a debug build unless it is told here.
                let configuration = value_in(&self.options, "CMAKE_BUILD_TYPE").unwrap_or("Release");
                vec![
                    with_options(&["cmake", "-S", ".", "-B", CMAKE_DIR]),
                    words(&["cmake", "--build", CMAKE_DIR, &jobs, "--config", configuration, "--target", self.target]),
                ]
            }
        }
    }
}

/// The value that the last of `options` gives to `name`, in make's spelling or in CMake's.
pub fn value_in<'a>(options: &'a [String], name: &str) -> Option<&'a str> {
    options.iter().rev().find_map(|option| {
        let (typed_name, value) = option.strip_prefix("-D").unwrap_or(option).split_once('=')?;
        (typed_name.split(':').next() == Some(name)).then_some(value)
    })
}

/// Where builds and releases leave their programs under `root`, the likeliest first.
pub fn binary_dirs(root: &Path) -> impl Iterator<Item = PathBuf> {
    const FOLDERS: &[&[&str]] = &[&["build", "bin"], &["bin"], &["build"], &[]];
    /// Visual Studio's generator adds a folder for the configuration.
    const CONFIGURATIONS: &[&[&str]] = &[&[], &["Release"], &["RelWithDebInfo"], &["MinSizeRel"], &["Debug"]];
    CONFIGURATIONS.iter().flat_map(move |configuration| {
        FOLDERS.iter().map(move |folder| root.join(folder.iter().chain(*configuration).collect::<PathBuf>()))
    })
}

#[cfg(test)]
mod tests {
    use super::super::probe::Memo;
    use super::BuildSystem::{Cmake, Make};
    use super::*;

    fn recipe(files: &[(&str, &str)], system: BuildSystem, options: &[&str]) -> Result<Recipe, String> {
        let options: Vec<String> = options.iter().map(ToString::to_string).collect();
        Recipe::new(&Tree::new(&files.to_vec(), &Memo::default()), system, Tool::GENERATOR, None, &options)
    }

    #[test]
    fn each_era_builds_its_own_generator() {
        let target = |files: &[(&str, &str)], system| recipe(files, system, &[]).ok().map(|recipe| recipe.target);
        assert_eq!(target(&[("Makefile", "default: main\nmain: main.cpp")], Make), Some("main"));
        assert_eq!(target(&[("Makefile", "default: main\ndomain: x")], Make), None);
        assert_eq!(target(&[("Makefile", "llama-cli: a\nmain: stub")], Make), Some("llama-cli"));
        assert_eq!(target(&[("Makefile", "$(error The Makefile build is deprecated)\nllama-cli: a")], Make), None);
        assert_eq!(target(&[("CMakeLists.txt", "add_executable(llama\n main.cpp)")], Cmake), Some("llama"));
        assert_eq!(target(&[("examples/main/CMakeLists.txt", "set(TARGET main)")], Cmake), Some("main"));
        assert_eq!(target(&[("examples/main/CMakeLists.txt", "set(TARGET llama-cli)")], Cmake), Some("llama-cli"));
        assert_eq!(target(&[("tools/main/main.cpp", "")], Cmake), Some("llama-cli"));
        assert_eq!(target(&[("tools/cli/a", ""), ("tools/completion/a", "")], Cmake), Some("llama-completion"));
    }

    #[test]
    fn options_are_spelled_for_the_build_system_and_the_users_come_last() {
        let files = [("Makefile", "main: a"), ("CMakeLists.txt", "option(LLAMA_CURL \"\" ON)\nadd_executable(main a)")];
        let user = ["-DA=2", "B", "C=OFF"];
        assert_eq!(recipe(&files, Make, &user).unwrap().options, ["A=2", "B=1"]);
        assert_eq!(
            recipe(&files, Cmake, &user).unwrap().options,
            ["-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=OFF", "-DLLAMA_CURL=OFF", "-DA=2", "-DB=ON", "-DC=OFF"]
        );
    }

    #[test]
    fn the_build_step_is_told_the_users_build_type() {
        let files = [("CMakeLists.txt", "add_executable(main a)")];
        let build_step = |options| recipe(&files, Cmake, options).unwrap().commands(1)[1].join(" ");
        assert!(build_step(&[]).contains("--config Release "));
        assert!(build_step(&["CMAKE_BUILD_TYPE=Debug"]).contains("--config Debug "));
    }
}
