//! A file on a server, read as one stream however often the connection breaks.

use std::io::{self, Read, Seek, SeekFrom};

use anyhow::{Result, ensure};
use reqwest::blocking::Response;
use reqwest::header::{CONTENT_RANGE, ETAG};
use reqwest::{StatusCode, Url};

use super::{Client, Failure};

/// Each piece is as long as all before it, within these limits. Most files of a split model need only the first.
const FIRST_PIECE: u64 = 1 << 16;
const LONGEST_PIECE: u64 = 4 << 20;

/// Reads a file by range requests.
pub struct RemoteFile<'a> {
    client: &'a Client<'a>,
    url: Url,
    /// Each request is for a piece, as the reader may not want the rest.
    is_in_pieces: bool,
    /// A server that sends chunks need not tell it.
    pub length: Option<u64>,
    /// It changes with the file's content, if the server gives one.
    pub etag: String,
    pub(super) position: u64,
    /// The answer that goes on from `position`.
    body: Option<Response>,
    /// How many answers have been read from.
    pub(super) answers: usize,
}

impl<'a> RemoteFile<'a> {
    /// Asks for the first piece, which shows that the file is there and how long it is.
    pub fn open(client: &'a Client<'a>, url: Url) -> Result<Self> {
        let mut file = Self { is_in_pieces: true, ..Self::rest(client, url, 0, None) };
        client.with_retries(|| file.request())?;
        Ok(file)
    }

    /// All of the file from `position` on. Nothing is asked for until it is read.
    pub(super) fn rest(client: &'a Client<'a>, url: Url, position: u64, length: Option<u64>) -> Self {
        Self { client, url, is_in_pieces: false, length, etag: String::new(), position, body: None, answers: 0 }
    }

    fn request(&mut self) -> Result<()> {
        let start = self.position;
        let range = if self.is_in_pieces {
            Some(format!("{start}-{}", start.saturating_add(start.clamp(FIRST_PIECE, LONGEST_PIECE) - 1)))
        } else {
            (start > 0).then(|| format!("{start}-"))
        };
        let mut response = self.client.get(&self.url, range.as_deref())?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        self.etag = header(ETAG).to_owned();
        let is_part = response.status() == StatusCode::PARTIAL_CONTENT;
        let length = if is_part {
            let rest = header(CONTENT_RANGE).strip_prefix(&format!("bytes {start}-"));
            let rest = rest.ok_or(Failure::Outage("the server sent another range".into()))?;
            rest.split_once('/').and_then(|(_, length)| length.parse().ok())
        } else {
            response.content_length()
        };
        if let (Some(promised), Some(length)) = (self.length, length) {
            ensure!(length == promised, Failure::Damage(format!("it has {length} bytes, and should have {promised}")));
        }
        self.length = self.length.or(length);
        if !is_part {
            // A mirror that knows no ranges sends the whole file.
            self.pass_over(&mut response, start)?;
        }
        self.body = Some(response);
        self.answers += 1;
        Ok(())
    }

    fn pass_over(&self, response: &mut Response, mut count: u64) -> Result<()> {
        while count > 0 {
            self.client.cancel.check()?;
            let mut piece = response.by_ref().take(count.min(LONGEST_PIECE));
            let passed = io::copy(&mut piece, &mut io::sink()).map_err(Failure::outage)?;
            ensure!(passed > 0, ended_early());
            count -= passed;
        }
        Ok(())
    }

    /// As [`Read::read`], but its error keeps its type.
    pub(super) fn receive(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.client.cancel.check()?;
        let left = self.length.map_or(u64::MAX, |length| length.saturating_sub(self.position));
        let wanted = left.min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let buffer = &mut buffer[..wanted];
        // An answer that has ended or broken off is followed by another. So each gain earns new tries.
        let count = self.read_body(buffer).or_else(|_| {
            self.client.with_retries(|| {
                self.request()?;
                Ok(self.read_body(buffer)?)
            })
        })?;
        self.position += count as u64;
        Ok(count)
    }

    fn read_body(&mut self, buffer: &mut [u8]) -> Result<usize, Failure> {
        let body = self.body.as_mut().ok_or_else(ended_early)?;
        match body.read(buffer).map_err(Failure::outage)? {
            0 if self.length.is_some() => Err(ended_early()),
            count => Ok(count),
        }
    }
}

fn ended_early() -> Failure {
    Failure::Outage("the answer ended early".into())
}

impl Read for RemoteFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive(buffer).map_err(|error| io::Error::other(format!("the download failed: {error:#}")))
    }
}

impl Seek for RemoteFile<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.length.ok_or(io::ErrorKind::NotSeekable)?.saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        self.body = None;
        Ok(self.position)
    }
}
