//! One command's handle on a results folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::backup::Backup;
use super::journal;
use super::line::Line;
use super::listing::Listing;
use super::old_keys;
use super::results::Results;
use super::unfinished::Unfinished;
use super::writer::Writer;
use crate::record::bisection::Bisection;
use crate::record::explanation::Explanation;
use crate::record::metric::Metric;
use crate::record::testimony::Testimony;
use crate::record::{Row, Run, Sample, StoredComparison, Swept, digest, secrets};
use crate::system::process::platform::replace_file;

pub(super) const JOURNAL: &str = "journal";
pub(super) const LOGS: &str = "logs";
const CSV: &str = "results.csv";
/// Digests of the last two versions of the CSV that we wrote. Any other is the user's.
const CSV_DIGESTS: &str = ".results.digests";
const CSV_LOCK: &str = ".results.lock";
/// Commands replace these in a results folder without asking.
const REPORTS: [&str; 5] = ["report.html", "report.xlsx", "bisect.md", "explain.md", "issue.md"];

/// A large CSV is rewritten at most this share of the time, which keeps a long sweep linear.
const CSV_TIME_SHARE: u32 = 20;
const CHEAP_CSV: Duration = Duration::from_millis(30);

/// A deletion that is still under way can take away a folder that was just made again.
const RESTORE_TRIES: u32 = 5;
const RESTORE_PAUSE: Duration = Duration::from_millis(100);

/// Reads a results folder, and adds to it.
pub struct Store {
    dir: PathBuf,
    pub results: Results,
    reader: journal::Reader,
    writer: Option<Writer>,
    backup: Backup,
    warnings: Vec<String>,
    next_csv: Instant,
}

impl Store {
    /// Reads a results folder, if there is one, and writes nothing.
    pub fn open(dir: &Path) -> Result<Self> {
        if dir.exists() && !dir.is_dir() {
            bail!("{} is a file\nhint: --out names a folder, which will hold {CSV}", dir.display());
        }
        let started = Instant::now();
        let mut store = Self {
            dir: dir.to_owned(),
            results: Results::default(),
            reader: journal::Reader::default(),
            writer: None,
            backup: Backup::default(),
            warnings: Vec::new(),
            next_csv: started,
        };
        store.refresh()?;
        // Writing the CSV takes about as long as reading the journal did.
        store.put_off_csv(started.elapsed());
        Ok(store)
    }

    fn put_off_csv(&mut self, cost: Duration) {
        self.next_csv = Instant::now() + cost.saturating_sub(CHEAP_CSV) * CSV_TIME_SHARE;
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn csv_path(&self) -> PathBuf {
        self.dir.join(CSV)
    }

    /// Takes in what other writers have added.
    pub fn refresh(&mut self) -> Result<()> {
        let folder = self.dir.join(JOURNAL);
        let own = self.writer.as_ref().map(|writer| writer.path.as_path());
        self.reader.read_new(&folder, own, |line| self.results.add(line))
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        self.reader.warnings.drain(..).chain(self.warnings.drain(..)).collect()
    }

    pub fn make_folders(&self) -> Result<()> {
        let is_new = self.writer.is_none() && self.results.is_empty() && !self.dir.join(JOURNAL).exists();
        if is_new && let Some(name) = REPORTS.iter().find(|name| self.dir.join(name).exists()) {
            bail!(
                "{} is no results folder, and its {name} would be replaced\nhint: give another --out, or move that file",
                self.dir.display()
            );
        }
        let created = [JOURNAL, LOGS].iter().try_for_each(|folder| fs::create_dir_all(self.dir.join(folder)));
        created.with_context(|| format!("cannot create {}; choose another --out", self.dir.display()))?;
        let ignore = self.dir.join(".gitignore");
        if !ignore.exists() && !self.dir.join(".git").exists() {
            fs::write(&ignore, "*\n").with_context(|| format!("cannot write {}", ignore.display()))?;
        }
        Ok(())
    }

    /// Makes the folder and this command's journal file. Call it before
    /// measuring, so that nothing is measured that cannot be stored.
    pub fn prepare(&mut self) -> Result<()> {
        if self.writer.is_none() {
            self.make_folders()?;
            self.remove_old_keys()?;
            self.writer = Some(Writer::create(&self.dir.join(JOURNAL))?);
        }
        self.keep_journal()
    }

    pub(super) fn remove_old_keys(&mut self) -> Result<()> {
        if self.writer.is_none() && old_keys::remove(&self.dir)? {
            // The lines have moved within their files.
            (self.reader, self.results) = Default::default();
            self.refresh()?;
        }
        Ok(())
    }

    /// Puts back whatever has been deleted of the journal since the last call.
    fn keep_journal(&mut self) -> Result<()> {
        let mut tries = 1;
        while let Err(error) = self.restore_journal() {
            if tries == RESTORE_TRIES {
                bail!(
                    "cannot keep the journal in {}: {error:#}\n\
                     hint: runs that were deleted from it are lost; choose an --out that nothing else removes",
                    self.dir.display()
                );
            }
            tries += 1;
            std::thread::sleep(RESTORE_PAUSE);
        }
        Ok(())
    }

    fn restore_journal(&mut self) -> Result<()> {
        let folder = self.dir.join(JOURNAL);
        if !folder.exists() || !self.dir.join(LOGS).exists() {
            self.make_folders()?;
        }
        let mut was_deleted = self.backup.restore(&folder)?;
        if let Some(writer) = &mut self.writer {
            was_deleted |= writer.restore()?;
        }
        if was_deleted {
            self.warnings.push(format!(
                "the journal in {} was deleted while this command ran; all its runs were written again, \
                 but deleted logs and reports are gone",
                self.dir.display()
            ));
        }
        let own = self.writer.as_ref().map(|writer| writer.path.as_path());
        self.backup.update(&folder, own)
    }

    /// Stores a run, and its log if it failed or is the first of its row to succeed.
    pub fn record(&mut self, mut run: Run, log: impl FnOnce() -> String) -> Result<Sample> {
        self.prepare()?;
        let row = self.results.row(&run.revision, &run.workload, &run.setup);
        let supersedes = |row: &Row| {
            run.sample.is_fresh && !row.samples.iter().any(|own| own.is_ok() && own.invocation == run.sample.invocation)
        };
        let is_first_good =
            run.sample.counts_in_row() && row.is_none_or(|row| row.failure().is_some() || supersedes(row));
        if run.sample.log.is_none() && (!run.sample.is_ok() || is_first_good) {
            let commit: String =
                run.revision.short().chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
            let name = format!("{LOGS}/{commit}-{}-{:06x}.log", run.sample.status, fastrand::u32(..1 << 24));
            // A log that does not fit on the disk must not cost the run.
            run.sample.log = fs::write(self.dir.join(&name), secrets::hide(&log()).as_bytes()).is_ok().then_some(name);
        } else {
            run.sample.rss_trace.clear();
        }
        let sample = run.sample.clone();
        self.append(vec![run])?;
        Ok(sample)
    }

    pub fn append(&mut self, runs: Vec<Run>) -> Result<()> {
        self.write(runs.into_iter().map(|run| Line::Run(Box::new(run))).collect())?;
        if Instant::now() >= self.next_csv { self.write_csv() } else { Ok(()) }
    }

    pub fn add_bisection(&mut self, bisection: Bisection) -> Result<()> {
        self.write(vec![Line::Bisection(Box::new(bisection))])
    }

    pub fn add_testimony(&mut self, testimony: Testimony) -> Result<()> {
        self.write(vec![Line::Testimony(Box::new(testimony))])
    }

    pub fn add_explanation(&mut self, explanation: Explanation) -> Result<()> {
        self.write(vec![Line::Explanation(Box::new(explanation))])
    }

    pub fn add_comparison(&mut self, comparison: StoredComparison) -> Result<()> {
        self.write(vec![Line::Comparison(Box::new(comparison))])
    }

    pub fn set_origin(&mut self, address: Option<String>) -> Result<()> {
        let is_new = |address: &String| Some(address.as_str()) != self.results.origin();
        self.write(address.filter(is_new).map(Line::Origin).into_iter().collect())
    }

    /// Each with its workload.
    pub fn define<'m>(&mut self, metrics: impl Iterator<Item = (&'m str, &'m Metric)>) -> Result<()> {
        let new = metrics.filter(|(workload, metric)| self.results.metric(workload, &metric.name) != **metric);
        self.write(
            new.map(|(workload, metric)| Line::Metric { workload: workload.to_owned(), metric: metric.clone() })
                .collect(),
        )
    }

