//! A bisect in the form of llama.cpp's bug template.

use super::markdown::{block, table, text};
use super::{explanation, twin, verdict};
use crate::record::bisection::Bisection;
use crate::record::change::PairChange;
use crate::record::explanation::Explanation;
use crate::record::finding::{Finding, Step};
use crate::record::{Pair, RevisionInfo, percent};

/// `b4365 (36319dec5)`, or only the hash.
fn version(bisection: &Bisection, commit: &RevisionInfo) -> String {
    bisection
        .build_numbers
        .get(&commit.id)
        .map_or(commit.short().to_owned(), |number| format!("b{number} ({})", commit.short()))
}

fn title(bisection: &Bisection) -> String {
    let Some((culprit, step)) = bisection.culprits().into_iter().next() else {
        let Pair { older, newer } = bisection.lead.ends.as_ref().map(|end| version(bisection, end));
        return format!("{} from {older} to {newer}", bisection.lead.metric);
    };
    let when = match &step.range {
        Some(range) => format!("between {} and {}", range.good, range.bad),
        None => format!("since {}", version(bisection, &culprit.ends.newer)),
    };
    format!("{} {} {when}", culprit.metric, culprit.change.map_or("changes".into(), |change| percent(change.size)))
}

pub fn markdown(bisection: &Bisection, explanations: &[Explanation]) -> String {
    let (culprits, setup) = (bisection.culprits(), bisection.setup.text());
    let compiler = bisection.compiler.as_ref().filter(|_| setup.compiler.is_empty()).unwrap_or(&setup.compiler);
    let (hardware, system) = hardware_and_system(&setup.machine);
    let or = |value: &str, fallback: &str| text(if value.is_empty() { fallback } else { value });
    let mut problem: Vec<String> =
        culprits.iter().map(|(culprit, step)| measurements(bisection, culprit, step)).collect();
    if culprits.is_empty() || !bisection.open_ranges().is_empty() {
        problem.push(block("text", &verdict::open_questions(bisection)));
    }
    problem.extend([
        format!("Both sides: {}; {}.", text(&setup.build), or(compiler, "compiler unknown")),
        format!("The arguments of each run ({}):\n\n{}", text(&bisection.lead.workload), block("sh", &setup.arguments)),
    ]);
    if !setup.environment.is_empty() {
        problem.push(format!("Inherited by each run:\n\n{}", block("sh", &setup.environment)));
    }
    problem.push(format!("To repeat the search with llamatrack:\n\n{}", block("sh", &bisection.command)));
    problem.extend(twin::advice(bisection));
    let range = format!(
        "Bisected {} to {}.",
        text(&version(bisection, &bisection.lead.ends.older)),
        text(&version(bisection, &bisection.lead.ends.newer))
    );
    let mut first_bad = Vec::new();
    for (culprit, step) in culprits {
        first_bad.push(accusation(bisection, culprit, step));
        first_bad.extend(explanations.iter().find(|each| each.is_of(culprit, bisection)).map(explanation::markdown));
    }
    let first_bad = if first_bad.is_empty() { "None could be named.".to_owned() } else { first_bad.join("\n\n") };
    let sections = [
        (
            "Name and Version",
            format!(
                "version: {}\n\nbuilt with {}",
                text(&version(bisection, &bisection.lead.ends.newer)),
                or(compiler, "an unknown compiler")
            ),
        ),
        ("Operating systems", text(system)),
        ("GGML backends", or(&bisection.backend, "the build's default")),
        ("Hardware", text(&hardware)),
        ("Models", or(&setup.model, "none")),
        ("Problem description & steps to reproduce", problem.join("\n\n")),
        ("First Bad Commit", format!("{first_bad}\n\n{range}")),
        ("Relevant log output", evidence(bisection)),
    ];
    sections.iter().fold(format!("Title: Eval bug: {}\n", text(&title(bisection))), |page, (heading, body)| {
        format!("{page}\n### {heading}\n\n{body}\n")
    })
}

fn measurements(bisection: &Bisection, culprit: &Finding, step: &Step) -> String {
    let names = culprit.ends.as_ref().map(|commit| version(bisection, commit));
    let place = match &step.range {
        Some(_) => format!("From {} to {}", names.older, names.newer),
        None => format!("At {}", names.newer),
    };
    let mut parts = vec![format!("{}: {}.", text(&place), text(&verdict::effect(culprit)))];
    let metrics = culprit.metrics();
    if !metrics.is_empty() {
        let headings = Pair { older: format!("before: {}", names.older), newer: format!("after: {}", names.newer) };
        parts.push(table(verdict::difference_cells(headings.as_ref().map(String::as_str), &metrics)));
        parts.push("Medians of runs made in pairs, in random order.".into());
    }
    parts.join("\n\n")
}

fn accusation(bisection: &Bisection, culprit: &Finding, step: &Step) -> String {
    if let Some(range) = &step.range {
        let mut lines = vec![format!("It is {}", verdict::extent(range))];
        lines.extend(verdict::range_details(range));
        lines.extend(verdict::explanation(bisection, culprit, step));
        return lines.iter().map(|line| format!("- {}", text(line))).collect::<Vec<_>>().join("\n");
    }
    let named = step.commits.iter().map(|commit| format!("{} \"{}\"", version(bisection, commit), commit.subject));
    let several = (step.commits.len() > 1)
        .then(|| format!("It is one of these {}; only the last was measured", step.commits.len()));
    several
        .into_iter()
        .chain(named)
        .chain(verdict::explanation(bisection, culprit, step))
        .map(|line| format!("- {}", text(&line)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn evidence(bisection: &Bisection) -> String {
    let logs =
        bisection.culprits().into_iter().map(|(_, step)| verdict::log_diff(step)).filter(|lines| !lines.is_empty());
    let mut parts: Vec<String> =
        logs.map(|lines| format!("Lines of the log that differ:\n\n{}", block("diff", &lines.join("\n")))).collect();
    let pairs = bisection
        .lead
        .pairs()
        .into_iter()
        .map(|PairChange { ends, change }| vec![ends.older, ends.newer, verdict::size(change)]);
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
