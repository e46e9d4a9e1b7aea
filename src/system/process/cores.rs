//! A set of processor cores, written as `taskset` writes it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// Linux's own limit for an affinity mask.
const MOST_CORES: usize = 1024;

/// The numbers of some processor cores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cores(pub BTreeSet<usize>);

impl FromStr for Cores {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last && last < MOST_CORES).then_some(first..=last)
        };
        let spans: Option<Vec<_>> = text.split(',').map(span).collect();
        Ok(Self(spans.ok_or("expected cores such as 4-7 or 2,3")?.into_iter().flatten().collect()))
    }
}

impl fmt::Display for Cores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}
