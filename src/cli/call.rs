//! Puts the command line and the config file together. The file's entries are turned
//! into flags, so that one parser checks both.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, CommandFactory, FromArgMatches};

use super::commands::Cli;
use super::options::Options;
use super::progress::complain;
use crate::config::cells::{self, Cell, MERGED_BY_NAME};
use crate::config::file::{self, Entry, File, Value};
use crate::ops::Settings;
use crate::settings::UsageError;
use crate::system::git;

/// One call of the program: its arguments, and the config file that applies to it.
pub struct Call<'a> {
    args: &'a [OsString],
    /// The subcommand, with no flag required, and what the user gave it.
    command: Command,
    given: ArgMatches,
    file: File,
}

fn flag<'c>(command: &'c Command, name: &str) -> Option<&'c Arg> {
    command.get_arguments().find(|arg| arg.get_long() == Some(name))
}

/// The file that `--config` names, or else the usual one, here or in the repository.
fn config_path(command: &Command, given: &ArgMatches) -> Option<PathBuf> {
    let path = |id: &str| given.try_get_one::<PathBuf>(id).ok().flatten().cloned();
    if let Some(named) = path("config") {
        return Some(named);
    }
    if command.get_name() == "demo" || flag(command, "config").is_none() {
        return None;
    }
    let mut usual = vec![PathBuf::from(file::NAME)];
    usual.extend(path("repo").map(|repo| repo.join(file::NAME)));
    let found = usual.into_iter().find(|path| path.is_file())?;
    complain(&format!("using {}", found.display()));
    Some(found)
}

/// The keys that may stand at the top of the file: the flags of every command that reads it, and a workload's.
fn config_keys(cli: &Command) -> Vec<&str> {
    let mut keys = BTreeSet::from_iter(cells::KEYS.iter().copied());
    for command in cli.get_subcommands().filter(|command| flag(command, "config").is_some()) {
        keys.extend(command.get_arguments().filter_map(Arg::get_long));
    }
    keys.remove("config");
    Vec::from_iter(keys)
}

impl<'a> Call<'a> {
    pub fn new(args: &'a [OsString]) -> Result<Self> {
        // The file may hold what is required.
        let optional = |arg: Arg| {
            if arg.is_positional() {
                arg
            } else {
                arg.required(false).required_unless_present(clap::builder::Resettable::Reset)
            }
        };
        let lenient = Cli::command().mut_subcommands(|command| command.mut_args(optional));
        // Help comes as an error, and must show what is required.
        let mut matches =
            lenient.clone().try_get_matches_from(args).or_else(|_| Cli::command().try_get_matches_from(args))?;
        let (name, given) = matches.remove_subcommand().unwrap_or_default();
        let command = lenient.find_subcommand(&name).cloned().unwrap_or_default();
        let file = match config_path(&command, &given) {
            Some(path) => File::read(&path, &config_keys(&lenient))?,
            None => File::default(),
        };
        Ok(Self { args, file, command, given })
    }

    /// The command, with the entries that hold for all workloads.
    pub fn cli(&self) -> Result<Cli> {
        let flags = self.flags(&[])?;
        let args = self.args.iter().take(2).chain(&flags).chain(self.args.iter().skip(2));
        Ok(Cli::from_arg_matches(&Cli::command().try_get_matches_from(args)?)?)
    }

    /// The settings, with each cell that is chosen.
    pub fn settings(&self) -> Result<Settings> {
        let options = |entries: &[Entry]| {
            let args =
                self.args.iter().take(1).cloned().chain(self.flags(entries)?).chain(self.args.iter().skip(2).cloned());
            anyhow::Ok(Options::from_arg_matches(&self.command.clone().try_get_matches_from(args)?)?)
        };
        let common = options(&[])?;
        let cells = self.file.select(&common.workload, common.run_cmd.is_some())?;
        let plan = |cell: &Cell| {
            let mut own = options(&cell.flags)?;
            let commands = [
                (&mut own.run_cmd, &common.run_cmd),
                (&mut own.build_cmd, &common.build_cmd),
                (&mut own.monitor_cmd, &common.monitor_cmd),
                (&mut own.prepare, &common.prepare),
            ];
            for (command, given) in commands {
                if let Some(given) = given {
                    *command = Some(cell.fill(given, true)?);
                }
            }
            own.extra = own.extra.iter().map(|word| cell.fill(word, false)).collect::<Result<_, _>>()?;
            own.cell_plan(cell)
        };
        common.settings(cells.iter().map(plan).collect::<Result<_>>()?)
    }

