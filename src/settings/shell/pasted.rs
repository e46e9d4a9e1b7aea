//! Takes from pasted text what was never a part of the command: fences, prompts and stray spaces.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::pattern;
use super::script::{SimpleCommand, simple_commands};
use super::windows::Dialect;

/// The commands in text that was written for `sh`, `cmd` or PowerShell.
pub fn commands_in(pasted: &str) -> Result<Vec<SimpleCommand>, String> {
    let text = tidied(pasted);
    let (dialect, text) = (Dialect::of(&text), without_prompts(&text));
    match dialect {
        Some(dialect) => simple_commands(&dialect.as_sh(&text)),
        None => simple_commands(&text),
    }
}

fn tidied(pasted: &str) -> String {
    static AFTER_CONTINUATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)([\\^`])[ \t]+$"));
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"( -m| --model) (<[\w. /-]+>)"));
    static SCRIPTS_ARGUMENTS: LazyLock<Regex> = LazyLock::new(|| pattern(r#" (?:\$@|"\$@")$"#));
    static IN_PROSE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z][A-Za-z ,]*:? `([^`]*llama[^`]*)`\.?$"));
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|'[^']*'|\B[“”„]([^“”"]*)[“”]|\B‘([^'"]*?)’\B"#));
    let text = pasted.trim_start_matches('\u{feff}').replace('\u{a0}', " ");
    // Editors curl quotes. Within straight ones, they are part of the text.
    let text = QUOTED.replace_all(&text, |found: &Captures<'_>| match found.get(1).or(found.get(2)) {
        Some(inner) => format!("\"{}\"", inner.as_str()),
        None => found[0].to_owned(),
    });
    let text = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("```"))).join("\n");
    let text = &*IN_PROSE.replace(text.trim(), "$1");
    let text = text.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap_or(text);
    // A shell would take the place of a model for two redirections.
    let text = PLACEHOLDER.replace_all(text, "$1 \"$2\"");
    let text = &SCRIPTS_ARGUMENTS.replace(&text, "");
    // A space that nobody can see would end the command at that line.
    AFTER_CONTINUATION.replace_all(text.strip_suffix(" \\").unwrap_or(text), "$1").into_owned()
}

fn without_prompts(text: &str) -> String {
    static PROMPT: LazyLock<Regex> = LazyLock::new(|| {
        let of_unix = r"(?:\[?[\w.-]+@[\w.-]+(?:[: ][^\s$#%]*)? ?|[~/][^\s$#%]* ?)[$#%] |[-*$%>] |[^'\x22\n]*[❯❱] ";
        let of_windows = r"PS(?: [^>\n]*)?> |[A-Za-z]:\\[^>\n/=-]*>|[A-Za-z]:\\[^>\s]*>";
        pattern(&format!(r"^(?:\([\w.-]+\) )?(?:{of_unix}|{of_windows})"))
    });
    // Alone, a line that starts like a comment is one that root has typed.
    let is_one_line = text.lines().rev().skip(1).all(|line| line.ends_with('\\'));
    let text = text.strip_prefix("# ").filter(|_| is_one_line).unwrap_or(text);
    let (mut kept, mut start) = (String::new(), 0);
    for line in text.lines() {
        let starts_command = || !kept.ends_with("\\\n") && shlex::split(&kept[start..].replace('\\', "/")).is_some();
        let prompt = PROMPT.find(line).filter(|_| kept.is_empty() || (PROMPT.is_match(text) && starts_command()));
        if prompt.is_some() {
            start = kept.len();
        }
        kept += &line[prompt.map_or(0, |prompt| prompt.end())..];
        kept.push('\n');
    }
    kept
}
