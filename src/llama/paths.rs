//! Which files can change speed or memory, and which no build reads.

use std::path::Path;

use super::backend::Backend;
use super::build_system::BuildSystem;
use super::tool::Tool;

/// Where the 2023 script kept one model in each container of its time.
pub const SCRIPT_MODELS: [&str; 3] = [
    "models/7B/ggml-model-q4_0.unversioned.bin",
    "models/7B/ggml-model-q4_0.ggmf.bin",
    "models/7B/ggml-model-q4_0.bin",
];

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

const MAKE: &[&str] = &["Makefile"];
const CMAKE: &[&str] = &["CMakeLists.txt", "ggml/CMakeLists.txt", "ggml/src/CMakeLists.txt"];

pub fn that_matter(tool: Tool, system: BuildSystem, backend: Option<Backend>) -> Vec<String> {
    let build = if system == BuildSystem::Make { MAKE } else { CMAKE };
    let globs = [LIBRARY, tool.sources, build].into_iter().flatten().map(ToString::to_string);
    globs.chain(backend.map(Backend::paths).unwrap_or_default()).collect()
}

/// False only for what no build of llama.cpp opens. When in doubt, a file is an input.
pub fn is_build_input(path: &Path) -> bool {
    let in_unread_folder =
        [".github", ".devops", "media", "models", "gguf-py", "github-data"].iter().any(|dir| path.starts_with(dir));
    let is_prose = path.extension().is_some_and(|extension| extension == "md");
    !in_unread_folder && !is_prose
}
