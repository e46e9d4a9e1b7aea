//! Linux and macOS.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata, OpenOptions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::SystemTime;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

pub use std::os::unix::fs::symlink;
pub use std::os::unix::net::UnixStream as Socket;

use super::procfs::IS_LINUX;
use crate::system::process::cores::Cores;
use crate::system::process::usage::Exit;

/// How a job ends that we have stopped.
pub const KILLED: Exit = Exit::Signal(Signal::KILL.as_raw());
/// The signal that a stopped process gets when it may go on.
pub const CONTINUE_SIGNAL: Option<i32> = Some(Signal::CONT.as_raw());
/// Where the loader looks first for shared libraries.
pub const LIBRARY_PATH: &str = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// A path to this program. On Linux it stays valid when the file is replaced during a long sweep.
pub fn own_path() -> io::Result<PathBuf> {
    if IS_LINUX {
        Ok(Path::new("/proc").join(fs::read_link("/proc/self")?).join("exe"))
    } else {
        std::env::current_exe()
    }
}

/// The llamatrack `program`, started under another name.
pub fn command_as(program: &Path, name: &str) -> Command {
    let mut command = Command::new(program);
    command.arg0(name);
    command
}

/// The name that this program was started under, and the arguments after it.
pub fn role(args: &[OsString]) -> Option<(&str, &[OsString])> {
    Some((Path::new(args.first()?).file_name()?.to_str()?, &args[1..]))
}

/// Makes `program` available as `path`.
pub fn link_program(program: &Path, path: &Path) -> io::Result<()> {
    symlink(program, path)
}

pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Has the command started by `fork`, which std does when asked to set a group id. A forked
/// child's peak RSS starts at our heap; one from `posix_spawn` also at all the code we have run.
pub fn by_fork(command: &mut Command) -> &mut Command {
    command.gid(process::getegid().as_raw())
}

/// Starts the command with one end of a new socket as its standard input, and returns the other.
pub fn spawn_with_socket(mut command: Command) -> io::Result<(Child, Socket)> {
    let (ours, theirs) = Socket::pair()?;
    Ok((command.stdin(OwnedFd::from(theirs)).spawn()?, ours))
}

pub fn inherited_socket() -> io::Result<Socket> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn pid_of(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

/// Kills a process and the group that it started. Either may be gone already.
pub fn kill_group(pid: u32) {
    if let Some(pid) = pid_of(pid) {
        let _ = process::kill_process_group(pid, Signal::KILL);
        let _ = process::kill_process(pid, Signal::KILL);
    }
}

pub fn wait_without_reaping(child: &mut Child) {
    if let Some(pid) = pid_of(child.id()) {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        while matches!(process::waitid(WaitId::Pid(pid), options), Err(Errno::INTR)) {}
    }
}

/// On Linux, makes descendants that leave their group (daemons) our children
/// when their parent ends, and shows this process as `name`.
pub fn adopt_orphans(name: &str) {
    #[cfg(target_os = "linux")]
    {
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let _ = std::ffi::CString::new(name).map(|name| rustix::thread::set_name(&name));
    }
    #[cfg(not(target_os = "linux"))]
    let _ = name;
}

fn all_processes() -> Option<sysinfo::System> {
    let mut system = sysinfo::System::new().ok()?;
    let nothing = sysinfo::ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::All, true, nothing);
    Some(system)
}

fn is_out_of_reach(process: &sysinfo::Process) -> bool {
    pid_of(process.pid().as_u32()).is_some_and(|pid| process::test_kill_process(pid) == Err(Errno::PERM))
}

/// The name and pid of each descendant that still runs, and has become a user whom we may not signal.
pub fn survivors() -> Vec<String> {
    let Some(system) = all_processes() else { return Vec::new() };
    let (mut parents, mut found) = (vec![sysinfo::Pid::from_u32(std::process::id())], Vec::new());
    while let Some(parent) = parents.pop() {
        for child in system.processes().values().filter(|process| process.parent() == Some(parent)) {
            parents.push(child.pid());
            if is_out_of_reach(child) && child.status() != sysinfo::ProcessStatus::Zombie {
                found.push(format!("{} (pid {})", child.name().display(), child.pid()));
            }
        }
    }
    found
}

/// Kills and reaps every child of this process, and theirs in turn. It returns the `survivors`.
pub fn kill_orphans() -> Vec<String> {
    while let Ok(reaped) = process::wait(process::WaitOptions::NOHANG) {
        if reaped.is_some() {
            continue;
        }
        let Some(system) = all_processes() else { break };
        let us = sysinfo::Pid::from_u32(std::process::id());
        let children = Vec::from_iter(system.processes().values().filter(|process| process.parent() == Some(us)));
        children.iter().for_each(|child| kill_group(child.pid().as_u32()));
        // Waiting for children that have changed their user might never end.
        if children.iter().all(|child| is_out_of_reach(child)) {
            return survivors();
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    Vec::new()
}

/// The cores that this process may use, where the system lets it choose among them.
pub fn allowed_cores() -> Option<Cores> {
    #[cfg(target_os = "linux")]
    return rustix::thread::sched_getaffinity(None)
        .ok()
        .map(|set| Cores((0..rustix::thread::CpuSet::MAX_CPU).filter(|core| set.is_set(*core)).collect()));
    #[cfg(not(target_os = "linux"))]
    None
}

/// Keeps this thread, and all that it starts, on `cores`.
pub fn stay_on(cores: &Cores) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let mut set = rustix::thread::CpuSet::new();
        cores.0.iter().for_each(|core| set.set(*core));
        Ok(rustix::thread::sched_setaffinity(None, &set)?)
    }
    #[cfg(not(target_os = "linux"))]
    Err(io::Error::other(format!("this system cannot keep a process on cores {cores}")))
}

/// Lets this thread, and all that it starts, give way to any other program.
pub fn take_lowest_priority() -> io::Result<()> {
    Ok(process::setpriority_process(None, 19)?)
}

/// Each open request is a file. If the limit cannot be raised, requests fail and say so.
pub fn allow_many_files() {
    let limit = process::getrlimit(process::Resource::Nofile);
    let current = limit.maximum.unwrap_or(u64::MAX).min(10_240).max(limit.current.unwrap_or(u64::MAX));
    let _ = process::setrlimit(process::Resource::Nofile, process::Rlimit { current: Some(current), ..limit });
}

pub fn exit_of(status: ExitStatus) -> Exit {
    status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code)
}

pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.permissions().mode() & 0o111 != 0
}

/// When a file last changed in any way. Unlike the time of its content, no program can set this back.
pub fn change_time(metadata: &Metadata) -> impl Ord + use<> {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Sets the time of a file or a folder, even a read-only one.
pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    fs::File::open(path)?.set_modified(time)
}

/// Lets the owner list a folder and change what is in it.
pub fn make_writable(folder: &Path) -> io::Result<()> {
    let mode = folder.metadata()?.permissions().mode();
    if mode & 0o700 == 0o700 {
        return Ok(());
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o700))
}

/// The permissions of a new file, before the umask.
pub(super) fn with_mode(options: &mut OpenOptions, executable: bool) -> &mut OpenOptions {
    options.mode(if executable { 0o777 } else { 0o666 })
}
