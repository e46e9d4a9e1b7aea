//! Reads a log, a benchmark's output, or a report that someone put together from those.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;

use super::context::{self, Context};
use super::found::{Found, LeftOut, MIXED_TOKEN_MS, Source, check_count};
use super::lines::{self, Lines};
use super::names;
use super::piece::{Piece, Shape};
use super::{headings, side_figures, summaries};
use crate::llama::{bench_output, timings};
use crate::record::Quirk;
use crate::record::metric::{EVAL_MS, LOAD_MS, PERPLEXITY, PROMPT_MS};
use crate::system::git::{is_hash, tag_number};

/// The runs of `text`, in its order. `left_out` gains what looks like results and is none.
pub fn parse(text: &str, left_out: &mut Vec<LeftOut>) -> Result<Vec<Found>> {
    let lines = Lines::new(text);
    let mut pieces = summaries::printed(&lines);
    pieces.extend(timing_blocks(&lines, left_out));
    pieces.extend(tables(&lines, left_out));
    // Beside real output, such lines repeat its figures.
    if pieces.is_empty() {
        pieces = summaries::typed_list(&lines, left_out);
    }
    check_count(pieces.iter().flat_map(|piece| &piece.runs))?;
    pieces.sort_by_key(|piece| piece.first_line);
    pieces.dedup_by(|later, earlier| join_perplexity(&lines, earlier, later));
    let contexts = context::of_pieces(&lines, &pieces);
    side_figures::add(&lines, &mut pieces, &contexts, left_out);
    let mut runs = Vec::new();
    for (piece, context) in pieces.into_iter().zip(contexts) {
        place(piece, context, &mut runs);
    }
    unify_names(&mut runs);
    for run in runs.extract_if(.., |run| headings::is_misread_time(run)) {
        left_out.push(LeftOut { line: run.line, what: "a time in a table of tests; write it as tokens/s".into() });
    }
    runs.retain_mut(|run| headings::settle_stage(run, left_out));
    headings::keep_apart(&mut runs);
    Ok(runs)
}

fn timing_blocks(lines: &Lines<'_>, left_out: &mut Vec<LeftOut>) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for mut block in timings::parse_pieces(lines.text, lines::divides) {
        let line = lines.number_at(block.start);
        if lines.get(line).to_lowercase().contains("whisper_print_timings") {
            left_out.push(LeftOut { line, what: "the timings of whisper.cpp, which mean something else".into() });
            continue;
        }
        // With its timers off, llama.cpp still counts its tokens, and prints that they took no time.
        for (total, tokens) in [(PROMPT_MS, block.prompt_tokens), (EVAL_MS, block.evaluations)] {
            if block.metrics.get(total) == Some(&0.0) && tokens.is_some_and(|tokens| tokens > 1) {
                block.metrics.remove(total);
                left_out.push(LeftOut { line, what: "a time of 0 ms, from timers that were off".into() });
            }
        }
        if block.metrics.is_empty() {
            continue;
        }
        let shape = if block.metrics.contains_key(LOAD_MS) { Shape::WholeCall } else { Shape::Request };
        let quirks = Vec::from_iter(block.eval_includes_prompt.then_some(Quirk::EvalIncludesPrompt));
        let run = Found { line, workload: "main".into(), quirks, metrics: block.metrics, ..Found::default() };
        let piece = Piece::of_run(run, lines.number_at(block.end), shape);
        pieces.push(Piece { prompt_tokens: block.prompt_tokens, ..piece });
    }
    pieces
}

