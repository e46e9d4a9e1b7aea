//! The commands in the README and the manual, run as they are written, in a folder that is no clone.
//!
//! The lines below a `$ ` must be printed. `...` stands for any lines, and a figure for any figure.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use regex::{Captures, Regex};

use crate::github::Github;
use crate::project::*;
use crate::questions::answer_in;

/// From this build on, GitHub's stand-in has slower releases.
const FIRST_SLOW: u64 = 4350;

/// It has three builds, of which the last has a larger context by default. A context takes memory.
const MICROMAMBA: &str = r#"#!/bin/sh
if [ $1 = search ]; then
  build() { printf '{"version": "%s", "build": "cpu_mkl_h0_0"}' $1; }
  echo "{\"llama.cpp\": [$(build 7126), $(build 7327), $(build 7423)]}"; exit
fi
while [ $1 != --prefix ]; do shift; done
case $3 in *7423*) context=8192;; *) context=4096;; esac
mkdir -p "$2/bin"
cat > "$2/bin/llama-completion" <<END
#!/bin/sh
context=$context # $3
[ "\$1" = --help ] && echo "-c, --ctx-size N   size of the context (default: \$context)" && exit
while [ \$# -gt 0 ]; do [ "\$1" = -c ] && context=\$2; shift; done
dd if=/dev/zero of=/dev/null bs=\$((context * 6))k count=1 2>/dev/null
echo 'eval time = 70.00 ms / 7 runs (10.00 ms per token)'
END
chmod +x "$2/bin/llama-completion"
"#;

/// A command of a page, with what the page shows of its output.
struct Example {
    line: String,
    shown: Vec<String>,
}

fn examples(page: &Path) -> Vec<Example> {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let mut examples: Vec<Example> = Vec::new();
    for block in text.split("```").skip(1).step_by(2) {
        let (language, lines) = block.split_once('\n').unwrap();
        for line in lines.lines() {
            let command = line.strip_prefix("$ ").unwrap_or(line).strip_prefix("llamatrack ");
            match (language, command) {
                ("sh" | "console", Some(line)) => examples.push(Example { line: line.into(), shown: Vec::new() }),
                ("console", None) => examples.last_mut().unwrap().shown.push(line.into()),
                _ => {}
            }
        }
    }
    examples
}

/// Builds and what stands in backticks are no figures.
fn pattern(shown: &[String]) -> Regex {
    let parts = Regex::new(r"`[^`]*`|\pL\w*|(\d+(?:\.\d+)?)|.").unwrap();
    let part = |found: &Captures<'_>| found.get(1).map_or_else(|| regex::escape(&found[0]), |_| r"[\d.]+".into());
    let line = |line: &String| match line.trim() {
        "..." => r"(?:.*\n)*".to_owned(),
        _ => format!("{}\n", parts.replace_all(line, part)),
    };
    Regex::new(&format!(r"\A{}\n*\z", shown.iter().map(line).collect::<String>())).unwrap()
}

/// A user's folder with a model in it, and stand-ins for the two sources of releases.
struct Home {
    project: Project,
    github: Github,
}

impl Home {
    fn new() -> Self {
        let project = Project::empty();
        fs::remove_dir_all(project.repo().join(".git")).unwrap();
        project.run("model synth --synth tiny --output my.gguf").expect(0);
        let manager = project.path("bin/micromamba");
        fs::create_dir(project.path("bin")).unwrap();
        fs::write(&manager, MICROMAMBA).unwrap();
        fs::set_permissions(manager, fs::Permissions::from_mode(0o755)).unwrap();
        let assets = |number: u64| {
            let rate = if number < FIRST_SLOW { 100 } else { 70 };
            let row = format!(r#"[{{"build_number": {number}, "n_prompt": 2048, "n_gen": 0, "avg_ts": {rate}}}]"#);
            let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
            let files = vec![("build/bin/llama-bench".to_owned(), format!("#!/bin/sh\necho '{row}'\n"))];
            vec![(format!("llama-b{number}-bin-ubuntu-{architecture}.zip"), files)]
        };
        let tags = (4300..=4365).step_by(5).map(|number| (number, format!("{number:a<40}")));
        Self { project, github: Github::start(tags.collect(), Box::new(assets)) }
    }

    fn with_stand_ins(&self, mut command: Command) -> Command {
        let path = format!("{}:{}", self.project.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("GITHUB_API_URL", &self.github.api).env_remove("GITHUB_TOKEN");
        command
    }

    fn run(&self, Example { line, shown }: &Example) {
        let outcome = if line == "bisect" {
            let answers = ["b4365", "b4300", "llama-bench -m my.gguf -p 2048", "cpu"];
            answer_in(self.with_stand_ins(self.project.program("script")), "", &answers)
        } else {
            Outcome::from(&mut self.with_stand_ins(self.project.command(line)))
        };
        let printed = outcome.expect(0).stdout;
        if !shown.is_empty() {
            assert!(pattern(shown).is_match(&printed), "`{line}` printed:\n{printed}");
        } else if line.starts_with("bisect") && !line.contains("--dry-run") {
            assert!(printed.contains(&format!("compare/b{}...b{FIRST_SLOW}", FIRST_SLOW - 5)), "{line}:\n{printed}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn the_readme_leads_from_an_empty_folder_to_a_report() {
    let (home, mut examples) = (Home::new(), examples(Path::new("README.md")));
    // That one needs a project of its own, and has its own test.
    examples.retain(|example| !example.line.contains("--build-cmd"));
    assert!(examples.len() >= 5 && examples.iter().any(|example| !example.shown.is_empty()));
    examples.iter().for_each(|example| home.run(example));
    assert!(["bisect.md", "report.html"].iter().all(|file| home.project.out().join(file).is_file()));
}

#[test]
#[ignore = "slow"]
fn the_tutorial_leads_to_a_bug_report() {
    let home = Home::new();
    examples(Path::new("docs/tutorial.md")).iter().for_each(|example| home.run(example));
    assert!(fs::read_to_string(home.project.out().join("bisect.md")).unwrap().contains("llama-bench -m my.gguf"));
}

/// Most need a clone, a cluster or a server, so they get only as far as their help.
#[test]
fn every_other_example_has_only_flags_and_values_that_exist() {
    let project = Project::empty();
    let pages = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs")).unwrap();
    let pages = pages.map(|page| page.unwrap().path()).filter(|page| page.extension().is_some_and(|end| end == "md"));
    let examples = Vec::from_iter(pages.flat_map(|page| examples(&page)));
    assert!(examples.len() > 20);
    for Example { line, .. } in examples {
        let own_part = [" -- ", " > ", " && ", " # "].iter().fold(&*line, |line, end| line.split(end).next().unwrap());
        project.run(&format!("{own_part} --help")).expect(0);
    }
    project.run("bisect --no-such-flag --help").expect(2);
}

#[test]
fn a_transcript_allows_other_figures_but_no_other_words_or_builds() {
    let shown = pattern(&["...", "8% slower since b12: add `-c 64`"].map(String::from));
    assert!(shown.is_match("first\n12.5% slower since b12: add `-c 64`\n"));
    for other in
        ["8% faster since b12: add `-c 64`", "8% slower since b13: add `-c 64`", "8% slower since b12: add `-c 8`"]
    {
        assert!(!shown.is_match(&format!("{other}\n")), "{other}");
    }
}
