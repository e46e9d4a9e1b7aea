//! Which files cannot change speed or memory, and which no build reads.
//!
//! Only what is known not to matter is listed, so a file that upstream adds or moves counts.

use std::path::Path;

use clap::ValueEnum;
use regex::regex;

use super::backend::{Backend, SOURCE_ROOTS};
use super::build_system::BuildSystem;
use super::tool::Tool;

/// Where the 2023 script kept one model in each container of its time.
pub const SCRIPT_MODELS: [&str; 3] = [
    "models/7B/ggml-model-q4_0.unversioned.bin",
    "models/7B/ggml-model-q4_0.ggmf.bin",
    "models/7B/ggml-model-q4_0.bin",
];

/// The folders that hold one folder for each program.
const PROGRAM_ROOTS: [&str; 2] = ["examples", "tools"];

/// What is no part of the library. The measured program's own files are taken back in.
const ELSEWHERE: &[&str] = &[
    // Other programs.
    "{examples,tools}/*/*",
    "{app,pocs,tests,benches,quantize.cpp}",
    // Scripts, data and the settings of other tools.
    "{.*,AUTHORS,CODEOWNERS,LICENSE*,SHA256SUMS,Pipfile*,requirements*}",
    "{*,examples/*}.{py,sh,bat,ps1,vim,ini,toml,lock,nix}",
    "{ci,conversion,docs,github-data,gguf-py,awq-py,grammars,licenses,media,models,prompts,scripts,skills}",
    "{pyrightconfig.json,CMakePresets.json}",
    // Build systems that llamatrack never uses.
    "{Package.swift,spm-headers,Sources,build.zig}",
];
/// Build files among the scripts.
const BUILD_SCRIPTS: &str = "scripts/*.{mk,cmake,in}";
/// These do not matter even in the measured program's folder. The server's web pages are never asked for.
const NOWHERE: &[&str] = &[
    "**/*.md",
    "**/.gitignore",
    "{examples,tools}/*/{tests,bench,public,public_legacy,public_simplechat,themes,webui}",
    "{examples,tools}/*/*.{py,sh,mjs,js}",
    "{ui,tools/ui}/**/*.{ts,js,mjs,svelte,css,html,json,svg,png,mdx}",
];
const OF_MAKE: &[&str] = &["Makefile", "scripts/*.mk"];
const OF_CMAKE: &[&str] = &["**/CMakeLists.txt", "**/*.{cmake,cmake.in}", "cmake"];

/// The back ends that `--backend` cannot name, each with the word in the options that turn it on.
const OTHER_BACKENDS: &[(&str, &str)] = &[
    ("cann", "_CANN"),
    ("hexagon", "_HEXAGON"),
    ("kompute", "_KOMPUTE"),
    ("mpi", "_MPI"),
    ("musa", "_MUSA"),
    ("opencl", "_OPENCL"),
    ("opencl", "_CLBLAST"),
    ("openvino", "_OPENVINO"),
    ("rpc", "_RPC"),
    ("virtgpu", "_VIRTGPU"),
    ("webgpu", "_WEBGPU"),
    ("zdnn", "_ZDNN"),
    ("zendnn", "_ZENDNN"),
];

/// A glob, and whether the files that it matches count. Of a list, the last that matches decides.
pub struct Rule {
    pub glob: String,
    pub counts: bool,
}

/// The facts about a build that decide which files it reads.
pub struct Build<'a> {
    pub tool: Tool,
    pub system: BuildSystem,
    pub backend: Option<Backend>,
    /// The build's options and variables, which may turn on more back ends.
    pub settings: &'a str,
    pub is_on_mac: bool,
    /// The folders of other programs that the program's build file names.
    pub borrowed: &'a [String],
}