fn tables(lines: &Lines<'_>, left_out: &mut Vec<LeftOut>) -> Vec<Piece> {
    let reading = bench_output::read_pasted(lines.text);
    for unread in reading.unread {
        left_out.push(LeftOut { line: lines.number_at(unread.offset), what: unread.what });
    }
    let mut pieces: Vec<Piece> = Vec::new();
    let mut earlier: Option<bench_output::Test> = None;
    for test in reading.tests {
        let line = lines.number_at(test.offset);
        let has_own_header = earlier.as_ref().is_none_or(|earlier| earlier.table != test.table);
        let first_line = if has_own_header { lines.number_at(test.table) } else { line };
        if earlier.as_ref().is_none_or(|earlier| !is_one_table(lines, earlier, &test)) {
            let shape = if test.is_of_llama_bench { Shape::BenchTable } else { Shape::WholeCall };
            let build_number = test.build_number.filter(|number| *number > 1);
            pieces.push(Piece { first_line, last_line: line, shape, runs: vec![], build_number, prompt_tokens: None });
        }
        let metric = test.metric_names().map_or(MIXED_TOKEN_MS, |[time, _]| time).to_owned();
        let Some(piece) = pieces.last_mut() else { continue };
        piece.last_line = line;
        let name = test.is_sized().then(|| test.name());
        piece.runs.push(Found {
            line,
            commit: test.commit.clone(),
            workload: name.as_ref().map_or("main".into(), |name| format!("llama-bench {name}")),
            metrics: [(metric, 1000.0 / test.tokens_per_s)].into(),
            is_stage_assumed: name.is_none() && test.is_of_llama_bench,
            test: name.map(|name| (name, test.tokens_per_s)),
            settings: test.settings.clone(),
            ..Found::default()
        });
        earlier = Some(test);
    }
    pieces
}

/// Whether one call printed both. People also paste a later call's rows without their header.
fn is_one_table(lines: &Lines<'_>, earlier: &bench_output::Test, later: &bench_output::Test) -> bool {
    let has_no_header = |test: &bench_output::Test| test.table == test.offset;
    let has_same_header = earlier.table == later.table || (has_no_header(earlier) && has_no_header(later));
    if !has_same_header || earlier.build_number != later.build_number {
        return false;
    }
    let gap = &lines.text[earlier.offset..later.offset];
    // A row of CSV or JSON reads as prose, but names its own build.
    later.build_number.is_some() || !(lines::divides(gap) || gap.lines().any(|line| names::printed(line).is_some()))
}

/// Moves the timings that `llama-perplexity` prints below its result into that result.
fn join_perplexity(lines: &Lines<'_>, earlier: &mut Piece, later: &mut Piece) -> bool {
    let is_result = earlier.runs[0].workload == PERPLEXITY && earlier.runs[0].metrics.len() == 1;
    let is_adjacent = (earlier.last_line + 1..later.first_line).all(|line| lines.get(line).is_empty());
    if !is_result || !is_adjacent || !later.runs[0].metrics.contains_key(LOAD_MS) {
        return false;
    }
    earlier.runs[0].metrics.append(&mut later.runs[0].metrics);
    earlier.last_line = later.last_line;
    true
}

/// Adds a piece's runs to `runs`, each with its commit and its source.
fn place(piece: Piece, context: Context, runs: &mut Vec<Found>) {
    let shared = Arc::new(context.source);
    for mut run in piece.runs {
        if let Some(cell) = &run.commit {
            let name = names::of_cell(cell);
            run.source = Some(Arc::new(Source {
                commit_line: Some(run.line),
                build_number: name.build_number.or(piece.build_number),
                role: names::role(cell),
                ..Source::clone(&shared)
            }));
            run.commit = Some(name.commit);
        } else {
            run.commit.clone_from(&context.commit);
            run.source = Some(shared.clone());
        }
        runs.push(run);
    }
}

/// Gives one commit one name, where a paste has a longer and a shorter hash of it, or its hash and its build.
fn unify_names(runs: &mut [Found]) {
    let mut hashes = BTreeSet::new();
    let mut by_build: HashMap<u64, BTreeSet<String>> = HashMap::new();
    for run in runs.iter() {
        let Some(hash) = run.commit.as_ref().filter(|commit| is_hash(commit)) else { continue };
        hashes.insert(hash.clone());
        if let Some(number) = run.source.as_ref().and_then(|source| source.build_number) {
            by_build.entry(number).or_default().insert(hash.clone());
        }
    }
    for commit in runs.iter_mut().filter_map(|run| run.commit.as_mut()) {
        let of_build = tag_number(commit).and_then(|number| by_build.get(&number));
        if let Some(hash) = of_build.filter(|hashes| hashes.len() == 1).and_then(BTreeSet::first) {
            commit.clone_from(hash);
        }
        let longest = hashes.range(commit.clone()..).take_while(|hash| hash.starts_with(commit.as_str())).last();
        if is_hash(commit)
            && let Some(longest) = longest
        {
            commit.clone_from(longest);
        }
    }
}
