//! Two things that are compared.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// One of the two sides of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    /// The older revision, or the baseline.
    Older,
    /// The newer revision, or the one that is judged.
    Newer,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Older, Self::Newer];

    pub(crate) fn other(self) -> Self {
        match self {
            Self::Older => Self::Newer,
            Self::Newer => Self::Older,
        }
    }
}

/// One value for each side. A [`Side`] indexes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pair<T> {
    pub older: T,
    pub newer: T,
}

impl<T> Pair<T> {
    /// The first and the last of `items`, which must not be empty.
    pub fn ends_of(items: &[T]) -> Pair<&T> {
        Pair { older: &items[0], newer: &items[items.len() - 1] }
    }

    /// The value that `make` gives for each side, or its first error.
    pub fn try_from_fn<E>(mut make: impl FnMut(Side) -> Result<T, E>) -> Result<Self, E> {
        Ok(Self { older: make(Side::Older)?, newer: make(Side::Newer)? })
    }

    pub fn from_fn(mut make: impl FnMut(Side) -> T) -> Self {
        Self { older: make(Side::Older), newer: make(Side::Newer) }
    }

    pub fn zip<U>(self, other: Pair<U>) -> Pair<(T, U)> {
        Pair { older: (self.older, other.older), newer: (self.newer, other.newer) }
    }

    pub fn as_ref(&self) -> Pair<&T> {
        Pair { older: &self.older, newer: &self.newer }
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Pair<U> {
        Pair { older: change(self.older), newer: change(self.newer) }
    }
}

impl<T> Pair<Option<T>> {
    /// Both values, if both are there.
    pub fn transpose(self) -> Option<Pair<T>> {
        Some(Pair { older: self.older?, newer: self.newer? })
    }
}

impl<T> Index<Side> for Pair<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Older => &self.older,
            Side::Newer => &self.newer,
        }
    }
}

impl<T> IndexMut<Side> for Pair<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Older => &mut self.older,
            Side::Newer => &mut self.newer,
        }
    }
}
