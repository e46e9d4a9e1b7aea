//! Downloads one file, from where an earlier command stopped.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use reqwest::Url;

use super::{Client, Failure, RemoteFile};
use crate::system::files::{require_room, sha256};

const PROGRESS_EVERY: Duration = Duration::from_secs(5);
const CHUNK: usize = 1 << 16;

/// The download of one address into one file.
pub struct Download<'a> {
    /// What the user is told that it is.
    pub name: &'a str,
    pub url: Url,
    /// Whatever it holds is taken for the start of the file.
    pub path: &'a Path,
    pub size: Option<u64>,
    /// In hexadecimal digits.
    pub sha256: Option<&'a str>,
}

impl Download<'_> {
    /// Makes the file whole, and checks it against its size and digest.
    pub fn run(&self, client: &Client<'_>) -> Result<()> {
        let was_resumed = self.complete(client)?;
        if self.has_its_digest(client)? {
            return Ok(());
        }
        fs::remove_file(self.path)?;
        // The fault may lie in the part that an earlier try left.
        if was_resumed {
            self.complete(client)?;
            if self.has_its_digest(client)? {
                return Ok(());
            }
            fs::remove_file(self.path)?;
        }
        bail!(Failure::Damage("it does not match the digest that is given for it".into()))
    }

    /// Returns whether the file was put together from several parts.
    fn complete(&self, client: &Client<'_>) -> Result<bool> {
        let cannot_write = || format!("cannot write {}", self.path.display());
        let mut file = File::options().append(true).create(true).open(self.path).with_context(cannot_write)?;
        let mut start = file.metadata()?.len();
        if self.size.is_none_or(|size| start > size) {
            File::create(self.path).with_context(cannot_write)?;
            start = 0;
        }
        require_room(self.path, self.size.unwrap_or_default() - start)?;
        let mut remote = RemoteFile::rest(client, self.url.clone(), start, self.size);
        let mut chunk = vec![0; CHUNK];
        let started = Instant::now();
        let (mut last_said, mut answers_said) = (started, 0);
        loop {
            let before = remote.position;
            match remote.receive(&mut chunk)? {
                0 => return Ok(start > 0 || remote.answers > 1),
                count => file.write_all(&chunk[..count]).with_context(cannot_write)?,
            }
            if remote.answers > answers_said {
                answers_said = remote.answers;
                (client.say)(&self.beginning(before));
            }
            if let Some(size) = remote.length.filter(|_| last_said.elapsed() >= PROGRESS_EVERY) {
                last_said = Instant::now();
                let bytes_per_s = (remote.position - start) as f64 / started.elapsed().as_secs_f64();
                (client.say)(&format!("  {}: {}", self.name, progress(remote.position, size, bytes_per_s)));
            }
        }
    }

    fn beginning(&self, position: u64) -> String {
        let size = self.size.map_or("unknown size".into(), shown);
        match position {
            0 => format!("downloading {} ({size})", self.name),
            _ => format!("resuming {} at {} of {size}", self.name, shown(position)),
        }
    }

    fn has_its_digest(&self, client: &Client<'_>) -> Result<bool> {
        let Some(expected) = self.sha256 else { return Ok(true) };
        Ok(sha256(self.path, client.cancel)?.eq_ignore_ascii_case(expected))
    }
}

fn progress(length: u64, size: u64, bytes_per_s: f64) -> String {
    let left = Duration::from_secs((size.saturating_sub(length) as f64 / bytes_per_s).ceil() as u64);
    let (share, speed) = (100 * length / size.max(1), shown(bytes_per_s as u64));
    format!("{share}% of {} at {speed}/s, about {} left", shown(size), humantime::format_duration(left))
}

fn shown(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_gives_the_share_the_speed_and_the_time_left() {
        assert_eq!(progress(100_000_000, 400_000_000, 4e6), "25% of 400.0 MB at 4.0 MB/s, about 1m 15s left");
    }
}
