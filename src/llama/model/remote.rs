//! A file on Hugging Face, of which only the parts that are read are fetched.

use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::{CONTENT_RANGE, RANGE};

use super::hub::Hub;

/// Each request is as long as all before it, within these limits. Most files of a split model need only the first.
const FIRST_REQUEST: u64 = 1 << 16;
const LONGEST_REQUEST: u64 = 4 << 20;
const TRIES: u32 = 3;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(1);

/// Reads a file by range requests.
pub struct RemoteFile {
    hub: Hub,
    /// From the hub's root.
    path: String,
    pub length: u64,
    position: u64,
    /// The answer that goes on from `position`.
    body: Option<Response>,
}

impl RemoteFile {
    pub fn open(hub: &Hub, path: String) -> Result<Self> {
        let mut file = Self { hub: hub.clone(), path, length: 0, position: 0, body: None };
        file.with_retries(Self::request)?;
        Ok(file)
    }

    /// A refusal is final, and any other trouble may pass.
    fn with_retries<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let is_refusal = |error: &anyhow::Error| {
            let status = error.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::status);
            status.is_some_and(|status| status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS)
        };
        for _ in 1..TRIES {
            match attempt(self) {
                Err(error) if !is_refusal(&error) => self.body = None,
                outcome => return outcome,
            }
            std::thread::sleep(PAUSE_BETWEEN_TRIES);
        }
        attempt(self)
    }

    fn request(&mut self) -> Result<()> {
        let start = self.position;
        let last = start + start.clamp(FIRST_REQUEST, LONGEST_REQUEST) - 1;
        let sent = self.hub.get(&self.path).header(RANGE, format!("bytes={start}-{last}")).send();
        // The address that the hub redirects to is signed.
        let mut response = sent.and_then(Response::error_for_status).map_err(reqwest::Error::without_url)?;
        if response.status() == StatusCode::PARTIAL_CONTENT {
            let range = response.headers().get(CONTENT_RANGE).and_then(|value| value.to_str().ok());
            let length = range.and_then(|range| range.strip_prefix(&format!("bytes {start}-"))?.split_once('/'));
            self.length =
                length.and_then(|(_, length)| length.parse().ok()).context("the server sent another range")?;
        } else {
            // A mirror that knows no ranges sends the whole file, which is dropped after the header.
            self.length = response.content_length().context("the server did not give the file's length")?;
            ensure!(io::copy(&mut response.by_ref().take(start), &mut io::sink())? == start, "the answer ended early");
        }
        self.body = Some(response);
        Ok(())
    }

    fn read_body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.as_mut().map_or(Ok(0), |body| body.read(buffer))
    }
}

impl Read for RemoteFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() || self.position >= self.length {
            return Ok(0);
        }
        // An answer that has ended or broken off is followed by another.
        let mut count = self.read_body(buffer).unwrap_or(0);
        if count == 0 {
            let next = self.with_retries(|file| {
                file.request()?;
                match file.read_body(buffer)? {
                    0 => bail!("the answer ended early"),
                    count => Ok(count),
                }
            });
            count = next.map_err(|error| io::Error::other(format!("the download failed: {error:#}")))?;
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for RemoteFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.length.saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        self.body = None;
        Ok(self.position)
    }
}
