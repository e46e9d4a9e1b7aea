//! Searches a history, and then whatever lies inside each of its culprits: a merged branch, or the commits of a
//! release or a submodule.

use std::collections::HashMap;

use anyhow::Result;

use super::goal::Goal;
use super::range::HistorySearch;
use super::submodule;
use super::taken_back;
use crate::engine::Engine;
use crate::history::{self, History, Revision};
use crate::ops::pair;
use crate::record::change::PairChange;
use crate::record::finding::{Finding, Open, Outcome, Reason};
use crate::record::plain::PlainChange;
use crate::record::{Pair, RevisionInfo, counted};
use crate::search::Span;

/// The searches of one bisect, at every depth.
#[derive(Default)]
pub struct Descent {
    /// The ends of the culprits, by their ids. Those on a branch or between releases are in no cell's own history.
    met: HashMap<String, Revision>,
}

/// What a search can do inside a step.
enum Inside {
    Nothing,
    History(Box<dyn History>),
    /// There are commits, but they cannot be searched, for this reason.
    OutOfReach(String),
}

pub fn whole(history: &dyn History) -> Span {
    Span { good: 0, bad: history.revisions().len() - 1 }
}

impl Descent {
    /// Accounts for the difference between the ends of `span`.
    pub fn search(
        &mut self,
        engine: &mut Engine<'_>,
        history: &dyn History,
        span: Span,
        goal: &Goal,
    ) -> Result<Finding> {
        engine.begin_search();
        let search = HistorySearch::new(engine, history, goal)?;
        let mut finding = search.search(engine, span)?;
        let mut narrow = |engine: &mut Engine<'_>, finding: &mut Finding| {
            finding.culprits_mut().into_iter().try_for_each(|culprit| self.narrow(engine, history, culprit, goal))
        };
        narrow(engine, &mut finding)?;
        taken_back::account(engine, &search, span, &mut finding, &mut narrow)?;
        Ok(finding)
    }

    /// The two sides of a culprit, as `history` has them if it does. A release differs from cell to cell.
    pub fn sides<'d>(&'d self, history: &'d dyn History, culprit: &Finding) -> Option<Pair<&'d Revision>> {
        let find = |end: &RevisionInfo| {
            let own = history.index_of(end).map(|index| &history.revisions()[index]);
            own.or_else(|| self.met.get(&end.id))
        };
        culprit.ends.as_ref().map(find).transpose()
    }

    /// Looks inside a culprit. It stays one for as much of its change as nothing inside explains.
    fn narrow(
        &mut self,
        engine: &mut Engine<'_>,
        history: &dyn History,
        culprit: &mut Finding,
        goal: &Goal,
    ) -> Result<()> {
        let Some(gap) = history.gap_of(&culprit.ends) else { return Ok(()) };
        let sides = gap.map(|index| &history.revisions()[index]);
        if !vouch_for(engine, history, sides, goal)? {
            let stop = engine.stop();
            let why = format!("{} before the suspect was built again", stop.why);
            let open = Open::new(culprit.ends.as_ref(), gap.newer - gap.older, Reason::Stopped, &why, stop.remedy);
            culprit.outcome = Outcome::Open(open.into());
            return Ok(());
        }
        self.met.extend([sides.older, sides.newer].map(|side| (side.info.id.clone(), side.clone())));
        if let Some(step) = culprit.step_mut() {
            step.range = history.release_range(gap, &|sentence| engine.events().note(sentence));
        }
        match inside(engine, history, gap, goal)? {
            Inside::Nothing => {}
            Inside::OutOfReach(why) => culprit.notes.push(why),
            Inside::History(finer) => {
                let commits = counted(whole(finer.as_ref()).suspects(), "commit");
                let moved = submodule::moved_in(finer.as_ref());
                let place = moved.map_or_else(|| place(culprit), |path| format!("inside {path}"));
                engine.events().note(format!("searching the {commits} {place}"));
                let inner = self.search(engine, finer.as_ref(), whole(finer.as_ref()), goal)?;
                if moved.is_some() && submodule::moved_in(history).is_none() {
                    submodule::name_inside(culprit, &inner);
                } else {
                    adopt(culprit, inner, goal);
                }
            }
        }
        let cell = &goal.criteria.cell;
        let variant = cell.preferred(Pair::ends_of(history.revisions()));
        let new_compiler = || engine.new_compiler(sides.map(|side| cell.subject(side, variant)).as_ref());
        let new_toolchain =
            history::new_toolchain(sides).map(|both| format!("the releases' toolchain goes from {both}"));
        if let Some(toolchain) = new_toolchain.or_else(new_compiler) {
            for own in culprit.culprits_mut().into_iter().filter(|each| each.ends.newer.is_prebuilt()) {
                leave_at_seam(own, &toolchain);
            }
        }
        Ok(())
    }
}

