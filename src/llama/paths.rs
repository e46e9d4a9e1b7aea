//! Which files can change speed or memory, and which no build reads.

use std::path::Path;

use super::Tool;
use super::backend::Backend;
use super::recipe::BuildSystem;

/// One union serves every era, so a file is followed through its renames.
const LIBRARY: &[&str] = &[
    // In the root, until June 2024.
    "ggml.[ch]",
    "ggml-{alloc,quants}.*",
    "ggml-backend*",
    "ggml-{impl,common}.h",
    "k_quants.*",
    "sgemm.*",
    "llama.{cpp,h}",
    "llama[-_]{util,internal}.h",
    "unicode*",
    // Since then.
    "src",
    "include",
    "ggml/include/ggml{.h,-cpu.h}",
    "ggml/src/{ggml.c,ggml.cpp,gguf.cpp,llamafile}",
    "ggml/src/ggml-{alloc,quants,aarch64,threading}.*",
    "ggml/src/ggml-{backend,cpu,amx}*",
    "ggml/src/ggml-{impl,common}.h",
    "{examples,common}/common.{cpp,h}",
    // ik_llama.cpp's kernels.
    "iqk*",
    "ggml/src/iqk",
];

const GENERATOR: &[&str] = &[
    "main.{c,cpp}",
    "utils.{cpp,h}",
    "common/{sampling,arg}.*",
    "{examples,tools}/main/*.cpp",
    "tools/completion/*.cpp",
];
const BENCH: &[&str] = &["{examples,tools}/llama-bench/*.cpp"];

const SERVER: &[&str] = &["common/{sampling,arg,chat}*", "{examples,tools}/server/*.{cpp,h,hpp}", "vendor/cpp-httplib"];
const MAKE: &[&str] = &["Makefile"];
const CMAKE: &[&str] = &["CMakeLists.txt", "ggml/CMakeLists.txt", "ggml/src/CMakeLists.txt"];

pub fn that_matter(tool: Tool, system: BuildSystem, backend: Option<Backend>) -> Vec<String> {
    let program = match tool {
        Tool::Generator => GENERATOR,
        Tool::Bench => BENCH,
        Tool::Server => SERVER,
    };
    let build = if system == BuildSystem::Make { MAKE } else { CMAKE };
    let globs = [LIBRARY, program, build].into_iter().flatten().map(ToString::to_string);
    globs.chain(backend.map(Backend::paths).unwrap_or_default()).collect()
}

/// False only for what no build of llama.cpp opens. When in doubt, a file is an input.
pub fn is_build_input(path: &Path) -> bool {
    let in_unread_folder =
        [".github", ".devops", "media", "models", "gguf-py", "github-data"].iter().any(|dir| path.starts_with(dir));
    let is_prose = path.extension().is_some_and(|extension| extension == "md");
    !in_unread_folder && !is_prose
}
