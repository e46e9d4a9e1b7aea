//! The search and its simulator without the rest of the crate, so that `scripts/bench-search.sh` can optimise them
//! in seconds. A debug build has their tests in the library already.

#![cfg(not(debug_assertions))]
#![allow(dead_code, unused_imports)]

#[path = "../src/record/pair.rs"]
mod pair;
#[path = "../src/search/mod.rs"]
mod search;
#[path = "../src/stats.rs"]
mod stats;

/// All that the search takes from the library's records.
mod record {
    pub use crate::pair::{Pair, Side};

    pub mod verdict {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum PairVerdict {
            NoChange,
            Identical,
            Worse,
            Better,
            CrashesMore(super::Side),
            Broken(super::Side),
            Stopped,
        }
    }
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config::with_cases(cases)
}
