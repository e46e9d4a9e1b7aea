//! What `--on` names, and the command that opens a shell there.

use std::fmt;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::record::split_words;

const SSH_VARIABLE: &str = "LLAMATRACK_SSH";
/// These come after the user's own options, and ssh keeps the first value that it is given.
const SSH_OPTIONS: &[&str] = &[
    "ConnectTimeout=20",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    "RemoteCommand=none",
    // A measured program must not be able to use the user's keys or screen.
    "ForwardAgent=no",
    "ForwardX11=no",
];

/// Where a target is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// The host may have `USER@` in front.
    Ssh { host: String, port: Option<u16> },
    /// With no serial number, it is the device that adb takes by itself.
    Adb { serial: Option<String> },
}

/// The loopback port that a server listens on, and the one on this machine that leads to it.
#[derive(Clone, Copy)]
pub struct Ports {
    pub served: u16,
    pub reached: u16,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            !name.is_empty() && !name.starts_with('-') && !name.contains(|c: char| c.is_whitespace() || c == '/')
        };
        let of_ssh = |place: &str| {
            let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
                Some((host, port)) => (host, Some(port.parse().ok()?)),
                None => (place, None),
            };
            let is_whole = is_name(host) && host.split('@').all(is_name);
            is_whole.then(|| Self::Ssh { host: host.to_owned(), port })
        };
        let address = match text.split_once(':') {
            None if text == "adb" => Some(Self::Adb { serial: None }),
            Some(("adb", serial)) if is_name(serial) => Some(Self::Adb { serial: Some(serial.to_owned()) }),
            Some(("ssh", rest)) => rest.trim_end_matches('/').strip_prefix("//").and_then(of_ssh),
            _ => None,
        };
        address.ok_or("expected ssh://[USER@]HOST[:PORT], adb or adb:SERIAL".into())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssh { host, port: None } => write!(f, "ssh://{host}"),
            Self::Ssh { host, port: Some(port) } => write!(f, "ssh://{host}:{port}"),
            Self::Adb { serial: None } => write!(f, "adb"),
            Self::Adb { serial: Some(serial) } => write!(f, "adb:{serial}"),
        }
    }
}

impl Address {
    /// The user's `adb` for this device, or `None` for a target of ssh.
    pub(super) fn adb(&self) -> Option<Command> {
        let Self::Adb { serial } = self else { return None };
        let mut command = Command::new("adb");
        command.args(serial.iter().flat_map(|serial| ["-s", serial]));
        Some(command)
    }

    /// Starts a shell there that reads its script from us, and has `id` as its argument. ssh also forwards `ports`.
    pub(super) fn shell(&self, id: &str, ports: Option<Ports>) -> Result<Command> {
        // Any login shell reads these words alike.
        let far_command = format!("exec sh -s {id}");
        let Self::Ssh { host, port } = self else {
            let mut command = self.adb().context("it is no address of adb")?;
            command.args(["shell", "-T", &far_command]);
            return Ok(command);
        };
        let chosen = std::env::var(SSH_VARIABLE).unwrap_or_default();
        let words = split_words(&chosen).with_context(|| format!("{SSH_VARIABLE} has a quote that is not closed"))?;
        let mut command = Command::new(words.first().map_or("ssh", String::as_str));
        command.args(words.iter().skip(1)).arg("-T").args(SSH_OPTIONS.iter().flat_map(|option| ["-o", option]));
        command.args(port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
        match ports {
            Some(Ports { served, reached }) => command.args([
                "-o",
                "ExitOnForwardFailure=yes",
                "-L",
                &format!("127.0.0.1:{reached}:127.0.0.1:{served}"),
            ]),
            // Those of the user's config would be taken twice once there is a tunnel.
            None => command.args(["-o", "ClearAllForwardings=yes"]),
        };
        command.args(["--", &host.replace(['[', ']'], ""), &far_command]);
        Ok(command)
    }

    /// What to try when there is no connection.
    pub(super) fn hint(&self) -> String {
        match self {
            Self::Ssh { .. } => format!("see that `ssh {self} sh` works; {SSH_VARIABLE} can give ssh further options"),
            Self::Adb { .. } => {
                "see that `adb devices` lists it, with Android 7 or later; adb:SERIAL chooses one".into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_reads_back_as_it_was_written_and_is_never_an_option() {
        for text in ["ssh://garage", "ssh://pi@garage:2222", "ssh://[::1]", "ssh://me@[::1]:22", "adb", "adb:a:5555"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in ["garage", "ssh:a", "ssh://", "ssh://-v", "ssh://a@-v", "ssh://a:b", "ssh://a/b", "adb:", "adb:-d"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