/// Has the engine vouch for the builds of a step's `sides`, and says whether it got that far.
fn vouch_for(engine: &mut Engine<'_>, history: &dyn History, sides: Pair<&Revision>, goal: &Goal) -> Result<bool> {
    let cell = &goal.criteria.cell;
    let variant = cell.preferred(Pair::ends_of(history.revisions()));
    let own = vec![cell.subject(sides.older, variant), cell.subject(sides.newer, variant)];
    let subjects = pair::bridge(&own, &goal.criteria.metric).map_or(own, |bridged| bridged.subjects);
    engine.vouch_for(Pair::ends_of(&subjects))
}

fn inside(engine: &Engine<'_>, history: &dyn History, gap: Pair<usize>, goal: &Goal) -> Result<Inside> {
    let finer = history.inside(gap);
    if !history.revisions()[gap.newer].info.is_prebuilt() {
        return Ok(match finer {
            Ok(finer) => finer.map_or(Inside::Nothing, Inside::History),
            Err(error) => Inside::OutOfReach(format!("it was not searched further: {error:#}")),
        });
    }
    // A range of releases is an answer already, so what keeps the source from being built is only a note.
    let cell = &goal.criteria.cell;
    let buildable = |source: Box<dyn History>| {
        engine.check(&Vec::from_iter(&cell.subjects(source.revisions())))?;
        anyhow::Ok(source)
    };
    let lacks_build_command = cell.plan.run_command.is_some() && cell.plan.build.command.is_none();
    let why = match finer.transpose() {
        None => "with a clone as --repo and a compiler, the search goes on from source".to_owned(),
        Some(Ok(_)) if lacks_build_command => {
            "to go on from source, give a --build-cmd that leaves the programs where --run-cmd finds them".to_owned()
        }
        Some(source) => match source.and_then(buildable) {
            Ok(source) => return Ok(Inside::History(source)),
            Err(error) => {
                format!("it was not narrowed from source: {}", error.to_string().lines().next().unwrap_or(""))
            }
        },
    };
    Ok(Inside::OutOfReach(why))
}

/// Where the commits inside `culprit` lie.
fn place(culprit: &Finding) -> String {
    let Pair { older, newer } = &culprit.ends;
    if newer.is_prebuilt() {
        format!("between the releases {older} and {newer}, built from source")
    } else {
        format!("on the branch of the merge {newer}")
    }
}

/// Puts what the finer search found inside `culprit`.
fn adopt(culprit: &mut Finding, mut inner: Finding, goal: &Goal) {
    let place = place(culprit);
    let whole = culprit.change.map(|_| PlainChange::of_finding(culprit).claim());
    let in_all = whole.map(|whole| format!(" (in all, {whole})")).unwrap_or_default();
    inner.change_each(&mut |each| match each.outcome {
        Outcome::Culprit(_) => each.notes.push(format!("it lies {place}{in_all}")),
        _ => each.notes.iter_mut().for_each(|note| *note = format!("{place}: {note}")),
    });
    if !inner.has_culprit() {
        let why = inner.all().into_iter().find_map(Finding::open).map_or("they do not show it", |open| &open.why);
        culprit.notes.push(format!("none of the commits {place} could be named: {why}"));
        culprit.inside.push(inner);
        return;
    }
    culprit.inside.push(inner);
    let mut own = std::mem::replace(&mut culprit.outcome, Outcome::Narrowed);
    if let Outcome::Culprit(step) = &mut own {
        // These are of the whole step, which no longer is the culprit's figure.
        step.level_after_all = step.levels.map(|levels| levels.newer);
        step.set_metrics(&culprit.metric, Vec::new());
    }
    let mut notes = std::mem::take(&mut culprit.notes);
    notes.push(format!("this is the part that the commits {place} do not explain{in_all}"));
    goal.settle(culprit, |rest| (rest.outcome, rest.notes) = (own, notes));
}

/// A new toolchain may have made the step as well as any commit.
fn leave_at_seam(culprit: &mut Finding, toolchain: &str) {
    let range = culprit.step().and_then(|step| step.range.as_ref());
    let reading = range.map(|range| format!(", or read {}", range.link)).unwrap_or_default();
    let change = PlainChange::of_finding(culprit).claim();
    let mut why = vec![format!("{change}, but {toolchain}, so no commit need be the cause")];
    why.append(&mut culprit.notes);
    let remedy = format!("name one toolchain that both have with --asset{reading}");
    let mut open = Open::new(culprit.ends.as_ref(), 1, Reason::Seam, &why.join("; "), &remedy);
    open.parts.extend(culprit.change.map(|change| PairChange { ends: culprit.short_ends(), change }));
    culprit.outcome = Outcome::Open(open.into());
}
