//! Tells the kinds of line in a paste apart: what a person wrote, what they typed, and what a program printed.

use std::sync::LazyLock;

use regex::Regex;

/// What a line of a paste is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It is empty, or only markup.
    Blank,
    /// It opens or closes a block of code.
    Fence,
    Command,
    Log,
    /// A person wrote it, or a model did.
    Prose,
}

/// A command that starts one of llama.cpp's programs, with the variables in front of it.
pub static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let prompt = r"(?:.*?[$#%>❯] ?)?";
    let variables = r"(?<variables>(?:[A-Z][A-Z0-9_]*=\S* +)*)";
    let program = r"(?<program>\S*(?:llama-[a-z-]+|[/\\](?:main|server|perplexity|batched-bench))(?:\.exe)?)";
    Regex::new(&format!(r"^\s*{prompt}{variables}(?:(?:time|sudo) )?{program}(?: +(?<arguments>-.*?))?\s*$"))
        .expect("a valid pattern")
});

fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~")
}

pub fn kind(line: &str) -> Kind {
    static MARKUP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:</?[a-zA-Z]+>|<details[^>]*>|[ .=_*-])*$").expect("a valid pattern"));
    // A function's name and a colon, a key and its value, a timestamp, a table's row, JSON, or a command's flags.
    static LOG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r#"(?i-u)^[a-z0-9]+_\w+ *[:(]|^(?:main|srv|slot|que|res|init|load|generate|sampler|sampling|perplexity|warning"#,
            r#"|info|warn|verb|log|device \d+|vulkan\d+|model|modalities|system|encoding)\b *(?:\w+ *)?[:\[]"#,
            r#"|^(?:build|version) *: [!-~]+(?: \(\w+\)|$)|^built with |^log (?:start|end)|^[!-~]+ += |^\[?\d[\d:./T-]{7,}|^\[\d+\]"#,
            r#"|^(?:srv|slot) |\w=[!-~]+ [ -~]*\w=|\| |^[\[\]{}"|]|time *=|^\w+(?: \w+)? (?:duration|count|rate):"#,
            r"|^--?[a-z][\w-]*(?:[ =]|$)|^draft acceptance",
        ))
        .expect("a valid pattern")
    });
    let line = line.trim();
    if is_fence(line) {
        Kind::Fence
    } else if MARKUP.is_match(line) {
        Kind::Blank
    } else if COMMAND.is_match(line) {
        Kind::Command
    } else if LOG.is_match(line) {
        Kind::Log
    } else {
        Kind::Prose
    }
}

/// Whether a person's hand shows in the whole lines of `gap`, which starts and ends within lines of results.
pub fn divides(gap: &str) -> bool {
    let (Some(first), Some(last)) = (gap.find('\n'), gap.rfind('\n')) else { return false };
    gap[first..last].lines().any(|line| matches!(kind(line), Kind::Fence | Kind::Command | Kind::Prose))
}

/// A text that knows the numbers of its lines. The first is 1.
pub struct Lines<'a> {
    pub text: &'a str,
    starts: Vec<usize>,
    /// The numbers of the lines that open or close a block of code.
    fences: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut starts = vec![0];
        starts.extend(text.match_indices('\n').map(|(at, _)| at + 1));
        let fences = (1..).zip(text.lines()).filter(|(_, line)| is_fence(line)).map(|(number, _)| number).collect();
        Self { text, starts, fences }
    }

    /// Whether the line lies inside a block of code.
    pub fn is_fenced(&self, number: usize) -> bool {
        self.fences.partition_point(|fence| *fence < number) % 2 == 1
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    pub fn number_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    pub fn get(&self, number: usize) -> &'a str {
        let end = self.starts.get(number).copied().unwrap_or(self.text.len());
        self.text[self.starts[number - 1]..end].trim()
    }
}
