//! Unpacks a zip or a tar.gz into a folder, and nowhere else.
//!
//! No symbolic link is ever made, so no later entry can be written through one. A link
//! to a file of the archive becomes a hard link, which needs no privilege on Windows.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use super::package::Unusable;
use crate::record::one_line;
use crate::system::process::{Cancel, Cancelled, platform};

/// The most that one archive may unpack to. ROCm's, the largest, come to a few gigabytes.
pub const MOST_BYTES: u64 = 8_000_000_000;
const MOST_ENTRIES: usize = 20_000;
const LONGEST_NAME: usize = 4096;
/// The tar crate holds all that describes an entry in memory, however long the archive says that it is.
const LONGEST_HEADER: u64 = 1 << 20;
const LONGEST_CHAIN_OF_LINKS: usize = 16;
const ZIP: &str = ".zip";
const ENDINGS: &[&str] = &[ZIP, ".tar.gz", ".tgz"];

/// The name without its ending, if it is that of an archive that can be unpacked.
pub fn archive_stem(name: &str) -> Option<&str> {
    let lower = name.to_ascii_lowercase();
    let ending = ENDINGS.iter().find(|ending| lower.ends_with(**ending))?;
    Some(&name[..name.len() - ending.len()])
}

/// Unpacks `archive`, whose ending is that of `name`. A fault of the archive's own is [`Unusable`].
pub fn unpack(archive: &Path, name: &str, into: &Path, most_bytes: u64, cancel: &Cancel) -> Result<()> {
    let file = BufReader::new(File::open(archive).with_context(|| format!("cannot read {}", archive.display()))?);
    fs::create_dir_all(into).with_context(|| format!("cannot create {}", into.display()))?;
    let mut folder = Folder { root: into, most_bytes, bytes: 0, entries: 0, links: HashMap::new(), cancel };
    let read = if name.to_ascii_lowercase().ends_with(ZIP) { folder.read_zip(file) } else { folder.read_tar(file) };
    match read.and_then(|()| folder.make_links()) {
        Ok(()) => Ok(()),
        Err(error) if is_this_machines(&error) => Err(error.context(format!("cannot unpack into {}", into.display()))),
        Err(error) => bail!(Unusable(one_line(&format!("{name} cannot be unpacked: {error:#}")))),
    }
}

fn is_this_machines(error: &anyhow::Error) -> bool {
    use ErrorKind::{NotFound, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    error.is::<Cancelled>()
        || matches!(kind, Some(NotFound | PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull))
}

/// Where `name` leads from `start`, or `None` if that is outside the folder that both are relative to.
fn resolve(start: &Path, name: &str) -> Option<PathBuf> {
    // On Windows a colon names a drive or a stream.
    if name.starts_with(['/', '\\']) || name.contains(':') {
        return None;
    }
    let mut path = start.to_owned();
    for part in name.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." if path.pop() => {}
            // Windows drops the dots and spaces at the end of a name.
            _ if part.trim_end_matches(['.', ' ']).is_empty() => return None,
            _ => path.push(part),
        }
    }
    Some(path)
}

/// A stream that fails once it has given as many bytes as it is allowed.
struct Rationed<'a, R> {
    inner: R,
    allowed: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowed.get().checked_sub(count as u64);
        self.allowed
            .set(left.ok_or_else(|| io::Error::other(format!("a header is over {}", ByteSize(LONGEST_HEADER))))?);
        Ok(count)
    }
}

/// The folder that an archive is being unpacked into.
struct Folder<'a> {
    root: &'a Path,
    most_bytes: u64,
    bytes: u64,
    entries: usize,
    /// Each link's target. Both are relative to the root.
    links: HashMap<PathBuf, PathBuf>,
    cancel: &'a Cancel,
}

