//! Tells a step in the code from one in where the linker put it.
//!
//! More runs cannot average layout out. Only other binaries can.

use std::collections::BTreeSet;

use super::candidates::Candidates;
use super::machine::Halt;
use super::pair::{Binary, Pair, Span};
use super::tester::{FailsBy, Odds, PairTester};

/// Does the suspect still differ from its parent, with the code at other addresses?
const AT_SUSPECT: Odds = Odds { to_pass: 20.0, to_fail: 100.0, fails_by: FailsBy::Bet };
/// Does what is left beside a culprit?
const BESIDE_CULPRIT: Odds = Odds { to_pass: 20.0, to_fail: 5.0, fails_by: FailsBy::Estimate };
/// A step under this many times the smallest effect could be layout.
const REACH: f64 = 1.5;
/// Where a rebuild can settle it, any step under this size (16%) gets one. In
/// llama.cpp's history, layout alone has made steps of half that.
const REACH_WITH_REBUILDS: f64 = 0.15;
const PHASE: &str = "ruling out code layout";

/// Hands out layouts that no build has had yet, and tests steps under them.
pub struct LayoutCheck {
    can_rebuild: bool,
    layouts_used: u32,
}

/// A step that has been confirmed on its own two binaries.
pub struct Suspect {
    /// The range in which it is the only step.
    pub range: Span,
    pub across: Pair,
    pub sign: f64,
    pub size: f64,
}

impl LayoutCheck {
    pub fn new(can_rebuild: bool) -> Self {
        Self { can_rebuild, layouts_used: 0 }
    }

    /// Whether the step is too large for layout, or shows between other binaries too.
    pub async fn step_holds(
        &mut self,
        tester: &mut PairTester,
        candidates: &mut Candidates,
        suspect: Suspect,
    ) -> Result<bool, Halt> {
        let size = tester.estimate(suspect.across).map_or(suspect.size, |own| own.size.abs().min(suspect.size));
        let checks = if tester.noise.is_exact() {
            0
        } else if size < REACH * tester.min_effect {
            2
        } else {
            usize::from(self.can_rebuild && size < REACH_WITH_REBUILDS)
        };
        tester.mailbox.show_phase(PHASE);
        let mut used = BTreeSet::from([suspect.across.older, suspect.across.newer]);
        for _ in 0..checks {
            let pair = match self.rebuilt(tester, suspect.across).await? {
                Some(pair) => pair,
                None => neighbours(tester, candidates, &suspect, &mut used).await?,
            };
            if pair == suspect.across || tester.test(pair, suspect.size, &[suspect.sign], AT_SUSPECT).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the difference between the ends of `range` is worth a search. What is left
    /// beside a culprit is often layout, and two rebuilds show that far sooner than a search would.
    pub async fn range_holds(&mut self, tester: &mut PairTester, range: Span, sign: f64) -> Result<bool, Halt> {
        let size = tester.estimate(range.ends()).map_or(0.0, |estimate| estimate.size.abs());
        if size >= REACH_WITH_REBUILDS || tester.noise.is_exact() {
            return Ok(true);
        }
        let Some(rebuilt) = self.rebuilt(tester, range.ends()).await? else { return Ok(true) };
        tester.mailbox.show_phase(PHASE);
        Ok(tester.test(rebuilt, size.max(tester.min_effect), &[sign], BESIDE_CULPRIT).await?.is_some())
    }

    /// The same two commits with a layout that they have not had, where the build is ours to change.
    async fn rebuilt(&mut self, tester: &PairTester, pair: Pair) -> Result<Option<Pair>, Halt> {
        if !self.can_rebuild {
            return Ok(None);
        }
        self.layouts_used += 1;
        let pair = pair.map(|binary| Binary { layout: self.layouts_used, ..binary });
        match tester.build_both(pair).await {
            Ok(_) => Ok(Some(pair)),
            Err(Halt::Broken(_)) => Ok(None),
            Err(Halt::Stopped) => Err(Halt::Stopped),
        }
    }
}

/// The nearest unused binaries on each side of the step. A side that has none keeps its own.
async fn neighbours(
    tester: &PairTester,
    candidates: &mut Candidates,
    suspect: &Suspect,
    used: &mut BTreeSet<Binary>,
) -> Result<Pair, Halt> {
    let Suspect { range, across, .. } = *suspect;
    let earlier = (range.good..across.older.commit).rev().collect();
    let later = (across.newer.commit + 1..=range.bad).collect();
    Ok(Pair {
        older: first_unused(tester, candidates, earlier, used).await?.unwrap_or(across.older),
        newer: first_unused(tester, candidates, later, used).await?.unwrap_or(across.newer),
    })
}

async fn first_unused(
    tester: &PairTester,
    candidates: &mut Candidates,
    mut commits: Vec<usize>,
    used: &mut BTreeSet<Binary>,
) -> Result<Option<Binary>, Halt> {
    // Those already built helped to pick the suspect, so they come last.
    commits.sort_by_key(|commit| candidates.node_of(*commit).is_some());
    for commit in commits {
        let is_untried = candidates.node_of(commit).is_none() && !candidates.is_broken(commit);
        if is_untried && candidates.build(&tester.mailbox, commit).await == Err(Halt::Stopped) {
            return Err(Halt::Stopped);
        }
        if let Some(node) = candidates.node_of(commit)
            && used.insert(node.representative.into())
        {
            return Ok(Some(node.representative.into()));
        }
    }
    Ok(None)
}
