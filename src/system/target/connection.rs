//! One connection, with `agent.sh` at its far end.

use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wait_timeout::ChildExt;

use super::address::{Address, Ports};
use crate::record::clipped;
use crate::system::process::Cancel;

const AGENT: &str = include_str!("agent.sh");
const PIECE_BYTES: usize = 64 << 10;
const POLL: Duration = Duration::from_millis(50);
/// How long the far end gets to clear up before the connection is cut.
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);

/// The error for a connection that has ended or never began. It says nothing of what was running.
#[derive(Debug)]
pub struct Lost(pub String);

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Lost {}

/// The bytes that follow a request, which must call `receive` for exactly so many.
pub struct Parcel<'a> {
    pub bytes: u64,
    pub source: &'a mut dyn Read,
}

/// `text` as one word of a request.
pub fn quote(text: impl AsRef<str>) -> String {
    format!("'{}'", text.as_ref().replace('\'', r"'\''").replace('\n', "'\"$nl\"'"))
}

pub(super) struct Connection {
    id: String,
    child: Child,
    requests: Option<ChildStdin>,
    /// Lines, and pieces of long ones.
    replies: Receiver<Vec<u8>>,
    /// Gets a message when a job has ended.
    endings: Receiver<()>,
    /// Gives the last line that ssh or adb had to say.
    complaint: Option<JoinHandle<String>>,
}

impl Connection {
    pub fn open(address: &Address, id: &str, ports: Option<Ports>, cancel: &Cancel) -> Result<Self> {
        let mut command = address.shell(id, ports)?;
        // It stays in our process group, where it may ask for a password. If we die, its input ends.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = command.get_program().display().to_string();
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot start `{program}`, which --on {address} needs\nhint: install it"))?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("a link has no pipes")?;
        let (reply, replies) = mpsc::sync_channel(64);
        std::thread::spawn(move || pieces(stdout).try_for_each(|piece| reply.send(piece)));
        let (ending, endings) = mpsc::channel();
        let ended = format!("{id} ended");
        let complaint = std::thread::spawn(move || {
            let mut last = String::new();
            for line in pieces(stderr) {
                match String::from_utf8_lossy(&line).trim() {
                    "" => {}
                    line if line.ends_with(&ended) => _ = ending.send(()),
                    line => last = clipped(line, 300),
                }
            }
            last
        });
        let requests = child.stdin.take();
        let mut connection = Self { id: id.to_owned(), child, requests, replies, endings, complaint: Some(complaint) };
        connection.write(AGENT.as_bytes(), cancel)?;
        // Whatever the login scripts print comes before the first status.
        connection.read_reply(&mut std::io::sink(), cancel)?;
        Ok(connection)
    }

    /// Has `request` run there, writes what it prints to `output`, and says whether it succeeded.
    pub fn exchange(
        &mut self,
        request: &str,
        parcel: Option<Parcel<'_>>,
        output: &mut dyn Write,
        cancel: &Cancel,
    ) -> Result<bool> {
        self.write(format!("{} {request}\n", self.id).as_bytes(), cancel)?;
        if let Some(Parcel { mut bytes, source }) = parcel {
            let mut piece = vec![0; PIECE_BYTES];
            while bytes > 0 {
                let count = source.take(bytes).read(&mut piece)?;
                ensure!(count > 0, "a file grew shorter while it was sent");
                self.write(&piece[..count], cancel)?;
                bytes -= count as u64;
            }
        }
        self.read_reply(output, cancel)
    }

    /// Whether the job ends within `time`.
    pub fn await_ending(&mut self, time: Duration, cancel: &Cancel) -> Result<bool> {
        match self.endings.recv_timeout(time) {
            Err(RecvTimeoutError::Disconnected) => Err(self.loss(cancel)),
            outcome => Ok(outcome.is_ok()),
        }
    }

    fn write(&mut self, bytes: &[u8], cancel: &Cancel) -> Result<()> {
        cancel.check()?;
        let is_written = self.requests.as_mut().is_some_and(|requests| requests.write_all(bytes).is_ok());
        if is_written { Ok(()) } else { Err(self.loss(cancel)) }
    }

    fn read_reply(&mut self, output: &mut dyn Write, cancel: &Cancel) -> Result<bool> {
        let start_of_status = format!("{} ", self.id);
        let mut held = Vec::new();
        loop {
            cancel.check()?;
            let piece = match self.replies.recv_timeout(POLL) {
                Ok(piece) => piece,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Err(self.loss(cancel)),
            };
            if let Some(status) = piece.strip_prefix(start_of_status.as_bytes()).filter(|rest| rest.ends_with(b"\n")) {
                // The line break before the status is the agent's own.
                held.pop();
                output.write_all(&held)?;
                return Ok(status == b"0\n");
            }
            output.write_all(&std::mem::replace(&mut held, piece))?;
        }
    }

    /// The error for a connection that has ended. Ctrl-C reaches ssh too, and is then the cause.
    fn loss(&mut self, cancel: &Cancel) -> anyhow::Error {
        self.close();
        // A proxy that ssh has started may keep the pipe open.
        let _ = cancel.sleep(2 * POLL);
        let said = self.complaint.take().filter(JoinHandle::is_finished).and_then(|thread| thread.join().ok());
        match cancel.check() {
            Ok(()) => Lost(said.filter(|line| !line.is_empty()).unwrap_or("the connection ended".into())).into(),
            Err(cancelled) => cancelled.into(),
        }
    }

    fn close(&mut self) {
        self.requests = None;
        if !matches!(self.child.wait_timeout(TIME_TO_LEAVE), Ok(Some(_))) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

fn pieces(pipe: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut pipe = BufReader::new(pipe);
    std::iter::from_fn(move || {
        let mut piece = Vec::new();
        (pipe.by_ref().take(PIECE_BYTES as u64).read_until(b'\n', &mut piece).ok()? > 0).then_some(piece)
    })
}
