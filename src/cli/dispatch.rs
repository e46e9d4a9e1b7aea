//! Runs the command that the arguments name, and turns its outcome into an exit code.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{ArgMatches, FromArgMatches};

use super::args::{check, compare, explain, sweep};
use super::call::Call;
use super::commands::{Cli, Command, cli};
use super::exit::{DONE, ERROR, INTERRUPTED, USAGE};
use super::interrupt::CANCEL;
use super::output::print;
use super::progress::complain;
use super::{bisect, cache, demo, import, init, load, merge, model, report, short_help, status};
use crate::ops;
use crate::settings::UsageError;
use crate::system::process::Cancelled;

pub fn main(args: &[OsString]) -> ExitCode {
    let run = || match cli().try_get_matches_from(args) {
        Ok(matches) => refuse_masks(args).and_then(|()| dispatch(&matches)),
        Err(error) => print(&short_help::for_arguments(cli(), args).ok_or(error)?).map(|()| DONE),
    };
    let is_check = args.get(1).is_some_and(|command| command == "check");
    let outcome = std::panic::catch_unwind(|| {
        run().or_else(|error| match error.downcast::<clap::Error>() {
            Ok(error) => {
                let _ = error.print();
                if error.use_stderr() { Err(USAGE) } else { Ok(DONE) }
            }
            Err(error) if is_check && matches!(error.downcast_ref(), Some(ops::Error::Undecidable(_))) => {
                complain(&error.to_string());
                Ok(super::exit::CANNOT_TELL)
            }
            Err(error) => Err(report_error(&error)),
        })
    });
    let least_error = if is_check { super::exit::ABORT } else { ERROR };
    ExitCode::from(outcome.unwrap_or(Err(ERROR)).unwrap_or_else(|code| code.max(least_error)))
}

/// A line that llamatrack has printed has a mask in place of each key.
fn refuse_masks(args: &[OsString]) -> Result<()> {
    match args.iter().map(|word| word.to_string_lossy()).find(|word| word.contains("[secret]")) {
        Some(word) => {
            Err(UsageError(format!("`{word}` holds a mask\nhint: put the key back in place of [secret]")).into())
        }
        None => Ok(()),
    }
}

fn dispatch(matches: &ArgMatches) -> Result<u8> {
    crate::system::git::tune_for_long_walks()?;
    // The commands that read the config file take their arguments from both.
    let call = || Call::new(&cli(), matches);
    match Cli::from_arg_matches(matches)?.command {
        Command::Sweep(_) => sweep::run(&call()?),
        Command::Bisect(_) => bisect::run(&call()?),
        Command::Compare(_) => compare::run(&call()?),
        Command::Explain(_) => explain::run(&call()?),
        Command::Check(_) => check::run(&call()?),
        Command::Report(_) => report::run(call()?.arguments()?),
        Command::Status(_) => status::run(call()?.arguments()?),
        Command::Import(args) => import::run(args),
        Command::Load(args) => load::run(&args),
        Command::Demo(args) => demo::run(args),
        Command::Model(command) => model::run(command, call),
        Command::Merge(_) => merge::run(call()?.arguments()?),
        Command::Init(args) => init::run(args),
        Command::Man { folder: None } => {
            let mut page = Vec::new();
            clap_mangen::Man::new(cli()).render(&mut page)?;
            print(&String::from_utf8_lossy(&page)).map(|()| DONE)
        }
        Command::Man { folder: Some(folder) } => {
            let written = std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(cli(), &folder));
            written.with_context(|| format!("cannot write in {}", folder.display())).map(|()| DONE)
        }
        Command::Cache(_) => cache::run(call()?.arguments()?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli(), "llamatrack", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| DONE)
        }
    }
}

fn report_error(error: &anyhow::Error) -> u8 {
    // Ctrl-C also reaches a helper such as git, whose failure is then not the cause.
    if CANCEL.is_cancelled() {
        if let Some(ops::Error::StillRunning(left)) = error.downcast_ref() {
            complain(&format!("warning: {left}"));
        }
        complain(&Cancelled.to_string());
        return INTERRUPTED;
    }
    complain(&format!("error: {error:#}"));
    let is_usage = error.is::<UsageError>() || matches!(error.downcast_ref(), Some(ops::Error::Usage(_)));
    if is_usage { USAGE } else { ERROR }
}
