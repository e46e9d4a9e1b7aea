//! A small copy of this program that stands between llamatrack and each job.
//!
//! A child's peak RSS starts at its parent's, so the parent must be small. And
//! the launcher outlives a `kill -9` of llamatrack: it sees its socket close
//! and kills the job.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use wait4::Wait4;

use super::conduct::Conduct;
use super::confinement;
use super::lockstep::{Pace, Pacer, Progress, Wake};
use super::platform::{self, Socket};
use super::preload::{LINGER, preload};
use super::usage::{Exit, Usage};

/// The launcher's `argv[0]`. It avoids our own name, so that `pkill llamatrack` spares it.
pub const NAME: &str = "lt-launcher";

/// The cores to keep the job on.
pub const CORES_VARIABLE: &str = "LLAMATRACK_CORES";

/// If this is set, the job gets the lowest priority.
pub const IDLE_VARIABLE: &str = "LLAMATRACK_IDLE";
/// If this is set, the job does not exit while one of its threads is still writing.
pub const LINGER_VARIABLE: &str = "LLAMATRACK_LINGER";
const LONG_WAIT: Duration = Duration::from_secs(60);
/// What cannot be killed gets so long to end by itself.
pub const GRACE: Duration = Duration::from_secs(1);

/// What the launcher tells llamatrack when the job has ended.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub exit: Exit,
    pub usage: Usage,
    /// Its processes that could not be killed.
    #[serde(default)]
    pub survivors: Vec<String>,
}

impl Report {
    fn unmeasured(exit: Exit) -> Self {
        Self { exit, usage: Usage::default(), survivors: Vec::new() }
    }
}

/// One line that the launcher sends.
#[derive(Serialize, Deserialize)]
enum Message {
    /// The job's pid.
    Started(u32),
    /// How far the job has come, and its processes.
    TurnEnded(Progress, BTreeSet<u32>),
    Ended(Report),
}

/// What came of waiting for a launcher.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    None,
    /// The job stands still.
    TurnEnded(Progress),
    /// The launcher has hung up.
    Gone,
}

/// llamatrack's end of the socket. Each byte that it sends gives the job a turn, and hanging up kills the job.
pub struct Lifeline {
    socket: BufReader<Socket>,
    /// The part of a line that had come when a wait ran out.
    line: String,
    /// What is left to kill if the launcher is killed.
    processes: BTreeSet<u32>,
    report: Option<Report>,
}

impl Lifeline {
    pub fn spawn(mut launcher: Command) -> io::Result<(Child, Self)> {
        platform::in_own_group(&mut launcher);
        let (child, socket) = platform::spawn_with_socket(launcher)?;
        Ok((
            child,
            Self { socket: BufReader::new(socket), line: String::new(), processes: BTreeSet::new(), report: None },
        ))
    }

    pub fn give_turn(&mut self) {
        // If the launcher has hung up, the next wait shows that.
        let _ = self.socket.get_mut().write_all(&[0]);
    }

    pub fn await_news(&mut self, longest: Duration) -> News {
        let _ = self.socket.get_ref().set_read_timeout(Some(longest));
        loop {
            match self.socket.read_line(&mut self.line) {
                Ok(1..) => {}
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => return News::None,
                _ => return News::Gone,
            }
            match serde_json::from_str(&std::mem::take(&mut self.line)) {
                Ok(Message::Started(pid)) => self.processes = [pid].into(),
                Ok(Message::TurnEnded(progress, processes)) => {
                    self.processes = processes;
                    return News::TurnEnded(progress);
                }
                Ok(Message::Ended(report)) => self.report = Some(report),
                Err(_) => {}
            }
        }
    }

    /// Stops the job if it still runs, and returns once it is gone.
    pub fn finish(mut self) -> Report {
        // This fails only if the launcher has already hung up.
        let _ = self.socket.get_ref().shutdown(Shutdown::Write);
        while self.await_news(LONG_WAIT) != News::Gone {}
        if let Some(report) = self.report {
            return report;
        }
        self.processes.into_iter().for_each(platform::kill_group);
        Report::unmeasured(Exit::NotStarted("its launcher was killed".into()))
    }
}

