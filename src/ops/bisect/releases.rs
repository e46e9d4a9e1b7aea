//! Ends a search of releases honestly. A step between two of them is a range of commits, which
//! builds from source may narrow down, and a step at a change of toolchain may be no commit's.

use anyhow::Result;

use super::account::{Account, Accused, Sum};
use super::range::Goal;
use crate::engine::Engine;
use crate::history::History;
use crate::record::verdict::{PairChange, Reason, ReleaseRange, Unresolved};
use crate::record::{Pair, RevisionInfo, counted, percent};

/// Accounts for the difference between the ends of a whole history.
pub type SearchWhole<'s> = &'s dyn Fn(&mut Engine<'_>, &dyn History, &Goal) -> Result<Account>;

/// The work that follows the search of one history, if that is a history of releases.
pub struct Ending<'a> {
    pub history: &'a dyn History,
    pub goal: &'a Goal,
    pub search: SearchWhole<'a>,
}

impl Ending<'_> {
    pub fn apply(&self, engine: &mut Engine<'_>, account: &mut Account) -> Result<()> {
        self.cross_seams(engine, account)?;
        for accused in std::mem::take(&mut account.accused) {
            self.settle(engine, accused, account)?;
        }
        Ok(())
    }

    /// `None` for revisions that are not releases of this history.
    fn indices(&self, older: &RevisionInfo, newer: &RevisionInfo) -> Option<Pair<usize>> {
        if !older.is_prebuilt() {
            return None;
        }
        let index = |wanted: &RevisionInfo| self.history.revisions().iter().position(|own| own.info.id == wanted.id);
        Some(Pair { older: index(older)?, newer: index(newer)? })
    }

    fn search_further(&self, engine: &mut Engine<'_>, history: &dyn History) -> Result<Account> {
        engine.begin_search();
        (self.search)(engine, history, self.goal)
    }

    /// Measures across each change of toolchain. One that changes nothing hides nothing.
    fn cross_seams(&self, engine: &mut Engine<'_>, account: &mut Account) -> Result<()> {
        for open in std::mem::take(&mut account.unresolved) {
            let sides = if open.reason == Reason::Seam { self.indices(&open.good, &open.bad) } else { None };
            let seam = sides.and_then(|sides| self.history.new_toolchain(sides).zip(self.history.without_seams(sides)));
            let Some((toolchain, joined)) = seam else {
                account.unresolved.push(open);
                continue;
            };
            let across = self.search_further(engine, &joined)?;
            let mut note =
                format!("there is a seam between {} and {}: the toolchain goes from {toolchain}", open.good, open.bad);
            if let Some(change) = across.ends {
                note += &format!(", and {} changes by {}", self.goal.criteria.metric.name, percent(change.size));
            }
            account.notes.push(note);
            account.absorb(across);
        }
        Ok(())
    }

    /// Puts a culprit back into `account`: as the commits that source builds accuse, as a range, or as a seam.
    fn settle(&self, engine: &mut Engine<'_>, mut step: Accused, account: &mut Account) -> Result<()> {
        let events = engine.events;
        let sides = self.indices(&step.culprit.parent, step.culprit.last());
        let range = sides.and_then(|sides| self.history.release_range(sides, &|sentence| events.note(sentence)));
        let Some((sides, range)) = sides.zip(range) else {
            account.accused.push(step);
            return Ok(());
        };
        match self.search_source(engine, sides, &range)? {
            Ok(inner) if !inner.accused.is_empty() => {
                if !self.take_culprits(inner, &mut step, &range, account) {
                    return Ok(());
                }
            }
            Ok(inner) => {
                step.culprit.notes.push(match inner.unresolved.first() {
                    Some(open) => format!("builds from source could not narrow it: {}", open.why),
                    None => "builds from source do not show it, so it may lie in how the releases were built".into(),
                });
                account.absorb_evidence(inner.evidence);
            }
            Err(why) => step.culprit.notes.push(why),
        }
        match self.history.new_toolchain(sides) {
            Some(toolchain) => account.unresolved.push(at_seam(step, &toolchain, &range, sides)),
            None => {
                step.culprit.range = Some(range);
                account.accused.push(step);
            }
        }
        Ok(())
    }

    /// The search among the commits between two releases, or why there can be none.
    fn search_source(
        &self,
        engine: &mut Engine<'_>,
        sides: Pair<usize>,
        range: &ReleaseRange,
    ) -> Result<Result<Account, String>> {
        let cannot = |error: anyhow::Error| {
            let cause = error.to_string();
            format!("it was not narrowed from source: {}", cause.lines().next().unwrap_or_default())
        };
        let source = match self.history.source_between(sides) {
            Ok(Some(source)) => source,
            Ok(None) => return Ok(Err("with a clone as --repo and a compiler, the search goes on from source".into())),
            Err(error) => return Ok(Err(cannot(error))),
        };
        let cell = &self.goal.criteria.cell;
        if cell.plan.run_command.is_some() && cell.plan.build.command.is_none() {
            let why = "to go on from source, give a --build-cmd that leaves the programs where --run-cmd finds them";
            return Ok(Err(why.into()));
        }
        let targets = cell.targets(source.revisions());
        if let Err(error) = engine.check(&Vec::from_iter(&targets)) {
            return Ok(Err(cannot(error)));
        }
        let commits = counted(targets.len() - 1, "commit");
        engine.events.note(format!("searching the {commits} from {} to {} from source", range.good, range.bad));
        Ok(Ok(self.search_further(engine, source.as_ref())?))
    }

    /// Adds what the source builds found. It returns whether a part of `step` is left, and makes `step` that part.
    fn take_culprits(
        &self,
        mut inner: Account,
        step: &mut Accused,
        range: &ReleaseRange,
        account: &mut Account,
    ) -> bool {
        let whole = step.culprit.change;
        let size = whole.map(|change| format!(", which differ by {}", percent(change.size))).unwrap_or_default();
        for accused in &mut inner.accused {
            let note =
                format!("built from source; it lies between the releases {} and {}{size}", range.good, range.bad);
            accused.culprit.notes.push(note);
        }
        let rest = whole.map(|change| Sum::of(change).minus(inner.explained(&step.culprit.metric)));
        account.notes.extend(inner.notes.drain(..).map(|note| format!("from source, before {}: {note}", range.bad)));
        account.absorb(inner);
        match rest {
            Some(rest) if self.goal.wants(rest.size) && rest.is_clear(self.goal.criteria.min_effect) => {
                step.culprit.change = rest.change();
                step.culprit.notes.push("this is the part that the commits found from source do not explain".into());
                true
            }
            _ => false,
        }
    }
}

/// A step that a new toolchain may have made as well as any commit.
fn at_seam(Accused { culprit, .. }: Accused, toolchain: &str, range: &ReleaseRange, sides: Pair<usize>) -> Unresolved {
    let ends = Pair { older: range.good.clone(), newer: range.bad.clone() };
    let mut why = vec![format!(
        "{} changes at a seam, where the releases' toolchain goes from {toolchain}, so no commit need be the cause",
        culprit.metric
    )];
    why.extend(culprit.notes.iter().cloned());
    Unresolved {
        bad: culprit.last().clone(),
        good: culprit.parent,
        suspects: sides.newer - sides.older,
        reason: Reason::Seam,
        why: why.join("; "),
        remedy: format!("name one toolchain that both have with --asset, or read {}", range.link),
        parts: Vec::from_iter(culprit.change.map(|change| PairChange { ends, change })),
        workload: None,
    }
}
