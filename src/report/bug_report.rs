//! A bisect in the form of llama.cpp's bug template. Another project's has only the parts that apply to it.

use super::markdown::{block, table, text};
use super::privacy::scrub;
use super::verdict::version;
use super::{advice, explanation, twin, verdict};
use crate::llama::Tool;
use crate::record::bisection::Bisection;
use crate::record::change::PairChange;
use crate::record::explanation::Explanation;
use crate::record::finding::{Finding, Step};
use crate::record::plain::{self, PlainChange};
use crate::record::{Pair, counted, one_line};

fn title(bisection: &Bisection) -> String {
    let Some((culprit, step)) = bisection.culprits().into_iter().next() else {
        let Pair { older, newer } = bisection.lead.ends.as_ref().map(|end| version(bisection, end));
        return format!("{} from {older} to {newer}", PlainChange::of_finding(&bisection.lead).name);
    };
    verdict::title(bisection, culprit, step)
}

/// How to run what was measured, without llamatrack.
fn reproduction(bisection: &Bisection) -> Vec<String> {
    let setup = &bisection.setup;
    let mut parts = match &bisection.run_command {
        Some(command) => vec![format!("Run this on both sides:\n\n{}", block("sh", command))],
        None => vec![format!("The arguments of each run:\n\n{}", block("sh", &setup.text().arguments))],
    };
    let words = Vec::from_iter(bisection.run_command.iter().flat_map(|command| command.split(' ')));
    for tool in Tool::USUAL.iter().filter(|_| setup.run.command.is_none()) {
        if let [name, earlier @ ..] = tool.binary_names
            && !earlier.is_empty()
            && words.contains(name)
        {
            parts.push(format!("In a build that has no `{name}`, that program is `{}`.", earlier.join("` or `")));
        }
    }
    if bisection.run_command.is_some() && !setup.run.conditions.is_empty() {
        parts.push(format!("Measured with: {}.", text(&setup.run.conditions.join("; "))));
    }
    if !setup.text().environment.is_empty() {
        parts.push(format!("Inherited by each run:\n\n{}", block("sh", &setup.text().environment)));
    }
    parts
}

/// The back end that the runs used, which need not be the one that was asked for.
fn backend(bisection: &Bisection) -> String {
    match (&bisection.device, bisection.backend.as_str()) {
        (Some(device), _) => device.to_string(),
        (None, "") => "the build's default; the log does not name it".into(),
        (None, asked) => format!("{asked} was asked for; the log does not name it"),
    }
}

pub fn markdown(bisection: &Bisection, explanations: &[Explanation]) -> String {
    let (culprits, setup) = (bisection.culprits(), bisection.setup.text());
    let compiler = bisection.compiler.as_ref().unwrap_or(&setup.compiler);
    let (hardware, system) = hardware_and_system(&setup.machine);
    let or = |value: &str, fallback: &str| text(if value.is_empty() { fallback } else { value });
    let mut problem: Vec<String> =
        culprits.iter().map(|(culprit, step)| measurements(bisection, culprit, step)).collect();
    if culprits.is_empty() || !bisection.open_ranges().is_empty() {
        problem.push(block("text", &verdict::open_questions(bisection)));
    }
    problem.extend(reproduction(bisection));
    problem.push(format!("Both sides: {}; {}.", text(&setup.build), or(compiler, "compiler unknown")));
    let ways_out = advice::ways_out(bisection);
    if !ways_out.is_empty() {
        problem.push(format!("Until it is mended: {}.", with_code(&ways_out.join("; "))));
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
    let is_of_llama = bisection.setup.container.is_some() || bisection.setup.run.command.is_none();
    let if_it_applies = |applies: bool, body: String| if applies { body } else { String::new() };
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
        ("GGML backends", if_it_applies(is_of_llama || bisection.device.is_some(), text(&backend(bisection)))),
        ("Hardware", text(&hardware)),
        ("Models", if_it_applies(is_of_llama || !setup.model.is_empty(), or(&setup.model, "none"))),
        ("Problem description & steps to reproduce", problem.join("\n\n")),
        ("First Bad Commit", format!("{first_bad}\n\n{range}")),
        ("Relevant log output", evidence(bisection)),
    ];
    let mut page = format!("Title: {}{}\n", if_it_applies(is_of_llama, "Eval bug: ".into()), text(&title(bisection)));
    for (heading, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
        page += &format!("\n### {heading}\n\n{body}\n");
    }
    page
}

/// Text in which only what stands between backticks is code.
fn with_code(sentence: &str) -> String {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => text(part),
        _ => format!("`{}`", one_line(&scrub(part))),
    };
    Vec::from_iter(sentence.split('`').enumerate().map(part)).join(" ")
}

fn measurements(bisection: &Bisection, culprit: &Finding, step: &Step) -> String {
    let mut parts = vec![format!("{}.", text(&verdict::headline(bisection, culprit, step)))];
    let metrics = culprit.metrics();
    if metrics.is_empty() {
        parts.extend(PlainChange::of_finding(culprit).certainty().map(|certainty| format!("({certainty})")));
        return parts.join(" ");
    }
    let names = culprit.ends.as_ref().map(|commit| version(bisection, commit));
    let names = Pair { older: format!("before: {}", names.older), newer: format!("after: {}", names.newer) };
    let telling = plain::telling(&metrics, &culprit.metric, bisection.min_effect);
    let rows = telling.into_iter().map(|each| {
        let has_moved = each.change.is_some_and(|change| change.stands_out(bisection.min_effect));
        PlainChange::of(each, &step.labels).cells_if_clear(has_moved || each.metric == culprit.metric)
    });
    parts.push(table([PlainChange::header(names.as_ref().map(String::as_str))].into_iter().chain(rows)));
    let runs = counted(culprit.change.map_or(0, |change| change.duels), "run");
    parts.push(format!("Medians of {runs} on each side, made in pairs in random order."));
    parts.join("\n\n")
}

fn accusation(bisection: &Bisection, culprit: &Finding, step: &Step) -> String {
    let mut lines = Vec::new();
    if let Some(range) = &step.range {
        lines.extend([format!("It is {}", verdict::extent(range)), range.link.clone()]);
        lines.extend(verdict::suspects(step));
    } else {
        if step.commits.len() > 1 {
            lines.push(format!("It is one of these {}; only the last was measured", step.commits.len()));
        }
        lines
            .extend(step.commits.iter().map(|commit| format!("{} \"{}\"", version(bisection, commit), commit.subject)));
    }
    lines.extend(verdict::circumstances(bisection, culprit, step));
    Vec::from_iter(lines.iter().map(|line| format!("- {}", text(line)))).join("\n")
}

fn evidence(bisection: &Bisection) -> String {
    let logs =
        bisection.culprits().into_iter().map(|(_, step)| verdict::log_diff(step)).filter(|lines| !lines.is_empty());
    let mut parts: Vec<String> =
        logs.map(|lines| format!("Lines of the log that differ:\n\n{}", block("diff", &lines.join("\n")))).collect();
    let pairs = bisection.lead.pairs().into_iter().map(|PairChange { ends, change }| {
        vec![ends.older, ends.newer, PlainChange::new(&bisection.lead.metric, None, None, Some(change)).reading()]
    });
    let pairs = table([["older", "newer", "change"].map(String::from).to_vec()].into_iter().chain(pairs));
    parts.push(format!("<details><summary>Each pair that was measured</summary>\n\n{pairs}\n\n</details>"));
    parts.join("\n\n")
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
