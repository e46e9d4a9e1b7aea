//! Repeats a little of what earlier calls stored, to see whether it still holds.
//!
//! No list of the scripts, libraries and settings that shape a run is complete, so none is kept.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::resuming::StartOver;
use super::reuse::is_of_a_sweep;
use super::shift::{Figures, Shift};
use super::state::Engine;
use super::subject::Subject;
use crate::analysis::without_drift;
use crate::record::metric::{PEAK_RSS_KB, WALL_S, log_change};
use crate::record::{Pair, Pairing, Purpose, Row, Sample};
use crate::stats::median;

/// A check ends with the first round after which the runs agree.
const MOST_ROUNDS: usize = 3;
/// Both sides of so many of the largest steps are checked.
const STEPS: usize = 2;
/// For so long, over all its cells, a sweep starts checks of rows other than the telling ones.
const ALLOWANCE: Duration = Duration::from_secs(2);
/// What is added to a figure of the whole process, so that the jitter of starting one is no change.
const PADDING: [(&str, f64); 2] = [(WALL_S, 0.05), (PEAK_RSS_KB, 65_536.0)];

/// A subject with the good runs that earlier calls made of it, and those of the check.
struct Probe<'t> {
    subject: &'t Subject,
    /// A long history has a probe for every row, so each shares its row and knows its runs by their times.
    row: Arc<Row>,
    times: Vec<Timestamp>,
    has_failed_before: bool,
    new: Vec<Sample>,
}

impl Engine<'_> {
    /// Gets ready for a search or a comparison between the ends of `subjects`.
    /// It fails with [`StartOver`] if the runs that the operation has taken from earlier calls no longer hold.
    pub fn prepare(&mut self, subjects: &[Subject]) -> Result<()> {
        self.check(&Vec::from_iter(subjects))?;
        let prepared = if self.reuse.is_resuming() {
            self.off_budget(|engine| {
                engine.vouch_for_cached_ends(subjects)?;
                engine.recheck_search(subjects)
            })
        } else {
            self.vouch_for_cached_ends(subjects)
        };
        if self.unless_cancelled(prepared)?.is_none() {
            // What has not been checked must not be reported.
            self.reuse.drop_searches();
        }
        Ok(())
    }

    /// An end that is not in the cache is built when the search asks for it.
    fn vouch_for_cached_ends(&mut self, subjects: &[Subject]) -> Result<()> {
        let ends = Pair::ends_of(subjects);
        let mut cached = Vec::new();
        for end in [ends.older, ends.newer] {
            if self.skip(end).is_none() && self.is_cached(end)? {
                cached.push(end);
            }
        }
        if cached.is_empty() { Ok(()) } else { self.vouch_for_all(&cached) }
    }

    fn recheck_search(&mut self, subjects: &[Subject]) -> Result<()> {
        let mut probes = self.probes(subjects, |run| !is_of_a_sweep(run));
        probes.retain(|probe| self.reuse.checked.insert(probe.subject.key()));
        let (probes, _) = telling(probes, self.reuse.min_effect);
        match self.repeat(probes, Vec::new())? {
            Shift::None => {}
            Shift::Even => self.reuse.has_level_moved = true,
            Shift::Uneven => {
                self.events.note("the runs that were stored no longer hold, so the search starts over");
                self.reuse.drop_searches();
                bail!(StartOver);
            }
        }
        Ok(())
    }

    /// Checks some of the stored rows among `subjects`, which are of one cell. Unless they hold, none is used.
    /// With `is_extension` the sweep only adds rows, which its references can tie to others at another level.
    pub fn recheck_sweep(&mut self, subjects: &[Subject], is_extension: bool) -> Result<()> {
        let mut probes = self.probes(subjects, |run| run.purpose == Purpose::Sweep);
        // Rows that were made at a busy hour still hold if their reference was as slow.
        let steadied = without_drift(probes.iter().map(|probe| probe.row.clone()).collect());
        probes.iter_mut().zip(steadied).for_each(|(probe, row)| probe.row = row);
        let (probes, mut others) = telling(probes, self.reuse.min_effect);
        let checked = Vec::from_iter(probes.iter().map(|probe| probe.subject));
        let Some(first) = checked.first() else { return Ok(()) };
        self.check(&checked)?;
        self.build(&checked)?;
        if self.builds.has_cache_held(first) == Some(false) {
            checked.iter().try_for_each(|subject| self.renew(subject))?;
            // Their cached builds are as stale, and so would show nothing.
            others.clear();
        }
        let shift = self.repeat(probes, others)?;
        if shift == Shift::Uneven || (shift == Shift::Even && !is_extension) {
            self.events.note(format!("the stored runs of {} no longer hold, so all are made again", first.cell.name));
            self.reuse.drop_sweeps(&first.cell.name);
        }
        Ok(())
    }

    /// Those of `subjects` for which this call would take good runs of the `wanted` kind from earlier ones.
    fn probes<'t>(&self, subjects: &'t [Subject], wanted: fn(&Sample) -> bool) -> Vec<Probe<'t>> {
        let probe = |subject| {
            let mut runs = self.usable_samples(subject);
            runs.retain(|run| run.invocation != self.invocation && wanted(run));
            let has_failed_before = runs.iter().any(|run| !run.is_ok());
            runs.retain(|run| run.is_ok());
            // The check's runs are made alone, so those that the same calls made alone are the best to hold them against.
            let is_proof = |run: &&Sample| {
                run.purpose == Purpose::Proof && run.is_ok() && runs.iter().any(|own| own.invocation == run.invocation)
            };
            let all = runs.iter().copied().chain(self.all_runs(subject).filter(is_proof));
            let mut times = Vec::from_iter(all.filter(|run| run.pairing == Pairing::BackToBack).map(|run| run.time));
            if times.is_empty() {
                times.extend(runs.iter().map(|run| run.time));
            }
            let row =
                self.store.results.row_with_side_runs(subject.info(), &subject.cell.name, &subject.setup)?.clone();
            (!times.is_empty()).then_some(Probe { subject, row, times, has_failed_before, new: Vec::new() })
        };
        subjects.iter().filter(|subject| self.skip(subject).is_none()).filter_map(probe).collect()
    }

    /// Runs `probes`, and as many of `others` as there is time for.
    fn repeat<'t>(&mut self, mut probes: Vec<Probe<'t>>, mut others: Vec<Probe<'t>>) -> Result<Shift> {
        if probes.is_empty() {
            return Ok(Shift::None);
        }
        self.events.note("repeating a few stored runs, to see whether they still hold");
        self.build(&Vec::from_iter(probes.iter().map(|probe| probe.subject)))?;
        let mut shift = Shift::None;
        for _ in 0..MOST_ROUNDS {
            for probe in &mut probes {
                if !probe.new.last().is_some_and(Sample::is_lasting_failure) {
                    probe.new.push(self.measure(probe.subject, Purpose::WarmUp)?);
                }
            }
            probes.extend(self.run_in_turn(std::mem::take(&mut others))?);
            shift = shift_of(&probes, self.reuse.min_effect);
            if shift == Shift::None {
                break;
            }
        }
        Ok(shift)
    }

    /// Runs those whose builds are at hand once each, the one that has waited longest first, and gives those that ran.
    fn run_in_turn<'t>(&mut self, mut probes: Vec<Probe<'t>>) -> Result<Vec<Probe<'t>>> {
        probes.sort_by_cached_key(|probe| self.all_runs(probe.subject).map(|run| run.time).max());
        let end = Instant::now() + ALLOWANCE.div_f64(self.cells.len().max(1) as f64);
        let mut ran = Vec::new();
        for mut probe in probes {
            if self.is_cached(probe.subject)? {
                self.build(&[probe.subject])?;
                probe.new.push(self.measure(probe.subject, Purpose::WarmUp)?);
                ran.push(probe);
            }
            if Instant::now() >= end {
                break;
            }
        }
        Ok(ran)
    }
}

