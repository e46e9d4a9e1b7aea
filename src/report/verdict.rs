//! A bisect's verdict. It claims no more than its runs show.

use std::collections::BTreeSet;

use crate::record::bisection::{Bisection, Verdict};
use crate::record::change::{Change, MetricChange, PairChange};
use crate::record::finding::{Finding, Open, ReleaseRange, Revert, Step, SubmoduleStep};
use crate::record::metric::{FAILURE, Metric, OUTPUT};
use crate::record::plain::{self, PlainChange};
use crate::record::{Pair, RevisionInfo, counted, percent, tidy};

const MOST_PARTS_LISTED: usize = 20;
const MOST_ITEMS_LISTED: usize = 6;

pub fn size(size: Change) -> String {
    format!("{} ({})", percent(size.size), plain::certainty(size))
}

fn byline(commit: &RevisionInfo) -> String {
    let date = commit.date.map(|date| date.strftime("%Y-%m-%d").to_string());
    let parts = [Some(commit.author.clone()), date, commit.pull_request().map(|number| format!("PR #{number}"))];
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

/// `b4365 (36319dec5)`, or only the hash or the name.
pub fn version(bisection: &Bisection, commit: &RevisionInfo) -> String {
    match bisection.build_numbers.get(&commit.id).map(|number| format!("b{number}")) {
        Some(build) if !commit.short().contains(&build) => format!("{build} ({})", commit.short()),
        _ => commit.short().to_owned(),
    }
}

/// Another `change` of the figure that `found` is about.
fn in_figure_of(found: &Finding, change: Option<Change>) -> PlainChange {
    PlainChange::new(&found.metric, found.step().and_then(|step| step.labels.get(&found.metric)), None, change)
}

/// What a culprit that has no figure did.
fn event(culprit: &Finding) -> Option<&'static str> {
    match (culprit.metric.as_str(), culprit.step()?.is_worse) {
        (OUTPUT, _) => Some("The output is different"),
        (FAILURE, Some(true)) => Some("It fails"),
        (FAILURE, Some(false)) => Some("It no longer fails"),
        (FAILURE, None) => Some("Whether it builds and runs is different"),
        _ => None,
    }
}

/// What the culprit did, with its interval.
pub fn effect(culprit: &Finding) -> String {
    event(culprit).map_or_else(|| PlainChange::of_finding(culprit).sentence(), str::to_lowercase)
}

/// Such as `Generation is 8% slower since b2690 (7593639ce)`.
pub fn title(bisection: &Bisection, culprit: &Finding, step: &Step) -> String {
    let what = event(culprit).map_or_else(|| PlainChange::of_finding(culprit).opening(), String::from);
    let when = match &step.range {
        Some(range) if range.builds > 1 => format!("since a build between {} and {}", range.good, range.bad),
        None if step.commits.len() > 1 => {
            let Pair { older, newer } = culprit.short_ends();
            format!("since a commit between {older} and {newer}")
        }
        _ => format!("since {}", version(bisection, &culprit.ends.newer)),
    };
    format!("{what} {when}{}", in_cell(bisection, culprit))
}

/// The title with the figures on both sides.
pub fn headline(bisection: &Bisection, culprit: &Finding, step: &Step) -> String {
    let levels = PlainChange::of_finding(culprit).levels_with("to").map(|levels| format!(": {levels}"));
    title(bisection, culprit, step) + &levels.unwrap_or_default()
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n")
}

/// `title` with `lines` indented below it, or nothing if there are none.
fn block(title: String, mut lines: Vec<String>) -> String {
    lines.retain(|line| !line.is_empty());
    if lines.is_empty() { String::new() } else { format!("{title}\n  {}", lines.join("\n  ")) }
}

/// The answer, and then the details.
pub fn bisection(bisection: &Bisection) -> String {
    paragraphs([answer(bisection), details(bisection)])
}

/// What was found, in few enough lines for one screen.
pub fn answer(bisection: &Bisection) -> String {
    let culprits = bisection.culprits().into_iter().map(|(found, step)| culprit(bisection, found, step));
    paragraphs(culprits.chain([open_questions(bisection)]))
}

