//! The user's own command, which prints a JSON object for each sample.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::Value;

use super::sensor::Sensor;
use super::series::Reading;
use crate::record::{clipped, without_nan};
use crate::system::process::{Job, Running, Supervisor, platform};

const TREE_VARIABLE: &str = "LLAMATRACK_TREE";
const LONGEST_LINE: u64 = 1 << 20;
/// Once so many samples wait to be read, a monitor that floods its output is held up.
const MOST_WAITING: usize = 4096;
const WAIT_FOR_FIRST: Duration = Duration::from_secs(10);
const WAIT_FOR_LAST: Duration = Duration::from_secs(2);

/// Keys that hold a list with an entry for each card. The last two are an NPU monitor's.
const LISTS: [&str; 4] = ["devices", "cards", "npu_power_dissipation", "device_mem_usage"];

/// One line's readings.
pub struct Line {
    /// Seconds, if it says when it was taken.
    pub time: Option<f64>,
    pub readings: Vec<Reading>,
}

/// The value under the first of `names`, in any letter case.
pub fn field<'a>(object: &'a Value, names: &[&str]) -> Option<&'a Value> {
    names
        .iter()
        .find_map(|name| Some(object.as_object()?.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?.1))
}

/// A figure of 0 or more, in quotes or not.
pub fn number(object: &Value, names: &[&str]) -> Option<f64> {
    let value = field(object, names)?;
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| (0.0..f64::MAX).contains(number))
}

fn time_of(line: &Value) -> Option<f64> {
    const NAMES: &[&str] = &["time", "timestamp"];
    // Only differences matter, so the clock will do, however the date is spelled.
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)([0-9]{1,2}):([0-9]{2}):([0-9]{2}(?:[.,][0-9]+)?)\s*(?:([ap])\.?m)?").expect("a valid pattern")
    });
    let clock = || {
        let parts = CLOCK.captures(field(line, NAMES)?.as_str()?)?;
        let part = |group: usize| parts[group].replace(',', ".").parse::<f64>().ok();
        let half = parts.get(4).map(|half| if half.as_str().eq_ignore_ascii_case("p") { 12.0 } else { 0.0 });
        let hour = half.map_or(part(1), |half| Some(part(1)? % 12.0 + half))?;
        Some(3600.0 * hour + 60.0 * part(2)? + part(3)?)
    };
    // Unix time is far below this in seconds, and above it in any finer unit.
    let in_seconds = |time: f64| std::iter::successors(Some(time), |time| Some(time / 1e3)).find(|time| *time < 1e11);
    number(line, NAMES).and_then(in_seconds).or_else(clock)
}

/// `None` for a line that holds no figure, such as a banner.
pub fn parse(text: &str) -> Option<Line> {
    let line: Value = serde_json::from_str(&without_nan(text.trim().trim_end_matches(','))).ok()?;
    let reading = |(place, entry): (usize, &Value)| {
        let id =
            field(entry, &["id", "device", "card", "index"]).map(|id| id.as_str().map_or(id.to_string(), String::from));
        let reading = Reading {
            card: id.map_or(place.to_string(), |id| clipped(&id, 40).replace(|c: char| !c.is_alphanumeric(), "-")),
            memory_mb: number(entry, &["device_mem_mb", "mem_mb", "memory_mb"]),
            memory_share: number(entry, &["mem_usage_percent"]),
            power_w: number(entry, &["power_w", "power_dissipation"]),
            energy_j: number(entry, &["energy_j"]),
            ..Reading::default()
        };
        let figures = [reading.memory_mb, reading.memory_share, reading.power_w, reading.energy_j];
        figures.iter().any(Option::is_some).then_some(reading)
    };
    let listed =
        LISTS.iter().filter_map(|name| field(&line, &[name])?.as_array()).flat_map(|list| list.iter().enumerate());
    let mut readings: Vec<Reading> = listed.filter_map(reading).collect();
    if readings.is_empty() {
        readings.push(reading((0, &line))?);
    }
    Some(Line { time: time_of(&line), readings })
}

impl Line {
    /// Its readings, taken at `fallback` unless it says otherwise.
    pub fn at(self, fallback: f64) -> Vec<Reading> {
        self.readings.into_iter().map(|reading| Reading { time: self.time.unwrap_or(fallback), ..reading }).collect()
    }
}