impl Probe<'_> {
    fn stored(&self) -> impl Iterator<Item = &Sample> {
        self.row.all_runs().filter(|run| self.times.contains(&run.time))
    }

    fn output(&self) -> Option<&String> {
        self.stored().next()?.output.as_ref()
    }

    /// The metrics that its cell is judged by, and its memory.
    fn metrics(&self) -> impl Iterator<Item = String> {
        let cell = &self.subject.cell;
        let judged = cell
            .named_metrics()
            .into_iter()
            .chain(self.stored().take(1).flat_map(|run| cell.tests_among(&run.metrics)));
        judged.map(|metric| metric.name).chain([PEAK_RSS_KB.to_owned()])
    }

    fn figures(&self, metric: &str) -> Figures {
        let padding = PADDING.iter().find(|(name, _)| *name == metric).map_or(0.0, |(_, padding)| *padding);
        let logs = |runs: &mut dyn Iterator<Item = &Sample>| {
            let figures = runs.filter(|run| run.is_ok()).filter_map(|run| run.metrics.get(metric));
            figures.map(|figure| log_change(metric, 1.0, figure.abs() + padding)).collect()
        };
        Figures { stored: logs(&mut self.stored()), new: logs(&mut self.new.iter()) }
    }

    /// Whether it has stopped working, or makes another text.
    fn behaves_otherwise(&self) -> bool {
        let mut good = self.new.iter().filter(|run| run.is_ok()).peekable();
        match good.peek() {
            None => !self.has_failed_before,
            Some(_) => good.all(|new| self.stored().all(|stored| stored.output != new.output)),
        }
    }
}

fn shift_of(probes: &[Probe<'_>], min_effect: f64) -> Shift {
    if probes.iter().any(Probe::behaves_otherwise) {
        return Shift::Uneven;
    }
    let metrics: BTreeSet<String> = probes.iter().flat_map(Probe::metrics).collect();
    let in_metric =
        |metric: &String| Shift::of(&Vec::from_iter(probes.iter().map(|probe| probe.figures(metric))), min_effect);
    metrics.iter().map(in_metric).max().unwrap_or(Shift::None)
}

/// The few of `probes` on which most depends: the ends, the middle, and both sides of the largest steps.
/// The others come second.
fn telling(probes: Vec<Probe<'_>>, min_effect: f64) -> (Vec<Probe<'_>>, Vec<Probe<'_>>) {
    let step = |sides: &[Probe<'_>]| {
        let level = |side: usize, metric: &str| median(&sides[side].figures(metric).stored);
        let sizes = sides[0].metrics().filter_map(|metric| Some((level(1, &metric)? - level(0, &metric)?).abs()));
        if sides[0].output() == sides[1].output() { sizes.fold(0.0, f64::max) } else { f64::MAX }
    };
    let mut steps =
        Vec::from_iter(probes.windows(2).map(step).enumerate().filter(|(_, size)| *size > min_effect / 2.0));
    steps.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut chosen = vec![0, probes.len() / 2, probes.len().saturating_sub(1)];
    chosen.extend(steps.iter().take(STEPS).flat_map(|(index, _)| [*index, index + 1]));
    let (mut telling, mut others) = (Vec::new(), Vec::new());
    for (index, probe) in probes.into_iter().enumerate() {
        if chosen.contains(&index) { telling.push(probe) } else { others.push(probe) }
    }
    (telling, others)
}
