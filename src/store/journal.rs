//! The append-only files that hold every run: one JSON object a line, one file a writer.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::format_1::Upgrader;
use super::line::{Decoder, FORMAT, Line};
use crate::record::Purpose;

/// The journal's files in `folder` by name, apart from `except`. A folder that is not there has none.
pub fn files(folder: &Path, except: Option<&Path>) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", folder.display())),
    };
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths.retain(|path| Some(path.as_path()) != except);
    paths.sort();
    Ok(paths)
}

/// Follows all files of a journal, each from where it last stopped.
#[derive(Default)]
pub struct Reader {
    places: HashMap<PathBuf, Place>,
    decoder: Decoder,
    pub warnings: Vec<String>,
}

/// How far one file has been read.
#[derive(Default)]
struct Place {
    /// Set if the file has format 1.
    upgrader: Option<Upgrader>,
    /// Set if it has format 1 or 2.
    is_old: bool,
    offset: u64,
    lines: u64,
    warned_of_tear: bool,
}

impl Reader {
    pub fn read_new(&mut self, folder: &Path, except: Option<&Path>, mut add: impl FnMut(Line)) -> Result<()> {
        for path in files(folder, except)? {
            self.read_file(&path, &mut add).with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path, add: &mut impl FnMut(Line)) -> Result<()> {
        let place = self.places.entry(path.to_owned()).or_default();
        if fs::metadata(path)?.len() <= place.offset {
            return Ok(());
        }
        let mut file = BufReader::new(File::open(path)?);
        file.seek(SeekFrom::Start(place.offset))?;
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line)? > 0 {
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            let decoded = match &mut place.upgrader {
                Some(upgrader) => upgrader.decode(text, &mut self.decoder),
                None => self.decoder.decode(text),
            };
            match decoded {
                Ok(Line::LlamatrackJournal(format)) if format > FORMAT => {
                    bail!("it has format {format}, and this llamatrack reads up to {FORMAT}\nhint: upgrade llamatrack")
                }
                Ok(Line::LlamatrackJournal(format)) => {
                    place.upgrader = (format == 1).then(Upgrader::default);
                    place.is_old = format <= 2;
                }
                Ok(Line::Run(run)) if place.is_old && matches!(run.sample.purpose, Purpose::Duel(_)) => {
                    let invocation = run.sample.invocation;
                    add(Line::Run(run));
                    add(Line::OldDuel(invocation));
                }
                Ok(line) => add(line),
                Err(_) if text.is_empty() => {}
                // Its writer may still be at it, so the place stays where the line starts.
                Err(_) if !line.ends_with(b"\n") => {
                    if !std::mem::replace(&mut place.warned_of_tear, true) {
                        self.warnings.push(format!("skipped the torn last line of {}", path.display()));
                    }
                    break;
                }
                Err(error) => {
                    self.warnings.push(format!("skipped line {} of {}: {error}", place.lines + 1, path.display()))
                }
            }
            place.offset += line.len() as u64;
            place.lines += 1;
            line.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::record::{RevisionInfo, Run, Sample, Status};
    use crate::store::writer::Writer;

    fn run(subject: &str, value: f64) -> Line {
        let revision = RevisionInfo { id: "c".into(), subject: subject.into(), ..RevisionInfo::default() };
        let sample = Sample { metrics: [("x".to_owned(), value)].into(), ..Sample::new(Status::Ok, subject) };
        Line::Run(Box::new(Run {
            revision,
            workload: "main".into(),
            setup: Default::default(),
            quirks: Vec::new(),
            sample,
        }))
    }

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn a_journal_cut_anywhere_gives_its_whole_runs_and_the_rest_once_it_grows(
            entries in prop::collection::vec((".{0,20}", prop::num::f64::NORMAL), 1..5),
            cut: prop::sample::Index,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let runs: Vec<Line> = entries.iter().map(|(subject, value)| run(subject, *value)).collect();
            let mut writer = Writer::create(folder.path()).unwrap();
            writer.append(&runs).unwrap();
            let whole = fs::read(&writer.path).unwrap();
            let cut = cut.index(whole.len());
            fs::write(&writer.path, &whole[..cut]).unwrap();

            let (mut reader, mut read) = (Reader::default(), Vec::new());
            reader.read_new(folder.path(), None, |run| read.push(run)).unwrap();
            let whole_lines = whole[..=cut].iter().filter(|byte| **byte == b'\n').count();
            prop_assert_eq!(&read[..], &runs[..whole_lines.saturating_sub(1)]);

            fs::write(&writer.path, &whole).unwrap();
            reader.read_new(folder.path(), None, |run| read.push(run)).unwrap();
            prop_assert_eq!(read, runs);
        }
    }
}
