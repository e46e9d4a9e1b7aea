//! What stands in on Windows for the pair of sockets between llamatrack and a launcher.
//!
//! A child can be given only its three standard handles, and two of them are the job's. So the launcher
//! writes to a pipe that it has as its standard input, and reads from a loopback connection. It cannot
//! write to that connection too, because Windows resets it when the launcher ends, and drops what is unread.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::process::{Child, Command};
use std::time::Duration;

const PORT_VARIABLE: &str = "LLAMATRACK_LIFELINE";

/// One end of a two-way link.
pub struct Socket {
    to_launcher: TcpStream,
    from_launcher: File,
    is_launchers: bool,
}

/// Starts the command, and waits for it to connect.
pub fn spawn_with_socket(mut command: Command) -> io::Result<(Child, Socket)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let (ours, theirs) = io::pipe()?;
    let mut child = command.env(PORT_VARIABLE, listener.local_addr()?.port().to_string()).stdin(theirs).spawn()?;
    let to_launcher = loop {
        let has_ended = child.try_wait()?.is_some();
        match listener.accept() {
            Ok((stream, _)) => break stream,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !has_ended => {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(error) => return Err(error),
        }
    };
    to_launcher.set_nonblocking(false)?;
    Ok((child, Socket { to_launcher, from_launcher: OwnedHandle::from(ours).into(), is_launchers: false }))
}

pub fn inherited_socket() -> io::Result<Socket> {
    let port = std::env::var(PORT_VARIABLE).ok().and_then(|port| port.parse::<u16>().ok());
    Ok(Socket {
        to_launcher: TcpStream::connect((Ipv4Addr::LOCALHOST, port.ok_or(io::ErrorKind::NotFound)?))?,
        from_launcher: io::stdin().as_handle().try_clone_to_owned()?.into(),
        is_launchers: true,
    })
}

impl Socket {
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { to_launcher: self.to_launcher.try_clone()?, from_launcher: self.from_launcher.try_clone()?, ..*self })
    }

    /// A pipe has no time limit. Only runs in lockstep need one, and those are for Linux.
    pub fn set_read_timeout(&self, _limit: Option<Duration>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Closes the way to the launcher. The way back closes when the launcher ends.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.to_launcher.shutdown(how)
    }
}

impl Read for &Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.is_launchers { (&self.to_launcher).read(bytes) } else { (&self.from_launcher).read(bytes) }
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_launchers { (&self.from_launcher).write(bytes) } else { (&self.to_launcher).write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&*self).read(bytes)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
