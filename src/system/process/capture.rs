//! Drains a pipe, keeping its start and its end.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::mpsc::Sender;

/// Bytes kept from each end of a stream for parsing.
const KEPT: usize = 2 << 20;
/// Bytes from each end that go into a log.
const LOGGED: usize = 128 << 10;

/// The output of one stream, without its middle if it is very long.
#[derive(Debug, Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub fn drain(mut pipe: impl Read) -> Self {
        let mut capture = Self::default();
        // A pipe that fails has ended; what came before is still evidence.
        let _ = io::copy(&mut pipe, &mut capture);
        capture
    }

    pub fn was_cut(&self) -> bool {
        self.total > 2 * KEPT as u64
    }

    pub fn text(&self) -> String {
        self.ends(KEPT)
    }

    pub fn excerpt(&self) -> String {
        self.ends(LOGGED)
    }

    fn ends(&self, each: usize) -> String {
        let (front, back) = self.tail.as_slices();
        let bytes = [&self.head[..], front, back].concat();
        if self.total <= 2 * each as u64 {
            return String::from_utf8_lossy(&bytes).into_owned();
        }
        let head = String::from_utf8_lossy(&bytes[..each]);
        let tail = String::from_utf8_lossy(&bytes[bytes.len() - each..]);
        // Half a line could hold half a number.
        let head = head.rsplit_once('\n').map_or(&*head, |(whole, _)| whole);
        let tail = tail.split_once('\n').map_or(&*tail, |(_, whole)| whole);
        format!("{head}\n[about {} bytes left out]\n{tail}", self.total - 2 * each as u64)
    }
}

/// A pipe that also passes on the last line of each piece that is read from it.
pub struct Echo<R> {
    pub pipe: R,
    pub lines: Option<Sender<String>>,
}

impl<R: Read> Read for Echo<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.pipe.read(buffer)?;
        if let Some(lines) = &self.lines
            && let Some(line) = String::from_utf8_lossy(&buffer[..count]).lines().last()
        {
            // A listener that has gone needs no more.
            let _ = lines.send(line.to_owned());
        }
        Ok(count)
    }
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(KEPT));
        self.total += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_whole_lines_from_both_ends() {
        let flood = format!("first\n{}last\n", "value 12345\n".repeat(500_000));
        let capture = Capture::drain(flood.as_bytes());
        let text = capture.text();
        let others: Vec<&str> = text.lines().filter(|line| *line != "value 12345").collect();
        assert!(capture.was_cut() && text.len() < 2 * KEPT + 100);
        assert!(matches!(others[..], ["first", gap, "last"] if gap.ends_with("bytes left out]")), "{others:?}");
    }
}
