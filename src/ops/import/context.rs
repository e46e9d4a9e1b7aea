//! Decides, from the lines around each piece of a paste, which commit it is of and how it was run.
//!
//! A run with no commit does little harm, and one under the wrong commit does much. So a line gives its
//! commit only to the results that it surely belongs to.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::found::{Found, Settings, Source};
use super::lines::{self, COMMAND, Kind, Lines};
use super::names::{self, Name, Printed};
use super::piece::{Piece, Shape};
use super::{facts, headings, summaries};
use crate::record::clipped;

/// A longer line is a sentence, which may speak of anything.
const LONGEST_LABEL: usize = 80;

/// A revision, and the line that names it.
#[derive(Clone, Debug)]
struct Named {
    name: Name,
    line: usize,
}

/// What is known of a piece.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub commit: Option<String>,
    pub source: Source,
    /// The first of the lines above it that are its own.
    pub top: usize,
    /// Whether the commit comes from the log's own first lines.
    is_logged: bool,
}

/// The lines between a piece and the one before it.
#[derive(Default)]
struct Gap {
    /// The build at the top of the piece's own log.
    logged: Option<Named>,
    /// The revision that the nearest caption, command or version line names.
    announced: Option<Named>,
    caption: Option<String>,
    caption_line: Option<usize>,
    /// Whether a caption that names a revision is a bare label, which may also stand below its figures.
    is_bare_label: bool,
    /// Whether something shows that the piece is not of the same call as the one before.
    is_new_call: bool,
    has_fence: bool,
    /// Whether it has prose that is no caption.
    has_prose: bool,
    top: usize,
    facts: Settings,
}

/// The context of each of `pieces`, which are in the order of their lines.
pub fn of_pieces(lines: &Lines<'_>, pieces: &[Piece]) -> Vec<Context> {
    let below = |index: usize| {
        let end = pieces.get(index + 1).map_or(lines.count() + 1, |next| next.first_line);
        pieces[index].last_line + 1..end
    };
    let above = |index: usize| if index == 0 { 1..pieces[0].first_line } else { below(index - 1) };
    let Some(last) = pieces.len().checked_sub(1) else { return Vec::new() };
    // People also copy the line that `llama-bench` prints below its table, and put it above as a heading.
    // Prose below the first heading may cost that table its build, but must not hand it the next one's.
    let is_build_line = |line| names::printed(lines.get(line)).is_some_and(|(_, place)| place == Printed::AtEnd);
    let builds_are_headings = above(0).any(is_build_line) && build_line(lines, below(last)).is_none();
    let labels_are_below = ends_with_label(lines, below(last));

    let mut contexts: Vec<Context> = Vec::new();
    let (mut used_line, mut over) = (0, Vec::new());
    for (index, piece) in pieces.iter().enumerate() {
        let range = above(index);
        let mut gap = Gap::read(lines, range.start.max(used_line + 1)..range.end, piece.shape, builds_are_headings);
        if labels_are_below && gap.is_bare_label {
            gap.announced = None;
        }
        let mut context = match contexts.last() {
            Some(earlier) if gap.continues(earlier, piece.shape, pieces[index - 1].shape) => earlier.clone(),
            _ => gap.context(),
        };
        let Found { commit, settings, .. } = &piece.runs[0];
        context.source.is_typed = commit.is_some() && !settings.keys().any(|name| name.starts_with("model"));
        if context.source.is_typed {
            let upwards = range.rev().map(|line| lines.get(line));
            headings::enter(&mut over, upwards.filter(|text| !summaries::is_of_list(text)));
        } else if let Some(caption) = gap.caption_line {
            let upwards = (range.start..=caption).rev().map(|line| lines.get(line));
            headings::enter(
                &mut over,
                upwards.take_while(|text| matches!(lines::kind(text), Kind::Prose | Kind::Blank)),
            );
        }
        context.source.headings.clone_from(&over);
        context.top = gap.top;
        context.source.line = piece.first_line;
        context.source.facts.extend(gap.facts);
        context.source.facts.remove(facts::PROMPT);
        if let Some(tokens) = piece.prompt_tokens {
            context.source.facts.insert(facts::PROMPT.into(), facts::prompt_length(tokens));
        }
        if piece.shape == Shape::BenchTable {
            // The program's log goes on below its header.
            for number in piece.first_line..piece.last_line {
                facts::add(&mut context.source.facts, lines.get(number), true);
            }
            if !builds_are_headings && let Some(named) = build_line(lines, below(index)) {
                used_line = named.line;
                context.name(named);
                context.is_logged = true;
            }
        }
        contexts.push(context);
    }
    contexts
}

impl Context {
    fn name(&mut self, named: Named) {
        self.commit = Some(named.name.commit);
        self.source.commit_line = Some(named.line);
        self.source.build_number = named.name.build_number;
    }
}

/// The line `build: HASH (NUMBER)`, if it comes in `numbers` before any prose or command.
fn build_line(lines: &Lines<'_>, numbers: impl Iterator<Item = usize>) -> Option<Named> {
    for line in numbers {
        let text = lines.get(line);
        match (names::printed(text), lines::kind(text)) {
            (Some((name, Printed::AtEnd)), Kind::Log) => return Some(Named { name, line }),
            (Some(_), _) | (None, Kind::Prose | Kind::Command) => return None,
            // Another table's build line is not this one's.
            (None, _) if text.starts_with('|') && text.contains("--") => return None,
            (None, _) => {}
        }
    }
    None
}