impl Build<'_> {
    pub fn rules(&self) -> Vec<Rule> {
        let mut rules = Vec::new();
        let mut add = |counts: bool, globs: Vec<String>| {
            rules.extend(globs.into_iter().map(|glob| Rule { glob, counts }));
        };
        add(true, owned(&["**"]));
        add(false, owned(ELSEWHERE));
        add(true, owned(&[BUILD_SCRIPTS]));
        add(true, owned(self.tool.sources));
        for name in own_folders(self.tool).iter().chain(self.borrowed) {
            add(true, PROGRAM_ROOTS.map(|root| format!("{root}/{name}")).to_vec());
        }
        // Back ends share files, so those that are on come after all that are off.
        for backend in Backend::value_variants() {
            add(false, backend.paths());
        }
        for (name, _) in OTHER_BACKENDS {
            add(false, paths_of_other(name));
        }
        for backend in Backend::value_variants().iter().filter(|backend| self.has(**backend)) {
            add(true, backend.paths());
        }
        for (name, _) in OTHER_BACKENDS.iter().filter(|(_, switch)| self.settings.contains(switch)) {
            add(true, paths_of_other(name));
        }
        add(false, owned(NOWHERE));
        add(false, owned(if self.system == BuildSystem::Make { OF_CMAKE } else { OF_MAKE }));
        rules
    }

    fn has(&self, backend: Backend) -> bool {
        let is_on_unasked = match backend {
            Backend::Metal => self.is_on_mac && self.backend != Some(Backend::Cpu),
            Backend::Blas => self.is_on_mac,
            // MUSA compiles CUDA's sources.
            Backend::Cuda => self.settings.contains("_MUSA"),
            _ => false,
        };
        is_on_unasked || self.backend == Some(backend) || backend.is_named_in(self.settings)
    }
}

fn owned(globs: &[&str]) -> Vec<String> {
    globs.iter().map(ToString::to_string).collect()
}

fn paths_of_other(name: &str) -> Vec<String> {
    SOURCE_ROOTS.map(|root| format!("{root}{{ggml-{name}*,{name},{name}-shaders}}")).to_vec()
}

/// The names that the program's folder has had.
fn own_folders(tool: Tool) -> Vec<String> {
    let mut names = Vec::new();
    for glob in tool.sources {
        let mut parts = glob.split('/');
        if let (Some(root), Some(name)) = (parts.next(), parts.next())
            && PROGRAM_ROOTS.iter().any(|known| root.contains(known))
        {
            names.push(name.to_owned());
        }
    }
    names
}

/// The places of the program's own CMake list. make borrows from the same folders.
pub fn build_files(tool: Tool) -> Vec<String> {
    let places = |name: &String| PROGRAM_ROOTS.map(|root| format!("{root}/{name}/CMakeLists.txt"));
    own_folders(tool).iter().flat_map(places).collect()
}

/// The libraries that a CMake list links and the folders beside it that it reaches into, as the server does for `mtmd`.
pub fn borrowed_in(cmake_list: &str) -> Vec<String> {
    let names_pattern = regex!(r"(?-u)target_link_libraries\s*\(([ -(*-~\s]*)\)|\.\./([\w-]+)");
    let is_plain =
        |word: &&str| word.chars().all(|letter| letter.is_ascii_lowercase() || "-_0123456789".contains(letter));
    let mut names = Vec::new();
    for found in names_pattern.captures_iter(cmake_list) {
        let (_, [words]) = found.extract();
        for name in words.split_whitespace().filter(is_plain) {
            names.push(name.to_owned());
            names.extend(name.strip_prefix("llama-").map(String::from));
        }
    }
    names.sort();
    names.dedup();
    names
}

/// False only for what no build of llama.cpp opens. When in doubt, a file is an input.
pub fn is_build_input(path: &Path) -> bool {
    let in_unread_folder =
        [".github", ".devops", "media", "models", "gguf-py", "github-data"].iter().any(|dir| path.starts_with(dir));
    let is_prose = path.extension().is_some_and(|extension| extension == "md");
    !in_unread_folder && !is_prose
}
