//! Keeps `-h` to one screen of 80 by 24. `--help` has every flag, with all that there is to say of it.

use std::ffi::OsString;

use clap::{Arg, Command};

/// A flag or an argument, by its id, and a few words for it.
type Row = (&'static str, &'static str);

const OF_MEASURING: &[Row] = &[
    ("model", "A model's file [default: a synthetic one]"),
    ("command", "The command from a bug report, as it is"),
    ("workload", "main, llama-bench, server, perplexity, ..."),
    ("backend", "cpu, cuda, metal, vulkan, hip, sycl or blas"),
    ("metric", "What to judge, such as peak_rss_kb"),
    ("repo", "The repository [default: .]"),
];
const OUT: Row = ("out", "The results folder");
const JSON: Row = ("json", "Print one JSON document");
const MIN_EFFECT: Row = ("min_effect", "The least change that matters [default: 5]");
const BUDGET: Row = ("budget", "Stop after this long, such as 20m");
const A: Row = ("a", "A revision, a pull request or a program");
const B: Row = ("b", "The same [default: the working tree]");

/// The rows of `-h`, for each command that has too many flags to show them all.
fn rows_of(command: &str) -> Option<Vec<Row>> {
    let own: &[Row] = match command {
        "demo" => return Some(vec![OUT, JSON]),
        "load" => {
            return Some(vec![
                ("url", "The server's address"),
                ("model", "The model to ask for"),
                ("requests", "How many requests to send"),
                ("concurrency", "How many are open at once"),
                ("timeout", "The limit for one request"),
                OUT,
                JSON,
            ]);
        }
        "sweep" => &[
            ("from", "The oldest revision"),
            ("to", "The newest revision [default: HEAD]"),
            ("steps", "Measure only so many, evenly spaced"),
            ("runs", "Runs of each [default: 3]"),
            OUT,
        ],
        "bisect" => &[
            ("good", "The older end: a hash, b4365, a date, ..."),
            ("bad", "The newer end [default: HEAD]"),
            ("releases", "Download builds: github or conda-forge"),
            ("explain", "Say where each culprit's time went"),
            MIN_EFFECT,
        ],
        "compare" => &[A, B, MIN_EFFECT, BUDGET],
        "explain" => {
            &[("a", "The older revision"), ("b", "The newer one"), ("hunks", "Find the lines behind the change")]
        }
        "check" => &[("baseline", "The revision that is good [default: HEAD]"), MIN_EFFECT, BUDGET],
        _ => return None,
    };
    Some([own, OF_MEASURING].concat())
}

/// The short help that `args` ask for, unless clap's own is short enough.
pub fn for_arguments(mut cli: Command, args: &[OsString]) -> Option<String> {
    let asks_for_it = args.iter().take_while(|word| *word != "--").any(|word| word == "-h");
    let name = args.get(1)?.to_str()?;
    let (true, Some(rows)) = (asks_for_it, rows_of(name)) else { return None };
    cli.build();
    let full = cli.find_subcommand(name)?;
    let example = full.get_after_help().map(ToString::to_string).unwrap_or_default();
    let example = example
        .lines()
        .find(|line| line.trim_start().starts_with("llamatrack "))
        .map(|line| format!("Example:\n{line}\n\n"));
    let mut short = Command::new(format!("llamatrack {name}"))
        .about(full.get_about().cloned().unwrap_or_default())
        .disable_help_flag(true)
        .after_help(format!(
            "{}--help has the other flags, more examples and the exit codes.",
            example.unwrap_or_default()
        ));
    for (id, words) in rows {
        let arg = full.get_arguments().find(|arg| arg.get_id() == id)?;
        let mut row = Arg::new(id).help(words).action(arg.get_action().clone()).required(arg.is_required_set());
        if let Some(long) = arg.get_long() {
            row = row.long(long.to_owned());
        }
        if arg.get_action().takes_values() {
            row = row.value_names(arg.get_value_names().unwrap_or_default().to_vec());
        }
        short = short.arg(row);
    }
    Some(short.render_help().to_string().trim_end().to_owned())
}
