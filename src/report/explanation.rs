//! An explanation as sections of tables and sentences, and those as text, Markdown and JSON.

use serde::Serialize;
use serde_json::{Value, json};

use super::layout::columns;
use super::markdown;
use crate::record::explanation::{
    Difference, DifferenceKind, Entry, Explanation, HunkSearch, MemoryChange, Ranking, Time,
};
use crate::record::number::figure;
use crate::record::plain::PlainChange;
use crate::record::{Pair, RevisionInfo, counted, one_line};

const MOST_ENTRIES_SHOWN: usize = 10;
const MOST_HUNKS_SHOWN: usize = 12;
const MOST_DIFFERENCES_SHOWN: usize = 40;
/// The columns of a ranking that hold figures.
const FIGURES: [usize; 4] = [1, 2, 3, 4];

/// One part of an explanation.
#[derive(Default, Serialize)]
pub struct Section {
    pub title: String,
    /// A header and its rows, or nothing.
    pub table: Vec<Vec<String>>,
    pub lines: Vec<String>,
    /// The start of a patch, or nothing.
    pub patch: String,
}

/// The parts that have something to say.
pub fn sections(explanation: &Explanation) -> Vec<Section> {
    let names = explanation.sides.as_ref().map(RevisionInfo::short);
    let mut sections = Vec::new();
    sections.extend(explanation.operations.as_ref().map(|timed| ranking(timed, "operation", "Vulkan's time", names)));
    sections.extend(explanation.functions.as_ref().map(|sampled| ranking(sampled, "function", "the CPU time", names)));
    if let Some(change) = &explanation.memory {
        // Where memory is what was asked about, it comes first.
        let place = if explanation.metric.ends_with("_kb") { 0 } else { sections.len() };
        sections.insert(place, memory(change, names));
    }
    if !explanation.differences.is_empty() {
        let lines = first_few(explanation.differences.iter().map(difference).collect(), MOST_DIFFERENCES_SHOWN);
        sections.push(Section { title: "What else differs".into(), lines, ..Section::default() });
    }
    sections.extend(explanation.hunks.as_ref().map(|search| hunks(search, explanation)));
    if !explanation.notes.is_empty() {
        sections.push(Section { title: "Notes".into(), lines: explanation.notes.clone(), ..Section::default() });
    }
    sections
}

fn first_few(mut lines: Vec<String>, most: usize) -> Vec<String> {
    let rest = lines.len().saturating_sub(most);
    lines.truncate(most);
    if rest > 0 {
        lines.push(format!("and {rest} more, which --json lists"));
    }
    lines
}

fn ranking(ranking: &Ranking, noun: &str, time: &str, names: Pair<&str>) -> Section {
    let unit = match (ranking.is_per_token, ranking.is_of_the_prompt) {
        (false, _) => "run",
        (true, true) => "prompt token",
        (true, false) => "generated token",
    };
    let title = format!("Where {time} went, in ms per {unit} ({} each)", counted(ranking.runs, "profiled run"));
    // All times have the decimals that give the total four digits.
    let largest = figure(ranking.total.ms.older.max(ranking.total.ms.newer));
    let decimals = largest.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let row = |name: String, time: Time, share: Option<f64>, more: String| {
        vec![
            one_line(&name),
            format!("{:.decimals$}", time.ms.older),
            format!("{:.decimals$}", time.ms.newer),
            format!("{:+.decimals$} ± {:.decimals$}", time.gain(), time.margin_ms),
            share.map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default(),
            one_line(&more),
        ]
    };
    let mut table = vec![[noun, names.older, names.newer, "change", "share", "where"].map(String::from).to_vec()];
    let shown = ranking.entries.iter().take(MOST_ENTRIES_SHOWN);
    table.extend(shown.map(|entry| row(entry.name.clone(), entry.time, ranking.share(entry.time), whereabouts(entry))));
    table.push(row(format!("all {noun}s"), ranking.total, None, String::new()));
    let mut lines = Vec::new();
    if ranking.entries.is_empty() {
        lines.push(format!("no {noun} differs by more than the noise"));
    } else if ranking.shared_ms().is_none() {
        lines.push("the total changes too little, beside its noise or its parts, to give shares of it".into());
    }
    if ranking.entries.len() > MOST_ENTRIES_SHOWN {
        lines.push(format!("--json lists {} more", ranking.entries.len() - MOST_ENTRIES_SHOWN));
    }
    Section { title, table, lines, ..Section::default() }
}

