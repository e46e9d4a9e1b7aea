//! Questions about a source tree, in a form that fits in a table.

use std::cell::RefCell;

use foldhash::HashMap;
use regex::bytes::Regex;

/// The files of one source tree, wherever they are kept.
pub trait Files {
    /// Names the content at `path`, a file or a folder: equal ids, equal content.
    fn id(&self, path: &str) -> Option<Vec<u8>>;
    fn read(&self, path: &str) -> Option<Vec<u8>>;
}

/// A question about a source tree whose answer is yes or no.
#[derive(Clone, Copy, Debug)]
pub enum Probe {
    Has(&'static str),
    /// One of the files matches the pattern, in which `^` and `$` are a line's ends.
    Says(&'static [&'static str], &'static str),
    Not(&'static Probe),
    All(&'static [Probe]),
}

/// Remembers answers by the content of files, since most commits change none of the probed ones.
#[derive(Default)]
pub struct Memo {
    patterns: RefCell<HashMap<String, Pattern>>,
    last_read: RefCell<HashMap<String, Content>>,
}

/// The version of a file that was read last.
#[derive(Default)]
struct Content {
    id: Vec<u8>,
    bytes: Vec<u8>,
}

/// A compiled pattern, and whether it matches each content that it was tried on.
struct Pattern {
    regex: Regex,
    answers: HashMap<Vec<u8>, bool>,
}

/// A source tree that answers probes.
pub struct Tree<'a> {
    files: &'a dyn Files,
    memo: &'a Memo,
    ids: RefCell<HashMap<&'static str, Option<Vec<u8>>>>,
}

impl<'a> Tree<'a> {
    pub fn new(files: &'a dyn Files, memo: &'a Memo) -> Self {
        Self { files, memo, ids: RefCell::default() }
    }

    pub fn holds(&self, probe: &Probe) -> bool {
        match probe {
            Probe::Has(path) => self.id(path).is_some(),
            Probe::Says(paths, pattern) => self.says(paths, pattern),
            Probe::Not(probe) => !self.holds(probe),
            Probe::All(probes) => probes.iter().all(|probe| self.holds(probe)),
        }
    }

    /// The first row whose probe holds.
    pub fn first<T: Copy>(&self, table: &[(Probe, T)]) -> Option<T> {
        table.iter().find(|(probe, _)| self.holds(probe)).map(|(_, value)| *value)
    }

    pub fn says(&self, paths: &[&'static str], pattern: &str) -> bool {
        let mut patterns = self.memo.patterns.borrow_mut();
        let Pattern { regex, answers } = patterns.entry(pattern.to_owned()).or_insert_with(|| Pattern {
            regex: Regex::new(&format!("(?m-u){pattern}")).expect("probes are valid patterns"),
            answers: HashMap::default(),
        });
        paths.iter().any(|path| {
            let Some(id) = self.id(path) else { return false };
            *answers.entry(id).or_insert_with_key(|id| {
                let mut last_read = self.memo.last_read.borrow_mut();
                let content = last_read.entry((*path).to_owned()).or_default();
                if content.id != *id {
                    *content = Content { id: id.clone(), bytes: self.files.read(path).unwrap_or_default() };
                }
                regex.is_match(&content.bytes)
            })
        })
    }

    fn id(&self, path: &'static str) -> Option<Vec<u8>> {
        self.ids.borrow_mut().entry(path).or_insert_with(|| self.files.id(path)).clone()
    }
}

/// A tree given as paths and their text.
#[cfg(test)]
impl Files for Vec<(&str, &str)> {
    fn id(&self, path: &str) -> Option<Vec<u8>> {
        let is_folder = self.iter().any(|(name, _)| name.starts_with(&format!("{path}/")));
        self.read(path).or(is_folder.then(Vec::new))
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.iter().find(|(name, _)| *name == path).map(|(_, text)| text.as_bytes().to_vec())
    }
}