    fn is_given(&self, arg: &Arg) -> bool {
        self.given.value_source(arg.get_id().as_str()).is_some_and(|source| source != ValueSource::DefaultValue)
    }

    /// The file's common entries and a cell's `own`, but for those that the user's flags override.
    fn flags(&self, own: &[Entry]) -> Result<Vec<OsString>, UsageError> {
        let (command, mut flags) = (&self.command, Vec::new());
        for entry in self.file.top.iter().filter(|entry| !cells::KEYS.contains(&entry.key.as_str())).chain(own) {
            // A key that this command lacks belongs to another command.
            let Some(arg) = flag(command, &entry.key) else { continue };
            let excludes = |a: &Arg, b: &Arg| command.get_arg_conflicts_with(a).contains(&b);
            let is_excluded = command
                .get_arguments()
                .any(|other| self.is_given(other) && (excludes(arg, other) || excludes(other, arg)));
            if is_excluded || (self.is_given(arg) && !MERGED_BY_NAME.contains(&entry.key.as_str())) {
                continue;
            }
            if !arg.get_action().takes_values() {
                if entry.switch()? {
                    flags.push(format!("--{}", entry.key).into());
                }
                continue;
            }
            let name = |value: &str| value.split('=').next().unwrap_or_default().to_owned();
            let mut given: Vec<String> = Vec::new();
            if self.is_given(arg) {
                let values = self.given.get_raw(arg.get_id().as_str()).into_iter().flatten();
                given.extend(values.map(|value| name(&value.to_string_lossy())));
            }
            for value in self.values(arg, entry)?.into_iter().filter(|value| !given.contains(&name(value))) {
                let word = format!("--{}={value}", entry.key);
                let alone = Command::new("").no_binary_name(true).arg(parser_of(arg));
                alone.try_get_matches_from([&word]).map_err(|error| refusal(entry, &value, &error))?;
                flags.push(word.into());
            }
        }
        Ok(flags)
    }

    fn values(&self, arg: &Arg, entry: &Entry) -> Result<Vec<String>, UsageError> {
        let (is_repeatable, parsed) = (matches!(arg.get_action(), ArgAction::Append), arg.get_value_parser().type_id());
        let is_path = parsed == TypeId::of::<PathBuf>();
        let values = match &entry.value {
            Value::Table(items) if MERGED_BY_NAME.contains(&entry.key.as_str()) || entry.key == "synth" => {
                let pair = |item: &Entry| Ok(format!("{}={}", item.key, item.word()?));
                let pairs: Vec<String> = items.iter().map(pair).collect::<Result<_, UsageError>>()?;
                if is_repeatable { pairs } else { vec![pairs.join(",")] }
            }
            // A hash such as 1234e56 would otherwise be read as a number.
            _ if !is_repeatable && (is_path || parsed == TypeId::of::<String>()) => vec![entry.text()?.to_owned()],
            Value::List(_) if !is_repeatable => {
                return Err(entry.error("takes one value\nhint: to try several, use `matrix`"));
            }
            _ => entry.words()?,
        };
        Ok(if is_path { values.iter().map(|value| self.located(value)).collect() } else { values })
    }

    /// A path in the file starts from the file's folder.
    fn located(&self, path: &str) -> String {
        let from_home = path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        let whole =
            if git::is_url(Path::new(path)) { path.into() } else { from_home.unwrap_or(self.file.folder.join(path)) };
        whole.to_string_lossy().into_owned()
    }
}

/// `arg` without its ties to other flags.
fn parser_of(arg: &Arg) -> Arg {
    let plain = Arg::new(arg.get_id().clone()).long(arg.get_long().unwrap_or_default().to_owned());
    plain
        .value_parser(arg.get_value_parser().clone())
        .ignore_case(arg.is_ignore_case_set())
        .value_delimiter(arg.get_value_delimiter())
}

fn refusal(entry: &Entry, value: &str, error: &clap::Error) -> UsageError {
    let choices = error.get(clap::error::ContextKind::ValidValue).map(|values| format!("use one of {values}"));
    let why = std::error::Error::source(error).map(ToString::to_string).or(choices).unwrap_or_default();
    let why = why.replace("invalid digit found in string", "write a whole number");
    entry.error(format!("cannot be {value:?}\nhint: {why}"))
}
