//! The list of commands.

use clap::{Parser, Subcommand};

use super::args::{bisect, check, compare, explain, sweep};
use super::{cache, demo, import, init, load, merge, model, report, status};

const EXAMPLES: &str = "\
Examples:
  llamatrack demo
  llamatrack sweep --from 2d64715ad --to ee0c40dd6
  llamatrack bisect --good b4300 --bad b4365 --model my.gguf
  llamatrack report

Exit codes: 0 done or found, 1 error, 2 usage, 3 no change, 4 inconclusive, 130 interrupted.";

/// Sweeps llama.cpp's git history for speed and memory, and bisects regressions.
#[derive(Parser)]
#[command(name = "llamatrack", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Sweep(sweep::Args),
    Bisect(bisect::Args),
    Compare(compare::Args),
    Explain(explain::Args),
    Check(check::Args),
    Report(report::Args),
    Status(status::Args),
    Import(import::Args),
    Load(Box<load::Args>),
    #[command(subcommand)]
    Model(model::Command),
    Merge(merge::Args),
    Cache(cache::Args),
    Init(init::Args),
    /// Print a completion script for a shell
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command into a folder
    Man {
        folder: Option<std::path::PathBuf>,
    },
}
