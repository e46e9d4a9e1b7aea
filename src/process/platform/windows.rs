//! Windows, with `sh`, make and a compiler from MSYS2. Written from the documentation, and never run.

use std::ffi::OsString;
use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Write};
pub use std::net::TcpStream as Socket;
use std::net::{Ipv4Addr, TcpListener};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, SystemTime};

use win32job::{ExtendedLimitInfo, Job};

use crate::process::cores::Cores;
use crate::process::usage::Exit;

/// How a job ends that we have stopped: this is the code that `taskkill /F` gives it.
pub const KILLED: Exit = Exit::Code(1);
/// No signal tells a process here that it was suspended.
pub const CONTINUE_SIGNAL: Option<i32> = None;
/// Where the loader looks for shared libraries that are not beside the program.
pub const LIBRARY_PATH: &str = "PATH";
/// Also keeps the console's Ctrl-C from the process.
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const ROLE_FLAG: &str = "--started-as=";
const PORT_VARIABLE: &str = "LLAMATRACK_LIFELINE";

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

/// Starts the command, and waits for it to connect over loopback.
pub fn spawn_with_socket(mut command: Command) -> io::Result<(Child, Socket)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let mut child =
        command.env(PORT_VARIABLE, listener.local_addr()?.port().to_string()).stdin(Stdio::null()).spawn()?;
    loop {
        let has_ended = child.try_wait()?.is_some();
        match listener.accept() {
            Ok((socket, _)) => return socket.set_nonblocking(false).map(|()| (child, socket)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !has_ended => {
                std::thread::sleep(Duration::from_millis(1))
            }
            Err(error) => return Err(error),
        }
    }
}

pub fn inherited_socket() -> io::Result<Socket> {
    let port = std::env::var(PORT_VARIABLE).ok().and_then(|port| port.parse::<u16>().ok());
    Socket::connect((Ipv4Addr::LOCALHOST, port.ok_or(io::ErrorKind::NotFound)?))
}

/// Kills a process and its descendants. They may be gone already.
pub fn kill_group(pid: u32) {
    let _ = Command::new("taskkill").args(["/F", "/T", "/PID", &pid.to_string()]).output();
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
        std::mem::forget(job);
    }
}

/// The job object does this when the launcher ends.
pub fn kill_orphans() {}

pub fn allowed_cores() -> Option<Cores> {
    None
}

pub fn stay_on(cores: &Cores) -> io::Result<()> {
    Err(io::Error::other(format!("this system cannot keep a process on cores {cores}")))
}

/// Sockets have no low limit here.
pub fn allow_many_files() {}

pub fn exit_of(status: ExitStatus) -> Exit {
    Exit::Code(status.code().unwrap_or(-1))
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
