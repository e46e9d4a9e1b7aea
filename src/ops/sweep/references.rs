//! Chooses the revisions that a sweep measures again, to tie what it adds to what earlier invocations measured.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use foldhash::HashMap;

use crate::engine::{Engine, Subject};
use crate::record::{InvocationId, Purpose, Sample, Setup};

/// The median of so many ratios is proof against one spoilt reference.
const REFERENCES: usize = 3;

/// For each setup, the subjects that earlier invocations measured, in sets that are tied within themselves.
pub struct EarlierWork<'t>(Vec<TiedSet<'t>>);

struct TiedSet<'t> {
    /// Oldest first.
    measured: Vec<&'t Subject>,
    /// The subjects of the same cell and setup that had no good run when this invocation began.
    new: Vec<&'t Subject>,
}

fn is_telling(run: &Sample) -> bool {
    run.is_ok() && matches!(run.purpose, Purpose::Sweep | Purpose::Reference)
}

fn invocations(engine: &Engine<'_>, subject: &Subject) -> BTreeSet<InvocationId> {
    let runs = engine.row(subject).into_iter().flat_map(|row| row.all_runs());
    runs.filter(|run| is_telling(run) && engine.may_use(subject, run)).map(|run| run.invocation).collect()
}

impl<'t> EarlierWork<'t> {
    /// To be called before this invocation's first run. `unfinished` are those of `subjects` that it will run.
    pub fn survey(engine: &Engine<'_>, subjects: &'t [Subject], unfinished: &[&'t Subject]) -> Self {
        let mut new: HashMap<(&str, &Setup), Vec<&Subject>> = HashMap::default();
        for subject in unfinished.iter().filter(|subject| invocations(engine, subject).is_empty()) {
            new.entry((&subject.cell.name, &subject.setup)).or_default().push(subject);
        }
        let mut old: BTreeMap<(&str, &str), Vec<&Subject>> = BTreeMap::new();
        for subject in subjects.iter().filter(|subject| new.contains_key(&(&subject.cell.name, &subject.setup))) {
            old.entry((&subject.cell.name, subject.setup.digest())).or_default().push(subject);
        }
        let mut sets = Vec::new();
        for related in old.into_values() {
            let new = &new[&(related[0].cell.name.as_str(), &related[0].setup)];
            sets.extend(tied_sets(engine, &related).into_iter().map(|measured| TiedSet { measured, new: new.clone() }));
        }
        Self(sets)
    }

    /// The subjects that need a run as references by the end of `pass`.
    /// A subject that this invocation runs anyway is a reference for free.
    pub fn due(&self, engine: &Engine<'_>, pass: usize) -> Vec<&'t Subject> {
        let own_runs = |subject: &Subject, purpose: Purpose| {
            let runs = engine.row(subject).into_iter().flat_map(|row| row.all_runs());
            runs.filter(|run| run.invocation == engine.invocation() && run.purpose == purpose).count()
        };
        let has_run = |subject: &&Subject| invocations(engine, subject).contains(&engine.invocation());
        let mut due = Vec::new();
        for TiedSet { measured, new } in self.0.iter().filter(|set| set.new.iter().any(has_run)) {
            let (free, idle): (Vec<&Subject>, Vec<&Subject>) =
                measured.iter().partition(|subject| own_runs(subject, Purpose::Sweep) > 0);
            let chosen = nearest(idle, new[0], REFERENCES.saturating_sub(free.len()));
            due.extend(chosen.into_iter().filter(|subject| own_runs(subject, Purpose::Reference) < pass));
        }
        due
    }
}

/// Neighbours of the new work are the likeliest to react to the machine as it does, and show a step on the border.
fn nearest<'t>(mut subjects: Vec<&'t Subject>, new: &Subject, count: usize) -> Vec<&'t Subject> {
    subjects.sort_by_key(|subject| subject.info().position.abs_diff(new.info().position));
    subjects.truncate(count);
    subjects
}

/// Those of `subjects` that have runs, in sets whose invocations share a revision with each other.
fn tied_sets<'t>(engine: &Engine<'_>, subjects: &[&'t Subject]) -> Vec<Vec<&'t Subject>> {
    let mut sets: Vec<(HashSet<InvocationId>, Vec<&Subject>)> = Vec::new();
    for subject in subjects {
        let own = invocations(engine, subject);
        if own.is_empty() {
            continue;
        }
        let mut joined = (HashSet::from_iter(own.iter().copied()), Vec::new());
        for (invocations, mut members) in sets.extract_if(.., |(known, _)| own.iter().any(|id| known.contains(id))) {
            joined.0.extend(invocations);
            members.append(&mut joined.1);
            joined.1 = members;
        }
        joined.1.push(*subject);
        sets.push(joined);
    }
    sets.into_iter().map(|(_, members)| members).collect()
}
