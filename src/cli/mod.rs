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
mod plan;
mod progress;
mod report;
mod sweep;
mod values;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use self::call::Call;
use crate::config::UsageError;
use crate::driver::Work;
use crate::process::interrupt::{self, Interrupted};
use crate::record::counted;
use crate::store::Store;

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

/// Writes a result to standard output. A reader that has gone, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write the result"))
        }
        _ => Ok(()),
    }
}

/// A result, in the two forms that `--json` chooses between.
struct Output {
    text: String,
    json: serde_json::Value,
    code: u8,
}

impl Output {
    /// Adds what this call did, and where the results are.
    fn with_work(mut self, work: Work, store: &Store) -> Self {
        let csv = store.csv_path();
        self.text += &format!("\n\n{} and {} made", counted(work.builds, "build"), counted(work.runs, "run"));
        if !store.results.is_empty() {
            self.text += &format!("; results are in {}", csv.display());
        }
        self.json["builds"] = work.builds.into();
        self.json["runs"] = work.runs.into();
        self.json["build_s"] = work.build_time.as_secs_f64().into();
        self.json["build_cpu_s"] = work.build_cpu.as_secs_f64().into();
        self.json["csv"] = csv.to_string_lossy().into();
        self
    }

    fn show(self, as_json: bool) -> Result<u8> {
        print(&if as_json { serde_json::to_string_pretty(&self.json)? } else { self.text })?;
        Ok(if interrupt::check().is_ok() { self.code } else { interrupt::EXIT_CODE })
    }
}
