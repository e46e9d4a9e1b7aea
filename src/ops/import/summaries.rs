//! Reads results that are neither timing lines nor tables: a chat's last line, a perplexity, ollama's
//! figures, a server's progress, and lists that people type.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::found::{Found, LeftOut};
use super::headings::{stages, topic};
use super::lines::{self, Lines};
use super::names;
use super::piece::{Piece, Shape};
use crate::record::metric::{
    EVAL_MS, KL_DIVERGENCE, LOAD_MS, PERPLEXITY, PROMPT_MS, PROMPT_TOKEN_MS, TOKEN_MS, TOTAL_MS,
};
use crate::record::number::Notation;
use crate::record::{Metrics, number, one_line};

/// A pattern in which `FIGURE` stands for a number, and a space for any number of them.
fn pattern(text: &str) -> Regex {
    let text = text.replace(' ', r"[\x20\t]*").replace("FIGURE", "[0-9]+(?:[.,][0-9]+)*");
    Regex::new(&format!("(?im-u){text}")).expect("a valid pattern")
}

/// The milliseconds per token of a rate in tokens per second.
fn token_ms(rate: &str) -> Option<f64> {
    number::with_decimals(rate).map(|rate| 1000.0 / rate).filter(|time| time.is_normal())
}

fn run(line: usize, workload: &str, figures: &[(&str, Option<f64>)]) -> Found {
    let metrics: Metrics = figures.iter().filter_map(|(name, value)| Some(((*name).to_owned(), (*value)?))).collect();
    Found { line, workload: workload.to_owned(), metrics, ..Found::default() }
}

/// All that programs printed in these forms, in no order.
pub fn printed(lines: &Lines<'_>) -> Vec<Piece> {
    let mut pieces = chats(lines);
    pieces.extend(perplexities(lines));
    pieces.extend(divergences(lines));
    pieces.extend(ollama(lines));
    pieces.extend(unfinished_requests(lines));
    pieces.retain(|piece| !piece.runs[0].metrics.is_empty());
    pieces
}

/// Lines with the rate of the prompt and that of generation.
fn chats(lines: &Lines<'_>) -> Vec<Piece> {
    static FORMS: LazyLock<[(&str, Regex); 2]> = LazyLock::new(|| {
        let rate = r"FIGURE s \((?:FIGURE ms/T = )?(FIGURE) T/s\)";
        [
            ("main", pattern(r"Prompt: (FIGURE) t/s \| Generation: (FIGURE) t/s")),
            ("koboldcpp", pattern(&format!("Process: {rate}, Generate: {rate}"))),
        ]
    });
    let mut pieces = Vec::new();
    for (workload, form) in &*FORMS {
        for found in form.captures_iter(lines.text) {
            let line = lines.number_at(found.get_match().start());
            let figures = [(PROMPT_TOKEN_MS, token_ms(&found[1])), (TOKEN_MS, token_ms(&found[2]))];
            pieces.push(Piece::of_run(run(line, workload, &figures), line, Shape::Request));
        }
    }
    pieces
}

fn perplexities(lines: &Lines<'_>) -> Vec<Piece> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"Final estimate: PPL (?:over (\d+) chunks for n_ctx=(\d+))? = (FIGURE)"));
    let piece = |found: regex::Captures<'_>| {
        let line = lines.number_at(found.get_match().start());
        let mut run = run(line, PERPLEXITY, &[(PERPLEXITY, number::with_decimals(&found[3]))]);
        for (name, group) in [("chunks", 1), ("context", 2)] {
            run.settings.extend(found.get(group).map(|value| (name.to_owned(), value.as_str().to_owned())));
        }
        Piece::of_run(run, line, Shape::WholeCall)
    };
    LINE.captures_iter(lines.text).map(piece).collect()
}

fn divergences(lines: &Lines<'_>) -> Vec<Piece> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bMean KLD: (-?FIGURE)"));
    let piece = |found: regex::Captures<'_>| {
        let line = lines.number_at(found.get_match().start());
        Piece::of_run(run(line, "kl-divergence", &[(KL_DIVERGENCE, found[1].parse().ok())]), line, Shape::WholeCall)
    };
    LINE.captures_iter(lines.text).map(piece).collect()
}

