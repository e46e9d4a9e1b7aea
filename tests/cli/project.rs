//! A repository of our own making, with its cache, in a fresh folder.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, RefreshKind, System, UpdateKind};

pub const GGJT: (&str, &str) = ("llama.h", "// 'ggjt'\n#define LLAMA_FILE_VERSION 1\n");
pub const GGMF: (&str, &str) = ("llama.h", "// 0x67676d66\n");
pub const HANG: &str = "ALSO pause()";
pub const CRASH: &str = "ALSO abort()";
pub const BROKEN: &str = "ALSO this is not C";

pub type Row = HashMap<String, String>;

pub struct Project {
    dir: tempfile::TempDir,
    pub commits: Vec<String>,
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl From<&mut Command> for Outcome {
    fn from(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Project {
    pub fn empty() -> Self {
        let project =
            Self { dir: tempfile::Builder::new().prefix("a project ").tempdir().unwrap(), commits: Vec::new() };
        fs::create_dir(project.repo()).unwrap();
        project.git(&["init", "--quiet", "--initial-branch=master"]);
        project
    }

    /// One commit of the fake llama.cpp for each list of `;`-separated macros.
    pub fn llama(knobs: &[&str]) -> Self {
        let mut project = Self::empty();
        project.write(&[
            ("Makefile", include_str!("../../fixtures/fake-llama/Makefile")),
            ("main.c", include_str!("../../fixtures/fake-llama/main.c")),
            GGJT,
        ]);
        knobs.iter().for_each(|knobs| project.turn(knobs));
        project
    }

    /// One commit for each cost, which `sh run.sh` prints.
    pub fn shell(costs: &[f64]) -> Self {
        let mut project = Self::empty();
        for (index, cost) in costs.iter().enumerate() {
            project.commit(&format!("step {index}"), &[("run.sh", &format!("echo cost {cost} # {index}"))]);
        }
        project
    }

    /// Commits these macros, in a binary unlike any other commit's.
    pub fn turn(&mut self, knobs: &str) {
        let defines: String =
            knobs.split(" ; ").filter(|knob| !knob.is_empty()).map(|knob| format!("#define {knob}\n")).collect();
        let number = self.commits.len();
        self.commit(
            &format!("change {number} (#{})", 100 + number),
            &[("ggml.h", &format!("{defines}int revision = {number};\n"))],
        );
    }

    pub fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.repo().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    pub fn commit(&mut self, subject: &str, files: &[(&str, &str)]) {
        self.write(files);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", subject]);
        self.commits.push(self.git(&["rev-parse", "HEAD"]));
    }

    /// Makes many commits in one go, from a stream for `git fast-import`.
    pub fn import(&mut self, stream: &str) {
        fs::write(self.path("stream"), stream).unwrap();
        let stream = fs::File::open(self.path("stream")).unwrap();
        Outcome::from(self.program("git").args(["fast-import", "--quiet"]).stdin(stream)).expect(0);
        self.commits = self.git(&["rev-list", "--reverse", "master"]).lines().map(String::from).collect();
    }

    pub fn git(&self, args: &[&str]) -> String {
        Outcome::from(self.program("git").args(args)).expect(0).stdout.trim().to_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn repo(&self) -> PathBuf {
        self.path("repo")
    }

    pub fn out(&self) -> PathBuf {
        self.repo().join("llamatrack-results")
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.repo())
            .stdin(Stdio::null())
            .env("LLAMATRACK_CACHE_DIR", self.path("cache"))
            // No test may reach the real GitHub or Hugging Face, and nothing can listen on this port.
            .env("GITHUB_API_URL", "http://127.0.0.1:0")
            .env("HF_ENDPOINT", "http://127.0.0.1:0")
            .env_remove("GITHUB_STEP_SUMMARY");
        command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_SYSTEM", "/dev/null")]);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
            command.env(format!("GIT_{role}_DATE"), format!("{} +0000", 1_700_000_000 + 86_400 * self.commits.len()));
        }
        command
    }

    /// `line` is split as a shell would, and `@3` stands for the fourth commit.
    pub fn command(&self, line: &str) -> Command {
        self.command_of(Path::new(env!("CARGO_BIN_EXE_llamatrack")), line)
    }

    pub fn command_of(&self, binary: &Path, line: &str) -> Command {
        let commit = |word: String| {
            word.strip_prefix('@').map_or(word.clone(), |index| self.commits[index.parse::<usize>().unwrap()].clone())
        };
        let mut command = self.program(binary);
        command.args(shlex::split(line).unwrap().into_iter().map(commit));
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Outcome::from(&mut self.command(line))
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    }

    pub fn rows(&self) -> Vec<Row> {
        csv::Reader::from_path(self.out().join("results.csv")).unwrap().deserialize().map(Result::unwrap).collect()
    }

    pub fn column(&self, name: &str) -> Vec<String> {
        self.rows().iter().map(|row| row[name].clone()).collect()
    }

    pub fn index_of(&self, commit: &str) -> usize {
        self.commits.iter().position(|known| known == commit).unwrap()
    }

    /// The commits that `line --dry-run` lists.
    pub fn planned(&self, line: &str) -> Vec<usize> {
        let json = self.run(&format!("{line} --dry-run --json")).expect(0).json();
        json["rows"].as_array().unwrap().iter().map(|row| self.index_of(row["commit"].as_str().unwrap())).collect()
    }

    pub fn logs(&self) -> String {
        files(&self.out().join("logs")).values().map(|bytes| String::from_utf8_lossy(bytes)).collect()
    }

    pub fn journal_lines(&self) -> usize {
        files(&self.out().join("journal")).values().flatten().filter(|byte| **byte == b'\n').count()
    }

    /// The command lines of living processes that mention this project's folder.
    pub fn processes(&self) -> Vec<String> {
        processes_in(self.dir.path()).into_iter().map(|(line, _)| line).collect()
    }
}

/// The command line and the state of each process that mentions `folder`.
pub fn processes_in(folder: &Path) -> Vec<(String, ProcessStatus)> {
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    let system = System::new_with_specifics(RefreshKind::nothing().with_processes(wanted)).unwrap();
    let described = |process: &Process| (process.cmd().join(" ".as_ref()).display().to_string(), process.status());
    system.processes().values().map(described).filter(|(line, _)| line.contains(folder.to_str().unwrap())).collect()
}

/// Uses the shell's own `kill`, since a small machine has no such program.
#[track_caller]
pub fn kill(signal: &str, pid: impl Display) {
    Outcome::from(Command::new("sh").arg("-c").arg(format!("kill {signal} {pid}"))).expect(0);
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    entries.filter_map(|entry| Some((entry.path().to_owned(), fs::read(entry.path()).ok()?))).collect()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Says that a test cannot run on this machine. CI must run every test, so there it fails.
#[track_caller]
#[expect(clippy::explicit_write, reason = "the harness would hide `eprintln!` from a test that passes")]
pub fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "no test may be skipped in CI, but {why}");
    writeln!(std::io::stderr(), "skipped {}: {why}", std::thread::current().name().unwrap()).unwrap();
}
