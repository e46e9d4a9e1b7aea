//! Finds the smallest part of a diff that keeps its change, confirms it, and writes it as a patch.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::case::Case;
use super::narrowing::{Hunks, Narrowing, Outcome};
use crate::engine::{Criteria, Engine, StepExecutor, Subject};
use crate::history::Parts;
use crate::ops::every_test::{BOTH, Judge};
use crate::record::change::Change;
use crate::record::explanation::{HunkSearch, KeptPart, file_stem};
use crate::record::verdict::PairVerdict;
use crate::record::{Edit, counted, percent};
use crate::search::{self, PairInput};
use crate::system::process::platform::replace_file;

/// A part keeps the change if it has this share of it. It distorts it if it goes as far beyond all of it, or none.
const LEAST_SHARE: f64 = 0.5;
/// A part's duels end sooner once their interval is narrower than that share.
const MOST_DUELS: usize = 64;
const MOST_EXCERPT_LINES: usize = 80;

/// Builds parts of one diff, and duels each against the older side.
struct Trials<'s> {
    case: &'s Case,
    parts: Parts,
    /// The whole change, as a logarithm.
    whole: f64,
    outcomes: BTreeMap<Hunks, Outcome>,
    /// By the digest of the program. Many parts give the same code.
    outcomes_by_code: BTreeMap<String, Outcome>,
}

/// The error says why no search could begin.
pub fn search(engine: &mut Engine<'_>, case: &Case) -> Result<HunkSearch> {
    ensure!(case.has_changed, "the duels showed no change that a part could keep");
    let whole = case.change.context("only a change in a figure can be traced to hunks")?.size.ln_1p();
    let (sides, system) = (case.subjects.as_ref(), case.subjects.newer.blueprint.variant.system);
    let parts = Parts::between(sides.map(|subject| &subject.revision), &case.cell().planner, system)?;
    let mut narrowing = Narrowing::new(parts.hunks(), parts.groupings());
    let mut trials = Trials { case, parts, whole, outcomes: BTreeMap::new(), outcomes_by_code: BTreeMap::new() };
    for (subject, outcome) in [(sides.older, Outcome::Loses), (sides.newer, Outcome::Keeps)] {
        trials.outcomes_by_code.extend(engine.artifact(subject).map(|code| (code.to_owned(), outcome)));
    }

    engine.events().note(format!("searching {} for the change", counted(trials.parts.hunks(), "hunk")));
    // Each stage may have half of the time that is left, so that some remains for the confirmation.
    engine.in_part(2, |engine| narrowing.isolate(&mut |part| trials.outcome(engine, part)))?;
    engine.in_part(2, |engine| narrowing.shrink(&mut |part| trials.outcome(engine, part)))?;

    let mut found = HunkSearch {
        hunks: trials.parts.hunks(),
        tried: trials.outcomes.len(),
        broken: trials.outcomes.values().filter(|outcome| **outcome == Outcome::Broken).count(),
        part: None,
        why: None,
    };
    let stop = engine.stop();
    if narrowing.was_cut_short {
        found.why = Some(format!("{}; {}", stop.why, stop.remedy));
    }
    if narrowing.cause().len() == found.hunks && found.hunks > 1 {
        let why = if trials.outcomes.values().any(|outcome| *outcome == Outcome::Distorts) {
            "its parts make larger changes, which undo each other"
        } else {
            "no part of the diff builds and runs without the rest"
        };
        found.why.get_or_insert(why.into());
        return Ok(found);
    }
    engine.begin_search();
    trials.confirm(engine, &narrowing, &mut found)?;
    Ok(found)
}

