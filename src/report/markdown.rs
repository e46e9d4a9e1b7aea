//! Markdown to paste: text, blocks and tables that stay what they are, and a sweep's changes.

use super::comparison::Summary;
use super::folder::FolderView;
use super::layout::{headline_figures, names};
use super::pivot::as_text;
use super::privacy::scrub;
use super::{bug_report, failures, machines, trends, verdict};
use crate::analysis::charts::on_machine;
use crate::analysis::{ChangePoint, Compared, Crashing, MachineNames, Newest, Slope, Standing, Track, Trends};
use crate::record::bisection::Bisection;
use crate::record::finding::{Finding, Open};
use crate::record::number::figure;
use crate::record::{Pair, Row, counted, one_line, percent};
use crate::store::Results;
use crate::store::table::Table;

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
pub fn block(language: &str, outside: &str) -> String {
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

/// The report on a whole folder.
pub fn report(folder: &FolderView<'_>, pivot: Option<&Table>) -> String {
    let mut text = verdicts(folder.standing, folder.tracks, folder.results);
    if let Some(machines) = machines::table(folder.tracks, folder.trends).filter(|table| !table.rows.is_empty()) {
        text += &format!("## Machines\n\n{}\n\n", table(as_text(&machines)));
    }
    text += &overview(folder.rows, folder.names, folder.trends);
    text += &left_open(&folder.standing.bisections);
    text.extend(pivot.map(|pivot| format!("\n## Pivot\n\n{}\n", table(as_text(pivot)))));
    text
}

/// What stands first in the report on a folder: a broken history, and the verdicts, the newest command's first.
fn verdicts(standing: &Standing, tracks: &[Track<'_>], results: &Results) -> String {
    // What a sweep's own searches have found is among its changes.
    let asked_for = Vec::from_iter(standing.bisections.iter().filter(|each| !each.is_of_sweep));
    let mut parts = vec![bisects(&asked_for, results), comparisons(&standing.comparisons)];
    if standing.newest == Newest::Comparison {
        parts.reverse();
    }
    if let Some(sentence) = failures::broken_tip(tracks) {
        let place = usize::from(standing.newest != Newest::Sweep);
        parts.insert(place, format!("**{}**\n\n", text(&sentence)));
    }
    parts.concat()
}

/// The bug report of the newest bisect with a culprit, and the verdicts of the others before and behind it.
fn bisects(oldest_first: &[&Bisection], results: &Results) -> String {
    let reported = oldest_first.iter().rfind(|each| !each.culprits().is_empty()).or(oldest_first.last());
    let part = |each: &&Bisection| {
        if reported.is_some_and(|reported| std::ptr::eq(*reported, *each)) {
            return bug_report::markdown(each, &results.explanations_of(each)) + "\n";
        }
        let Pair { older, newer } = each.lead.short_ends();
        let title = text(&format!("Bisect of {} from {older} to {newer}", each.lead.metric));
        format!("## {title}\n\n{}\n\n", block("text", &verdict::bisection(each)))
    };
    oldest_first.iter().rev().map(part).collect()
}

/// The ranges in which a sweep's searches have named no commit, if there are any.
fn left_open(bisections: &[Bisection]) -> String {
    let line = |(found, open): (&Finding, &Open)| {
        let Pair { older, newer } = found.short_ends();
        vec![format!("{older}..{newer}"), found.metric.clone(), open.why.clone(), open.remedy.clone()]
    };
    let ranges = bisections.iter().filter(|each| each.is_of_sweep).flat_map(Bisection::open_ranges);
    let mut lines = Vec::from_iter(ranges.map(line));
    if lines.is_empty() {
        return String::new();
    }
    lines.insert(0, ["range", "metric", "why", "next"].map(String::from).to_vec());
    format!("\n## Left open\n\n{}\n", table(lines))
}

fn comparisons(all: &[Compared]) -> String {
    let each = Vec::from_iter(all.iter().flat_map(Summary::of_stored).map(|summary| summary.markdown()));
    if each.is_empty() { String::new() } else { format!("## Comparisons\n\n{}\n\n", each.join("\n\n")) }
}

/// The changes and failures among `rows`.
fn overview(rows: &[&Row], machines: &MachineNames, found: &Trends) -> String {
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
    // No percentage leads from 0.
    let interval = |before: f64, [low, high]: [f64; 2]| {
        if before == 0.0 { String::new() } else { format!("{} to {}", percent(low), percent(high)) }
    };
    let step = |step: &ChangePoint| {
        let [place, subject] = trends::place(step);
        vec![
            place,
            subject,
            step.label(),
            trends::size(step.levels.older, step.change),
            interval(step.levels.older, step.interval),
            trends::levels(step),
            trends::certainty(step),
        ]
    };
    let slope = |slope: &Slope| {
        vec![
            format!("{}..{}", slope.from.short(), slope.to.short()),
            String::new(),
            slope.label(),
            trends::size(slope.size.before, slope.size.change),
            interval(slope.size.before, slope.size.interval),
            format!("{} to {}", figure(slope.size.before), figure(slope.size.after)),
            format!("sweep: {}", trends::extent(slope)),
        ]
    };
    let name = names(rows);
    let row = |row: &&Row| {
        let figures = headline_figures(row);
        vec![
            on_machine(&name(row), machines.label(&row.as_stored().setup)),
            row.revision.subject.clone(),
            row.status().to_string(),
            figures.into_iter().chain(row.notes()).chain(failures::crashes(row)).collect::<Vec<_>>().join("; "),
        ]
    };
    // Where not all rows fit, the failed ones matter most.
    let listed =
        rows.iter().filter(|row| rows.len() <= MOST_LISTED || row.failure().is_some() || Crashing::of(row).is_some());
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
