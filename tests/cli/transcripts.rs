//! The commands in the README and the manual, run by a shell as they are written, among stand-ins.
//!
//! The lines below a `$ ` must be printed. `...` stands for any lines, and a figure for any figure.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::{Captures, Regex};

use crate::github::{Github, response, serve};
use crate::project::*;
use crate::questions::answer_in;

/// From this build on, the stand-ins are slower.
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

/// Stands in for `ssh` and `adb`. Their last argument is the command for the target, which is this machine.
const TRANSPORT: &str = "#!/bin/sh\nfor last; do :; done\nexec sh -c \"$last\"\n";

/// llama.cpp's programs, and those of a user's own project.
const MAKEFILE: &str = "\
all: bench train serve
llama-cli: program.in\n\tcp $< $@ && chmod +x $@
llama-bench: program.in\n\tcp $< $@ && chmod +x $@
bench train: program.in\n\tcp $< $@ && chmod +x $@
llama-server: serve\n\tcp $< $@
serve: server.c ggml.h\n\t$(CC) -I. -pthread $< -o $@
";

/// A program of `build`, which prints planted figures in the form that goes with its name.
fn program(build: u64) -> String {
    let (ms, rate) = if build < FIRST_SLOW { (10, 100) } else { (20, 50) };
    format!(
        r#"#!/bin/sh
case $0 in
*llama-bench) echo '[{{"build_number": {build}, "n_prompt": 2048, "n_gen": 0, "avg_ts": {rate}}}]';;
*bench) echo took {ms} ms;;
*train) echo 'iteration (ms): {ms}'; mkdir -p out
  for rate in 1 {rate}; do echo '{{"train": {{"samples_per_second": '$rate'}}}}'; done > out/results.json;;
*) printf '%s time = {ms}0.00 ms / 10 runs ({ms}.00 ms per token)\n' sample eval;;
esac
"#
    )
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Every page, from the repository's root.
fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|file| Path::new("docs").join(file.unwrap().file_name()));
    let docs = docs.filter(|file| file.extension().is_some_and(|end| end == "md"));
    docs.chain(["README.md", "CHANGELOG.md"].map(PathBuf::from)).collect()
}

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(page)).unwrap()
}

/// The language and the lines of each fenced block.
fn blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// A command of a page, with what the page shows of its output.
struct Example {
    line: String,
    shown: Vec<String>,
}