impl Folder<'_> {
    fn read_zip(&mut self, file: BufReader<File>) -> Result<()> {
        let mut archive = zip::ZipArchive::new(file)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let path = self.admit(&String::from_utf8_lossy(entry.name_raw()))?;
            if entry.is_symlink() {
                let mut target = String::new();
                entry.take(LONGEST_NAME as u64).read_to_string(&mut target)?;
                self.add_link(&path, path.parent().unwrap_or(Path::new("")), &target)?;
            } else if !entry.is_dir() {
                self.add_file(&path, &mut entry)?;
            }
        }
        Ok(())
    }

    fn read_tar(&mut self, file: BufReader<File>) -> Result<()> {
        let allowed = &Cell::new(LONGEST_HEADER);
        let inner = MultiGzDecoder::new(file).take(self.most_bytes.saturating_mul(2));
        let mut archive = tar::Archive::new(Rationed { inner, allowed });
        for entry in archive.entries()? {
            let mut entry = entry?;
            allowed.set(entry.size().saturating_add(LONGEST_HEADER));
            let path = self.admit(&String::from_utf8_lossy(&entry.path_bytes()))?;
            let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
            match entry.header().entry_type() {
                EntryType::Regular | EntryType::GNUSparse => self.add_file(&path, &mut entry)?,
                EntryType::Symlink => self.add_link(&path, path.parent().unwrap_or(Path::new("")), &target)?,
                EntryType::Link => self.add_link(&path, Path::new(""), &target)?,
                _ => {}
            }
            // Content that was not read must not count towards the next header.
            io::copy(&mut entry.take(LONGEST_HEADER), &mut io::sink())?;
            allowed.set(LONGEST_HEADER);
        }
        // The checksum is at the very end, and shows a download that was cut.
        io::copy(&mut archive.into_inner().inner, &mut io::sink())?;
        Ok(())
    }

    /// Counts an entry, and gives its place relative to the root.
    fn admit(&mut self, name: &str) -> Result<PathBuf> {
        self.cancel.check()?;
        self.entries += 1;
        if self.entries > MOST_ENTRIES {
            bail!("it has more than {MOST_ENTRIES} entries");
        }
        ensure!(name.len() <= LONGEST_NAME, "it has a name of over {LONGEST_NAME} bytes");
        resolve(Path::new(""), name).with_context(|| format!("{name:?} lies outside its folder"))
    }

    fn prepare(&self, path: &Path) -> io::Result<PathBuf> {
        let whole = self.root.join(path);
        fs::create_dir_all(whole.parent().unwrap_or(self.root))?;
        Ok(whole)
    }

    fn add_file(&mut self, path: &Path, content: &mut dyn Read) -> Result<()> {
        // macOS adds this folder to a zip, and it would hide the archive's one top folder.
        if path.starts_with("__MACOSX") {
            return Ok(());
        }
        let whole = self.prepare(path)?;
        // A zip that was made on Windows does not say which files are programs.
        platform::write_new(&whole, &[], true)?;
        let room = self.most_bytes - self.bytes;
        let written = io::copy(&mut content.take(room), &mut File::options().write(true).open(&whole)?)?;
        self.bytes += written;
        if content.read(&mut [0])? > 0 {
            bail!("it holds more than {}", ByteSize(self.most_bytes).display().si());
        }
        Ok(())
    }

    fn add_link(&mut self, path: &Path, start: &Path, target: &str) -> Result<()> {
        ensure!(target.len() <= LONGEST_NAME, "it has a link of over {LONGEST_NAME} bytes");
        let target = resolve(start, target).with_context(|| format!("the link {path:?} leads outside its folder"))?;
        self.links.insert(path.to_owned(), target);
        Ok(())
    }

    /// A link that leads to no file is left out.
    fn make_links(&self) -> Result<()> {
        for (path, mut target) in &self.links {
            for _ in 0..LONGEST_CHAIN_OF_LINKS {
                target = self.links.get(target).unwrap_or(target);
            }
            let file = self.root.join(target);
            if file.is_file() {
                link_or_copy(&file, &self.prepare(path)?)?;
            }
        }
        Ok(())
    }
}

