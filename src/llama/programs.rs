//! llama.cpp's further programs. Each has a folder of its name, and gained the prefix `llama-` at b3142.

use super::probe::Probe::{All, Has, Says};
use super::tool::{MAKE_IS_ALIVE, MAKEFILE, Tool};

macro_rules! program {
    ($name:literal) => {
        Tool {
            name: $name,
            binary_names: &[concat!("llama-", $name), $name],
            make_targets: &[
                (All(&[Says(MAKEFILE, concat!("^llama-", $name, " *:")), MAKE_IS_ALIVE]), concat!("llama-", $name)),
                (All(&[Says(MAKEFILE, concat!("^", $name, " *:")), MAKE_IS_ALIVE]), $name),
            ],
            cmake_targets: &[
                (Has(concat!("tools/", $name)), concat!("llama-", $name)),
                (
                    Says(&[concat!("examples/", $name, "/CMakeLists.txt")], concat!("llama-", $name)),
                    concat!("llama-", $name),
                ),
                (Has(concat!("examples/", $name, "/CMakeLists.txt")), $name),
            ],
            sources: &["common/{sampling,arg}.*", concat!("{examples,tools}/", $name, "/*.cpp")],
            needs_gguf: true,
        }
    };
}

pub const PERPLEXITY: Tool = program!("perplexity");
pub const BATCHED_BENCH: Tool = program!("batched-bench");
/// Only the fork ik_llama.cpp has it.
pub const SWEEP_BENCH: Tool = program!("sweep-bench");

pub const BACKEND_OPS: Tool = Tool {
    name: "test-backend-ops",
    binary_names: &["test-backend-ops"],
    make_targets: &[(All(&[Says(MAKEFILE, "^tests/test-backend-ops *:"), MAKE_IS_ALIVE]), "tests/test-backend-ops")],
    cmake_targets: &[(Has("tests/test-backend-ops.cpp"), "test-backend-ops")],
    sources: &["tests/test-backend-ops.cpp"],
    needs_gguf: true,
};

const MULTIMODAL: Tool = Tool {
    cmake_targets: &[(
        Says(&["tools/mtmd/CMakeLists.txt", "examples/llava/CMakeLists.txt"], "llama-mtmd-cli"),
        "llama-mtmd-cli",
    )],
    sources: &["common/{sampling,arg}.*", "tools/mtmd/**", "examples/llava/**"],
    ..program!("mtmd-cli")
};

/// Those that have no workload of their own.
const OTHERS: &[Tool] = &[
    MULTIMODAL,
    program!("batched"),
    program!("embedding"),
    program!("imatrix"),
    program!("lookahead"),
    program!("lookup"),
    program!("parallel"),
    program!("passkey"),
    program!("quantize"),
    program!("retrieval"),
    program!("simple"),
    program!("speculative"),
    program!("speculative-simple"),
    program!("tokenize"),
    program!("tts"),
];

/// The program with no workload of its own that has gone by `name`.
pub fn other_named(name: &str) -> Option<Tool> {
    OTHERS.iter().find(|tool| tool.binary_names.contains(&name)).copied()
}