/// Whether the first words below the last piece are only a label with a revision.
fn ends_with_label(lines: &Lines<'_>, below: Range<usize>) -> bool {
    let first = below.map(|line| lines.get(line)).find(|text| lines::kind(text) == Kind::Prose);
    first.is_some_and(|text| text.split_whitespace().count() <= 4 && names::written(text).is_some())
}

/// The last sentence of a line, without markup.
fn last_sentence(line: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"</?[a-zA-Z][^<>]*>").expect("a valid pattern"));
    let line = TAG.replace_all(line, "");
    let line = line.trim_matches(|c: char| c.is_whitespace() || "#*-=_:.".contains(c));
    let start = [". ", "! ", "? "].iter().filter_map(|end| line.rfind(end)).max().map_or(0, |at| at + 2);
    line[start..].to_owned()
}

impl Gap {
    /// Reads upwards from the piece, as far as the lines belong to it.
    fn read(lines: &Lines<'_>, range: Range<usize>, shape: Shape, builds_are_headings: bool) -> Self {
        let mut gap = Self::default();
        // Prose that is no caption may be what the model wrote, in the middle of its log.
        let mut has_passed_prose = false;
        let mut is_above_fence = false;
        let mut top = range.end;
        for line in range.clone().rev() {
            let text = lines.get(line);
            let kind = lines::kind(text);
            let is_near = !has_passed_prose || gap.logged.is_some();
            match (kind, names::printed(text)) {
                (Kind::Blank, _) => continue,
                (Kind::Fence, _) => gap.has_fence = true,
                (Kind::Log | Kind::Command, Some((name, place))) => {
                    let is_second_build = gap.logged.as_ref().is_some_and(|logged| logged.name != name);
                    gap.is_new_call = true;
                    if is_second_build || (place == Printed::AtEnd && !builds_are_headings) {
                        break;
                    }
                    if place == Printed::AtStart {
                        gap.logged = Some(Named { name, line });
                    } else if is_near {
                        gap.announced.get_or_insert(Named { name, line });
                    }
                }
                (Kind::Log, None) => {}
                (Kind::Command, None) => {
                    gap.is_new_call = true;
                    let program = COMMAND.captures(text).and_then(|command| names::written(&command["program"]));
                    if let Some(name) = program {
                        gap.announced.get_or_insert(Named { name, line });
                    }
                    has_passed_prose = false;
                }
                (Kind::Prose, _) => {
                    // The last line of another block of code says nothing of this piece.
                    let is_in_other_block = gap.has_fence && lines.is_fenced(line);
                    if !is_in_other_block && gap.take_caption(text, line, is_above_fence, is_near, shape) {
                        break;
                    }
                    has_passed_prose = true;
                    gap.has_prose = true;
                }
            }
            is_above_fence = kind == Kind::Fence;
            top = line;
        }
        gap.top = top;
        for line in top..range.end {
            facts::add(&mut gap.facts, lines.get(line), shape == Shape::BenchTable);
        }
        gap
    }

    /// Takes `text` as the piece's caption if it is one, and says whether the lines above belong to something else.
    fn take_caption(&mut self, text: &str, line: usize, is_above_fence: bool, is_near: bool, shape: Shape) -> bool {
        let sentence = last_sentence(text);
        let name = names::printed(&sentence).map(|(name, _)| name).or_else(|| names::written(&sentence));
        let is_short = sentence.chars().count() <= LONGEST_LABEL;
        let is_marked = text.ends_with(':') || text.starts_with('#') || text.contains("</summary>");
        let is_label = sentence.split_whitespace().count() <= 6 && (name.is_some() || names::role(&sentence).is_some());
        // Nothing that a model wrote stands above a table, or above the top of its own log.
        let is_outside_log = shape == Shape::BenchTable || self.is_new_call;
        let is_caption = is_marked || is_above_fence || is_label || is_outside_log;
        if !is_caption || (!is_near && name.is_none()) {
            return false;
        }
        self.is_new_call = true;
        if !is_near {
            return true;
        }
        self.caption = Some(clipped(&sentence, LONGEST_LABEL));
        self.caption_line = Some(line);
        if let Some(name) = name
            && (is_short || is_marked)
            && self.announced.is_none()
        {
            self.announced = Some(Named { name, line });
            self.is_bare_label = !is_marked;
        }
        true
    }

    /// Whether the piece is a further request of the same log, or a repeat under the same caption.
    fn continues(&self, earlier: &Context, shape: Shape, earlier_shape: Shape) -> bool {
        // A chat has its replies between its figures, but a person's remark may stand there too.
        let is_one_log = !self.has_prose || earlier.is_logged;
        let is_same_call = shape == Shape::Request && earlier_shape == Shape::Request && is_one_log;
        let has_same_caption = shape == earlier_shape && !earlier.is_logged && !self.has_prose;
        !self.is_new_call && !self.has_fence && (is_same_call || has_same_caption)
    }

    fn context(&self) -> Context {
        let caption = self.caption.clone().unwrap_or_default();
        let source =
            Source { role: names::role(&caption), version: names::version(&caption), caption, ..Source::default() };
        let mut context = Context { commit: None, source, top: self.top, is_logged: self.logged.is_some() };
        if let Some(named) = self.logged.as_ref().or(self.announced.as_ref()) {
            context.name(named.clone());
        }
        context
    }
}
