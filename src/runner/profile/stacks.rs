//! What one profiled run spent its time on.

use std::collections::BTreeMap;
use std::path::Path;

use super::names;

/// Stands for all of the kernel's frames, which most users may not see.
pub const KERNEL: &str = "[kernel]";

/// One function on a stack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    /// `None` where its file has no symbol for it.
    pub name: Option<String>,
    /// The path of its program or library, or nothing.
    pub file: String,
}

impl Frame {
    pub fn new(symbol: Option<&str>, file: &str) -> Self {
        if file.starts_with("[kernel") || file.contains("vmlinux") || file.contains(".ko") && file.contains("/modules/")
        {
            return Self::kernel();
        }
        Self { name: symbol.map(names::plain), file: file.to_owned() }
    }

    pub fn kernel() -> Self {
        Self { name: Some(KERNEL.to_owned()), file: String::new() }
    }

    /// Its file's name without a version, which is the same in every build.
    pub fn library(&self) -> &str {
        let name = Path::new(&self.file).file_name().and_then(|name| name.to_str()).unwrap_or_default();
        name.find(".so.").map_or(name, |version| &name[..version + ".so".len()])
    }
}

/// The time of each stack, whose frames are outermost first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub(super) ms: BTreeMap<Vec<Frame>, f64>,
    /// The time that one sample stands for, or 0 if the times were not sampled.
    pub(super) sample_ms: f64,
}

impl Profile {
    /// Of things that were timed one by one and call nothing.
    pub fn of_times(times: impl IntoIterator<Item = (String, f64)>) -> Self {
        let mut profile = Self::default();
        for (name, ms) in times {
            profile.add(vec![Frame { name: Some(name), file: String::new() }], ms);
        }
        profile
    }

    pub(super) fn add(&mut self, stack: Vec<Frame>, ms: f64) {
        *self.ms.entry(stack).or_default() += ms;
    }

    pub fn is_empty(&self) -> bool {
        self.ms.is_empty()
    }

    /// Only the stacks whose functions' names, outermost first, pass `test`.
    pub fn only(&self, test: impl Fn(&[&str]) -> bool) -> Self {
        let mut kept = self.clone();
        kept.ms.retain(|stack, _| test(&Vec::from_iter(stack.iter().filter_map(|frame| frame.name.as_deref()))));
        kept
    }

    pub(super) fn total_ms(&self) -> f64 {
        self.ms.values().sum()
    }

    pub fn scale(&mut self, factor: f64) {
        self.ms.values_mut().for_each(|ms| *ms *= factor);
        self.sample_ms *= factor;
    }

    /// The programs and libraries that it has seen, some of them several times.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.ms.keys().flatten().map(|frame| frame.file.as_str())
    }
}
