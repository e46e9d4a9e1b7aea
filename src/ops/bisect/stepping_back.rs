//! Finds a good end where the user knows only the bad one.
//!
//! A few runs only choose the range that is worth a bisect. That has its own test of the ends, so noise can cost
//! time here, but cannot make an end good.

use anyhow::{Result, bail};

use super::descent::Descent;
use super::glance::Glance;
use super::goal::Goal;
use super::hints::Hints;
use super::segments::first_that_runs;
use super::suite::bisect_suite;
use super::survey::CellHistory;
use crate::engine::{Criteria, Engine, StepExecutor};
use crate::history::{NoRelease, Range};
use crate::ops::pair::{self, Bridged};
use crate::ops::session::Session;
use crate::ops::tests::{Test, between};
use crate::record::bisection::{Bisection, Verdict};
use crate::record::{Pair, Side, counted};
use crate::settings::UsageError;

const FIRST_STRIDE: usize = 8;
/// A fourfold stride leaves the bisect one more build than a twofold one, and saves one itself.
const GROWTH: usize = 4;
/// A test must seem to have moved after each of these numbers of duels. The bisect gets them for nothing.
const DUELS: [usize; 2] = [1, 2];

/// How far back to look next, in revisions before the bad end.
#[derive(Default)]
struct Strides {
    /// The oldest revision lies so far back.
    most: usize,
    /// The farthest that was no better.
    alike: usize,
    /// Those beyond `alike` that cannot be measured, or that are worse than the bad end.
    barriers: Vec<usize>,
}

impl Strides {
    fn next(&self) -> Option<usize> {
        let farthest = self.barriers.iter().copied().fold(self.alike, usize::max);
        if farthest < self.most {
            return Some((farthest * GROWTH).max(FIRST_STRIDE).min(self.most));
        }
        // The good ones may lie just after a new model or flag began to work, or just after a gain in speed.
        let nearest = *self.barriers.iter().min()?;
        (nearest > self.alike + 1).then(|| self.alike.midpoint(nearest))
    }

    fn was_alike(&mut self, stride: usize) {
        self.alike = stride;
        self.barriers.retain(|barrier| *barrier > stride);
    }
}

/// What a few runs show of an earlier revision, against the bad end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Look {
    Broken,
    Alike,
    OtherWay,
    MayDiffer,
}

/// A range that has been bisected.
pub struct Searched {
    pub cells: Vec<CellHistory>,
    pub descent: Descent,
    pub bisection: Bisection,
}

impl Searched {
    pub fn new(engine: &mut Engine<'_>, cells: Vec<CellHistory>, goal: &Goal) -> Result<Self> {
        let mut descent = Descent::default();
        let bisection = bisect_suite(engine, &mut descent, &cells, goal)?;
        Ok(Self { cells, descent, bisection })
    }
}

/// The revisions before a bad end.
pub struct WayBack<'s, 'a> {
    session: &'s Session<'a>,
    range: &'s Range,
    /// Oldest first. There is at least one.
    earlier: Vec<String>,
    pub bad: String,
}

impl<'s, 'a> WayBack<'s, 'a> {
    pub fn open(session: &'s Session<'a>, range: &'s Range) -> Result<Self> {
        if session.cells.iter().any(|cell| cell.workload.needs_base()) {
            bail!(UsageError("this workload is measured against the good end\nhint: give --good".into()));
        }
        let mut earlier = session.project.names_up_to(range, &session.cells[0].planner)?;
        let bad = earlier.pop().unwrap_or_default();
        if earlier.is_empty() {
            bail!("nothing comes before {bad}\nhint: give a later version as --bad");
        }
        session.events.note(format!(
            "no good version is given, so it steps back through {}",
            counted(earlier.len(), "earlier one")
        ));
        Ok(Self { session, range, earlier, bad })
    }

    fn cells(&self, stride: usize) -> Result<Vec<CellHistory>> {
        let range = Range { from: Some(self.earlier[self.earlier.len() - stride].clone()), ..self.range.clone() };
        self.session.assign(|cell| self.session.project.history(&range, &cell.planner))
    }

    /// The range that is tried first.
    pub fn first_stride(&self) -> Result<Vec<CellHistory>> {
        self.cells(FIRST_STRIDE.min(self.earlier.len()))
    }

    /// Bisects the shortest range in which it meets a change. With none, the verdict is on the longest that works.
    pub fn search(&self, engine: &mut Engine<'_>, goal: &Goal, hints: &Hints) -> Result<Searched> {
        let events = self.session.events;
        let mut strides = Strides { most: self.earlier.len(), ..Strides::default() };
        let (mut tried, mut without_change) = (Vec::new(), None);
        while let Some(stride) = strides.next() {
            let cells = match self.cells(stride) {
                Err(error) if error.is::<NoRelease>() => {
                    events.note(error.to_string().lines().next().unwrap_or_default());
                    strides.barriers.push(stride);
                    continue;
                }
                cells => cells?,
            };
            let revisions = cells[0].work.revisions();
            let ends = Pair::ends_of(revisions).map(|end| end.info.clone());
            events.resolved("bad", &ends.newer);
            engine.leave_out(hints.skipped(&self.session.project, self.range, revisions)?);
            let name = ends.older.short();
            match look(engine, &cells, goal)? {
                Look::Broken => {
                    events.note(format!("{name}, {stride} back, does not run"));
                    strides.barriers.push(stride);
                    tried.push(format!("{name} (broken)"));
                    continue;
                }
                Look::OtherWay => {
                    events.note(format!("{name}, {stride} back, differs the other way"));
                    strides.barriers.push(stride);
                    tried.push(name.to_owned());
                    continue;
                }
                Look::Alike => without_change = None,
                Look::MayDiffer => {
                    events.note(format!("{name}, {stride} back, may differ, so the bisect starts there"));
                    let searched = Searched::new(engine, cells, goal)?;
                    if searched.bisection.verdict() != Verdict::NoChange {
                        return conclude(engine, searched, &tried);
                    }
                    without_change = Some(searched);
                }
            }
            events.note(format!("{name}, {stride} back, does not show the change"));
            tried.push(name.to_owned());
            strides.was_alike(stride);
        }
        let searched = match without_change {
            Some(searched) => searched,
            None => Searched::new(engine, self.cells(strides.alike.max(1))?, goal)?,
        };
        conclude(engine, searched, &tried)
    }
}

