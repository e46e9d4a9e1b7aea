//! Judges two binaries against each other. The older is commit 0 and the newer is commit 1.

use super::duels::Interval;
use super::input::PairInput;
use super::interval::{interval, student_interval};
use super::machine::{Halt, Search};
use super::pair::{Binary, Pair, Side, Span};
use super::result::{PairResult, PairVerdict};
use super::tails::Tails;
use super::tester::{FailsBy, Odds, PairTester, Test};

const PAIR: Pair = Pair { older: Binary { commit: 0 }, newer: Binary { commit: 1 } };
/// `git bisect` cannot take an answer back, so each must be far surer than one of our own.
const CHECK_ODDS: f64 = 1000.0;
/// These are the odds of each end of a 95% interval.
const COMPARE_ODDS: f64 = 40.0;
/// Identical code needs no test, only figures to show.
const DUELS_TO_SHOW: usize = 4;
/// A verdict waits while one side's share of crashed runs is higher by this much.
const CRASH_EXCESS: f64 = 0.05;
/// It waits for so many duels at most, which show one crash in ten against none.
const MOST_DUELS_FOR_CRASHES: usize = 200;

/// Duels until the interval shows a change or rules one out, or one side is shown to crash more.
pub fn compare(input: PairInput) -> Search<PairResult> {
    start(input, async move |tester, is_identical| {
        if is_identical {
            while tester.results(PAIR).len() < DUELS_TO_SHOW {
                tester.duel(PAIR).await?;
            }
            return Ok(PairVerdict::Identical);
        }
        let odds = COMPARE_ODDS * input.cells as f64;
        loop {
            tester.round(PAIR).await?;
            if crashes_more(tester, Side::Newer, odds) {
                return Ok(PairVerdict::CrashesMore(Side::Newer));
            }
            // Either kind of regression outweighs an improvement of the other kind.
            let mut verdict = judge_figures(tester.results(PAIR), input);
            if verdict.is_none() && tester.mailbox.describe(PAIR).await?.repeat_measurements {
                verdict = judge_towering_step(tester.results(PAIR), input);
            }
            match verdict {
                None => {}
                Some(PairVerdict::Worse) => return Ok(PairVerdict::Worse),
                Some(_) if crashes_more(tester, Side::Older, odds) => return Ok(PairVerdict::CrashesMore(Side::Older)),
                Some(_) if may_crash_more(tester, Side::Older) || may_crash_more(tester, Side::Newer) => {}
                Some(verdict) => return Ok(verdict),
            }
        }
    })
}

fn judge_figures(results: &[f64], PairInput { min_effect, cells, .. }: PairInput) -> Option<PairVerdict> {
    let (estimate, interval) = interval(results, min_effect, cells)?;
    // A small difference that is certain may still be layout, or too small to matter.
    let is_beyond = |end: f64, size: f64| end > min_effect / 5.0 && size >= min_effect / 2.0;
    let is_clear = |sign: f64| Tails::new(results, sign, min_effect).rule_out_slow_runs(CHECK_ODDS);
    if interval.is_within(0.99 * min_effect) {
        (is_clear(1.0) && is_clear(-1.0)).then_some(PairVerdict::NoChange)
    } else if is_beyond(interval.low, estimate.size) {
        Some(PairVerdict::Worse)
    } else if is_beyond(-interval.high, -estimate.size) {
        Some(PairVerdict::Better)
    } else {
        None
    }
}

/// Bets need a dozen duels whatever these show. Where loading makes each dear, a plain step is called sooner.
fn judge_towering_step(results: &[f64], PairInput { min_effect, cells, .. }: PairInput) -> Option<PairVerdict> {
    let interval = student_interval(results, cells)?;
    if interval.low > min_effect {
        Some(PairVerdict::Worse)
    } else if interval.high < -min_effect {
        Some(PairVerdict::Better)
    } else {
        None
    }
}

/// Asks only whether the newer is worse, by its figures or by crashing more.
pub fn check(input: PairInput) -> Search<PairResult> {
    let to_pass = CHECK_ODDS * input.cells as f64;
    let odds = Odds { to_pass, to_fail: CHECK_ODDS, fails_by: FailsBy::BetAndTails };
    start(input, async move |tester, is_identical| {
        if is_identical {
            return Ok(PairVerdict::Identical);
        }
        let mut test = Test::new(1.0, input.min_effect, odds);
        let mut are_figures_good = false;
        while !are_figures_good || may_crash_more(tester, Side::Newer) {
            let round = tester.round(PAIR).await?;
            if crashes_more(tester, Side::Newer, to_pass) {
                return Ok(PairVerdict::CrashesMore(Side::Newer));
            }
            match tester.settle(PAIR, &mut test, round) {
                Some(true) => return Ok(PairVerdict::Worse),
                Some(false) => are_figures_good = true,
                None => {}
            }
        }
        Ok(PairVerdict::NoChange)
    })
}

/// Makes so many duels, or fewer if they give the size well, and judges nothing.
/// It ends as `Stopped`, unless a side is broken.
pub fn sample_pair(input: PairInput, duels: usize) -> Search<PairResult> {
    let is_tight = move |Interval { low, high }| high - low < input.min_effect.max((low + high).abs() / 4.0);
    start(input, async move |tester, _| {
        while tester.results(PAIR).len() < duels && !student_interval(tester.results(PAIR), 1).is_some_and(is_tight) {
            tester.round(PAIR).await?;
        }
        Ok(PairVerdict::Stopped)
    })
}

fn crashes_more(tester: &PairTester, side: Side, odds: f64) -> bool {
    let runs = tester.tallies(PAIR);
    runs[side].odds_of_failing_more(runs[side.other()]) >= odds
}

fn may_crash_more(tester: &PairTester, side: Side) -> bool {
    let runs = tester.tallies(PAIR);
    runs[side].rate() - runs[side.other()].rate() >= CRASH_EXCESS && tester.results(PAIR).len() < MOST_DUELS_FOR_CRASHES
}

/// Builds both sides, and tells `judge` whether they are identical code.
fn start(
    input: PairInput,
    judge: impl AsyncFnOnce(&mut PairTester, bool) -> Result<PairVerdict, Halt> + 'static,
) -> Search<PairResult> {
    Search::new(|mailbox| async move {
        mailbox.show("comparing", Span::between(PAIR), None);
        let mut tester = PairTester::new(mailbox, input.min_effect, input.seed);
        let judged = match tester.build_both(PAIR).await {
            Ok(is_identical) => judge(&mut tester, is_identical).await,
            Err(halt) => Err(halt),
        };
        let runs = tester.tallies(PAIR);
        let verdict = match judged {
            Ok(verdict) => verdict,
            Err(Halt::Stopped) => PairVerdict::Stopped,
            Err(Halt::Broken(binary)) => {
                let side = if binary == PAIR.older { Side::Older } else { Side::Newer };
                let has_run = runs[side].passes() > 0;
                if side == Side::Newer && has_run && crashes_more(&tester, side, CHECK_ODDS * input.cells as f64) {
                    PairVerdict::CrashesMore(side)
                } else {
                    PairVerdict::Broken(side)
                }
            }
        };
        PairResult { verdict, runs }
    })
}
