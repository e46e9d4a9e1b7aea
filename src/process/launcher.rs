//! A small copy of this program that stands between llamatrack and each job.
//!
//! A child's peak RSS starts at its parent's, so the parent must be small. And
//! the launcher outlives a `kill -9` of llamatrack: it sees its socket close
//! and kills the job.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use wait4::Wait4;

use super::platform::{self, Socket};
use super::usage::{Exit, Usage};

/// The launcher's `argv[0]`. It avoids our own name, so that `pkill llamatrack` spares it.
pub const NAME: &str = "lt-launcher";

/// The cores to keep the job on.
pub const CORES_VARIABLE: &str = "LLAMATRACK_CORES";

/// What the launcher tells llamatrack when the job has ended.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub exit: Exit,
    pub usage: Usage,
}

/// llamatrack's end of the socket. The launcher sends the job's pid, then a `Report`.
pub struct Lifeline(Socket);

impl Lifeline {
    pub fn spawn(mut launcher: Command) -> io::Result<(Child, Self)> {
        platform::in_own_group(&mut launcher);
        platform::spawn_with_socket(launcher).map(|(child, socket)| (child, Self(socket)))
    }

    /// Stops the job if it still runs, and returns once it is gone.
    pub fn finish(self) -> Report {
        // This fails only if the launcher has already hung up.
        let _ = self.0.shutdown(Shutdown::Write);
        let lines: Vec<String> = BufReader::new(&self.0).lines().map_while(Result::ok).collect();
        if let Some(report) = lines.last().and_then(|line| serde_json::from_str(line).ok()) {
            return report;
        }
        if let Some(pid) = lines.first().and_then(|line| line.parse().ok()) {
            platform::kill_group(pid);
        }
        Report { exit: Exit::NotStarted("its launcher was killed".into()), usage: Usage::default() }
    }
}

pub fn main(command: &[OsString]) -> ExitCode {
    let outcome = platform::inherited_socket().and_then(|mut socket| {
        let report = supervise(command, &socket)
            .unwrap_or_else(|error| Report { exit: Exit::NotStarted(error.to_string()), usage: Usage::default() });
        writeln!(socket, "{}", serde_json::to_string(&report)?)
    });
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn supervise(command: &[OsString], mut socket: &Socket) -> io::Result<Report> {
    let (program, args) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    platform::adopt_orphans(NAME);
    if let Some(cores) = std::env::var(CORES_VARIABLE).ok().and_then(|cores| cores.parse().ok()) {
        platform::stay_on(&cores)?;
    }
    let mut listener = socket.try_clone()?;
    let mut job = Command::new(program);
    platform::by_fork(platform::in_own_group(job.args(args).env_remove(CORES_VARIABLE).stdin(Stdio::null())));
    let started = Instant::now();
    let mut child = job.spawn()?;
    let pid = child.id();
    // If llamatrack is already gone, the listener below sees that too.
    let _ = writeln!(socket, "{pid}");
    std::thread::spawn(move || {
        let _ = listener.read(&mut [0]);
        platform::kill_group(pid);
    });
    // Reaping comes last: until then the pid cannot be given to a stranger.
    platform::wait_without_reaping(&mut child);
    let wall = started.elapsed();
    platform::kill_group(pid);
    let ended = child.wait4()?;
    platform::kill_orphans();
    // A shell that is killed together with its child never takes over the child's time.
    let cpu = (ended.rusage.utime + ended.rusage.stime).max(platform::cpu_of_children().unwrap_or_default());
    let usage = Usage { wall, cpu, peak_rss_kb: ended.rusage.maxrss / 1024 };
    Ok(Report { exit: platform::exit_of(ended.status), usage })
}
