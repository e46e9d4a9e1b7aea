//! The list of commands.

use clap::{CommandFactory, Parser, Subcommand};

use super::args::{bisect, check, compare, explain, sweep};
use super::{cache, demo, import, init, load, merge, model, report, status};

/// The commands by task, as the help lists them.
const TASKS: &[(&str, &[&str])] = &[
    ("Get started", &["demo", "init"]),
    ("Find a change", &["bisect", "compare", "explain", "check"]),
    ("Track a history", &["sweep", "report", "status", "import", "merge"]),
    ("Tools", &["load", "model", "cache", "completions", "man"]),
];
const EXAMPLES: &str = "\
Examples:
  llamatrack demo
  llamatrack sweep --from 2d64715ad --to ee0c40dd6
  llamatrack bisect b4300 b4365 --model my.gguf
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
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command into a folder
    Man {
        /// Where to write the pages
        folder: Option<std::path::PathBuf>,
    },
}

/// The whole command line, with its commands grouped by task.
pub fn cli() -> clap::Command {
    let (cli, mut tasks) = (Cli::command(), String::new());
    for (task, names) in TASKS {
        tasks += &format!("{task}:\n");
        for command in names.iter().filter_map(|name| cli.find_subcommand(name)) {
            tasks += &format!("  {:12} {}\n", command.get_name(), command.get_about().cloned().unwrap_or_default());
        }
        tasks += "\n";
    }
    cli.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{tasks}Options:\n{{options}}{{after-help}}"))
}
