//! A bisect in the form of llama.cpp's bug template.

use super::markdown::{block, table, text};
use super::{explanation, twin, verdict};
use crate::record::explanation::Explanation;
use crate::record::verdict::{Culprit, Finding, PairChange};
use crate::record::{Pair, RevisionInfo, percent};

/// `b4365 (36319dec5)`, or only the hash.
fn version(finding: &Finding, commit: &RevisionInfo) -> String {
    finding
        .build_numbers
        .get(&commit.id)
        .map_or(commit.short().to_owned(), |number| format!("b{number} ({})", commit.short()))
}

pub fn markdown(finding: &Finding, explanations: &[Explanation]) -> String {
    let (bisection, setup) = (&finding.bisection, finding.setup.text());
    let title = bisection.culprits.first().and_then(|culprit| Some((culprit, culprit.commits.last()?))).map_or(
        format!(
            "{} from {} to {}",
            bisection.metric,
            version(finding, &bisection.good),
            version(finding, &bisection.bad)
        ),
        |(culprit, commit)| {
            let when = match &culprit.range {
                Some(range) => format!("between {} and {}", range.good, range.bad),
                None => format!("since {}", version(finding, commit)),
            };
            format!(
                "{} {} {when}",
                culprit.metric,
                culprit.change.map_or("changes".into(), |change| percent(change.size))
            )
        },
    );
    let (hardware, system) = hardware_and_system(&setup.machine);
    let or = |value: &str, fallback: &str| text(if value.is_empty() { fallback } else { value });
    let mut problem: Vec<String> = bisection.culprits.iter().map(|culprit| measurements(finding, culprit)).collect();
    if bisection.culprits.is_empty() || !bisection.unresolved.is_empty() {
        problem.push(block("text", &verdict::open_questions(bisection)));
    }
    problem.extend([
        format!("Both sides: {}; {}.", text(&setup.build), or(&setup.compiler, "compiler unknown")),
        format!("The arguments of each run ({}):\n\n{}", text(&finding.workload), block("sh", &setup.arguments)),
    ]);
    if !setup.environment.is_empty() {
        problem.push(format!("Inherited by each run:\n\n{}", block("sh", &setup.environment)));
    }
    problem.push(format!("To repeat the search with llamatrack:\n\n{}", block("sh", &finding.command)));
    problem.extend(twin::advice(finding));
    let range = format!(
        "Bisected {} to {}.",
        text(&version(finding, &bisection.good)),
        text(&version(finding, &bisection.bad))
    );
    let mut first_bad = Vec::new();
    for culprit in &bisection.culprits {
        first_bad.push(accusation(finding, culprit));
        first_bad.extend(explanations.iter().find(|each| each.is_of(culprit, finding)).map(explanation::markdown));
    }
    let first_bad = if first_bad.is_empty() { "None could be named.".to_owned() } else { first_bad.join("\n\n") };
    let sections = [
        (
            "Name and Version",
            format!(
                "version: {}\n\nbuilt with {}",
                text(&version(finding, &bisection.bad)),
                or(&setup.compiler, "an unknown compiler")
            ),
        ),
        ("Operating systems", text(system)),
        ("GGML backends", or(&finding.backend, "the build's default")),
        ("Hardware", text(&hardware)),
        ("Models", or(&setup.model, "none")),
        ("Problem description & steps to reproduce", problem.join("\n\n")),
        ("First Bad Commit", format!("{first_bad}\n\n{range}")),
        ("Relevant log output", evidence(finding)),
    ];
    sections.iter().fold(format!("Title: Eval bug: {}\n", text(&title)), |page, (heading, body)| {
        format!("{page}\n### {heading}\n\n{body}\n")
    })
}

fn measurements(finding: &Finding, culprit: &Culprit) -> String {
    let names = Pair { older: &culprit.parent, newer: culprit.last() }.map(|commit| version(finding, commit));
    let place = match &culprit.range {
        Some(_) => format!("From {} to {}", names.older, names.newer),
        None => format!("At {}", names.newer),
    };
    let mut parts = vec![format!("{}: {}.", text(&place), text(&verdict::effect(culprit)))];
    if !culprit.differences.is_empty() {
        let headings = Pair { older: format!("before: {}", names.older), newer: format!("after: {}", names.newer) };
        parts.push(table(verdict::difference_cells(headings.as_ref().map(String::as_str), &culprit.differences)));
        parts.push("Medians of runs made in pairs, in random order.".into());
    }
    parts.join("\n\n")
}

fn accusation(finding: &Finding, culprit: &Culprit) -> String {
    if let Some(range) = &culprit.range {
        let mut lines = vec![format!("It is {}", verdict::extent(range))];
        lines.extend(verdict::range_details(range));
        lines.extend(verdict::explanation(culprit));
        return lines.iter().map(|line| format!("- {}", text(line))).collect::<Vec<_>>().join("\n");
    }
    let named = culprit.commits.iter().map(|commit| format!("{} \"{}\"", version(finding, commit), commit.subject));
    let several = (culprit.commits.len() > 1)
        .then(|| format!("It is one of these {}; only the last was measured", culprit.commits.len()));
    several
        .into_iter()
        .chain(named)
        .chain(verdict::explanation(culprit))
        .map(|line| format!("- {}", text(&line)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn evidence(finding: &Finding) -> String {
    let bisection = &finding.bisection;
    let logs = bisection.culprits.iter().map(verdict::log_diff).filter(|lines| !lines.is_empty());
    let mut parts: Vec<String> =
        logs.map(|lines| format!("Lines of the log that differ:\n\n{}", block("diff", &lines.join("\n")))).collect();
    let pairs = bisection
        .evidence
        .iter()
        .map(|PairChange { ends, change }| vec![ends.older.clone(), ends.newer.clone(), verdict::size(*change)]);
    parts.push(table([["older", "newer", "change"].map(String::from).to_vec()].into_iter().chain(pairs)));
    format!("<details><summary>Logs, and each pair that was measured</summary>\n\n{}\n\n</details>", parts.join("\n\n"))
}

/// The parts of a setup's words for its machine, which a finding of format 1 has only as text.
fn hardware_and_system(machine: &str) -> (String, &str) {
    let (computer, devices) = machine.split_at(machine.find("; ").unwrap_or(machine.len()));
    let (processor, system) = computer.rsplit_once(", ").unwrap_or((computer, "unknown"));
    (format!("{processor}{devices}"), system)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_gpu_is_hardware() {
        let (hardware, system) = super::hardware_and_system("EPYC, 2 cores, 24 GiB, linux x86_64; H100 (driver 5, x)");
        assert_eq!((hardware.as_str(), system), ("EPYC, 2 cores, 24 GiB; H100 (driver 5, x)", "linux x86_64"));
    }
}