/// What stands behind the answer: long lists, and the lines of the log.
pub fn details(bisection: &Bisection) -> String {
    let of_culprit = |(found, step): (&Finding, &Step)| {
        let mut lines = Some(suspects(step)).filter(|lines| lines.len() > MOST_ITEMS_LISTED).unwrap_or_default();
        lines.extend(touched(step));
        lines.extend(log_diff(step).into_iter().map(|line| format!("log: {line}")));
        let Pair { older, newer } = found.short_ends();
        block(format!("From {older} to {newer}{}:", in_cell(bisection, found)), lines)
    };
    let of_open_range = |(found, open): (&Finding, &Open)| {
        let part = |PairChange { ends, change }: &PairChange| {
            format!("{}..{} {}", ends.older, ends.newer, in_figure_of(found, Some(*change)).reading())
        };
        let Pair { older, newer } = found.short_ends();
        let lines = open.parts.iter().take(MOST_PARTS_LISTED).map(part).collect();
        block(format!("Measured from {older} to {newer}{}:", in_cell(bisection, found)), lines)
    };
    let of_culprits = bisection.culprits().into_iter().map(of_culprit);
    paragraphs(of_culprits.chain(bisection.open_ranges().into_iter().map(of_open_range)))
}

/// All of an answer but its culprits.
pub fn open_questions(bisection: &Bisection) -> String {
    let describe = |(found, open)| open_range(bisection, found, open);
    let mut parts: Vec<String> = bisection.open_ranges().into_iter().map(describe).collect();
    if bisection.verdict() == Verdict::NoChange {
        parts.push(nothing_found(bisection));
    }
    parts.push(Vec::from_iter(bisection.notes().iter().map(|note| format!("note: {note}"))).join("\n"));
    paragraphs(parts)
}

/// What a bisect with no culprit and no open range has shown.
fn nothing_found(bisection: &Bisection) -> String {
    let lead = &bisection.lead;
    let Pair { older, newer } = lead.short_ends();
    let opening =
        if bisection.differs_the_other_way() { "nothing in the direction asked for" } else { "no change found" };
    let mut text = format!("{opening} from {older} to {newer}");
    if Metric::named(&lead.metric).is_figure() {
        let scope = if bisection.has_seams() { " in each part that could be run alike" } else { "" };
        let least = tidy(100.0 * bisection.min_effect);
        text += &format!(": {}", PlainChange::of_finding(lead).reading());
        text += &format!("\n  a net change of {least}% or more in the direction asked for is ruled out{scope}");
    } else {
        text += &format!(" in {}", lead.metric);
    }
    text
}

/// Names the cell of `found`, where that is not the leading one.
fn in_cell(bisection: &Bisection, found: &Finding) -> String {
    if found.workload == bisection.lead.workload { String::new() } else { format!(" in {}", found.workload) }
}

fn culprit(bisection: &Bisection, found: &Finding, step: &Step) -> String {
    let mut lines = match &step.commits[..] {
        _ if let Some(range) = &step.range => vec![format!("found: {}", extent(range)), range.link.clone()],
        [commit] => vec![format!("found: {commit}"), byline(commit)],
        commits => vec![format!("found: one of {} commits, of which only the last was measured", commits.len())],
    };
    lines.extend(in_submodule(step));
    lines.extend(Some(suspects(step)).filter(|lines| lines.len() <= MOST_ITEMS_LISTED).unwrap_or_default());
    let against = |certainty| format!("against {}: {certainty}", found.ends.older.short());
    lines.extend(PlainChange::of_finding(found).certainty().map(against));
    lines.extend(other_figures(bisection, found, step));
    lines.extend(further_tests(bisection, found, step));
    block(headline(bisection, found, step), lines)
}

/// The cause inside a submodule that the culprit moves.
fn in_submodule(step: &Step) -> Option<String> {
    let SubmoduleStep { path, commits } = step.submodule.as_ref()?;
    let cause = match &commits[..] {
        [first, .., last] => format!("one of {} commits, from {} to {}", commits.len(), first.short(), last.short()),
        _ => commits.first()?.to_string(),
    };
    Some(format!("inside {path}: {cause}"))
}

/// Which builds could hold the cause.
pub fn extent(range: &ReleaseRange) -> String {
    match range.builds {
        0 => format!("{}, which has the build number of {}", range.bad, range.good),
        1 => format!("the one build after {}, which is {}", range.good, range.bad),
        builds => format!("one of the {builds} builds after {}, up to {}", range.good, range.bad),
    }
}

/// A line for each commit that could be the cause, unless the step is one commit's.
pub fn suspects(step: &Step) -> Vec<String> {
    match &step.range {
        Some(range) => {
            let more = (range.commits.len() > MOST_PARTS_LISTED).then(|| "and more, which the link shows".into());
            range.commits.iter().take(MOST_PARTS_LISTED).map(ToString::to_string).chain(more).collect()
        }
        None if step.commits.len() == 1 => Vec::new(),
        None => step.commits.iter().map(|commit| format!("{commit} ({})", byline(commit))).collect(),
    }
}

