//! Judges two binaries, 0 and 1, against each other.

use super::arena::{Arena, Halt, Odds, Pair};
use super::interval::interval;
use super::machine::{Binary, Search};

const PAIR: Pair = [Binary { commit: 0, layout: 0 }, Binary { commit: 1, layout: 0 }];
/// `git bisect` cannot take an answer back, so each must be far surer than one of our own.
const CHECK: Odds = Odds { to_pass: 1000.0, to_fail: 1000.0, may_guess: false };
/// Identical code needs no test, only figures to show.
const DUELS_TO_SHOW: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    Worse,
    Better,
    /// Not worse by the smallest effect; from `compare`, not better by it either.
    NoChange,
    Identical,
    Broken(usize),
    Stopped,
}

impl From<Halt> for Judgement {
    fn from(halt: Halt) -> Self {
        if let Halt::Broken(binary) = halt { Self::Broken(binary.commit) } else { Self::Stopped }
    }
}

async fn are_identical(arena: &mut Arena) -> Result<bool, Halt> {
    arena.show(|outlook| (outlook.phase, outlook.suspects) = ("comparing", [0, 1]));
    arena.build_both(PAIR).await
}

/// Makes so many duels, and judges nothing: it ends as `Stopped`, unless a side is broken.
pub fn glance(min_effect: f64, duels: usize) -> Search<Judgement> {
    let judge = async move |arena: &mut Arena| {
        are_identical(arena).await?;
        while arena.results(PAIR).len() < duels && !arena.noise.is_flat() {
            arena.duel(PAIR).await?;
        }
        Ok(Judgement::Stopped)
    };
    start(min_effect, judge)
}

fn start(
    min_effect: f64,
    judge: impl AsyncFnOnce(&mut Arena) -> Result<Judgement, Halt> + 'static,
) -> Search<Judgement> {
    Search::new(
        |mailbox| async move { judge(&mut Arena::new(mailbox, min_effect)).await.unwrap_or_else(Judgement::from) },
    )
}

/// Duels until the interval shows a change or rules one out. The chance of a false
/// alarm is shared among so many `cells`.
pub fn compare(min_effect: f64, cells: usize) -> Search<Judgement> {
    let judge = async move |arena: &mut Arena| {
        if are_identical(arena).await? {
            while arena.results(PAIR).len() < DUELS_TO_SHOW {
                arena.duel(PAIR).await?;
            }
            return Ok(Judgement::Identical);
        }
        arena.warm_up(PAIR).await?;
        loop {
            arena.duel(PAIR).await?;
            let Some((estimate, [low, high])) = interval(arena.results(PAIR), min_effect, cells) else { continue };
            // A small difference that is certain may still be layout, or too small to matter.
            let is_beyond = |end: f64, size: f64| end > min_effect / 5.0 && size >= min_effect / 2.0;
            if -min_effect * 0.99 < low && high < min_effect * 0.99 {
                return Ok(Judgement::NoChange);
            } else if is_beyond(low, estimate.size) {
                return Ok(Judgement::Worse);
            } else if is_beyond(-high, -estimate.size) {
                return Ok(Judgement::Better);
            }
        }
    };
    start(min_effect, judge)
}

/// Asks only whether 1 is worse than 0.
pub fn check(min_effect: f64, cells: usize) -> Search<Judgement> {
    let odds = Odds { to_pass: CHECK.to_pass * cells as f64, ..CHECK };
    let judge = async move |arena: &mut Arena| {
        if are_identical(arena).await? {
            return Ok(Judgement::Identical);
        }
        arena.warm_up(PAIR).await?;
        let is_worse = arena.test(PAIR, min_effect, &[1.0], odds).await?.is_some() && !arena.is_too_small(PAIR);
        Ok(if is_worse { Judgement::Worse } else { Judgement::NoChange })
    };
    start(min_effect, judge)
}
