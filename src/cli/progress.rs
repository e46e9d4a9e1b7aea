//! Progress on standard error: a bar on a terminal, plain lines anywhere else.

use std::cell::Cell;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use crate::driver::{Progress, Subject};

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

    /// Says which commit each of the user's words was taken to mean.
    pub fn name(&self, roles: &[(&str, &Subject)]) {
        let width = roles.iter().map(|(role, _)| role.len()).max().unwrap_or_default();
        roles.iter().for_each(|(role, subject)| self.say(&format!("{role:>width$}: {}", subject.commit)));
    }
}

impl Progress for Display {
    fn say(&self, line: &str) {
        self.last_line.set(Instant::now());
        self.bar.suspend(|| complain(line));
    }

    fn log(&self, line: &str) {
        if self.bar.is_hidden() {
            self.say(line);
        }
    }

    fn doing(&self, what: &str) {
        if self.bar.message().is_empty() && !self.bar.is_hidden() {
            self.bar.enable_steady_tick(Duration::from_secs(1));
        }
        self.bar.set_message(what.to_owned());
        if self.last_line.get().elapsed() > HEARTBEAT {
            self.log(format!("{} {what}", self.bar.prefix()).trim_start());
        }
    }

    fn advance(&self, done: usize, total: usize, status: &str, left: Option<Duration>) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        let left = left.map(|left| format!(", about {:#} left", HumanDuration(left))).unwrap_or_default();
        self.bar.set_prefix(format!("{status}{left}:"));
    }
}
