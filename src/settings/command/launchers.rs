//! Looks through what only starts one of llama.cpp's programs: `env`, `time`, `sh -c`, `numactl`, `docker run`.

use clap::ValueEnum;

use super::{Command, SEVERAL, assignment};
use crate::llama::backend::Backend;

/// Programs that start the rest of their line, and change nothing about it.
const OPENERS: &[&str] = &["env", "time", "sudo", "exec", "nohup", "call"];
/// Their options that change nothing about it either, and whether each takes a value.
const HARMLESS_OPTIONS: &[(&str, &[&str], bool)] = &[
    ("time", &["-v", "--verbose", "-l", "-p", "-a"], false),
    ("time", &["-f", "--format", "-o", "--output"], true),
    ("sudo", &["-E", "--preserve-env", "-H", "-n"], false),
    ("sudo", &["-u", "--user", "-g", "--group"], true),
];
/// Programs that start the rest of their line on some cores or at some priority, and so must stay in front of it.
const WRAPPERS: &[&str] = &["numactl", "taskset", "nice", "chrt", "ionice"];
/// The options of `docker run` that take no value, besides `-i`, `-t` and `-d`.
const CONTAINER_SWITCHES: &[&str] = &[
    "--rm",
    "--init",
    "--privileged",
    "--interactive",
    "--tty",
    "--detach",
    "--read-only",
    "--replace",
    "--publish-all",
];
/// The first argument of llama.cpp's image `full`, which chooses the program.
const PROGRAMS_OF_FULL_IMAGE: &[(&[&str], &str)] = &[
    (&["--run", "-r"], "llama-cli"),
    (&["--run-legacy", "-l"], "llama-completion"),
    (&["--bench", "-b"], "llama-bench"),
    (&["--server", "-s"], "llama-server"),
    (&["--perplexity", "-p"], "llama-perplexity"),
    (&["--quantize", "-q"], "llama-quantize"),
];

/// A program's name, without its folder or `.exe`.
pub fn name_of(path: &str) -> String {
    path.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase().trim_end_matches(".exe").to_owned()
}

pub fn is_llamas(name: &str) -> bool {
    name.starts_with("llama") || ["main", "server", "perplexity", "batched-bench"].contains(&name)
}

impl Command {
    /// Takes its program, its arguments and further variables from the `words` of one simple command.
    pub(super) fn start(&mut self, words: &[String]) -> Result<(), String> {
        let mut words = words;
        while let [first, rest @ ..] = words {
            match (assignment(first), name_of(first).as_str(), rest) {
                (Some(variable), ..) => self.variables.push(variable),
                (None, name, _) if OPENERS.contains(&name) => {
                    words = self.after_options(name, rest)?;
                    continue;
                }
                (None, "sh" | "bash", [option, code]) if option == "-c" => return self.start_in_shell(code),
                // That is how `ps` shows it, without the quotes.
                (None, "sh" | "bash", [option, rest @ ..]) if option == "-c" => {
                    words = rest;
                    continue;
                }
                (None, name, _) if WRAPPERS.contains(&name) => {
                    let mut names = words.iter().map(|word| name_of(word));
                    let program = names.position(|name| is_llamas(&name) || name == "sh" || name == "bash");
                    let (wrapper, rest) =
                        words.split_at(program.ok_or(format!("`{name}` starts none of llama.cpp's programs"))?);
                    self.wrap.extend_from_slice(wrapper);
                    words = rest;
                    continue;
                }
                (None, "docker" | "podman", [run, rest @ ..]) if run == "run" => return self.start_in_container(rest),
                (None, name, _) => return self.start_program(name, rest),
            }
            words = rest;
        }
        Err("it names no program".into())
    }

