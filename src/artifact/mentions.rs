//! Picks out the words of a shell command that may name programs and files.
//!
//! This is no shell, and runs nothing. A word too many costs only a look at the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Programs that write or remove all the files that they are given.
const WRITE_ALL: &[&str] = &["tee", "touch", "rm", "truncate", "flock"];
/// Programs that write the last file that they are given.
const WRITE_LAST: &[&str] = &["cp", "mv", "ln", "install", "rsync"];
const OUTPUT_FLAGS: &[&str] = &["-o", "--output", "--out", "--log", "--log-file", "--logfile", "of"];
/// What is in these is no file with a lasting content.
const SYSTEM_FOLDERS: &[&str] = &["/dev", "/proc", "/sys"];
/// How deep commands are followed into quotes, as in `sh -c '...'`.
const MOST_NESTING: usize = 3;

/// The words of a command, without their quotes and before their variables are filled in.
#[derive(Debug, Default)]
pub struct Mentions {
    pub words: BTreeSet<String>,
    /// Those of the words that name a file that the command writes.
    pub written: BTreeSet<String>,
}

/// A piece of a command line.
enum Token {
    Word(String),
    /// `>` or `>>`.
    Redirect,
    /// Whatever ends one simple command, such as `;` or `|`.
    Separator,
}

impl Mentions {
    pub fn in_command(command: &str) -> Self {
        let mut mentions = Self::default();
        mentions.add_command(command, 0);
        mentions
    }

    /// Adds a word and what it holds, such as the path in `-DFILE=/a/b` or in `@/a/b`.
    pub fn add_word(&mut self, word: &str) {
        self.words.insert(word.to_owned());
        self.words.extend(word.split(['=', ',', '@']).map(String::from));
    }

    fn add_command(&mut self, command: &str, depth: usize) {
        let mut words: Vec<String> = Vec::new();
        let mut is_redirected = false;
        for token in tokens(command) {
            match token {
                Token::Redirect => is_redirected = true,
                Token::Word(word) if is_redirected => {
                    self.written.insert(word);
                    is_redirected = false;
                }
                Token::Word(word) => words.push(word),
                Token::Separator => self.add_simple_command(&std::mem::take(&mut words), depth),
            }
        }
        self.add_simple_command(&words, depth);
    }

    fn add_simple_command(&mut self, words: &[String], depth: usize) {
        for (index, word) in words.iter().enumerate() {
            self.add_word(word);
            if depth < MOST_NESTING && word.contains([' ', '(', '`']) {
                self.add_command(word, depth + 1);
            }
            if OUTPUT_FLAGS.contains(&word.as_str()) {
                self.written.extend(words.get(index + 1).cloned());
            }
            if let Some((flag, value)) = word.split_once('=')
                && OUTPUT_FLAGS.contains(&flag)
            {
                self.written.insert(value.to_owned());
            }
        }
        let is_keyword = |word: &&String| ["if", "then", "else", "elif", "do", "!", "{"].contains(&word.as_str());
        let mut rest = words.iter().skip_while(is_keyword);
        let program = rest.next().map_or("", String::as_str);
        if WRITE_ALL.contains(&program) {
            // What follows flock's file is a command.
            let count = if program == "flock" { 1 } else { words.len() };
            self.written.extend(rest.take(count).cloned());
        } else if WRITE_LAST.contains(&program) {
            self.written.extend(rest.last().cloned());
        }
    }
}

fn tokens(command: &str) -> Vec<Token> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)(>[>|]?)|([;&|()`\n])|(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^ \t\r\n;&|()`<>'"\\])+"#)
            .expect("a valid pattern")
    });
    let mut tokens = Vec::new();
    for found in TOKEN.captures_iter(command) {
        if found.get(1).is_some() {
            tokens.push(Token::Redirect);
        } else if found.get(2).is_some() {
            tokens.push(Token::Separator);
        } else {
            tokens.extend(shlex::split(&found[0]).into_iter().flatten().map(Token::Word));
        }
    }
    tokens
}

/// Whether `path` can name a lasting file that is in no revision's tree.
pub fn is_outside_file(path: &Path) -> bool {
    path.is_absolute() && !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// A word with `~`, `$NAME` and `${NAME}` filled in from our own environment.
pub(super) fn expand(word: &str) -> PathBuf {
    expand_with(word, &BTreeMap::new())
}

/// As `expand`, but the `given` variables go before our own.
pub fn expand_with(word: &str, given: &BTreeMap<String, String>) -> PathBuf {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$(?:(?-u:(\w+))|\{(?-u:(\w+))(?::?-([^}]*))?\})").expect("a valid pattern"));
    let word = match word.strip_prefix("~/") {
        Some(rest) => format!("$HOME/{rest}"),
        None => word.to_owned(),
    };
    let value = |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        // A build's own `$PWD` is its tree, not the folder that we were started in.
        if name == "PWD" {
            return ".".to_owned();
        }
        let default = found.get(3).map_or(&found[0], |default| default.as_str());
        given.get(name).cloned().or(env::var(name).ok()).unwrap_or(default.to_owned())
    };
    PathBuf::from(VARIABLE.replace_all(&word, value).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_are_read_are_told_from_those_that_are_written() {
        let mentions = Mentions::in_command(
            r#"sh "/a b/in.sh" >/log 2>&1 && cmake -DFILE=/tool.cmake -o /out | tee /copy; sh -c 'cp /from /to' </in"#,
        );
        for word in ["sh", "cmake", "/a b/in.sh", "/tool.cmake", "/from", "/in"] {
            assert!(mentions.words.contains(word) && !mentions.written.contains(word), "{word}: {mentions:?}");
        }
        for word in ["/log", "/out", "/copy", "/to"] {
            assert!(mentions.written.contains(word), "{word}: {mentions:?}");
        }
    }

    #[test]
    fn a_quoted_word_is_found_whatever_it_holds() {
        let mut random = fastrand::Rng::with_seed(1);
        let marks: Vec<char> = " \t\n;&|()`<>'\"\\$#{}=é/a".chars().collect();
        for _ in 0..500 {
            let word: String = (0..random.usize(1..12)).map(|_| marks[random.usize(..marks.len())]).collect();
            let command = crate::record::quoted(["cat", &word]);
            assert!(Mentions::in_command(&command).words.contains(&word), "{command}");
            expand(&word);
        }
    }
}
