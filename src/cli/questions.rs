//! Asks for the ends and the command of a bisect that was started without them.

use std::io::{IsTerminal, stderr, stdin};
use std::path::Path;

use anyhow::{Result, bail};
use clap::ValueEnum;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use super::args::bisect::Args;
use super::interrupt::CANCEL;
use super::progress::complain;
use crate::llama::backend::Backend;
use crate::settings::{CellSettings, Command, UsageError};
use crate::system::process::Cancelled;

const BAD: &str = "Which version is slow, too large or broken?\n\
                   (b4365, what --version prints, a hash, a date or `latest`)";
const GOOD: &str = "Which earlier version was fine?\n(Enter if you do not know)";
const COMMAND: &str = "Paste the llama.cpp command that shows it.\n(Enter for a short test on a made-up model)";
const MODEL: &str = "Where is the model on this machine?\n(its file, or Enter for a made-up one)";
const BACKEND: &str = "What does it run on?\n(cpu, cuda, vulkan, rocm, sycl or metal)";

/// The answers so far, each empty until it is given. They are offered again where they did not work.
pub struct Questions {
    editor: DefaultEditor,
    /// The flags or the config file say what is to run.
    has_workload: bool,
    /// They name the model, or another machine that may have it.
    has_model: bool,
    /// They say what it runs on, or that does not matter.
    has_backend: bool,
    bad: String,
    good: String,
    command: String,
    /// It is asked for only where the command's own is not here.
    model: Option<String>,
    backend: String,
}

impl Questions {
    pub fn new(cells: &[CellSettings], args: &Args) -> Result<Self> {
        if !stdin().is_terminal() || !stderr().is_terminal() {
            bail!(UsageError(
                "a bisect needs a version that is bad, and there is no terminal to ask in\n\
                 hint: write `bisect GOOD BAD`, or `bisect --bad BAD` if you know no good one"
                    .into()
            ));
        }
        let plans = Vec::from_iter(cells.iter().map(CellSettings::outline));
        Ok(Self {
            editor: DefaultEditor::with_config(Config::builder().behavior(Behavior::PreferTerm).build())?,
            has_workload: plans.iter().any(|plan| plan.is_custom() || plan.kind.is_some() || plan.name.is_some()),
            has_model: args.options.suite.on.is_some()
                || cells.iter().all(|cell| !cell.options.model.is_empty() || cell.options.synth.is_some()),
            has_backend: args.binaries.is_some()
                || args.prebuilt.asset.is_some()
                || plans.iter().all(|plan| plan.is_custom() || plan.build.backend.is_some()),
            bad: String::new(),
            good: String::new(),
            command: String::new(),
            model: None,
            backend: String::new(),
        })
    }

    pub fn ask(&mut self) -> Result<()> {
        let editor = &mut self.editor;
        let is_given = |text: &str| if text.is_empty() { Err("this one is needed".to_owned()) } else { Ok(()) };
        ask(editor, BAD, &mut self.bad, is_given)?;
        ask(editor, GOOD, &mut self.good, |_| Ok(()))?;
        let mut names_backend = false;
        if !self.has_workload {
            let read = |text: &str| if text.is_empty() { Ok(Command::default()) } else { text.parse() };
            let command = ask(editor, COMMAND, &mut self.command, read)?;
            self.command = on_one_line(&self.command, &command);
            names_backend = command.backend.is_some();
            let mut model = self.model.take().unwrap_or_default();
            let lacks_model =
                |each: &Command| !each.models().is_ok_and(|files| files.iter().all(|file| file.is_file()));
            if !self.has_model && command.each().iter().any(lacks_model) {
                self.model = Some(ask(editor, MODEL, &mut model, file_named)?);
            }
        }
        if self.has_backend || names_backend {
            self.backend.clear();
        } else {
            let read = |text: &str| Backend::from_str(text, true).map_err(|_| "give one of those names".to_owned());
            ask(editor, BACKEND, &mut self.backend, read)?;
        }
        Ok(())
    }

    /// Puts `name` in place of the answer for the end with this `role`, if that would not fit on one line.
    pub fn shorten(&mut self, role: &str, name: &str) {
        for (end, answer) in [("good", &mut self.good), ("bad", &mut self.bad)] {
            if end == role && answer.contains('\n') {
                *answer = name.to_owned();
            }
        }
    }

    /// The flags that give the same answers.
    pub fn flags(&self) -> Vec<String> {
        let mut all = vec![("--good", self.good.as_str()), ("--bad", &self.bad), ("--backend", &self.backend)];
        all.extend(
            self.model.as_deref().map(|file| if file.is_empty() { ("--synth", "quick") } else { ("--model", file) }),
        );
        all.push(("--command", &self.command));
        let words = |(flag, value): (&str, &str)| match value.chars().next() {
            None => Vec::new(),
            // On its own, it would be taken for a flag.
            Some('-') => vec![format!("{flag}={value}")],
            Some(_) => vec![flag.to_owned(), value.to_owned()],
        };
        all.into_iter().flat_map(words).collect()
    }
}

/// Asks until `read` takes the answer. A pasted text of several lines is one answer.
fn ask<T>(
    editor: &mut DefaultEditor,
    question: &str,
    answer: &mut String,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<T> {
    complain(&format!("\n{question}"));
    loop {
        let mut text = line(editor, answer)?;
        // Not every terminal marks a paste, and then a continued line comes on its own.
        while [" \\", " ^", " `"].iter().any(|mark| text.ends_with(mark)) {
            text = format!("{text}\n{}", line(editor, "")?);
        }
        *answer = text.trim().to_owned();
        match read(answer) {
            Ok(value) => return Ok(value),
            Err(why) => complain(&format!("error: {why}")),
        }
    }
}

fn line(editor: &mut DefaultEditor, offered: &str) -> Result<String> {
    match editor.readline_with_initial("> ", (offered, "")) {
        Err(ReadlineError::Interrupted | ReadlineError::Eof) => {
            CANCEL.cancel();
            Err(Cancelled.into())
        }
        text => Ok(text?.trim_end().to_owned()),
    }
}

/// A path as it is, or as a shell would take it, since a terminal quotes a file that is dropped on it.
fn file_named(text: &str) -> Result<String, String> {
    if text.is_empty() || Path::new(text).is_file() {
        return Ok(text.to_owned());
    }
    let files = format!("main -m {text}").parse::<Command>()?.models().unwrap_or_default();
    Ok(files.first().filter(|file| file.is_file()).ok_or("there is no such file")?.to_string_lossy().into_owned())
}

/// `text` with its continued lines joined, if it then still means `command`.
fn on_one_line(text: &str, command: &Command) -> String {
    let joined = Vec::from_iter(text.lines().map(|line| line.trim_end_matches(['\\', '^', '`']).trim())).join(" ");
    if joined.parse().as_ref() == Ok(command) { joined } else { text.to_owned() }
}
