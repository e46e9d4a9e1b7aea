//! Appends to the journal file of one command.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use super::backup::copy_whole;
use super::line::{FORMAT, Line};
use crate::record::secrets;
use crate::system::process::platform::replace_file;

/// Disk space held back, so that the run that finds the disk full is still stored.
const RESERVE_BYTES: usize = 256 << 10;

/// The only writer of one journal file.
pub struct Writer {
    pub path: PathBuf,
    file: File,
    length: u64,
    reserve: Option<File>,
}

fn appending() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).append(true);
    options
}

impl Writer {
    pub fn create(folder: &Path) -> Result<Self> {
        let started = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let path = folder.join(format!("{started}-{:08x}.jsonl", fastrand::u32(..)));
        let create = || {
            // The reserve has no name, so its space comes back even after `kill -9`.
            let mut reserve = tempfile::tempfile_in(folder)?;
            // Random bytes do not compress.
            let mut filling = vec![0; RESERVE_BYTES];
            fastrand::fill(&mut filling);
            reserve.write_all(&filling)?;
            let file = appending().create_new(true).open(&path)?;
            let mut writer = Self { path: path.clone(), file, length: 0, reserve: Some(reserve) };
            writer.write(&serde_json::to_string(&Line::LlamatrackJournal(FORMAT))?)?;
            io::Result::Ok(writer)
        };
        create().map_err(|error| {
            anyhow!("cannot write {}: {error}\nhint: free some space, or choose another --out", path.display())
        })
    }

    /// Writes the file again if it was deleted, and says whether it was. The open handle still has its bytes.
    pub fn restore(&mut self) -> Result<bool> {
        // Another command may have put a copy back, so the handle must follow the name.
        if let Ok(file) = appending().open(&self.path)
            && file.metadata()?.len() >= self.length
        {
            self.file = file;
            return Ok(false);
        }
        replace_file(&self.path, |out| Ok(copy_whole(&self.file, out)?))?;
        self.file = appending().open(&self.path)?;
        self.length = self.file.metadata()?.len();
        Ok(true)
    }

    /// Returns once the lines are on the disk.
    pub fn append(&mut self, lines: &[Line]) -> Result<()> {
        let lines: Vec<String> = lines.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
        let text = Vec::from_iter(lines.iter().map(|line| secrets::hide_in_json(line))).join("\n");
        let Err(error) = self.write(&text) else { return Ok(()) };
        self.reserve = None;
        // Windows lets no handle that appends cut its file.
        let cut = File::options().write(true).open(&self.path).and_then(|file| file.set_len(self.length));
        let saved = match cut.and_then(|()| self.write(&text)) {
            Ok(()) => "every run so far is stored".to_owned(),
            Err(_) => format!("earlier runs are stored; to keep the last, add this to the file:\n{text}"),
        };
        bail!(
            "cannot write {}: {error}\nhint: free some space, then run the same command again; {saved}",
            self.path.display()
        )
    }

    fn write(&mut self, line: &str) -> io::Result<()> {
        self.file.write_all(format!("{line}\n").as_bytes())?;
        self.file.sync_data()?;
        self.length += line.len() as u64 + 1;
        Ok(())
    }
}
