//! The builds and models that are kept on a target. Each goes over once, and has its name only after it was checked.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use sha2::{Digest, Sha256};

use super::Far;
use crate::record::digest;
use crate::system::files::stamp;
use crate::system::target::{Lost, Parcel, quote};

/// The folder of an entry that holds its files.
const FILES: &str = "files";
/// So much of the target's disk is left to others.
const SPARE_BYTES: u64 = 256 << 20;
/// The user is told of sending more than this.
const NOTABLE_BYTES: u64 = 32 << 20;

/// What stands at one path of an entry.
pub enum Item {
    Folder,
    /// A copy of this file here.
    File(PathBuf),
    /// A link to this path there.
    Link(PathBuf),
}

/// Files that are sent and removed together.
pub struct Bundle {
    name: String,
    items: Vec<(PathBuf, Item)>,
    bytes: u64,
    /// It is one file, which goes as it is and not in an archive.
    is_bare: bool,
}

impl Bundle {
    /// One file, whose content is known by `identity`.
    pub fn of_file(file: &Path, identity: &str) -> Result<Self> {
        let name = PathBuf::from(file.file_name().unwrap_or_default());
        Ok(Self {
            name: format!("{:.24}", digest([identity, &name.to_string_lossy()])),
            items: vec![(name, Item::File(file.to_owned()))],
            bytes: file.metadata()?.len(),
            is_bare: true,
        })
    }

    /// `origin` tells it from other entries whose files have the same names, sizes and dates.
    pub fn new(origin: &str, items: Vec<(PathBuf, Item)>) -> Result<Self> {
        let (mut parts, mut bytes) = (vec![origin.to_owned()], 0);
        for (path, item) in &items {
            parts.push(path.to_string_lossy().into_owned());
            match item {
                Item::Folder => {}
                Item::Link(to) => parts.push(to.to_string_lossy().into_owned()),
                Item::File(file) => {
                    parts.push(stamp(file).with_context(|| format!("cannot read {}", file.display()))?);
                    bytes += file.metadata()?.len();
                }
            }
        }
        Ok(Self { name: format!("{:.24}", digest(parts)), items, bytes, is_bare: false })
    }

    /// The folder there that its paths start from.
    pub fn folder(&self, far: Far<'_>) -> PathBuf {
        Path::new(&far.target.facts.root).join("kept").join(&self.name).join(FILES)
    }

    fn archive(&self) -> Result<File> {
        let mut archive = tar::Builder::new(tempfile::tempfile()?);
        archive.sparse(false);
        for (path, item) in &self.items {
            // The owner is whoever unpacks it, and the date is long past on any clock.
            let mut header = tar::Header::new_gnu();
            header.set_metadata_in_mode(&fs::metadata(".")?, tar::HeaderMode::Deterministic);
            match item {
                Item::Folder => archive.append_data(&mut header, path, io::empty())?,
                Item::Link(to) => {
                    header.set_entry_type(tar::EntryType::Symlink);
                    archive.append_link(&mut header, path, to)?;
                }
                Item::File(file) => {
                    let source = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
                    header.set_metadata_in_mode(&source.metadata()?, tar::HeaderMode::Deterministic);
                    archive.append_data(&mut header, path, source)?;
                }
            }
        }
        let mut file = archive.into_inner()?;
        file.rewind()?;
        Ok(file)
    }
}

/// Passes on what it reads, and sums it up.
struct Summing(File, Sha256);

impl Read for Summing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.update(&buffer[..count]);
        Ok(count)
    }
}

/// Writes `file` to the place that the shell's word `to` names, and checks that it has arrived whole.
pub fn send_file(far: Far<'_>, file: File, to: &str) -> Result<()> {
    let bytes = file.metadata()?.len();
    let mut source = Summing(file, Sha256::new());
    let request = format!("receive {to} {bytes} && checksum {to}");
    let sum = far.target.send(&request, Some(Parcel { bytes, source: &mut source }), far.cancel)?;
    ensure!(sum.starts_with(&hex::encode(source.1.finalize())), Lost("a file arrived damaged".into()));
    Ok(())
}

/// The entries on a target. Only whoever has its turn may use them, so none is removed under a run.
pub struct Stock<'a>(pub Far<'a>);

