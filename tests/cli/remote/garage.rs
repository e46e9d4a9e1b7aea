//! Another machine, made of namespaces by `fixtures/target/boot.sh`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::project::*;

const TOOLS: &str = "sshd ssh adb busybox toybox mksh qemu-aarch64 aarch64-linux-gnu-g++ ip nsenter";

pub struct Garage {
    namespaces: Child,
    folder: tempfile::TempDir,
    is_android: bool,
}

impl Garage {
    pub fn boot(kind: &str) -> Option<Self> {
        let is_android = kind == "android";
        let may_unshare =
            Command::new("unshare").args(["--mount", "true"]).output().is_ok_and(|ended| ended.status.success());
        let has_adbd = !is_android || std::env::var_os("LLAMATRACK_TEST_ADBD").is_some();
        if !may_unshare || !has_adbd || TOOLS.split(' ').any(|tool| which::which(tool).is_err()) {
            skip(&format!("it needs root, LLAMATRACK_TEST_ADBD and these programs: {TOOLS}"));
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let mut command = Command::new("unshare");
        command.args(["--mount", "--pid", "--net", "--uts", "--fork", "--kill-child"]).arg(fixture("target/boot.sh"));
        command
            .arg(folder.path())
            .arg(kind)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log).unwrap());
        let mut garage = Self { namespaces: command.spawn().unwrap(), folder, is_android };
        std::os::unix::fs::symlink(format!("/proc/{}/ns/net", garage.namespaces.id()), garage.outside("net")).unwrap();
        wait_until(|| {
            assert!(garage.namespaces.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
            garage.outside("ready").exists()
        });
        Some(garage)
    }

    /// A Debian on which each of these scripts stands in for the program of its name.
    pub fn with_tools(tools: &[(&str, &str)]) -> Option<Self> {
        let garage = Self::boot("arm")?;
        fs::remove_file(garage.path("tools/uname")).unwrap();
        for (name, script) in tools {
            let file = garage.path("tools").join(name);
            fs::write(&file, format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        Some(garage)
    }

    fn outside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Where one of its files lies here.
    pub fn path(&self, path: &str) -> PathBuf {
        self.outside("root").join(path)
    }

    /// The files that llamatrack keeps there.
    pub fn kept(&self) -> Vec<PathBuf> {
        let files = walkdir::WalkDir::new(self.path("home/pi/.cache/llamatrack-target/kept")).sort_by_file_name();
        files.into_iter().flatten().filter(|file| file.file_type().is_file()).map(|file| file.into_path()).collect()
    }

    /// The ssh command that reaches it.
    pub fn ssh(&self) -> String {
        format!("ssh -F {}", self.outside("ssh_config").display())
    }

    /// `line` is llamatrack's, and gets `--on`.
    pub fn command(&self, project: &Project, line: &str) -> Command {
        let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
        if self.is_android {
            // The adb server of this machine lives in its network too.
            let inside = format!("--net={} {}", self.outside("net").display(), env!("CARGO_BIN_EXE_llamatrack"));
            return project.command_of(Path::new("nsenter"), &format!("{inside} {name} --on adb {rest}"));
        }
        let mut command = project.command(&format!("{name} --on ssh://pi@garage {rest}"));
        command.env("LLAMATRACK_SSH", self.ssh());
        command
    }

    pub fn run(&self, project: &Project, line: &str) -> Outcome {
        Outcome::from(&mut self.command(project, line))
    }

    /// The pid and the command line of each process in its network.
    fn in_network(&self) -> Vec<(String, String)> {
        let network = fs::read_link(format!("/proc/{}/ns/net", self.namespaces.id())).unwrap();
        let describe = |process: fs::DirEntry| {
            let line = fs::read(process.path().join("cmdline")).ok()?;
            let is_inside = fs::read_link(process.path().join("ns/net")).ok()? == network;
            is_inside.then(|| {
                (process.file_name().into_string().unwrap(), String::from_utf8_lossy(&line).replace('\0', " "))
            })
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
    }

    /// The command lines of all that runs there besides the machine itself.
    pub fn processes(&self) -> Vec<String> {
        let is_its_own = |line: &str| ["boot.sh", "sshd", "adbd", "fork-server"].iter().any(|own| line.contains(own));
        self.in_network()
            .into_iter()
            .map(|(_, line)| line)
            .filter(|line| !line.is_empty() && !is_its_own(line))
            .collect()
    }

    /// Sends `signal` to what carries each of ssh's connections, and says whether there was any.
    pub fn signal_links(&self, signal: &str) -> bool {
        let links = self.in_network().into_iter().filter(|(_, line)| line.starts_with("busybox nc"));
        let pids = Vec::from_iter(links.map(|(pid, _)| pid));
        !pids.is_empty() && Command::new("kill").arg(signal).args(pids).output().unwrap().status.success()
    }

    /// The index of the one commit that a bisect names.
    #[track_caller]
    pub fn culprit(&self, project: &Project, flags: &str) -> usize {
        culprit_in(project, self.run(project, &format!("bisect --good @0 --json {flags}")))
    }
}

#[track_caller]
pub fn culprit_in(project: &Project, outcome: Outcome) -> usize {
    let found = outcome.expect(0).json();
    assert_eq!(found["culprits"].as_array().unwrap().len(), 1, "{found}");
    assert_eq!(found["culprits"][0]["commits"].as_array().unwrap().len(), 1, "{found}");
    project.index_of(found["culprits"][0]["commits"][0].as_str().unwrap())
}

pub fn figures(project: &Project, column: &str) -> Vec<f64> {
    project
        .column(column)
        .iter()
        .map(|cell| cell.parse().unwrap_or_else(|_| panic!("no {column}: {}", project.logs())))
        .collect()
}

impl Drop for Garage {
    fn drop(&mut self) {
        self.signal_links("-KILL");
        let _ = self.namespaces.kill();
        let _ = self.namespaces.wait();
    }
}
