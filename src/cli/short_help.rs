//! Keeps `-h` to one screen. `--help` has every flag.

use clap::{Arg, Command};

const OF_MEASURING: &[&str] =
    &["repo", "out", "json", "workload", "model", "backend", "build-cmd", "run-cmd", "metric"];

/// The flags that `-h` shows, for each command that has too many.
fn usual_flags(command: &str) -> Option<Vec<&'static str>> {
    let own: &[&str] = match command {
        "demo" => return Some(vec!["out", "json"]),
        "load" => return Some(vec!["url", "model", "requests", "concurrency", "timeout", "out", "json"]),
        "sweep" => &["from", "to", "steps", "runs"],
        "bisect" => &["good", "bad", "min-effect", "releases", "explain"],
        "compare" => &["min-effect", "budget"],
        "explain" => &["hunks", "budget"],
        "check" => &["baseline", "min-effect", "budget"],
        _ => return None,
    };
    Some([own, OF_MEASURING].concat())
}

pub fn trimmed(command: Command) -> Command {
    let Some(usual) = usual_flags(command.get_name()) else { return command };
    let is_rare = |arg: &Arg| arg.get_long().is_some_and(|name| !usual.contains(&name));
    command.mut_args(|arg| if is_rare(&arg) { arg.hide_short_help(true) } else { arg })
}
