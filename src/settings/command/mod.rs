//! A command line as it stands in a bug report, from a Unix shell, `cmd` or PowerShell.

mod launchers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::str::FromStr;

use super::cell::CellPlan;
use super::error::UsageError;
use super::shell::commands_in;
use crate::llama::backend::Backend;
use crate::llama::flags;
use crate::system::process::is_variable_name;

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
/// Commands that stand around the one that matters, and change nothing about it.
const BYSTANDERS: &[&str] =
    &["cd", "pushd", "popd", "echo", "pause", "clear", "cls", "title", "chcp", "setlocal", "endlocal", "true", "exit"];
const SEVERAL: &str = "it holds several commands; give only those that are to be measured";
/// Flags that name models in a way that llamatrack does not follow.
const OTHER_MODELS: &[&str] = &["--models-preset", "--models-dir", "-dr", "--docker-repo", "-mu", "--model-url"];
const MODEL_VARIABLE: &str = "LLAMA_ARG_MODEL";

/// One of llama.cpp's programs, with its variables and arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    variables: Vec<(String, String)>,
    /// Its file's name, without a folder or `.exe`.
    pub program: String,
    arguments: Vec<String>,
    /// The words in front of it, such as `numactl -N 0`.
    wrap: Vec<String>,
    /// The one that its container's image is for.
    pub backend: Option<Backend>,
    warnings: Vec<String>,
    /// The other commands of the same text. Each is measured too.
    further: Vec<Command>,
}

fn assignment(word: &str) -> Option<(String, String)> {
    let (name, value) = word.split_once('=')?;
    is_variable_name(name).then(|| (name.to_owned(), value.to_owned()))
}

impl FromStr for Command {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut commands, mut exported) = (Vec::<Self>::new(), BTreeSet::new());
        let (mut known, mut unused) = (BTreeMap::<String, String>::new(), BTreeSet::new());
        for simple in commands_in(text)? {
            match (simple.follows_pipe, !commands.is_empty()) {
                // Where the output went does not matter.
                (true, true) => continue,
                (true, false) => {
                    return Err("it is fed by a pipe, but a run has no input; give a prompt with -p".into());
                }
                (false, _) => {}
            }
            let words = simple.words(|name| {
                unused.remove(name);
                known.get(name).cloned().or(std::env::var(name).ok())
            })?;
            let assignments: Option<Vec<_>> = words.iter().map(|word| assignment(word)).collect();
            match (assignments, &words[..]) {
                (Some(assignments), _) => {
                    unused.extend(assignments.iter().map(|(name, _)| name.clone()));
                    known.extend(assignments);
                }
                (None, [first, ..]) if BYSTANDERS.contains(&launchers::name_of(first).as_str()) => {}
                (None, [first, option, ..]) if first == "set" && option.starts_with('-') => {}
                (None, [first, rest @ ..]) if first == "export" => {
                    known.extend(rest.iter().filter_map(|word| assignment(word)));
                    exported.extend(rest.iter().filter_map(|word| word.split('=').next()).map(String::from));
                }
                (None, _) => {
                    let variables = known.clone().into_iter().filter(|(name, _)| exported.contains(name)).collect();
                    let mut command = Self { variables, ..Self::default() };
                    command.start(&words)?;
                    // Reports often give the same command once for each build.
                    if !commands.contains(&command) {
                        commands.push(command);
                    }
                }
            }
        }
        if commands.len() > 1 && !commands.iter().all(|command| launchers::is_llamas(&command.program)) {
            return Err(SEVERAL.into());
        }
        let mut commands = commands.into_iter();
        let mut command = commands.next().filter(|first| !first.program.is_empty()).ok_or("it names no program")?;
        command.further = commands.collect();
        let warning =
            |name| format!("{name} is set but not exported, so the program does not get it; --env would pass it");
        command.warnings.extend(unused.difference(&exported).map(warning));
        Ok(command)
    }
}

impl Command {
    /// Each of the commands that its text holds.
    pub fn each(&self) -> Vec<Self> {
        [&[Self { further: Vec::new(), ..self.clone() }], &self.further[..]].concat()
    }