/// Says in the verdict where its older end comes from.
fn conclude(engine: &mut Engine<'_>, mut searched: Searched, tried: &[String]) -> Result<Searched> {
    let older = searched.bisection.lead.ends.older.short();
    let note = match searched.bisection.verdict() {
        Verdict::Found => format!("it went back only to {older}; for an older change, give --good or --metric"),
        Verdict::NoChange => format!(
            "no earlier version that was tried shows the change ({}); if you know of one, give it as --good",
            tried.join(", ")
        ),
        Verdict::Inconclusive => format!("{older} was reached by stepping back, so it may be no good version"),
    };
    searched.bisection.lead.notes.push(note);
    engine.store_mut().add_bisection(searched.bisection.clone())?;
    Ok(searched)
}

fn look(engine: &mut Engine<'_>, cells: &[CellHistory], goal: &Goal) -> Result<Look> {
    let mut most = Look::Broken;
    for each in cells {
        let goal = Goal { criteria: Criteria::new(&each.cell, goal.criteria.min_effect), ..goal.clone() };
        // What an earlier stride did is no measure of this one's work.
        each.cell.baseline.take();
        engine.begin_search();
        most = most.max(look_in_cell(engine, each, &goal)?);
    }
    // A bisect that is stopped says what is left open.
    Ok(if engine.is_cancelled() || !engine.may_run() { Look::MayDiffer } else { most })
}

fn look_in_cell(engine: &mut Engine<'_>, assigned: &CellHistory, goal: &Goal) -> Result<Look> {
    let ends = Pair::ends_of(assigned.work.revisions());
    let tests = between(engine, ends, &goal.criteria)?;
    let subjects = match pair::plan(ends, &goal.criteria) {
        Ok(Bridged { subjects, .. }) => subjects,
        Err(_) => assigned.cell.subjects(&[ends.older.clone(), ends.newer.clone()]),
    };
    engine.prepare(&subjects)?;
    let mut executor = StepExecutor::new(engine, &subjects, &goal.criteria);
    let index = |side: Side| usize::from(side == Side::Newer);
    let works = Pair::try_from_fn(|side| first_that_runs(&mut executor, [index(side)]).map(|found| found.is_some()))?;
    match works {
        Pair { older: false, newer: false } => return Ok(Look::Alike),
        Pair { older: false, newer: true } => return Ok(Look::Broken),
        Pair { older: true, newer: false } => return Ok(Look::MayDiffer),
        Pair { older: true, newer: true } => {}
    }
    let mut most = Look::Alike;
    for Test { metric, min_effect, .. } in tests {
        let criteria = Criteria { metric, min_effect, ..goal.criteria.clone() };
        let bridged = pair::plan(ends, &criteria).ok().filter(|bridged| bridged.metric.is_figure());
        let Some(Bridged { subjects, metric }) = bridged else { return Ok(Look::MayDiffer) };
        let goal = Goal { criteria: Criteria { metric, ..criteria }, ..goal.clone() };
        let mut looks = Vec::new();
        for duels in DUELS {
            let glance = Glance::at(engine, Pair::ends_of(&subjects), &goal.criteria, duels)?;
            looks.push(match glance.size() {
                size if glance.finding.change.is_none() || goal.nearly_wants(size) => Look::MayDiffer,
                size if goal.wants(-size) => Look::OtherWay,
                _ => Look::Alike,
            });
            if looks.contains(&Look::Alike) {
                break;
            }
        }
        most = most.max(looks.into_iter().min().unwrap_or(Look::Alike));
        if most == Look::MayDiffer {
            break;
        }
    }
    Ok(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The strides that are tried where none is better, and only those up to `working` can be measured.
    fn tried(most: usize, working: usize) -> Vec<usize> {
        let (mut strides, mut tried) = (Strides { most, ..Strides::default() }, Vec::new());
        while let Some(stride) = strides.next() {
            tried.push(stride);
            if stride <= working { strides.was_alike(stride) } else { strides.barriers.push(stride) }
        }
        tried
    }

    #[test]
    fn strides_grow_up_to_the_oldest_revision() {
        assert_eq!(tried(1000, 1000), [8, 32, 128, 512, 1000]);
        assert_eq!(tried(3, 3), [3]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn the_oldest_revision_that_works_is_reached_in_few_strides(most in 1..20_000usize, working in 0..20_000usize) {
            let tried = tried(most, working);
            proptest::prop_assert!(working == 0 || tried.contains(&working.min(most)), "{tried:?}");
            proptest::prop_assert!(tried.len() <= 21, "{tried:?}");
        }
    }
}