/// The lines of `ollama run --verbose`, in their order.
const OLLAMA: [(&str, Option<&str>); 8] = [
    ("total duration", Some(TOTAL_MS)),
    ("load duration", Some(LOAD_MS)),
    ("prompt eval count", None),
    ("prompt eval duration", Some(PROMPT_MS)),
    ("prompt eval rate", Some(PROMPT_TOKEN_MS)),
    ("eval count", None),
    ("eval duration", Some(EVAL_MS)),
    ("eval rate", Some(TOKEN_MS)),
];

fn ollama(lines: &Lines<'_>) -> Vec<Piece> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let labels = OLLAMA.map(|(label, _)| label).join("|");
        Regex::new(&format!(r"(?i-u:\b({labels}):)[ \t]+([0-9][0-9a-zA-Zµ.]*)")).expect("a valid pattern")
    });
    let mut pieces: Vec<Piece> = Vec::new();
    let (mut last_place, mut last_end) = (usize::MAX, 0);
    for found in LINE.captures_iter(lines.text) {
        let Some(place) = OLLAMA.iter().position(|(label, _)| label.eq_ignore_ascii_case(&found[1])) else { continue };
        let (whole, value) = (found.get_match(), &found[2]);
        let line = lines.number_at(whole.start());
        if place <= last_place || lines::divides(&lines.text[last_end..whole.start()]) {
            pieces.push(Piece::of_run(run(line, "ollama", &[]), line, Shape::Request));
        }
        (last_place, last_end) = (place, whole.end());
        let Some(piece) = pieces.last_mut() else { continue };
        piece.last_line = line;
        match OLLAMA[place] {
            ("prompt eval count", _) => piece.prompt_tokens = number::whole(value),
            (label, Some(metric)) => {
                let figure = if label.ends_with("rate") { token_ms(value) } else { go_duration_ms(value) };
                piece.runs[0].metrics.extend(figure.map(|figure| (metric.to_owned(), figure)));
            }
            (_, None) => {}
        }
    }
    pieces
}

/// Reads a duration as Go prints it, such as `1m5.25s`.
fn go_duration_ms(text: &str) -> Option<f64> {
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([0-9.]+)([^0-9.]*)").expect("a valid pattern"));
    let mut total = 0.0;
    for part in PART.captures_iter(text) {
        total += number::with_decimals(&part[1])? * number::milliseconds_in(&part[2])?;
    }
    Some(total).filter(|total| total.is_finite())
}

/// The last line of progress of each request whose timing lines are not in the log.
fn unfinished_requests(lines: &Lines<'_>) -> Vec<Piece> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let count = r"(?:n_decoded|n_gen|(?<prompt>prompt processing, n_tokens)) = (?<count>\d+),";
        let rate = r"(?:tg =|progress = FIGURE, t = FIGURE s /) (?<rate>FIGURE) t";
        pattern(&format!(r"print_timing: id \d+ \| task (?<task>\d+) \| (?:{count} {rate}|(?:prompt )?eval time|$)"))
    });
    let mut pieces = Vec::new();
    // How far each task has come: whether it generates yet, and how many tokens of that stage are done.
    let mut running: HashMap<String, ((bool, u64), Piece)> = HashMap::new();
    for found in LINE.captures_iter(lines.text) {
        let earlier = running.remove(&found["task"]);
        let (Some(count), Some(rate)) = (found.name("count"), found.name("rate")) else { continue };
        let is_generating = found.name("prompt").is_none();
        let progress = (is_generating, count.as_str().parse().unwrap_or(0));
        let line = lines.number_at(found.get_match().start());
        let metric = if is_generating { TOKEN_MS } else { PROMPT_TOKEN_MS };
        let mut piece = Piece::of_run(run(line, "main", &[(metric, token_ms(rate.as_str()))]), line, Shape::Request);
        if !is_generating {
            piece.prompt_tokens = Some(progress.1);
        }
        match earlier {
            // A server that is started again numbers its tasks anew.
            Some((before, finished)) if before >= progress => pieces.push(finished),
            Some((_, mut before)) => {
                before.runs[0].metrics.remove(metric);
                piece.runs[0].metrics.append(&mut before.runs[0].metrics);
                piece.prompt_tokens = piece.prompt_tokens.or(before.prompt_tokens);
            }
            None => {}
        }
        running.insert(found["task"].to_owned(), (progress, piece));
    }
    pieces.extend(running.into_values().map(|(_, piece)| piece));
    pieces
}