pub fn main(command: &[OsString]) -> ExitCode {
    let outcome = platform::inherited_socket().and_then(|socket| {
        let report =
            supervise(command, &socket).unwrap_or_else(|error| Report::unmeasured(Exit::NotStarted(error.to_string())));
        send(&socket, &Message::Ended(report))
    });
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn send(mut socket: &Socket, message: &Message) -> io::Result<()> {
    socket.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

fn supervise(command: &[OsString], socket: &Socket) -> io::Result<Report> {
    let (program, args) = command.split_first().ok_or(ErrorKind::InvalidInput)?;
    platform::adopt_orphans(NAME);
    if let Some(cores) = std::env::var(CORES_VARIABLE).ok().and_then(|cores| cores.parse().ok()) {
        platform::stay_on(&cores)?;
    }
    #[cfg(unix)]
    if std::env::var_os(IDLE_VARIABLE).is_some() {
        platform::take_lowest_priority()?;
    }
    confinement::restrict_launcher()?;
    let mut listener = socket.try_clone()?;
    let mut job = Command::new(program);
    job.args(args).env_remove(CORES_VARIABLE).env_remove(Pace::VARIABLE).stdin(Stdio::null());
    confinement::hand_on_variables(&mut job);
    platform::by_fork(platform::in_own_group(&mut job));
    let lingers = std::env::var_os(LINGER_VARIABLE).is_some() && !LINGER.is_empty();
    let _library = lingers.then(|| preload(LINGER, &mut job)).transpose()?;
    let pacer = Pace::inherited().map(|pace| Pacer::new(pace, &mut job)).transpose()?;
    let started = Instant::now();
    let mut child = job.spawn()?;
    let pid = child.id();
    // If llamatrack is already gone, the listener below sees that too.
    let _ = send(socket, &Message::Started(pid));
    let (waker, wakes) = mpsc::channel();
    let turn_giver = waker.clone();
    std::thread::spawn(move || {
        while listener.read_exact(&mut [0]).is_ok() && turn_giver.send(Wake::TurnGiven).is_ok() {}
        platform::kill_group(pid);
        drop(turn_giver);
        give_up_on_survivors(&listener);
    });
    // Reaping comes last: until then the pid cannot be given to a stranger.
    let paced = match pacer {
        Some(pacer) => std::thread::scope(|scope| {
            scope.spawn(|| {
                platform::wait_without_reaping(&mut child);
                waker.send(Wake::JobEnded)
            });
            let paced =
                pacer.follow(&wakes, |progress, stopped| _ = send(socket, &Message::TurnEnded(progress, stopped)));
            platform::kill_group(pid);
            paced
        }),
        None => {
            platform::wait_without_reaping(&mut child);
            Ok((started.elapsed(), Conduct::default()))
        }
    };
    platform::kill_group(pid);
    let ended = child.wait4()?;
    let survivors = platform::kill_orphans();
    let (wall, conduct) = paced?;
    // A shell that is killed together with its child never takes over the child's time.
    let cpu = (ended.rusage.utime + ended.rusage.stime).max(platform::cpu_of_children().unwrap_or_default());
    let usage = Usage { wall, cpu, peak_rss_kb: ended.rusage.maxrss / 1024, conduct };
    Ok(Report { exit: platform::exit_of(ended.status), usage, survivors })
}

/// Ends the launcher if that is still waiting for a job which it may not kill.
fn give_up_on_survivors(socket: &Socket) {
    std::thread::sleep(GRACE);
    let survivors = platform::survivors();
    if !survivors.is_empty() {
        let _ = send(socket, &Message::Ended(Report { survivors, ..Report::unmeasured(platform::KILLED) }));
        std::process::exit(1);
    }
}