impl Stock<'_> {
    /// Sends those of `entries` that the target lacks. The least recently used others make way to stay within `limit`.
    pub(super) fn supply(&self, entries: &[Bundle], limit: u64) -> Result<()> {
        let names = Vec::from_iter(entries.iter().map(|entry| entry.name.as_str()));
        let lacking = self.0.ask(&format!("lacking {}", names.join(" ")))?;
        let mut lacking = Vec::from_iter(entries.iter().filter(|entry| lacking.contains(&entry.name)));
        lacking.sort_by_key(|entry| &entry.name);
        lacking.dedup_by_key(|entry| &entry.name);
        if lacking.is_empty() {
            return Ok(());
        }
        // An archive lies beside its files for a moment.
        let bytes: u64 = lacking.iter().map(|entry| entry.bytes * if entry.is_bare { 1 } else { 2 }).sum();
        let (free, kept) = self.inventory()?;
        let used: u64 = kept.iter().map(|(_, bytes)| bytes).sum();
        let room = (used + free).saturating_sub(SPARE_BYTES).min(limit);
        let free = free + self.remove_beyond(room.saturating_sub(bytes), &kept, &names)?;
        let target = self.0.target;
        ensure!(
            bytes <= free,
            "{target} has {} free in {}, and a run needs {} more\nhint: make room there",
            ByteSize(free),
            target.facts.root,
            ByteSize(bytes)
        );
        lacking.into_iter().try_for_each(|entry| self.send(entry))
    }

    fn send(&self, entry: &Bundle) -> Result<()> {
        let far = self.0;
        far.ask(&format!(r#"remove "$own/new" && mkdir -p "$own/new/{FILES}""#))?;
        if let (true, [(name, Item::File(file))]) = (entry.is_bare, &entry.items[..]) {
            if entry.bytes > NOTABLE_BYTES {
                (far.say)(&format!("sending {} ({}) to {}", name.display(), ByteSize(entry.bytes), far.target));
            }
            let to = format!(r#""$own/new/{FILES}"/{}"#, quote(name.to_string_lossy()));
            send_file(far, File::open(file)?, &to)?;
        } else {
            send_file(far, entry.archive()?, r#""$own/new.tar""#)?;
            far.ask(&format!(r#"(cd "$own/new/{FILES}" && tar xmf ../../new.tar) && rm "$own/new.tar""#))?;
        }
        far.ask(&format!("keep {}", entry.name)).map(drop)
    }

    /// The disk's free bytes, and each entry with its bytes, the last used first.
    fn inventory(&self) -> Result<(u64, Vec<(String, u64)>)> {
        let text = self.0.ask("inventory")?;
        let bytes = |kb: &str| Some(kb.parse::<u64>().ok()?.saturating_mul(1024));
        let mut lines = text.lines();
        // The disk's name may hold spaces, so the count starts from its share in use.
        let mut fields = lines.next().unwrap_or_default().split_whitespace().rev();
        let Some(free) = fields.find(|field| field.ends_with('%')).and(fields.next()).and_then(bytes) else {
            bail!("cannot tell how much room {} has: its `df -Pk` gives no figure", self.0.target);
        };
        let entries = lines.filter_map(|line| line.split_once(' '));
        Ok((free, entries.filter_map(|(kb, name)| Some((name.to_owned(), bytes(kb)?))).collect()))
    }

    fn remove_beyond(&self, limit: u64, entries: &[(String, u64)], spared: &[&str]) -> Result<u64> {
        let (total, mut freed) = (entries.iter().map(|(_, bytes)| bytes).sum::<u64>(), 0);
        for (name, bytes) in entries.iter().rev().filter(|(name, _)| !spared.contains(&name.as_str())) {
            if total - freed > limit {
                // What is half removed must not keep its name.
                self.0.ask(&format!(r#"mv "$kept"/{} "$own/old" && remove "$own/old""#, quote(name)))?;
                freed += bytes;
            }
        }
        Ok(freed)
    }

    pub fn bytes(&self) -> Result<u64> {
        Ok(self.inventory()?.1.iter().map(|(_, bytes)| bytes).sum())
    }

    /// Removes the least recently used entries until `limit` is met, and returns the bytes freed.
    pub fn trim(&self, limit: u64) -> Result<u64> {
        self.0.take_turn(&|| {})?;
        self.remove_beyond(limit, &self.inventory()?.1, &[])
    }
}