impl Trials<'_> {
    fn subject(&self, part: &Hunks, why: Edit) -> Result<Subject> {
        let older = &self.case.subjects.older;
        Ok(older.cell.subject(&self.parts.revision(part, why)?, older.blueprint.variant))
    }

    fn judge(&self, change: Change) -> Outcome {
        let share = change.size.ln_1p() / self.whole;
        if !(-LEAST_SHARE..=1.0 + LEAST_SHARE).contains(&share) {
            Outcome::Distorts
        } else if share >= LEAST_SHARE {
            Outcome::Keeps
        } else {
            Outcome::Loses
        }
    }

    /// It is `None` if the budget does not reach, or the work was cancelled.
    fn outcome(&mut self, engine: &mut Engine<'_>, part: &Hunks) -> Result<Option<Outcome>> {
        if let Some(known) = self.outcomes.get(part) {
            return Ok(Some(*known));
        }
        let tried = self.try_part(engine, part);
        let Some(outcome) = engine.unless_cancelled(tried)?.flatten() else { return Ok(None) };
        let result = match outcome {
            Outcome::Keeps => "keeps the change",
            Outcome::Loses => "does not have it",
            Outcome::Distorts => "makes a change that the rest of the diff undoes",
            Outcome::Broken => "does not build or run",
        };
        self.outcomes.insert(part.clone(), outcome);
        engine.events().note(format!("part {}, with {}, {result}", self.outcomes.len(), counted(part.len(), "hunk")));
        Ok(Some(outcome))
    }

    fn try_part(&mut self, engine: &mut Engine<'_>, part: &Hunks) -> Result<Option<Outcome>> {
        let subject = self.subject(part, Edit::Part)?;
        if engine.lasting_failure(&subject).is_some() {
            return Ok(Some(Outcome::Broken));
        }
        if !engine.may_build(&subject)? {
            return Ok(None);
        }
        engine.build(&[&subject])?;
        let code = if subject.cell.plan.times_builds() { None } else { engine.artifact(&subject).map(String::from) };
        if let Some(known) = code.as_ref().and_then(|code| self.outcomes_by_code.get(code)) {
            return Ok(Some(*known));
        }
        let outcome = match self.duel(engine, subject, &|input| search::sample_pair(input, MOST_DUELS))? {
            (PairVerdict::Stopped, _) if engine.is_cancelled() || !engine.may_run() => {
                return Ok(None);
            }
            (PairVerdict::Broken(_) | PairVerdict::CrashesMore(_), _) | (_, None) => Outcome::Broken,
            (_, Some(change)) => self.judge(change),
        };
        self.outcomes_by_code.extend(code.map(|code| (code, outcome)));
        Ok(Some(outcome))
    }

    /// Duels `part` against the older side, with `LEAST_SHARE` of the change as the smallest effect.
    fn duel(&self, engine: &mut Engine<'_>, part: Subject, judge: Judge<'_>) -> Result<(PairVerdict, Option<Change>)> {
        let metric = &self.case.metric;
        let min_effect = LEAST_SHARE * self.whole.abs();
        let criteria = Criteria { metric: metric.clone(), ..Criteria::new(&part.cell, min_effect.exp_m1()) };
        let subjects = [self.case.subjects.older.clone(), part];
        let input = PairInput { min_effect, cells: 1, seed: engine.seed(&subjects) };
        let mut executor = StepExecutor::new(engine, &subjects, &criteria);
        let verdict = executor.run(judge(input))?.verdict;
        let difference = executor.differences(BOTH).into_iter().find(|difference| difference.metric == metric.name);
        Ok((verdict, difference.and_then(|difference| difference.change)))
    }

    /// Measures the part that is kept under another name, so that none of the duels that chose it counts again.
    /// `found` gains the part, or why it is not confirmed.
    fn confirm(&self, engine: &mut Engine<'_>, narrowing: &Narrowing, found: &mut HunkSearch) -> Result<()> {
        let hunks = counted(narrowing.keeping.len(), "hunk");
        let why = match self.duel(engine, self.subject(&narrowing.keeping, Edit::Patch)?, &search::compare)? {
            (PairVerdict::Worse | PairVerdict::Better, Some(change)) if self.judge(change) == Outcome::Keeps => {
                found.part = Some(self.write(engine, narrowing, change)?);
                return Ok(());
            }
            (PairVerdict::Stopped, _) => {
                let stop = engine.stop();
                format!("{} before a part of {hunks} was confirmed; {}", stop.why, stop.remedy)
            }
            (_, change) => format!(
                "a part of {hunks} seemed to keep the change, but on fresh duels it {}; \
                 try on a quieter machine or with longer runs",
                change.map_or("could not be measured".into(), |change| format!("made {}", percent(change.size)))
            ),
        };
        found.why = Some(why);
        Ok(())
    }

    fn write(&self, engine: &Engine<'_>, narrowing: &Narrowing, change: Change) -> Result<KeptPart> {
        let patch = self.parts.patch(&narrowing.keeping)?;
        let file = file_stem(self.case.subjects.as_ref().map(Subject::info), &self.case.cell().name) + ".patch";
        let path = engine.store().dir().join(&file);
        replace_file(&path, |out| Ok(out.write_all(&patch)?))
            .with_context(|| format!("cannot write {}", path.display()))?;
        let (cause, kept) = (narrowing.cause(), self.parts.with_room(&narrowing.keeping));
        let mut hunks = Vec::from_iter(kept.iter().map(|hunk| self.parts.place(*hunk, !cause.contains(hunk))));
        hunks.sort_by_key(|hunk| hunk.is_support);
        Ok(KeptPart { hunks, change, file, excerpt: excerpt(&String::from_utf8_lossy(&patch)) })
    }
}

/// The start of a patch, with nothing in it that could steer a terminal.
fn excerpt(patch: &str) -> String {
    let shown = |line: &str| line.chars().take(200).filter(|c| *c == '\t' || !c.is_control()).collect::<String>();
    let mut lines = Vec::from_iter(patch.lines().take(MOST_EXCERPT_LINES).map(shown));
    let rest = patch.lines().count() - lines.len();
    if rest > 0 {
        lines.push(format!("[and {}]", counted(rest, "more line")));
    }
    lines.join("\n")
}