    /// Makes `cell` run this command and nothing more. What the cell has already overrides the command's own.
    pub fn apply_to(&self, cell: &mut CellPlan, has_own_model: bool) -> Result<(), UsageError> {
        let mut arguments = self.arguments.clone();
        cell.warnings.extend(self.warnings.iter().cloned());
        if cell.wrap.is_empty() {
            cell.wrap = self.wrap.clone();
        }
        if has_own_model {
            arguments = flags::without(&arguments, "-hf");
            for flag in OTHER_MODELS.iter().filter(|flag| flags::is_given(&self.arguments, flag)) {
                arguments = flags::without(&arguments, flag);
                cell.warnings.push(format!("{flag} is left out, with all that it sets, as another model is given"));
            }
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
        for (name, value) in
            BTreeMap::from_iter(self.variables.iter().cloned()).iter().filter(|(name, _)| *name != MODEL_VARIABLE)
        {
            let kept = cell.variables.entry(name.clone()).or_insert(value.clone());
            if kept != value {
                cell.warnings.push(format!("{name}={kept} overrides the command's {name}={value}"));
            }
        }
        cell.has_default_arguments = false;
        Ok(())
    }

    /// The model that it names on Hugging Face.
    pub fn hub_model(&self) -> Option<&str> {
        flags::value_of(&self.arguments, "-hf")
    }

    /// The files that it names as its models.
    pub fn models(&self) -> Result<Vec<PathBuf>, UsageError> {
        let mut models = Vec::new();
        let named = self.arguments.windows(2).filter(|pair| pair[0] == "-m" || pair[0] == "--model");
        let mut named = Vec::from_iter(named.map(|pair| &pair[1]));
        if named.is_empty() {
            named.extend(self.variables.iter().rfind(|(name, _)| name == MODEL_VARIABLE).map(|(_, path)| path));
        }
        if named.is_empty()
            && let Some(flag) = OTHER_MODELS.iter().find(|flag| flags::is_given(&self.arguments, flag))
        {
            return Err(UsageError(format!(
                "the command gets its model through {flag}, and names no file\n\
                 hint: give the slow model as --model FILE, and a preset's settings as flags"
            )));
        }
        models.extend(named.into_iter().flat_map(|list| list.split(',')).map(PathBuf::from));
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
            ..Command::default()
        };
        for line in [
            "A=1 llama-cli -p 'a b' -n 8",
            "A=‘1’ llama-cli -p “a b” -n 8",
            "$ env A=1 ./build/bin/llama-cli \\\r\n  -p \"a b\" \\ \n  -n 8 2>&1 | tee log.txt",
            "export A=1\n/opt/llama-cli -p 'a b' -n 8 > out.txt",
            "set A=1 && \"C:\\Program Files\\llama-cli.exe\" -p \"a b\" ^\n -n 8",
            "$env:A=\"1\"; .\\bin\\Llama-CLI.exe -p \"a b\" `\n -n 8",
            "set A=1&& llama-cli.exe -p \"a b\" -n 8 >nul",
            "@echo off\r\nREM it's new\r\nset \"A=1\"\r\nD:\\llm\\llama-cli.exe -p \"a b\" ^\r\n  -n 8\r\npause",
            "C:\\my work>set A=1\nC:\\my work>llama-cli -p \"a b\" -n 8",
            "PS C:\\work> $env:A = 1\nPS C:\\work> $p = 'a b'; & \"C:\\x y\\llama-cli.exe\" -p $p `\n -n 8 `",
            "```sh\n#!/bin/sh\nset -eu\n# it's new\ncd build && A=1 ./llama-cli -p 'a b' 2>/dev/null -n 8 # fast\n```",
            "(base) me@box:~/llama.cpp$ export A=1\n(base) me@box:~/llama.cpp$ time llama-cli -p a\\ b -n 8 &",
            "# A=1 /usr/bin/time -v llama cli -p 'a b' -n 8 | tee $(date).log",
            "P='a b' REST='-n 8'; A=1; export A; llama-cli -p \"$P\" $REST",
            "`A=1 llama-cli -p 'a b' -n 8`",
            "me@box: /srv/llama.cpp  ❯  A=1 llama-cli -p 'a b' -n 8",
            "#!/bin/sh\nA=1 llama-cli -p 'a b' \\\n -n 8 \"$@\"",
            "export A=1\nold/llama-cli -p 'a b' -n 8 > old.txt\nnew/llama-cli -p 'a b' -n 8 > new.txt",
            "A=1 llama-cli\n    -p 'a b'\n\n    -n 8 > out.txt",
            "Then run: `A=1 llama-cli -p 'a b' -n 8`.",
            "set A=1&& llama-cli.exe -p \"a b\" -n 8\"",
            "- A=1 llama-cli -p 'a b' -n 8",
            "A=1 bash -c \"cd /app && ./llama-cli -p 'a b' -n 8\"",
            "A=1 /bin/sh -c /app/llama-cli -p 'a b' -n 8",
            "export A=0; A=1; llama-cli -p 'a b' -n 8",
            "A=1 sudo -E -u me time -f %e -- llama-cli -p 'a b' -n 8",
            "NO_SUCH_CARD=0 env -u NO_SUCH_CARD --unset=NO_SUCH_TEXT A=1 llama-cli -p 'a b' -n 8",
        ] {
            assert_eq!(line.parse(), Ok(expected.clone()), "{line}");
        }
        assert!("cmake --build . && llama-cli".parse::<Command>().unwrap_err().contains("several commands"));
        assert!("llama-cli -p 'a".parse::<Command>().unwrap_err().contains("quote"));
        assert!("env -i llama-cli".parse::<Command>().unwrap_err().contains("`env -i`"));
        let (inherited, _) = std::env::vars().find(|(name, _)| name.eq_ignore_ascii_case("PATH")).unwrap();
        assert!(format!("env -u {inherited} llama-cli").parse::<Command>().unwrap_err().contains("is set here"));
    }

