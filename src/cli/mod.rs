//! The command line: one file for each command.

mod bisect;
mod cache;
mod call;
mod check;
mod compare;
mod demo;
mod import;
mod init;
mod load;
mod merge;
mod model;
mod options;
mod output;
mod plan;
mod progress;
mod report;
mod sweep;
mod values;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use self::call::Call;
use self::output::{Output, print};
use crate::config::UsageError;
use crate::process::interrupt::{self, Interrupted};

const DONE: u8 = 0;
const ERROR: u8 = 1;
const USAGE: u8 = 2;
const NO_CHANGE: u8 = 3;
const INCONCLUSIVE: u8 = 4;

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
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Sweep(sweep::Args),
    Bisect(bisect::Args),
    Compare(compare::Args),
    Check(check::Args),
    Report(report::Args),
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

pub fn main(args: &[OsString]) -> ExitCode {
    let run = || Call::new(args).and_then(|call| dispatch(&call));
    let outcome = std::panic::catch_unwind(|| {
        run().or_else(|error| match error.downcast::<clap::Error>() {
            Ok(error) => {
                let _ = error.print();
                if error.use_stderr() { Err(USAGE) } else { Ok(DONE) }
            }
            Err(error) => Err(report_error(&error)),
        })
    });
    let least_error = if args.get(1).is_some_and(|command| command == "check") { check::ABORT } else { ERROR };
    ExitCode::from(outcome.unwrap_or(Err(ERROR)).unwrap_or_else(|code| code.max(least_error)))
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds where aws-lc takes minutes")]
fn choose_tls_provider() {
    // This fails only if a program that embeds us has chosen one already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn dispatch(call: &Call<'_>) -> Result<u8> {
    choose_tls_provider();
    crate::git::tune_for_long_walks()?;
    match call.cli()?.command {
        Command::Sweep(args) => sweep::run(args, call.plans()?),
        Command::Bisect(args) => bisect::run(args, call.plans()?),
        Command::Compare(args) => compare::run(args, call.plans()?),
        Command::Check(args) => check::run(args, call.plans()?),
        Command::Report(args) => report::run(args),
        Command::Import(args) => import::run(args),
        Command::Load(args) => load::run(*args),
        Command::Demo(args) => demo::run(args),
        Command::Model(command) => model::run(command),
        Command::Merge(args) => merge::run(args),
        Command::Init(args) => init::run(args),
        Command::Man { folder: None } => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            print(&String::from_utf8_lossy(&page)).map(|()| DONE)
        }
        Command::Man { folder: Some(folder) } => {
            let written =
                std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
            written.with_context(|| format!("cannot write in {}", folder.display())).map(|()| DONE)
        }
        Command::Cache(args) => cache::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "llamatrack", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| DONE)
        }
    }
}

fn report_error(error: &anyhow::Error) -> u8 {
    if error.is::<Interrupted>() {
        progress::complain(&Interrupted.to_string());
        return interrupt::EXIT_CODE;
    }
    progress::complain(&format!("error: {error:#}"));
    if error.is::<UsageError>() { USAGE } else { ERROR }
}