    pub fn add_unfinished(&mut self, unfinished: Unfinished) -> Result<()> {
        self.write(vec![Line::Unfinished(unfinished)])
    }

    pub fn add_swept(&mut self, swept: Swept) -> Result<()> {
        if self.results.swept.contains(&swept) { Ok(()) } else { self.write(vec![Line::Swept(Box::new(swept))]) }
    }

    pub fn add_build_numbers(&mut self, numbers: BTreeMap<String, u64>) -> Result<()> {
        self.write(vec![Line::BuildNumbers(numbers)])
    }

    fn write(&mut self, lines: Vec<Line>) -> Result<()> {
        self.prepare()?;
        if let Some(writer) = &mut self.writer
            && !lines.is_empty()
        {
            writer.append(&lines)?;
        }
        lines.into_iter().for_each(|line| self.results.add(line));
        Ok(())
    }

    pub fn write_csv(&mut self) -> Result<()> {
        let started = Instant::now();
        self.keep_journal()?;
        if self.replace_csv().is_err() {
            // The folder may have been deleted just now.
            self.keep_journal()?;
            if let Err(error) = self.replace_csv() {
                bail!(
                    "cannot write {}: {error:#}\nhint: the runs are safe in the journal; the same command writes it again",
                    self.csv_path().display()
                );
            }
        }
        self.put_off_csv(started.elapsed());
        Ok(())
    }

    fn replace_csv(&mut self) -> Result<()> {
        let lock = File::create(self.dir.join(CSV_LOCK))?;
        lock.lock()?;
        self.refresh()?;
        let csv = self.results.with_tracks(|names, tracks| Listing::to_chart(&self.results, names, tracks).csv())?;
        let (path, digests_path) = (self.csv_path(), self.dir.join(CSV_DIGESTS));
        let mut digests = vec![digest([&csv])];
        if path.exists() {
            let current = digest([fs::read(&path)?]);
            if current == digests[0] || fs::read_to_string(&digests_path).unwrap_or_default().contains(&current) {
                digests.push(current);
            } else {
                let aside = self.dir.join(format!("results-edited-{}.csv", &current[..8]));
                fs::rename(&path, &aside)?;
                self.warnings.push(format!("{CSV} had been edited; your copy is now {}", aside.display()));
            }
        }
        replace_file(&digests_path, |out| Ok(out.write_all(digests.join("\n").as_bytes())?))?;
        replace_file(&path, |out| Ok(out.write_all(&csv)?))
    }
}
