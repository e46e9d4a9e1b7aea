//! Says more about a culprit than its name: what it touched, what its log says, and whether reverting it helps.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::referee::{Budget, Terms, or_stopped};
use super::{Lab, Planner, Source, Subject, Target, compare};
use crate::record::metric::Metric;
use crate::record::verdict::{Bisection, Culprit, Finding, Revert, Ruling};
use crate::record::{Commit, Setup, one_line};
use crate::search;

const MOST_LOG_LINES: usize = 12;

/// `bisection` with what a bug report needs.
pub fn finding(planner: &Rc<Planner>, subjects: &[Subject], bisection: Bisection, command: &str) -> Finding {
    let (ends, culprits) = ([&subjects[0], &subjects[subjects.len() - 1]], &bisection.culprits);
    let at_culprit = subjects
        .iter()
        .find(|subject| culprits.first().is_some_and(|culprit| culprit.commits.last() == Some(&subject.commit)));
    let target = planner.target(at_culprit.unwrap_or(ends[1]), planner.preferred(ends));
    let named = culprits
        .iter()
        .flat_map(|culprit| culprit.commits.iter().chain([&culprit.parent]))
        .chain([&bisection.good, &bisection.bad]);
    let repo = planner.repo().ok().filter(|_| target.era.container.is_some());
    let number = |commit: &Commit| Some((commit.id.clone(), repo?.build_number(repo?.resolve(&commit.id).ok()?).ok()?));
    Finding {
        time: jiff::Timestamp::now(),
        command: command.to_owned(),
        workload: planner.plan.workload.name.clone(),
        backend: planner.plan.workload.backend.map(|backend| backend.to_string()).unwrap_or_default(),
        setup: Setup::clone(&target.setup),
        build_numbers: named.filter_map(number).collect(),
        bisection,
    }
}

/// The files and functions that differ between two commits. Binaries have none to show.
pub fn touched(planner: &Planner, sides: [&Target; 2]) -> BTreeMap<String, BTreeSet<String>> {
    let [Source::Tree(Some(older), _), Source::Tree(Some(newer), _)] = sides.map(|side| &side.subject.source) else {
        return BTreeMap::new();
    };
    planner.repo().and_then(|repo| repo.touched([*older, *newer])).unwrap_or_default()
}

/// The lines that only the first side's run printed, and those that only the second's did.
pub fn log_differences(lab: &Lab<'_>, sides: [&Target; 2]) -> [Vec<String>; 2] {
    // These differ between any two runs.
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"^(\$|---) |time *=|tokens per second|\bbuild( =|:)|\bversion:|seed|_(ns|ts|time)":|[ab]c[a-z]{30}"#,
        )
        .expect("a valid pattern")
    });
    static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[0-9.]{10,} ").expect("a valid pattern"));
    let logs: [Vec<String>; 2] = sides.map(|target| {
        let log = lab.row(target).and_then(|row| row.good_runs().find_map(|run| run.log.as_ref()));
        let text = log.and_then(|log| std::fs::read_to_string(lab.store.dir().join(log)).ok()).unwrap_or_default();
        // The build's output comes first.
        let run = text.rsplit_once("\n--- stdout\n").map_or("", |(_, run)| run);
        run.lines()
            .filter(|line| !NOISE.is_match(line))
            .map(|line| one_line(&TIMESTAMP.replace(line, "")).chars().take(240).collect())
            .collect()
    });
    [0, 1].map(|side| {
        let other: HashSet<&String> = logs[1 - side].iter().collect();
        logs[side]
            .iter()
            .filter(|line| !line.is_empty() && !other.contains(line))
            .take(MOST_LOG_LINES)
            .cloned()
            .collect()
    })
}

/// Takes the culprit's change out of `bad`, and measures that against `bad`.
pub fn verify_revert(lab: &mut Lab<'_>, culprit: &Culprit, bad: &Subject, terms: &Terms) -> Result<Revert> {
    let (Source::Tree(Some(onto), _), Some(last), Some(size)) = (&bad.source, culprit.commits.last(), culprit.size)
    else {
        return Ok(Revert::Unknown { why: "only a measured step between commits can be reverted".into() });
    };
    let repo = terms.planner.repo()?;
    let snapshot = match repo.revert([repo.resolve(&culprit.parent.id)?, repo.resolve(&last.id)?], *onto)? {
        Ok(snapshot) => snapshot,
        Err(files) => {
            return Ok(Revert::Conflict {
                files: files.iter().map(|file| one_line(&file.to_string_lossy())).collect(),
            });
        }
    };
    let commit = Commit::edited(
        "revert",
        &snapshot.edits_digest().unwrap_or_default(),
        &bad.commit,
        &format!("{} reverted", last.short()),
    );
    let reverted = Subject { commit, source: Source::Tree(None, snapshot) };
    // A cure takes back at least half of the step.
    let half = (size.change.ln_1p().abs() / 2.0).exp_m1();
    let metric =
        if culprit.metric == terms.metric.name { terms.metric.clone() } else { Metric::named(&culprit.metric) };
    let budget = Budget::renewed(terms.budget, lab.work);
    let Some(comparison) = or_stopped(compare::run(
        lab,
        [bad, &reverted],
        &Terms { metric, min_effect: half, budget, resume: true, planner: terms.planner.clone() },
        1,
        &search::compare,
    ))?
    else {
        return Ok(Revert::Unknown { why: "it was interrupted".into() });
    };
    let takes_back = comparison.size().is_some_and(|back| back.change.ln_1p() / size.change.ln_1p() <= -0.5);
    Ok(match comparison.ruling {
        Ruling::CannotTell(why) => Revert::Unknown { why },
        Ruling::Better | Ruling::Worse if takes_back => Revert::Cures { size: comparison.size() },
        _ => Revert::DoesNotCure { size: comparison.size() },
    })
}