/// A line for each other figure that moved with a culprit, and one for all that did not.
fn other_figures(bisection: &Bisection, culprit: &Finding, step: &Step) -> Vec<String> {
    let all = culprit.metrics();
    let (mut moved, mut unmoved) = (Vec::new(), Vec::new());
    for other in plain::telling(&all, &culprit.metric, bisection.min_effect) {
        let Some(change) = other.change.filter(|_| other.metric != culprit.metric) else { continue };
        let figure = PlainChange::of(other, &step.labels);
        if change.stands_out(bisection.min_effect) {
            moved.push(format!("also: {}: {}", figure.claim(), figure.levels_with("to").unwrap_or_default()));
        } else {
            unmoved.push(figure.name);
        }
    }
    moved.extend(listed(unmoved.into_iter()).map(|names| format!("no clear change: {names}")));
    moved
}

fn touched(step: &Step) -> Option<String> {
    let file = |(path, functions): (&String, &BTreeSet<String>)| match listed(functions.iter().cloned()) {
        Some(functions) => format!("{path} ({functions})"),
        None => path.clone(),
    };
    listed(step.touched.iter().map(file)).map(|files| format!("touches: {files}"))
}

/// What a culprit moved and touched, and what further tests showed.
pub fn circumstances(bisection: &Bisection, culprit: &Finding, step: &Step) -> Vec<String> {
    in_submodule(step).into_iter().chain(touched(step)).chain(further_tests(bisection, culprit, step)).collect()
}

/// What reverting a culprit did, what it does in other cells, and its notes.
fn further_tests(bisection: &Bisection, culprit: &Finding, step: &Step) -> Vec<String> {
    let measured = |change: &Option<Change>| {
        change.map(|change| format!(": {}", in_figure_of(culprit, Some(change)).reading())).unwrap_or_default()
    };
    let mut lines = Vec::from_iter(step.revert.as_ref().map(|revert| match revert {
        Revert::Cures { size } => format!("reverting it on the newer end takes the change back{}", measured(size)),
        Revert::DoesNotCure { size } => {
            format!("reverting it on the newer end does not take the change back{}", measured(size))
        }
        Revert::Conflict { files } => {
            format!("reverting it on the newer end conflicts in {}", listed(files.iter().cloned()).unwrap_or_default())
        }
        Revert::Unknown { why } => format!("its revert could not be judged: {why}"),
    }));
    for other in bisection.elsewhere(culprit) {
        let is_own_metric = |own: &MetricChange| other.workload == culprit.workload && own.metric == other.metric;
        if !step.other_metrics.iter().any(is_own_metric) {
            let lack = if other.change.is_none() { " was not measured" } else { "" };
            lines.push(format!("in {}: {}{lack}", other.workload, PlainChange::of_finding(other).reading()));
        }
    }
    lines.extend(culprit.notes.iter().cloned());
    lines
}

pub fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    let items: Vec<String> = items.collect();
    let more = if items.len() > MOST_ITEMS_LISTED {
        format!(" and {} more", items.len() - MOST_ITEMS_LISTED)
    } else {
        String::new()
    };
    (!items.is_empty()).then(|| items[..items.len().min(MOST_ITEMS_LISTED)].join(", ") + &more)
}

pub fn log_diff(step: &Step) -> Vec<String> {
    let removed = step.log_lines.older.iter().map(|line| format!("- {line}"));
    removed.chain(step.log_lines.newer.iter().map(|line| format!("+ {line}"))).collect()
}

fn open_range(bisection: &Bisection, found: &Finding, open: &Open) -> String {
    let title = if bisection.verdict() == Verdict::Found { "still open" } else { "inconclusive" };
    let Pair { older, newer } = found.short_ends();
    let figure = if found.metric == bisection.lead.metric {
        String::new()
    } else {
        format!(", for {}", PlainChange::of_finding(found).name)
    };
    let commits = counted(open.commits, "commit");
    let mut lines = vec![format!("why: {}", open.why)];
    lines.extend(open.suspects.iter().map(|commit| format!("worth a look, by its diff alone: {commit}")));
    lines.push(format!("next: {}", open.remedy));
    block(format!("{title}: {commits} after {older}, up to {newer}{}{figure}", in_cell(bisection, found)), lines)
}
