//! Finds how a shell will read the place in a command at which a matrix's value is put.

use tree_sitter::Node;

use super::{children, parse};

/// Stands for the value while the command is parsed.
const MARK: &str = "the_value_of_an_axis";
/// Programs whose `-c` is followed by shell code.
const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh", "su", "runuser", "flock", "script"];
/// The options of `ssh` that take a value.
const SSH_OPTIONS: &[&str] = &["-i", "-p", "-l", "-o", "-F", "-J", "-L", "-R", "-D", "-S", "-E", "-c"];

/// How the shell reads text at some place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Quoting {
    Bare,
    Single,
    Double,
    Comment,
    /// In a here-document whose variables are expanded.
    Document,
    /// In a here-document that is taken as it is, up to the line `end`.
    LiteralDocument {
        end: String,
    },
    Arithmetic,
    AfterBackslash,
}

/// A place in some shell code.
pub struct Place {
    pub quoting: Quoting,
    /// Where the text there is handed to another shell as code, that code.
    inner_code: Option<String>,
}

impl Place {
    /// `None` if the code is not well formed.
    pub fn between(before: &str, after: &str) -> Option<Self> {
        Self::of_mark(&format!("{before}{MARK}{after}\n"))
    }

    fn of_mark(code: &str) -> Option<Self> {
        let (tree, at) = (parse(code)?, code.find(MARK)?);
        let innermost = tree.root_node().descendant_for_byte_range(at, at + MARK.len())?;
        // A substitution starts anew, with no quotes open.
        let around = std::iter::successors(Some(innermost), Node::parent);
        let around = Vec::from_iter(around.take_while(|node| node.kind() != "command_substitution"));
        let mut quoting = around.iter().find_map(|node| quoting_in(*node, code)).unwrap_or(Quoting::Bare);
        let backslashes = code[..at].chars().rev().take_while(|mark| *mark == '\\').count();
        if backslashes % 2 == 1 && [Quoting::Bare, Quoting::Double, Quoting::Document].contains(&quoting) {
            quoting = Quoting::AfterBackslash;
        }
        let inner_code = around.iter().find_map(|node| match node.kind() {
            "command" => Some(code_in_arguments(&words(*node, code))),
            "redirected_statement" => Some(code_in_redirection(*node, code)),
            _ => None,
        });
        Some(Self { quoting, inner_code: inner_code.flatten() })
    }

    /// Whether `value` stays one word of text for every further shell that reads this place as code.
    pub fn is_safe_inside(&self, value: &str) -> bool {
        let Some(code) = &self.inner_code else { return true };
        Self::of_mark(code).is_some_and(|inner| inner.takes_as_it_is(value) && inner.is_safe_inside(value))
    }

    /// Whether `value` is one word of text when it is written here with no further quotes.
    pub fn takes_as_it_is(&self, value: &str) -> bool {
        match &self.quoting {
            Quoting::Bare | Quoting::Arithmetic | Quoting::AfterBackslash => is_plain(value),
            Quoting::Single => !value.contains('\''),
            Quoting::Double => !value.contains(['"', '$', '`', '\\']),
            Quoting::Comment => !value.contains('\n'),
            Quoting::Document => !value.contains(['$', '`', '\\', '\n']),
            Quoting::LiteralDocument { end } => value.split('\n').all(|line| line.trim_start_matches('\t') != end),
        }
    }
}

/// Whether a shell reads `value` as one word of text wherever it stands.
pub fn is_plain(value: &str) -> bool {
    !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "_-+.,:/=@%".contains(c))
}

fn quoting_in(node: Node<'_>, code: &str) -> Option<Quoting> {
    Some(match node.kind() {
        "comment" => Quoting::Comment,
        "raw_string" => Quoting::Single,
        "string" => Quoting::Double,
        "arithmetic_expansion" => Quoting::Arithmetic,
        "heredoc_body" => {
            let start = children(node.parent()?).into_iter().find(|sibling| sibling.kind() == "heredoc_start")?;
            let written = &code[start.byte_range()];
            let end = written.replace(['\'', '"', '\\'], "");
            if end == written { Quoting::Document } else { Quoting::LiteralDocument { end } }
        }
        _ => return None,
    })
}

/// The words in `node`, without their quotes.
fn words(node: Node<'_>, code: &str) -> Vec<String> {
    let word = |child: Node<'_>| {
        let written = &code[child.byte_range()];
        shlex::split(written).map_or(written.to_owned(), |parts| parts.join(" "))
    };
    children(node).into_iter().map(word).collect()
}

fn is_one_of(word: &str, programs: &[&str]) -> bool {
    programs.contains(&word.rsplit('/').next().unwrap_or(word))
}

/// The code that holds the mark, if a command with these words hands it to a shell.
fn code_in_arguments(words: &[String]) -> Option<String> {
    let at = words.iter().position(|word| word.contains(MARK))?;
    let before = &words[..at];
    let is_code_option =
        |option: &String| option.starts_with('-') && !option.starts_with("--") && option.ends_with('c');
    if before.last().is_some_and(is_code_option) && before.iter().any(|word| is_one_of(word, SHELLS)) {
        return Some(words[at].clone());
    }
    // These join their arguments into a line of code.
    let mut start = 1 + before.iter().position(|word| is_one_of(word, &["eval", "ssh"]))?;
    if words[start - 1] != "eval" {
        while before.get(start)?.starts_with('-') {
            start += if SSH_OPTIONS.contains(&before[start].as_str()) { 2 } else { 1 };
        }
        start += 1;
    }
    Some(words[start..].join(" "))
}

/// The same, where the mark is in a here-document or after a redirection.
fn code_in_redirection(statement: Node<'_>, code: &str) -> Option<String> {
    let body = statement.child_by_field_name("body")?;
    let mut all = shlex::split(&code[body.byte_range()]).unwrap_or_default();
    for redirection in children(statement).into_iter().skip(1) {
        let parts = children(redirection);
        let Some(document) = parts.iter().find(|part| part.kind() == "heredoc_body") else {
            // The grammar takes the arguments after a redirection for further targets.
            let targets = Vec::from_iter(redirection.children_by_field_name("destination", &mut redirection.walk()));
            all.extend(words(redirection, code).into_iter().skip(parts.len() + 1 - targets.len()));
            continue;
        };
        let text = &code[document.byte_range()];
        if text.contains(MARK) {
            let line = code[statement.start_byte()..document.start_byte()].split_whitespace();
            let program = all.iter().rfind(|word| !word.starts_with('-')).map(String::as_str);
            let mut piped_to = line.clone().skip_while(|word| *word != "|");
            let is_code = program.is_some_and(|word| is_one_of(word, SHELLS))
                || piped_to.any(|word| is_one_of(word, SHELLS))
                || line.into_iter().any(|word| is_one_of(word, &["ssh", "sbatch"]));
            return is_code.then(|| text.to_owned());
        }
    }
    code_in_arguments(&all)
}