/// The user's monitor while it runs, and the samples that it has printed.
pub struct Monitor {
    job: Running,
    lines: Receiver<Vec<Reading>>,
    first: Vec<Reading>,
    has_counter: bool,
}

impl Monitor {
    /// Returns once the first sample has come.
    pub fn start(command: &str, tree: &Path, supervisor: &Supervisor) -> Result<Self> {
        let mut job = Job::shell(command, &std::env::current_dir()?, Duration::MAX);
        job.trust = crate::system::process::Trust::Full;
        job.set(TREE_VARIABLE, tree);
        let ((sender, lines), started) = (mpsc::sync_channel(MOST_WAITING), Instant::now());
        let job = job.start(supervisor, move |pipe| {
            let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
            while pipe.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
                let readings =
                    parse(&String::from_utf8_lossy(&line)).map(|line| line.at(started.elapsed().as_secs_f64()));
                if readings.is_some_and(|readings| sender.send(readings).is_err()) {
                    break;
                }
                line.clear();
            }
        })?;
        match lines.recv_timeout(WAIT_FOR_FIRST) {
            Ok(first) => {
                Ok(Self { job, lines, has_counter: first.iter().any(|reading| reading.energy_j.is_some()), first })
            }
            Err(RecvTimeoutError::Timeout) => {
                bail!(
                    "--monitor-cmd printed no sample in {WAIT_FOR_FIRST:?}; it must flush each line, and use the keys mem_mb, power_w or energy_j"
                )
            }
            Err(RecvTimeoutError::Disconnected) => bail!(
                "--monitor-cmd ended without a sample such as {{\"power_w\": 75}}: {}",
                clipped(&job.finish()?.stderr.excerpt(), 160)
            ),
        }
    }
}

impl Sensor for Monitor {
    fn read(&mut self, _: f64, _: &[u32]) -> Vec<Reading> {
        self.first.drain(..).chain(self.lines.try_iter().take(MOST_WAITING).flatten()).collect()
    }

    fn finish(mut self: Box<Self>, now: f64) -> Result<Vec<Reading>> {
        let mut readings = self.read(now, &[]);
        if self.has_counter {
            // Only a sample from after the run holds all of its energy.
            readings.extend(self.lines.recv_timeout(WAIT_FOR_LAST).unwrap_or_default());
        }
        drop(self.lines);
        match self.job.finish()?.exit {
            exit if exit == platform::KILLED => Ok(readings),
            exit => bail!(
                "--monitor-cmd died during a run ({exit}), so its samples are left out; it must go on until it is stopped"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn two_times_are_as_far_apart_in_any_unit_or_spelling() {
        for times in [
            ["1700000000", "1700000002.5"],
            ["1700000000000", "1700000002500"],
            [r#""2023-11-14T23:59:59+01:00""#, r#""2023-11-15T00:00:01.5+01:00""#],
            [r#""14.11.2023 9:59:59,000""#, r#""14.11.2023 10:00:01,500""#],
            [r#""Nov 14, 2023 11:59:59 AM""#, r#""Nov 14, 2023 12:00:01.5 PM""#],
        ] {
            let mut series = super::super::Series::default();
            for (time, joules) in times.into_iter().zip([0, 5]) {
                series.extend(
                    parse(&format!(r#"{{"Timestamp": {time}, "energy_j": "{joules}", "power_w": NaN}}"#))
                        .unwrap()
                        .at(0.0),
                );
            }
            assert_eq!(series.metrics(&Default::default(), None, 0.0)["power_w"], 2.0, "{times:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn each_card_keeps_its_figure_and_a_cut_line_gives_none(watts in prop::collection::vec(0.0..1e3, 1..9), cut: prop::sample::Index) {
            let cards: Vec<Value> = watts.iter().map(|watts| serde_json::json!({ "power_dissipation": watts })).collect();
            let text = serde_json::json!({ "npu_power_dissipation": cards }).to_string();
            let read = parse(&text).unwrap().readings.into_iter().map(|reading| (reading.card, reading.power_w.unwrap()));
            prop_assert!(read.eq(watts.iter().enumerate().map(|(card, watts)| (card.to_string(), *watts))));
            prop_assert!(parse(&text[..cut.index(text.len())]).is_none());
        }
    }
}
