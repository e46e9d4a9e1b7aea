//! The names for builds, pairs and stretches of history that all searches share.

pub use crate::record::Side;

/// One build of one commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binary {
    pub commit: usize,
}

impl From<usize> for Binary {
    fn from(commit: usize) -> Self {
        Self { commit }
    }
}

/// Two things that are compared, by default two binaries.
pub type Pair<T = Binary> = crate::record::Pair<T>;

/// A stretch of history. Its suspects are the commits after `good`, up to and including `bad`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub good: usize,
    pub bad: usize,
}

impl Span {
    /// The stretch between the commits of two binaries.
    pub fn between(pair: Pair) -> Self {
        Self { good: pair.older.commit, bad: pair.newer.commit }
    }

    /// The builds of its two ends.
    pub fn ends(self) -> Pair {
        Pair { older: self.good.into(), newer: self.bad.into() }
    }

    /// How many commits in it could be the cause.
    pub fn suspects(self) -> usize {
        self.bad - self.good
    }

    /// The commits that lie strictly between its ends.
    pub fn inside(self) -> std::ops::Range<usize> {
        (self.good + 1).min(self.bad)..self.bad
    }

    pub fn has_end(self, commit: usize) -> bool {
        commit == self.good || commit == self.bad
    }
}
