//! Chooses which parts of a diff to try, by delta debugging. It builds and runs nothing itself.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

/// Hunks, by their numbers.
pub type Hunks = BTreeSet<usize>;

/// What the older side does with some of the hunks applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has about the whole change, or at least half of it.
    Keeps,
    Loses,
    /// It changes far more than the whole diff, or the other way, as each half of a move does. That says nothing.
    Distorts,
    /// It does not build or run.
    Broken,
}

/// Tries a part. It gives `None` once the budget is spent.
pub type Try<'a> = &'a mut dyn FnMut(&Hunks) -> Result<Option<Outcome>>;

/// A part that keeps the change, and a part of that which does not.
pub struct Narrowing {
    groupings: Vec<Vec<usize>>,
    pub keeping: Hunks,
    losing: Hunks,
    /// The budget ended a stage.
    pub was_cut_short: bool,
}

impl Narrowing {
    /// Each of `groupings` gives every hunk the number of its group. Coarse ones come first.
    pub fn new(hunks: usize, groupings: Vec<Vec<usize>>) -> Self {
        Self { groupings, keeping: (0..hunks).collect(), losing: Hunks::new(), was_cut_short: false }
    }

    /// The hunks that make the difference. The others that are kept are only needed by these.
    pub fn cause(&self) -> Hunks {
        &self.keeping - &self.losing
    }

    /// Closes in on the cause from both sides, so that every part that builds halves the suspects.
    pub fn isolate(&mut self, try_part: Try<'_>) -> Result<()> {
        self.halve(Self::cause, &mut |this, chunk| {
            for part in [&this.losing | chunk, &this.keeping - chunk] {
                match try_part(&part)? {
                    None => return Ok(None),
                    Some(Outcome::Broken | Outcome::Distorts) => continue,
                    Some(Outcome::Keeps) => this.keeping = part,
                    Some(Outcome::Loses) => this.losing = part,
                }
                return Ok(Some(true));
            }
            Ok(Some(false))
        })
    }

    /// Drops the kept hunks that the cause does not need.
    pub fn shrink(&mut self, try_part: Try<'_>) -> Result<()> {
        let cause = self.cause();
        // What it needs is most likely in one of its own groups.
        let mut guesses = vec![cause.clone()];
        for grouping in &self.groupings {
            let groups = groups_of(&self.keeping, grouping).into_iter();
            guesses.push(groups.filter(|group| !group.is_disjoint(&cause)).flatten().collect());
        }
        guesses.sort_by_key(Hunks::len);
        for guess in guesses {
            if guess == self.keeping || try_part(&guess)? == Some(Outcome::Keeps) {
                (self.losing, self.keeping) = (&guess - &cause, guess);
                break;
            }
        }
        self.halve(|this| this.losing.clone(), &mut |this, chunk| {
            for support in [chunk.clone(), &this.losing - chunk] {
                let part = &cause | &support;
                let Some(outcome) = try_part(&part)? else { return Ok(None) };
                if outcome == Outcome::Keeps {
                    (this.keeping, this.losing) = (part, support);
                    return Ok(Some(true));
                }
            }
            Ok(Some(false))
        })?;
        // Noise may have cleared the true cause, which then came back as a hunk that is needed.
        if !self.losing.is_empty() && try_part(&self.losing)? == Some(Outcome::Keeps) {
            self.keeping = std::mem::take(&mut self.losing);
        }
        Ok(())
    }

    /// Offers `step` ever smaller chunks of the `open` hunks, and starts again whenever it says that it got further.
    fn halve(
        &mut self,
        open: impl Fn(&Self) -> Hunks,
        step: &mut dyn FnMut(&mut Self, &Hunks) -> Result<Option<bool>>,
    ) -> Result<()> {
        for grouping in self.groupings.clone() {
            let mut count = 2;
            'chunks: loop {
                let groups = groups_of(&open(self), &grouping);
                if groups.len() < 2 {
                    break;
                }
                let chunks = count.min(groups.len());
                for index in 0..chunks {
                    let chunk = &groups[index * groups.len() / chunks..(index + 1) * groups.len() / chunks];
                    let Some(got_further) = step(self, &chunk.iter().flatten().copied().collect())? else {
                        self.was_cut_short = true;
                        return Ok(());
                    };
                    if got_further {
                        count = 2;
                        continue 'chunks;
                    }
                }
                if chunks == groups.len() {
                    break;
                }
                count *= 2;
            }
        }
        Ok(())
    }
}

fn groups_of(hunks: &Hunks, grouping: &[usize]) -> Vec<Hunks> {
    let mut groups: BTreeMap<usize, Hunks> = BTreeMap::new();
    for hunk in hunks {
        groups.entry(grouping[*hunk]).or_default().insert(*hunk);
    }
    groups.into_values().collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Narrows `count` hunks in files of four, and also gives the number of distinct parts that were tried.
    fn narrowed(count: usize, most: usize, outcome: impl Fn(&Hunks) -> Outcome) -> (Narrowing, usize) {
        let mut narrowing =
            Narrowing::new(count, vec![(0..count).map(|hunk| hunk / 4).collect(), (0..count).collect()]);
        let mut tried = BTreeSet::new();
        let mut try_part = |part: &Hunks| {
            let is_allowed = tried.contains(part) || (tried.len() < most && tried.insert(part.clone()));
            Ok(is_allowed.then(|| outcome(part)))
        };
        narrowing.isolate(&mut try_part).unwrap();
        narrowing.shrink(&mut try_part).unwrap();
        (narrowing, tried.len())
    }

    fn keeps_if(holds: bool) -> Outcome {
        if holds { Outcome::Keeps } else { Outcome::Loses }
    }

    #[test]
    fn one_hunk_of_32_is_found_with_six_parts() {
        for slow in 0..32 {
            let (narrowing, tried) = narrowed(32, 99, |part| keeps_if(part.contains(&slow)));
            assert!(narrowing.keeping == [slow].into() && tried <= 6, "{slow}: {tried}");
        }
    }

    #[test]
    fn two_hunks_that_are_slow_only_together_are_both_kept() {
        let (narrowing, _) = narrowed(16, 99, |part| keeps_if(part.contains(&2) && part.contains(&13)));
        assert_eq!(narrowing.keeping, [2, 13].into());
    }

    #[test]
    fn a_diff_of_which_no_part_builds_stays_whole_and_keeps_to_the_budget() {
        let (narrowing, tried) = narrowed(40, 10, |_| Outcome::Broken);
        assert!(narrowing.cause().len() == 40 && narrowing.was_cut_short && tried == 10);
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn what_is_kept_builds_and_holds_the_cause_whatever_hunks_need_each_other(
            slow in 0..20_usize,
            needs in prop::collection::vec((0..20_usize, 0..20_usize), 0..8),
            most in 0..60_usize,
        ) {
            let outcome = |part: &Hunks| match needs.iter().all(|(hunk, needed)| !part.contains(hunk) || part.contains(needed)) {
                true => keeps_if(part.contains(&slow)),
                false => Outcome::Broken,
            };
            let (narrowing, _) = narrowed(20, most, outcome);
            prop_assert_eq!(outcome(&narrowing.keeping), Outcome::Keeps);
            prop_assert!(narrowing.cause().contains(&slow));
        }
    }
}
