//! Downloads one file, from where an earlier try stopped.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use bytesize::ByteSize;
use reqwest::blocking::Client;
use reqwest::header::{CONTENT_RANGE, RANGE};
use reqwest::redirect::Policy;
use reqwest::{StatusCode, Url};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::package::{Say, Unusable};
use crate::system::process::Cancel;

/// So many tries in a row may bring nothing before the network is given up on.
pub const TRIES: usize = 3;
pub const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// GitHub takes no asset over 2 GiB.
const MOST_BYTES: u64 = 4_000_000_000;
const CHUNK: usize = 1 << 16;

/// One file of a release, as GitHub's API describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asset {
    pub name: String,
    pub size: u64,
    pub browser_download_url: String,
    /// `sha256:` and the digits. Assets from before June 2025 have none.
    #[serde(default)]
    pub digest: Option<String>,
}

/// A client for requests to `url`.
pub fn client(url: &Url, redirects: Policy) -> Result<Client> {
    let mut builder =
        Client::builder().user_agent(concat!("llamatrack/", env!("CARGO_PKG_VERSION"))).timeout(LONGEST_SILENCE);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Reading the system's certificates is slow, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    Ok(builder.redirect(redirects).build()?)
}

/// The download of one asset into one file. It never sends a token.
pub struct Download<'a> {
    pub asset: &'a Asset,
    pub path: &'a Path,
    pub cancel: &'a Cancel,
    pub say: Say<'a>,
}

impl Download<'_> {
    /// Makes the file whole, and checks it against the asset's size and digest.
    pub fn run(&self) -> Result<()> {
        let Asset { name, size, .. } = self.asset;
        if *size > MOST_BYTES {
            bail!(Unusable(format!("{name} is larger than {}", shown(MOST_BYTES))));
        }
        let was_resumed = self.complete()?;
        if self.has_its_digest()? {
            return Ok(());
        }
        fs::remove_file(self.path)?;
        // The fault may lie in the part that an earlier try left.
        if was_resumed {
            self.complete()?;
            if self.has_its_digest()? {
                return Ok(());
            }
            fs::remove_file(self.path)?;
        }
        bail!(Unusable(format!("{name} does not match the digest that GitHub gives for it")))
    }

    fn length(&self) -> u64 {
        self.path.metadata().map_or(0, |metadata| metadata.len())
    }

    /// Returns whether the file was put together from several parts.
    fn complete(&self) -> Result<bool> {
        let Asset { name, size, .. } = self.asset;
        let file = File::options().append(true).create(true).open(self.path);
        file.with_context(|| format!("cannot write {}", self.path.display()))?;
        let mut was_resumed = self.length() > 0;
        let mut furthest = self.length();
        let mut fruitless = 0;
        while self.length() < *size {
            (self.say)(&match self.length() {
                0 => format!("downloading {name} ({})", shown(*size)),
                length => format!("resuming {name} at {} of {}", shown(length), shown(*size)),
            });
            let Some(trouble) = self.receive()? else { break };
            was_resumed = true;
            if self.length() > furthest {
                furthest = self.length();
                fruitless = 0;
                continue;
            }
            fruitless += 1;
            if fruitless == TRIES {
                bail!("cannot download {name}: {trouble:#}\nhint: check the network; the same command carries on");
            }
            self.cancel.sleep(PAUSE_BETWEEN_TRIES)?;
        }
        Ok(was_resumed)
    }

    /// Asks for the rest of the file. It gives the network's trouble, if another try may get further.
    fn receive(&self) -> Result<Option<anyhow::Error>> {
        let Asset { name, size, browser_download_url, .. } = self.asset;
        let url = Url::parse(browser_download_url).map_err(|_| Unusable(format!("{name} has no valid address")))?;
        let mut length = self.length();
        let mut request = client(&url, Policy::default())?.get(url);
        if length > 0 {
            request = request.header(RANGE, format!("bytes={length}-"));
        }
        let mut response = match request.send() {
            Ok(response) => response,
            // The address that GitHub redirects to is signed.
            Err(error) => return Ok(Some(error.without_url().into())),
        };
        let range = response.headers().get(CONTENT_RANGE).and_then(|value| value.to_str().ok());
        let goes_on = range.is_some_and(|range| range.starts_with(&format!("bytes {length}-")));
        match response.status() {
            StatusCode::PARTIAL_CONTENT if goes_on => {}
            StatusCode::OK => {
                File::create(self.path)?;
                length = 0;
            }
            StatusCode::NOT_FOUND | StatusCode::GONE => bail!(Unusable(format!("{name} is listed, but is gone"))),
            status @ (StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE) => {
                File::create(self.path)?;
                return Ok(Some(anyhow!("the server answered {status}")));
            }
            status => return Ok(Some(anyhow!("the server answered {status}"))),
        }
        let mut file = File::options().append(true).open(self.path)?;
        let mut chunk = vec![0; CHUNK];
        let (started, length_at_start) = (Instant::now(), length);
        let mut last_said = started;
        loop {
            self.cancel.check()?;
            let count = match response.read(&mut chunk) {
                Ok(0) if length == *size => return Ok(None),
                Ok(0) => return Ok(Some(anyhow!("it ended after {length} of {size} bytes"))),
                Ok(count) => count,
                Err(error) => return Ok(Some(error.into())),
            };
            length += count as u64;
            if length > *size {
                File::create(self.path)?;
                bail!(Unusable(format!("{name} is longer than the {size} bytes that GitHub gives for it")));
            }
            file.write_all(&chunk[..count]).with_context(|| format!("cannot write {}", self.path.display()))?;
            if last_said.elapsed() >= PROGRESS_EVERY {
                last_said = Instant::now();
                let bytes_per_s = (length - length_at_start) as f64 / started.elapsed().as_secs_f64();
                (self.say)(&format!("  {name}: {}", progress(length, *size, bytes_per_s)));
            }
        }
    }

    fn has_its_digest(&self) -> Result<bool> {
        let Some(expected) = self.asset.digest.as_ref().and_then(|digest| digest.strip_prefix("sha256:")) else {
            return Ok(true);
        };
        let mut file = File::open(self.path)?;
        let mut hasher = Sha256::new();
        let mut chunk = vec![0; CHUNK];
        loop {
            match file.read(&mut chunk)? {
                0 => return Ok(hex::encode(hasher.finalize()).eq_ignore_ascii_case(expected)),
                count => hasher.update(&chunk[..count]),
            }
        }
    }
}

fn progress(length: u64, size: u64, bytes_per_s: f64) -> String {
    let left = Duration::from_secs(((size - length) as f64 / bytes_per_s).ceil() as u64);
    let (share, speed) = (100 * length / size, shown(bytes_per_s as u64));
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
