//! A command line as it stands in a bug report, from a Unix shell, `cmd` or PowerShell.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::cell::CellPlan;
use super::error::UsageError;
use super::pasted::words_of;
use crate::llama::flags;

/// Flags that make a program wait for input, or keep it from printing its figures.
const LEFT_OUT: &[&str] = &[
    "-i",
    "--interactive",
    "-if",
    "--interactive-first",
    "-ins",
    "--instruct",
    "-cml",
    "--chatml",
    "-cnv",
    "--conversation",
    "--no-perf",
    "--log-disable",
];
const OPERATORS: &[&str] = &["&&", "||", ";", "|", "&"];
/// Words that may stand before the program and change nothing about it.
const OPENERS: &[&str] = &["$", "#", ">", "&", "&&", ";", "env", "export", "set", "time"];

/// One of llama.cpp's programs, with its variables and arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    variables: Vec<(String, String)>,
    /// Its file's name, without a folder or `.exe`.
    pub program: String,
    arguments: Vec<String>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// `NAME=VALUE`, or PowerShell's `$env:NAME=VALUE;`.
fn assignment(word: &str) -> Option<(String, String)> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)^(?:\$[Ee]nv:)?([A-Za-z_]\w*)=(.*?);?$"));
    ASSIGNMENT.captures(word).map(|parts| (parts[1].to_owned(), parts[2].to_owned()))
}

impl FromStr for Command {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        static REDIRECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[12&]?>>?(&[12]|[\w./-]*)$"));
        let mut words = words_of(line)?.into_iter();
        let mut command = Self::default();
        for word in words.by_ref() {
            if let Some(variable) = assignment(&word) {
                command.variables.push(variable);
            } else if !OPENERS.contains(&word.as_str()) {
                let name = word.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
                command.program = name.trim_end_matches(".exe").to_owned();
                break;
            }
        }
        if command.program.is_empty() {
            return Err("it names no program".into());
        }
        let mut ending = None;
        for word in words.by_ref() {
            let is_value =
                command.arguments.last().is_some_and(|flag| ["-p", "-r", "--in-prefix"].contains(&flag.as_str()));
            if !is_value && (OPERATORS.contains(&word.as_str()) || REDIRECTION.is_match(&word)) {
                ending = Some(word);
                break;
            }
            command.arguments.push(word);
        }
        // Where the output went does not matter, but a second command would.
        if ending.is_some_and(|word| ["&&", "||", ";"].contains(&word.as_str())) && words.next().is_some() {
            return Err("it holds several commands; give only the one that is to be measured".into());
        }
        Ok(command)
    }
}

impl Command {
    /// Makes `cell` run this command and nothing more. What the cell has already overrides the command's own.
    pub fn apply_to(&self, cell: &mut CellPlan) -> Result<(), UsageError> {
        let mut arguments = self.arguments.clone();
        let has_own_model = !cell.models.is_empty() || cell.synth.is_some();
        if has_own_model {
            arguments = flags::without(&arguments, "-hf");
        } else {
            cell.models = self.models()?;
        }
        // A server gets a free port on the loopback address.
        for flag in ["-m", "--host", "--port"] {
            arguments = flags::without(&arguments, flag);
        }
        arguments.retain(|word| {
            let is_left_out = LEFT_OUT.contains(&word.as_str());
            if is_left_out {
                cell.warnings.push(format!("{word} is left out, as a run must end by itself and print its figures"));
            }
            !is_left_out
        });
        if let Some(threads) = cell.threads {
            arguments = flags::overridden(&arguments, &["-t".to_owned(), threads.to_string()]);
        }
        cell.arguments = flags::overridden(&arguments, &cell.arguments);
        for (name, value) in self.variables.iter().rev() {
            let kept = cell.variables.entry(name.clone()).or_insert(value.clone());
            if kept != value {
                cell.warnings.push(format!("{name}={kept} overrides the command's {name}={value}"));
            }
        }
        cell.has_default_arguments = false;
        Ok(())
    }

    fn models(&self) -> Result<Vec<PathBuf>, UsageError> {
        let mut models = Vec::new();
        let named = self.arguments.windows(2).filter(|pair| pair[0] == "-m" || pair[0] == "--model");
        for text in named.flat_map(|pair| pair[1].split(',')) {
            let in_home = text.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
            let path = in_home.unwrap_or(text.into());
            if !path.is_file() {
                return Err(UsageError(format!(
                    "the command's model, {text}, is not here\nhint: give your copy as --model FILE, or use --synth"
                )));
            }
            models.push(path);
        }
        Ok(models)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_reads_the_same_from_any_shell() {
        let expected = Command {
            variables: vec![("A".into(), "1".into())],
            program: "llama-cli".into(),
            arguments: ["-p", "a b", "-n", "8"].map(String::from).to_vec(),
        };
        for line in [
            "A=1 llama-cli -p 'a b' -n 8",
            "$ env A=1 ./build/bin/llama-cli \\\r\n  -p \"a b\" \\ \n  -n 8 2>&1 | tee log.txt",
            "export A=1\n/opt/llama-cli -p 'a b' -n 8 > out.txt",
            "set A=1 && \"C:\\Program Files\\llama-cli.exe\" -p \"a b\" ^\n -n 8",
            "$env:A=\"1\"; .\\bin\\Llama-CLI.exe -p \"a b\" `\n -n 8",
        ] {
            assert_eq!(line.parse(), Ok(expected.clone()), "{line}");
        }
        assert!("cmake --build . && llama-cli".parse::<Command>().unwrap_err().contains("several commands"));
        assert!("llama-cli -p 'a".parse::<Command>().unwrap_err().contains("quote"));
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn a_quoted_prompt_stays_one_word(prompt in "[ a-z$|&;>#\"é]{0,20}") {
            let command: Command = format!("main -p '{prompt}' -n 1").parse().unwrap();
            prop_assert_eq!(command.arguments, ["-p", &prompt, "-n", "1"]);
        }
    }
}
