//! Markdown to paste: a bisect in the form of llama.cpp's bug template, and a sweep's changes.

use super::layout::{figure, headline_figures, names};
use super::privacy::scrub;
use super::{trends, verdict};
use crate::analysis::{ChangePoint, Slope, Trends};
use crate::record::verdict::{Culprit, Finding, PairChange};
use crate::record::{Pair, RevisionInfo, Row, counted, one_line, percent};

const MOST_LISTED: usize = 100;

/// Outside text that stays text: in a table too, and without a mention or an issue link.
pub fn text(outside: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '@' => "@&#8203;".to_owned(),
        '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    };
    let line: String = one_line(&scrub(outside)).chars().map(escape).collect();
    // Inside a word, as in `token_ms`, an underscore is no markup.
    let word = |word: &str| {
        if word.starts_with(|c: char| c.is_alphanumeric()) && !word.contains("__") && !word.ends_with('_') {
            word.to_owned()
        } else {
            word.replace('_', "\\_")
        }
    };
    line.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// A fence longer than any run of backticks inside.
fn block(language: &str, outside: &str) -> String {
    let fence = "`".repeat(outside.split(|c| c != '`').map(str::len).max().unwrap_or_default().max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", scrub(outside))
}

/// The first row is the header.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut lines = Vec::new();
    for row in rows {
        lines.push(format!("| {} |", row.iter().map(|cell| text(cell)).collect::<Vec<_>>().join(" | ")));
        if lines.len() == 1 {
            lines.push(format!("|{}", "---|".repeat(row.len())));
        }
    }
    lines.join("\n")
}

/// `b4365 (36319dec5)`, or only the hash.
fn version(finding: &Finding, commit: &RevisionInfo) -> String {
    finding
        .build_numbers
        .get(&commit.id)
        .map_or(commit.short().to_owned(), |number| format!("b{number} ({})", commit.short()))
}

pub fn bug_report(finding: &Finding) -> String {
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
    let (hardware, system) = setup.machine.rsplit_once(", ").unwrap_or((&setup.machine, "unknown"));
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
    let range = format!(
        "Bisected {} to {}.",
        text(&version(finding, &bisection.good)),
        text(&version(finding, &bisection.bad))
    );
    let first_bad: Vec<String> = bisection.culprits.iter().map(|culprit| accusation(finding, culprit)).collect();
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
        ("Hardware", text(hardware)),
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
        parts.push("Medians of runs made in pairs, back to back and in random order.".into());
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

/// The changes and failures among `rows`.
pub fn overview(rows: &[&Row], found: &Trends) -> String {
    let listing = |header: &[&str], lines: Vec<Vec<String>>| {
        let more = if lines.len() > MOST_LISTED {
            format!("\n\nand {} more", lines.len() - MOST_LISTED)
        } else {
            String::new()
        };
        let header = header.iter().map(ToString::to_string).collect();
        if lines.is_empty() {
            "None.".to_owned()
        } else {
            table([header].into_iter().chain(lines.into_iter().take(MOST_LISTED))) + &more
        }
    };
    let interval = |[low, high]: [f64; 2]| format!("{} to {}", percent(low), percent(high));
    let step = |step: &ChangePoint| {
        vec![
            step.revision.short().into(),
            step.revision.subject.clone(),
            step.label(),
            percent(step.change),
            interval(step.interval),
            trends::levels(step),
            trends::certainty(step),
        ]
    };
    let slope = |slope: &Slope| {
        vec![
            format!("{}..{}", slope.from.short(), slope.to.short()),
            String::new(),
            slope.label(),
            percent(slope.size.change),
            interval(slope.size.interval),
            format!("{} to {}", figure(slope.size.before), figure(slope.size.after)),
            format!("sweep: {}", trends::extent(slope)),
        ]
    };
    let name = names(rows);
    let row = |row: &&Row| {
        let figures = headline_figures(row);
        vec![
            name(row),
            row.revision.subject.clone(),
            row.status().to_string(),
            figures.into_iter().chain(row.notes()).collect::<Vec<_>>().join("; "),
        ]
    };
    // Where not all rows fit, the failed ones matter most.
    let listed = rows.iter().filter(|row| rows.len() <= MOST_LISTED || row.failure().is_some());
    format!(
        "## Changes in {}\n\n{}\n\n## {}\n\n{}\n",
        counted(rows.len(), "row"),
        listing(
            &["commit", "subject", "metric", "change", "95% interval", "level", "found by"],
            found.steps.iter().map(step).chain(found.slopes.iter().map(slope)).collect()
        ),
        if rows.len() <= MOST_LISTED { "Rows" } else { "Failures" },
        listing(&["commit", "subject", "status", "result"], listed.map(row).collect())
    )
}
