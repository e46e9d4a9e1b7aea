//! Reads what the target's own stopwatch says of a job.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use regex::Regex;

use super::Far;
use crate::system::process::{Exit, Usage};

/// What the command takes on which the agent tries a stopwatch.
const TRIAL_KB: u64 = 16 << 10;

/// The one that the agent has found to work.
pub struct TimingTool {
    /// The agent's name for it.
    pub name: String,
    /// The seconds between two times that it can tell.
    pub step: f64,
    /// What it reports for a KB: macOS counts bytes, and many a busybox takes KB for pages. `None` if it is no guide.
    units_per_kb: Option<u64>,
}

/// The figures of a report, in the words of toybox or in those of BSD.
static FIGURES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let labels =
        [("Real time", "real"), ("User time", "user"), ("System time", "sys"), ("Max RSS", "maximum resident")];
    labels.map(|(before, after)| {
        Regex::new(&format!(r"{before} \(\w+\): ([0-9.,]+)|([0-9.,]+) +{after}\b")).expect("a valid pattern")
    })
});

fn figures(report: &str) -> Option<[String; 4]> {
    let find = |pattern: &Regex| {
        let found = pattern.captures(report)?;
        Some(found.get(1).or(found.get(2))?.as_str().replace(',', "."))
    };
    Option::<Vec<String>>::from_iter(FIGURES.iter().map(find))?.try_into().ok()
}

impl TimingTool {
    pub fn find(far: Far<'_>) -> Result<Self> {
        Self::of_trial(&far.ask("try_stopwatches")?).with_context(|| {
            format!("{} has nothing that can time a program\nhint: install perl there, or time and setsid", far.target)
        })
    }

    fn of_trial(report: &str) -> Option<Self> {
        let [wall, _, _, memory] = figures(report)?;
        let decimals = wall.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        Some(Self {
            name: report.lines().next()?.to_owned(),
            step: 0.1_f64.powi(decimals as i32),
            units_per_kb: (memory.parse::<u64>().ok()? / TRIAL_KB).checked_ilog2().map(|power| 1 << power),
        })
    }

    pub fn tells_memory(&self) -> bool {
        self.units_per_kb.is_some()
    }

    /// Whether it counts the processes that are killed together with their parent.
    pub fn counts_orphans(&self) -> bool {
        self.name == "perl"
    }

    /// Reads what the agent's `finish` prints.
    pub fn read(&self, report: &str) -> Option<(Exit, Usage)> {
        let [wall, user, system, memory] = figures(report)?;
        let time = |seconds: String| Duration::try_from_secs_f64(seconds.parse().ok()?).ok();
        let usage = Usage {
            wall: time(wall)?,
            cpu: time(user)?.checked_add(time(system)?)?,
            peak_rss_kb: memory.parse::<u64>().ok()? / self.units_per_kb.unwrap_or(1),
            ..Usage::default()
        };
        let exit = match report.lines().find_map(|line| line.strip_prefix("Command terminated by signal ")) {
            Some(signal) => Exit::Signal(signal.parse().ok()?),
            None => Exit::Code(report.lines().next()?.parse().ok()?),
        };
        Some((exit, usage))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_in_kb_whatever_the_stopwatch_counts() {
        let busybox = |kb: u64| {
            format!("Real time (s): 1.25\nUser time (s): 0.50\nSystem time (s): 0.25\nMax RSS (KiB): {}", 4 * kb)
        };
        let macos =
            |kb: u64| format!("   1,25 real   0,50 user   0,25 sys\n   {}  maximum resident set size", 1024 * kb);
        for report in [busybox, macos] {
            let stopwatch = TimingTool::of_trial(&format!("name\n{}", report(18_000))).unwrap();
            let (exit, usage) = stopwatch.read(&format!("3\n{}", report(500))).unwrap();
            assert_eq!((exit, usage.wall.as_millis(), usage.cpu.as_millis()), (Exit::Code(3), 1250, 750));
            assert_eq!((usage.peak_rss_kb, (1e3 * stopwatch.step).round()), (500, 10.0));
        }
        assert!(!TimingTool::of_trial(&format!("name\n{}", busybox(0))).unwrap().tells_memory());
    }
}