fn whereabouts(entry: &Entry) -> String {
    let is_shared = |library: &&String| [".so", ".dylib", ".dll"].iter().any(|end| library.ends_with(end));
    let parts = [
        entry.caller.as_ref().map(|caller| format!("from {caller}")),
        entry.library.as_ref().filter(is_shared).map(|library| format!("in {library}")),
        entry.remark.clone(),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

fn memory(change: &MemoryChange, names: Pair<&str>) -> Section {
    let line = |name: &str, kb: Pair<u64>| {
        let Pair { older, newer } = kb.map(|kb| figure(kb as f64 / 1024.0));
        format!("{name}: {older} → {newer} MiB")
    };
    let mut lines = vec![line("all that is resident", change.peak_kb)];
    lines.extend(change.kinds.iter().map(|(name, kb)| line(name, *kb)));
    let larger = if change.peak_kb.newer > change.peak_kb.older { names.newer } else { names.older };
    let [from, until, end] = [change.from_ms, change.until_ms, change.run_ms].map(|ms| ms as f64 / 1000.0);
    let loading = change.load_ms.map(|ms| format!(", whose load time is {:.2} s", ms / 1000.0)).unwrap_or_default();
    lines.push(format!("{larger} gains its excess from {from:.2} to {until:.2} s into a run of {end:.2} s{loading}"));
    Section { title: "Memory at its peak".into(), lines, ..Section::default() }
}

fn difference(Difference { kind, name, values }: &Difference) -> String {
    let (topic, absent) = match kind {
        DifferenceKind::Compiler => ("compiler", "none"),
        DifferenceKind::Feature => ("feature", "0"),
        DifferenceKind::Buffer => ("buffer", "not in the log"),
        DifferenceKind::Graph => ("graph", ""),
        DifferenceKind::Setting => ("setting", ""),
        DifferenceKind::Default => ("default", ""),
    };
    let Pair { older, newer } = values.as_ref().map(|value| value.as_deref().unwrap_or(absent));
    one_line(&format!("{topic}: {}: {older} → {newer}", name.strip_prefix("graph ").unwrap_or(name)))
}

fn hunks(search: &HunkSearch, explanation: &Explanation) -> Section {
    let (all, older) = (counted(search.hunks, "hunk"), explanation.sides.older.short());
    let mut section = Section { title: "Which lines".into(), ..Section::default() };
    let mut why = search.why.as_ref().map(|why| format!("a smaller part may exist, as {why}"));
    match &search.part {
        Some(part) => {
            section.lines.push(format!(
                "{} of {all}, applied to {older}: {} on fresh runs",
                part.hunks.len(),
                PlainChange::new(&explanation.metric, None, None, Some(part.change)).sentence()
            ));
            let places = part.hunks.iter().map(|hunk| {
                let function = hunk.function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
                let role = if hunk.is_support { " (only needed by the hunks above)" } else { "" };
                format!("{}:{}{function}{role}", hunk.file, hunk.line)
            });
            section.lines.extend(first_few(places.collect(), MOST_HUNKS_SHOWN));
            section.patch.clone_from(&part.excerpt);
        }
        None => why = search.why.as_ref().map(|why| format!("no part of the {all} can be named: {why}")),
    }
    section.lines.extend(why);
    if search.tried > 0 {
        let tried = counted(search.tried, "part");
        section.lines.push(format!("{tried} tried, of which {} did not build or run", search.broken));
    }
    section
}

pub fn text(explanation: &Explanation) -> String {
    let section = |Section { title, table, lines, patch }: Section| {
        let mut parts = vec![format!("{title}:")];
        if !table.is_empty() {
            parts.push(columns(table, &FIGURES));
        }
        parts.extend(lines.iter().map(|line| format!("  {line}")));
        parts.extend(patch.lines().map(|line| format!("    {line}")));
        parts.join("\n")
    };
    Vec::from_iter(sections(explanation).into_iter().map(section)).join("\n\n")
}

pub fn markdown(explanation: &Explanation) -> String {
    let mut parts = Vec::new();
    for Section { title, table, lines, patch } in sections(explanation) {
        parts.push(format!("**{}**", markdown::text(&title)));
        parts.push(markdown::table(table));
        parts.push(Vec::from_iter(lines.iter().map(|line| format!("- {}", markdown::text(line)))).join("\n"));
        if !patch.is_empty() {
            parts.push(markdown::block("diff", &patch));
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

/// Adds the keys of `explanation` to the object `json`, and its notes to those that are there.
pub fn add_to_json(json: &mut Value, explanation: &Explanation) {
    let entries = |ranking: &Option<Ranking>| -> Vec<Value> {
        let entry = |(ranking, entry): (&Ranking, &Entry)| {
            json!({
                "name": entry.name,
                "a_ms": entry.time.ms.older,
                "b_ms": entry.time.ms.newer,
                "margin_ms": entry.time.margin_ms,
                "share": ranking.share(entry.time),
                "library": entry.library,
                "caller": entry.caller,
                "remark": entry.remark,
            })
        };
        ranking.iter().flat_map(|ranking| ranking.entries.iter().map(move |each| (ranking, each))).map(entry).collect()
    };
    let totals = |ranking: &Ranking| {
        let (Time { ms, margin_ms }, per) = (ranking.total, if ranking.is_per_token { "token" } else { "run" });
        json!({ "a_ms": ms.older, "b_ms": ms.newer, "margin_ms": margin_ms, "per": per, "runs": ranking.runs })
    };
    let difference = |Difference { kind, name, values }: &Difference| json!({ "kind": kind, "name": name, "a": values.older, "b": values.newer });
    let part = explanation.hunks.as_ref().and_then(|search| search.part.as_ref());
    let hunks = part.iter().flat_map(|part| &part.hunks).map(
        |hunk| json!({ "file": hunk.file, "line": hunk.line, "function": hunk.function, "support": hunk.is_support }),
    );
    let search = |HunkSearch { hunks, tried, broken, why, .. }: &HunkSearch| {
        let (change, interval) = (part.map(|part| part.change.size), part.and_then(|part| part.change.interval));
        json!({ "hunks": hunks, "tried": tried, "broken": broken, "change": change, "interval": interval, "why": why })
    };
    json["functions"] = entries(&explanation.functions).into();
    json["profile"] = explanation.functions.as_ref().map(totals).into();
    json["operations"] = entries(&explanation.operations).into();
    json["operations_profile"] = explanation.operations.as_ref().map(totals).into();
    json["memory"] = explanation.memory.as_ref().map(memory_json).into();
    json["differences"] = explanation.differences.iter().map(difference).collect();
    json["hunks"] = hunks.collect();
    json["hunk_search"] = explanation.hunks.as_ref().map(search).into();
    if let Some(notes) = json["notes"].as_array_mut() {
        notes.extend(explanation.notes.iter().map(|note| json!(note)));
    }
}

fn memory_json(change: &MemoryChange) -> Value {
    let kind = |(name, kb): &(String, Pair<u64>)| json!({ "kind": name, "a_kb": kb.older, "b_kb": kb.newer });
    json!({
        "a_kb": change.peak_kb.older,
        "b_kb": change.peak_kb.newer,
        "kinds": Vec::from_iter(change.kinds.iter().map(kind)),
        "from_ms": change.from_ms,
        "until_ms": change.until_ms,
        "run_ms": change.run_ms,
    })
}
