//! Windows.

use std::ffi::OsString;
use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Write};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use win32job::{ExtendedLimitInfo, Job};

pub use super::windows_socket::{Socket, inherited_socket, spawn_with_socket};

use crate::system::process::cores::Cores;
use crate::system::process::usage::Exit;

/// How a job ends that we have stopped.
pub const KILLED: Exit = Exit::Code(1);
/// No signal tells a process here that it was suspended.
pub const CONTINUE_SIGNAL: Option<i32> = None;
/// Where the loader looks for shared libraries that are not beside the program.
pub const LIBRARY_PATH: &str = "PATH";
/// Also keeps the console's Ctrl-C from the process.
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const ROLE_FLAG: &str = "--started-as=";

/// In a launcher, its job object. That is never closed before the launcher ends.
static FAMILY: OnceLock<Family> = OnceLock::new();

/// A launcher and all that it has started.
struct Family {
    job: Job,
    /// What the launcher had used before it started anything.
    own_cpu: Duration,
    /// What all had used when the child was stopped. `taskkill` joins the job object too, and must not count.
    cpu_when_stopped: OnceLock<Duration>,
}

fn cpu_of(job: &Job) -> Option<Duration> {
    job.query_basic_and_io_accounting_info().ok().map(|used| used.total_user_time + used.total_kernel_time)
}

/// This program under another name. A process cannot be given one, so it is told in a flag.
pub fn command_as(program: &Path, name: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(format!("{ROLE_FLAG}{name}"));
    command
}

pub fn own_path() -> io::Result<std::path::PathBuf> {
    std::env::current_exe()
}

/// The name that this program was started under, and the arguments after it.
pub fn role(args: &[OsString]) -> Option<(&str, &[OsString])> {
    let told = args.get(1).and_then(|flag| Some((flag.to_str()?.strip_prefix(ROLE_FLAG)?, &args[2..])));
    told.or_else(|| Some((Path::new(args.first()?).file_stem()?.to_str()?, &args[1..])))
}

/// Makes `program` available as `path`. A symbolic link would need a privilege.
pub fn link_program(program: &Path, path: &Path) -> io::Result<()> {
    fs::copy(program, path.with_extension("exe")).map(drop)
}

/// As git does here: a plain file that holds the target's name.
pub fn symlink(target: &Path, link: impl AsRef<Path>) -> io::Result<()> {
    fs::File::create_new(link)?.write_all(target.as_os_str().as_encoded_bytes())
}

pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

/// A new process shares no memory with its parent here.
pub fn by_fork(command: &mut Command) -> &mut Command {
    command
}

/// Kills the launcher's child if it still runs. Its descendants go when the launcher ends.
pub fn kill_group(pid: u32) {
    if let Some(family) = FAMILY.get() {
        if family.job.query_process_id_list().is_ok_and(|alive| !alive.contains(&(pid as usize))) {
            return;
        }
        family.cpu_when_stopped.get_or_init(|| cpu_of(&family.job).unwrap_or_default());
    }
    let _ = Command::new("taskkill").args(["/F", "/PID", &pid.to_string()]).output();
}

/// The CPU time of all that the launcher has started. A process's own time leaves out its children's here.
pub fn cpu_of_children() -> Option<Duration> {
    let family = FAMILY.get()?;
    let cpu = family.cpu_when_stopped.get().copied().or_else(|| cpu_of(&family.job))?;
    Some(cpu.saturating_sub(family.own_cpu))
}

/// A process keeps its number for as long as a handle to it is open.
pub fn wait_without_reaping(child: &mut Child) {
    let _ = child.wait();
}

/// Puts this process in a job object, which kills all that it has started when it ends.
pub fn adopt_orphans(_name: &str) {
    if let Ok(job) = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())
        && job.assign_current_process().is_ok()
    {
        let own_cpu = cpu_of(&job).unwrap_or_default();
        FAMILY.get_or_init(|| Family { job, own_cpu, cpu_when_stopped: OnceLock::new() });
    }
}

/// The job object does this when the launcher ends.
pub fn kill_orphans() -> Vec<String> {
    Vec::new()
}

/// Nothing outlives the job object.
pub fn survivors() -> Vec<String> {
    Vec::new()
}

pub fn allowed_cores() -> Option<Cores> {
    None
}

pub fn stay_on(cores: &Cores) -> io::Result<()> {
    Err(io::Error::other(format!("this system cannot keep a process on cores {cores}")))
}

/// Sockets have no low limit here.
pub fn allow_many_files() {}

/// A killed process has whatever code its killer chose, and Wine's `taskkill` chooses 0.
pub fn exit_of(status: ExitStatus) -> Exit {
    let was_stopped = FAMILY.get().is_some_and(|family| family.cpu_when_stopped.get().is_some());
    if was_stopped { KILLED } else { Exit::Code(status.code().unwrap_or(-1)) }
}

/// git's paths are UTF-8 here.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or("\u{fffd}"))
}

/// A file's name says whether it can be run, and callers have chosen that.
pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.is_file()
}

/// When a file was last written, which is the nearest that stable Rust tells here.
pub fn change_time(metadata: &Metadata) -> impl Ord + use<> {
    metadata.last_write_time()
}

/// Sets the time of a file or a folder, even a read-only one.
pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
    /// Without this, a folder cannot be opened.
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    let mut options = OpenOptions::new();
    options.access_mode(FILE_WRITE_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    options.open(path)?.set_modified(time)
}

/// A folder's read-only mark protects nothing in it here.
pub fn make_writable(_folder: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn with_mode(options: &mut OpenOptions, _executable: bool) -> &mut OpenOptions {
    options
}
