//! Finds the places along a history where the setup changes.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::{Quirk, Row};

/// For each of `rows`, which are oldest first: what makes it the start of a new setup, if anything.
pub fn find(rows: &[&Row]) -> Vec<Option<String>> {
    let mut seen = HashSet::default();
    // For each series, its first commit and its latest good row.
    let mut series: HashMap<_, (&str, &Row)> = HashMap::default();
    let mut seams = Vec::new();
    for row in rows {
        let key = (&row.workload, &row.setup.arguments, &row.setup.machine, &row.setup.host);
        let setup = (&row.workload, &row.setup, &row.quirks);
        let before = series.get(&key).filter(|(first, _)| *first != row.commit.id && !seen.contains(&setup));
        seams.push(before.map(|(_, before)| describe(before, row)).filter(|changes| !changes.is_empty()));
        if row.failure().is_none() {
            seen.insert(setup);
            series.entry(key).or_insert((&row.commit.id, row)).1 = row;
        }
    }
    seams
}

fn describe(before: &Row, after: &Row) -> String {
    let (old, new) = (&before.setup, &after.setup);
    let mut changes = Vec::new();
    if let (Some(old), Some(new)) = (old.container, new.container)
        && old != new
    {
        changes.push(format!("container {old} to {new}"));
    }
    for (part, old, new) in [
        ("model", &old.model, &new.model),
        ("build", &old.build, &new.build),
        ("compiler", &old.compiler, &new.compiler),
    ] {
        changes.extend((old != new && !new.is_empty()).then(|| format!("{part} {old} to {new}")));
    }
    let differs = |quirk: &&Quirk| before.quirks.contains(quirk) != after.quirks.contains(quirk);
    let quirks = before.quirks.iter().chain(&after.quirks).filter(differs);
    let metrics: BTreeSet<&str> = quirks.flat_map(|quirk| quirk.metrics()).copied().collect();
    if !metrics.is_empty() {
        changes.push(format!("new meaning of {}", Vec::from_iter(metrics).join(" and ")));
    }
    changes.join(", ")
}