    /// The `words` behind the options that they give to `opener`.
    fn after_options<'w>(&mut self, opener: &str, words: &'w [String]) -> Result<&'w [String], String> {
        let mut words = words.iter();
        while let [word, ..] = words.as_slice()
            && word.starts_with('-')
        {
            words.next();
            let (option, attached) =
                word.split_once('=').map_or((word.as_str(), None), |(name, value)| (name, Some(value)));
            let mut value = || attached.or_else(|| words.next().map(String::as_str)).unwrap_or_default();
            let harmless = HARMLESS_OPTIONS.iter().find(|(of, options, _)| *of == opener && options.contains(&option));
            match (opener, option, harmless) {
                (_, "--", _) | (.., Some((.., false))) => {}
                (.., Some((.., true))) => _ = value(),
                ("env", "-u" | "--unset", _) => self.unset(value())?,
                _ => return Err(format!("`{opener} {option}` cannot be followed here; give the command without it")),
            }
        }
        Ok(words.as_slice())
    }

    fn unset(&mut self, name: &str) -> Result<(), String> {
        // A run inherits this process's variables.
        if std::env::vars_os().any(|(own, _)| own == name) {
            return Err(format!("it unsets {name}, which is set here; start llamatrack with `env -u {name}`"));
        }
        self.variables.retain(|(own, _)| own != name);
        Ok(())
    }

    fn start_in_shell(&mut self, code: &str) -> Result<(), String> {
        if code.contains(['$', '%']) {
            return Err("it starts another shell with variables; give the command that runs inside that".into());
        }
        let mut inner: Self = code.parse()?;
        if !inner.further.is_empty() {
            return Err(SEVERAL.into());
        }
        inner.variables.splice(..0, self.variables.drain(..));
        inner.wrap.splice(..0, self.wrap.drain(..));
        *self = inner;
        Ok(())
    }

    fn start_program(&mut self, name: &str, arguments: &[String]) -> Result<(), String> {
        (self.program, self.arguments) = match (name, arguments) {
            ("llama", [part, rest @ ..]) if part == "serve" => ("llama-server".into(), rest.to_vec()),
            ("llama", [part, rest @ ..]) if !part.starts_with('-') => (format!("llama-{part}"), rest.to_vec()),
            ("tools.sh", _) => {
                let chosen = arguments.first().map_or("", String::as_str);
                let known = PROGRAMS_OF_FULL_IMAGE.iter().find(|(flags, _)| flags.contains(&chosen));
                let (_, program) =
                    known.ok_or("the image `full` needs --run, --bench, --server or --perplexity first")?;
                ((*program).to_owned(), arguments[1..].to_vec())
            }
            _ => (name.to_owned(), arguments.to_vec()),
        };
        Ok(())
    }

    fn start_in_container(&mut self, words: &[String]) -> Result<(), String> {
        let outside = std::mem::take(&mut self.variables);
        let (mut words, mut entry_point, mut mounts) = (words.iter(), None, Vec::new());
        let image = loop {
            let word = words.next().ok_or("`docker run` names no image")?;
            let Some(letters) = word.strip_prefix('-') else { break word };
            if CONTAINER_SWITCHES.contains(&word.as_str()) || letters.chars().all(|letter| "itdP".contains(letter)) {
                continue;
            }
            let (option, value) = match word.split_once('=') {
                Some(pair) => pair,
                None => (word.as_str(), words.next().map_or("", String::as_str)),
            };
            match option {
                "-e" | "--env" => self.variables.extend(assignment(value).or_else(|| handed_in(value, &outside))),
                "-v" | "--volume" => mounts.extend(mount(value)),
                "--entrypoint" => entry_point = Some(name_of(value)),
                "--env-file" => return Err(format!("its variables are in {value}; give each with --env instead")),
                _ => {}
            }
        };
        let tag = Vec::from_iter(image.rsplit('/').next().unwrap_or_default().split([':', '-', '@']));
        let of_image = [("server", "llama-server"), ("light", "llama-cli"), ("full", "tools.sh")];
        let of_image = of_image.iter().find(|(word, _)| tag.contains(word)).map(|(_, name)| (*name).to_owned());
        let program = entry_point.or(of_image).ok_or_else(|| {
            format!("it is not known what the image {image} starts; give the command that runs inside it")
        })?;
        self.backend =
            tag.iter().find_map(|word| Backend::from_str(word.trim_end_matches(char::is_numeric), true).ok());
        self.warnings.push(format!("the program runs here, and not in a container of {image}"));
        for (_, value) in &mut self.variables {
            *value = on_the_host(value, &mounts);
        }
        self.start_program(&program, &Vec::from_iter(words.map(|word| on_the_host(word, &mounts))))
    }
}

/// `-e NAME` hands in the value that the variable has outside.
fn handed_in(name: &str, outside: &[(String, String)]) -> Option<(String, String)> {
    let given = outside.iter().rfind(|(known, _)| known == name).cloned();
    given.or_else(|| Some((name.to_owned(), std::env::var(name).ok()?)))
}

/// The host's path and the container's, from `HOST:INSIDE[:OPTIONS]`.
fn mount(value: &str) -> Option<(&str, &str)> {
    let colon = value.rfind(":/")?;
    Some((&value[..colon], value[colon + 1..].split(':').next()?.trim_end_matches('/')))
}

fn on_the_host(word: &str, mounts: &[(&str, &str)]) -> String {
    let moved = mounts.iter().filter_map(|(host, inside)| {
        let rest = word.strip_prefix(inside).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some((inside.len(), format!("{}{rest}", host.trim_end_matches('/'))))
    });
    moved.max().map_or(word.to_owned(), |(_, path)| path)
}