/// Leaves out the lines that start `cargo` or a benchmark, which take minutes.
fn examples(text: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    for (language, lines) in blocks(text) {
        for line in lines.lines() {
            match (language, line.strip_prefix("$ ")) {
                ("sh", None) => examples.push(Example { line: line.into(), shown: Vec::new() }),
                ("console", Some(line)) => examples.push(Example { line: line.into(), shown: Vec::new() }),
                ("console", None) => examples.last_mut().unwrap().shown.push(line.into()),
                ("text" | "toml" | "json", None) if !line.starts_with("llamatrack ") => {}
                _ => panic!("`{line}` would not be run; put it in a block of sh or console"),
            }
        }
    }
    examples.retain(|example| !example.line.starts_with("cargo ") && !example.line.starts_with("scripts/"));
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

fn write_program(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, script).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A user's folder with a model in it, and stand-ins for all that lies outside.
struct Home {
    project: Project,
    github: Github,
    hub: String,
    /// What a bisect must print.
    culprit: String,
}

impl Home {
    fn around(project: Project, culprit: String) -> Self {
        project.run("model synth --synth tiny,layers=8 --output my.gguf").expect(0);
        for (name, script) in [("micromamba", MICROMAMBA), ("ssh", TRANSPORT), ("adb", TRANSPORT)] {
            write_program(&project.path("bin").join(name), script);
        }
        symlink(env!("CARGO_BIN_EXE_llamatrack"), project.path("bin/llamatrack")).unwrap();

        let assets = |build: u64| {
            let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
            let files = ["llama-bench", "llama-cli"].map(|name| (format!("build/bin/{name}"), program(build)));
            vec![(format!("llama-b{build}-bin-ubuntu-{architecture}.zip"), files.to_vec())]
        };
        let tags = (4300..=4365).step_by(5).map(|build| (build, format!("{build:a<40}")));
        let model = fs::read(project.repo().join("my.gguf")).unwrap();
        let listing = format!(r#"{{"siblings": [{{"rfilename": "m-Q4_K_M.gguf", "size": {}}}]}}"#, model.len());
        let hub = serve(move |request| {
            response("200 OK", "", if request.path.starts_with("/api/") { listing.as_bytes() } else { &model })
        });
        Self { project, github: Github::start(tags.collect(), Box::new(assets)), hub, culprit }
    }

    /// A repository that is not llama.cpp, so builds are downloaded.
    fn without_clone() -> Self {
        Self::around(Project::empty(), format!("compare/b{}...b{FIRST_SLOW}", FIRST_SLOW - 5))
    }

    /// A clone with a tag for each of `builds`.
    fn in_clone(builds: &[u64]) -> Self {
        let mut project = Project::empty();
        let server = include_str!("../../fixtures/fake-llama/server.c");
        project.write(&[("Makefile", MAKEFILE), ("server.c", server), ("ggml/include/gguf.h", "")]);
        project.write(&[(".git/info/exclude", "*.gguf\n")]);
        for &build in builds {
            let delays = format!("#define TOKEN_MS 0\n#define TTFT_MS {}\n", if build < FIRST_SLOW { 20 } else { 100 });
            project.commit("change", &[("program.in", &program(build)), ("ggml.h", &delays)]);
            project.git(&["tag", &format!("b{build}")]);
        }
        let culprit = format!("found: {:.9}", project.git(&["rev-parse", &format!("b{FIRST_SLOW}")]));
        Self::around(project, culprit)
    }

    fn in_usual_clone() -> Self {
        Self::in_clone(&[4300, 4345, FIRST_SLOW, 4365])
    }

    fn command(&self, program: &str) -> Command {
        let path = format!("{}:{}", self.project.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = self.project.program(program);
        command.env("PATH", path).env("HOME", self.project.path("home"));
        command.env("GITHUB_API_URL", &self.github.api).env("HF_ENDPOINT", &self.hub);
        for name in ["GITHUB_TOKEN", "HF_TOKEN", "MODEL_ENDPOINT", "LLAMATRACK_SSH", "XDG_CACHE_HOME"] {
            command.env_remove(name);
        }
        command
    }

    fn shell(&self, line: &str) -> Outcome {
        Outcome::from(self.command("sh").args(["-c", line]))
    }

    fn run(&self, Example { line, shown }: &Example) {
        let Outcome { code, stdout, stderr } = if line == "llamatrack bisect" {
            answer_in(self.command("script"), "", &["b4365", "b4300", "llama-bench -m my.gguf -p 2048", "cpu"])
        } else {
            self.shell(line)
        };
        let said = format!("`{line}` exited with {code}:\n{stdout}\n{stderr}");
        assert!(code == 0 || (code == 3 && line.starts_with("llamatrack compare")), "{said}");
        if !shown.is_empty() {
            assert!(pattern(shown).is_match(&stdout), "{said}");
        } else if line.starts_with("llamatrack bisect") && !line.contains("--dry-run") {
            assert!(stdout.contains(&self.culprit), "{said}");
        }
    }

    fn follow(&self, page: &str) {
        let examples = examples(page);
        examples.iter().for_each(|example| self.run(example));
        if examples.iter().any(|example| example.line.starts_with("llamatrack sweep")) {
            self.expect_only_good_rows();
        }
    }

    /// A sweep exits with 0 although runs fail.
    fn expect_only_good_rows(&self) {
        for (path, bytes) in files(&self.project.repo()).iter().filter(|(path, _)| path.ends_with("results.csv")) {
            for row in csv::Reader::from_reader(&bytes[..]).deserialize::<Row>().map(Result::unwrap) {
                assert_eq!(row["status"], "ok", "{}: {row:?}", path.display());
            }
        }
    }
}

/// Makes a test of each function, which is given its page's text, and lists the pages.
macro_rules! transcripts {
    ($($page:literal => $test:ident,)*) => {
        const RUN_PAGES: &[&str] = &[$($page),*];

        mod page {
            $(
                #[test]
                #[ignore = "slow"]
                fn $test() {
                    super::$test(&super::read($page));
                }
            )*
        }
    };
}

transcripts! {
    "README.md" => the_readme_leads_from_an_empty_folder_to_a_report,
    "docs/tutorial.md" => the_tutorial_leads_to_a_bug_report,
    "docs/install.md" => installing_leaves_man_pages_and_completions,
    "docs/bisect.md" => a_bisect_in_a_clone_names_the_commit,
    "docs/releases.md" => releases_and_versions_of_ollama_give_a_range,
    "docs/explain.md" => an_explanation_is_written,
    "docs/pull-requests.md" => a_pull_request_is_compared_and_gated,
    "docs/tracking.md" => sweeps_nights_and_shards_make_their_series,
    "docs/models.md" => models_are_converted_and_twinned,
    "docs/servers.md" => servers_are_bisected_and_loaded,
    "docs/suites.md" => the_users_own_project_config_and_monitor_give_figures,
    "docs/remote.md" => a_target_measures_what_is_built_here,
    "docs/importing.md" => imported_figures_make_a_report,
}

fn the_readme_leads_from_an_empty_folder_to_a_report(page: &str) {
    let home = Home::without_clone();
    fs::remove_dir_all(home.project.repo().join(".git")).unwrap();
    let (llama, own_project) = page.split_once("## Measure another project").unwrap();
    home.follow(llama);
    assert!(["bisect.md", "report.html"].iter().all(|file| home.project.out().join(file).is_file()));

    let home = Home::in_usual_clone();
    home.project.git(&["tag", "v1.0", "b4300"]);
    home.follow(own_project);
}

fn the_tutorial_leads_to_a_bug_report(page: &str) {
    let home = Home::without_clone();
    fs::remove_dir_all(home.project.repo().join(".git")).unwrap();
    home.follow(page);
    assert!(fs::read_to_string(home.project.out().join("bisect.md")).unwrap().contains("llama-bench -m my.gguf"));
}

fn installing_leaves_man_pages_and_completions(page: &str) {
    let home = Home::without_clone();
    home.follow(page);
    let written = files(&home.project.path("home"));
    assert!(["llamatrack.1", "llamatrack"].iter().all(|name| written.keys().any(|path| path.ends_with(name))));
}

fn a_bisect_in_a_clone_names_the_commit(page: &str) {
    Home::in_usual_clone().follow(page);
}

fn releases_and_versions_of_ollama_give_a_range(page: &str) {
    let mut home = Home::without_clone();
    for (version, build) in [("v0.5.7", "b4300"), ("v0.6.0", "b4365")] {
        home.project.commit(version, &[("go.mod", "module github.com/ollama/ollama\n"), ("LLAMA_CPP_VERSION", build)]);
        home.project.git(&["tag", version]);
    }
    home.follow(page);
}

fn an_explanation_is_written(page: &str) {
    let home = Home::in_usual_clone();
    home.follow(&page.replace("df270ef74", &format!("b{FIRST_SLOW}")));
    assert!(home.project.out().join("explain.md").is_file());
}

fn a_pull_request_is_compared_and_gated(page: &str) {
    let home = Home::in_usual_clone();
    let project = &home.project;
    home.shell("git branch my-branch && git reset --hard b4345 && git clone --bare . ../origin").expect(0);
    home.shell("git -C ../origin update-ref refs/pull/12345/head my-branch").expect(0);
    project.git(&["remote", "add", "origin", project.path("origin").to_str().unwrap()]);
    project.git(&["fetch", "origin"]);
    for build in [4300, 4365] {
        write_program(&project.repo().join(format!("llama-b{build}/llama-cli")), &program(build));
    }
    home.follow(page);
    assert_eq!(project.git(&["describe", "--tags", "refs/bisect/bad"]), format!("b{FIRST_SLOW}"));
}

/// `slurm.rs` has the cluster that a real run needs.
fn sweeps_nights_and_shards_make_their_series(page: &str) {
    let home = Home::in_usual_clone();
    home.follow(&page.replace("--slurm", "--dry-run --slurm"));
    home.shell("llamatrack report --out all --format markdown").expect(0).says("a100").says("m2");
    home.shell("llamatrack report --out whole --json").expect(0).says(&home.project.commits[2]);
}

fn models_are_converted_and_twinned(page: &str) {
    let home = Home::in_usual_clone();
    home.follow(page);
    home.shell("llamatrack model inspect twin.gguf && llamatrack model inspect my.bin").expect(0).says("ggjt");
}

/// These delays are real, so there is no third commit for noise to accuse.
fn servers_are_bisected_and_loaded(page: &str) {
    let home = Home::in_clone(&[4300, FIRST_SLOW]);
    home.shell("cc -I. -pthread server.c -o ../serve").expect(0);
    let mut server = Command::new(home.project.path("serve")).arg("0").stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let page = page.replace("localhost:8080", &format!("127.0.0.1:{port}"));
    let followed = std::thread::scope(|scope| scope.spawn(|| home.follow(&page)).join());
    server.kill().and_then(|()| server.wait()).unwrap();
    followed.unwrap();
    assert_eq!(files(&home.project.repo().join("results")).len(), 2);
}

fn the_users_own_project_config_and_monitor_give_figures(page: &str) {
    let home = Home::in_usual_clone();
    home.project.git(&["tag", "v1.0", "b4300"]);
    home.follow(page);

    let text_in = |wanted| String::from_iter(blocks(page).filter(|block| block.0 == wanted).map(|block| block.1));
    let config = text_in("toml").replace("run-cmd =", "build-cmd = 'make train'\nrun-cmd =");
    home.project.write(&[("llamatrack.toml", &config), ("samples", &text_in("json"))]);
    let sweep = r#"llamatrack sweep --worktree --json --monitor-cmd "cat '$PWD/samples'; sleep 60""#;
    let rows = home.shell(sweep).expect(0).json()["rows"].as_array().unwrap().clone();
    assert!(rows.len() == 6 && rows.iter().all(|row| row["metrics"]["device_mem_mb"] == 9000.0), "{rows:?}");
    let is_whole = |row: &&serde_json::Value| row["metrics"]["samples"] == 50.0 && row["metrics"]["iter_ms"] == 20.0;
    assert_eq!(rows.iter().filter(is_whole).count(), 4, "{rows:?}");
}

fn a_target_measures_what_is_built_here(page: &str) {
    let home = Home::in_usual_clone();
    home.follow(page);
    assert!(!files(&home.project.path("home/.cache/llamatrack-target")).is_empty());
}

fn imported_figures_make_a_report(page: &str) {
    let home = Home::without_clone();
    for (sample, name) in [("04-github-comment.md", "issue-comment.md"), ("11-result.csv", "result.csv")] {
        fs::copy(fixture("inputs").join(sample), home.project.repo().join(name)).unwrap();
    }
    home.follow(page);
    assert!(home.project.repo().join("old/report.html").is_file());
}

#[test]
fn every_page_with_an_example_is_run() {
    let with_examples = BTreeSet::from_iter(pages().into_iter().filter(|page| !examples(&read(page)).is_empty()));
    assert_eq!(with_examples, RUN_PAGES.iter().map(PathBuf::from).collect());
}

/// The anchors that GitHub gives to the headings of `text`.
fn anchors(text: &str) -> Vec<String> {
    let headings = text.split("```").step_by(2).flat_map(str::lines).filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_and_script_that_a_page_names_exists() {
    let (link, script) = (Regex::new(r"\]\(([^):]+)\)").unwrap(), Regex::new(r"scripts/[\w-]+\.\w+").unwrap());
    let mut links = 0;
    for page in pages() {
        let text = read(&page);
        for (_, [target]) in link.captures_iter(&text).map(|found| found.extract()) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there =
                root().join(&file).exists() && (anchor.is_empty() || anchors(&read(&file)).contains(&anchor.into()));
            assert!(is_there, "{} links to {target}", page.display());
            links += 1;
        }
        for script in script.find_iter(&text).map(|found| found.as_str()) {
            assert!(root().join(script).is_file(), "{} names {script}", page.display());
        }
    }
    assert!(links > 50);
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