/// How a line of a typed list names its revision.
const TYPED_NAME: &str = r"^[-*|]? (?<name>(?:(?:commit|build|version)\x20)?(?:[0-9a-f]{7,40}|b?\d{3,5}))";
static TYPED_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"{TYPED_NAME}[\x20\t:=>|-]+(?<cells>(?u:.)*(?:/s|tps|token)(?u:.)*)$")));
static TYPED_CELL: LazyLock<Regex> = LazyLock::new(|| {
    let unit = r"(?:(?<rate>(?:t|tk|tok|tokens?)/s(?:ec)?|tps|tokens per second)|ms(?:/| per )token)";
    pattern(&format!(r"^ (?<stage>pp|prompt|tg|generation)? (?<figure>FIGURE) {unit}(?<rest>(?u:[^0-9])*)$"))
});

/// Whether `text` is a line of a typed list, with a speed or with words such as `b4150: crashes`.
pub fn is_of_list(text: &str) -> bool {
    static WORDS_ONLY: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{TYPED_NAME}: [a-z][a-z\\x20',.]*$")));
    TYPED_LINE.is_match(text) || WORDS_ONLY.is_match(text)
}

/// Lines such as `b4100: 50 t/s`, and `b4100 | 50 t/s | 30 t/s` under a line that names the columns.
pub fn typed_list(lines: &Lines<'_>, left_out: &mut Vec<LeftOut>) -> Vec<Piece> {
    let items = lines.text.lines().filter_map(|text| TYPED_LINE.captures(text.trim())?.name("cells"));
    let cells = items.flat_map(|cells| cells.as_str().split('|'));
    let figures = cells.filter_map(|cell| Some(TYPED_CELL.captures(cell)?.name("figure")?.as_str()));
    let notation = figures.fold(Notation::default(), Notation::with);
    let mut pieces = Vec::new();
    let mut header: Vec<&str> = Vec::new();
    for line in 1..=lines.count() {
        let text = lines.get(line);
        let Some(found) = TYPED_LINE.captures(text) else {
            if text.contains('|') && text.contains(char::is_alphabetic) {
                header = text.trim_end_matches('|').split('|').map(str::trim).collect();
            }
            continue;
        };
        let cells: Vec<&str> = found["cells"].trim_end_matches('|').split('|').collect();
        let labels = &header[header.len().saturating_sub(cells.len())..];
        let mut runs = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            let label = if labels.len() == cells.len() { one_line(labels[index]) } else { (index + 1).to_string() };
            match typed_speed(line, cell, &label, notation) {
                Ok(mut run) => {
                    run.commit = Some(names::of_cell(&found["name"]).commit);
                    if cells.len() > 1 {
                        run.settings.insert("column".into(), label);
                    }
                    runs.push(run);
                }
                Err(what) => left_out.push(LeftOut { line, what: what.into() }),
            }
        }
        if !runs.is_empty() {
            pieces.push(Piece { runs, ..Piece::of_run(run(line, "main", &[]), line, Shape::WholeCall) });
        }
    }
    pieces
}

/// The run in a typed cell. A speed is that of generation, unless the cell or its `label` says otherwise.
fn typed_speed(line: usize, cell: &str, label: &str, notation: Notation) -> Result<Found, &'static str> {
    static PROMPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:pp|prompt|prefill)"));
    let found = TYPED_CELL.captures(cell).ok_or("a line that says more than a build and its speed")?;
    let figure = notation.read(&found["figure"]).ok_or(Notation::DOUBT)?;
    let time = if found.name("rate").is_some() { 1000.0 / figure } else { figure };
    if !time.is_normal() {
        return Err("a row with no figures");
    }
    let words = found.name("stage").map_or(&found["rest"], |stage| stage.as_str());
    let stage = stages(words).first().copied().or(PROMPT.is_match(label).then_some(PROMPT_TOKEN_MS));
    let mut run = run(line, "main", &[(stage.unwrap_or(TOKEN_MS), Some(time))]);
    run.is_stage_assumed = stage.is_none();
    // Words such as `(CPU only)` may say that it is another test.
    let remark = topic(&found["rest"]);
    if !remark.is_empty() && (remark.contains(' ') || stages(&remark).is_empty()) {
        run.settings.insert("remark".into(), remark);
    }
    Ok(run)
}
