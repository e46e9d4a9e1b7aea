//! Keeps `-h` to one screen of 80 by 24. It shows the flags that have a summary, and `--help` has them all.

use std::ffi::OsString;

use clap::{Arg, Command};

/// The short help that `args` ask for, unless no flag of their command has a summary.
pub fn for_arguments(mut cli: Command, args: &[OsString]) -> Option<String> {
    if !args.iter().take_while(|word| *word != "--").any(|word| word == "-h") {
        return None;
    }
    let name = args.get(1)?.to_str()?;
    let chosen = cli.find_subcommand(name)?.get_arguments().filter(|arg| arg.get_long_help().is_some());
    let chosen = Vec::from_iter(chosen.map(|arg| arg.get_id().clone()));
    if chosen.is_empty() {
        return None;
    }
    cli.build();
    let full = cli.find_subcommand(name)?;
    let examples = full.get_after_help().map(ToString::to_string).unwrap_or_default();
    let example = examples.lines().find(|line| line.trim_start().starts_with("llamatrack "));
    let example = example.map(|line| format!("Example:\n{line}\n\n")).unwrap_or_default();
    let mut short = Command::new(format!("llamatrack {name}"))
        .about(full.get_about().cloned().unwrap_or_default())
        .term_width(80)
        .disable_help_flag(true)
        .after_help(format!("{example}--help has the other flags, more examples and the exit codes."))
        .args(full.get_arguments().filter(|arg| chosen.contains(arg.get_id())).map(summary));
    Some(short.render_help().to_string().trim_end().to_owned())
}

/// `arg` without its heading, its choices and its ties to other flags.
fn summary(arg: &Arg) -> Arg {
    let mut row = Arg::new(arg.get_id().clone())
        .help(arg.get_help().cloned().unwrap_or_default())
        .action(arg.get_action().clone())
        .required(arg.is_required_set());
    if let Some(long) = arg.get_long() {
        row = row.long(long.to_owned());
    }
    if arg.get_action().takes_values() {
        row = row.value_names(arg.get_value_names().unwrap_or_default().to_vec());
        row = row.default_values(arg.get_default_values().to_vec());
    }
    row
}
