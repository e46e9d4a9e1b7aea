//! A set of processor cores, written as `taskset` writes it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// Linux's own limit for an affinity mask.
const MOST_CORES: usize = 1024;

/// The numbers of some processor cores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cores(pub BTreeSet<usize>);

impl Cores {
    /// The set in hexadecimal, which is the one form that every `taskset` reads.
    pub fn mask(&self) -> String {
        let digit = |place: usize| self.0.range(4 * place..4 * place + 4).map(|core| 1 << (core % 4)).sum::<u32>();
        (0..=self.0.last().map_or(0, |last| last / 4))
            .rev()
            .filter_map(|place| char::from_digit(digit(place), 16))
            .collect()
    }
}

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
