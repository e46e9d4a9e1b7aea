//! `llamatrack init`.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::exit::DONE;
use super::output::print;
use crate::ops::subfolder::subfolder;
use crate::record::quoted;
use crate::settings::config::NAME;
use crate::system::git::Repo;
use crate::system::process::platform;

const START: &str = "\
# Top-level keys are the names of llamatrack's flags, and flags override them.
runs = 3
";
const LLAMA: &str = r#"# model = "models/my.gguf"   # without one, models are synthetic

[workload.generate]
kind = "main"

# Each value of a matrix fills {length}, and makes a cell of its own.
[workload.prompt]
kind = "llama-bench"
args = ["-p", "{length}", "-n", "0"]
matrix = { length = [128, 1024] }

# [workload.serve]
# kind = "server"
# matrix = { concurrency = [1, 4] }
"#;
const OTHER: &str = r#"
# Both commands run through sh, in an export of each commit.
[workload.bench]
BUILD
run-cmd = RUN   # put your own command here
# regex = { step_ms = 'took (\S+) ms' }   # without one, the metric is wall_s
# matrix = { size = [10, 100] }   # fills {size} in the command
"#;
const LLAMA_FILES: [&str; 3] = ["include/llama.h", "llama.h", "ggml.c"];
const BUILDS: [(&str, &str); 5] = [
    ("Cargo.toml", "cargo build --release"),
    ("CMakeLists.txt", "cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build -j"),
    ("Makefile", "make -j"),
    ("meson.build", "meson setup build --buildtype=release && ninja -C build"),
    ("go.mod", "go build ./..."),
];

/// Write a short llamatrack.toml for a repository
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The project to write it for
    #[arg(long, value_name = "PATH", default_value = ".")]
    repo: PathBuf,
    /// The file to write [default: llamatrack.toml in --repo]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<u8> {
    let has = |name: &str| args.repo.join(name).is_file();
    // Commands start at the top of the repository.
    let repo = Repo::open(&args.repo).ok();
    let below = repo.as_ref().and_then(|repo| subfolder(repo.work_dir()?, &args.repo));
    let start = below.map(|name| format!("cd {} && ", quoted([name]))).unwrap_or_default();
    // A string of JSON is one of TOML too.
    let line = |command: &str| serde_json::Value::from(format!("{start}{command}"));
    let build = BUILDS
        .iter()
        .find(|(file, _)| has(file))
        .map_or("# build-cmd = \"make\"".into(), |(_, command)| format!("build-cmd = {}", line(command)));
    let workloads = if LLAMA_FILES.into_iter().any(has) {
        LLAMA.to_owned()
    } else {
        OTHER.replace("BUILD\nrun-cmd = RUN", &format!("{build}\nrun-cmd = {}", line("./bench")))
    };
    let path = args.output.clone().unwrap_or(args.repo.join(NAME));
    match platform::write_new(&path, format!("{START}{workloads}").as_bytes(), false) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists\nhint: edit it, or name another file with --output", path.display())
        }
        written => written.with_context(|| format!("cannot write {}", path.display()))?,
    }
    print(&format!("wrote {}; `llamatrack sweep --worktree` tries it", path.display())).map(|()| DONE)
}
