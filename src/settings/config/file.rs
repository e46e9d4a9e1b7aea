//! `llamatrack.toml` as entries that know their line.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::de::{DeTable, DeValue};

use crate::record::did_you_mean;
use crate::settings::UsageError;
use crate::system::files::read_verbatim;

pub const NAME: &str = "llamatrack.toml";
const MOST_MIB: u64 = 1;

/// A TOML value, in the forms that a flag takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Text(String),
    /// The number is kept as text, since a flag will parse it.
    Number(String),
    Switch(bool),
    List(Vec<Value>),
    Table(Vec<Entry>),
}

/// A key and its value, which can name their line in an error.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub key: String,
    pub value: Value,
    /// The file and the line.
    place: String,
}

/// The entries of a config file. With no file there are none.
#[derive(Default)]
pub struct File {
    /// The folder that its relative paths start from.
    pub folder: PathBuf,
    pub top: Vec<Entry>,
    pub workloads: Vec<Entry>,
    /// The keys that may stand at the top.
    pub top_keys: Vec<String>,
}

impl Value {
    /// `None` for a list or a table.
    pub fn word(&self) -> Option<String> {
        match self {
            Self::Text(text) | Self::Number(text) => Some(text.clone()),
            Self::Switch(on) => Some(on.to_string()),
            Self::List(_) | Self::Table(_) => None,
        }
    }

    /// A lone value is a list of one.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }
}

impl Entry {
    pub fn error(&self, problem: impl std::fmt::Display) -> UsageError {
        UsageError(format!("{}: `{}` {problem}", self.place, self.key.escape_debug()))
    }

    /// The error for a value that is not among `choices`.
    pub fn none_of<'a>(&self, value: &str, choices: impl IntoIterator<Item = &'a str>) -> UsageError {
        self.error(format!("cannot be {value:?}\nhint: {}", did_you_mean(value, choices)))
    }

    pub fn with(&self, key: &str, value: Value) -> Self {
        Self { key: key.to_owned(), value, place: self.place.clone() }
    }

    pub fn text(&self) -> Result<&str, UsageError> {
        let Value::Text(text) = &self.value else { return Err(self.error("must be text\nhint: put it in quotes")) };
        Ok(text)
    }

    pub fn switch(&self) -> Result<bool, UsageError> {
        let Value::Switch(on) = self.value else {
            return Err(self.error("is a switch\nhint: write true or false, without quotes"));
        };
        Ok(on)
    }

    pub fn table(&self) -> Result<&[Self], UsageError> {
        let Value::Table(entries) = &self.value else {
            return Err(self.error(format!(
                "must be a table\nhint: write it as {} = {{ NAME = ... }}, or under a [heading] in single brackets",
                self.key
            )));
        };
        Ok(entries)
    }

    pub fn word(&self) -> Result<String, UsageError> {
        self.value.word().ok_or_else(|| self.error("must be one plain value"))
    }

    pub fn words(&self) -> Result<Vec<String>, UsageError> {
        let words: Option<Vec<String>> = self.value.items().iter().map(Value::word).collect();
        words.ok_or_else(|| self.error("must be a value, or a list of plain values"))
    }
}

/// `entries` with their keys spelled as in `known`. Letter case, and `_` for `-`, do not matter.
pub fn checked(entries: &[Entry], known: &[&str]) -> Result<Vec<Entry>, UsageError> {
    let mut checked: Vec<Entry> = Vec::new();
    for entry in entries {
        let key = spelled(&entry.key);
        if !known.contains(&key.as_str()) {
            return Err(entry.error(format!("is no key here\nhint: {}", did_you_mean(&key, known.iter().copied()))));
        }
        if checked.iter().any(|earlier| earlier.key == key) {
            return Err(entry.error("is given twice\nhint: remove one"));
        }
        checked.push(entry.with(&key, entry.value.clone()));
    }
    Ok(checked)
}

pub fn spelled(key: &str) -> String {
    key.trim().trim_start_matches('-').to_lowercase().replace('_', "-")
}

/// The file that is being read, which turns offsets into line numbers.
struct Source<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
}

impl Source<'_> {
    fn place(&self, offset: usize) -> String {
        format!("{}, line {}", self.path.display(), self.line(offset))
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.line_ends.partition_point(|end| *end < offset)
    }

    fn entries(&self, table: &DeTable<'_>) -> Vec<Entry> {
        let entries = table.iter().map(|(key, value)| Entry {
            key: key.get_ref().to_string(),
            value: self.value(value.get_ref()),
            place: self.place(key.span().start),
        });
        entries.collect()
    }

    fn value(&self, value: &DeValue<'_>) -> Value {
        match value {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Datetime(date) => Value::Text(date.to_string()),
            DeValue::Integer(number) => Value::Number(number.to_string()),
            DeValue::Float(number) => Value::Number(number.to_string()),
            DeValue::Boolean(on) => Value::Switch(*on),
            DeValue::Array(items) => Value::List(items.iter().map(|item| self.value(item.get_ref())).collect()),
            DeValue::Table(table) => Value::Table(self.entries(table)),
        }
    }
}

impl File {
    /// `keys` are those that may stand at the top.
    pub fn read(path: &Path, keys: &[&str]) -> Result<Self> {
        let text = read_verbatim(path, MOST_MIB)
            .map_err(|error| UsageError(format!("cannot read {}: {error}", path.display())))?;
        let source = Source { path, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
        let table = DeTable::parse(&text).map_err(|error| {
            let at = error.span().unwrap_or_default().start;
            let line = text.lines().nth(source.line(at) - 1).unwrap_or_default();
            let hint = if line.contains('\u{a0}') {
                "it has a no-break space, as web pages do; type its spaces anew"
            } else {
                "a line is `key = value`, a [heading] or a # comment; text goes in straight quotes, \
                 and in single ones if it has a backslash"
            };
            UsageError(format!("{}: {}\nhint: {hint}", source.place(at), error.message()))
        })?;
        let mut top = checked(&source.entries(table.get_ref()), keys)?;
        // A `workload` that is text is the flag, which chooses workloads. As a table it defines them.
        let defines = |entry: &mut Entry| entry.key == "workload" && entry.words().is_err();
        let workloads = top.extract_if(.., defines).next().map(|entry| entry.table().map(<[_]>::to_vec)).transpose()?;
        Ok(Self {
            folder: path.parent().unwrap_or(path).to_owned(),
            top,
            workloads: workloads.unwrap_or_default(),
            top_keys: keys.iter().map(ToString::to_string).collect(),
        })
    }
}
