//! Progress on standard error: a bar on a terminal, plain lines anywhere else.

use std::cell::Cell;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use crate::engine::Event;
use crate::record::{RevisionInfo, counted};

/// With no terminal, what is being done is logged after this long a silence.
const HEARTBEAT: Duration = Duration::from_secs(30);

pub struct Display {
    bar: ProgressBar,
    last_line: Cell<Instant>,
}

pub fn complain(line: &str) {
    // There is nowhere left to report a closed standard error.
    let _ = writeln!(io::stderr(), "{line}");
}

impl Display {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:12} {elapsed:>3} {prefix} {wide_msg}")
            .unwrap_or(ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear),
            last_line: Cell::new(Instant::now()),
        }
    }

    pub fn on(&self, event: &Event) {
        match event {
            Event::Resolved { role, revision } => self.say(&format!("{role}: {revision}")),
            Event::Note(sentence) => self.say(sentence),
            Event::Warning(sentence) => self.say(&format!("warning: {sentence}")),
            Event::Hint(sentence) => self.say(&format!("hint: {sentence}")),
            Event::Building(revisions) => {
                let names: Vec<&str> = revisions.iter().map(RevisionInfo::short).collect();
                self.doing(&format!("building {}", names.join(", ")));
            }
            Event::Running(revision) => self.doing(&format!("running {revision}")),
            Event::Waiting(what) => self.doing(&format!("waiting for {what}")),
            Event::Swept { revision, cell, status, done, total, left } => {
                let cell = cell.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
                self.advance(*done, *total, &format!("{done}/{total}"), *left);
                self.log(&format!("[{done}/{total}] {}{cell} {status}", revision.short()));
            }
            Event::Searching { phase, good, bad, suspects, chance, builds, runs, tried, left } => {
                let chance = chance.map(|chance| format!(" ({:.0}%)", 100.0 * chance)).unwrap_or_default();
                let status = format!(
                    "{phase}: {} in {}..{}{chance}, {}, {}",
                    counted(*suspects, "suspect"),
                    good.short(),
                    bad.short(),
                    counted(*builds, "build"),
                    counted(*runs, "run")
                );
                self.advance(*tried, tried + suspects.next_power_of_two().ilog2() as usize + 1, &status, *left);
            }
            Event::Shards { done, total, runs } => {
                self.advance(*done, *total, &format!("{done}/{total} shards, {}", counted(*runs, "run")), None);
            }
        }
    }

    pub fn say(&self, line: &str) {
        self.last_line.set(Instant::now());
        self.bar.suspend(|| complain(line));
    }

    fn log(&self, line: &str) {
        if self.bar.is_hidden() {
            self.say(line);
        }
    }

    pub fn doing(&self, what: &str) {
        if self.bar.message().is_empty() && !self.bar.is_hidden() {
            self.bar.enable_steady_tick(Duration::from_secs(1));
        }
        self.bar.set_message(what.to_owned());
        if self.last_line.get().elapsed() > HEARTBEAT {
            self.log(format!("{} {what}", self.bar.prefix()).trim_start());
        }
    }

    pub fn advance(&self, done: usize, total: usize, status: &str, left: Option<Duration>) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        let left = left.map(|left| format!(", about {:#} left", HumanDuration(left))).unwrap_or_default();
        self.bar.set_prefix(format!("{status}{left}:"));
    }
}
