//! Tells a step in the code from one in where the linker put it.
//!
//! Where each run has a layout of its own, that is part of the noise. Elsewhere only other commits can tell.

use std::collections::BTreeSet;

use super::candidates::Candidates;
use super::machine::Halt;
use super::pair::{Binary, Pair, Span};
use super::tester::{FailsBy, Odds, PairTester};

/// Do the suspect's neighbours differ too?
const AT_NEIGHBOURS: Odds = Odds { to_pass: 20.0, to_fail: 100.0, fails_by: FailsBy::Bet };
/// A step under this many times the smallest effect could be layout.
pub const REACH: f64 = 1.5;
const CHECKS: usize = 2;

/// A step that has been confirmed on its own two binaries.
pub struct Suspect {
    /// The range in which it is the only step.
    pub range: Span,
    pub across: Pair,
    pub sign: f64,
    pub size: f64,
}

/// Whether the step is too large for layout, or shows between other binaries too.
pub async fn step_holds(tester: &mut PairTester, candidates: &mut Candidates, suspect: Suspect) -> Result<bool, Halt> {
    let size = tester.estimate(suspect.across).map_or(suspect.size, |own| own.size.abs().min(suspect.size));
    let is_beyond_doubt = tester.noise.is_exact() || size >= REACH * tester.min_effect;
    if is_beyond_doubt || tester.mailbox.describe(suspect.across).await?.vary_layouts {
        return Ok(true);
    }
    tester.mailbox.show_phase("ruling out code layout");
    let mut used = BTreeSet::from([suspect.across.older, suspect.across.newer]);
    for _ in 0..CHECKS {
        let pair = neighbours(tester, candidates, &suspect, &mut used).await?;
        if pair == suspect.across || tester.test(pair, suspect.size, &[suspect.sign], AT_NEIGHBOURS).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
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
