//! The simple commands of some `sh` code, with their words as a shell would make them.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use tree_sitter::Node;

use super::{children, parse, pattern, tree_of};
use crate::record::{clipped, quoted};
use crate::system::process::output_of;

/// How many commands may be chained, or words nested.
const MOST_DEPTH: usize = 200;

/// A program with its arguments, and the assignments in front of it. Where its output goes is left out.
#[derive(Default)]
pub struct SimpleCommand {
    parts: Vec<Part>,
    /// It is fed by the command before it.
    pub follows_pipe: bool,
}

enum Part {
    /// Code that has only quotes and escapes in it.
    Code(String),
    Variable {
        name: String,
        default: Option<String>,
        within: Within,
    },
    /// Why the command cannot be read.
    Refusal(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    /// A value is split into words here.
    Argument,
    Assignment,
    DoubleQuotes,
}

impl SimpleCommand {
    /// Its words, with each variable replaced by its `value_of`.
    pub fn words(&self, mut value_of: impl FnMut(&str) -> Option<String>) -> Result<Vec<String>, String> {
        let mut code = String::new();
        for part in &self.parts {
            match part {
                Part::Code(text) => code += text,
                Part::Refusal(why) => return Err(why.clone()),
                Part::Variable { name, default, within } => {
                    let value = value_of(name).filter(|value| !value.is_empty() || default.is_none());
                    let value = value.or(default.clone()).ok_or_else(|| {
                        format!("it uses ${name}, which is not set here; set it, or write its value in its place")
                    })?;
                    code += &as_code(&value, *within);
                }
            }
        }
        shlex::split(&code).ok_or("it has a quote that is not closed".into())
    }
}

fn as_code(value: &str, within: Within) -> String {
    match within {
        Within::Assignment => quoted([value]),
        Within::DoubleQuotes => format!("\"{}\"", quoted([value])),
        Within::Argument => {
            let word = |word: &str| if word.is_empty() { String::new() } else { quoted([word]) };
            Vec::from_iter(value.split([' ', '\t', '\n']).map(word)).join(" ")
        }
    }
}

fn starts_word(node: Node<'_>, code: &str) -> bool {
    code[..node.start_byte()].chars().next_back().is_none_or(|mark| " \t\n;&|".contains(mark))
}

/// The grammar takes a continued line and an escaped space for the end of a word, and a shell does not.
fn without_escaped_blanks(code: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\\."));
    let Some(tree) = tree_of(code) else { return code.to_owned() };
    let rewritten = ESCAPE.replace_all(code, |found: &Captures<'_>| {
        let at = found.get_match().start();
        let kind = || match tree.root_node().descendant_for_byte_range(at, at + 1) {
            Some(node) if node.kind() != "comment" || starts_word(node, code) => node.kind(),
            _ => "",
        };
        match &found[0] {
            "\\\n" if !["raw_string", "ansi_c_string", "comment"].contains(&kind()) => String::new(),
            "\\ " | "\\\t" if !["raw_string", "ansi_c_string", "string", "string_content"].contains(&kind()) => {
                quoted([&found[0][1..]])
            }
            other => other.to_owned(),
        }
    });
    rewritten.into_owned()
}

pub fn simple_commands(code: &str) -> Result<Vec<SimpleCommand>, String> {
    let code = &without_escaped_blanks(code);
    let tree = parse(code).ok_or("a shell could not read it; look for a quote or a bracket that is not closed")?;
    let mut reader = Reader { code, commands: Vec::new(), end: None, follows_pipe: false };
    reader.statement(tree.root_node(), 0)?;
    Ok(reader.commands)
}

struct Reader<'a> {
    code: &'a str,
    commands: Vec<SimpleCommand>,
    /// Where the newest command's last word ends.
    end: Option<usize>,
    follows_pipe: bool,
}

