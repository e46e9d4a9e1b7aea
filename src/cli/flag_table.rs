//! Holds `docs/flags.md` to the code. With `LLAMATRACK_UPDATE_DOCS` set, the test writes the page anew.

use std::path::Path;

use clap::{Arg, Command};

use super::call::keys_of;
use super::commands::cli;
use crate::settings::config::WORKLOAD_KEYS;

const START: &str = "\
# Flags and config keys

This page is made from the code: `LLAMATRACK_UPDATE_DOCS=1 cargo test --lib flag_table`.

In `llamatrack.toml` a flag is a key without its dashes. The column *Key* says where it may stand: at the *top*, or
also in a *workload*. A workload has four further keys: `kind`, `args`, `matrix` and `metrics`.
";

/// The flags that the same commands have, under the same heading.
struct Section {
    commands: Vec<String>,
    heading: Option<String>,
    rows: Vec<String>,
}

/// The commands that do something, each with its whole name.
fn leaves(command: &Command, above: &str) -> Vec<(String, Command)> {
    let named = |inner: &Command| match format!("{above}{}", inner.get_name()) {
        name if inner.has_subcommands() => leaves(inner, &format!("{name} ")),
        name => vec![(name, inner.clone())],
    };
    command.get_subcommands().flat_map(named).collect()
}

fn usage(arg: &Arg) -> String {
    let value = arg.get_value_names().and_then(<[_]>::first).map(ToString::to_string).unwrap_or_default();
    let short = arg.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    match arg.get_long() {
        Some(long) if arg.get_action().takes_values() => format!("{short}--{long} {value}"),
        Some(long) => format!("{short}--{long}"),
        None if arg.is_last_set() => format!("-- {value}"),
        None => value,
    }
}

fn meaning(arg: &Arg) -> String {
    let help = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    let mut text = help.replace("...\n\n", "... ").replace("\n\n", ". ");
    let choices = Vec::from_iter(arg.get_possible_values().iter().map(|choice| choice.get_name().to_owned()));
    if arg.get_action().takes_values() && !choices.iter().all(|choice| text.contains(choice)) {
        text += &format!(" ({})", choices.join(", "));
    }
    let default = arg.get_default_values().iter().filter(|default| !default.is_empty());
    text.extend(default.map(|default| format!(" [default: {}]", default.display())));
    text.extend(arg.get_env().map(|name| format!(" [variable: {}]", name.display())));
    text.extend(arg.get_visible_aliases().into_iter().flatten().map(|alias| format!(" [also: --{alias}]")));
    text
}

fn row(command: &Command, arg: &Arg) -> String {
    let key = match arg.get_long() {
        _ if !keys_of(command).any(|key| key == arg) => "",
        Some(name) if WORKLOAD_KEYS.iter().any(|key| key == name) => "workload",
        _ => "top",
    };
    let cells = [format!("`{}`", usage(arg)), meaning(arg), key.to_owned()];
    format!("| {} |", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
}

fn sections() -> Vec<Section> {
    let mut flags: Vec<Section> = Vec::new();
    for (name, command) in leaves(&cli(), "") {
        for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
            let (heading, rows) = (arg.get_help_heading().map(String::from), vec![row(&command, arg)]);
            // Only a flag with a task of its own is told once for several commands.
            match flags.iter_mut().find(|flag| heading.is_some() && flag.heading == heading && flag.rows == rows) {
                Some(flag) => flag.commands.push(name.clone()),
                None => flags.push(Section { commands: vec![name.clone()], heading, rows }),
            }
        }
    }
    let mut sections: Vec<Section> = Vec::new();
    for flag in flags {
        match sections.iter_mut().find(|other| other.commands == flag.commands && other.heading == flag.heading) {
            Some(section) => section.rows.extend(flag.rows),
            None => sections.push(flag),
        }
    }
    sections.sort_by_key(|section| section.commands.len() == 1);
    sections
}

fn page() -> String {
    let mut page = START.to_owned();
    for Section { commands, heading, rows } in sections() {
        let heading = heading.map(|heading| format!("{heading}: ")).unwrap_or_default();
        page += &format!("\n## {heading}{}\n\n| Flag | Meaning | Key |\n|---|---|---|\n", commands.join(", "));
        page += &(rows.join("\n") + "\n");
    }
    page
}

#[test]
fn the_page_of_flags_is_the_one_that_the_code_gives() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/flags.md");
    if std::env::var_os("LLAMATRACK_UPDATE_DOCS").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(stored == page(), "docs/flags.md is stale; its first lines say how to make it anew");
}

#[test]
fn flags_are_consistent_and_the_help_lists_every_command() {
    cli().debug_assert();
    for (name, command) in leaves(&cli(), "") {
        assert_eq!(command.get_arguments().find(|arg| arg.get_help().is_none()), None, "{name} does not explain it");
    }
    let help = cli().render_help().to_string();
    for command in cli().get_subcommands() {
        assert!(help.contains(&format!("\n  {} ", command.get_name())), "{} is under no task", command.get_name());
    }
}
