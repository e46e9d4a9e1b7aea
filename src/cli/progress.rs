//! Progress on standard error: a bar on a terminal, plain lines anywhere else.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::wrapping::{first_words, fitted};
use crate::engine::Event;
use crate::record::{RevisionInfo, counted, one_line, percent, secrets};

/// With no terminal, what is being done is logged after this long a silence.
const HEARTBEAT: Duration = Duration::from_secs(30);
const WIDTH: usize = 78;

/// Shows a command's events. Each line of the bar fits a terminal of 80 columns.
pub struct Display {
    bar: ProgressBar,
    last_line: Cell<Instant>,
    /// Where a search stands, or nothing.
    search: RefCell<String>,
    /// What is being built.
    building: RefCell<String>,
}

pub fn complain(line: &str) {
    // There is nowhere left to report a closed standard error.
    let _ = writeln!(io::stderr(), "{}", fitted(&secrets::without_digests(&secrets::hide(line)), &io::stderr()));
}

impl Display {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:20} {elapsed:>3} {prefix}\n{msg}")
            .unwrap_or(ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear),
            last_line: Cell::new(Instant::now()),
            search: RefCell::default(),
            building: RefCell::default(),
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
                self.building.replace(format!("building {}", names.join(", ")));
                self.doing(&self.building.borrow());
            }
            Event::Compiling(progress) => self.doing(&format!("{}: {progress}", self.building.borrow())),
            Event::Running(revision) => self.doing(&format!("running {revision}")),
            Event::Waiting(what) => self.doing(&format!("waiting for {what}")),
            Event::Swept { revision, cell, status, done, total, left } => {
                let cell = cell.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
                self.advance(*done, *total, &format!("{done} of {}", counted(*total, "run")), *left);
                self.log(&format!("[{done}/{total}] {}{cell} {status}", revision.short()));
            }
            Event::Searching { phase, good, bad, suspects, likeliest, chance, change, builds, runs, tried, left } => {
                let mut line = format!("{phase}: {}..{}", good.short(), bad.short());
                if *suspects > 1 {
                    line += &format!(", {}", counted(*suspects, "suspect"));
                }
                line.extend(change.map(|change| format!(", {} so far", percent(change))));
                line.extend(chance.map(|chance| format!(" ({:.0}% sure)", 100.0 * chance)));
                line.extend(likeliest.iter().map(|commit| format!("\nfirst guess: {commit}")));
                self.search.replace(line);
                let status = format!("{}, {}", counted(*builds, "build"), counted(*runs, "run"));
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
        let search = self.search.borrow();
        let lines: Vec<&str> = search.lines().chain([what]).filter(|line| !line.is_empty()).collect();
        self.bar
            .set_message(lines.iter().map(|line| first_words(&one_line(line), WIDTH)).collect::<Vec<_>>().join("\n"));
        if self.last_line.get().elapsed() > HEARTBEAT {
            self.log(format!("{} {}", self.bar.prefix(), lines.join("; ")).trim_start());
        }
    }

    /// Where the time that is `left` is known, the bar shows time, since builds take far longer than runs.
    pub fn advance(&self, done: usize, total: usize, status: &str, left: Option<Duration>) {
        let Some(left) = left else {
            self.bar.set_length(total as u64);
            self.bar.set_position(done as u64);
            self.bar.set_prefix(format!("{status}:"));
            return;
        };
        let spent = self.bar.elapsed();
        self.bar.set_length((spent + left).as_millis() as u64);
        self.bar.set_position(spent.as_millis() as u64);
        self.bar.set_prefix(format!("{status}, about {:#} left:", HumanDuration(left)));
    }
}
