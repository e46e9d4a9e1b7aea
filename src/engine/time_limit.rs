//! How long a cell's run may take where the user has set no limit.

use std::time::Duration;

use crate::settings::DEFAULT_TIMEOUT;

/// A run that stays busy cannot be told from one that spins, so even the first must end some time.
const LONGEST_FIRST_RUN: Duration = Duration::from_secs(3600);
/// The second end may have the very regression that is looked for, and be so many times as slow as the first.
const SECOND_END: u32 = 30;
/// Any other revision may be so many times as slow as the slowest so far.
const OTHERS: u32 = 4;

/// What the runs of one cell have needed so far.
#[derive(Default)]
pub struct TimeLimit {
    /// The ids of the first two revisions that have run, which are the ends.
    ends: Vec<String>,
    /// Of one measurement.
    longest: Option<Duration>,
}

impl TimeLimit {
    /// The limit for one measurement of the revision `id`.
    pub fn of(&self, id: &str) -> Duration {
        let Some(longest) = self.longest else { return LONGEST_FIRST_RUN };
        let usual = longest.saturating_mul(OTHERS).max(DEFAULT_TIMEOUT);
        let is_second_end = self.ends.len() < 2 && self.ends.iter().all(|end| end != id);
        if is_second_end { longest.saturating_mul(SECOND_END).min(LONGEST_FIRST_RUN).max(usual) } else { usual }
    }

    /// Notes a run of the revision `id`, with its length if it went well.
    pub fn learn(&mut self, id: &str, length: Option<Duration>) {
        self.longest = self.longest.max(length);
        if self.ends.len() < 2 && self.ends.iter().all(|end| end != id) {
            self.ends.push(id.to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_ends_and_a_quick_workload_keeps_the_usual_one() {
        let limits = |older: u64, newer: Option<u64>| {
            let mut limit = TimeLimit::default();
            let first = limit.of("older");
            limit.learn("older", Some(Duration::from_secs(older)));
            let second = limit.of("newer");
            limit.learn("newer", newer.map(Duration::from_secs));
            [first, second, limit.of("between")].map(|limit| limit.as_secs())
        };
        assert_eq!(limits(2, Some(3)), [3600, 300, 300]);
        assert_eq!(limits(80, Some(900)), [3600, 2400, 3600]);
        assert_eq!(limits(80, None), [3600, 2400, 320]);
        assert_eq!(limits(1260, Some(1400)), [3600, 5040, 5600]);
    }
}
