//! Chooses the revisions that a sweep measures again, to tie what it adds to what earlier invocations measured.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use foldhash::HashMap;

use crate::engine::{Engine, Target};
use crate::record::{InvocationId, Purpose, Sample, Setup};

/// The median of so many ratios is proof against one spoilt reference.
const REFERENCES: usize = 3;

/// For each setup, the targets that earlier invocations measured, in sets that are tied within themselves.
pub struct EarlierWork<'t>(Vec<TiedSet<'t>>);

struct TiedSet<'t> {
    /// Oldest first.
    measured: Vec<&'t Target>,
    /// The targets of the same cell and setup that had no good run when this invocation began.
    new: Vec<&'t Target>,
}

fn is_telling(run: &Sample) -> bool {
    run.is_ok() && matches!(run.purpose, Purpose::Sweep | Purpose::Reference)
}

fn invocations(engine: &Engine<'_>, target: &Target) -> BTreeSet<InvocationId> {
    let runs = engine.row(target).into_iter().flat_map(|row| row.all_runs());
    runs.filter(|run| is_telling(run) && engine.may_use(target, run)).map(|run| run.invocation).collect()
}

impl<'t> EarlierWork<'t> {
    /// To be called before this invocation's first run. `unfinished` are those of `targets` that it will run.
    pub fn survey(engine: &Engine<'_>, targets: &'t [Target], unfinished: &[&'t Target]) -> Self {
        let mut new: HashMap<(&str, &Setup), Vec<&Target>> = HashMap::default();
        for target in unfinished.iter().filter(|target| invocations(engine, target).is_empty()) {
            new.entry((&target.cell.name, &target.setup)).or_default().push(target);
        }
        let mut old: BTreeMap<(&str, &str), Vec<&Target>> = BTreeMap::new();
        for target in targets.iter().filter(|target| new.contains_key(&(&target.cell.name, &target.setup))) {
            old.entry((&target.cell.name, target.setup.digest())).or_default().push(target);
        }
        let mut sets = Vec::new();
        for related in old.into_values() {
            let new = &new[&(related[0].cell.name.as_str(), &related[0].setup)];
            sets.extend(tied_sets(engine, &related).into_iter().map(|measured| TiedSet { measured, new: new.clone() }));
        }
        Self(sets)
    }

    /// The targets that need a run as references by the end of `pass`.
    /// A target that this invocation runs anyway is a reference for free.
    pub fn due(&self, engine: &Engine<'_>, pass: usize) -> Vec<&'t Target> {
        let own_runs = |target: &Target, purpose: Purpose| {
            let runs = engine.row(target).into_iter().flat_map(|row| row.all_runs());
            runs.filter(|run| run.invocation == engine.invocation && run.purpose == purpose).count()
        };
        let has_run = |target: &&Target| invocations(engine, target).contains(&engine.invocation);
        let mut due = Vec::new();
        for TiedSet { measured, new } in self.0.iter().filter(|set| set.new.iter().any(has_run)) {
            let (free, idle): (Vec<&Target>, Vec<&Target>) =
                measured.iter().partition(|target| own_runs(target, Purpose::Sweep) > 0);
            let chosen = nearest(idle, new[0], REFERENCES.saturating_sub(free.len()));
            due.extend(chosen.into_iter().filter(|target| own_runs(target, Purpose::Reference) < pass));
        }
        due
    }
}

/// Neighbours of the new work are the likeliest to react to the machine as it does, and show a step on the border.
fn nearest<'t>(mut targets: Vec<&'t Target>, new: &Target, count: usize) -> Vec<&'t Target> {
    targets.sort_by_key(|target| target.info().position.abs_diff(new.info().position));
    targets.truncate(count);
    targets
}

/// Those of `targets` that have runs, in sets whose invocations share a revision with each other.
fn tied_sets<'t>(engine: &Engine<'_>, targets: &[&'t Target]) -> Vec<Vec<&'t Target>> {
    let mut sets: Vec<(HashSet<InvocationId>, Vec<&Target>)> = Vec::new();
    for target in targets {
        let own = invocations(engine, target);
        if own.is_empty() {
            continue;
        }
        let mut joined = (HashSet::from_iter(own.iter().copied()), Vec::new());
        for (invocations, mut members) in sets.extract_if(.., |(known, _)| own.iter().any(|id| known.contains(id))) {
            joined.0.extend(invocations);
            members.append(&mut joined.1);
            joined.1 = members;
        }
        joined.1.push(*target);
        sets.push(joined);
    }
    sets.into_iter().map(|(_, members)| members).collect()
}