    fn arguments(line: &str) -> Vec<String> {
        line.parse::<Command>().unwrap_or_else(|why| panic!("{line}: {why}")).arguments
    }

    #[test]
    fn each_shell_keeps_its_own_quotes_and_escapes() {
        assert_eq!(arguments("main -r '>' -x '|' -p \"a\n$ b\""), ["-r", ">", "-x", "|", "-p", "a\n$ b"]);
        assert_eq!(arguments("$ main -p \"a\n$ b\""), ["-p", "a\n$ b"]);
        assert_eq!(arguments("set N=a b&& main -p \"it's $5 %N%\" x;#^&y"), ["-p", "it's $5 a b", "x;#&y"]);
        assert_eq!(
            arguments(r#".\main -p 'it''s $x' "a`n`$""b" .\m\n.gguf"#),
            ["-p", "it's $x", "a\n$\"b", r".\m\n.gguf"]
        );
        for line in ["main -p $NO_SUCH_TEXT", "main.exe -p %NO_SUCH_TEXT%", r".\main -p $env:NO_SUCH_TEXT"] {
            assert!(line.parse::<Command>().unwrap_err().contains("NO_SUCH_TEXT"), "{line}");
        }
        assert_eq!(arguments("main -m <your model> -n 8"), ["-m", "<your model>", "-n", "8"]);
        assert_eq!(arguments("main -p 'a\n-b'\n  --top-k 1"), ["-p", "a\n-b", "--top-k", "1"]);
        assert!("main | tee log\n-n 8".parse::<Command>().unwrap_err().contains("several"));
        assert!("echo hi | main".parse::<Command>().unwrap_err().contains("pipe"));
        let unexported: Command = "A=1; main".parse().unwrap();
        assert!(unexported.variables.is_empty() && unexported.warnings[0].contains("not exported"));
    }

    #[test]
    fn a_program_that_chooses_cores_stays_in_front() {
        let command: Command = "A=1 sudo taskset -c 0-3 numactl --membind=1 /opt/llama-bench -n 4".parse().unwrap();
        let mut cell = CellPlan::default();
        command.apply_to(&mut cell, false).unwrap();
        assert_eq!(cell.wrap.join(" "), "taskset -c 0-3 numactl --membind=1");
        assert_eq!((command.program.as_str(), cell.arguments.join(" ").as_str()), ("llama-bench", "-n 4"));
        assert_eq!("taskset -c 0 sh -c './main -n 4'".parse::<Command>(), "taskset -c 0 main -n 4".parse());
    }

    #[test]
    fn a_model_that_is_no_file_is_asked_for_and_then_replaced() {
        for line in ["llama-server --models-preset all.ini -c 8", "llama-server -dr small:latest -c 8"] {
            let command: Command = line.parse().unwrap();
            assert!(command.apply_to(&mut CellPlan::default(), false).unwrap_err().0.contains("--model FILE"));
            let mut cell = CellPlan::default();
            command.apply_to(&mut cell, true).unwrap();
            assert_eq!(cell.arguments, ["-c", "8"]);
            assert!(cell.warnings[0].contains("left out"));
        }
    }

    #[test]
    fn a_container_gives_its_program_variables_files_and_back_end() {
        let line = "B=2 sudo docker run -it --rm --gpus all -p 80:80 -v /data/:/models:ro -e A=1 --env=B \
                    ghcr.io/ggml-org/llama.cpp:server-cuda12-b9000 -m /models/m.gguf -c 512";
        let command: Command = line.parse().unwrap();
        assert_eq!((command.program.as_str(), command.backend), ("llama-server", Some(Backend::Cuda)));
        assert_eq!(command.arguments, ["-m", "/data/m.gguf", "-c", "512"]);
        assert_eq!(command.variables, [("A".into(), "1".into()), ("B".into(), "2".into())]);
        for (line, program) in [
            ("docker run llama.cpp:full --bench -n 4", "llama-bench"),
            ("podman run --entrypoint /app/llama-bench mine -n 4", "llama-bench"),
            ("llama serve -n 4", "llama-server"),
        ] {
            let command: Command = line.parse().unwrap();
            assert_eq!((command.program.as_str(), command.arguments.join(" ").as_str()), (program, "-n 4"));
        }
        assert!("docker run mine -n 4".parse::<Command>().unwrap_err().contains("image mine"));
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn a_quoted_prompt_stays_one_word(prompt in "[ a-z$|&;>#\"é]{0,20}") {
            let command: Command = format!("main -p '{prompt}' -n 1").parse().unwrap();
            prop_assert_eq!(command.arguments, ["-p", &prompt, "-n", "1"]);
        }

        #[test]
        fn any_text_gives_a_program_or_a_reason(text in r#"(docker run|llama|set |-v|\.exe|[ é=~$%^`'"\\&|<>(){}#\n]){0,12}"#) {
            match text.parse::<Command>() {
                Ok(command) => prop_assert!(!command.program.is_empty()),
                Err(why) => prop_assert!(!why.is_empty()),
            }
        }
    }
}
