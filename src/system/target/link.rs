//! A target, and the connection to it that is made again when it breaks.

use std::fmt;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::address::{Address, Ports};
use super::connection::{Connection, Lost, Parcel, quote};
use super::facts::Facts;
use crate::record::clipped;
use crate::system::process::Cancel;

/// A target that has answered once is waited for so long, which is enough for it to start anew.
const LONGEST_ABSENCE: Duration = Duration::from_secs(180);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A piece of work that loses the link so often may itself be the cause.
const MOST_LOSSES: usize = 12;
/// So much of each end of a file there stands for it.
const SAMPLE_BYTES: usize = 256 << 10;

pub struct Target {
    pub address: Address,
    pub facts: Facts,
    /// It marks this command's requests, and its processes there.
    id: String,
    /// It is `None` once it has broken.
    connection: Mutex<Option<Connection>>,
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.facts.name)
    }
}

fn new_id() -> String {
    format!("lt{:032x}", fastrand::u128(..))
}

fn greet(address: &Address, id: &str, cancel: &Cancel) -> Result<(Connection, Facts)> {
    let mut connection = Connection::open(address, id, None, cancel)?;
    let mut text = Vec::new();
    connection.exchange("describe", None, &mut text, cancel)?;
    Ok((connection, Facts::read(&String::from_utf8_lossy(&text))))
}

impl Target {
    pub fn connect(address: &Address, cancel: &Cancel) -> Result<Self> {
        ensure!(cfg!(unix), "--on works from Linux and macOS only\nhint: on Windows, run llamatrack in WSL");
        let id = new_id();
        let (connection, facts) = greet(address, &id, cancel).map_err(|error| match error.downcast::<Lost>() {
            Ok(why) => anyhow!("cannot reach {address}: {why}\nhint: {}", address.hint()),
            Err(error) => error,
        })?;
        Ok(Self { address: address.clone(), facts, id, connection: Mutex::new(Some(connection)) })
    }

    /// Does `work`, and does it again from its start whenever it fails with `Lost`.
    pub fn persist<T>(&self, cancel: &Cancel, say: &dyn Fn(&str), mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut losses = 0;
        loop {
            let Lost(why) = match self.reconnect(cancel).and_then(|()| work()) {
                Err(error) => error.downcast()?,
                outcome => return outcome,
            };
            self.connection.lock().unwrap_or_else(PoisonError::into_inner).take();
            losses += 1;
            ensure!(
                losses < MOST_LOSSES,
                "the link to {self} broke {losses} times in a row: {why}\n\
                 hint: check the network, and whether a run makes {self} crash; the same command carries on from here"
            );
            say(&format!("the link to {self} broke, so what it was doing is done again"));
        }
    }

    fn reconnect(&self, cancel: &Cancel) -> Result<()> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let started = Instant::now();
        while slot.is_none() {
            match greet(&self.address, &self.id, cancel) {
                Ok((connection, facts)) if facts == self.facts => *slot = Some(connection),
                Ok(_) => bail!("{} is no longer the machine that it was\nhint: run the command again", self.address),
                Err(error) => {
                    let Lost(why) = error.downcast()?;
                    ensure!(
                        started.elapsed() < LONGEST_ABSENCE,
                        "the link to {self} broke and cannot be made again: {why}\n\
                         hint: once it is back, the same command carries on from here"
                    );
                    cancel.sleep(started.elapsed().min(LONGEST_PAUSE))?;
                }
            }
        }
        Ok(())
    }

    /// After any error the far end may be in the midst of a request, so the connection is given up.
    fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = work(slot.as_mut().ok_or(Lost("the connection ended".into()))?);
        slot.take_if(|_| outcome.is_err());
        outcome
    }

    /// Has `request` run there, writes what it prints to `output`, and says whether it succeeded.
    pub fn fetch(&self, request: &str, output: &mut dyn Write, cancel: &Cancel) -> Result<bool> {
        self.with_connection(|connection| connection.exchange(request, None, output, cancel))
    }

    /// What `request` prints. It must succeed.
    pub fn ask(&self, request: &str, cancel: &Cancel) -> Result<String> {
        self.send(request, None, cancel)
    }

    /// As `ask`, with bytes for the request to read.
    pub fn send(&self, request: &str, parcel: Option<Parcel<'_>>, cancel: &Cancel) -> Result<String> {
        let mut output = Vec::new();
        let has_succeeded =
            self.with_connection(|connection| connection.exchange(request, parcel, &mut output, cancel))?;
        let output = String::from_utf8_lossy(&output).into_owned();
        ensure!(
            has_succeeded,
            "a step on {self} failed: {}\nhint: see that {} there can be written, and that its disk has room",
            clipped(output.trim().lines().last().unwrap_or(request), 300),
            self.facts.root
        );
        Ok(output)
    }

    /// Whether the job that `start` began ends within `time`.
    pub fn await_ending(&self, time: Duration, cancel: &Cancel) -> Result<bool> {
        self.with_connection(|connection| connection.await_ending(time, cancel))
    }

    /// The whole path of a file there, and its first bytes, its last bytes and its size.
    pub fn sample(&self, path: &Path, cancel: &Cancel) -> Result<Option<(String, Vec<u8>)>> {
        let path = Path::new(&self.facts.home).join(path.strip_prefix("~").unwrap_or(path));
        let path = path.to_string_lossy().into_owned();
        let file = quote(&path);
        let request = format!(
            "[ -f {file} ] && head -c {SAMPLE_BYTES} {file} && tail -c {SAMPLE_BYTES} {file} && \
             ls -nL {file} | {{ read -r _ _ _ _ size _; echo \"$size\"; }}"
        );
        self.persist(cancel, &|_| {}, || {
            let mut sample = Vec::new();
            Ok(self.fetch(&request, &mut sample, cancel)?.then(|| (path.clone(), sample)))
        })
    }
}

/// A port on this machine's loopback that leads to one on the target's. It has a connection of its own.
pub struct Tunnel {
    pub ports: Ports,
    address: Address,
    connection: Connection,
}

impl Tunnel {
    pub fn open(address: &Address, served: u16, cancel: &Cancel) -> Result<Self> {
        let ports = Ports { served, reached: Ports::free()?.reached };
        let connection = Connection::open(address, &new_id(), Some(ports), cancel)?;
        if let Some(mut adb) = address.adb() {
            adb.arg("forward").args([ports.reached, served].map(|port| format!("tcp:{port}")));
            let output = adb.stdin(Stdio::null()).output()?;
            ensure!(output.status.success(), Lost(clipped(&String::from_utf8_lossy(&output.stderr), 300)));
        }
        Ok(Self { ports, address: address.clone(), connection })
    }

    /// Fails with `Lost` unless it has held since it was opened.
    pub fn check(&mut self, cancel: &Cancel) -> Result<()> {
        self.connection.exchange(":", None, &mut std::io::sink(), cancel).map(drop)
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        if let Some(mut adb) = self.address.adb() {
            // It has gone by itself if the device has.
            let _ =
                adb.args(["forward", "--remove", &format!("tcp:{}", self.ports.reached)]).stdin(Stdio::null()).output();
        }
    }
}

impl Ports {
    /// One port of this machine that nothing listens on, for both.
    pub fn free() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("there is no free port on 127.0.0.1")?;
        let port = listener.local_addr()?.port();
        Ok(Self { served: port, reached: port })
    }
}