impl<'a> Reader<'a> {
    fn text(&self, node: Node<'_>) -> &'a str {
        &self.code[node.byte_range()]
    }

    fn add(&mut self, part: Part) {
        if let Some(command) = self.commands.last_mut() {
            command.parts.push(part);
        }
    }

    fn statement(&mut self, node: Node<'_>, depth: usize) -> Result<(), String> {
        match node.kind() {
            _ if depth > MOST_DEPTH => return Err(format!("it chains more than {MOST_DEPTH} commands")),
            "comment" if !starts_word(node, self.code) => {
                return Err("a # in it is unclear; put its word in quotes".into());
            }
            "comment" | ";" | "&" | "&&" | "||" => {}
            "|" | "|&" => self.follows_pipe = true,
            "program" | "list" | "pipeline" | "redirected_statement" => {
                children(node).into_iter().try_for_each(|child| self.statement(child, depth + 1))?;
            }
            "file_redirect" => self.redirection(node),
            "command" | "declaration_command" | "variable_assignments" | "variable_assignment" => {
                let follows_pipe = std::mem::take(&mut self.follows_pipe);
                // No program is named like a flag, so such a line has lost the mark that continues the one before.
                let goes_on = self.text(node).starts_with('-')
                    && !follows_pipe
                    && self.commands.last().is_some_and(|last| !last.follows_pipe);
                if !goes_on {
                    self.commands.push(SimpleCommand { parts: Vec::new(), follows_pipe });
                }
                self.end = None;
                let words = if node.kind() == "variable_assignment" { vec![node] } else { children(node) };
                words.into_iter().for_each(|word| self.word(word));
            }
            _ => return Err(format!("`{}` is more than a plain command", clipped(self.text(node), 40))),
        }
        Ok(())
    }

    fn redirection(&mut self, node: Node<'_>) {
        let mut targets = Vec::from_iter(node.children_by_field_name("destination", &mut node.walk())).into_iter();
        let has = |operators: &[&str]| children(node).iter().any(|child| operators.contains(&child.kind()));
        let target = if has(&["<&-", ">&-"]) { None } else { targets.next() };
        if let Some(file) = target.map(|target| self.text(target)).filter(|_| has(&["<"]))
            && !["/dev/null", "nul"].contains(&file.to_lowercase().as_str())
        {
            self.add(Part::Refusal(format!("it reads {file}, but a run has no input; give a prompt with -f")));
        }
        // The grammar takes the arguments after a redirection for further targets.
        targets.for_each(|word| self.word(word));
    }

    fn word(&mut self, node: Node<'_>) {
        if node.kind() == "file_redirect" {
            return self.redirection(node);
        }
        if node.kind() == "number"
            && self.code[node.end_byte()..].starts_with(['<', '>'])
            && starts_word(node, self.code)
        {
            // It is the stream that the next redirection is for.
            return;
        }
        if self.end != Some(node.start_byte()) {
            self.add(Part::Code(" ".into()));
        }
        self.piece(node, Within::Argument, 0);
        self.end = Some(node.end_byte());
    }

    fn piece(&mut self, node: Node<'_>, within: Within, depth: usize) {
        let text = self.text(node);
        match node.kind() {
            _ if depth > MOST_DEPTH => self.refuse(text),
            "simple_expansion" | "expansion" | "command_substitution" => self.expansion(text, within),
            "ansi_c_string" => match unescaped(text) {
                Some(plain) => self.add(Part::Code(quoted([plain]))),
                None => self.refuse(text),
            },
            "word" if (text == "~" || text.starts_with("~/")) && self.starts_value(node, within) => {
                let home = dirs::home_dir().map_or("~".into(), |home| quoted([home.to_string_lossy()]));
                self.add(Part::Code(home + &text[1..]));
            }
            // It starts no comment, even after a value that ends in a space.
            "word" if text.starts_with('#') => self.add(Part::Code(format!("\\{text}"))),
            "string" => self.pieces(node, Within::DoubleQuotes, depth),
            "variable_assignment" => self.pieces(node, Within::Assignment, depth),
            "concatenation" | "command_name" | "number" => self.pieces(node, within, depth),
            "+=" | "==" | "=~" | "translated_string" => self.refuse(text),
            _ if node.child_count() == 0 => self.add(Part::Code(text.to_owned())),
            // The grammar makes such a word of brackets.
            "word" => self.add(Part::Code(text.to_owned())),
            _ => self.refuse(text),
        }
    }

    fn pieces(&mut self, node: Node<'_>, within: Within, depth: usize) {
        let mut copied = node.start_byte();
        for child in children(node) {
            self.add(Part::Code(self.code[copied..child.start_byte()].to_owned()));
            self.piece(child, within, depth + 1);
            copied = child.end_byte();
        }
        self.add(Part::Code(self.code[copied..node.end_byte()].to_owned()));
    }

    /// Only there does `~` stand for the home folder.
    fn starts_value(&self, node: Node<'_>, within: Within) -> bool {
        starts_word(node, self.code) || (within == Within::Assignment && self.code[..node.start_byte()].ends_with('='))
    }

    fn expansion(&mut self, text: &str, within: Within) {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^$`"'\\~]*))?\})$"#));
        // The grammar counts the spaces before an expansion in quotes as a part of it.
        let code = text.trim_start();
        self.add(Part::Code(text[..text.len() - code.len()].to_owned()));
        let answer = match code {
            "$(nproc)" | "`nproc`" => std::thread::available_parallelism().ok().map(|cores| cores.to_string()),
            "$(whoami)" | "`whoami`" => output_of(["whoami"].into_iter()).map(|name| name.trim().to_owned()),
            "$(pwd)" | "`pwd`" | "$PWD" | "${PWD}" => {
                std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned())
            }
            _ => None,
        };
        if let Some(answer) = answer {
            self.add(Part::Code(as_code(&answer, within)));
        } else if let Some(found) = VARIABLE.captures(code) {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str()).to_owned();
            self.add(Part::Variable { name, default: found.get(3).map(|text| text.as_str().to_owned()), within });
        } else if code.starts_with("$ ") && !code[1..].contains('$') {
            // The grammar takes a lone dollar and the word after it for a variable.
            self.add(Part::Code(code.to_owned()));
        } else {
            self.refuse(code);
        }
    }

    fn refuse(&mut self, text: &str) {
        let why = format!("only a shell can work out `{}`; write the result in its place", clipped(text, 40));
        self.add(Part::Refusal(why));
    }
}

/// The text of `$'...'`, if it has only the common escapes.
fn unescaped(code: &str) -> Option<String> {
    let (mut marks, mut text) = (code.strip_prefix("$'")?.strip_suffix('\'')?.chars(), String::new());
    while let Some(mark) = marks.next() {
        if mark != '\\' {
            text.push(mark);
            continue;
        }
        text.push(match marks.next()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            itself @ ('\\' | '\'' | '"') => itself,
            _ => return None,
        });
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(code: &str) -> Result<Vec<String>, String> {
        let commands = simple_commands(code)?;
        commands.first().ok_or("no command")?.words(|name| (name == "V").then(|| " a  'b' ".to_owned()))
    }

    #[test]
    fn what_only_a_shell_could_work_out_is_refused() {
        for (code, cause) in [
            ("p $(cat x)", "$(cat x)"),
            ("p \"`date`\"", "`date`"),
            ("p $UNSET", "$UNSET, which is not set"),
            ("p ${V%.*}", "${V%.*}"),
            ("p \"$@\"", "$@"),
            ("p {1..3}", "{1..3}"),
            ("p < prompt.txt", "reads prompt.txt"),
            ("p <<E\nx\nE", "more than a plain command"),
            ("for t in 1 2; do p $t; done", "more than a plain command"),
            ("p 'a", "not closed"),
            (&"p && ".repeat(5000).replace("p && ", "p&&p "), "chains more than"),
        ] {
            assert!(words(code).unwrap_err().contains(cause), "{code:.40}: {:?}", words(code));
        }
        assert_eq!(words(r"p $'a\n' ${UNSET:-x}").unwrap(), ["p", "a\n", "x"]);
    }

    #[cfg(unix)]
    #[test]
    fn the_users_name_is_what_a_shell_makes_of_it() {
        let real = output_of(["sh", "-c", "printf %s /home/$(whoami)/m"].into_iter()).unwrap();
        assert_eq!(words("p /home/$(whoami)/m").unwrap(), ["p", &real]);
    }

    #[cfg(unix)]
    proptest! {
        #![proptest_config(ProptestConfig { max_global_rejects: 40, ..crate::seeded(300) })]

        #[test]
        fn the_words_are_those_that_a_real_shell_makes_or_are_refused(pieces in prop::collection::vec(
            prop::sample::select(vec![
                " ", " ", " ", "a", "-n", "=", "==", "8", ",", "é", "[", "]", "}", "#", r"\ ", r"\$", r"\\", "\\\n", "'>'",
                "'a $V'", "''", "\"\"", "\" \"", "\"a\nb\"", r#""\"\n""#, "\" $V \"", "\"${V}x\"", "\"$V $V\"", "${V}",
                " $V ", " 2>/dev/null ", " 2>&1 ", "\"$ a\"",
            ]),
            0..10,
        )) {
            let code = format!("printf '<%s>' x {} y", pieces.concat());
            // Too many refusals fail the test.
            let words = words(&code).map_err(TestCaseError::reject)?;
            let ours: String = words[2..].iter().map(|word| format!("<{word}>")).collect();
            let real = output_of(["sh", "-fc", &format!("V=\" a  'b' \"; {code}")].into_iter());
            // After a comment, a further line is a command of its own.
            prop_assume!(real.is_some());
            prop_assert_eq!(Some(ours), real, "{}", code);
        }
    }
}