/// Some file systems, such as exFAT, have no hard links.
pub fn link_or_copy(file: &Path, to: &Path) -> io::Result<()> {
    match fs::hard_link(file, to) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => fs::copy(file, to).map(drop),
        linked => linked,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::path::Component;

    use proptest::prelude::*;
    use zip::write::SimpleFileOptions;

    use super::*;

    /// Unpacks a zip of `entries` into `inner`. Content that starts with `->` makes a link.
    fn unpacked(entries: &[(&str, &str)], most_bytes: u64) -> (tempfile::TempDir, Result<()>) {
        let dir = tempfile::tempdir().unwrap();
        let archive = dir.path().join("a.zip");
        let mut zip = zip::ZipWriter::new(File::create(&archive).unwrap());
        for (name, content) in entries {
            if let Some(target) = content.strip_prefix("->") {
                zip.add_symlink(name, target, SimpleFileOptions::default()).unwrap();
            } else {
                zip.start_file(name, SimpleFileOptions::default()).unwrap();
                zip.write_all(content.as_bytes()).unwrap();
            }
        }
        zip.finish().unwrap();
        let result = unpack(&archive, "a.zip", &dir.path().join("inner"), most_bytes, &Cancel::default());
        (dir, result)
    }

    #[test]
    fn an_entry_or_a_link_that_leaves_the_folder_makes_the_archive_unusable() {
        let cases: [&[(&str, &str)]; 3] =
            [&[("../out", "x")], &[(r"a\..\..\out", "x")], &[("up", "->.."), ("up/out", "x")]];
        for entries in cases {
            let (dir, result) = unpacked(entries, 100);
            let error = result.unwrap_err();
            assert!(error.is::<Unusable>() && error.to_string().contains("outside its folder"), "{error}");
            assert!(!dir.path().join("out").exists());
        }
    }

    #[test]
    fn nothing_is_written_past_the_limit() {
        assert!(unpacked(&[("a", "123456"), ("b", "7890")], 10).1.is_ok());
        let (dir, result) = unpacked(&[("a", "123456"), ("b", "78901234")], 10);
        assert!(result.unwrap_err().to_string().contains("more than 10 B"));
        assert_eq!(fs::read(dir.path().join("inner/b")).unwrap().len(), 4);
    }

    #[test]
    fn a_chain_of_links_ends_at_its_file_and_a_circle_is_left_out() {
        let entries = [("b/l.so", "->l.so.0"), ("b/l.so.0", "->../l.so.0.1"), ("l.so.0.1", "code"), ("o", "->o")];
        let (dir, result) = unpacked(&entries, 100);
        result.unwrap();
        assert_eq!(fs::read_to_string(dir.path().join("inner/b/l.so")).unwrap(), "code");
        assert!(dir.path().join("inner/o").symlink_metadata().is_err());
    }

    #[test]
    fn a_name_of_any_length_in_a_tar_is_refused_before_it_is_held_in_memory() {
        let dir = tempfile::tempdir().unwrap();
        let archive = dir.path().join("a.tgz");
        for (length, reason) in [(5000, "a name of over"), (2 << 20, "a header is over")] {
            let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none()));
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            tar.append_data(&mut header, "a".repeat(length), io::empty()).unwrap();
            fs::write(&archive, tar.into_inner().unwrap().finish().unwrap()).unwrap();
            let error = unpack(&archive, "a.tgz", dir.path(), MOST_BYTES, &Cancel::default()).unwrap_err();
            assert!(error.is::<Unusable>() && error.to_string().contains(reason), "{error:.200}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_resolved_name_only_goes_down(name in r"(\.\.|\.|a|C:| |/|\\){0,8}") {
            if let Some(path) = resolve(Path::new("top"), &name) {
                prop_assert!(path.components().all(|part| matches!(part, Component::Normal(_))));
            }
        }
    }
}
