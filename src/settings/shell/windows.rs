//! Rewrites a command for `cmd` or PowerShell as `sh` code with the same words.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;
use crate::record::quoted;

/// A shell of Windows.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Cmd,
    PowerShell,
}

impl Dialect {
    /// `None` for `sh`. Only a mark that no other shell has can tell them apart.
    pub fn of(text: &str) -> Option<Self> {
        static POWERSHELL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?im)\$env:|[ \t]`$|\A(?:PS\b|& )"#));
        static CMD: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(?im)[ \t]\^$|^\s*(?:@echo |set "?\w+=)|\A[a-z]:\\(?:[^>\s]*|[^>\n/=-]*)>"#));
        static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)\.exe\b|(?:^|[\s"])(?:\.\.?|[a-z]:)\\"#));
        static CMD_VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"%[A-Za-z_]\w*%"));
        if text.contains(" \\\n") {
            None
        } else if POWERSHELL.is_match(text) {
            Some(Self::PowerShell)
        } else if CMD.is_match(text) {
            Some(Self::Cmd)
        } else if cfg!(windows) || PATH.is_match(text) {
            Some(if CMD_VARIABLE.is_match(text) { Self::Cmd } else { Self::PowerShell })
        } else {
            None
        }
    }

    pub fn as_sh(self, text: &str) -> String {
        let text = self.with_statements_of_sh(text);
        let (mut code, mut rest, mut is_quoted) = (String::new(), text.as_str(), false);
        while let Some(mark) = rest.chars().next() {
            // In `cmd`, a quotation ends with its line.
            if self == Self::Cmd && is_quoted && mark == '\n' {
                code.push('"');
                is_quoted = false;
            }
            let (piece, length) = self.special(rest, is_quoted).unwrap_or_else(|| {
                is_quoted ^= mark == '"';
                let is_text_only_here = if self == Self::Cmd { r"\$`';#()~" } else { r"\$`'" }.contains(mark);
                (if is_text_only_here { literal(mark, is_quoted) } else { mark.into() }, mark.len_utf8())
            });
            code += &piece;
            rest = &rest[length..];
        }
        code
    }

    /// Remarks go, and assignments become those of `sh`.
    fn with_statements_of_sh(self, text: &str) -> String {
        static CMD: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
            [
                (pattern(r"(?im)^[ \t]*(?:@?rem(?:$|[ \t].*)|::.*|@)"), ""),
                (pattern(r#"(?im)(^|&)[ \t]*set[ \t]+(\w+)=([^&"\n]*?)[ \t]*($|&)"#), r#"${1}export $2="$3"$4"#),
                (pattern(r#"(?im)(^|&)[ \t]*set[ \t]+("\w+=[^"\n]*")"#), "${1}export $2"),
            ]
        });
        static POWERSHELL: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
            [
                (pattern(r"(?im)(^|;)[ \t]*\$env:(\w+)[ \t]*=[ \t]*"), "${1}export $2="),
                (pattern(r"(?m)(^|;)[ \t]*\$(\w+)[ \t]*=[ \t]*"), "$1$2="),
                (pattern(r"(?m)(^|;)[ \t]*&[ \t]+"), "$1"),
            ]
        });
        let rules = if self == Self::Cmd { &*CMD } else { &*POWERSHELL };
        rules.iter().fold(text.to_owned(), |text, (found, instead)| found.replace_all(&text, *instead).into_owned())
    }

    /// The `sh` code for an escape, a variable or a quotation at the start of `rest`, and its length there.
    fn special(self, rest: &str, is_quoted: bool) -> Option<(String, usize)> {
        static CMD_VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^%([A-Za-z_]\w*)%"));
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?i)^\$(?:(?:env:)?([a-z_]\w*)|\{(?:env:)?([a-z_]\w*)\})"));
        static SINGLE_QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^'((?:[^']|'')*)'"));
        let mut marks = rest.chars();
        match (self, marks.next()?, marks.next()) {
            // It is the program that reads these as a quote.
            (_, '\\', Some('"')) => Some((r#"\""#.into(), 2)),
            (_, '"', Some('"')) if is_quoted => Some((r#"\""#.into(), 2)),
            (Self::Cmd, '^', _) if is_quoted => None,
            (Self::Cmd, '^', None) | (Self::PowerShell, '`', None) => Some((String::new(), 1)),
            (Self::Cmd, '^', Some('\n')) | (Self::PowerShell, '`', Some('\n')) => Some(("\\\n".into(), 2)),
            (Self::PowerShell, '`', Some('n')) => Some((literal('\n', is_quoted), 2)),
            (Self::PowerShell, '`', Some('t')) => Some((literal('\t', is_quoted), 2)),
            (Self::Cmd, '^', Some(next)) | (Self::PowerShell, '`', Some(next)) => {
                Some((literal(next, is_quoted), 1 + next.len_utf8()))
            }
            (Self::Cmd, '%', _) => {
                CMD_VARIABLE.captures(rest).map(|found| (format!("${{{}}}", &found[1]), found[0].len()))
            }
            (Self::PowerShell, '$', Some('(')) => Some(("$".into(), 1)),
            (Self::PowerShell, '$', _) => VARIABLE.captures(rest).map(|found| {
                let reference = format!("${{{}}}", found.get(1).or(found.get(2)).map_or("", |name| name.as_str()));
                // PowerShell never splits a value into words.
                (if is_quoted { reference } else { format!("\"{reference}\"") }, found[0].len())
            }),
            (Self::PowerShell, '\'', _) if !is_quoted => Some(match SINGLE_QUOTED.captures(rest) {
                Some(found) => (quoted([found[1].replace("''", "'")]), found[0].len()),
                None => (rest.to_owned(), rest.len()),
            }),
            _ => None,
        }
    }
}

/// Code that `sh` reads as this character of text.
fn literal(mark: char, is_quoted: bool) -> String {
    match mark {
        '\\' | '$' | '`' | '"' if is_quoted => format!("\\{mark}"),
        _ if is_quoted => mark.into(),
        '\'' => "\"'\"".into(),
        _ => format!("'{mark}'"),
    }
}
