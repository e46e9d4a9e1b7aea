//! The command line: one file for each command.

mod model;
mod options;
mod progress;
mod sweep;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::config::UsageError;
use crate::process::interrupt::{self, Interrupted};

const DONE: u8 = 0;
const ERROR: u8 = 1;
const USAGE: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  llamatrack demo
  llamatrack sweep --from 2d64715ad --to ee0c40dd6

Exit codes: 0 done, 1 error, 2 usage, 130 interrupted.";

/// Sweeps llama.cpp's git history for speed and memory, and bisects regressions.
#[derive(Parser)]
#[command(name = "llamatrack", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Sweep(sweep::Args),
    #[command(subcommand)]
    Model(model::Command),
}

pub fn main(args: &[OsString]) -> ExitCode {
    let code = match Cli::try_parse_from(args) {
        Ok(cli) => dispatch(cli.command).unwrap_or_else(|error| report_error(&error)),
        Err(error) => {
            let _ = error.print();
            if error.use_stderr() { USAGE } else { DONE }
        }
    };
    ExitCode::from(code)
}

fn dispatch(command: Command) -> Result<u8> {
    match command {
        Command::Sweep(args) => sweep::run(args),
        Command::Model(command) => model::run(command),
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
    fn show(self, as_json: bool) -> Result<u8> {
        print(&if as_json { serde_json::to_string_pretty(&self.json)? } else { self.text })?;
        Ok(self.code)
    }
}
